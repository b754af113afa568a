"""The .ds files of datatrove and nanotron."""

import os
from collections.abc import Iterator

import orjson

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.formats.instructions import Instructions, that_hold
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.store.location import Location

NAME = "nanotron"


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    name = f"{shard.stem}.ds"
    with shard.create(name) as ids, shard.create(f"{name}.index") as ends:
        for block in blocks:
            ids.write(block.ids.data)
            ends.write((block.first_token + block.row_bounds[1:]).astype("<u8").data)
    # nanotron loads the tokenizer by this name, and refuses folders that spell it differently.
    tokenizer = shard.tokenizer_name or shard.tokenizer
    shard.write(
        f"{name}.metadata", f"{tokenizer}|{shard.id_type.itemsize}\n{shard.tokens}\n{_rounded(shard.tokens)}".encode()
    )
    return name


def _rounded(tokens: int) -> str:
    power = (len(str(tokens)) - 1) // 3
    return f"{tokens / 1000**power:.3g} {('', 'k', 'M', 'G', 'T')[power]}T"


def rename_tokenizer(folder: Location, shard: str, name: str) -> tuple[str, bytes]:
    if _breaks_metadata(name):
        raise PipelineError(f"nanotron cannot read a tokenizer's name with | or a line break, as in {name!r}.")
    file = f"{shard}.metadata"
    return file, name.encode() + b"|" + (folder / file).read().rpartition(b"|")[2]


def _breaks_metadata(name: str) -> bool:
    return any(character in name for character in "|\r\n")


def instructions(data: PublishedData) -> list[Instructions]:
    tokenizer, length = data.tokenizer, data.packing.sequence_length
    name = tokenizer.name or data.tokenizer_path
    # A sample is one token longer than a sequence, and stays inside its shard.
    folders = [one for one in data.folders(NAME) if any(shard.tokens > length for shard in one.shards)]
    reasons = {
        f"no shard has more than {length} tokens, so lower `packing.sequence_length`": not folders,
        "it sizes the embedding by the number of tokens, and this vocabulary's ids have gaps": tokenizer.has_gaps,
        "it cannot read a tokenizer's path with | or a line break, so set `output.tokenizer_name`": (
            _breaks_metadata(name)
        ),
        "the languages name different tokenizer folders, so run them all": (
            not tokenizer.name and len({language.tokenizer_folder for language in data.languages}) > 1
        ),
    }
    if (eos := data.packing.eos) and eos != tokenizer.eos:
        reasons[f"it finds documents by the tokenizer's own EOS, so set `tokenizer.eos_token` to {eos.text!r}"] = True
    if why_not := that_hold(reasons):
        return [Instructions(NAME, NAME, why_not=why_not)]
    lines = ["# Merge these into your config. nanotron validates on no split."]
    if short := [one.language.name for one in data.folders(NAME) if one not in folders]:
        lines.append(f"# Left out, with too few tokens for one sample: {', '.join(short)}.")
    is_known = tokenizer.name or os.path.isabs(name)
    if not is_known:
        lines.append("# Use `tokenize-pipeline relocate` on this folder first. The shards then name the tokenizer.")
    dataset = {"dataset_folder": [one.path for one in folders], "dataset_weights": [one.tokens for one in folders]}
    ids = {f"{role}_token_id": token.id for role, token in (("bos", tokenizer.bos), ("eos", tokenizer.eos)) if token}
    settings = {
        "data_stages": [{"name": "train", "start_training_step": 1, "data": {"dataset": dataset, "seed": 0}}],
        "model": {"model_config": {"vocab_size": tokenizer.vocab_size, **ids, "max_position_embeddings": length}},
        "tokenizer": {"tokenizer_name_or_path": name} if is_known else None,
        "tokens": {"sequence_length": length},
    }
    lines += [f"{key}: {orjson.dumps(value).decode()}" for key, value in settings.items()]  # JSON is YAML.
    return [Instructions(NAME, NAME, "yaml", lines)]


FORMAT = Format(
    NAME, 512_000_000, write, flat_reader(0), instructions, is_mapped=True, rename_tokenizer=rename_tokenizer
)
