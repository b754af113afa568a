"""The files of a data set on the Hugging Face Hub. Our own readers read them; no remote code runs."""

import contextlib
import dataclasses
import posixpath
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from tokenize_pipeline.config.sources import HubDataset
from tokenize_pipeline.corpus.cards import Configuration, configurations
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.store.entries import Entry
from tokenize_pipeline.store.hub import Repository, is_offline
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location

_MOST_LISTINGS = 4  # More folders than this are listed together, from the one that holds them all.


class HubFile(NamedTuple):
    name: str
    location: Location
    entry: Entry
    config: str | None
    split: str


class Revision:
    """A repository at one commit. What is learnt of it is kept in the cache, since it cannot change."""

    def __init__(self, repository: Repository, cache: Location, notes: list[str]) -> None:
        self._cache, self._repository = cache, repository
        if not repository.is_pinned:
            commit = self._remembered("commit", repository.commit, renew=not is_offline())
            if is_offline():
                notes.append(
                    f"The Hub is set to be offline, so {repository.name} is taken as last seen, at the commit "
                    f"{commit[:12]}."
                )
            self._repository = dataclasses.replace(repository, revision=commit)
        self.root = Location(self._repository.url, repository.options)

    def files(self, folder: str) -> dict[str, Entry]:
        listed = self._remembered(
            f"files {folder}", lambda: [[n, *e[:2]] for n, e in self._repository.files(folder).items()]
        )
        return {name: Entry(size, stamp, 0) for name, size, stamp in listed}

    def text(self, name: str) -> str:
        """Of a small file. Empty if there is none."""

        def fetch() -> str:
            with contextlib.suppress(FileNotFoundError):
                return (self.root / name).read().decode(errors="replace")
            return ""

        return self._remembered(f"text {name}", fetch)

    def _remembered(self, what: str, fetch: Callable[[], Any], renew: bool = False) -> Any:
        place, known = self._cache / f"hub/{hash_value([self._repository.url, what])}.json", None
        with contextlib.suppress(FileNotFoundError, orjson.JSONDecodeError):
            known = orjson.loads(place.read())
        found = fetch() if renew or known is None else known
        if found != known and found != []:  # An empty listing may be a private repository's.
            place.write(orjson.dumps(found))
        return found


def hub_files(revision: Revision, dataset: HubDataset, configs: list[str | None]) -> Iterator[HubFile]:
    try:
        declared = configurations(revision.text("README.md")) or {"default": Configuration(is_default=True)}
    except ValueError as error:
        raise PipelineError(
            f"{dataset.name}: {error}. Name its files with `path: hf://datasets/{dataset.name}/…`."
        ) from None
    chosen = {config: _choose(dataset.name, declared, config) for config in configs}
    folders = {folder for configuration in chosen.values() for folder in configuration.folders}
    folders = {
        folder for folder in folders if not any(folder != f and folder.startswith(f"{f}/".lstrip("/")) for f in folders)
    }
    if len(folders) > _MOST_LISTINGS:
        folders = {posixpath.commonpath(list(folders))}
    entries = {name: entry for folder in sorted(folders) for name, entry in revision.files(folder).items()}
    if not entries:
        raise PipelineError(
            f"The Hub shows no files in {revision.root}. Check `hub.name` and `hub.revision`. For a private data set, "
            "run `hf auth login` first."
        )
    for config, configuration in chosen.items():
        splits = configuration.splits(entries)
        if dataset.split and dataset.split not in splits:
            raise PipelineError(f"{dataset.name} has no split {dataset.split!r}. It has {', '.join(splits)}.")
        for split in [dataset.split] if dataset.split else splits:
            if not (paths := splits[split]):
                raise PipelineError(
                    f"{dataset.name} has no data files for the split {split!r}. Set `hub.split` to another split. If "
                    f"a script makes the data set, name its files with `path: hf://datasets/{dataset.name}/…` instead."
                )
            shared = posixpath.commonpath([posixpath.dirname(path) for path in paths])
            for path in paths:
                name = "/".join(filter(None, (config, split, path.removeprefix(shared).lstrip("/"))))
                yield HubFile(name, revision.root / path, entries[path], config, split)


def _choose(dataset: str, declared: dict[str, Configuration], name: str | None) -> Configuration:
    found = declared.get(name) if name else next((one for one in declared.values() if one.is_default), None)
    if found is None:
        lacks = f"configuration {name!r}" if name else "default configuration"
        raise PipelineError(f"{dataset} has no {lacks}. Set `hub.config` to one of: {first_few(list(declared), 30)}.")
    return found
