"""What the formats add to a version's key, beyond the settings."""

from collections.abc import Iterable

from tokenize_pipeline.formats import get_formats


def key_inputs(
    names: Iterable[str], shard_size: int | str | None, eos_id: int | None, root: str | None
) -> dict[str, object]:
    """Each entry is there only where it shapes the bytes, so that it changes no other version's key.

    `root` is the output's path, or None if the tokenizer was given a name.
    """
    inputs: dict[str, object] = {}
    for format in get_formats(names):
        if format.rename_tokenizer and root:
            inputs["path"] = root
        if shard_size and format.shard_size(shard_size) != shard_size:
            inputs[f"{format.name}_shard_size"] = format.shard_size(shard_size)
        if eos_id is not None and eos_id == format.appended_eos:
            inputs[f"{format.name}_appends_eos"] = True
    return inputs
