"""A language's documents as columns of numbers: all that the driver ever holds of them."""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.splits import assign_splits, split_names
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents, PlannedPart
from tokenize_pipeline.steps.tokenized_documents.parts import read_repairing
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.gather import Ranges
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartIndex, join_tables, read_index


@dataclass
class DocumentIndex:
    bodies: Ranges  # Where each document's ids are. `bodies.files` counts parts.
    part_tokens: np.ndarray
    part_files: np.ndarray
    part_is_framed: np.ndarray  # Token arrays have their BOS and EOS already.
    file_names: list[str]
    hashes: np.ndarray
    records: np.ndarray
    splits: np.ndarray
    split_names: list[str]
    segment_counts: np.ndarray
    segment_lengths: np.ndarray
    rejected: list[dict[str, object]]


def load_index(run: Run, source: Documents) -> DocumentIndex:
    """Every byte of every part is checked here, before any of its ids is published."""
    plan = source.parts
    indexes = read_repairing(run, plan, lambda some: _read(run, some))
    counts = np.array([index.summary.documents for index in indexes])
    parts = np.repeat(np.arange(len(plan), dtype=np.int32), counts)
    documents, segment_lengths = join_tables(indexes)
    hashes, lengths, segment_counts = (documents[name].copy() for name in ("hash", "length", "segments"))
    part_tokens = np.array([index.summary.tokens for index in indexes])
    names = source.raw.names
    first_lines, rejected, lines = [], [], 0
    for planned, index in zip(plan, indexes, strict=True):
        lines = lines if planned.part.start else 0
        first_lines.append(lines)
        for record, reason in index.summary.rejected_records:
            rejected.append(
                {
                    "file": names[planned.file_number],
                    planned.part.file.options.traits.unit: lines + record,
                    "reason": reason,
                }
            )
        lines += index.summary.lines
    by_hash = split_names(run.config.splits)
    splits = by_hash + sorted({planned.part.file.split or by_hash[0] for planned in plan} - set(by_hash))
    fixed = np.array([splits.index(p.part.file.split) if p.part.file.split else -1 for p in plan], np.int16)[parts]
    starts = offsets(lengths)[:-1] - offsets(part_tokens)[parts]
    return DocumentIndex(
        Ranges([run.project.part(planned.key) for planned in plan], parts, starts, lengths),
        part_tokens,
        np.array([planned.file_number for planned in plan], np.int32),
        np.array([planned.part.file.options.traits.holds_ids for planned in plan]),
        names,
        hashes,
        documents["record"] + np.array(first_lines)[parts],
        np.where(fixed < 0, assign_splits(hashes, run.config.splits).astype(np.int16), fixed),
        splits,
        segment_counts,
        segment_lengths,
        rejected,
    )


def _read(run: Run, plan: list[PlannedPart]) -> list[PartIndex | None]:
    def cost(planned: PlannedPart) -> int:
        return planned.part.weight // 16 + 512

    tasks = [[run.project.part(planned.key) for planned in batch] for batch in batches(plan, cost)]
    return [index for batch in run.workers.all(_read_indexes, tasks, sum(map(cost, plan))) for index in batch]


def _read_indexes(places: list[Location]) -> list[PartIndex | None]:
    return [read_index(place) for place in places]
