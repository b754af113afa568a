"""JSON records that carry a format version. Writing one commits the artifact that it describes."""

from typing import Any

import orjson

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Manifest = dict[str, Any]


def dump_manifest(content: Manifest) -> bytes:
    record = {"format_version": FORMAT_VERSION, **content}
    record.pop("checksum", None)
    return orjson.dumps({**record, "checksum": hash_value(record)}, option=orjson.OPT_INDENT_2) + b"\n"


def parse_manifest(data: bytes, place: Location) -> Manifest | None:
    """None if it is damaged, so that the artifact counts as absent and is built again."""
    try:
        record = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    if not isinstance(record, dict) or not isinstance(version := record.get("format_version"), int):
        return None
    if version > FORMAT_VERSION:
        raise PipelineError(
            f"{place} has format version {version}, written by a newer tokenize-pipeline; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade the package."
        )
    return record if record.pop("checksum", None) == hash_value(record) else None


def read_manifest(place: Location) -> Manifest | None:
    try:
        return parse_manifest(place.read(), place)
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_manifest(place: Location, content: Manifest, durable: bool = False) -> Manifest:
    place.write(dump_manifest(content), durable)
    return content


def update_manifest(place: Location, content: Manifest) -> None:
    """Write only if the content differs, so that a run with nothing to do writes nothing."""
    if read_manifest(place) != {"format_version": FORMAT_VERSION, **content}:
        write_manifest(place, content, durable=True)


def damaged_files(folder: Location, files: dict[str, dict[str, Any]], read_all: bool) -> dict[str, str]:
    """What is wrong with each listed file. Without `read_all`, only sizes are compared."""
    present = folder.walk()
    faults = {}
    for name, facts in files.items():
        if name not in present:
            faults[name] = "is missing"
        elif present[name].size != facts["bytes"]:
            faults[name] = f"has {present[name].size:,} bytes, not {facts['bytes']:,}"
        elif read_all and (folder / name).checksum() != facts["xxh3_128"]:
            faults[name] = "has changed: its checksum differs"
    return faults
