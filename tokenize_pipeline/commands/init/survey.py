"""What each file below a path holds. A few files of each kind are looked into, and they speak for the rest."""

import bisect
import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tokenize_pipeline.commands.init.evidence import Unclear
from tokenize_pipeline.commands.init.globs import cover
from tokenize_pipeline.commands.init.probe import LONG_TEXT_BYTES, NoText, Opener, Reading, Verdict, probe
from tokenize_pipeline.corpus.files import Part, ReadOptions, SourceFile, kind_of
from tokenize_pipeline.corpus.matching import Match
from tokenize_pipeline.corpus.readers.archives import MAX_DEPTH, member_kind, open_member
from tokenize_pipeline.corpus.readers.base import Input, Member, open_part, refuse_pointer
from tokenize_pipeline.corpus.readers.members import members_of
from tokenize_pipeline.corpus.side_files import side_member
from tokenize_pipeline.corpus.streams import Chunks, Unreadable, peek
from tokenize_pipeline.corpus.traits import TRAITS
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import held_out_named_in

# By whether the files are local.
_MOST_PROBES = {True: 600, False: 40}
_WHOLLY_SEEN_TAR_BYTES = {True: 1 << 30, False: 100 << 20}
_MOST_MEMBERS, _MOST_ARCHIVES = 500, 20
_UNFINISHED = re.compile(
    r"(?i).*(\.(tmp|temp|part|partial|incomplete|crdownload|bak|orig|old|swp|lock|log|out|err|crc)|~)(\.\w+)?"
)
_LEFTOVER_FOLDER = re.compile(
    r"(?i)_?(logs?|tmp|temp)|(.*[-_.])?(backups?|removed|rejected|excluded|dropped|duplicates)"
)
_ABOUT_DATA = re.compile(
    r"(?i)_?(meta(data)?|manifest|index|stats|statistics|summary|report|info|about|config|schema|notes?|todo|terms"
    r"|attributes|requirements|vocab|merges|tokenizer(_config)?|special_tokens_map|datasheet|description|changes)"
)


class Survey(NamedTuple):
    readings: dict[str, tuple[Reading, ...]]
    left_out: dict[str, str]  # With the reason. Members of archives too.


class CannotTell(PipelineError):
    """The data may well be readable, with settings that only its owner knows."""


def survey(matches: list[Match], wanted_field: str | None) -> Survey:
    left_out: dict[str, str] = {}
    verdicts: dict[str, Verdict] = {}
    by_name = {match.name: match for match in matches}
    leftovers = _leftovers(list(by_name))
    for name in _chosen_for_probing([match for match in matches if match.name not in leftovers]):
        try:
            verdicts[name] = _probe_file(by_name[name], wanted_field, left_out)
        except (Unclear, Unreadable) as error:
            verdicts[name] = _failed(name, str(by_name[name].location), error, len(matches) > 1)
    verdicts = _spread(verdicts, [name for name in by_name if name not in leftovers]) | leftovers
    found = _weigh(verdicts, {match.name: match.entry.size for match in matches})
    return Survey(found.readings, left_out | found.left_out)


def _failed(name: str, place: str, error: Unclear | Unreadable, has_company: bool) -> NoText:
    """Only a file that nothing marks as data may be passed over."""
    if has_company and _is_about_data(name) and "pointer" not in str(error):
        return NoText("notes about the data")
    if isinstance(error, Unclear):
        raise CannotTell(f"{place}: {error}.") from None
    if has_company and not kind_of(name).format and "pointer" not in error.reason:
        return NoText("in an unknown format")
    names_setting = re.search(r"`[a-z_]+(: \w+)?`", error.reason)
    line = f", line {error.line}" if error.line else ""
    raise (CannotTell if names_setting else PipelineError)(f"{place}{line}: {error.reason}.") from None


def _leftovers(names: list[str]) -> dict[str, Verdict]:
    found: dict[str, Verdict] = {
        name: NoText("left over from a job or a download")
        for name in names
        if _UNFINISHED.fullmatch(name) or any(map(_LEFTOVER_FOLDER.fullmatch, name.split("/")[:-1]))
    }
    return found if len(found) < len(names) else {}


def _is_about_data(name: str) -> bool:
    *folders, last = name.split("/")
    return any(map(_ABOUT_DATA.fullmatch, [*folders, last.partition(".")[0]]))


def _ending(name: str) -> str:
    """The suffix that says what a file is, before any compression."""
    steps = re.sub(r"\d+", "0", name.rpartition("/")[2].lower()).split(".")[1:]
    return "".join(steps[-2:-1] if kind_of(name).compression else steps[-1:])


def _chosen_for_probing(matches: list[Match]) -> list[str]:
    """All of a few files. Of many, the largest and some others of each shape of name, in each folder in turn."""
    if not matches:
        return []
    shapes: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        shapes[re.sub(r"\d+", "0", match.name)].append(match)
    turns: Counter[tuple[str, str]] = Counter()
    ranks: dict[str, tuple[int, int]] = {}
    for shape, files in shapes.items():
        kind = (shape.rpartition("/")[0], _ending(shape))
        turns[kind] += 1
        largest = max(files, key=lambda match: match.entry.size)
        for number, match in enumerate([largest, *files[:: -(-len(files) // 20)]]):
            is_marked = _is_about_data(match.name.rpartition("/")[2])
            ranks.setdefault(match.name, (number, 1 if is_marked else turns[kind]))
    names = sorted(ranks, key=lambda name: ranks[name])
    # Each suffix at least once, whatever the limit.
    first_of_each = {_ending(name): name for name in reversed(names)}
    archives = [name for name in names if _is_archive(name)][_MOST_ARCHIVES:]
    return sorted({*names[: _MOST_PROBES[matches[0].location.is_local]]} - {*archives} | {*first_of_each.values()})


def _spread(verdicts: dict[str, Verdict], names: list[str]) -> dict[str, Verdict]:
    """A file that was not looked into, or is empty, follows the nearest with its suffix."""
    by_shape = {re.sub(r"\d+", "0", name): verdict for name, verdict in verdicts.items() if verdict}
    known: dict[str, list[str]] = defaultdict(list)
    for name in sorted(name for name, verdict in verdicts.items() if verdict):
        known[_ending(name)].append(name)

    def nearest(name: str) -> Verdict:
        others, folder = known[_ending(name)], name.rpartition("/")[0]
        place = bisect.bisect(others, name)
        near = others[max(0, place - 8) : place + 8]
        # Among files with text, one stray list of ids speaks for no other.
        near.sort(key=lambda other: (other.rpartition("/")[0] != folder, isinstance(verdicts[other], NoText)))
        return verdicts[near[0]] if near and name not in verdicts else NoText("empty")

    def follow(name: str) -> Verdict:
        verdict = by_shape.get(re.sub(r"\d+", "0", name)) or nearest(name)
        return (
            verdict if verdict is None or isinstance(verdict, NoText) else tuple(replace(r, texts=()) for r in verdict)
        )

    return {name: verdicts.get(name) or follow(name) for name in names}


def _weigh(verdicts: dict[str, Verdict], sizes: dict[str, int]) -> Survey:
    """Leave out what passes for text alone, but not beside the rest."""
    left_out = {name: verdict.reason for name, verdict in verdicts.items() if isinstance(verdict, NoText)}
    readings = {name: verdict for name, verdict in verdicts.items() if verdict and not isinstance(verdict, NoText)}
    per_folder = Counter((name.rpartition("/")[0], _ending(name)) for name in readings)

    def size_of(wanted: Iterator[str]) -> int:
        return sum(sizes[name] for name in wanted)

    sniffed = size_of(name for name, found in readings.items() if found[0].is_sniffed)
    plain = size_of(name for name, found in readings.items() if found[0].is_plain)
    total = size_of(iter(readings))
    has_text = any(not _holds_ids(name) for name in readings)
    first_copies: dict[tuple[str, tuple[str, ...]], str] = {}
    doubts = {}
    for name, (reading, *_) in sorted(readings.items(), key=lambda item: (sizes[item[0]], item[0])):
        is_alone = per_folder[name.rpartition("/")[0], _ending(name)] < 3
        stem = name.rpartition("/")[2].partition(".")[0]
        if has_text and _holds_ids(name):
            doubts[name] = "an array of numbers"
        elif reading.is_sniffed and (2 * sniffed < total or (is_alone and sniffed < total and sizes[name] < 50_000)):
            doubts[name] = "of an unknown suffix, beside the data"
        elif _is_about_data(name) and (
            reading.is_unusual or (is_alone and (reading.is_plain or reading.is_one_record))
        ):
            doubts[name] = "notes about the data"
        elif is_alone and (
            (reading.is_one_record and reading.is_unusual) or (reading.is_plain and 100 * plain < total)
        ):
            doubts[name] = "a stray note beside the data"
        elif reading.texts and kind_of(first := first_copies.setdefault((stem, reading.texts), name)) != kind_of(name):
            doubts[name] = f"a copy of {first} in another format"
    if len(doubts) == len(readings) == len(verdicts) == 1:
        doubts = {}
    return Survey({name: found for name, found in readings.items() if name not in doubts}, left_out | doubts)


def _holds_ids(name: str) -> bool:
    return TRAITS[kind_of(name).format or "text"].holds_ids


def _is_archive(name: str) -> bool:
    return TRAITS[kind_of(name).format or "text"].is_archive


def with_cuts(readings: dict[str, tuple[Reading, ...]]) -> dict[str, tuple[Reading, ...]]:
    """Short files are cut as the long ones beside them are, unless the long ones are rare, as among books."""
    plain = [found[0] for found in readings.values() if found[0].is_plain and "separator" not in found[0].settings]
    cuts = Counter(reading.cut for reading in plain if reading.cut)
    if not cuts or (len(plain) >= 10 and 2 * cuts.total() < len(plain)):
        return readings
    cut = {"documents": cuts.most_common(1)[0][0]}
    return {
        name: (replace(found[0], settings=found[0].settings | cut),)
        if found[0].is_plain and "separator" not in found[0].settings
        else found
        for name, found in readings.items()
    }


def _probe_file(match: Match, wanted_field: str | None, left_out: dict[str, str]) -> Verdict:
    def opener(options: ReadOptions) -> contextlib.AbstractContextManager[Input]:
        file = SourceFile(match.location, 0, match.name, match.entry, options, None, None)
        return open_part(Part(file, 0, match.entry.size), [])

    if not _is_archive(match.name):
        return probe(match.name, opener, wanted_field)
    with opener(ReadOptions(kind_of(match.name))) as source:
        is_long = match.entry.size > _WHOLLY_SEEN_TAR_BYTES[match.location.is_local]
        members = _Members(wanted_field, is_long and source.options.kind.format != "zip")
        try:
            members.look_into(source)
        except PipelineError as error:
            raise type(error)(f"{match.location}: {error}") from None
    found = _weigh(members.verdicts | _leftovers(list(members.verdicts)), members.sizes)
    if not found.readings:
        return NoText("; ".join(dict.fromkeys(found.left_out.values())) or "an archive with no data")
    left_out |= {f"{match.name}/{name}": reason for name, reason in found.left_out.items()}
    return _archive_readings(Survey(with_cuts(found.readings), found.left_out))


@dataclass
class _Members:
    wanted_field: str | None
    stops_early: bool  # Passing a member of a tar file means unpacking it.
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def look_into(self, archive: Input) -> None:
        for name, content in self._flattened(archive):
            if content is None or (reason := side_member(name)):
                self.verdicts[name] = NoText("a link" if content is None else str(reason))
                continue
            rest = iter(()) if isinstance(content, bytes) else content
            head = content if isinstance(content, bytes) else peek(content, 8 * LONG_TEXT_BYTES)
            self.sizes[name] = len(head)
            called = name + ".jsonl.zst" * (archive.options.kind.format == "jsonl_zst_tar")
            try:
                refuse_pointer(head)
                self.verdicts[name] = probe(called, _member_opener(archive, head, rest), self.wanted_field)
            except (Unclear, Unreadable) as error:
                self.verdicts[name] = _failed(name, f"member {name!r}", error, True)
            if len(self.verdicts) >= _MOST_MEMBERS or (self.stops_early and not isinstance(content, bytes)):
                return

    def _flattened(self, archive: Input) -> Iterator[Member]:
        for name, content in members_of(archive):
            kind = member_kind(name, archive.options)
            if content is not None and TRAITS[kind.format or "text"].is_archive and archive.depth + 1 < MAX_DEPTH:
                yield from self._flattened(open_member(archive, content, ReadOptions(kind)))
            else:
                yield name.removeprefix("./"), content


def _member_opener(archive: Input, head: bytes, rest: Chunks) -> Opener:
    """A member can be read only once, so all but Parquet, which needs its end, are judged by their start."""

    def opener(options: ReadOptions) -> contextlib.AbstractContextManager[Input]:
        content = itertools.chain([head], rest) if options.kind.format == "parquet" else head
        return contextlib.nullcontext(open_member(archive, content, options))

    return opener


def _archive_readings(found: Survey) -> tuple[Reading, ...]:
    """The largest group of members excludes the others, so that it also takes those that were not seen."""
    groups: dict[str, tuple[Reading, list[str]]] = {}
    for name, readings in found.readings.items():
        for reading in readings:
            settings = reading.settings | ({"split": split} if (split := held_out_named_in(name)) else {})
            groups.setdefault(repr(settings), (Reading(settings, reading.texts), []))[1].append(name)
    ordered = sorted(groups.values(), key=lambda group: ("split" in group[0].settings, -len(group[1])))
    results = []
    for number, (reading, names) in enumerate(ordered):
        others = sorted({*found.readings, *found.left_out} - {*names})
        if number or "split" in reading.settings:
            chosen = {"members": cover(names, others, "", widely=True)} if others else {}
        else:
            chosen = {"exclude": cover(others, names, "")} if others else {}
        results.append(replace(reading, settings=reading.settings | chosen))
    return tuple(results)
