"""The output folder: immutable versions of each language, and the pointer `current`.

`current` moves only to a version that is whole, and only files that this tool wrote are deleted.
"""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import MANIFEST, Manifest, damaged_files, read_manifest, write_manifest

_VERSION = re.compile(r"v-[0-9a-f]{16}")
_UNFINISHED = re.compile(r"\.unfinished-v-[0-9a-f]{16}")


def version_name(key: str) -> str:
    return f"v-{key[:16]}"


@dataclass(frozen=True)
class Versions:
    """The versions of one language."""

    folder: Location

    def names(self) -> list[str]:
        return [name for name in self.folder.children() if _VERSION.fullmatch(name)]

    def manifest(self, version: str) -> Manifest | None:
        return read_manifest(self.folder / version / MANIFEST)

    def whole_manifest(self, version: str) -> Manifest | None:
        manifest = self.manifest(version)
        return manifest if manifest and not damaged_files(self.folder / version, manifest["files"], False) else None

    def current(self) -> str | None:
        pointer = self.folder / "current"
        if pointer.is_local and os.path.islink(pointer.url):
            name = os.readlink(pointer.url)
        elif not pointer.exists():
            return None
        else:
            name = pointer.read(0, 64).decode(errors="replace").strip() if pointer.stat() else ""
        if not _VERSION.fullmatch(name):
            raise PipelineError(f"{pointer} was not written by tokenize-pipeline. Move it, or change `output.path`.")
        return name

    def current_manifest(self) -> Manifest | None:
        version = self.current()
        return self.manifest(version) if version else None

    def switch(self, version: str) -> None:
        pointer = self.folder / "current"
        if not pointer.is_local:
            pointer.write(f"{version}\n".encode())
            return
        link = Path((self.folder / ".current.tmp").url)
        link.unlink(missing_ok=True)
        link.symlink_to(version)
        link.replace(pointer.url)
        _sync_folder(self.folder.url)

    def begin(self, version: str) -> Location:
        """The folder to write into. An object store cannot rename, so there the manifest alone commits."""
        self.current()
        self.clear_unfinished()
        return self.folder / (f".unfinished-{version}" if self.folder.is_local else version)

    def commit(self, version: str, staging: Location, manifest: Manifest) -> None:
        write_manifest(staging / MANIFEST, manifest, durable=True)
        final = self.folder / version
        if staging == final:
            return
        for folder, _, _ in os.walk(staging.url):
            _sync_folder(folder)
        if not final.exists():
            os.rename(staging.url, final.url)
        else:
            # A repair. File by file, since a trainer may have put its own index files here.
            for name in [*manifest["files"], MANIFEST]:
                os.makedirs((final / name).parent.url, exist_ok=True)
                os.replace((staging / name).url, (final / name).url)
            staging.remove()
        _sync_folder(self.folder.url)

    def unfinished(self) -> list[Location]:
        return [self.folder / name for name in self.folder.children() if _UNFINISHED.fullmatch(name)]

    def clear_unfinished(self) -> None:
        for folder in self.unfinished():
            folder.remove()

    def delete(self, version: str, manifest: Manifest) -> None:
        """Delete the listed files. The manifest goes last, so that a second try can finish the work."""
        for name in [*manifest["files"], MANIFEST]:
            if ".." not in name.split("/"):
                (self.folder / version / name).remove()
        if self.folder.is_local:
            for folder, _, _ in os.walk((self.folder / version).url, topdown=False):
                with contextlib.suppress(OSError):  # Someone else's files are in it.
                    os.rmdir(folder)


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
