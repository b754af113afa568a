"""What grows with the corpus: memory, time, the loader's start, and the cost of a nightly addition."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.against_peers import MEGATRON
from benchmarks.corpora import size_of
from benchmarks.inputs import Inputs
from benchmarks.own_costs import cost
from benchmarks.timing import Entrant, clear, median_seconds, ours, race
from tokenize_pipeline.formats.tables import TableWriter, names_column
from tokenize_pipeline.sharding.job import Catalog, InputFile, InputPart
from tokenize_pipeline.store.location import Location

MILLIONS = [int(count) for count in os.environ.get("MILLIONS", "1 10 100").split()]
_FIRST_ITEM = """
import json, resource, sys, time, pyarrow
from tokenize_pipeline import MixtureSampler, TokenDataset
def megabytes(): return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 1e6
before, started = megabytes(), time.perf_counter()
data = TokenDataset(sys.argv[1], **json.loads(sys.argv[2]))
data[next(iter(MixtureSampler(data)))]
print(f"{len(data):,} items, the first in {time.perf_counter() - started:.3f} s, {megabytes() - before:.0f} MB more")
"""


def short_lines(inputs: Inputs) -> list[str]:
    texts = (text for found in inputs.mixed_texts(60).values() for text in found)
    return [line[:50] for text in texts for line in text.split("\n") if len(line) > 30][:100_000]


def write_short(folder: Path, lines: list[str], millions: float) -> Path:
    """Distinct documents, a million to a file."""
    (folder / "en").mkdir(parents=True)
    block = "".join(json.dumps({"text": f"\0 {line}"}, ensure_ascii=False) + "\n" for line in lines).encode()
    for number in range(round(millions * 10**6 / len(lines))):
        with (folder / f"en/{number * len(lines) // 10**6:03d}.jsonl").open("ab") as file:
            file.write(block.replace(b'"\\u0000', b'"%d' % number))
    return folder


def documents(inputs: Inputs) -> Iterator[str]:
    """Short documents in one language. A hundred million need 25 GB of disk."""
    lines, folder, tokenizer = short_lines(inputs), inputs.work / "growth", {"load": str(inputs.gpt2)}
    for millions in MILLIONS:
        corpus = write_short(inputs.work / "short", lines, millions)
        race(build := ours(folder, corpus, tokenizer=tokenizer, output={"formats": ["huggingface"]}), repeats=1)
        yield f"{millions} million documents, {size_of(corpus) / 1e6:,.0f} MB: {cost(build)}"
        if millions == 10:
            again = ours(folder, corpus, tokenizer=tokenizer, output={"formats": ["huggingface", "megatron"]})
            race(Entrant(again.commands), repeats=1)
            for options in ({}, {"format": "megatron"}, {"sequence_length": 8, "stride": 1}):
                command = [sys.executable, "-c", _FIRST_ITEM, folder / "out", json.dumps(options)]
                yield f"the loader with {options}: {subprocess.check_output(command, text=True).strip()}"
        clear(corpus, folder)


def rows_and_rejects(inputs: Inputs) -> Iterator[str]:
    lines, folder, tokenizer = short_lines(inputs), inputs.work / "growth", {"load": str(inputs.gpt2)}
    corpus = inputs.work / "one"
    (corpus / "en").mkdir(parents=True)
    for millions in MILLIONS:
        # One long document, with about a million tokens in each 2.3 MB.
        for number in range(-(-millions // 10)):
            (corpus / f"en/{number}.txt").write_text(
                str(number) + ("\n".join(lines) * 9)[: 2_300_000 * min(millions, 10)]
            )
        packing = {"strategy": "chunk", "sequence_length": 16, "stride": 1}
        race(build := ours(folder, corpus, tokenizer=tokenizer, packing=packing), repeats=1)
        yield f"{_counts(folder)['rows']:,} rows with `stride: 1`: {cost(build)}"
    clear(corpus / "en")
    (corpus / "en").mkdir()
    for millions in MILLIONS:
        with (corpus / "en/a.jsonl").open("wb") as file:
            file.writelines([b'"good"\n', *[b'{"text": "cut off\n' * 10**6] * millions])
        race(build := ours(folder, corpus, tokenizer=tokenizer, on_bad_record="skip"), repeats=1)
        cached = sum(part.stat().st_size for part in folder.glob(".tokenize/parts/*/*"))
        yield f"{_counts(folder)['rejected']:,} rejected lines: {cost(build)}, and {cached / 1e6:.1f} MB of cache"
    clear(corpus, folder)


def append(inputs: Inputs) -> Iterator[str]:
    work = inputs.work
    settings = {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON, "packing": {"append": True}}
    corpus = shutil.copytree(inputs.corpus, work / "growing")
    with min((corpus / inputs.largest).iterdir()).open("rb") as file:
        night = b"".join(file.readlines(size_of(corpus) // 100)).replace(b'"text":"', b'"text": "')
    sizes = []

    def add_night() -> None:
        sizes.append(sum({one.st_ino: one.st_size for one in map(os.lstat, (work / "whole/out").rglob("*"))}.values()))
        (corpus / inputs.largest / f"night-{len(sizes)}.jsonl").write_bytes(
            night.replace(b'"text": "', b'"text": "%d ' % len(sizes))
        )

    (work / "one-document/en").mkdir(parents=True)
    (work / "one-document/en/a.txt").write_text("One document.")
    start_up, first = ours(work / "start", work / "one-document", **settings), ours(work / "whole", corpus, **settings)
    race(start_up, first)
    race(nightly := Entrant(first.commands, add_night), repeats=5)
    share = (nightly.seconds - start_up.seconds) / (first.seconds - start_up.seconds)
    yield f"start-up: {cost(start_up)}; first build: {cost(first)}; adding 1%: {cost(nightly)}"
    yield f"beyond start-up that is {share:.1%} of the first build, and {(sizes[-1] / sizes[0] - 1) / 4:.2%} more disk"
    clear(corpus)


def undivided(inputs: Inputs) -> Iterator[str]:
    """What more workers do not make smaller: each one's list of the parts, and a split's table of documents."""
    count, names = 10**6, [f"en/crawl-{number:06d}.jsonl" for number in range(10**5)]
    parts = [InputPart(f"parts/ab/{number:032x}", 0, number // 10, {}) for number in range(count)]
    stored = msgspec.msgpack.encode(Catalog([InputFile(name, "line", None, False) for name in names], parts))
    tracemalloc.start()
    catalog = msgspec.msgpack.decode(stored, type=Catalog)
    yield f"a worker holds {(tracemalloc.get_traced_memory()[0] + len(stored)) / len(catalog.parts):.0f} bytes a part"
    tracemalloc.stop()
    numbers = np.random.default_rng(0).integers(len(names), size=(3, 250_000))

    def write_table() -> None:
        with TableWriter(Location(str(inputs.work / "documents.parquet"))) as table:
            for _ in range(8):
                table.write({"file": names_column(numbers[0], names), "record": numbers[1], "length": numbers[2]})

    yield f"one worker lists {2 / median_seconds(write_table):.1f} million documents a second"


def _counts(folder: Path) -> dict[str, int]:
    return json.loads((folder / "out/en/current/manifest.json").read_text())["counts"]
