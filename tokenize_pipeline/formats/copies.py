"""Copying an output, and correcting the absolute paths inside a copy."""

import os
from pathlib import Path

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.megatron import BLEND, moved_blend
from tokenize_pipeline.formats.published import describe_published
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import MANIFEST, Manifest, read_manifest, write_manifest
from tokenize_pipeline.store.tokenizer_folders import copy_folder, read_folder
from tokenize_pipeline.store.versions import Versions

_COPY_BYTES = 16 << 20


def copy_output(source: Location, target: Location) -> list[str]:
    """Copy the current versions to a folder. Those that are there already are skipped. Returns the languages."""
    if not target.is_local or os.path.realpath(target.url) == os.path.realpath(source.url):
        raise PipelineError(f"Give a folder on this machine, other than the output itself, in place of {target}.")
    folders = [Versions(source / name) for name in source.children() if not name.startswith(".")]
    current = [(versions, manifest) for versions in folders if (manifest := versions.current_manifest())]
    if not current:
        raise PipelineError(f"Nothing is published in {source}. Give the folder that `output.path` names.")
    for versions, manifest in current:
        _copy_version(versions.folder / manifest["version"], manifest, Versions(target / manifest["language"]))
    if (source / BLEND).exists():
        (target / BLEND).write((source / BLEND).read(), durable=True)
    else:
        (target / BLEND).remove()
    relocate(target)
    return [manifest["language"] for _, manifest in current]


def relocate(root: Location, tokenizer_name: str | None = None) -> int:
    """Make the blend and the shards of a copy name its own files. Returns how many files changed.

    A tokenizer that was given a name, here or by `output.tokenizer_name`, is called that instead.
    """
    # A copy made without links has `current` as a second folder.
    places = sorted(Path(root.url).glob(f"[!.]*/[!.]*/{MANIFEST}")) if root.is_local else []
    folders = [Location(str(place.parent)) for place in places if not place.parent.is_symlink()]
    versions = [(folder, manifest) for folder in folders if (manifest := read_manifest(folder / MANIFEST))]
    if not versions:
        raise PipelineError(f"Nothing is published in {root}. Give a copy of the output folder, on this machine.")
    changed = 0
    for folder, manifest in versions:
        [data] = describe_published(str(root), [manifest])
        # `cp out/*` leaves out the hidden folder that the languages share.
        shared = root / data.languages[0].tokenizer_folder
        if read_folder(shared) is None and (record := read_folder(folder / "tokenizer")):
            copy_folder(folder / "tokenizer", record, shared)
        changed += _rename_tokenizer(folder, manifest, tokenizer_name or data.tokenizer.name or data.tokenizer_path)
    if (root / BLEND).exists():
        changed += _update(root / BLEND, moved_blend((root / BLEND).read(), str(root)))
    return changed


def _rename_tokenizer(folder: Location, manifest: Manifest, name: str) -> int:
    changed, files = 0, dict(manifest["files"])
    for split_name, split in manifest["splits"].items():
        for format, shards in split["formats"].items():
            if (rename := get_format(format).rename_tokenizer) is None:
                continue
            for shard in shards:
                file, content = rename(folder / split_name / format, shard["file"], name)
                changed += _update(folder / split_name / format / file, content)
                files[f"{split_name}/{format}/{file}"] = {"bytes": len(content), "xxh3_128": checksum(content)}
    if files != manifest["files"]:  # So that `verify` passes on the copy.
        write_manifest(folder / MANIFEST, manifest | {"files": files}, durable=True)
    return changed


def _update(file: Location, content: bytes) -> bool:
    if differs := file.read() != content:
        file.write(content, durable=True)
    return differs


def _copy_version(source: Location, manifest: Manifest, versions: Versions) -> None:
    version = manifest["version"]
    if versions.whole_manifest(version) is None:
        staging = versions.begin(version)
        for name, facts in manifest["files"].items():
            if ".." in name.split("/"):
                raise PipelineError(f"{source / MANIFEST} names a file outside its version: {name}.")
            with (source / name).open() as file, (staging / name).create(durable=True) as sink:
                while chunk := file.read(_COPY_BYTES):
                    sink.write(chunk)
            if sink.facts != facts:
                raise PipelineError(f"{source / name} is damaged. `tokenize-pipeline verify` says how to rebuild it.")
        versions.commit(version, staging, manifest)
    versions.switch(version)
