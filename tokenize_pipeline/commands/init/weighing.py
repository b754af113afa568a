"""From verdicts on single files to a verdict on all: what follows its like, and what only lies beside the data."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from tokenize_pipeline.commands.init.evidence import Unclear
from tokenize_pipeline.commands.init.probe import NoText, Reading, Verdict
from tokenize_pipeline.corpus.files import kind_of
from tokenize_pipeline.corpus.streams import Unreadable
from tokenize_pipeline.corpus.traits import TRAITS
from tokenize_pipeline.errors import PipelineError

_SCRIPT_BYTES = 50_000  # A lone file below this, beside data of a known format, is more likely a script.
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


_ABOUT_WORD = re.compile(
    r"(?i)(?<![a-z])(readme|licen[cs]es?|attribution|acknowledge?ments?|citation|card|notes?|info|files|filelist|terms"
    r"|manifest|metadata|sources|stats|log)(?![a-z])"
)


class Survey(NamedTuple):
    readings: dict[str, tuple[Reading, ...]]
    left_out: dict[str, str]  # With the reason. Members of archives too.


class CannotTell(PipelineError):
    """The data may well be readable, with settings that only its owner knows."""


def verdict_on_fault(name: str, place: str, error: Unclear | Unreadable, has_company: bool) -> NoText:
    """Only a file that nothing marks as data may be passed over."""
    if has_company and is_about_data(name) and "pointer" not in str(error):
        return NoText("notes about the data")
    if isinstance(error, Unclear):
        raise CannotTell(f"{place}: {error}.") from None
    if has_company and not kind_of(name).format and "pointer" not in error.reason:
        return NoText("in an unknown format")
    names_setting = re.search(r"`[a-z_]+(: \w+)?`", error.reason)
    line = f", line {error.line}" if error.line else ""
    raise (CannotTell if names_setting else PipelineError)(f"{place}{line}: {error.reason}.") from None


def leftovers_among(names: list[str]) -> dict[str, Verdict]:
    found: dict[str, Verdict] = {
        name: NoText("left over from a job or a download")
        for name in names
        if _UNFINISHED.fullmatch(name) or any(map(_LEFTOVER_FOLDER.fullmatch, name.split("/")[:-1]))
    }
    return found if len(found) < len(names) else {}


def is_about_data(name: str) -> bool:
    *folders, last = name.split("/")
    return any(map(_ABOUT_DATA.fullmatch, [*folders, last.partition(".")[0]]))


def ending_of(name: str) -> str:
    """The suffix that says what a file is, before any compression."""
    steps = re.sub(r"\d+", "0", name.rpartition("/")[2].lower()).split(".")[1:]
    return "".join(steps[-2:-1] if kind_of(name).compression else steps[-1:])


def spread(verdicts: dict[str, Verdict], names: list[str]) -> dict[str, Verdict]:
    """A file that was not looked into follows most of those that are named like it, and so does an empty one."""

    def likenesses(name: str) -> list[tuple[str, ...]]:
        shape = shape_of(name)
        return [(shape,), (shape.rpartition("/")[0], ending_of(name)), ("/", ending_of(name))]

    votes: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    examples: dict[str, Verdict] = {}
    for name, verdict in verdicts.items():
        if verdict:
            general = verdict if isinstance(verdict, NoText) else tuple(replace(one, texts=()) for one in verdict)
            examples[repr(general)] = general
            for likeness in likenesses(name):
                votes[likeness][repr(general)] += 1

    def follow(name: str) -> Verdict:
        alike = next(filter(None, map(votes.get, likenesses(name)[: 1 if name in verdicts else None])), None)
        return examples[alike.most_common(1)[0][0]] if alike else NoText("empty")

    return {name: verdicts.get(name) or follow(name) for name in names}


def shape_of(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def weigh(verdicts: dict[str, Verdict], sizes: dict[str, int]) -> Survey:
    """Leave out what passes for text alone, but not beside the rest."""
    left_out = {name: verdict.reason for name, verdict in verdicts.items() if isinstance(verdict, NoText)}
    readings = {name: verdict for name, verdict in verdicts.items() if verdict and not isinstance(verdict, NoText)}
    if len(verdicts) > 1:
        company = _Company({name: found[0] for name, found in readings.items()}, sizes)
        left_out |= {name: doubt for name, found in readings.items() if (doubt := company.doubt(name, found[0]))}
        left_out |= _copies({name: found[0] for name, found in readings.items() if name not in left_out}, sizes)
    return Survey({name: found for name, found in readings.items() if name not in left_out}, left_out)


class _Company:
    """All the files that pass for text, against which each is judged."""

    def __init__(self, readings: dict[str, Reading], sizes: dict[str, int]) -> None:
        self._sizes = sizes
        self._per_folder = Counter((name.rpartition("/")[0], ending_of(name)) for name in readings)
        plain = {name for name, reading in readings.items() if reading.is_plain}
        total = sum(sizes[name] for name in readings if name not in plain or not is_about_data(name)) or 1
        self._plain_share = sum(sizes[name] for name in plain) / total
        self._sniffed_share = sum(sizes[name] for name in plain if readings[name].is_sniffed) / total
        self._is_mostly_records = len(plain) < min(10, len(readings))
        self._has_text = not all(map(_holds_ids, readings))

    def doubt(self, name: str, reading: Reading) -> str | None:
        is_alone = self._per_folder[name.rpartition("/")[0], ending_of(name)] < 3
        if self._has_text and _holds_ids(name):
            return "an array of numbers"
        is_small = is_alone and self._sizes[name] < _SCRIPT_BYTES
        if reading.is_sniffed and self._sniffed_share < (1 if is_small else 0.5):
            return "of an unknown suffix, beside the data"
        if is_about_data(name) and (reading.is_unusual or (is_alone and (reading.is_plain or reading.is_one_record))):
            return "notes about the data"
        if reading.is_plain and self._is_mostly_records and (_stem(name).isupper() or _ABOUT_WORD.search(_stem(name))):
            return "notes about the data"
        is_stray = self._plain_share < 0.01 if reading.is_plain else reading.is_one_record and reading.is_unusual
        return "a stray note beside the data" if is_alone and is_stray else None


def _copies(readings: dict[str, Reading], sizes: dict[str, int]) -> dict[str, str]:
    """Of two files with one stem and the same first documents, the smaller is kept."""
    firsts: dict[tuple[str, tuple[str, ...]], str] = {}
    copies = {}
    for name in sorted(readings, key=lambda name: (sizes[name], name)):
        first = firsts.setdefault((_stem(name), readings[name].texts), name)
        if readings[name].texts and kind_of(first) != kind_of(name):
            copies[name] = f"a copy of {first} in another format"
    return copies


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def _holds_ids(name: str) -> bool:
    return TRAITS[kind_of(name).format or "text"].holds_ids


def is_archive(name: str) -> bool:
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
