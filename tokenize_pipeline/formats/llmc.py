"""The .bin files of llm.c and modded-nanogpt: a header of 256 int32, then the ids."""

import struct
from collections.abc import Iterator, Sequence
from shlex import quote

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.formats.instructions import ADD_VALIDATION, Instructions, smallest_shard, that_hold, work_name
from tokenize_pipeline.formats.published import PublishedData, ShardFolder, Token

NAME = "llmc"
_MAGIC_AND_VERSION = {2: (20240520, 1), 4: (20240801, 7)}
_HEADER_BYTES = 1024
_MAX_ID_BYTES = 2_000_000_000 - _HEADER_BYTES  # llm.c seeks with a 32-bit offset.

# These trainers have their sizes in their source.
_GPT2_VOCAB_SIZE, _GPT2_EOS = 50257, 50256
_LLAMA3_VOCAB_SIZE, _LLAMA3_BOS = 128256, Token(128000, "<|begin_of_text|>")
_BATCH_SIZE = 4
_SPEEDRUN_VALIDATION_TOKENS = 10_485_760


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    if shard.tokens * shard.id_type.itemsize > _MAX_ID_BYTES:
        raise BadData(
            f"An llmc shard of {shard.rows:,} documents would be above 2 GB, which llm.c cannot read. "
            "Lower `output.shard_size`, or give it in bytes."
        )
    header = struct.pack("<3i", *_MAGIC_AND_VERSION[shard.id_type.itemsize], shard.tokens)
    with shard.create(f"{shard.stem}.bin") as sink:
        sink.write(header.ljust(_HEADER_BYTES, b"\0"))
        for block in blocks:
            sink.write(block.ids.data)
    return f"{shard.stem}.bin"


def instructions(data: PublishedData) -> list[Instructions]:
    is_llama3 = (data.tokenizer.vocab_size, data.tokenizer.bos) == (_LLAMA3_VOCAB_SIZE, _LLAMA3_BOS)
    return [_train_llama3(data) if is_llama3 else _train_gpt2(data), _modded_nanogpt(data)]


def _train_gpt2(data: PublishedData) -> Instructions:
    validation = data.validation_folders(NAME)
    folders = data.folders(NAME) + validation
    # Its longest model has 2,048 positions, and its attention kernel takes them in fours.
    length = max(4, min(data.packing.sequence_length, 2048) // 4 * 4)
    reasons = _unless_gpt2_sized(data) | _unless_a_batch_fits(folders, length)
    reasons[f"it would validate on its own sample text, so {ADD_VALIDATION}"] = not validation
    reasons["a shard is above 2 GB, so lower `output.shard_size`"] = any(
        shard.tokens * 2 > _MAX_ID_BYTES for folder in folders for shard in folder.shards
    )
    if why_not := that_hold(reasons):
        return Instructions("llm.c", NAME, why_not=why_not)
    links, train, val = _linked(data, work_name(data))
    # Without -e it would fine-tune GPT-2's weights, and without -s 0 it would decode samples as GPT-2's tokens.
    model = "gpt2:d12" if length <= 1024 else "gpt3:c768"
    command = f"./train_gpt2cu -e {model} -i {train} -j {val} -b {_batch_size(folders, length)} -t {length} -s 0"
    return Instructions("llm.c", NAME, "sh", [*links, command])


def _train_llama3(data: PublishedData) -> Instructions:
    train, validation = data.folders(NAME), data.validation_folders(NAME)
    length = min(data.packing.sequence_length, 8192)
    if why_not := that_hold(_unless_a_batch_fits(train + validation, length)):
        return Instructions("llm.c", NAME, why_not=why_not)
    links, train_files, val_files = _linked(data, work_name(data))
    batch = _batch_size(train + validation, length)
    steps = sum((shard.tokens - 1) // (batch * length) for folder in train for shard in folder.shards)
    command = (
        f"python train_llama3.py --input_bin {train_files} --overfit_single_batch 0 --batch_size {batch} "
        f"--sequence_length {length} --total_batch_size {batch * length} --num_iterations {steps}"
    )
    if validation:
        command += f" --input_val_bin {val_files} --val_loss_every 100"
    return Instructions("llm.c", NAME, "sh", ["# This fine-tunes Llama 3.1 8B for one epoch.", *links, command])


def _modded_nanogpt(data: PublishedData) -> Instructions:
    delimiters = [token.id for token in (data.packing.bos, data.packing.eos) if token]
    reasons = _unless_gpt2_sized(data) | {
        f"it needs the id {_GPT2_EOS} once between documents, as GPT-2's tokenizer writes by default": (
            delimiters != [_GPT2_EOS]
        ),
        "it needs two training shards, so lower `output.shard_size`": (
            sum(len(folder.shards) for folder in data.folders(NAME)) < 2
        ),
        f"it needs more than {_SPEEDRUN_VALIDATION_TOKENS:,} tokens of validation, so set `splits.validation`": (
            sum(folder.tokens for folder in data.validation_folders(NAME)) <= _SPEEDRUN_VALIDATION_TOKENS
        ),
    }
    if why_not := that_hold(reasons):
        return Instructions("modded-nanogpt", NAME, why_not=why_not)
    lines = [
        f"# It takes {_GPT2_EOS} for the start of a document, and stops if the shards run out before its last step.",
        *_linked(data, f"{work_name(data)}/data/fineweb10B", "fineweb_")[0],
        f"DATA_PATH={work_name(data)} torchrun --standalone --nproc_per_node=8 train_gpt.py",
    ]
    return Instructions("modded-nanogpt", NAME, "sh", lines)


def _unless_gpt2_sized(data: PublishedData) -> dict[str, object]:
    size = data.tokenizer.vocab_size
    return {f"its model has {_GPT2_VOCAB_SIZE:,} tokens, and this vocabulary has {size:,}": size > _GPT2_VOCAB_SIZE}


def _unless_a_batch_fits(folders: Sequence[ShardFolder], length: int) -> dict[str, object]:
    reason = f"every shard needs more than {length} tokens, so lower `packing.sequence_length`"
    return {reason: not _batch_size(folders, length)}


def _batch_size(folders: Sequence[ShardFolder], length: int) -> int:
    """Every shard must hold a batch and one token more."""
    return min(_BATCH_SIZE, (smallest_shard(folders) - 1) // length)


def _linked(data: PublishedData, target: str, prefix: str = "") -> tuple[list[str], str, str]:
    """These trainers take one pattern for a split. Returns lines that link all languages' shards, and both patterns.

    The links sort by the shard's number, so that the languages take turns.
    """
    lines = [f"mkdir -p {target}"]
    for split, folders in {"train": data.folders(NAME), "val": data.validation_folders(NAME)}.items():
        for number, folder in enumerate(folders):
            link = f'{target}/{prefix}{split}_"$(basename "$f" .bin)"_{number}.bin'
            lines.append(f'for f in {quote(folder.path)}/*.bin; do ln -sfr "$f" {link}; done')
    return lines, quote(f"{target}/{prefix}train_*.bin"), quote(f"{target}/{prefix}val_*.bin")


FORMAT = Format(
    NAME, 200_000_000, write, flat_reader(_HEADER_BYTES), instructions, is_mapped=True, max_shard_bytes=_MAX_ID_BYTES
)
