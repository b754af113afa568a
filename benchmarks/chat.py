"""Conversations to packed rows with labels, against TRL's own preparation."""

import itertools
import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa

from benchmarks.corpora import size_of
from benchmarks.inputs import Inputs
from benchmarks.timing import Documents, agreement, ours, peer, race

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH = 16384  # Above every conversation's, so that neither tool cuts or drops one.


def write_conversations(folder: Path, inputs: Inputs, megabytes: int) -> Path:
    """One to four rounds of a short question and a longer reply, about 2 kB in all, cut from the mixed corpus."""
    # Without control tokens, which TRL would parse and we keep as text.
    rng, texts = (
        random.Random(0),
        [text for texts in inputs.mixed_texts().values() for text in texts if "<|" not in text],
    )
    rng.shuffle(texts)

    def passages() -> Iterator[str]:
        sizes = (rng.randint(*bounds) for bounds in itertools.cycle([(30, 300), (100, 1000)]))
        for text in itertools.cycle(texts):
            while text:
                yield text[: (size := next(sizes))]
                text = text[size:]

    words = passages()
    (folder / "en").mkdir(parents=True)
    with (folder / "en/chats.jsonl").open("wb") as file:
        while file.tell() < megabytes * 10**6:
            roles = ["user", "assistant"] * rng.randint(1, 4)
            file.write(orjson.dumps({"messages": [{"role": role, "content": next(words)} for role in roles]}) + b"\n")
    return folder


def labelled(folder: Path) -> Documents:
    """Each conversation's ids, and then its labels."""
    for file in folder.glob("*.arrow"):
        for row in pa.ipc.open_stream(file).read_all().to_pylist():
            cuts = np.cumsum(row["seq_lengths"])[:-1]
            yield from map(
                np.concatenate, zip(*(np.split(row[name], cuts) for name in ("input_ids", "labels")), strict=True)
            )


def chat(inputs: Inputs) -> Iterator[str]:
    work = inputs.work
    whole, part = (write_conversations(work / f"chats-{size}", inputs, size) for size in (200, 20))
    whole_build, part_build = (
        ours(
            work / f"ours-{corpus.name}",
            corpus,
            sources=[{"path": f"{corpus}/{{language}}", "messages_field": "messages"}],
            tokenizer={"load": MODEL},
            packing={"sequence_length": LENGTH},
        )
        for corpus in (whole, part)
    )
    trl = peer(Path(sys.executable), "with_trl.py", part, Path(MODEL), work / "trl", str(LENGTH))
    race(whole_build)
    race(part_build, trl, repeats=1)
    speed = size_of(whole) / 1e6 / whole_build.seconds
    their_speed = size_of(part) / 1e6 / float((work / "trl/seconds").read_text())
    yield f"200 MB of conversations: {whole_build.seconds:.1f} s, {speed:.1f} MB/s, {whole_build.megabytes:.0f} MB"
    yield f"TRL on 20 MB, without its imports: {their_speed:.2f} MB/s; ratio {speed / their_speed:.1f}"
    yield agreement(labelled(work / f"ours-{part.name}/out/en/current/train/huggingface"), labelled(work / "trl/rows"))
