"""A language's folder: immutable versions, and the link `current`. Only files that this tool wrote are deleted."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import MIXTURES
from tokenize_pipeline.publishing.manifest import MANIFEST, VersionManifest
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import damaged_files, read_manifest, write_manifest

_VERSION = re.compile(r"v-[0-9a-f]{16}")
_UNFINISHED = re.compile(r"\.unfinished-v-[0-9a-f]{16}")
# On an object store, this tells a deleted version that still holds someone's files from an unfinished one.
_DELETED = ".deleted"


def version_name(key: str) -> str:
    return f"v-{key[:16]}"


def language_folders(root: Location) -> "dict[str, Versions]":
    """Those of languages and mixtures that hold a version, whether or not a snapshot names it."""
    found = {}
    for name in [*root.children(), *(f"{MIXTURES}/{mixture}" for mixture in (root / MIXTURES).children())]:
        with contextlib.suppress(PermissionError):  # Such as lost+found.
            held = [] if name.startswith(".") else (root / name).children()
            if any(_VERSION.fullmatch(child) or _UNFINISHED.fullmatch(child) for child in held):
                found[name] = Versions(root / name)
    return found


@dataclass(frozen=True)
class Versions:
    folder: Location

    def names(self) -> list[str]:
        return [name for name in self.folder.children() if _VERSION.fullmatch(name)]

    def manifest(self, version: str) -> VersionManifest | None:
        return read_manifest(VersionManifest, self.folder / version / MANIFEST)

    def whole_manifest(self, version: str) -> VersionManifest | None:
        manifest = self.manifest(version)
        return manifest if manifest and not damaged_files(self.folder / version, manifest.files, False) else None

    def current(self) -> str | None:
        """A copy may have turned the link into a file that names the version, or into a copy of the version."""
        link = self.folder / "current"
        if link.is_local and os.path.islink(link.url):
            name = os.readlink(link.url)
        elif link.stat():
            name = link.read(0, 64).decode(errors="replace").strip()
        elif not link.exists():
            return None
        else:
            name = manifest.version if (manifest := self.manifest("current")) else ""
        if not _VERSION.fullmatch(name):
            raise PipelineError(f"{link} was not written by tokenize-pipeline. Move it, or change `output.path`.")
        return name

    def set_current(self, version: str | None) -> None:
        link = self.folder / "current"
        if self.current() == version:
            return
        if link.is_local and not os.path.islink(link.url) and (copy := self.manifest("current")):
            self.delete("current", copy)
            self.current()  # Refuses if someone's files are left in it.
        if version is None:
            link.remove()
        elif not link.is_local:
            link.write(f"{version}\n".encode())
        else:
            draft = Path((self.folder / ".current.tmp").url)
            draft.unlink(missing_ok=True)
            draft.symlink_to(version)
            draft.replace(link.url)
            sync_folder(self.folder)

    def begin(self, version: str) -> Location:
        """The folder to write into. An object store cannot rename, so there the manifest alone commits."""
        if not self.folder.is_local:
            return self.folder / version
        self.clear_unfinished()
        return self.folder / f".unfinished-{version}"

    def finish(self, staging: Location, manifest: VersionManifest) -> None:
        write_manifest(staging / MANIFEST, manifest, durable=True)
        final = self.folder / manifest.version
        if staging == final:
            return
        for folder, _, _ in os.walk(staging.url):
            sync_folder(Location(folder))
        if not final.exists():
            os.rename(staging.url, final.url)
        else:
            # A repair. File by file, since a trainer may have put its own index files here.
            for name in [*manifest.files, MANIFEST]:
                os.makedirs((final / name).parent.url, exist_ok=True)
                os.replace((staging / name).url, (final / name).url)
            staging.remove()
        sync_folder(self.folder)

    def unfinished(self) -> list[Location]:
        if self.folder.is_local:
            return [self.folder / name for name in self.folder.children() if _UNFINISHED.fullmatch(name)]
        folders = [self.folder / name for name in self.names()]
        return [folder for folder in folders if not {MANIFEST, _DELETED} & set(folder.children())]

    def clear_unfinished(self) -> None:
        for folder in self.unfinished():
            folder.remove()

    def delete(self, version: str, manifest: VersionManifest) -> None:
        """The manifest goes last, so that a second try can finish the work."""
        root = self.folder / version
        for name in manifest.files:
            if ".." not in name.split("/"):
                (root / name).remove()
        if not root.is_local and set(root.walk()) - {MANIFEST}:
            (root / _DELETED).write(b"")
        (root / MANIFEST).remove()
        for folder, _, _ in os.walk(root.url, topdown=False) if root.is_local else ():
            with contextlib.suppress(OSError):  # Someone else's files are in it.
                os.rmdir(folder)

    def leftovers(self) -> list[Location]:
        """Files in the folders of versions that are deleted or have lost their manifest."""
        roots = [self.folder / name for name in self.names() if self.manifest(name) is None]
        return [root / name for root in roots for name in root.walk() if name != _DELETED]


def sync_folder(folder: Location) -> None:
    if not folder.is_local:
        return
    descriptor = os.open(folder.url, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
