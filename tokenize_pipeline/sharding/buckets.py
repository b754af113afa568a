"""Moving documents from runs into buckets, with no task that reads more than a few hundred files.

Each run is written as one file, with a slice for each range of buckets. With few runs and buckets, a range is one
bucket, which reads its slice of every run. With more, levels in between merge some runs and narrow the ranges.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding.columns import Columns
from tokenize_pipeline.sharding.ids import IdFiles
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.location import Location

MOST_SLICES = 256


def bucket_of(keys: np.ndarray, count: int) -> np.ndarray:
    """Buckets are equal ranges of the keys, in order."""
    return ((keys >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class Exchange:
    folder: Location
    runs: int
    buckets: int
    levels: int
    slices: int  # In each file.
    ids: IdFiles | None  # If the ids are to move with their documents.

    @classmethod
    def plan(cls, folder: Location, runs: int, buckets: int, ids: IdFiles | None = None) -> "Exchange":
        most = max(runs, buckets)
        levels = next(n for n in itertools.count(1) if most <= MOST_SLICES**n)
        slices = next(n for n in itertools.count(math.floor(most ** (1 / levels))) if most <= n**levels)
        return cls(folder, runs, buckets, levels, slices, ids)

    def write(self, run: int, columns: Columns) -> None:
        """On a worker. The column `bucket` says where each row goes."""
        self._write(0, run, 0, columns)

    def merge(self, workers: Workers, work: float) -> None:
        """On the driver, once all runs are written."""
        for level in range(1, self.levels):
            tasks = itertools.product(range(self._runs(level)), range(self._ranges(level)))
            workers.all(functools.partial(self._merge, level), tasks, work)
            (self.folder / str(level - 1)).remove()
            if self.ids:
                self.ids.remove(level - 1)

    def read(self, bucket: int) -> Columns:
        """On a worker. The rows keep the order of their runs, and their order within a run."""
        return self._read(self.levels, 0, bucket)

    def _runs(self, level: int) -> int:
        return -(-self.runs // self.slices**level)

    def _width(self, level: int) -> int:
        """The buckets in one of the level's files."""
        return self.slices ** (self.levels - level)

    def _ranges(self, level: int) -> int:
        return -(-self.buckets // self._width(level))

    def _merge(self, level: int, task: tuple[int, int]) -> None:
        self._write(level, *task, self._read(level, *task))

    def _write(self, level: int, run: int, range_: int, columns: Columns) -> None:
        width = self._width(level + 1)
        slots = (columns["bucket"] // width % self.slices).astype(np.uint16)
        columns = cols.take(columns, np.argsort(slots, kind="stable"))
        if self.ids:
            columns = self.ids.move(columns, level, run * self._ranges(level) + range_)
        used = min(self.slices, self._ranges(level + 1) - range_ * self.slices)
        bounds = offsets(np.bincount(slots, minlength=used)).tolist()
        blobs = [cols.dump(cols.take(columns, slice(*pair))) for pair in itertools.pairwise(bounds)]
        header = offsets(np.array(list(map(len, blobs)))) + 8 * (used + 1)
        (self.folder / f"{level}/{run}-{range_}").write(b"".join([header.astype("<i8").tobytes(), *blobs]))

    def _read(self, level: int, run: int, range_: int) -> Columns:
        above, slot = divmod(range_, self.slices)
        found = []
        for source in range(run * self.slices, min((run + 1) * self.slices, self._runs(level - 1))):
            place = self.folder / f"{level - 1}/{source}-{above}"
            start, end = np.frombuffer(place.read(8 * slot, 8 * slot + 16), "<i8").tolist()
            found.append(cols.load(place.read(start, end)))
        return cols.concatenate(found)
