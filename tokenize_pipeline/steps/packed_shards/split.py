"""Laying out one split and writing it in every format."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.base import Files, Shard
from tokenize_pipeline.formats.tables import DOCUMENTS, PIECES, write_table
from tokenize_pipeline.packing.layout import Layout
from tokenize_pipeline.packing.shards import shard_bounds
from tokenize_pipeline.packing.strategies import pack, whole_documents
from tokenize_pipeline.publishing.manifest import Frame, ShardFacts, SplitFacts
from tokenize_pipeline.steps.packed_shards.index import DocumentIndex
from tokenize_pipeline.steps.packed_shards.regroup import regroup
from tokenize_pipeline.steps.packed_shards.worker import FramedPieces, ShardTask, WrittenShard, write_shard
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.arrays import offsets, ranges
from tokenize_pipeline.store.gather import Ranges
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts


@dataclass
class SplitWriter:
    run: Run
    index: DocumentIndex
    order: np.ndarray  # The split's documents, in output order.
    frame: Frame
    pad_id: int | None
    id_type: np.dtype
    folder: Location
    tokenizer: Location
    advance: Callable[[float], None]  # Called with the tokens that one more format holds.

    def __post_init__(self) -> None:
        self.files: Files = {}
        self._parts = self.index.bodies.files[self.order]
        self._bare = ~self.index.part_is_framed[self._parts]
        self._bodies = self.index.bodies.lengths[self.order]
        self.lengths = self._bodies + self._bare * (len(self.frame.before) + len(self.frame.after))

    def write(self) -> SplitFacts:
        """Returns the split's counts and shards. `files` then has all that was written."""
        config = self.run.config
        formats: dict[str, list[ShardFacts]] = {}
        counts: dict[str, int] = {}
        # Sending a table to a worker would take as long as writing it, and Arrow leaves Python's lock free.
        with ThreadPoolExecutor(1) as aside:
            tables = {DOCUMENTS: aside.submit(self._write_documents_table)}
            if streams := [name for name in config.output.formats if not get_format(name).holds_rows]:
                formats |= self._write_formats(streams, whole_documents(self.lengths))
            if rows := [name for name in config.output.formats if get_format(name).holds_rows]:
                layout = pack(self.lengths, config.packing, self._segment_ends())
                tables[PIECES] = aside.submit(self._write_pieces_table, layout)
                counts = _row_counts(layout, config.packing.sequence_length)
                formats |= self._write_formats(rows, layout)
        self.files = {name: table.result() for name, table in tables.items()} | self.files
        return SplitFacts(len(self.order), int(self.lengths.sum()), formats, **counts)

    def _write_documents_table(self) -> FileFacts:
        origins = {"file": self.index.part_files[self._parts], "record": self.index.records[self.order]}
        return write_table(self.folder / DOCUMENTS, origins | {"length": self.lengths}, self.index.file_names)

    def _write_pieces_table(self, layout: Layout) -> FileFacts:
        rows = np.repeat(np.arange(layout.row_count), np.diff(layout.rows))
        columns = {"row": rows, "document": layout.documents, "start": layout.starts, "length": layout.lengths}
        return write_table(self.folder / PIECES, columns)

    def _segment_ends(self) -> np.ndarray | None:
        """BOS belongs to a document's first sentence, and EOS and the suffix to its last."""
        if self.run.config.packing.strategy != "sentences":
            return None
        counts = self.index.segment_counts.astype(np.int64)
        firsts, ends = offsets(counts)[self.order], offsets(self.index.segment_lengths)
        inner = np.maximum(counts[self.order] - 1, 0)
        within = ends[ranges(firsts + 1, inner)] - np.repeat(ends[firsts], inner)
        # A line that gave no tokens must not part the frame from the text.
        real = (within > 0) & (within < np.repeat(self._bodies, inner))
        return (within + np.repeat(offsets(self.lengths)[:-1] + len(self.frame.before), inner))[real]

    def _pieces(self, layout: Layout) -> FramedPieces:
        """Each piece of a framed document, as its overlap with the BOS, the cached ids, and what follows them."""
        # In int32, which holds any place in a document, since each array is as long as the corpus.
        bodies, sizes = self._bodies[layout.documents].astype(np.int32), layout.lengths.astype(np.int32)
        first = layout.starts.astype(np.int32)
        if self.frame.before:
            first -= self._bare[layout.documents]
        leading, start = (first < 0).view(np.int8), np.clip(first, 0, bodies)
        lengths = np.clip(first + sizes, 0, bodies) - start
        starts = self.index.bodies.starts[self.order][layout.documents]
        starts += start
        return FramedPieces(
            leading,
            Ranges(self.index.bodies.places, self._parts[layout.documents], starts, lengths),
            np.maximum(first - bodies, 0),
            sizes - leading - lengths,
        )

    def _write_formats(self, names: Sequence[str], layout: Layout) -> dict[str, list[ShardFacts]]:
        if not layout.row_count:
            return {name: [] for name in names}
        shards: dict[str, list[tuple[Shard, WrittenShard]]] = {name: [] for name in names}
        with self.run.project.scratch() as scratch:
            pieces = self._pieces(layout)
            bodies = regroup(self.run.workers, pieces.bodies, self.index.part_tokens, self.id_type, scratch)
            pieces = dataclasses.replace(pieces, bodies=bodies)
            tasks = (task for name in names for task in self._tasks(name, layout, pieces))
            for task, written in self.run.workers.map(write_shard, tasks, int(layout.lengths.sum())):
                if isinstance(written, PipelineError):
                    raise written
                done = dataclasses.replace(task.shard, files=written.files, token_counts=written.token_counts)
                shards[task.format].append((done, written))
                self.advance(written.tokens)
        return {
            name: self._finish(name, sorted(found, key=lambda pair: pair[0].number)) for name, found in shards.items()
        }

    def _finish(self, name: str, shards: list[tuple[Shard, WrittenShard]]) -> list[ShardFacts]:
        self.files |= {f"{name}/{file}": facts for shard, _ in shards for file, facts in shard.files.items()}
        for file, content in get_format(name).finish([shard for shard, _ in shards]).items():
            self.files[f"{name}/{file}"] = (self.folder / name / file).write(content, durable=True)
        return [ShardFacts(done.name, len(shard.row_lengths), done.tokens) for shard, done in shards]

    def _tasks(self, name: str, layout: Layout, pieces: FramedPieces) -> Iterator[ShardTask]:
        config, format = self.run.config, get_format(name)
        row_lengths = np.maximum(layout.filled, layout.pad_to)
        cuts = shard_bounds(row_lengths * self.id_type.itemsize, format.shard_size(config.output.shard_size))
        for number, (first, last) in enumerate(itertools.pairwise(cuts)):
            shard = Shard(
                self.folder / name, number, len(cuts) - 1, self.id_type, row_lengths[first:last], self.tokenizer
            )
            shard.tokenizer_name = config.output.tokenizer_name
            shard.eos_id = self.frame.after[0] if config.packing.add_eos else None
            shard.is_continuous = config.packing.strategy in ("concat", "documents")
            documents = layout.documents[first : last + 1]  # Used only where each row is one piece.
            if format.holds_rows and config.packing.strategy not in ("concat", "best_fit"):
                shard.ends_document = np.diff(documents, append=-1)[: last - first] != 0
            if format.needs_origins:
                documents = documents[: last - first]
                files = self.index.part_files[self._parts[documents]]
                shard.origins = self.index.file_names, files, self.index.records[self.order[documents]]
            rows = layout.rows[first : last + 1]
            yield ShardTask(name, shard, pieces[rows[0] : rows[-1]], rows - rows[0], self.frame, self.pad_id)


def _row_counts(layout: Layout, sequence_length: int) -> dict[str, int]:
    filled = layout.filled
    return {
        "rows": layout.row_count,
        "padding": int(np.maximum(layout.pad_to - filled, 0).sum()),
        "overlap": layout.overlap,
        "dropped": layout.dropped,
        "room": int(np.maximum(filled, sequence_length).sum()),
    }
