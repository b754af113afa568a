"""BPE's merging, on words that are already tokens. The trainers of `tokenizers` and rustbpe only start from bytes."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np

BREAK = -1  # Stands before and after each word, and wherever no merge may reach across.


def learn_merges(
    symbols: np.ndarray, weights: np.ndarray, first_new: int, least: int, accept: Callable[[int, int], bool]
) -> Iterator[tuple[int, int, int]]:
    """Each merge that `accept` takes and its count, the most frequent first. They are numbered from `first_new`.

    `weights` says for each symbol how often its word occurs. `symbols` is changed.
    """
    following = np.arange(1, len(symbols) + 1, dtype=np.int32)
    preceding = following - 2
    # A pair's count only falls, so an entry holds a bound, and is counted again when it reaches the top.
    heap: list[tuple[int, int, int, int, np.ndarray]] = []

    def push_pairs(places: np.ndarray) -> None:
        left, right = symbols[places], symbols[following[places]]
        whole = np.flatnonzero((left | right) >= 0)
        if not len(whole):
            return
        pairs = (left.astype(np.int64) << 32 | right)[whole]
        order = pairs.argsort(kind="stable")
        pairs, places = pairs[order], places[whole[order]]
        bounds = np.flatnonzero(np.concatenate([[True], pairs[1:] != pairs[:-1], [True]]))
        counts = np.add.reduceat(weights[places], bounds[:-1], dtype=np.int64)
        kept = np.flatnonzero(counts >= least)
        starts, ends = bounds[kept], bounds[kept + 1]
        for count, pair, start, end in zip(
            *(a.tolist() for a in (counts[kept], pairs[starts], starts, ends)), strict=True
        ):
            heapq.heappush(heap, (-count, pair, start, end, places))

    push_pairs(preceding[1:])
    new = first_new
    while heap:
        bound, pair, start, end, places = heapq.heappop(heap)
        left, right, places = pair >> 32, pair & 0xFFFFFFFF, places[start:end]
        places = places[(symbols[places] == left) & (symbols[following[places]] == right)]
        count = int(weights[places].sum())
        if count < -bound:
            if count >= least:
                heapq.heappush(heap, (-count, pair, 0, len(places), places))
            continue
        if not accept(left, right):
            continue
        if left == right:
            places = _without_overlaps(places, following)
        absorbed = following[places]
        symbols[places], symbols[absorbed] = new, BREAK
        after = following[places] = following[absorbed]
        preceding[after] = places
        before = preceding[places]
        push_pairs(np.concatenate([before[symbols[before] != new], places]))
        yield left, right, count
        new += 1


def _without_overlaps(places: np.ndarray, following: np.ndarray) -> np.ndarray:
    """In a run of one symbol, every other pair from the left."""
    numbers = np.arange(len(places))
    starts_run = np.concatenate([[True], following[places[:-1]] != places[1:]])
    return places[(numbers - np.maximum.accumulate(numbers * starts_run)) % 2 == 0]
