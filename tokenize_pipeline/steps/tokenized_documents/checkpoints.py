"""A large file that cannot be cut into ranges, such as a compressed one, is saved in stretches as it is read.

Each stretch is a part of its own. After a stop, the file is read from its start again, but what the stretches hold is
only hashed and compared, not encoded. At the end the stretches are joined into the file's one part.
"""

import itertools
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

import xxhash

from tokenize_pipeline.corpus.documents import Documents
from tokenize_pipeline.corpus.files import PART_BYTES, Part
from tokenize_pipeline.steps.tokenized_documents.part_writer import Target
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartSummary, StoredPart, join_parts, read_checked

LONG_PART_BYTES = 8 * PART_BYTES
STRETCH_SECONDS = 30.0
_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{32})")

Write = Callable[[Iterator[Documents], list[Target]], list[PartSummary]]


class OtherDocuments(Exception):
    """The stretches hold what the file does not: it changed or was misread during the run that saved them."""


class _Stretch(NamedTuple):
    first: int  # Counted in the reader's batches.
    end: int
    digest: str  # Of all the documents up to its end.

    @property
    def name(self) -> str:
        return f"{self.first}-{self.end}-{self.digest}"


class _Reading:
    def __init__(self, batches: Iterator[Documents]) -> None:
        self._batches, self._digest = batches, xxhash.xxh3_128()
        self.position, self.has_ended = 0, False

    def until(self, deadline: float) -> Iterator[Documents]:
        for documents in self._batches:
            self.position += 1
            for column in (documents.hashes, documents.records, documents.languages):
                self._digest.update(column.tobytes())
            yield documents
            if time.monotonic() > deadline:
                return
        self.has_ended = True

    def stretch_from(self, first: int) -> _Stretch:
        return _Stretch(first, self.position, self._digest.hexdigest())


def is_long(part: Part) -> bool:
    return part.weight > LONG_PART_BYTES


def write_in_stretches(
    batches: Iterator[Documents], targets: list[Target], folder: Location, write: Write, resume: bool
) -> list[PartSummary]:
    """As `write(batches, targets)`."""
    folders, reading = [folder / target.key for target in targets], _Reading(batches)
    stretches = _saved(folders) if resume else []
    for stretch in stretches:
        for _ in itertools.islice(reading.until(float("inf")), stretch.end - stretch.first):
            pass
        if reading.stretch_from(stretch.first) != stretch:
            raise OtherDocuments
    while True:
        # A stretch gets its name only once its end is known.
        drafts = [one._replace(place=own / uuid.uuid4().hex) for one, own in zip(targets, folders, strict=True)]
        first, summaries = reading.position, write(reading.until(time.monotonic() + STRETCH_SECONDS), drafts)
        if reading.has_ended:
            break
        stretches.append(reading.stretch_from(first))
        for draft, own in zip(drafts, folders, strict=True):
            draft.place.move(own / stretches[-1].name)
    for number, (target, draft, own) in enumerate(zip(targets, drafts, folders, strict=True)):
        if stretches:
            files = [*(own / one.name for one in stretches), draft.place]
            summaries[number] = join_parts(list(map(StoredPart, files)), target.place)
        else:
            draft.place.move(target.place)
        own.remove()
    return summaries


def _saved(folders: list[Location]) -> list[_Stretch]:
    """The stretches that are whole for every language, one after the other from the start."""
    names = set.intersection(*(set(folder.children()) for folder in folders))
    found = [_Stretch(int(one[1]), int(one[2]), one[3]) for name in names if (one := _NAME.fullmatch(name))]
    chain: list[_Stretch] = []
    for stretch in sorted(found):
        follows = stretch.first == (chain[-1].end if chain else 0)
        if follows and all(read_checked(StoredPart(folder / stretch.name)) for folder in folders):
            chain.append(stretch)
    return chain
