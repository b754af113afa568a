"""Where a config keeps things."""

import contextlib
import dataclasses
import functools
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import locate
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, update_manifest

if TYPE_CHECKING:
    from tokenize_pipeline.steps.cached_parts import CachedParts


@dataclass(frozen=True)
class CacheUse:
    """One of the configs that share a cache, and the keys that `gc` must leave for it."""

    config: str | None
    output: str
    documents: dict[str, str] = field(default_factory=dict)  # By language.
    samples: dict[str, str] = field(default_factory=dict)  # By group.
    held_out: dict[str, str] = field(default_factory=dict)  # By language.
    fields: dict[str, str] = field(default_factory=dict)  # By language: the list of its fields and masks.


@dataclass(frozen=True)
class PartList:
    """The parts behind a language's documents, or behind its held-out hashes."""

    parts: list[str]
    splits: list[str | None] | None = None  # That of each part's file.


class Project:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.cache = locate(config, config.cache)
        self.output = locate(config, config.output.path)
        if self.cache == self.output:
            raise PipelineError("`cache` and `output.path` are the same folder. Give each its own.")
        # Locks and remembered digests need a file system.
        self.state = Path(self.cache.url) if self.cache.is_local else config.origin.root / ".tokenize"
        # SQLite is not safe on NFS or Lustre, where a cluster's cache often is.
        self.dagster_home = config.origin.root / ".tokenize/dagster"
        self.tokenizers = self.cache / "tokenizers"
        self.checkpoints = self.cache / "checkpoints"
        self.drawn_sets = self.cache / "drawn"

    @functools.cached_property
    def parts(self) -> "CachedParts":
        from tokenize_pipeline.steps.cached_parts import CachedParts  # A run with nothing to do loads no NumPy.

        return CachedParts(self.cache)

    def manifest(self, kind: str, key: str) -> Location:
        return self.cache / f"{kind}/{key}.json"

    def sample_file(self, key: str) -> Location:
        return self.cache / f"samples/{key}.arrow"

    def held_out_file(self, key: str) -> Location:
        return self.cache / f"held_out/{key}.hashes"

    @functools.cached_property
    def output_id(self) -> str:
        return hash_value(self._from_cache(self.output))

    @functools.cached_property
    def _names(self) -> tuple[str | None, str]:
        file = self.config.origin.file
        return self._from_cache(Location(str(file))) if file else None, self._from_cache(self.output)

    @functools.cached_property
    def id(self) -> str:
        return hash_value({"config": self._names[0], "output": self._names[1]})

    def remembered(self, kind: str) -> Location:
        return Location(str(self.state / kind / f"{self.id}.json"))

    def use(self) -> CacheUse:
        return read_manifest(CacheUse, self.manifest("users", self.id)) or CacheUse(*self._names)

    def declare(self, kind: str, keys: dict[str, str]) -> None:
        """Tell `gc` what each language or group now stands on. An empty key withdraws one."""
        use = self.use()
        merged = {name: key for name, key in (getattr(use, kind) | keys).items() if key}
        if merged != getattr(use, kind):
            update_manifest(self.manifest("users", self.id), dataclasses.replace(use, **{kind: merged}))  # type: ignore[arg-type]

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Location]:
        folder = self.cache / f"scratch/{uuid.uuid4().hex}"
        try:
            yield folder
        finally:
            with contextlib.suppress(OSError, PipelineError):  # What is left, `gc` frees.
                folder.remove()

    def _from_cache(self, place: Location) -> str:
        """A name for a place that stays the same when the whole project moves."""
        return os.path.relpath(place.url, self.cache.url) if place.is_local and self.cache.is_local else str(place)
