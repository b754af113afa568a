"""Where the cache has each part: in a file of its own, or in a bundle."""

import functools
import re

from tokenize_pipeline.store.bundles import read_bundle
from tokenize_pipeline.store.keys import cached_path
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import StoredPart

_BUNDLE = re.compile("[0-9a-f]{32}")


class CachedParts:
    """The cache is listed once. What this run builds is added."""

    def __init__(self, cache: Location) -> None:
        self._cache, self.bundle_folder = cache, cache / "bundles"
        self._members: dict[Location, dict[str, StoredPart]] = {}  # Of each bundle.

    def file(self, key: str) -> Location:
        """Where the part goes if it has a file of its own."""
        return self._cache / cached_path("parts", key)

    def __getitem__(self, key: str) -> StoredPart:
        return self.bundled.get(key) or StoredPart(self.file(key))

    def __contains__(self, key: str) -> bool:
        return key in self.bundled or key in self._written

    def add(self, key: str, bundled: StoredPart | None) -> None:
        if bundled:
            self.bundled[key] = self._members.setdefault(bundled.file, {})[key] = bundled
        else:
            self.bundled.pop(key, None)
            self._written[key] = float("inf")

    def members(self, bundle: Location) -> dict[str, bool]:
        """By key, whether this copy is the one that counts."""
        bundled = self.bundled
        return {key: bundled.get(key) is part for key, part in self._members.get(bundle, {}).items()}

    @functools.cached_property
    def bundled(self) -> dict[str, StoredPart]:
        """Of several copies the latest counts, since a part is only written again if it is damaged, or by force."""
        found: dict[str, StoredPart] = {}
        for name, entry in sorted(self.bundle_folder.walk().items(), key=lambda item: item[1].modified):
            file = self.bundle_folder / name
            parts = self._members[file] = read_bundle(file) if _BUNDLE.fullmatch(name) else {}
            found |= {key: part for key, part in parts.items() if self._written.get(key, 0) < entry.modified}
        return found

    @functools.cached_property
    def _written(self) -> dict[str, float]:
        """By key, when each part with a file of its own was written."""
        return {name.rpartition("/")[2]: entry.modified for name, entry in (self._cache / "parts").walk().items()}
