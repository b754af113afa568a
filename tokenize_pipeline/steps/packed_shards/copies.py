"""Which held-out texts a language's training files hold.

Only those enter a version's key, so a change to an eval set repacks only the languages that it concerns.
"""

from typing import NamedTuple

import numpy as np

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.splits import is_held_out
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.steps.project import PartList
from tokenize_pipeline.steps.raw_corpus.held_out import ensure_union
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart
from tokenize_pipeline.steps.tokenized_documents.parts import read_repairing
from tokenize_pipeline.store.arrays import distinct
from tokenize_pipeline.store.hash_sets import contains
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import StoredPart, document_chunks, read_checked

# About what searching one part's table costs, in bytes of text to encode.
_PART_COST = 1 << 16


class _Search(NamedTuple):
    parts: list[tuple[StoredPart, str | None]]  # With the split of each one's file.
    splits: dict[str, float]
    held_out: Location


def find_copies(run: Run, listed: PartList, held_out: frozenset[str]) -> str | None:
    """Their digest, which is empty if there are none. None if a part is missing or damaged."""
    parts = list(zip(listed.parts, listed.splits or [None] * len(listed.parts), strict=True))
    found = [hashes for hashes in _search(run, parts, held_out) if hashes is not None]
    return _digest(found) if len(found) == len(parts) else None


def find_copies_repairing(run: Run, parts: list[PlannedPart], held_out: frozenset[str]) -> str:
    def search(some: list[PlannedPart]) -> list[np.ndarray | None]:
        return _search(run, [(planned.key, planned.part.file.split) for planned in some], held_out)

    return _digest(read_repairing(run, parts, search))


def _search(run: Run, parts: list[tuple[str, str | None]], held_out: frozenset[str]) -> list[np.ndarray | None]:
    run.may_read(_PART_COST * len(parts))
    place = ensure_union(run, held_out)
    assert place
    placed = [(run.project.parts[key], split) for key, split in parts]
    tasks = [_Search(batch, run.config.splits, place) for batch in batches(placed, lambda _: _PART_COST)]
    return [hashes for batch in run.workers.all(_search_parts, tasks, _PART_COST * len(parts)) for hashes in batch]


def _search_parts(task: _Search) -> list[np.ndarray | None]:
    def search(part: StoredPart, split: str | None) -> np.ndarray | None:
        if split not in (None, TRAIN):
            return np.zeros(0, "<u8")
        if (summary := read_checked(part, check_ids=False)) is None:
            return None
        found = [np.zeros(0, "<u8")]
        for hashes in (table["hash"] for table in document_chunks(part, summary)):
            found.append(
                distinct(hashes[contains(task.held_out, hashes) & ~is_held_out(hashes, split, task.splits), 0])
            )
        return np.concatenate(found)

    return [search(*part) for part in task.parts]


def _digest(found: list[np.ndarray]) -> str:
    content = distinct(np.concatenate(found)).tobytes()
    return checksum(content) if content else ""
