"""An input file, the way it is read, and the parts it is cut into."""

import functools
from dataclasses import asdict, dataclass
from typing import NamedTuple

from tokenize_pipeline.corpus.traits import TRAITS, Traits
from tokenize_pipeline.store.entries import Entry
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location

PART_BYTES = 16 << 20
# Text shrinks by about this much. It only balances work and estimates disk.
_COMPRESSION_RATIO = 3

_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2", "xz": "xz"}
_FORMATS = {suffix: format for format, traits in TRAITS.items() for suffix in traits.suffixes}
# These are in a key only where they are set, so that keys from before them stay the same.
_LATER_OPTIONS = ("messages_field", "separator", "records_field", "members", "exclude", "split_is_given")
# As `text_field`, it makes a reader give each whole record in place of its text.
WHOLE_RECORD = ""


class Kind(NamedTuple):
    format: str | None
    compression: str | None


def kind_of(name: str, setting: str = "auto") -> Kind:
    """The format and compression of a file, from its suffixes and the source's `format`."""
    base = name.rpartition("/")[2].lower()
    if "urlsf_subset" in base and base.endswith("_data.xz"):  # OpenWebText.
        return Kind("tar", "xz")
    _, dot, ending = base.partition(".")
    return _kind_of_ending(dot + ending, setting)


@functools.lru_cache
def _kind_of_ending(ending: str, setting: str) -> Kind:
    suffixes = (ending.removesuffix(".tgz") + ".tar.gz" if ending.endswith(".tgz") else ending).split(".")[1:]
    compression = _COMPRESSIONS[suffixes.pop()] if suffixes and suffixes[-1] in _COMPRESSIONS else None
    suffix = suffixes[-1] if suffixes else None
    format = _FORMATS.get(suffix or "")
    if ending.endswith(".jsonl.zst.tar"):
        format = "jsonl_zst_tar"
    elif (suffix, compression) == ("dat", "zstd"):
        format = "dat"
    elif compression == "gzip" and (not suffix or (setting == "lm_dataformat" and format in (None, "text"))):
        format = "raw_lines"
    is_archive = format is not None and TRAITS[format].is_archive
    if setting in ("auto", "lm_dataformat") or is_archive or (setting, format) == ("numpy", "npz"):
        return Kind(format, compression)
    return Kind("npy" if setting == "numpy" else setting, compression)


@dataclass(frozen=True)
class ReadOptions:
    """All that decides which documents a file's bytes give."""

    kind: Kind
    member_format: str = "auto"
    text_field: str = "text"
    language_field: str | None = None
    languages: tuple[str, ...] = ()
    documents: str = "file"
    segments: str = "document"
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: bool = True
    max_document_size: int = 64_000_000
    separator: str | None = None
    records_field: str | None = None
    messages_field: tuple[str, ...] = ()  # With it, the reader gives whole records.
    # For archives: the members to read and to leave out, and whether those named as held-out data are read.
    members: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    split_is_given: bool = False
    fields: tuple[str, ...] = ()  # To give beside the text. They change no document, and so no key.

    @functools.cached_property
    def key(self) -> str:
        options = {name: value for name, value in asdict(self).items() if value or name not in _LATER_OPTIONS}
        del options["fields"]
        version = {"version": self.traits.version} if self.traits.version > 1 else {}
        return hash_value({**options, "kind": list(self.kind), **version})

    @functools.cached_property
    def traits(self) -> Traits:
        return TRAITS[str(self.kind.format)]

    @functools.cached_property
    def expansion(self) -> int:
        return _COMPRESSION_RATIO if self.kind.compression or self.traits.is_compressed else 1

    @property
    def splittable(self) -> bool:
        """Whether a reader can start in the middle of the file and find the next record."""
        traits = self.traits
        if self.kind.compression or traits.splits_by is None:
            return False
        line_is_record = self.documents == "line" or "documents" not in traits.settings
        return traits.splits_by != "lines" or (line_is_record and self.encoding == "utf-8")


class SourceFile(NamedTuple):
    location: Location
    source: int
    name: str  # Relative to the fixed start of the source's path.
    entry: Entry
    options: ReadOptions
    language: str | None  # None where each record names its own.
    split: str | None  # None where each document's hash decides.
    copy: Location | None = None  # Where this run keeps what it downloads of it.
    digest: str = ""

    @property
    def slot(self) -> str:
        return f"{self.source}:{self.name}"

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.language,) if self.language else self.options.languages

    @property
    def expansion(self) -> int:
        return self.options.expansion

    def parts(self) -> list["Part"]:
        """Fixed by the file's size alone, so that the cache does not depend on the number of workers."""
        size = self.entry.size
        if size * _COMPRESSION_RATIO < PART_BYTES:
            return [Part(self, 0, size)]
        splittable = self.options.splittable and self.entry.has_ranges
        count = max(1, round(size * self.expansion / PART_BYTES)) if splittable else 1
        return [Part(self, size * n // count, size * (n + 1) // count) for n in range(count)]


class Part(NamedTuple):
    """The records of a file that start in a range of its bytes."""

    file: SourceFile
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def weight(self) -> int:
        """About the bytes of text, and a little for opening the file."""
        return self.size * self.file.expansion + 2048
