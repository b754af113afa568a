"""The counts that follow records from a file into a version."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class ReadCounts:
    records: int
    documents: int
    empty: int
    rejected: int
    bytes: int
    tokens: int


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    rows: int = 0
    padding: int = 0
    overlap: int = 0
    dropped: int = 0
    room: int = 0  # The tokens that the rows could hold.
    trained: int = 0  # Counted only where there are labels.


@dataclass(frozen=True, kw_only=True)
class VersionCounts(RowCounts, ReadCounts):
    """`documents` and `tokens` are those that were written, with BOS, EOS and the suffix."""

    text_tokens: int
    duplicates: int
    held_out_copies: int = 0
    filtered: int = 0
    contaminated: int = 0
    too_long: int = 0  # Conversations that were dropped.
    truncated: int = 0


@dataclass(frozen=True, kw_only=True)
class ChatCounts:
    """Of conversations as they were tokenized, before any is dropped or truncated."""

    samples: int = 0
    tokens: int = 0
    trained: int = 0
    longest: int = 0
    unlearnable: int = 0
    unended: int = 0
    spelled_controls: int = 0
    lost_reasoning: int = 0
    lost_tool_calls: int = 0

    def __add__(self, other: "ChatCounts") -> "ChatCounts":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return ChatCounts(**sums | {"longest": max(self.longest, other.longest)})


def totals(kind: type[ReadCounts | RowCounts], items: Sequence[ReadCounts | RowCounts]) -> dict[str, Any]:
    """The sum of each of the counts of `kind`."""
    return {field.name: sum(map(operator.attrgetter(field.name), items)) for field in fields(kind)}
