"""What is to be packed, and how."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from tokenize_pipeline.config.models import Packing
from tokenize_pipeline.publishing.manifest import Frame
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import LABELLED_TYPE, StoredPart

# A group or bucket costs at most about this much. A token costs one, and a document as much as its columns take.
BUCKET_COST = 1 << 23
DOCUMENT_COST = 32
# The masks that every packing heeds: a document must have the first, and a training document not the second.
WHERE, CONTAMINATED = "where", "contaminated"


class Claim(NamedTuple):
    """A mixture's component takes a file's documents into a stratum, if they meet its condition."""

    stratum: int
    condition: str | None

    @property
    def mask(self) -> str:
        return f"claim {self.condition}"


class InputFile(NamedTuple):
    name: str
    unit: str  # What its record numbers count.
    split: str | None  # None where each document's hash decides.
    is_framed: bool  # Token arrays and conversations have their BOS and EOS already.
    is_chat: bool = False
    # In a mixture:
    source: str = ""
    language: str = ""
    claims: tuple[Claim, ...] = ()


class KeptFields(NamedTuple):
    path: str  # Below the cache.
    names: tuple[str, ...]  # The file may hold others.


class InputPart(NamedTuple):
    path: str  # Below the cache.
    start: int  # In that file.
    file: int
    masks: dict[str, str]  # By name: the path below the cache of a file with a byte for each document.
    kept: KeptFields | None = None


@dataclass(frozen=True)
class Catalog:
    """It is as long as the list of files, so it goes to the workers through a file and not with each task."""

    files: list[InputFile]
    parts: list[InputPart]  # Those of one file are together, and in order.
    kept_types: bytes = b""  # An Arrow schema of all the kept fields, if there are any.

    @property
    def is_mixture(self) -> bool:
        return bool(self.files and self.files[0].source)


@dataclass(frozen=True)
class Job:
    cache: Location
    scratch: Location
    id_type: np.dtype
    frame: Frame
    pad_id: int | None
    packing: Packing
    splits: dict[str, float]
    split_names: list[str]  # Train, then those of `splits`, then those that only files name.
    held_out: Location | None  # The set of texts to keep out of training.
    too_long: str | None = None  # What becomes of a conversation that no row can hold. None if there are no labels.

    @property
    def has_labels(self) -> bool:
        return self.too_long is not None

    @property
    def moved_type(self) -> np.dtype:
        """Of the ids until a format is given them. With labels, they carry their mask as a chat part's do."""
        return LABELLED_TYPE if self.has_labels else self.id_type

    @property
    def catalog(self) -> Catalog:
        return _read_catalog(self.scratch)

    def save_catalog(self, catalog: Catalog) -> None:
        (self.scratch / "catalog").write(msgspec.msgpack.encode(catalog))

    def part(self, number: int) -> StoredPart:
        part = self.catalog.parts[number]
        return StoredPart(self.cache / part.path, part.start)

    @property
    def frame_tokens(self) -> int:
        return len(self.frame.before) + len(self.frame.after)


def cost(documents: int, tokens: int) -> int:
    return tokens + DOCUMENT_COST * documents


@functools.lru_cache(maxsize=4)
def _read_catalog(scratch: Location) -> Catalog:
    return msgspec.msgpack.decode((scratch / "catalog").read(), type=Catalog)
