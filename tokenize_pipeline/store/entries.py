"""A file as a listing shows it, and the listing of a folder on a disk."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Entry(NamedTuple):
    """The stamp changes whenever the content may have."""

    size: int
    stamp: str | None
    modified: float
    dangles: bool = False  # A link to nothing.
    is_special: bool = False  # A pipe, socket or device.
    target: str | None = None  # Its real path, if a link inside the listed folder leads to it.
    has_ranges: bool = True  # Whether reading can start in the middle.


def local_entry(status: os.stat_result) -> Entry:
    # ctime cannot be set by hand, so it shows an edit that kept the size and the mtime.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return Entry(status.st_size, stamp, min(status.st_mtime, status.st_ctime))


def changed_at(local_stamp: str) -> int:
    """In nanoseconds."""
    return int(local_stamp.split()[2])


def without_inode(local_stamp: str) -> str:
    """FUSE mounts such as gcsfuse number a file differently on each machine."""
    return local_stamp.rpartition(" ")[0]


def walk_local(
    folder: str, enter: Callable[[str], bool], prefix: str = "", above: tuple[str, ...] = (), linked: bool = False
) -> Iterator[tuple[str, Entry]]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that is being walked.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            name, is_link = prefix + entry.name, entry.is_symlink()
            if is_link and not os.path.exists(entry.path):
                yield name, Entry(0, None, 0, dangles=True)
            elif entry.is_dir():
                if enter(name):
                    yield from walk_local(entry.path, enter, name + "/", (*above, real), linked or is_link)
            elif entry.is_file():
                with contextlib.suppress(FileNotFoundError):
                    found = local_entry(entry.stat())
                    yield name, found._replace(target=os.path.realpath(entry.path)) if linked or is_link else found
            else:
                yield name, Entry(0, None, 0, is_special=True)


def entered(entries: dict[str, Entry], enter: Callable[[str], bool]) -> dict[str, Entry]:
    """Of a flat listing, what a walk would find that leaves out each folder that `enter` declines."""
    answers = {"": True}

    def wanted(folder: str) -> bool:
        if folder not in answers:
            answers[folder] = wanted(folder.rpartition("/")[0]) and enter(folder)
        return answers[folder]

    return {name: entry for name, entry in entries.items() if wanted(name.rpartition("/")[0])}
