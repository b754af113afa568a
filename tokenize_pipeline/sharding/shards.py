"""Writing shards: gather their rows' ids, frame them, and hand them to the format a block at a time."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.base import Block, Files, Shard
from tokenize_pipeline.formats.published import ShardFacts
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding.columns import EXTRAS, Columns
from tokenize_pipeline.sharding.ids import IdFiles
from tokenize_pipeline.sharding.rows import Section
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.arrays import cut_points, offsets
from tokenize_pipeline.store.parts import UNTRAINED


@dataclass(frozen=True)
class ShardTask:
    """Neighbouring shards travel together while they are small, since they read the same bucket."""

    ids: IdFiles
    format: str
    shards: list[Shard]
    first_row: int
    sections: list[Section]


@dataclass(frozen=True)
class WrittenShards:
    shards: list[ShardFacts]
    files: Files
    token_counts: np.ndarray | int
    trained: int


def write_shards(task: ShardTask) -> WrittenShards:
    format, job, first_row = get_format(task.format), task.ids.job, task.first_row
    read_bucket = functools.lru_cache(maxsize=1)(cols.read)

    @functools.lru_cache(maxsize=1)
    def read(section: Section) -> tuple[Columns, Columns, np.ndarray]:
        documents = {name: values for name, values in read_bucket(section.bucket).items() if name != EXTRAS}
        return documents, (pieces := section.read(job, documents)), section.row_numbers(pieces)

    facts: list[ShardFacts] = []
    files: Files = {}
    token_counts: np.ndarray | int = 0
    trained = 0
    for planned in task.shards:
        shard = dataclasses.replace(
            planned, files={}, file_names=[file.name for file in job.catalog.files] if format.needs_origins else []
        )
        written = [0, 0, 0]
        name = format.write(shard, _blocks(task.ids, _whole_rows(task.sections, read, first_row, shard.rows), written))
        facts.append(ShardFacts(name, written[0], written[1]))
        trained += written[2]
        files |= shard.files
        token_counts = token_counts if shard.token_counts is None else token_counts + shard.token_counts
        first_row += shard.rows
    return WrittenShards(facts, files, token_counts, trained)


def sections_of(sections: list[Section], first: int, last: int) -> list[Section]:
    """Those that hold a piece of the rows from `first` to before `last`."""
    start = bisect.bisect_right(sections, first, key=lambda section: section.first_row + section.rows)
    end = bisect.bisect_left(sections, last, key=lambda section: section.first_row - section.continues)
    return sections[start:end]


def _whole_rows(
    sections: list[Section], read: Callable[[Section], tuple[Columns, Columns, np.ndarray]], first: int, count: int
) -> Iterator[Columns]:
    """Pieces beside the columns of their documents. A row that goes on in the next section waits for it."""
    waiting: list[Columns] = []
    own = sections_of(sections, first, first + count)
    for section, following in itertools.zip_longest(own, own[1:]):
        documents, pieces, rows = read(section)
        pieces = cols.take(pieces, slice(*rows.searchsorted([first, first + count]).tolist()))
        pieces["piece_start"], pieces["piece_length"] = pieces.pop("start"), pieces.pop("length")
        found = cols.concatenate([*waiting, pieces | cols.take(documents, pieces["document"])])
        end = np.flatnonzero(found["row_length"])[-1] if following and following.continues else cols.size(found)
        waiting = [cols.take(found, slice(end, None))] if end < cols.size(found) else []
        if end:
            yield cols.take(found, slice(end))


def _blocks(files: IdFiles, sections: Iterator[Columns], written: list[int]) -> Iterator[Block]:
    """The blocks share one buffer: each is valid until the next is asked for.

    `written` counts rows, tokens and trained tokens.
    """
    job, buffer = files.job, np.empty(0, files.job.moved_type)
    for pieces in sections:
        firsts = np.append(np.flatnonzero(pieces["row_length"]), cols.size(pieces))
        bounds = offsets(pieces["row_length"][firsts[:-1]])
        for first, last in itertools.pairwise(cut_points(bounds, gather.WINDOW_TOKENS)):
            own, rows = cols.take(pieces, slice(firsts[first], firsts[last])), firsts[first : last + 1] - firsts[first]
            row_bounds = bounds[first : last + 1] - bounds[first]
            if row_bounds[-1] > len(buffer):
                buffer = np.empty(row_bounds[-1] + row_bounds[-1] // 8, buffer.dtype)
            _fill(files, own, rows, row_bounds, ids := buffer[: row_bounds[-1]])
            trained = ids < UNTRAINED if job.has_labels else None
            if trained is not None:
                ids = np.bitwise_and(ids, UNTRAINED - 1, out=ids).astype(job.id_type, copy=False)
                written[2] += int(np.count_nonzero(trained))
            is_one_piece = job.packing.strategy not in ("concat", "best_fit") and "ends_document" in own
            ends = own["ends_document"] if is_one_piece else None
            yield Block(
                ids,
                row_bounds,
                own["piece_length"],
                rows,
                written[0],
                written[1],
                ends,
                own["file"],
                own["record"],
                trained,
            )
            written[:2] = written[0] + last - first, written[1] + len(ids)


def _fill(files: IdFiles, pieces: Columns, rows: np.ndarray, row_bounds: np.ndarray, ids: np.ndarray) -> None:
    """Each piece overlaps with its document's BOS, with its cached ids, and with what follows them."""
    frame, sizes, bodies = files.job.frame, pieces["piece_length"].astype(np.int64), pieces["length"].astype(np.int64)
    packed = offsets(sizes)
    targets, first = packed[:-1], pieces["piece_start"].astype(np.int64)
    if packed[-1] < len(ids):
        assert files.job.pad_id is not None
        ids[:] = files.job.pad_id | UNTRAINED * files.job.has_labels
        targets = targets + np.repeat((row_bounds - packed[rows])[:-1], np.diff(rows))
    if frame.before:
        first -= pieces["is_bare"]
        ids[targets[first < 0]] = frame.before[0]
    leading, start = first < 0, np.clip(first, 0, bodies)
    lengths = np.clip(first + sizes, 0, bodies) - start
    files.gather(pieces["source"], pieces["start"] + start, lengths, ids, targets + leading)
    after = sizes - leading - lengths
    gather.copy_ranges(
        np.array(frame.after, ids.dtype), np.maximum(first - bodies, 0), after, ids, targets + sizes - after
    )
