"""Our own paths against each other: reruns, readers, shapes of corpus, strategies and formats."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.against_peers import MEGATRON
from benchmarks.corpora import every_format, size_of, write_corpus
from benchmarks.inputs import Inputs, hub_tokenizer
from benchmarks.timing import PIPELINE, REPEATS, Entrant, clear, median_seconds, ours, race
from tokenize_pipeline.compute.local import local_pool
from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.corpus.files import ReadOptions, SourceFile, kind_of
from tokenize_pipeline.packing.strategies import best_fit
from tokenize_pipeline.store.location import Location


def cost(entrant: Entrant) -> str:
    return f"{entrant.seconds:.2f} s, {entrant.megabytes:.0f} MB"


def reruns(inputs: Inputs) -> Iterator[str]:
    work, settings = inputs.work, {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON}
    corpus = shutil.copytree(inputs.corpus, work / "edited")
    file, folder = min((corpus / inputs.largest).iterdir()), work / "whole"

    def edit() -> None:
        with file.open("a") as lines:
            lines.write(json.dumps({"text": os.urandom(8).hex()}) + "\n")

    (work / "tiny/en").mkdir(parents=True)
    (work / "tiny/en/a.txt").write_text("One document.")
    start_up = ours(work / "start", work / "tiny", **settings)
    first = ours(folder, corpus, **settings)
    changed = Entrant(first.commands, edit)
    python = Entrant(
        [[sys.executable, "-c", f"import tokenize_pipeline; tokenize_pipeline.run({str(folder)!r})"]], first.prepare
    )
    race(start_up, python, first, changed)
    yield f"start-up (one document): {cost(start_up)}; first build: {cost(first)}; from Python: {cost(python)}"
    share = (changed.seconds - start_up.seconds) / (first.seconds - start_up.seconds)
    yield f"one file changed: {cost(changed)}; beyond start-up, {share:.2f} of a first build"
    quick = {
        "import dagster": [sys.executable, "-c", "import dagster"],
        "nothing changed": [PIPELINE, "run", folder],
        "status": [PIPELINE, "status", folder],
        "--help": [PIPELINE, "--help"],
    }
    race(*(entrants := [Entrant([command]) for command in quick.values()]), repeats=9)
    yield "; ".join(f"{name}: {entrant.seconds:.2f} s" for name, entrant in zip(quick, entrants, strict=True))
    clear(corpus)


def readers(inputs: Inputs) -> Iterator[str]:
    """On one core, in a worker: reading, checking and hashing, without encoding. Then a whole build."""
    baseline, worker = None, local_pool(1, 1)
    for name, content in every_format([text for texts in inputs.mixed_texts().values() for text in texts]):
        place = Location(str(inputs.work / name))
        entry = place.write(content) and place.stat()
        options = ReadOptions(kind_of(name), documents=name.removesuffix(".txt") if name.endswith(".txt") else "file")
        file = SourceFile(place, 0, name, entry, options, "en", None)
        baseline = baseline or file
        speeds = list(worker.map(_reading_speed, [file, baseline] * REPEATS))
        speed, usual = np.median(speeds[::2]), np.median(speeds[1::2])
        source = {"path": place.url, "documents": options.documents}
        race(
            build := ours(
                inputs.work / "whole", Path(place.url), sources=[source], tokenizer={"load": str(inputs.gpt2)}
            )
        )
        yield f"{name}: {speed:.0f} MB/s, {speed / usual:.2f} of JSON Lines; a first build takes {cost(build)}"
        if file is not baseline:
            place.remove()


def _reading_speed(file: SourceFile) -> float:
    started, every_id = time.perf_counter(), np.ones(2**16, bool)
    size = sum(batch.sizes.sum() for part in file.parts() for batch in PartReader(part, False, every_id))
    # Ids are stored in two bytes, and read as four.
    return size / (2 if file.options.traits.holds_ids else 1) / (time.perf_counter() - started) / 1e6


def shapes(inputs: Inputs) -> Iterator[str]:
    by_language = inputs.mixed_texts()
    texts = [text for found in by_language.values() for text in found]
    unspaced = [text for name in ("zh", "ja") for text in by_language.get(name, [])]
    cases = {
        "one huge file": (texts, float("inf")),
        "book-length documents": (["\n".join(texts[n::40]) for n in range(40)], 32e6),
        "Chinese and Japanese": ([f"{n} {text}" for n in range(8) for text in unspaced], 32e6),
        "5,000 files": ([text[:2000] for text in texts[::40][:5000]], 1),
    }
    for name, (documents, file_bytes) in cases.items():
        corpus = write_corpus(inputs.work / "shape", {"en": documents}, file_bytes)
        first = ours(inputs.work / "whole", corpus, tokenizer={"load": str(inputs.gpt2)})
        race(first, again := Entrant(first.commands))
        size = f"{size_of(corpus) / 1e6:.0f} MB, {len(documents):,} documents"
        yield f"{name} ({size}): {cost(first)}; unchanged {again.seconds:.2f} s"
        clear(corpus)


def packing(inputs: Inputs) -> Iterator[str]:
    """Repacking from a warm cache, start-up included."""
    folder, tokenizer = inputs.work / "packing", {"load": str(hub_tokenizer("FacebookAI/roberta-base"))}
    cases = {
        name: {"packing": {"strategy": name}} for name in ("concat", "chunk", "best_fit", "documents", "sentences")
    }
    cases["sentences"]["sources"] = [{"path": f"{inputs.mixed}/{{language}}", "segments": "line"}]
    cases["deduplicate"] = {"packing": {"deduplicate": True}}
    cases |= {
        name: {"output": {"formats": [name]}} for name in ("parquet", "fairseq", "megatron", "nanotron", "llmc", "raw")
    }
    for name, settings in cases.items():
        entrant = ours(folder, inputs.mixed, tokenizer=tokenizer, **settings)
        race(Entrant(entrant.commands), repeats=1)
        race(again := Entrant(entrant.commands, lambda: clear(folder / "out")))
        yield f"{name}: {cost(again)}"
    fitted = ours(
        inputs.work / "whole", inputs.corpus, tokenizer={"load": str(inputs.gpt2)}, packing={"strategy": "best_fit"}
    )
    race(fitted, repeats=1)
    counts = [
        json.loads(file.read_text())["counts"] for file in (inputs.work / "whole/out").glob("*/current/manifest.json")
    ]
    tokens, room = (sum(found[name] for found in counts) for name in ("tokens", "room"))
    yield f"best_fit on the whole corpus wastes {1 - tokens / room:.4%}"
    lengths = np.random.default_rng(0).lognormal(6, 1.2, 1_000_000).astype(np.int64) + 1
    seconds = median_seconds(lambda: best_fit(lengths, 2048))
    yield f"best_fit plans a million documents in {seconds:.1f} s"
