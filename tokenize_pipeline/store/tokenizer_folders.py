"""A tokenizer's folder, with a record that describes it. The cache and the output hold the same form."""

from typing import Any

from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest, damaged_files, dump_manifest, read_manifest

RECORD = "record.json"


def folder_key(content: str, save: dict[str, Any]) -> str:
    return make_key("trained_tokenizer", content=content, save=save)


def write_folder(folder: Location, record: Manifest, files: dict[str, bytes]) -> Manifest:
    record = {**record, "files": {name: (folder / name).write(data, durable=True) for name, data in files.items()}}
    (folder / RECORD).write(dump_manifest(record), durable=True)
    return record


def read_folder(folder: Location) -> Manifest | None:
    """The record, if every file is as it says."""
    record = read_manifest(folder / RECORD)
    return record if record and not damaged_files(folder, record["files"], read_all=True) else None


def copy_folder(source: Location, record: Manifest, target: Location) -> dict[str, dict[str, Any]]:
    names = [*record["files"], RECORD]
    return {name: (target / name).write((source / name).read(), durable=True) for name in names}
