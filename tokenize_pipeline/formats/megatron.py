"""Megatron's indexed dataset: a .bin of ids and an .idx, with one sequence for each document."""

import shlex
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence

import orjson

from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.formats.instructions import Instructions, smallest_shard
from tokenize_pipeline.formats.published import PublishedData, ShardFolder

NAME = "megatron"
BLEND = "megatron_blend.json"
_PREFIX_DEPTH = 5  # Language, version, split, format and shard.

# Megatron has no uint32. Ids stay below 2**31, so their bytes are those of int32.
_TYPE_CODES = {2: 8, 4: 4}


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    import numpy as np

    width = shard.id_type.itemsize
    # The index has all the lengths, then all the pointers, then the numbers of the documents.
    with (
        shard.create(f"{shard.stem}.bin") as ids,
        shard.create(f"{shard.stem}.idx") as index,
        tempfile.SpooledTemporaryFile(8 << 20) as pointers,
    ):
        index.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, _TYPE_CODES[width], shard.rows, shard.rows + 1))
        for block in blocks:
            ids.write(block.ids.data)
            index.write(np.diff(block.row_bounds).astype("<i4").data)
            pointers.write(((block.first_token + block.row_bounds[:-1]) * width).astype("<i8").data)
        pointers.seek(0)
        shutil.copyfileobj(pointers, index, 1 << 20)
        for first in range(0, shard.rows + 1, 1 << 17):
            index.write(np.arange(first, min(first + (1 << 17), shard.rows + 1), dtype="<i8").data)
    return f"{shard.stem}.bin"


def blend(data: PublishedData) -> bytes:
    """The file for `--per-split-data-args-path`. Validation has no weights, since `--full-validation` refuses them."""
    return _dump({split: items or None for split, items in _blend_lists(data).items()})


def moved_blend(content: bytes, root: str) -> bytes:
    """The same blend, for a copy of the output at `root`."""

    def moved(item: str) -> str:
        return "/".join([root.rstrip("/"), *item.split("/")[-_PREFIX_DEPTH:]]) if "/" in item else item

    return _dump({split: items and list(map(moved, items)) for split, items in orjson.loads(content).items()})


def _dump(lists: dict[str, list[str] | None]) -> bytes:
    return orjson.dumps(lists, option=orjson.OPT_INDENT_2) + b"\n"


def _blend_lists(data: PublishedData, least_validation_tokens: int = 0) -> dict[str, list[str]]:
    train, test = data.folders(NAME), data.folders(NAME, ["test"])
    validation = _prefixes(data.validation_folders(NAME))
    return {
        "train": _weighted(train, [folder.language.weight for folder in train]),
        "valid": [prefix for prefix, tokens in validation.items() if tokens >= least_validation_tokens],
        # With weights Megatron repeats the shards as often as `--eval-iters` needs.
        "test": _weighted(test, [folder.tokens for folder in test]),
    }


def _prefixes(folders: Sequence[ShardFolder]) -> dict[str, int]:
    """Each shard as Megatron names it, with its tokens."""
    return {f"{one.path}/{shard.file.removesuffix('.bin')}": shard.tokens for one in folders for shard in one.shards}


def _weighted(folders: Sequence[ShardFolder], weights: Sequence[float]) -> list[str]:
    total = sum(weights)
    return [
        item
        for folder, weight in zip(folders, weights, strict=True)
        for prefix, tokens in _prefixes([folder]).items()
        for item in (f"{weight / total * tokens / folder.tokens:.9g}", prefix)
    ]


def instructions(data: PublishedData) -> list[Instructions]:
    if data.tokenizer.has_gaps:
        reason = "it sizes the embedding by the number of tokens, and this vocabulary's ids have gaps"
        return [Instructions("Megatron", NAME, why_not=[reason])]
    length, validation = data.packing.sequence_length, data.validation_folders(NAME)
    lines, lists = ["# Add these to the arguments of pretrain_gpt.py."], _blend_lists(data, length + 1)
    # A validation shard that gives no sample stops Megatron, so the flags then list the others.
    has_short_shard = bool(validation) and smallest_shard(validation) <= length
    if has_short_shard:
        lines.append(f"# Validation shards of up to {length} tokens are left out, since they give no sample.")
    if data.packing.eos != data.tokenizer.eos:
        lines.append("# Leave --eod-mask-loss and the --reset flags off: the documents lack the EOS that they seek.")
    flags = ["--per-split-data-args-path", data.path(BLEND)]
    if has_short_shard or not data.is_whole:
        flags = [word for split, items in lists.items() if items for word in (f"--{split}-data-path", *items)]
    flags += ["--data-cache-path", "megatron-cache"]
    flags += ["--tokenizer-type", "HuggingFaceTokenizer", "--tokenizer-model", data.tokenizer_path]
    flags += ["--seq-length", str(length), "--max-position-embeddings", str(length), "--eval-interval", "1000"]
    if not lists["valid"]:
        flags += ["--eval-iters", "0"]
    else:
        # Without it, validation shards are read once in all and then run out.
        flags += ["--full-validation"]
        if lists["test"]:  # The test then takes as many steps as validation, but is sized by this.
            flags += ["--eval-iters", str(sum(folder.tokens for folder in validation) // length)]
    return [Instructions("Megatron", NAME, "sh", [*lines, shlex.join(flags)])]


FORMAT = Format(NAME, 512_000_000, write, flat_reader(0), instructions, is_mapped=True, has_blend=True)
