"""An order of indices that mixes languages, divides among readers, and resumes exactly.

All readers compute one global order, and each takes every n-th place of it. The state is a place in that order,
so it also holds when the number of readers changes.
"""

import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.loader.dataset import TokenDataset
from tokenize_pipeline.packing.mixing import language_shares
from tokenize_pipeline.store.keys import hash_value

_BLOCK = 4096


@dataclass
class _Pass:
    """One iteration over an epoch, from a place in the global order."""

    epoch: int
    start: int = 0
    served: int = 0


class MixtureSampler:
    """An epoch is `num_samples` indices over all readers, by default as many as the data set has.

    A language's share follows `weights`, or else its size to the power 1/temperature. No row of a language
    repeats before all of its rows have come, also from one epoch to the next.
    """

    def __init__(
        self,
        dataset: TokenDataset,
        *,
        weights: Mapping[str, float] | None = None,
        temperature: float = 1.0,
        seed: int = 0,
        num_samples: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        worker: int = 0,
        num_workers: int = 1,
    ) -> None:
        if weights is not None and temperature != 1:
            raise PipelineError("Give `weights` or `temperature`, not both.")
        if not (0 <= rank < world_size and 0 <= worker < num_workers):
            raise PipelineError("`rank` and `worker` count from 0, and stay below `world_size` and `num_workers`.")
        languages = {name: rows for name, rows in dataset.languages.items() if rows}
        self._total = len(dataset) if num_samples is None else num_samples
        if not languages or self._total < 1:
            raise PipelineError("There is nothing to sample: the data set is empty, or `num_samples` is.")
        shares = language_shares({name: len(rows) for name, rows in languages.items()}, weights, temperature)
        self._rows = list(languages.values())
        self._quotas = np.diff(np.round(np.cumsum([0, *shares.values()]) * self._total)).astype(np.int64).tolist()
        self._blocks = -(-self._total // _BLOCK)
        self._seed, self._reader, self._readers = seed, worker * world_size + rank, world_size * num_workers
        self._identity = {
            "snapshot": dataset.snapshot,
            "data": dataset.fingerprint,
            "order": hash_value([self._quotas, seed]),
        }
        self._orders: dict[int, tuple[int, np.ndarray]] = {}
        self._pass = _Pass(0)
        self._epoch_is_set = False
        self._loaded_starts: dict[int, int] = {}  # By epoch. It outlasts a peek, but not a whole pass.

    @property
    def epoch(self) -> int:
        return self._pass.epoch

    def __len__(self) -> int:
        """Every reader gets the same number, so fewer indices than there are readers sit an epoch out."""
        return self._total // self._readers

    def __iter__(self) -> Iterator[int]:
        """The epoch that `set_epoch` named. If it was never called: the rest of this epoch, or else the next one."""
        if self._epoch_is_set:
            self.set_epoch(self.epoch)
        else:
            self._pass = self._going_on(self.epoch, self._pass.start + self._pass.served * self._readers)
        return self._serve(self._pass)

    def set_epoch(self, epoch: int) -> None:
        """From now on each iteration gives this epoch: from its start, or from a state that was loaded in it."""
        self._epoch_is_set = True
        self._pass = _Pass(epoch, self._loaded_starts.get(epoch, 0))

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """A DataLoader with workers reads ahead. Then pass the items that this reader used since it began iterating."""
        served = self._pass.served if consumed is None else consumed
        if not 0 <= served <= self._pass.served:
            raise PipelineError(f"`consumed` is {consumed}, but this pass has served {self._pass.served} items.")
        return {**self._identity, "epoch": self.epoch, "position": self._pass.start + served * self._readers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """After a state from an epoch's end, `epoch` is the next one, and the finished epoch has nothing left."""
        if state.get("data") != self._identity["data"]:
            saved = state.get("snapshot")
            remedy = f"Open `TokenDataset(..., snapshot={saved!r})` with" if saved else "Open the same versions, and"
            raise PipelineError(f"This state was saved against other data. {remedy} the same split and windows.")
        if state.get("order") != self._identity["order"]:
            raise PipelineError("This state was saved with another seed, mixture or `num_samples`. Use the same.")
        epoch, position = state["epoch"], state["position"]
        self._loaded_starts = {epoch: position}
        is_named = self._epoch_is_set and epoch == self.epoch
        self._pass = _Pass(epoch, position) if is_named else self._going_on(epoch, position)

    def _going_on(self, epoch: int, position: int) -> _Pass:
        is_finished = position > 0 and self._total - position < self._readers
        return _Pass(epoch + 1) if is_finished else _Pass(epoch, position)

    def _serve(self, current: _Pass) -> Iterator[int]:
        position = current.start + self._reader
        end = self._total - (self._total - current.start) % self._readers
        while position < end:
            number = bisect.bisect_right(range(self._blocks), position, key=self._block_start) - 1
            first = self._block_start(number)
            for index in self._block(current.epoch, number)[position - first : end - first : self._readers].tolist():
                position += self._readers
                current.served += 1
                yield index
        if current is self._pass:
            self._loaded_starts = {}

    def _block_start(self, number: int) -> int:
        return sum(quota * number // self._blocks for quota in self._quotas)

    def _block(self, epoch: int, number: int) -> np.ndarray:
        """Each block holds every language in proportion, in a shuffled order."""
        languages, indices = [], []
        for language, quota in enumerate(self._quotas):
            first, last = (epoch * quota + quota * n // self._blocks for n in (number, number + 1))
            languages += [language] * (last - first)
            indices += self._draws(language, first, last)
        slots = np.random.default_rng([self._seed, 0, epoch, number]).permutation(np.array(languages, np.int64))
        block = np.empty(len(slots), np.int64)
        block[np.argsort(slots, kind="stable")] = np.concatenate([np.zeros(0, np.int64), *indices])
        return block

    def _draws(self, language: int, first: int, last: int) -> list[np.ndarray]:
        """A language's draws are shuffled passes over its rows, one after another."""
        rows, found = self._rows[language], []
        while first < last:
            number, offset = divmod(first, len(rows))
            if self._orders.get(language, (None,))[0] != number:
                self._orders[language] = (
                    number,
                    np.random.default_rng([self._seed, 1, language, number]).permutation(len(rows)),
                )
            found.append(rows.start + self._orders[language][1][offset : offset + last - first])
            first += len(found[-1])
        return found
