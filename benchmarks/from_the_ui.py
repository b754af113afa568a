"""A build started as the UI's "Materialize all" starts it."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.against_peers import MEGATRON
from benchmarks.corpora import size_of, write_corpus
from benchmarks.inputs import Inputs
from benchmarks.timing import PIPELINE, ours, race

_LAUNCH = """mutation($with: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $with) { ... on LaunchBackfillSuccess { backfillId } } }"""
_STATUS = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"


def ui(inputs: Inputs) -> Iterator[str]:
    settings = {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON, "schedule": {"cron": None}}
    folder = inputs.work / "whole"
    for corpus in (write_corpus(inputs.work / "least", inputs.mixed_texts(1)), inputs.corpus):
        race(command_line := ours(folder, corpus, **settings))
        command_line.prepare()
        with _serving(folder) as url:
            seconds = _time_backfill(url, sorted(language.name for language in corpus.iterdir()))
        yield f"{size_of(corpus) / 1e6:.0f} MB: {seconds:.1f} s, against {command_line.seconds:.1f} s by `run`"


@contextlib.contextmanager
def _serving(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([PIPELINE, "ui", folder, "--port", str(port)], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()  # It says where it is once it answers.
            time.sleep(5)  # The daemon is still loading.
            yield f"http://127.0.0.1:{port}/graphql"
        finally:
            server.terminate()


def _time_backfill(url: str, languages: list[str]) -> float:
    assets = [node["assetKey"] for node in _ask(url, "{ assetNodes { assetKey { path } } }")]
    started = time.perf_counter()
    launched = _ask(url, _LAUNCH, {"with": {"partitionNames": languages, "assetSelection": assets}})
    while (status := _ask(url, _STATUS, {"id": launched["backfillId"]})["status"]) == "REQUESTED":
        time.sleep(0.2)
    if status != "COMPLETED_SUCCESS":
        raise SystemExit(f"The backfill ended as {status}.")
    return time.perf_counter() - started


def _ask(url: str, query: str, variables: dict[str, Any] | None = None) -> Any:
    body = json.dumps({"query": query, "variables": variables}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as answer:
        return next(iter(json.load(answer)["data"].values()))
