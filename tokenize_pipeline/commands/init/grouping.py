"""Files with text, grouped into sources by folder and by settings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokenize_pipeline.commands.init.globs import cover
from tokenize_pipeline.commands.init.languages import NamedLanguage, languages_in_names
from tokenize_pipeline.commands.init.probe import Reading
from tokenize_pipeline.commands.init.weighing import with_cuts
from tokenize_pipeline.corpus.matching import Match
from tokenize_pipeline.corpus.patterns import compile_pattern, escape, split_path
from tokenize_pipeline.names import TRAIN, held_out_named_in, split_named_in

_MOST_FOLDERS = 30  # More than this are shards of one source, whatever they are called.
_NUMBERED = re.compile(r"[\d_.-]+")
_OTHER_SOURCE = "read by another source"


class Member(NamedTuple):
    name: str
    reading: Reading
    named: NamedLanguage | None
    split: str | None  # A held-out one.
    is_declared: bool  # The tool that wrote the folder says which split it is in.


@dataclass
class Draft:
    """A source."""

    name: str
    path: str
    members: list[Member]
    settings: dict[str, Any]
    excludes: dict[str, str] = field(default_factory=dict)  # Each glob, with its reason.
    languages: list[str] = field(default_factory=list)


class Folder(NamedTuple):
    """What the user named. All other names start from it."""

    path: str
    is_plain: bool  # A folder, with no glob or placeholder.
    matches: dict[str, Match]
    left_out: dict[str, str]

    @property
    def start(self) -> str:
        return self.path.rstrip("/") if self.is_plain else split_path(self.path)[0]


def draft_sources(folder: Folder, readings: dict[str, tuple[Reading, ...]]) -> list[Draft]:
    named = languages_in_names(list(readings)) if folder.is_plain else {}
    topics = _topics(list(readings), named) if folder.is_plain else {}
    by_topic: dict[tuple[int, str], dict[str, tuple[Reading, ...]]] = defaultdict(dict)
    for name, found in readings.items():
        by_topic[topics.get(name, (-1, ""))][name] = found
    own_split = held_out_named_in(folder.start.rpartition("/")[2], whole=True)
    drafts: list[Draft] = []
    for topic, files in sorted(by_topic.items(), key=lambda item: item[0][1]):
        groups: dict[str, list[Member]] = defaultdict(list)
        for name, found in sorted(with_cuts(files).items()):
            given, language = folder.matches[name].split, named.get(name)
            split = None if given == TRAIN else given or held_out_named_in(name) or own_split
            for reading in found:
                member = Member(name, reading, language, split, bool(given))
                groups[repr([reading.settings, language and language[1:]])].append(member)
        for members in groups.values():
            drafts += _drafts(folder, members, topic)
    drafts.sort(key=lambda draft: (draft.name, "split" in draft.settings))
    _name(drafts)
    return drafts


def _topics(names: list[str], named: dict[str, NamedLanguage]) -> dict[str, tuple[int, str]]:
    """The depth and name of the first folder that tells files apart, and is no language, split or shard."""
    folders = {step for name in names for step in name.split("/")[:-1]}
    shapes = Counter(re.sub(r"\d+", "0", step) for step in folders)
    telling = {
        step
        for step in folders
        if re.search(r"[^\W\d_]", step)
        and not re.fullmatch(r".*=.*|[A-Z]{1,2}|[0-9a-f]{2}|[0-9a-f]{8,}", step)
        and shapes[re.sub(r"\d+", "0", step)] == 1
        and not split_named_in(step, whole=True)
    }
    paths = {
        name: [
            (depth, step)
            for depth, step in enumerate(name.split("/")[:-1])
            if step in telling and not (name in named and named[name].depth == depth)
        ]
        for name in names
    }
    for level in range(max(map(len, paths.values()))):
        found = {name: path[level] for name, path in paths.items() if len(path) > level}
        distinct = {step for _, step in found.values()}
        if len(distinct) + (len(found) < len(names)) > 1:
            return found if len(distinct) <= _MOST_FOLDERS else {}
    return {}


def _drafts(folder: Folder, members: list[Member], topic: tuple[int, str]) -> Iterator[Draft]:
    """One source if a path can say each file's language and split. Otherwise one for each, which states them."""
    settings = members[0].reading.settings
    if not folder.is_plain:
        yield _draft(folder, members, topic, None, settings)
        return
    splits = {member.split for member in members}
    if all(member.is_declared for member in members) and not members[0].named and topic[0] < 0:
        yield _draft(folder, members, topic, [], settings)
        return
    for with_split in [False] if splits == {None} else [True] if len(splits) > 1 else []:
        steps = _steps(members, topic, with_split)
        if _gives(steps, members, None):
            yield _draft(folder, members, topic, steps, settings)
            return
    for split in sorted(splits, key=lambda split: split or ""):
        same = [member for member in members if member.split == split]
        is_misnamed = split is None and any(held_out_named_in(member.name) for member in same)
        stated = {"split": split or TRAIN} if split or is_misnamed else {}
        if _gives(steps := _steps(same, topic, False), same, split or TRAIN):
            yield _draft(folder, same, topic, steps, stated | settings)
            continue
        for language in sorted({member.named.language for member in same if member.named}):
            alike = [m._replace(named=None) for m in same if m.named and m.named.language == language]
            yield _draft(folder, alike, topic, _steps(alike, topic, False), {"language": language} | stated | settings)


def _steps(members: list[Member], topic: tuple[int, str], with_split: bool) -> list[str]:
    """The segments of a path to the files, as far as the last that says anything."""
    rows, named = [member.name.split("/") for member in members], members[0].named
    columns = [{row[depth] for row in rows} for depth in range(min(map(len, rows)))]
    marked = {named.depth: named.segment} if named else {}
    for depth, steps in enumerate(columns if with_split else ()):
        if depth not in marked and all(map(split_named_in, steps)):
            whole = all(split_named_in(step, whole=True) for step in steps) and all(
                len(row) > depth + 1 for row in rows
            )
            prefixes = {re.split(f"(?i){split_named_in(step)}", step)[0] for step in steps}
            marked[depth] = "{split}" if whole else f"{escape(min(prefixes)) * (len(prefixes) == 1)}{{split}}*"
            break
    last = max([topic[0], *marked])
    if len(members) == 1 and members[0].split and not marked:
        last = len(columns) - 1
    return [
        marked.get(depth) or ("*" if len(steps) > 1 or _NUMBERED.fullmatch(min(steps)) else escape(min(steps)))
        for depth, steps in enumerate(columns[: last + 1])
    ]


def _gives(steps: list[str], members: list[Member], stated_split: str | None) -> bool:
    pattern = compile_pattern(tuple(steps))
    for member in members:
        if (found := pattern.match(member.name)) is None:
            return False
        split = stated_split or found.get("split") or held_out_named_in(member.name) or TRAIN
        if split != (member.split or TRAIN) or (member.split and not stated_split and "split" not in found):
            return False
        if found.get("language") != (member.named and member.named.language):
            return False
    return True


def _draft(
    folder: Folder, members: list[Member], topic: tuple[int, str], steps: list[str] | None, settings: dict[str, Any]
) -> Draft:
    """With no steps, the path stays as it was typed."""
    path, start, below = folder.path, folder.start, ""
    reached = dict.fromkeys(folder.matches, _OTHER_SOURCE) | folder.left_out
    if steps is not None:
        path = "/".join([escape(start) if split_path("/".join(steps))[1] and "://" not in start else start, *steps])
        fixed, rest = split_path("/".join(["x", *steps]))
        below, start = fixed[2:] + "/" * (fixed != "x"), start + fixed[1:]
        pattern = compile_pattern(rest)
        inside = {name.removeprefix(below): why for name, why in reached.items() if name.startswith(below)}
        reached = {
            name: why
            for name, why in inside.items()
            if not pattern.has_glob
            or (pattern.match_folder(name[:-1]) if name[-1] == "/" else pattern.match(name)) is not None
        }
    own = {member.name.removeprefix(below) for member in members}
    settings = dict(settings)
    draft = Draft(topic[1] or _stem(folder.start), path, members, settings)
    draft.excludes = dict.fromkeys(
        settings.pop("exclude", ()), "members of the archive that are no part of this source"
    )
    by_reason: dict[str, list[str]] = defaultdict(list)
    for name, why in reached.items():
        if name not in own:
            by_reason[why].append(name)
    for why, names in sorted(by_reason.items()):
        draft.excludes |= dict.fromkeys(cover(names, sorted(own), start, widely=why == _OTHER_SOURCE), why)
    return draft


def _stem(path: str) -> str:
    return path.rstrip("/.").rpartition("/")[2].partition(".")[0].partition("@")[0] or "data"


def _name(drafts: list[Draft]) -> None:
    """Sources of one folder add what tells them apart."""
    taken: set[str] = set()
    for draft in drafts:
        draft.name = base = re.sub(r"[^\w.-]+", "-", draft.name).strip("-") or "data"
        if sum(other.name == base for other in drafts) > 1 or base in taken:
            marks = [draft.settings.get(key) for key in ("language", "split")]
            draft.name = base = "-".join([base, *filter(None, marks)])
        number = 1
        while draft.name in taken:
            number += 1
            draft.name = f"{base}-{number}"
        taken.add(draft.name)
