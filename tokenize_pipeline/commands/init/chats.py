"""Whether records are conversations, and in which fields."""

import contextlib
from typing import Any

from tokenize_pipeline.commands.init.evidence import Unclear, field_values
from tokenize_pipeline.corpus.conversations import PAIR, Conversation, Malformed, read_conversation

_USUAL_FIELDS = ("messages", "conversations", "conversation")


def find_conversations(records: list[Any]) -> tuple[tuple[str, ...], list[Conversation]] | None:
    """The value for `messages_field`, and what it reads. Most records must be well formed, and hold a reply."""
    fields = field_values([record for record in records if isinstance(record, dict)])
    rows = {name: [{name: value} for value in values] for name, values in fields.items()}
    found: dict[tuple[str, ...], list[Conversation]] = {
        (name,): read for name in fields if 2 * len(read := _read(rows[name], (name,))) > len(records)
    }
    if usual := next(((name,) for name in _USUAL_FIELDS if (name,) in found), None):
        return usual, found[usual]
    if set(PAIR) <= set(fields) and 2 * len(pairs := _read(records, PAIR)) > len(records):
        return PAIR, pairs
    if len(found) > 1:
        raise Unclear(
            f"the fields {', '.join(repr(name) for (name,) in found)} all hold conversations. Set `messages_field`"
        )
    return next(iter(found.items()), None)


def _read(records: list[Any], names: tuple[str, ...]) -> list[Conversation]:
    found = []
    for record in records:
        with contextlib.suppress(Malformed):
            read = read_conversation(record, names) if isinstance(record, dict) else None
            if read and any(message["role"] == "assistant" for message in read.messages):
                found.append(read)
    return found
