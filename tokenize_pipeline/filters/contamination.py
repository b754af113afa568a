"""Which training texts share a run of words with a held-out document.

    passages  the held-out documents of one range of a file, folded
    runs      the set of the hashes of all their runs
    hits      for one range of a training file: which of its texts have which of those runs
    matches   for one language: its hits without the common runs, each with the held-out document and the words

A run's hits are dropped as soon as it is known to be common, and copies of a text count once. So no step holds more
than a few values for each held-out word, however large the corpus is.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from tokenize_pipeline.corpus.documents import Documents, PartReader
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.corpus.splits import assign_splits, is_held_out, split_names
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.filters.word_runs import Runs, fold, word_runs
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.store.arrays import ranges
from tokenize_pipeline.store.hash_sets import contains, open_set, write_set
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sealed import read_sealed, write_sealed

MOST_HELD_OUT_BYTES = 200 * 10**6
_HIT = np.dtype([("language", "<u2"), ("run", "<u8"), ("text", "<u8")])
_COMMON = 0  # As a hit's text: the run is in too many.
_LEAST_HITS = 1 << 18  # Before it is worth dropping any.
_MOST_CHARACTERS = 1000  # Of the words that a match shows.


@dataclass(frozen=True)
class Passages:
    lines: int  # Of the range, where each numbers its own from one.
    bytes: int
    records: list[int]
    splits: list[str]
    texts: list[str]


class Match(NamedTuple):
    text: int  # The first half of the training text's hash.
    held_out_split: str
    held_out_file: str
    held_out_record: int
    words: str


def write_passages(part: Part, splits: dict[str, float], wanted: Sequence[str], target: Location) -> None:
    """`wanted` names the splits of `splits` to take, from a file that is not held out whole."""
    reader, names = PartReader(part, skip_bad=True), np.array(split_names(splits))
    records, own_splits, texts, size = [], [], [], 0
    for found in reader:
        own = (
            np.full(len(found.texts), part.file.split)
            if part.file.split
            else names[assign_splits(found.hashes, splits)]
        )
        chosen = np.arange(len(own)) if part.file.split else np.flatnonzero(np.isin(own, wanted))
        check_size(size := size + int(found.sizes[chosen].sum()))
        records += found.records[chosen].tolist()
        own_splits += own[chosen].tolist()
        texts += _folded(part, found, chosen)
    write_sealed(target, msgspec.msgpack.encode(Passages(reader.lines, size, records, own_splits, texts)))


def read_passages(place: Location) -> Passages:
    return msgspec.msgpack.decode(read_sealed(place), type=Passages)


def check_size(held_out_bytes: int) -> None:
    if held_out_bytes > MOST_HELD_OUT_BYTES:
        raise BadData(
            f"`decontaminate` takes up to {human_bytes(MOST_HELD_OUT_BYTES)} of held-out text, and this config gives "
            "it more. Name fewer or smaller sources or splits in `decontaminate.against`."
        )


def write_runs(passages: Iterable[Location], words: int, target: Location) -> int:
    """Returns the number of documents that are too short to have one."""
    hashes, short = [], 0
    for found in map(read_passages, passages):
        has_run = np.zeros(len(found.texts), bool)
        for runs in _held_out_runs(found.texts, words):
            has_run[runs.texts] = True
            hashes.append(runs.hashes)
        short += int((~has_run).sum())
    write_set(target, hashes)
    return short


def write_hits(part: Part, splits: dict[str, float], runs: Location, words: int, common: int, target: Location) -> None:
    write_sealed(target, _gathered(_hits(part, splits, runs, words), common).tobytes())


def find_matches(
    hits: Iterable[Location],
    language: Iterable[int],
    passages: Iterable[tuple[str, Location, bool]],
    words: int,
    common: int,
) -> tuple[list[Match], int]:
    """The matches, and the number of runs that were ignored as common.

    `language` is the position among each file's languages. With each passages' file come the name of the input file,
    and whether it is that file's first range.
    """

    def own(place: Location, position: int) -> np.ndarray:
        found = np.frombuffer(read_sealed(place), _HIT)
        found = found[found["language"] == position]
        found["language"] = 0
        return found

    found = _gathered(map(own, hits, language), common)
    rare, matches, lines = found[found["text"] != _COMMON], [], 0
    runs, texts = rare["run"].copy(), rare["text"].copy()
    for name, place, is_first in passages if len(rare) else ():
        held, lines = read_passages(place), 0 if is_first else lines
        for text, number, start, end in _spans(held.texts, runs, texts, words):
            shown = " ".join(held.texts[number][start : min(end, start + _MOST_CHARACTERS)].split())
            matches.append(Match(text, held.splits[number], name, lines + held.records[number], shown))
        lines += held.lines
    return matches, len(found) - len(rare)


def _folded(part: Part, found: Documents, chosen: np.ndarray) -> list[str]:
    is_chat = part.file.options.messages_field
    return [fold(found.texts[n].text if is_chat else found.texts[n]) for n in chosen.tolist()]


def _held_out_runs(texts: list[str], words: int) -> Iterator[Runs]:
    """In both readings of punctuation, so that `well-known` is found as `well known` and as `wellknown`."""
    yield from word_runs(texts, words)
    yield from word_runs(texts, words, join=True)


def _hits(part: Part, splits: dict[str, float], held_out: Location, words: int) -> Iterator[np.ndarray]:
    sieve, shift = _sieve(held_out)
    for found in PartReader(part, skip_bad=True):
        training = np.flatnonzero(~is_held_out(found.hashes, part.file.split, splits))
        for runs in word_runs(_folded(part, found, training), words):
            likely = np.flatnonzero(sieve[(runs.hashes >> shift).view(np.int64)])
            shared = likely[contains(held_out, runs.hashes[likely, None])]
            hits, documents = np.zeros(len(shared), _HIT), training[runs.texts[shared]]
            hits["language"], hits["text"] = found.languages[documents], found.hashes[documents, 0]
            hits["run"] = runs.hashes[shared]
            yield hits


@functools.lru_cache(maxsize=1)
def _sieve(held_out: Location) -> tuple[np.ndarray, np.uint64]:
    """Which top bits the set has. One look at this spares nearly every run a binary search."""
    hashes = open_set(held_out)
    bits = min(26, len(hashes).bit_length() + 4)
    sieve, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
    for start in range(0, len(hashes), 1 << 20):
        sieve[hashes[start : start + (1 << 20)] >> shift] = True
    return sieve, shift


def _gathered(pieces: Iterable[np.ndarray], common: int) -> np.ndarray:
    waiting, count = [np.zeros(0, _HIT)], 0
    for piece in pieces:
        waiting.append(piece)
        if (count := count + len(piece)) > max(_LEAST_HITS, len(waiting[0])):
            waiting, count = [_without_common(np.concatenate(waiting), common)], 0
    return _without_common(np.concatenate(waiting), common)


def _without_common(hits: np.ndarray, common: int) -> np.ndarray:
    """Sorted, with each hit once. A run that more than `common` texts of a language have keeps one hit, to say so."""
    if not len(hits):
        return hits
    hits = hits[np.lexsort((hits["text"], hits["run"], hits["language"]))]
    hits = hits[_changes(hits["language"], hits["run"], hits["text"])]
    firsts = np.flatnonzero(_changes(hits["language"], hits["run"]))
    counts = np.diff(firsts, append=len(hits))
    hits["text"][firsts[counts > common]] = _COMMON
    return hits[ranges(firsts, np.where(hits["text"][firsts] == _COMMON, 1, counts))]


def _spans(held: list[str], runs: np.ndarray, texts: np.ndarray, words: int) -> Iterator[tuple[int, int, int, int]]:
    """Each training text with a held-out document, and the start and end there of a stretch that they share."""
    found = []
    for own in _held_out_runs(held, words):
        firsts = runs.searchsorted(own.hashes)
        counts = runs.searchsorted(own.hashes, "right") - firsts
        places = (np.repeat(values, counts) for values in own[1:])
        found.append(_joined(texts[ranges(firsts, counts)], *places))
    if found:
        joined = _joined(*map(np.concatenate, zip(*found, strict=True)))
        yield from zip(*(values.tolist() for values in joined), strict=True)


def _joined(texts: np.ndarray, numbers: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """With the overlapping stretches of each pair of documents made one."""
    order = np.lexsort((starts, texts, numbers))
    texts, numbers, starts, ends = (values[order] for values in (texts, numbers, starts, ends))
    if not len(order):
        return texts, numbers, starts, ends
    apart = np.cumsum(_changes(numbers, texts)) << 32  # So that no stretch reaches into the next pair's.
    reach = np.maximum.accumulate(ends + apart)
    firsts = np.flatnonzero(np.append(True, (starts + apart)[1:] > reach[:-1]))
    return texts[firsts], numbers[firsts], starts[firsts], np.maximum.reduceat(ends, firsts)


def _changes(*columns: np.ndarray) -> np.ndarray:
    """Where a row differs from the one before."""
    return np.append(True, np.any([values[1:] != values[:-1] for values in columns], axis=0))
