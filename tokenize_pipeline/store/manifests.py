"""Typed values stored as JSON, with a format version and a checksum. Writing one commits what it describes."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
import orjson

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts

FORMAT_VERSION = 2

Stored = TypeVar("Stored")


def dump_manifest(content: object) -> bytes:
    fields = {"format_version": FORMAT_VERSION, **msgspec.to_builtins(content)}
    return orjson.dumps({**fields, "checksum": hash_value(fields)}, option=orjson.OPT_INDENT_2) + b"\n"


def parse_manifest(kind: type[Stored], data: bytes, place: Location) -> Stored | None:
    """None if it is damaged, so that what it describes counts as absent and is built again."""
    try:
        fields = orjson.loads(data)
        if not isinstance(fields, dict) or not isinstance(version := fields.get("format_version"), int):
            return None
        if version > FORMAT_VERSION:
            raise PipelineError(
                f"{place} has format version {version}, written by a newer tokenize-pipeline; "
                f"this one reads up to version {FORMAT_VERSION}. Upgrade the package."
            )
        return msgspec.convert(fields, kind) if fields.pop("checksum", None) == hash_value(fields) else None
    except (orjson.JSONDecodeError, msgspec.ValidationError):
        return None


def read_manifest(kind: type[Stored], place: Location) -> Stored | None:
    try:
        return parse_manifest(kind, place.read(), place)
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_manifest(place: Location, content: Stored, durable: bool = False) -> Stored:
    place.write(dump_manifest(content), durable)
    return content


def update_manifest(place: Location, content: object) -> None:
    """Write only if the content differs, so that a run with nothing to do writes nothing."""
    if read_manifest(type(content), place) != content:
        write_manifest(place, content, durable=True)


def damaged_files(folder: Location, files: Mapping[str, FileFacts], read_all: bool) -> dict[str, str]:
    """What is wrong with each listed file. Without `read_all`, only sizes are compared."""
    present = folder.walk()
    faults = {}
    for name, facts in files.items():
        if name not in present:
            faults[name] = "is missing"
        elif present[name].size != facts.bytes:
            faults[name] = f"has {present[name].size:,} bytes, not {facts.bytes:,}"
        elif read_all and (folder / name).checksum() != facts.xxh3_128:
            faults[name] = "has changed: its checksum differs"
    return faults
