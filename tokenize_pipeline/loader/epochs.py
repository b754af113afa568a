"""The order of an epoch. Any stretch of it is computed when it is needed, so no table of all rows is held."""

import bisect
from collections.abc import Mapping

import numpy as np

from tokenize_pipeline.packing.mixing import language_shares
from tokenize_pipeline.store.keys import hash_value

_BLOCK = 4096
# Up to this many rows in all, a permutation is drawn whole. That is exactly uniform, where a cipher on few bits is not.
MOST_DRAWN_ROWS = 1 << 21
_ROUNDS = 6


class EpochOrder:
    def __init__(
        self,
        sizes: Mapping[str, int],
        starts: Mapping[str, int],
        weights: Mapping[str, float] | None,
        temperature: float,
        seed: int,
        num_samples: int | None,
    ) -> None:
        """Each language has `sizes` rows, from its index in `starts`."""
        self.sizes, self._starts, self._seed = dict(sizes), [starts[name] for name in sizes], seed
        self.total = sum(sizes.values()) if num_samples is None else num_samples
        shares = language_shares(sizes, weights, temperature)
        self._quotas = np.diff(np.round(np.cumsum([0, *shares.values()]) * self.total)).astype(np.int64).tolist()
        self._blocks = -(-self.total // _BLOCK)
        self._is_drawn = sum(sizes.values()) <= MOST_DRAWN_ROWS
        self._drawn: dict[int, tuple[int, np.ndarray]] = {}
        self.key = hash_value([self._quotas, seed] + ([] if self._is_drawn else ["computed"]))

    def block_at(self, epoch: int, position: int) -> tuple[int, np.ndarray]:
        """Where the block that holds a position starts, and its indices. It has every language in proportion."""
        number = bisect.bisect_right(range(self._blocks), position, key=self._block_start) - 1
        languages, indices = [], []
        for language, (quota, size) in enumerate(zip(self._quotas, self.sizes.values(), strict=True)):
            first, last = (epoch * quota + quota * n // self._blocks for n in (number, number + 1))
            languages += [language] * (last - first)
            while first < last:  # A language's draws are shuffled passes over its rows, one after another.
                passes, offset = divmod(first, size)
                places = np.arange(offset, min(size, offset + last - first))
                indices.append(self._starts[language] + self._permuted(language, passes, size, places))
                first += len(places)
        slots = np.random.default_rng([self._seed, 0, epoch, number]).permutation(np.array(languages, np.int64))
        block = np.empty(len(slots), np.int64)
        block[np.argsort(slots, kind="stable")] = np.concatenate([np.zeros(0, np.int64), *indices])
        return self._block_start(number), block

    def _block_start(self, number: int) -> int:
        return sum(quota * number // self._blocks for quota in self._quotas)

    def _permuted(self, language: int, passes: int, size: int, places: np.ndarray) -> np.ndarray:
        seed = [self._seed, 1, language, passes]
        if not self._is_drawn:
            return permute(places, size, np.random.SeedSequence(seed).generate_state(_ROUNDS, np.uint64))
        if self._drawn.get(language, (None,))[0] != passes:
            self._drawn[language] = passes, np.random.default_rng(seed).permutation(size)
        return self._drawn[language][1][places]


def permute(places: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """A bijection on `range(size)`: a Feistel cipher on enough bits, applied until the result is in range."""
    half = np.uint64(max(4, -(-(size - 1).bit_length() // 2)))
    values, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & np.uint64((1 << int(half)) - 1)
        for key in keys:
            mixed = (right + key) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        values[pending] = left << half | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)
