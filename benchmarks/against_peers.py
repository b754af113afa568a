"""Side by side with other tools."""

import sys
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

from benchmarks.corpora import as_lines, size_of
from benchmarks.inputs import Inputs
from benchmarks.timing import (
    HERE,
    REPEATS,
    Entrant,
    agreement,
    delimited_documents,
    listed_documents,
    our_documents,
    ours,
    peer,
    peer_python,
    race,
)
from tokenize_pipeline.compute.local import ALLOCATOR
from tokenize_pipeline.corpus.sampling import read_sample
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.tokenizer.patterns import O200K

DATATROVE = "datatrove", "datatrove==0.10.1", "tokenizers==0.23.3", "orjson", "regex"
TOKENIZERS = "tokenizers", "tokenizers==0.23.3", "orjson", "numpy"
GIGATOKEN = "gigatoken", "gigatoken==0.10.0"
MEGATRON = {"formats": ["megatron"]}


def compare(mine: Entrant, my_bytes: int, theirs: Entrant, their_bytes: int) -> str:
    speeds = my_bytes / mine.seconds / 1e6, their_bytes / theirs.seconds / 1e6
    return (
        f"{speeds[0] / speeds[1]:.2f} times: {speeds[0]:.1f} MB/s ({mine.seconds:.1f} s, {mine.megabytes:.0f} MB) "
        f"against {speeds[1]:.1f} MB/s ({theirs.seconds:.1f} s, {theirs.megabytes:.0f} MB)"
    )


def megatron(inputs: Inputs) -> Iterator[str]:
    work, corpus, settings = inputs.work, inputs.corpus, {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON}
    mine = ours(work / "whole", corpus, **settings)
    bare = peer(peer_python(*GIGATOKEN), "with_gigatoken.py", corpus, inputs.gpt2, work / "bare")
    datatrove = peer(
        peer_python(*DATATROVE), "with_datatrove.py", inputs.slice, inputs.gpt2, work / "trove", "<|endoftext|>"
    )
    race(mine, bare, datatrove)
    same = agreement(our_documents(work / "whole"), listed_documents(work / "bare"), must_agree=False)
    yield f"gigatoken: {compare(mine, size_of(corpus), bare, size_of(corpus))}; {same}"
    race(ours(work / "part", inputs.slice, **settings), repeats=1)
    theirs = delimited_documents((np.fromfile(file, np.uint16) for file in (work / "trove").glob("*.bin")), 50256)
    same = agreement(our_documents(work / "part"), theirs)
    yield f"datatrove: {compare(mine, size_of(corpus), datatrove, size_of(inputs.slice))}; {same}"


def huggingface(inputs: Inputs) -> Iterator[str]:
    import pyarrow as pa

    work, settings = inputs.work, {"tokenizer": {"load": str(inputs.gpt2)}}
    mine = ours(work / "whole", inputs.corpus, **settings)
    python = peer_python("datasets", "datasets==5.2.0", "transformers==5.27.1")
    theirs = peer(python, "with_datasets.py", inputs.slice, inputs.gpt2, work / "mapped")
    race(mine, theirs)
    race(ours(work / "part", inputs.slice, **settings), repeats=1)
    columns = (
        pa.ipc.open_stream(file).read_all()["input_ids"] for file in sorted((work / "mapped/rows").glob("*.arrow"))
    )
    stream = np.concatenate([chunk.flatten().to_numpy() for column in columns for chunk in column.chunks])
    same = agreement(our_documents(work / "part"), delimited_documents(iter([stream]), 50256))
    yield f"datasets.map: {compare(mine, size_of(inputs.corpus), theirs, size_of(inputs.slice))}; {same}"


def training(inputs: Inputs) -> Iterator[str]:
    work, corpus = inputs.work, inputs.mixed
    mine = ours(work / "trained", corpus, sample={"max_bytes": "60MB"}, output=MEGATRON)
    race(mine, repeats=1)
    sample = list(read_sample(Location(str(next((work / "trained/.tokenize/samples").glob("*.arrow"))))))
    (work / "sample.jsonl").write_bytes(b"".join(as_lines(sample)))
    own_file = next((work / "trained/out/.tokenizers").glob("*/tokenizer.json"))
    as_in_a_worker = ["env", *(f"{name}={value}" for name, value in ALLOCATOR.items())]
    own_trainer = Entrant(
        [[*as_in_a_worker, sys.executable, HERE / "train_ours.py", work / "sample.jsonl", work / "ours.json"]]
    )
    trainer = Entrant(
        [
            [
                peer_python(*TOKENIZERS),
                HERE / "peers/train_with_tokenizers.py",
                work / "sample.jsonl",
                O200K,
                work / "theirs.json",
            ]
        ]
    )
    # datatrove encodes with our vocabulary, so that the ids can be compared.
    datatrove = peer(peer_python(*DATATROVE), "with_datatrove.py", corpus, own_file, work / "trove", "</s>")
    race(mine, own_trainer, trainer, repeats=max(3, REPEATS))
    race(datatrove)
    seen = set(sample)
    held_out = [text for texts in inputs.mixed_texts(20, 1).values() for text in texts if text not in seen]
    counts = [
        sum(map(len, Tokenizer.from_file(str(work / name)).encode_batch_fast(held_out)))
        for name in ("ours.json", "theirs.json")
    ]
    yield (
        f"the trainers alone: {trainer.seconds / own_trainer.seconds:.2f} times: {own_trainer.seconds:.1f} s against "
        f"{trainer.seconds:.1f} s; held-out tokens {counts[0] / counts[1] - 1:+.3%}"
    )
    theirs = delimited_documents((np.fromfile(file, np.uint16) for file in (work / "trove").glob("*.bin")), 2)
    # datatrove reads <s> and </s> in a text as control tokens.
    same = agreement(our_documents(work / "trained"), theirs, must_agree=False)
    total = trainer.seconds + datatrove.seconds
    times = f"{total / mine.seconds:.2f} times: {mine.seconds:.1f} s against {total:.1f} s"
    yield f"sample, train and build: {times}; {same}"
