"""Bare ids, for nanoGPT and OLMo. As OLMo wants it, the file is named .npy but has no NumPy header."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.formats.instructions import ADD_VALIDATION, Instructions, join_files, that_hold, work_name
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    import numpy as np

NAME = "raw"


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    from isal import igzip

    names = [" ".join(name.splitlines()) for name in shard.file_names]  # OLMo reads the table line by line.
    with (
        shard.create(f"{shard.stem}.npy") as ids,
        shard.create(mask_file(shard.stem)) if shard.has_labels else contextlib.nullcontext() as mask,
        shard.create(f"{shard.stem}.csv.gz") as sink,
        igzip.IGzipFile("", "wb", 1, sink, mtime=0) as table,
    ):
        for block in blocks:
            assert block.files is not None and block.records is not None
            ids.write(block.ids.data)
            if mask and block.trained is not None:
                mask.write(block.trained.view("u1").data)
            bounds = block.first_token + block.row_bounds
            for start in range(0, len(block.files), 1 << 16):
                rows, text = slice(start, start + (1 << 16)), io.StringIO()
                columns = (
                    bounds[:-1][rows].tolist(),
                    bounds[1:][rows].tolist(),
                    itertools.count(block.first_row + start),
                )
                sources = map(names.__getitem__, block.files[rows].tolist()), block.records[rows].tolist()
                csv.writer(text, lineterminator="\n").writerows(zip(*columns, *sources, strict=False))
                table.write(text.getvalue().encode())
    return f"{shard.stem}.npy"


def mask_file(name: str) -> str:
    """It has one byte a token, and 1 is trained. It does not end in .npy, so that a glob of the ids leaves it out."""
    return f"{name.removesuffix('.npy')}.mask"


def read_mask(file: Location) -> list[np.ndarray]:
    import numpy as np

    return [np.frombuffer(file.mapped(), bool)]


def instructions(data: PublishedData) -> list[Instructions]:
    return [_olmo_core(data), _nanogpt(data)]


def _olmo_core(data: PublishedData) -> Instructions:
    packing, length = data.packing, data.packing.sequence_length
    if (eos := packing.eos or data.tokenizer.eos) is None:
        return Instructions("OLMo-core", NAME, why_not=["it needs an EOS, so set `tokenizer.eos_token`"])
    if data.has_labels and length.bit_count() != 1:
        reason = "it keeps conversations whole only if `packing.sequence_length` is a power of two"
        return Instructions("OLMo-core", NAME, why_not=[reason])
    # Given a BOS, it takes only an EOS that this BOS follows for the end of a document.
    bos_id = packing.bos.id if packing.bos and packing.eos and not packing.suffix and not data.has_labels else None
    lines = [
        "import olmo_core.data as olmo",
        f"tokenizer = olmo.TokenizerConfig(vocab_size={data.tokenizer.vocab_size}, bos_token_id={bos_id}, "
        f"eos_token_id={eos.id}, pad_token_id={(data.tokenizer.pad or eos).id}, identifier={data.tokenizer_path!r})",
        f"common = dict(tokenizer=tokenizer, dtype=olmo.NumpyDatasetDType.{data.tokenizer.id_type}, "
        f"sequence_length={length}, work_dir='olmo-cache')",
    ]
    config = "NumpyFSLDatasetConfig"
    if length.bit_count() == 1:  # Its packer takes only a power of two.
        config = "NumpyPackedFSLDatasetConfig"
        # By default it cuts off a long document's end, and seeks EOS ids in place of reading our table.
        lines.append("common |= dict(long_doc_strategy=olmo.LongDocStrategy.fragment, use_array_if_local=False)")
    for variable, folders in {"dataset": data.folders(NAME), "validation": data.validation_folders(NAME)}.items():
        if paths := [f"{folder.path}/{shard.file}" for folder in folders for shard in folder.shards]:
            masks = f"label_mask_paths={list(map(mask_file, paths))!r}, " * data.has_labels
            lines.append(f"{variable} = olmo.{config}(paths={paths!r}, {masks}**common).build()")
    # The loader serves only whole batches.
    rows = max(1, min(8, sum(shard.tokens // length for folder in data.folders(NAME) for shard in folder.shards)))
    lines.append(f"loader = olmo.NumpyDataLoaderConfig(global_batch_size={rows} * {length}, seed=0).build(dataset)")
    return Instructions("OLMo-core", NAME, "python", lines)


def _nanogpt(data: PublishedData) -> Instructions:
    length = data.packing.sequence_length
    splits = {"train": data.folders(NAME), "val": data.validation_folders(NAME)}
    is_short = any(0 < sum(folder.tokens for folder in folders) <= length for folders in splits.values())
    reasons = {
        "it reads no loss mask": data.has_labels,
        "it reads only 2-byte ids": data.tokenizer.id_type != "uint16",
        f"it needs a val.bin, so {ADD_VALIDATION}": not splits["val"],
        f"a split has no more than {length} tokens, so lower `packing.sequence_length`": is_short,
    }
    if why_not := that_hold(reasons):
        return Instructions("nanoGPT", NAME, why_not=why_not)
    name = work_name(data)
    meta = f"dict(vocab_size={data.tokenizer.vocab_size})"
    lines = [
        f"mkdir -p data/{name}",
        *(join_files(folders, ".npy", f"data/{name}/{split}.bin") for split, folders in splits.items()),
        f"python -c 'import pickle, sys; pickle.dump({meta}, sys.stdout.buffer)' > data/{name}/meta.pkl",
        f"python train.py --dataset={name} --block_size={length}",
    ]
    return Instructions("nanoGPT", NAME, "sh", lines)


# nanoGPT reads one file, so a shard holds as much as it is usually given.
FORMAT = Format(
    NAME,
    32_000_000_000,
    write,
    flat_reader(0),
    instructions,
    read_labels=read_mask,
    labels_file=mask_file,
    is_mapped=True,
    needs_origins=True,
)
