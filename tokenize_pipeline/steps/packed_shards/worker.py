"""Writing one shard: gather its documents from the cache, frame them, and hand them to the format."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.base import Block, Files, Shard
from tokenize_pipeline.publishing.manifest import Frame
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.arrays import cut_points, offsets


@dataclass(frozen=True)
class FramedPieces:
    """Each piece is `before` tokens of the frame, a range of cached ids, and then a range of the frame's end."""

    before: np.ndarray
    bodies: gather.Ranges
    after_starts: np.ndarray
    after: np.ndarray

    def __getitem__(self, chosen: slice) -> "FramedPieces":
        return FramedPieces(self.before[chosen], self.bodies[chosen], self.after_starts[chosen], self.after[chosen])


@dataclass(frozen=True)
class ShardTask:
    format: str
    shard: Shard
    pieces: FramedPieces
    rows: np.ndarray  # Where each row starts among the pieces.
    frame: Frame
    pad_id: int | None


@dataclass(frozen=True)
class WrittenShard:
    name: str
    tokens: int
    files: Files
    token_counts: np.ndarray | None


def write_shard(task: ShardTask) -> WrittenShard:
    tokens = 0

    def counted() -> Iterator[Block]:
        nonlocal tokens
        for block in _blocks(task):
            tokens += len(block.ids)
            yield block

    name = get_format(task.format).write(task.shard, counted())
    return WrittenShard(name, tokens, task.shard.files, task.shard.token_counts)


def _blocks(task: ShardTask) -> Iterator[Block]:
    """The blocks share one buffer: each is valid until the next is asked for."""
    row_bounds, frame = offsets(task.shard.row_lengths), task.frame
    cuts = cut_points(row_bounds, gather.WINDOW_TOKENS)
    buffer = np.empty(np.diff(row_bounds[cuts]).max(), task.shard.id_type)
    for first, last in itertools.pairwise(cuts):
        pieces = task.pieces[task.rows[first] : task.rows[last]]
        rows, bounds = task.rows[first : last + 1] - task.rows[first], row_bounds[first : last + 1] - row_bounds[first]
        lengths = pieces.before + pieces.bodies.lengths + pieces.after
        packed = offsets(lengths)
        ids, targets = buffer[: bounds[-1]], packed[:-1]
        if packed[-1] < bounds[-1]:
            ids[:] = task.pad_id
            targets = targets + np.repeat((bounds - packed[rows])[:-1], np.diff(rows))
        if frame.before:
            ids[targets[pieces.before > 0]] = frame.before[0]
        gather.gather(pieces.bodies, ids, targets + pieces.before)
        after = np.array(frame.after, ids.dtype)
        gather.copy_ranges(after, pieces.after_starts, pieces.after, ids, targets + lengths - pieces.after)
        yield Block(ids, bounds, lengths, rows, first)
