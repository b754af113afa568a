"""A large file that cannot be cut into ranges, such as a compressed one, is saved in stretches as it is read.

Each stretch is a part of its own. After a stop, the file is read from its start again, but what the stretches hold is
only hashed and compared, not encoded. At the end the stretches are joined into the file's one part.
"""

import contextlib
import itertools
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

import xxhash

from tokenize_pipeline.corpus.documents import Documents
from tokenize_pipeline.corpus.files import PART_BYTES, Part
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.steps.tokenized_documents.part_writer import Target
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import ChangedPart, PartSummary, StoredPart, join_parts, read_checked

LONG_PART_BYTES = 8 * PART_BYTES
STRETCH_SECONDS = 30.0
_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{32})")

Write = Callable[[Iterator[Documents], list[Target]], list[PartSummary]]


class UnusableStretches(PipelineError):
    """They hold other documents than the file does, or another run has finished the file and deleted them."""

    def __str__(self) -> str:
        return f"The saved progress in {self.args[0]} was changed during the run. Run again."


class Places(NamedTuple):
    saved: Location  # It has a folder of stretches for each part.
    scratch: Location  # This run's own.

    @property
    def meter(self) -> Location:
        return self.scratch / "progress"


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
    batches: Iterator[Documents], targets: list[Target], places: Places, write: Write, resume: bool
) -> list[PartSummary]:
    """As `write(batches, targets)`."""
    folders, reading = [places.saved / target.key for target in targets], _Reading(batches)
    stretches = _saved(folders) if resume else []
    for stretch in stretches:
        for _ in itertools.islice(reading.until(float("inf")), stretch.end - stretch.first):
            pass
        if reading.stretch_from(stretch.first) != stretch:
            raise UnusableStretches(places.saved)
    while True:
        # A stretch gets its name only once its end is known.
        drafts = [target._replace(place=places.scratch / uuid.uuid4().hex) for target in targets]
        first, summaries = reading.position, write(reading.until(time.monotonic() + STRETCH_SECONDS), drafts)
        if reading.has_ended:
            break
        stretches.append(reading.stretch_from(first))
        for draft, own in zip(drafts, folders, strict=True):
            with contextlib.suppress(FileNotFoundError):  # Joining notices that.
                draft.place.move(own / stretches[-1].name)
    for number, (target, draft, own) in enumerate(zip(targets, drafts, folders, strict=True)):
        if stretches:
            summaries[number] = _join(own, stretches, draft.place, target.place)
        else:
            draft.place.move(target.place)
        with contextlib.suppress(OSError):  # What is left, `gc` frees.
            own.remove()
    return summaries


def _join(folder: Location, stretches: list[_Stretch], last: Location, target: Location) -> PartSummary:
    try:
        summary = join_parts([*(StoredPart(folder / one.name) for one in stretches), StoredPart(last)], target)
    except (FileNotFoundError, ChangedPart):
        raise UnusableStretches(folder) from None
    last.remove()
    return summary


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
