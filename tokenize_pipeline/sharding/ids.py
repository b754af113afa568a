"""Where a document's ids are: the columns `source`, `start` and `length` name a file and a range in it."""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.sharding.columns import Columns
from tokenize_pipeline.sharding.job import Job
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.arrays import distinct, offsets
from tokenize_pipeline.store.location import Location

# A source's top bits are 0 for a part, and else one more than the level of the scratch file that it numbers.
_LEVEL_SHIFT = 29


@dataclass(frozen=True)
class IdFiles:
    job: Job
    folder: Location

    def gather(
        self, sources: np.ndarray, starts: np.ndarray, lengths: np.ndarray, out: np.ndarray, at: np.ndarray
    ) -> None:
        if out.dtype == self.job.id_type:
            self._gather(sources, starts, lengths, out, at)
            return
        # Plain text's parts have two bytes a token, and meet those of conversations here.
        is_narrow = np.isin(sources, [source for source in distinct(sources).tolist() if self._is_plain_part(source)])
        self._gather(sources, starts, lengths * ~is_narrow, out, at)
        bounds = offsets(lengths := lengths * is_narrow)
        self._gather(sources, starts, lengths, narrow := np.empty(bounds[-1], self.job.id_type), bounds[:-1])
        gather.copy_ranges(narrow, bounds[:-1][is_narrow], lengths[is_narrow], out, at[is_narrow])

    def _is_plain_part(self, source: int) -> bool:
        catalog = self.job.catalog
        return not source >> _LEVEL_SHIFT and not catalog.files[catalog.parts[source].file].is_chat

    def _gather(
        self, sources: np.ndarray, starts: np.ndarray, lengths: np.ndarray, out: np.ndarray, at: np.ndarray
    ) -> None:
        gather.gather(gather.Ranges(self._place, sources, starts, lengths), out, at)

    def move(self, columns: Columns, level: int, number: int) -> Columns:
        """Write the documents' ids end to end into a scratch file."""
        bounds, source = offsets(columns["length"]), (level + 1) << _LEVEL_SHIFT | number
        ids = np.empty(bounds[-1], self.job.moved_type)
        self.gather(columns["source"], columns["start"], columns["length"], ids, bounds[:-1])
        with self._place(source).create() as sink:
            sink.write(ids.data)
        return columns | {"source": np.full(len(bounds) - 1, source, np.uint32), "start": bounds[:-1]}

    def remove(self, level: int) -> None:
        (self.folder / str(level)).remove()

    def _place(self, source: int) -> Location:
        level, number = divmod(source, 1 << _LEVEL_SHIFT)
        return self.folder / f"{level - 1}/{number}" if level else self.job.part(number).file
