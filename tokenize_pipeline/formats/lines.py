"""Every trainer's lines for a data set. Paths name a version, since trainers cache their indices by path."""

from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.formats.hf_trainers import token_dataset_lines
from tokenize_pipeline.formats.instructions import Instructions
from tokenize_pipeline.formats.published import PublishedData, Token


def all_instructions(data: PublishedData) -> list[Instructions]:
    """The root must be a folder, not a URL: the trainers read local files."""
    formats, found = get_formats(data.formats), []
    if loaded := next((format for format in formats if format.is_mapped), None):
        found += [token_dataset_lines(data, loaded.name, loaded.holds_rows)] if data.folders(loaded.name) else []
    for format in formats:
        empty = Instructions("A trainer", format.name, why_not=["it holds nothing to train on"])
        found += format.instructions(data) if data.folders(format.name) else [empty]
    return found


def describe_frame(data: PublishedData) -> str:
    """Which BOS and EOS were written."""
    packing = data.packing
    of_chat = "Each conversation has the ids of `apply_chat_template`, spot-checked, and no other BOS or EOS."
    if not data.has_text:
        return of_chat
    text = (
        f"Each {'plain ' * data.has_labels}document has {_named('BOS', packing.bos)} and {_named('EOS', packing.eos)}."
    )
    if packing.eos and data.tokenizer.eos and packing.eos != data.tokenizer.eos:
        text += f" The tokenizer's own EOS, {data.tokenizer.eos.text!r}, ends a chat turn and is not written."
    return f"{text} {of_chat}" if data.has_labels else text


def _named(role: str, token: Token | None) -> str:
    return f"the {role} {token.text!r} (id {token.id})" if token else f"no {role}"
