"""The digest of an input file's bytes, remembered so that an unchanged file is read once."""

import time
from dataclasses import dataclass

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.entries import Entry, changed_at, without_inode
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, write_manifest

# File systems stamp changes with a clock that ticks, in whole seconds on some.
_FINE_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0


def compute_digest(location: Location, entry: Entry) -> str:
    if location.is_local and entry.stamp:
        _outwait_clock_tick(changed_at(entry.stamp))
    digest = location.checksum()
    check_unchanged(location, entry, digest if entry.stamp else None)
    return digest


def check_unchanged(location: Location, entry: Entry, digest: str | None) -> None:
    """Call after reading a file, before anything is stored under its digest."""
    if location.is_pinned:
        return
    if entry.stamp:
        now = location.stat()
        comparable = without_inode if location.is_local else str
        same = now is not None and comparable(now.stamp or "") == comparable(entry.stamp)
    else:
        same = digest is None or location.checksum() == digest
    if not same:
        raise PipelineError(f"{location} changed while it was being read. Run again once it is complete.")


def _outwait_clock_tick(changed: int) -> None:
    """A second edit within the tick of the first would leave the stamp as it is."""
    tick = _FINE_TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
    if 0 < (wait := changed / 1e9 + tick - time.time()) <= 2 * tick:
        time.sleep(wait)


@dataclass(frozen=True)
class _Digests:
    files: dict[str, tuple[str, str]]  # By slot: the stamp and the digest.


class DigestMemory:
    def __init__(self, place: Location) -> None:
        self._place = place
        self._known = (read_manifest(_Digests, place) or _Digests({})).files
        self._changed = False

    def recall(self, slot: str, location: Location, entry: Entry) -> str | None:
        if entry.stamp and not location.is_local:
            return hash_value(entry.stamp)
        stamp, digest = self._known.get(slot, ("", None))
        return digest if stamp == entry.stamp else None

    def remember(self, slot: str, entry: Entry, digest: str) -> None:
        if entry.stamp:
            self._known[slot] = entry.stamp, digest
            self._changed = True

    def save(self, slots_in_use: set[str]) -> None:
        if self._changed:
            write_manifest(self._place, _Digests({s: v for s, v in self._known.items() if s in slots_in_use}))
            self._changed = False
