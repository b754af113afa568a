"""The files that a source reaches, and those of them that are no data."""

import contextlib
import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.sources import Source
from tokenize_pipeline.corpus.hub import Revision, hub_files
from tokenize_pipeline.corpus.layouts import Layout, apply_layouts
from tokenize_pipeline.corpus.patterns import compile_pattern, excluder, spells_name, split_path
from tokenize_pipeline.corpus.side_files import side_file, side_folder, table_format, table_refusal
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import held_out_named_in
from tokenize_pipeline.store.entries import Entry, entered
from tokenize_pipeline.store.hub import Repository, parse_hub_url
from tokenize_pipeline.store.location import Location

UNMATCHED = "outside the path's placeholders"


class Match(NamedTuple):
    name: str
    location: Location
    entry: Entry
    language: str | None
    split: str | None


@dataclass
class Reach:
    matches: list[Match] = field(default_factory=list)  # In the order of their names.
    left_out: dict[str, str] = field(default_factory=dict)  # With the reason. A folder's name ends in a slash.
    notes: list[str] = field(default_factory=list)
    is_file: bool = False


def locate(config: Config, text: str) -> Location:
    return Location.parse(text, config.origin.root, config.storage_options)


def reach_of(config: Config, source: Source) -> Reach:
    """Without what `exclude` names."""
    reach = _hub_reach(config, source) if source.hub else _path_reach(config, source)
    reach.matches.sort(key=lambda match: match.name)
    reach.matches = _without_second_paths(reach)
    return reach


def _without_second_paths(reach: Reach) -> list[Match]:
    """A link such as `latest -> 2024` beside its target would double the documents."""
    if not any(match.entry.target for match in reach.matches):
        return reach.matches
    first_paths: dict[tuple[str, str | None], Match] = {}
    # Of two paths to a file, one that holds it out is kept, and then one with no link.
    for match in sorted(reach.matches, key=lambda m: (not held_out_named_in(m.split or m.name), bool(m.entry.target))):
        first = first_paths.setdefault((os.path.realpath(match.location.url), match.language), match)
        if first is not match and not match.entry.dangles:
            reach.left_out[match.name] = "a second path, by a link, to a file that is read"
    return [match for match in reach.matches if match.name not in reach.left_out]


def _hub_reach(config: Config, source: Source) -> Reach:
    assert source.hub
    reach, is_excluded = Reach(), excluder(source.exclude, "")
    repository = Repository(source.hub.name, source.hub.revision or "main", config.storage_options.get("hf", {}))
    languages = (config.languages or ()) if "{language}" in source.template else (None,)
    configs = {source.template.replace("{language}", language or "") or None: language for language in languages}
    for file in hub_files(Revision(repository, locate(config, config.cache), reach.notes), source.hub, list(configs)):
        if not is_excluded(file.name):
            reach.matches.append(Match(file.name, file.location, file.entry, configs[file.config], file.split))
    return reach


class _Tree(NamedTuple):
    base: Location
    own_entry: Callable[[], Entry | None]
    walk: Callable[[Callable[[str], bool]], dict[str, Entry]]
    read: Callable[[str], bytes]


def _tree(config: Config, start: str, notes: list[str]) -> _Tree:
    base = locate(config, start)
    if not (on_hub := parse_hub_url(base.url, base.options)):
        return _Tree(base, base.stat, base.walk, lambda name: (base / name).read())
    revision, path = Revision(on_hub[0], locate(config, config.cache), notes), on_hub[1]
    prefix = f"{path}/".lstrip("/")
    is_like_file = "." in posixpath.basename(path)
    listed = revision.files(posixpath.dirname(path) if is_like_file else path)
    below = {name.removeprefix(prefix): entry for name, entry in listed.items() if name.startswith(prefix)}
    return _Tree(
        revision.root / path if path else revision.root,
        lambda: listed.get(path),
        lambda enter: entered(below, enter),
        lambda name: revision.text(prefix + name).encode(),
    )


def _path_reach(config: Config, source: Source) -> Reach:
    start, segments = split_path(source.template)
    if segments and "://" not in start and locate(config, source.template).exists():
        start, segments = source.template, ()  # A real name that only looks like a glob.
    reach, is_excluded = Reach(), excluder(source.exclude, start)
    tree = _tree(config, start, reach.notes)
    base = tree.base
    if not segments and (entry := tree.own_entry()):
        reach.is_file = True
        reach.matches += [] if is_excluded(base.name) else [Match(base.name, base, entry, None, None)]
        return reach
    pattern = compile_pattern(segments, config.languages or ())
    ours = {_real(locate(config, path)) for path in (config.output.path, config.cache, ".tokenize")}
    if any(f"{_real(base)}/".startswith(f"{path}/") for path in ours):
        raise PipelineError(f"{base} is inside the output or cache folder, which is never input. Move one of them.")
    tables = _table_around(base)  # The folder and format of each table that has a log.

    def enter(folder: str) -> bool:
        above, slash, last = folder.rpartition("/")
        if format := table_format(last):
            tables[above + slash] = format
            return False
        if _real(base / folder) in ours or pattern.match_folder(folder) is None or is_excluded(folder):
            return False
        if _is_iceberg_data(base / folder):
            tables[folder + "/"] = "Iceberg"
        if reason := side_folder(last):
            reach.left_out[folder + "/"] = reason
        return not reason

    entries = tree.walk(enter)
    layout = Layout(base, sorted(entries), tree.read)
    apply_layouts(layout, follow_cards=not segments)
    is_spelt, config_file = bool(segments) and spells_name(segments[-1]), str(config.origin.file)
    for name, entry in entries.items():
        names, location = pattern.match(name), base / name
        if entry.dangles and names is None:
            names = pattern.match_folder(name)
        if location.url == config_file or (names is None and pattern.has_glob) or is_excluded(name):
            continue
        reason = side_file(name.rpartition("/")[2], is_spelt) or layout.left_out.get(name)
        if reason := reason or ("a pipe, socket or device" if entry.is_special else None):
            reach.left_out[name] = reason
        elif names is None:
            reach.left_out[name] = UNMATCHED
        else:
            split = names.get("split") or layout.splits.get(name)
            reach.matches.append(Match(name, location, entry, names.get("language"), split))
    for folder, format in tables.items():
        if any(match.name.startswith(folder) for match in reach.matches):
            raise PipelineError(f"{str(base / folder).rstrip('/')} belongs to {table_refusal(format)}.")
    return reach


def _table_around(folder: Location) -> dict[str, str]:
    """A path may start at a partition of a table, such as `table/year=2024`, or at an Iceberg table's `data`."""
    root = folder
    while "=" in root.name:
        root = root.parent
    if _is_iceberg_data(root):
        return {"": "Iceberg"}
    format = next(filter(None, map(table_format, _children(root) if root != folder else ())), None)
    return {"": format} if format else {}


def _is_iceberg_data(folder: Location) -> bool:
    return folder.url.endswith("/data") and any(".metadata.json" in n for n in _children(folder.parent / "metadata"))


def _children(folder: Location) -> list[str]:
    """Of a folder that no source names, and that we may have no right to list."""
    with contextlib.suppress(OSError, PipelineError):
        return [] if folder.url.startswith(("http", "hf:")) else folder.children()
    return []


def _real(location: Location) -> str:
    return os.path.realpath(location.url) if location.is_local else location.url
