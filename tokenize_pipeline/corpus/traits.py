"""Each input format: its reader, its suffixes, and all that other code needs to know of it."""

from typing import Literal, NamedTuple


class Traits(NamedTuple):
    reader: str  # A function in `readers/`. It is imported on first use, since listing files needs none.
    suffixes: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # Those of a source that have an effect on it.
    unit: Literal["line", "record"] = "record"  # What the number in a message counts.
    splits_by: Literal["lines", "row groups"] | None = None  # How a reader can start in the middle of a file.
    is_archive: bool = False  # Its members have formats of their own.
    is_compressed: bool = False
    holds_ids: bool = False  # Documents that are already encoded and framed.
    version: int = 1  # Raise it whenever the same bytes would give other documents.


FILTER_SETTINGS = ("keep_fields", "where")  # They need fields, but decide no record's text.
_FIELDS = ("text_field", "language_field", *FILTER_SETTINGS)
_RECORDS = (*_FIELDS, "messages_field")
_TABLE = (*_RECORDS, "encoding", "delimiter", "quotes")

TRAITS = {
    "jsonl": Traits(
        "json_records.read_json_lines", ("jsonl", "ndjson", "jsonlines"), (*_RECORDS, "encoding"), "line", "lines"
    ),
    "json": Traits("json_files.read_json", ("json",), (*_RECORDS, "encoding", "records_field"), version=2),
    "csv": Traits("delimited.read_delimited", ("csv",), _TABLE, "line", version=2),
    "tsv": Traits("delimited.read_delimited", ("tsv",), _TABLE, "line", version=2),
    "text": Traits("plain_text.read_text", ("txt", "text"), ("documents", "separator", "encoding"), "line", "lines"),
    "raw_lines": Traits("plain_text.read_raw_lines", (), ("encoding",), "line"),
    "dat": Traits("plain_text.read_length_prefixed", (), ("encoding",)),
    "wet": Traits("wet.read_wet", ("wet",), _FIELDS),
    "parquet": Traits("columnar.read_parquet", ("parquet",), _RECORDS, splits_by="row groups", is_compressed=True),
    "arrow": Traits("columnar.read_arrow", ("arrow", "feather"), _RECORDS),
    "npy": Traits("token_arrays.read_npy", ("npy",), holds_ids=True),
    "npz": Traits("archives.read_archive", ("npz",), holds_ids=True),
    "tar": Traits("archives.read_archive", ("tar",), ("members",), is_archive=True, is_compressed=True, version=2),
    "jsonl_zst_tar": Traits("archives.read_archive", (), ("members",), is_archive=True, is_compressed=True, version=2),
    "zip": Traits("archives.read_archive", ("zip",), ("members",), is_archive=True, is_compressed=True, version=2),
}
# The settings that only some formats use.
FORMAT_SETTINGS = tuple(dict.fromkeys(name for traits in TRAITS.values() for name in traits.settings))
