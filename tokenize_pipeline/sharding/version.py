"""A version's folder while it is written: batch after batch, each packed anew or shared with an earlier version."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config.models import Output
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.base import AllShards, Files
from tokenize_pipeline.formats.published import ShardFacts
from tokenize_pipeline.publishing.manifest import (
    BatchFiles,
    BatchSplit,
    SplitBatch,
    SplitFacts,
    VersionManifest,
)
from tokenize_pipeline.sharding.job import Job
from tokenize_pipeline.sharding.order import Run
from tokenize_pipeline.sharding.split import Destination, write_split
from tokenize_pipeline.store.counts import RowCounts, totals
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts

_NOTHING = SplitFacts(0, 0, {})
_COPIES_AT_ONCE = 16  # Each is a request that the store serves by itself.


class VersionWriter:
    def __init__(self, workers: Workers, folder: Location, settings: Output, tokenizer: Location, append: bool) -> None:
        self._workers, self._folder, self._settings, self._tokenizer = workers, folder, settings, tokenizer
        self._append = append
        self._token_counts: dict[tuple[str, str], np.ndarray] = {}  # By split and format.
        self.files: Files = {}
        self.splits: dict[str, SplitFacts] = {}

    def pack(
        self, batch: int, split: str, job: Job, runs: Sequence[Run], advance: Callable[[float], None]
    ) -> BatchSplit:
        names, before = BatchFiles(batch, self._append), self.splits.get(split, _NOTHING)
        to = Destination(self._folder / split, self._settings, self._tokenizer, names, before)
        written = write_split(self._workers, job, runs, to, advance)
        self.files |= {f"{split}/{name}": facts for name, facts in written.files.items()}
        for format, counts in written.token_counts.items():
            self.write(f"{split}/{names.token_counts(format)}", counts.astype("<i8").tobytes())
        return self._add(split, names, written.facts)

    def share(self, batch: int, split: str, source: Location, manifest: VersionManifest, old: SplitBatch) -> BatchSplit:
        """The shards keep their bytes. Only their numbers follow from the batches before them."""
        names, before = BatchFiles(batch, self._append), self.splits.get(split, _NOTHING)
        moves, formats = shared_names(manifest, split, old, names, before)
        starts = before.rows - old.first_row, before.documents - old.first_document
        if any(starts) and (pieces := f"{split}/{old.names.pieces}") in moves:
            del moves[pieces]
            task = source / split / old.names.pieces, self._folder / split / names.pieces, *starts
            [self.files[f"{split}/{names.pieces}"]] = self._workers.all(_renumber_pieces, [task], 0)
        # On a store, a damaged version is repaired where it is.
        to_move = [name for name, new in moves.items() if source / name != self._folder / new]
        with ThreadPoolExecutor(1 if source.is_local else _COPIES_AT_ONCE) as threads:
            list(threads.map(lambda name: (source / name).share(self._folder / moves[name]), to_move))
        self.files |= {new: manifest.files[name] for name, new in moves.items()}
        return self._add(split, names, dataclasses.replace(old.facts, formats=formats))

    def write(self, name: str, content: bytes) -> None:
        self.files[name] = (self._folder / name).write(content, durable=True)

    def finish(self, id_type: np.dtype, has_labels: bool) -> None:
        """Write the files that describe all of a split's shards."""
        for split, facts in self.splits.items():
            for format, shards in facts.formats.items():
                files = {shard.file: self.files[f"{split}/{format}/{shard.file}"] for shard in shards}
                whole = AllShards(files, id_type, self._tokenizer, self._token_counts.get((split, format)), has_labels)
                for name, content in get_format(format).finish(whole).items() if shards else ():
                    self.write(f"{split}/{format}/{name}", content)

    def _add(self, split: str, names: BatchFiles, facts: SplitFacts) -> BatchSplit:
        self.splits[split] = self.splits.get(split, _NOTHING) + facts
        for format in facts.formats:
            if (name := f"{split}/{names.token_counts(format)}") in self.files:
                counts = np.frombuffer((self._folder / name).read(), "<i8")
                self._token_counts[split, format] = counts + self._token_counts.get((split, format), 0)
        shards = {format: len(listed) for format, listed in facts.formats.items()}
        return BatchSplit(facts.documents, facts.tokens, shards, **totals(RowCounts, [facts]))


def shared_names(
    manifest: VersionManifest, split: str, old: SplitBatch, names: BatchFiles, before: SplitFacts = _NOTHING
) -> tuple[dict[str, str], dict[str, list[ShardFacts]]]:
    """For each file of a batch's split, its name in the new version. Also its shards, as they are named there."""
    pairs = [(getattr(old.names, kind), getattr(names, kind)) for kind in ("documents", "pieces", "index")]
    formats: dict[str, list[ShardFacts]] = {}
    for format, shards in old.facts.formats.items():
        pairs.append((old.names.token_counts(format), names.token_counts(format)))
        formats[format] = []
        for number, shard in enumerate(shards, len(before.formats.get(format, ()))):
            stem, new_stem = shard.file.partition(".")[0], get_format(format).stem(number, None)
            endings = manifest.endings[f"{split}/{format}/{stem}"]
            pairs += [(f"{format}/{stem}.{ending}", f"{format}/{new_stem}.{ending}") for ending in endings]
            formats[format].append(dataclasses.replace(shard, file=new_stem + shard.file.removeprefix(stem)))
    return {f"{split}/{a}": f"{split}/{b}" for a, b in pairs if f"{split}/{a}" in manifest.files}, formats


def _renumber_pieces(task: tuple[Location, Location, int, int]) -> FileFacts:
    from tokenize_pipeline.formats.tables import TableWriter, number_chunks

    source, target, *shifts = task
    names = ("row", "document", "start", "length")
    with TableWriter(target) as table:
        for columns in itertools.chain([[np.zeros(0, np.int64)] * 4], number_chunks(source, *names)):
            table.write(
                {name: values + shift for name, values, shift in zip(names, columns, [*shifts, 0, 0], strict=True)}
            )
    return table.facts
