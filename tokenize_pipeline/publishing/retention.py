"""Deleting old versions and the snapshots that name them. Tokenizers are never deleted."""

import contextlib
import os
from collections import Counter

from tokenize_pipeline.publishing.manifest import MANIFEST, VersionManifest
from tokenize_pipeline.publishing.snapshots import DataSet, Snapshot
from tokenize_pipeline.publishing.versions import language_folders
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.tokenizer_folders import copy_folder, read_folder

OldVersions = dict[tuple[str, str], VersionManifest]  # By language and name.


def old_versions(published: DataSet, kept: list[Snapshot], spare: int = 0) -> OldVersions:
    """Those that no kept snapshot names and that are not waiting, less the newest `spare` of each language."""
    members = [published.waiting, *(snapshot.members for snapshot in kept)]
    old: dict[tuple[str, str], VersionManifest | None] = {}
    for language, versions in language_folders(published.root).items():
        named = {found[language].version for found in members if language in found}
        entries = {name: (versions.folder / name / MANIFEST).stat() for name in set(versions.names()) - named}
        newest_first = sorted(((entry.modified, name) for name, entry in entries.items() if entry), reverse=True)
        old |= {(language, name): versions.manifest(name) for _, name in newest_first[spare:]}
    return {place: manifest for place, manifest in old.items() if manifest}


def freed_bytes(root: Location, old: OldVersions) -> int:
    """On a disk, a file that has a hard link anywhere else frees nothing."""
    if not root.is_local:
        return sum(manifest.bytes for manifest in old.values())
    links: Counter[tuple[int, int, int]] = Counter()
    for (language, name), manifest in old.items():
        for file in manifest.files:
            with contextlib.suppress(OSError):
                found = os.stat(f"{root.url}/{language}/{name}/{file}")
                links[found.st_ino, found.st_nlink, found.st_size] += 1
    return sum(size for (_, every, size), deleted in links.items() if deleted >= every)


def delete_versions(published: DataSet, old: OldVersions) -> None:
    """Snapshots go first, so that every snapshot in the history is whole."""
    for snapshot in published.history()[1:]:
        if any((language, member.version) in old for language, member in snapshot.members.items()):
            published.forget(snapshot)
    for key, (language, name) in {manifest.keys.trained_tokenizer: at for at, manifest in old.items()}.items():
        keep_tokenizer(published.root / language / name, published.tokenizers / key)
    for (language, name), manifest in old.items():
        published.versions(language).delete(name, manifest)


def keep_tokenizer(version: Location, shared: Location) -> None:
    """Put a version's tokenizer into the folder that the languages share, unless it is there."""
    if read_folder(shared) is None and (info := read_folder(version / "tokenizer")):
        copy_folder(version / "tokenizer", info, shared)


def keep_newest(published: DataSet, count: int) -> None:
    history = published.history()
    for snapshot in history[count:]:
        published.forget(snapshot)
    delete_versions(published, old_versions(published, history[:count]))
