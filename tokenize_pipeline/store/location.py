"""A file or folder on a disk, a web server or an fsspec store.

A file appears whole or not at all, and no message ever holds a credential.
"""

import contextlib
import io
import mmap
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import xxhash

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import redact, scrub
from tokenize_pipeline.store.entries import Entry, entered, local_entry, walk_local
from tokenize_pipeline.store.hub import parse_hub_url
from tokenize_pipeline.store.sink import FileFacts, Sink

if TYPE_CHECKING:
    from tokenize_pipeline.store.http import Resource

# Hashes of the content, which survive a rename, and tags that mean something only at one URL.
_CONTENT_TAGS = ("md5Hash", "blob_id")
_VERSION_TAGS = ("ETag", "etag", "VersionId", "version_id", "generation")
_WEB = ("http://", "https://")
_REMOTE_READ_BYTES = 4 << 20
_CHECKSUM_BYTES = 1 << 16  # Small enough that malloc reuses it.


def as_text(path: str) -> str:
    """A file's name need not be UTF-8, but manifests are."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


@dataclass(frozen=True)
class Location:
    url: str = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def parse(cls, text: str, root: Path, storage_options: Mapping[str, Mapping[str, Any]]) -> "Location":
        protocol, separator, _ = text.partition("://")
        if separator and protocol != "file":
            return cls(text.rstrip("/"), storage_options.get(protocol, {}))
        return cls(os.path.normpath(root / os.path.expanduser(text.removeprefix("file://"))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.url, self.options)  # Half the cost of the default, and a task holds hundreds.

    def __str__(self) -> str:
        return as_text(self.url) if self.is_local else redact(self.url)

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}", self.options)

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/")

    @property
    def is_on_web(self) -> bool:
        return self.url.startswith(_WEB) or self.is_pinned

    @property
    def is_pinned(self) -> bool:
        """Whether it is on the Hub at a commit, where it cannot change."""
        found = not self.is_local and parse_hub_url(self.url, self.options)
        return bool(found and found[0].is_pinned)

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/", self.options)

    def exists(self) -> bool:
        if self.is_local:
            return os.path.exists(self.url)
        if web := self._web():
            return web.stat() is not None or bool(web.links())
        with self._store() as (fs, path):
            return fs.exists(path)

    def stat(self) -> Entry | None:
        """None where there is no file, as for a folder."""
        if self.is_local:
            try:
                status = os.stat(self.url)
            except (OSError, ValueError):
                return None
            return local_entry(status) if stat.S_ISREG(status.st_mode) else None
        if web := self._web():
            return web.stat()
        try:
            with self._store() as (fs, path):
                info = fs.info(path)
        except FileNotFoundError:
            return None
        return self._remote_entry(info) if info["type"] == "file" else None

    def children(self) -> list[str]:
        try:
            if self.is_local:
                return sorted(os.listdir(self.url))
            with self._store() as (fs, path):
                return sorted(name.rstrip("/").rpartition("/")[2] for name in fs.ls(path, detail=False))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def walk(self, enter: Callable[[str], bool] = lambda _: True) -> dict[str, Entry]:
        """Every file below, by relative path, leaving out each folder that `enter` declines."""
        if self.is_local:
            return dict(walk_local(self.url, enter)) if os.path.isdir(self.url) else {}
        if self.url.startswith(_WEB):
            return dict(self._walk_index(enter, ""))
        with self._store() as (fs, path):
            found = fs.find(path, detail=True)
        names = {full.removeprefix(path).lstrip("/"): info for full, info in found.items() if not full.endswith("/")}
        files = {name: info for name, info in names.items() if name and info["type"] == "file"}
        return entered({name: (self / name)._remote_entry(info) for name, info in files.items()}, enter)

    def open(self, entry: Entry | None = None, until: int | None = None) -> IO[bytes]:
        """`until` is about where reading will stop, or 0 if it jumps about. It spares downloading the rest."""
        if self.is_local:
            return open(self.url, "rb", io.DEFAULT_BUFFER_SIZE)  # A given size spares asking if it is a terminal.
        raw: Any
        if web := self._web():
            from tokenize_pipeline.store.http import HttpFile

            raw = HttpFile(web, entry, until)
        else:
            ahead = {"cache_type": "none"} if until == 0 else {"block_size": _REMOTE_READ_BYTES}
            with self._store() as (fs, path):
                raw = _RemoteReader(self, fs.open(path, "rb", **ahead))
        return raw if until == 0 and raw.seekable() else io.BufferedReader(raw)

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        if self.is_local:
            if end is not None:
                return _read_range(self.url, start, end)
            with open(self.url, "rb", buffering=0) as file:
                file.seek(start)
                return file.read()
        if self._web():
            with self.open() as stream:
                return stream.read(-1 if end is None else end)[start:]
        with self._store() as (fs, path):
            return fs.cat_file(path, start=start or None, end=end) if start != end else b""

    def mapped(self) -> bytes | mmap.mmap:
        """The content, left on disk where it can be."""
        if not self.is_local or not os.path.getsize(self.url):
            return self.read()
        with open(self.url, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def checksum(self, end: int | None = None) -> str:
        digest = xxhash.xxh3_128()
        left = sys.maxsize if end is None else end
        with self.open() as file:
            while chunk := file.read(min(left, _CHECKSUM_BYTES)):
                digest.update(chunk)
                left -= len(chunk)
        return digest.hexdigest()

    @contextlib.contextmanager
    def create(self, durable: bool = False) -> Iterator[Sink]:
        """Write a file that takes its name only when complete. A durable one also outlasts a power cut."""
        if not self.is_local:
            with tempfile.TemporaryFile() as file:
                yield Sink(file)
                file.seek(0)
                self._upload(file)
            return
        if not os.path.isdir(folder := self.url.rpartition("/")[0] or "/"):
            os.makedirs(folder, exist_ok=True)
        temporary = f"{folder}/.{os.urandom(16).hex()}.tmp"
        try:
            with open(temporary, "wb", io.DEFAULT_BUFFER_SIZE) as file:
                yield Sink(file, write_through=durable)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(temporary, self.url)
        except BaseException as error:
            Path(temporary).unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno and not error.filename:
                error.filename = self.url
            raise

    def write(self, data: bytes, durable: bool = False) -> FileFacts:
        with self.create(durable) as sink:
            sink.write(data)
        return sink.facts

    def write_if_absent(self, data: bytes) -> bool:
        """On a store. Of several writers, only one gets True."""
        with self._store() as (fs, path):
            if not fs.async_impl:
                fs.makedirs(fs._parent(path), exist_ok=True)
            try:
                fs.pipe_file(path, data, mode="create")
            except OSError as error:
                # s3fs has no error of its own for a write that lost, or that met another.
                status = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
                if isinstance(error, FileExistsError) or status in (409, 412):
                    return False
                raise
        return True

    def share(self, target: "Location") -> None:
        """Give the content a second name: a hard link where there are any. A store copies it, with no download."""
        if self.is_local:
            os.makedirs(target.parent.url, exist_ok=True)
            with contextlib.suppress(OSError):
                return os.link(self.url, target.url)
            with self.open() as file, target.create(durable=True) as sink:
                return shutil.copyfileobj(file, sink, 16 << 20)
        with self._store() as (fs, path):
            if not fs.async_impl:
                fs.makedirs(fs._strip_protocol(target.parent.url), exist_ok=True)
            return fs.cp_file(path, fs._strip_protocol(target.url))

    def move(self, target: "Location") -> None:
        """Within one disk or store."""
        if self.is_local:
            os.makedirs(target.parent.url, exist_ok=True)
            os.replace(self.url, target.url)
        else:
            self.share(target)
            self.remove()

    def remove(self) -> None:
        """Delete a file, or a folder with all that it holds."""
        with contextlib.suppress(FileNotFoundError):
            if not self.is_local:
                with self._store() as (fs, path):
                    fs.rm(path, recursive=True)
            elif os.path.isdir(self.url) and not os.path.islink(self.url):
                shutil.rmtree(self.url)
            else:
                os.unlink(self.url)

    def _upload(self, file: IO[bytes]) -> None:
        with self._store() as (fs, path):
            if not fs.async_impl:  # Object stores have no folders to make.
                fs.makedirs(fs._parent(path), exist_ok=True)
            target = fs.open(path, "wb", autocommit=False)
            try:
                with target:
                    shutil.copyfileobj(file, target, 16 << 20)
                target.commit()
            except BaseException:
                with contextlib.suppress(Exception):  # The first error is the one to report.
                    target.discard()  # The pieces of an unfinished upload are billed until it is aborted.
                raise

    def _web(self) -> "Resource | None":
        if self.url.startswith(_WEB):
            from tokenize_pipeline.store.http import plain_resource

            return plain_resource(self.url, self.options)
        found = parse_hub_url(self.url, self.options)
        return found[0].file(found[1]) if found and found[0].is_pinned else None

    def _walk_index(self, enter: Callable[[str], bool], prefix: str) -> Iterator[tuple[str, Entry]]:
        index = (self / prefix)._web()
        for name in index.links() if index else ():
            if name.endswith("/"):
                if enter(prefix + name[:-1]):
                    yield from self._walk_index(enter, prefix + name)
            elif entry := (self / (prefix + name)).stat():
                yield prefix + name, entry

    def _remote_entry(self, info: dict[str, Any]) -> Entry:
        content_tags = ("ETag", *_CONTENT_TAGS) if self.url.startswith("s3") else _CONTENT_TAGS
        stamps = [f"{info[tag]}" for tag in content_tags if info.get(tag)]
        stamps += [f"{self} {info[tag]}" for tag in _VERSION_TAGS if info.get(tag)]
        when = info.get("LastModified") or info.get("last_modified") or info.get("mtime")
        modified = when if isinstance(when, int | float) else getattr(when, "timestamp", float)()
        return Entry(info["size"] or 0, f"{info['size']} {stamps[0]}" if stamps else None, modified)

    @contextlib.contextmanager
    def _store(self) -> Iterator[tuple[Any, str]]:
        import fsspec

        with self._errors():
            fs, path = fsspec.core.url_to_fs(self.url, **self.options)
            fs.invalidate_cache()  # A remembered listing would hide a changed file.
            yield fs, path

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        """Each store's client has its own exceptions, and any of them may quote a credential."""
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(2, "No such file", str(self)) from None
        except Exception as error:
            message = scrub(f"{type(error).__name__}: {error}", self.url, self.options)
            raise PipelineError(f"{self}: {message}. Check the URL and `storage_options`.") from None


def _read_range(path: str, start: int, end: int) -> bytes:
    """In half the system calls of `open`, which counts where there is a part for each small file."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, end - start, start)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


class _RemoteReader(io.RawIOBase):
    def __init__(self, location: Location, file: Any) -> None:
        self._location, self._file = location, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._location._errors():
            self._file.seek(offset, whence)
            return self._file.tell()

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        with self._location._errors():
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
