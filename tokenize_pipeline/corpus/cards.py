"""Which files of a Hub data set make up each configuration and split, by the rules of the `datasets` library."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from tokenize_pipeline.corpus.files import kind_of
from tokenize_pipeline.corpus.patterns import compile_glob, split_path
from tokenize_pipeline.corpus.side_files import side_member
from tokenize_pipeline.names import TRAIN

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_KEYWORDS = {TRAIN: "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}
# A keyword in a folder's name, and failing that in a file's.
_PLACES = (r"(?:^|[-._ 0-9/])(?:{})(?:[-._ 0-9][^/]*)?/", r"(?:^|[-._ 0-9/])(?:{})[-._ 0-9][^/]*$")
_PREFERRED = ("parquet", "arrow", "jsonl", "json", "csv")


class Configuration(NamedTuple):
    folder: str = ""
    globs: dict[str, list[str]] | None = None  # By split, from the folder. Without them, the names decide.
    is_default: bool = False

    @property
    def folders(self) -> set[str]:
        """Those that hold all its files."""
        globs = [posixpath.join(self.folder, glob) for found in (self.globs or {}).values() for glob in found]
        starts = [split_path(posixpath.dirname(glob) or ".")[0] for glob in globs] or [self.folder]
        return {posixpath.normpath(f"/{start}").strip("/") for start in starts}

    def splits(self, paths: Iterable[str]) -> dict[str, list[str]]:
        prefix = f"{self.folder}/".lstrip("/")
        names = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
        if self.globs is None:
            found = _splits_by_name([name for name in names if not side_member(name) and name != "config.json"])
        else:
            found = {split: _matching(names, globs) for split, globs in self.globs.items()}
        return {split: [prefix + name for name in files] for split, files in found.items()}


def configurations(card: str) -> dict[str, Configuration]:
    """Those that a README.md declares. A ValueError says that it declares them wrongly."""
    if not (header := _FRONT_MATTER.match(card.removeprefix("\ufeff"))) or "configs" not in header[1]:
        return {}
    try:
        # Every value is a string to this loader, so that `no` stays Norwegian.
        listed = yaml.load(header[1], getattr(yaml, "CBaseLoader", yaml.BaseLoader)).get("configs") or []
        return {
            item["config_name"]: Configuration(
                posixpath.normpath(f"/{item.get('data_dir', '')}").strip("/"),
                _globs(item["data_files"]) if item.get("data_files") else None,
                len(listed) == 1 or item["config_name"] == "default" or item.get("default", "").lower() == "true",
            )
            for item in listed
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise ValueError("the `configs` at the top of its README.md cannot be understood") from None


def _globs(files: Any) -> dict[str, list[str]]:
    def as_list(value: Any) -> list[str]:
        return [glob.removeprefix("./") for glob in ([value] if isinstance(value, str) else value)]

    if isinstance(files, list) and isinstance(files[0], dict):
        return {item["split"]: as_list(item["path"]) for item in files}
    return {TRAIN: as_list(files)}


def _matching(names: list[str], globs: list[str]) -> list[str]:
    spelt = set(globs)
    patterns = [compile_glob(glob).pattern for glob in globs if split_path(glob)[1]]
    matches = re.compile("|".join(patterns) or "(?!)", re.DOTALL).fullmatch
    return [name for name in names if name in spelt or (matches(name) and not side_member(name))]


def _splits_by_name(names: list[str]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for shard in filter(None, map(_SHARD.fullmatch, names)):
        splits.setdefault(shard[1], []).append(shard[0])
    for place in _PLACES:
        if not splits:
            found = {
                split: list(filter(re.compile(place.format(words)).search, names)) for split, words in _KEYWORDS.items()
            }
            splits = {split: files for split, files in found.items() if files}
    splits = splits or {TRAIN: names}
    # A data set has one format, and what else lies there is not part of it.
    formats = Counter(kind_of(name).format for files in splits.values() for name in files)
    formats.pop(None, None)
    if not formats:
        return splits
    usual = max(formats, key=lambda name: (formats[name], -(*_PREFERRED, name).index(name)))
    same = ("json", "jsonl") if usual in ("json", "jsonl") else (usual,)
    return {split: [name for name in files if kind_of(name).format in same] for split, files in splits.items()}
