"""Why a step is stale. `status` and Dagster both print these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import orjson

_MOST_FILES = 5


class Reason(StrEnum):
    FIRST_BUILD = "first build"
    FORCED = "forced"
    ASKED_FOR = "asked for"
    NOT_CACHED = "it is not in the cache"
    FILES_CHANGED = "the files changed"
    HELD_OUT_CHANGED = "the held-out text changed"
    NOT_SEARCHED = "it is to be searched for the held-out text, and packed again only if its matches change"
    TOKENIZER_MAY_CHANGE = "the tokenizer may change"
    TOKENIZER_CHANGED = "the tokenizer changed"
    TOKENIZER_FILES_CHANGED = "the tokenizer's files changed"
    TRIAL_TOKENIZER = "the last tokenizer was trained under `max_files`"
    RECOVERED = "it is recovered from the output"
    OUTDATED = "the output's path changed, or this release builds it differently"
    MIXTURE_INPUTS_CHANGED = "its filters, the held-out text or a mixture before it changed"
    DAMAGED = "one of its files is missing or cut short"
    UNPUBLISHED = "a version that was built before is published"
    LINK_BEHIND = "`current` does not name the published version"


@dataclass(frozen=True)
class FileChange:
    name: str
    how: str

    def __str__(self) -> str:
        return f"{self.name} {self.how}"


@dataclass(frozen=True)
class SettingChange:
    name: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.name}: {self.old} -> {self.new}"


@dataclass(frozen=True)
class MixtureChange:
    name: str
    why: str

    def __str__(self) -> str:
        return f"{self.name}: {self.why}"


Cause = Reason | FileChange | SettingChange | MixtureChange
Causes = tuple[Cause, ...]


def describe(causes: Sequence[Cause]) -> str:
    files = [str(cause) for cause in causes if isinstance(cause, FileChange)]
    if (rest := len(files) - _MOST_FILES) > 1:
        files[_MOST_FILES:] = [f"{rest:,} more files changed"]
    return "; ".join([*files, *(str(cause) for cause in causes if not isinstance(cause, FileChange))])


def file_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[FileChange]:
    """Between two tables of digests by name."""
    gone = {digest: name for name, digest in old.items() if name not in new}
    renamed = set()
    for name, digest in new.items():
        if name not in old and digest in gone:
            renamed.add(gone[digest])
            yield FileChange(gone.pop(digest), f"was renamed to {name}")
        elif old.get(name) != digest:
            yield FileChange(name, "changed" if name in old else "was added")
    yield from (FileChange(name, "was removed") for name in old if name not in new and name not in renamed)


def setting_changes(old: Any, new: Any, name: str = "") -> Iterator[SettingChange]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from setting_changes(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif name.endswith(("sources", ".components")) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from setting_changes(*pair, f"{name}[{number}]")
    elif name.endswith(("sources", ".components")):
        yield SettingChange(name, str(len(old)), f"{len(new)} entries")
    elif old != new:
        yield SettingChange(name, _shown(old), _shown(new))


def _shown(value: Any) -> str:
    return "set" if isinstance(value, dict) else orjson.dumps(value).decode()
