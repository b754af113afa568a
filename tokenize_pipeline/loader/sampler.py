"""An order of indices that mixes languages, divides among readers, and resumes exactly.

All readers compute one global order, and each takes every n-th place of it. The state is a place in that order,
so it also holds when the number of readers changes.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.loader.dataset import TokenDataset
from tokenize_pipeline.loader.epochs import EpochOrder
from tokenize_pipeline.quantities import counted
from tokenize_pipeline.store.keys import hash_value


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
            raise PipelineError("`rank` must be from 0 to `world_size` - 1, and `worker` from 0 to `num_workers` - 1.")
        sizes = {name: len(rows) for name, rows in dataset.languages.items() if rows}
        if not sizes or (num_samples is not None and num_samples < 1):
            raise PipelineError(
                "There is nothing to sample, because the data set is empty or `num_samples` is below 1."
            )
        starts = {name: rows.start for name, rows in dataset.languages.items()}
        self._weights = weights
        self._make_order = functools.partial(
            EpochOrder, starts=starts, temperature=temperature, seed=seed, num_samples=num_samples
        )
        self._order = self._make_order(sizes, weights=weights)
        self._begun: dict[int, EpochOrder] = {}  # An epoch that began on an earlier snapshot keeps its order.
        self._reader, self._readers = worker * world_size + rank, world_size * num_workers
        self._snapshot, self._fingerprint, self._batches = dataset.snapshot, dataset.fingerprint, dataset.batches
        self._pass = _Pass(0)
        self._epoch_is_set = False
        self._loaded_starts: dict[int, int] = {}  # By epoch. It outlasts a peek, but not a whole pass.

    @property
    def epoch(self) -> int:
        return self._pass.epoch

    def __len__(self) -> int:
        """Every reader gets the same number, so fewer indices than there are readers sit an epoch out."""
        return self._order_of(self.epoch).total // self._readers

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
            raise PipelineError(
                f"`consumed` is {consumed}, but this pass has served {self._pass.served} items. Pass the number of "
                "items that this reader has used since it last began to iterate."
            )
        order = self._order_of(self.epoch)
        return {
            "snapshot": self._snapshot,
            "data": self._fingerprint,
            "batches": {
                name: [len(ids), hash_value(ids)] for name, ids in self._batches.items() if name in order.sizes
            },
            "order": order.key,
            "sizes": order.sizes,
            "epoch": self.epoch,
            "position": self._pass.start + served * self._readers,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """After a state from an epoch's end, `epoch` is the next one, and the finished epoch has nothing left.

        The data may have grown by `packing.append`. The epoch then ends as it began, and the next has the new rows.
        """
        batches = state.get("batches", {})
        has_grown = batches and all(
            hash_value(self._batches.get(name, [])[:count]) == digest for name, (count, digest) in batches.items()
        )
        if state.get("data") != self._fingerprint and not has_grown:
            saved = state.get("snapshot")
            remedy = f"Open `TokenDataset(..., snapshot={saved!r})` with" if saved else "Open the same versions, and"
            raise PipelineError(f"This state was saved against other data. {remedy} the same split and windows.")
        sizes = {name: size for name in self._order.sizes if (size := state.get("sizes", self._order.sizes).get(name))}
        order = self._make_order(sizes, weights=self._weights and {name: self._weights[name] for name in sizes})
        if state.get("order") != order.key:
            raise PipelineError(
                "This state was saved with another seed, mixture or `num_samples`. Give the sampler the same `seed`, "
                "`weights`, `temperature` and `num_samples` as the one that saved it."
            )
        epoch, position = state["epoch"], state["position"]
        self._begun = {epoch: order} if sizes != self._order.sizes else {}
        self._loaded_starts = {epoch: position}
        is_named = self._epoch_is_set and epoch == self.epoch
        self._pass = _Pass(epoch, position) if is_named else self._going_on(epoch, position)

    def step_indices(self, step: int, batch_size: int, epoch: int | None = None) -> list[int]:
        """The indices that this reader had in a step, counted from 0 and from the start of the epoch.

        With gradient accumulation, `batch_size` is all that this reader takes for one update.
        """
        if step < 0 or batch_size < 1:
            raise PipelineError("`step` must be at least 0, and `batch_size` at least 1.")
        epoch = self.epoch if epoch is None else epoch
        if step >= (steps := -(-(self._order_of(epoch).total // self._readers) // batch_size)):
            raise PipelineError(
                f"Epoch {epoch} has no step {step:,}, because it has only {counted(steps, 'step')} of that size. "
                "Count `step` from 0 at the start of its epoch, and name that epoch with `epoch=`."
            )
        return list(itertools.islice(self._indices(epoch, step * batch_size * self._readers), batch_size))

    def _order_of(self, epoch: int) -> EpochOrder:
        return self._begun.get(epoch, self._order)

    def _going_on(self, epoch: int, position: int) -> _Pass:
        is_finished = position > 0 and self._order_of(epoch).total - position < self._readers
        return _Pass(epoch + 1) if is_finished else _Pass(epoch, position)

    def _serve(self, current: _Pass) -> Iterator[int]:
        for index in self._indices(current.epoch, current.start):
            current.served += 1
            yield index
        if current is self._pass:
            self._loaded_starts = {}

    def _indices(self, epoch: int, start: int) -> Iterator[int]:
        order = self._order_of(epoch)
        position, end = start + self._reader, order.total - (order.total - start) % self._readers
        while position < end:
            first, block = order.block_at(epoch, position)
            own = block[position - first : end - first : self._readers].tolist()
            position += self._readers * len(own)
            yield from own
