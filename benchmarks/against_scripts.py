"""Side by side with scripts on gigatoken, which only encode and write."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.against_peers import GIGATOKEN, MEGATRON, compare
from benchmarks.corpora import size_of, write_corpus
from benchmarks.inputs import Inputs
from benchmarks.timing import Entrant, agreement, clear, listed_documents, our_documents, ours, peer, peer_python, race
from tokenize_pipeline.corpus.streams import zstd

LARGE_BYTES = float(os.environ.get("GIGABYTES", 6)) * 1e9


def _race(inputs: Inputs, corpus: Path, size: int, tokenizer: Path, script: str, *more: Entrant) -> tuple[Entrant, str]:
    folder, out = inputs.work / "whole", inputs.work / "bare"
    mine = ours(folder, corpus, tokenizer={"load": str(tokenizer)}, output=MEGATRON)
    theirs = peer(peer_python(*GIGATOKEN), script, corpus, tokenizer, out)
    race(*more, mine, theirs)
    # gigatoken reads a special token's spelling as that token.
    same = agreement(our_documents(folder), listed_documents(out), must_agree=False)
    clear(folder, out)
    return mine, f"{compare(mine, size, theirs, size)}; {same}"


def short_documents(inputs: Inputs) -> Iterator[str]:
    texts = (text for found in inputs.mixed_texts().values() for text in found)
    lines = [line for text in texts for line in text.split("\n") if line.strip()][:4_000_000]
    corpus = write_corpus(inputs.work / "short", {"en": lines}, 32e6)
    _, result = _race(inputs, corpus, size_of(corpus), inputs.gpt2, "with_gigatoken.py")
    yield f"{len(lines):,} lines as documents: {result}"
    clear(corpus)


def _write_large(inputs: Inputs, suffix: str, convert: Callable[[bytes], bytes]) -> tuple[Path, int]:
    """As many copies of the corpus as it takes, with every text different. Also their size as JSON Lines."""
    large, size = inputs.work / "large", 0
    copies = max(1, round(LARGE_BYTES / size_of(inputs.corpus)))
    for file in inputs.corpus.glob("*/*.jsonl"):
        (large / file.parent.name).mkdir(parents=True, exist_ok=True)
        content = file.read_bytes().replace(b'"text":"', b'"text": "')
        for copy in range(copies):
            size += len(lines := content.replace(b'"text": "', b'"text": "%d ' % copy))
            (large / file.parent.name / f"{copy}-{file.stem}{suffix}").write_bytes(convert(lines))
    return large, size


def large(inputs: Inputs) -> Iterator[str]:
    """It needs 30 GB of disk."""
    corpus, size = _write_large(inputs, ".jsonl", bytes)
    one = ours(inputs.work / "whole", corpus, "--workers", "1", tokenizer={"load": str(inputs.gpt2)}, output=MEGATRON)
    mine, result = _race(inputs, corpus, size, inputs.gpt2, "with_gigatoken.py", one)
    yield f"{size / 1e9:.1f} GB of JSON Lines, GPT-2: {result}"
    yield f"all workers against one: {one.seconds / mine.seconds:.2f} times"
    clear(corpus)


def large_compressed(inputs: Inputs) -> Iterator[str]:
    """The speeds are of the same text as JSON Lines."""
    tokenizer = inputs.trained(inputs.mixed, vocab_size=200_000, split="o200k")
    for suffix, convert in {".jsonl.zst": zstd.compress, ".parquet": _as_parquet}.items():
        corpus, size = _write_large(inputs, suffix, convert)
        _, result = _race(inputs, corpus, size, tokenizer, "with_gigatoken_tuned.py")
        yield f"{size / 1e9:.1f} GB as {suffix}, 200,000 tokens: {result}"
        clear(corpus)


def _as_parquet(lines: bytes) -> bytes:
    table = pa.Table.from_pylist(list(map(orjson.loads, lines.splitlines())))
    pq.write_table(table, sink := pa.BufferOutputStream(), row_group_size=1000)
    return sink.getvalue().to_pybytes()
