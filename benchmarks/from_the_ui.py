"""A build started as the UI's "Materialize all" starts it."""

import contextlib
import json
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.against_peers import MEGATRON
from benchmarks.corpora import size_of, write_corpus
from benchmarks.inputs import Inputs
from benchmarks.released import released
from benchmarks.timing import REPEATS, Command, agreement, our_documents, ours, race

_LAUNCH = """mutation($with: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $with) { ... on LaunchBackfillSuccess { backfillId } } }"""
_STATUS = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"


def ui(inputs: Inputs) -> Iterator[str]:
    least = write_corpus(inputs.work / "least", inputs.mixed_texts(1))
    for corpus in (least, inputs.mixed):
        yield from added_by_the_ui(inputs, corpus)


def added_by_the_ui(inputs: Inputs, corpus: Path, repeats: int = REPEATS) -> Iterator[str]:
    """Each build is a first one, on a server that was just started."""
    settings = {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON, "schedule": {"cron": None}}
    folders = {"ours": inputs.work / "ui-ours", "released": inputs.work / "ui-released"}
    entrants = {"ours": ours(folders["ours"], corpus, **settings)}
    entrants["released"] = released(folders["released"], corpus, **settings)
    race(*entrants.values(), repeats=repeats)
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(repeats):
        for name, entrant in entrants.items():
            entrant.prepare()
            with _serving(entrant.commands[0], folders[name]) as url:
                times[name].append(_time_backfill(url, sorted(language.name for language in corpus.iterdir())))
    if (folders["released"] / "out/dataset.json").exists():
        raise SystemExit("The release's server ran today's code.")
    added = {name: statistics.median(times[name]) - entrant.seconds for name, entrant in entrants.items()}
    for name, entrant in entrants.items():
        yield f"{name}: {entrant.seconds:.1f} s by `run`, and the UI adds {added[name]:.1f} s"
    yield f"{size_of(corpus) / 1e6:.0f} MB: {agreement(*map(our_documents, folders.values()))}"


@contextlib.contextmanager
def _serving(run: Command, folder: Path) -> Iterator[str]:
    # Dagster drops the first entry of sys.path, which must therefore be the working folder and not the release.
    command = ["ui" if word == "run" else word for word in run if word != "PYTHONSAFEPATH=1"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, "--port", str(port)], cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()  # It says where it is once it answers.
            time.sleep(3)  # The daemon is still loading.
            yield f"http://127.0.0.1:{port}/graphql"
        finally:
            server.terminate()


def _time_backfill(url: str, languages: list[str]) -> float:
    assets = [node["assetKey"] for node in _ask(url, "{ assetNodes { assetKey { path } } }")]
    started = time.perf_counter()
    launched = _ask(url, _LAUNCH, {"with": {"partitionNames": languages, "assetSelection": assets}})
    while (status := _ask(url, _STATUS, {"id": launched["backfillId"]})["status"]) == "REQUESTED":
        time.sleep(0.1)
    if status != "COMPLETED_SUCCESS":
        raise SystemExit(f"The backfill ended as {status}.")
    return time.perf_counter() - started


def _ask(url: str, query: str, variables: dict[str, Any] | None = None) -> Any:
    body = json.dumps({"query": query, "variables": variables}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as answer:
        return next(iter(json.load(answer)["data"].values()))
