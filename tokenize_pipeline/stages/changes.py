"""Why an asset is stale: what differs from the version that `current` points to."""

from collections.abc import Iterator
from typing import Any

import orjson

from tokenize_pipeline.names import ASSETS, RAW_CORPUS
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.raw_corpus import file_names
from tokenize_pipeline.stages.settings import settings_by_asset
from tokenize_pipeline.store.manifests import Manifest, read_manifest

SOURCES = "sources.json"
_MOST_FILES = 5


def published(context: Context, language: str) -> Manifest | None:
    """The current version's manifest, as it was when the run first asked."""
    if language not in context.published:
        context.published[language] = context.project.versions(language).current_manifest()
    return context.published[language]


def changes(context: Context, language: str) -> dict[str, list[str]]:
    """For each asset, the files and settings of its own that changed."""
    if language not in context.changes:
        found: dict[str, list[str]] = {asset: [] for asset in ASSETS}
        if manifest := published(context, language):
            for asset, settings in settings_by_asset(context.config).items():
                found[asset] = list(_setting_changes("", manifest["settings"].get(asset, {}), settings))
            if language in context.files and manifest["keys"][RAW_CORPUS] == context.raw[language].key:
                found[RAW_CORPUS] = []  # Those settings were another language's.
            elif language in context.files:
                found[RAW_CORPUS][:0] = _file_changes(context, language, manifest)
        context.changes[language] = found
    return context.changes[language]


def _setting_changes(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _setting_changes(f"{name}.{key}".lstrip("."), old.get(key), new.get(key))
    elif name == "sources" and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from _setting_changes(f"sources[{number}]", *pair)
    elif name == "sources":
        yield f"sources: {len(old)} -> {len(new)} entries"
    elif old != new:
        yield f"{name}: {_shown(old)} -> {_shown(new)}"


def _shown(value: Any) -> str:
    return "set" if isinstance(value, dict) else orjson.dumps(value).decode()


def _file_changes(context: Context, language: str, manifest: Manifest) -> list[str]:
    listed = read_manifest(context.project.output / language / manifest["version"] / SOURCES)
    if listed is None:
        return ["the files changed"]
    files = context.files[language]
    old, new = listed["files"], dict(zip(file_names(files), (file.digest for file in files), strict=True))
    gone = {digest: name for name, digest in old.items() if name not in new}
    found, renamed = [], set()
    for name, digest in new.items():
        if name not in old and digest in gone:
            renamed.add(gone[digest])
            found.append(f"{gone.pop(digest)} was renamed to {name}")
        elif old.get(name) != digest:
            found.append(f"{name} changed" if name in old else f"{name} was added")
    found += [f"{name} was removed" for name in old if name not in new and name not in renamed]
    rest = len(found) - _MOST_FILES
    return found if rest <= 1 else [*found[:_MOST_FILES], f"{rest:,} more files changed"]
