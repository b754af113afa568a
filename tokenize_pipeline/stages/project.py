"""Where a config keeps things, and the locks on those places."""

import contextlib
import functools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import locate
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store import locks
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest, read_manifest, update_manifest
from tokenize_pipeline.store.versions import Versions

Say = Callable[[str], None]


class Project:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.cache = locate(config, config.cache)
        self.output = locate(config, config.output.path)
        if self.cache == self.output:
            raise PipelineError("`cache` and `output.path` are the same folder. Give each its own.")
        # Locks, remembered digests and Dagster's home need the driver's own disk.
        self.state = Path(self.cache.url) if self.cache.is_local else config.origin.root / ".tokenize"
        self.tokenizers = self.cache / "tokenizers"
        self.published_tokenizers = self.output / ".tokenizers"

    def part(self, key: str) -> Location:
        return self.cache / f"parts/{key[:2]}/{key}"

    def record(self, kind: str, key: str) -> Location:
        return self.cache / f"{kind}/{key}.json"

    def sample_file(self, key: str) -> Location:
        return self.cache / f"samples/{key}.arrow"

    def versions(self, language: str) -> Versions:
        return Versions(self.output / language)

    def from_cache(self, place: Location) -> str:
        """A name for a place that stays the same when the whole project moves."""
        return os.path.relpath(place.url, self.cache.url) if place.is_local and self.cache.is_local else str(place)

    @functools.cached_property
    def output_id(self) -> str:
        return hash_value(self.from_cache(self.output))

    @functools.cached_property
    def user(self) -> Manifest:
        """This config, as one of those that share the cache."""
        file = self.config.origin.file
        return {"config": file and self.from_cache(Location(str(file))), "output": self.from_cache(self.output)}

    def remembered(self, kind: str) -> Location:
        return Location(str(self.state / kind / f"{hash_value(self.user)}.json"))

    def needs(self) -> Manifest:
        found = read_manifest(self.record("users", hash_value(self.user))) or {}
        return {kind: found.get(kind, {}) for kind in ("documents", "samples")}

    def declare_needs(self, kind: str, keys: dict[str, str]) -> None:
        """Tell `gc` which artifact each language or tokenizer now stands on."""
        needs = self.needs()
        update_manifest(self.record("users", hash_value(self.user)), {**self.user, **needs, kind: needs[kind] | keys})

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Location]:
        folder = self.cache / f"scratch/{uuid.uuid4().hex}"
        try:
            yield folder
        finally:
            with contextlib.suppress(OSError, PipelineError):  # What is left, `gc` frees.
                folder.remove()

    def lock_cache(self, say: Say, shared: bool) -> AbstractContextManager[None]:
        other = "`gc`" if shared else "a run"
        return locks.hold(self.state / "locks/cache", lambda: say(f"Waiting for {other} on {self.cache}."), shared)

    def lock_run(self, say: Say) -> AbstractContextManager[None]:
        return locks.hold(
            self.state / f"locks/{self.output_id}", lambda: say(f"Waiting for another run on {self.output}.")
        )

    def lock_output(self, say: Say) -> AbstractContextManager[None]:
        """Configs with different caches can share an output, so this lock is not in the cache."""
        remote = Path(tempfile.gettempdir(), f"tokenize-pipeline-{os.getuid()}", hash_value(str(self.output)))
        path = Path(self.output.url, ".lock") if self.output.is_local else remote
        return locks.hold(path, lambda: say(f"Waiting for another run that writes to {self.output}."))
