"""A look at cached documents, for the checks and the metadata. It is spread evenly over all of a language's tokens."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.corpus.documents import hash_contents
from tokenize_pipeline.steps.tokenized_documents.documents import EncoderSpec, Inspection
from tokenize_pipeline.steps.tokenized_documents.encoders import open_decoder
from tokenize_pipeline.store.arrays import distinct, offsets
from tokenize_pipeline.store.parts import (
    LABELLED_TYPE,
    UNTRAINED,
    PartSummary,
    StoredPart,
    document_chunks,
    id_type,
    read_checked,
)
from tokenize_pipeline.tokenizer.quality import count_words

_COUNTED_TOKENS = 1_000_000
_DECODED_TOKENS = 10_000
_WINDOWS = 32
_MOST_PARTS = 4  # For one window, since each part is several reads on an object store.
# A document that a window cuts is decoded whole if it has at most so many tokens, and at most this share of all.
_LONGEST_CHECKED, _CHECKED_SHARE = 5_000, 0.002
_LONGEST_FIRST_CHECKED = 500_000
_PREVIEW_CHARACTERS = 400

Spans = list[tuple[int, int]]  # Of a part's ids.


class Look(NamedTuple):
    """What to read of one part. Each decoded span lies within a counted one."""

    counted: Spans
    decoded: Spans
    is_first: bool
    longest_checked: int


class InspectionTask(NamedTuple):
    part: StoredPart
    encoder: EncoderSpec
    unknown_id: int | None
    expect_round_trip: bool
    look: Look


class Findings(NamedTuple):
    preview: str
    used_ids: np.ndarray
    counted: int
    unknown: int
    decoded: int
    words: int
    checked: int
    failed: int


class _Seen(NamedTuple):
    whole: tuple[int, int]  # A document's place among the part's tokens.
    piece: tuple[int, int]  # What a span holds of it.
    hash: list[int]


def choose_looks(tokens: list[int]) -> dict[int, Look]:
    """Given the tokens of each part of a language: by its position, each part that is to be read."""
    counted, decoded = _spans(tokens, _COUNTED_TOKENS), _spans(tokens, _DECODED_TOKENS)
    first, longest = next(iter(counted), 0), min(_LONGEST_CHECKED, int(_CHECKED_SHARE * sum(tokens)))
    return {n: Look(counted.get(n, []), decoded.get(n, []), n == first, longest) for n in counted or [first]}


def _spans(tokens: list[int], budget: int) -> dict[int, Spans]:
    """Windows at even steps through all the parts. With no more tokens than the budget, they join up."""
    bounds = [0, *itertools.accumulate(tokens)]
    spans: dict[int, Spans] = {}
    for window in range(_WINDOWS):
        start, end = bounds[-1] * window // _WINDOWS, bounds[-1] * (window + 1) // _WINDOWS
        end = min(end, start + budget // _WINDOWS)
        for _ in range(_MOST_PARTS):
            if start < end:
                part = bisect.bisect_right(bounds, start) - 1
                own, base, stop = spans.setdefault(part, []), bounds[part], min(end, bounds[part + 1])
                own.append((own.pop()[0] if own and own[-1][1] == start - base else start - base, stop - base))
                start = stop
    return spans


def inspect_parts(tasks: list[InspectionTask]) -> list[Findings | None]:
    """None for a part that is damaged."""
    return list(map(_inspect, tasks))


def _documents_in(part: StoredPart, summary: PartSummary, spans: Spans) -> Iterator[_Seen]:
    tokens = 0
    for table in document_chunks(part, summary):
        bounds = tokens + offsets(table["length"])
        for start, end in spans:
            first = max(0, int(np.searchsorted(bounds, start, "right")) - 1)
            for number in range(first, min(len(table), int(np.searchsorted(bounds, end)))):
                low, high = bounds[number : number + 2].tolist()
                yield _Seen((low, high), (max(start, low), min(end, high)), table["hash"][number].tolist())
        tokens = int(bounds[-1])


def _inspect(task: InspectionTask) -> Findings | None:
    part, spec, unknown_id, expect_round_trip, look = task
    summary = read_checked(part, check_ids=False)
    if summary is None:
        return None
    found = list(_documents_in(part, summary, look.decoded)) if look.decoded else []
    kind = LABELLED_TYPE if spec.chat else id_type(spec.largest_id)

    def read(start: int, end: int) -> np.ndarray:
        ids = np.frombuffer(part.read(start * kind.itemsize, end * kind.itemsize), kind)
        return ids & (UNTRAINED - 1) if spec.chat else ids

    counted = {start: read(start, end) for start, end in look.counted}

    def decode(start: int, end: int) -> str:
        base = next((first for first, last in look.counted if first <= start and end <= last), None)
        ids = read(start, end) if base is None else counted[base][start - base : end - base]
        return open_decoder(spec).decode(ids.tolist(), skip_special_tokens=False)

    texts = {one.piece: decode(*one.piece) for one in found}  # A span's ends count one word twice at most.
    first = _LONGEST_FIRST_CHECKED if look.is_first else look.longest_checked
    checked = {
        (start, end): expected
        for (start, end), piece, expected in found
        if expect_round_trip and (piece == (start, end) or end - start <= (look.longest_checked if start else first))
    }
    hashes = hash_contents([(texts.get(whole) or decode(*whole)).encode() for whole in checked])
    failed = sum(a != b for a, b in zip(hashes.tolist(), checked.values(), strict=True))
    if failed and read_checked(part) is None:  # Only now is it worth reading the whole part.
        return None
    ids = np.concatenate([np.zeros(0, kind), *counted.values()])
    return Findings(
        preview=next(iter(texts.values()), "")[:_PREVIEW_CHARACTERS],
        used_ids=distinct(ids),
        counted=len(ids),
        unknown=0 if unknown_id is None else int(np.count_nonzero(ids == unknown_id)),
        decoded=sum(end - start for start, end in texts),
        words=sum(map(count_words, texts.values())),
        checked=len(checked),
        failed=failed,
    )


def add_up(findings: list[Findings], largest_id: int) -> Inspection:
    def total(name: str) -> int:
        return sum(getattr(found, name) for found in findings)

    return Inspection(
        preview=findings[0].preview,
        round_trips_checked=total("checked"),
        round_trips_failed=total("failed"),
        tokens_per_word=total("decoded") / max(1, total("words")),
        unknown_rate=total("unknown") / max(1, total("counted")),
        vocabulary_use=len(distinct(np.concatenate([found.used_ids for found in findings]))) / (largest_id + 1),
    )
