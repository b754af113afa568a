"""Timing commands against each other, and checking that they wrote the same ids."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
import yaml

from tokenize_pipeline import TokenDataset
from tokenize_pipeline.store.location import Location

HERE = Path(__file__).parent
PIPELINE = Path(sys.executable).with_name("tokenize-pipeline")
REPEATS = int(os.environ.get("REPEATS", 3))
Command = Sequence[str | Path]
Documents = Iterator[np.ndarray]

# A process inherits the peak memory of the one that starts it, so a small one starts each and reports.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


@dataclass
class Entrant:
    commands: list[Command]
    prepare: Callable[[], object] = lambda: None
    seconds: float = 0  # The median.
    megabytes: float = 0  # Of the largest process.


def race(*entrants: Entrant, repeats: int = REPEATS) -> None:
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONDONTWRITEBYTECODE", "DAGSTER_HOME")
    }
    times: list[list[float]] = [[] for _ in entrants]
    for _ in range(repeats):
        for entrant, own in zip(entrants, times, strict=True):
            entrant.prepare()
            os.sync()
            own.append(0)
            for command in entrant.commands:
                done = subprocess.run(
                    [sys.executable, "-c", _MEASURE, *command], env=environment, capture_output=True, text=True
                )
                if done.returncode:
                    sys.exit(done.stderr)
                seconds, megabytes = map(float, done.stdout.split())
                own[-1], entrant.megabytes = own[-1] + seconds, max(entrant.megabytes, megabytes)
            entrant.seconds = statistics.median(own)


def clear(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _afresh(corpus: Path, *results: Path) -> None:
    """Reading the corpus puts it in the page cache, so that every entrant finds it there."""
    clear(*results)
    for file in [corpus, *corpus.rglob("*")]:
        if file.is_file():
            Location(str(file)).checksum()


def ours(folder: Path, corpus: Path, *arguments: str, **settings: object) -> Entrant:
    """A first build: no cache, no output and no Dagster home."""
    folder.mkdir(exist_ok=True)
    (folder / "pipeline.yaml").write_text(yaml.safe_dump({"sources": [{"path": f"{corpus}/{{language}}"}], **settings}))
    return Entrant(
        [[PIPELINE, "run", folder, *arguments]], lambda: _afresh(corpus, folder / "out", folder / ".tokenize")
    )


def peer_python(name: str, *packages: str) -> Path:
    environment = HERE.parent / f".venv-{name}"
    if not (environment / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", *packages], check=True)
        (environment / ".installed").touch()
    return environment / "bin/python"


def peer(python: Path, script: str, corpus: Path, tokenizer: Path, out: Path, *more: str) -> Entrant:
    return Entrant([[python, HERE / "peers" / script, corpus, tokenizer, out, *more]], lambda: _afresh(corpus, out))


def our_documents(folder: Path) -> Documents:
    """Without the one token that follows each."""
    return (item["input_ids"][:-1] for item in TokenDataset(folder / "out", sequence_length=2**30))


def listed_documents(out: Path) -> Documents:
    for lengths in out.glob("*.lengths"):
        wide = lengths.with_suffix(".wide")
        ids = np.fromfile(wide, np.uint32) if wide.exists() else np.fromfile(lengths.with_suffix(".ids"), np.uint16)
        yield from np.split(ids, np.cumsum(np.fromfile(lengths, np.int64))[:-1])


def delimited_documents(streams: Iterator[np.ndarray], delimiter: int) -> Documents:
    for ids in streams:
        yield from (piece[:-1] for piece in np.split(ids, np.flatnonzero(ids == delimiter) + 1)[:-1])


def agreement(mine: Documents, theirs: Documents, must_agree: bool = True) -> str:
    left, right = (Counter(xxhash.xxh3_128_digest(ids.astype("<u4")) for ids in side) for side in (mine, theirs))
    if differing := max((left - right).total(), (right - left).total()):
        message = f"{differing:,} of {left.total():,} documents differ"
        return sys.exit(message) if must_agree else message
    return f"the ids of all {left.total():,} documents agree"


def median_seconds(function: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
