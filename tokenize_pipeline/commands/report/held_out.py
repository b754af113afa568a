"""Text to measure tokenizers on: text that they were not trained on, wherever there is some."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.corpus.sampling import Rules, read_passages, was_drawn
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.tokenizer_folders import SampleFacts

MEASURED_BYTES = 300_000
# Reading stops after this much, if it has found enough.
_SCANNED_BYTES = 16 << 20
_EXCERPT_CHARACTERS = 10_000


class Kind(IntEnum):
    """The best first."""

    HELD_OUT = 0
    UNSEEN = 1
    SEEN = 2


class Excerpt(NamedTuple):
    """They sort in the order in which they are wanted: the start of every text before more of any."""

    kind: Kind
    start: int
    priority: float
    text: str


class Seen(NamedTuple):
    """A sample that one of the tokenizers was trained on."""

    facts: SampleFacts
    drawn: Location | None  # The set of its texts, unless that was lost with the cache.

    def has(self, priorities: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        if self.drawn:
            return was_drawn(self.drawn, priorities)
        # No text above this was drawn. Below it, text that arrived later cannot be told from the sample.
        return (priorities <= max(one.last_priority for one in self.facts.languages.values())) & ~held_out


@dataclass(frozen=True)
class HeldOut:
    texts: list[str]
    description: str
    was_seen: bool

    @property
    def bytes(self) -> int:
        return sum(len(text.encode()) for text in self.texts)


def held_out_text(files: list[SourceFile], language: str, rules: Rules, samples: Sequence[Seen]) -> HeldOut:
    chosen: list[Excerpt] = []
    scanned = 0
    for excerpts, size in _read(files, language, rules, samples):
        chosen, is_enough = _best([*chosen, *excerpts])
        scanned += size
        if scanned > _SCANNED_BYTES and is_enough and chosen[0].kind != Kind.SEEN:
            break
    is_certain = all(sample.drawn for sample in samples)
    words = {
        Kind.HELD_OUT: "held-out splits",
        Kind.UNSEEN: "text outside the tokenizer's sample" if samples else "the corpus",
        Kind.SEEN: f"text that the tokenizer {'was' if is_certain else 'may have been'} trained on",
    }
    kinds = sorted({excerpt.kind for excerpt in chosen})
    return HeldOut([one.text for one in chosen], " and ".join(map(words.__getitem__, kinds)), Kind.SEEN in kinds)


def _read(
    files: list[SourceFile], language: str, rules: Rules, samples: Sequence[Seen]
) -> Iterator[tuple[list[Excerpt], int]]:
    """For each batch, the excerpts of the language, and the bytes of it that were read."""
    parts = [part for file in files if not file.options.traits.holds_ids for part in file.parts()]
    parts.sort(key=lambda part: (part.file.split in (None, TRAIN), hash_value([part.file.digest, part.start])))
    for part in parts:
        for batch in read_passages(part, rules):
            kinds = np.where(batch.held_out, Kind.HELD_OUT, Kind.UNSEEN)
            for sample in samples:
                kinds[sample.has(batch.priorities, batch.held_out)] = Kind.SEEN
            own = np.flatnonzero(batch.languages == part.file.languages.index(language))
            excerpts = [
                Excerpt(Kind(kind), start, priority, batch.texts[n][start : start + _EXCERPT_CHARACTERS])
                for n, kind, priority in zip(own, kinds[own].tolist(), batch.priorities[own].tolist(), strict=True)
                for start in range(0, len(batch.texts[n]), _EXCERPT_CHARACTERS)
            ]
            yield excerpts, int(batch.sizes[own].sum())


def _best(excerpts: list[Excerpt]) -> tuple[list[Excerpt], bool]:
    """Also whether they are enough. Seen text is never mixed with unseen, and a copy counts once."""
    chosen: dict[str, Excerpt] = {}
    size = 0
    ordered = sorted(excerpts)
    for excerpt in ordered:
        if size >= MEASURED_BYTES or excerpt.kind == Kind.SEEN != ordered[0].kind:
            break
        if chosen.setdefault(excerpt.text, excerpt) is excerpt:
            size += len(excerpt.text.encode())
    return list(chosen.values()), size >= MEASURED_BYTES
