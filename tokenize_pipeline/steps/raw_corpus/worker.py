"""Reading one part for the hashes of its held-out texts."""

from typing import NamedTuple

from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.corpus.splits import is_held_out
from tokenize_pipeline.store.hash_sets import is_whole, write_set
from tokenize_pipeline.store.location import Location


class HeldOutTask(NamedTuple):
    key: str
    part: Part
    splits: dict[str, float]
    target: Location
    force: bool


def hash_held_out(task: HeldOutTask) -> None:
    if task.force or not is_whole(task.target):
        # A bad record fails only its own language, when that is tokenized.
        found = (documents.hashes for documents in PartReader(task.part, skip_bad=True))
        write_set(task.target, [hashes[is_held_out(hashes, task.part.file.split, task.splits), 0] for hashes in found])
