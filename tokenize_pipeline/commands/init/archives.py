"""Looking into an archive, whose members are judged as the files of a folder are."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tokenize_pipeline.commands.init.evidence import Unclear
from tokenize_pipeline.commands.init.globs import cover
from tokenize_pipeline.commands.init.probe import LONG_TEXT_BYTES, NoText, Opener, Reading, Verdict, probe
from tokenize_pipeline.commands.init.weighing import (
    Survey,
    ending_of,
    is_about_data,
    leftovers_among,
    shape_of,
    spread,
    verdict_on_fault,
    weigh,
    with_cuts,
)
from tokenize_pipeline.corpus.files import ReadOptions
from tokenize_pipeline.corpus.matching import Match
from tokenize_pipeline.corpus.readers.archives import MAX_DEPTH, member_kind, open_member
from tokenize_pipeline.corpus.readers.base import Input, Member, refuse_pointer
from tokenize_pipeline.corpus.readers.members import members_of
from tokenize_pipeline.corpus.side_files import side_member
from tokenize_pipeline.corpus.streams import Chunks, Unreadable, peek
from tokenize_pipeline.corpus.traits import TRAITS
from tokenize_pipeline.names import as_train, held_out_named_in
from tokenize_pipeline.quantities import first_few

# Passing a member means unpacking it, so the search of a large archive ends early. By whether it is local.
_WHOLLY_SEEN_BYTES = {True: 500 << 20, False: 50 << 20}
_MOST_MEMBERS, _MOST_PROBES, _PROBES_OF_A_KIND = 200_000, 2000, 20


def probe_archive(archive: Input, match: Match, wanted_field: str | None) -> tuple[Verdict, dict[str, str]]:
    """Also returns the members that are left out, with the reasons."""
    verdicts: dict[str, Verdict] = {}
    sizes: dict[str, int] = {}
    side: dict[str, str] = {}
    probes: Counter[tuple[str, str]] = Counter()
    is_large, is_complete = match.entry.size > _WHOLLY_SEEN_BYTES[match.location.is_local], True
    for name, content in _flattened(archive):
        if content is None or side_member(name):
            side[name] = side_member(name) or "a link"
            continue
        head = content if isinstance(content, bytes) else peek(content, 8 * LONG_TEXT_BYTES)
        sizes[name], kind = len(head), (shape_of(name.rpartition("/")[0]), ending_of(name))
        probes[kind] += 1
        if (probes[kind] <= _PROBES_OF_A_KIND or is_about_data(name)) and len(verdicts) < _MOST_PROBES:
            called = name + ".jsonl.zst" * (archive.options.kind.format == "jsonl_zst_tar")
            try:
                refuse_pointer(head)
                verdicts[name] = probe(called, _opener(archive, head, content), wanted_field)
            except (Unclear, Unreadable) as error:
                verdicts[name] = verdict_on_fault(name, f"{match.location}: member {name!r}", error, True)
        if len(sizes) == _MOST_MEMBERS or (is_large and (len(sizes) == _MOST_PROBES or head is not content)):
            is_complete = False
            break
    found = weigh(spread(verdicts, list(sizes)) | leftovers_among(list(sizes)), sizes)
    left_out = side | found.left_out
    if not found.readings:
        return NoText(first_few([f"{name} ({why})" for name, why in left_out.items()]) or "an empty archive"), {}
    return _readings(Survey(with_cuts(found.readings), left_out), is_complete), left_out


def _flattened(archive: Input) -> Iterator[Member]:
    for name, content in members_of(archive):
        kind = member_kind(name, archive.options)
        if content is not None and TRAITS[kind.format or "text"].is_archive and archive.depth + 1 < MAX_DEPTH:
            yield from _flattened(open_member(archive, content, ReadOptions(kind)))
        else:
            yield name.removeprefix("./"), content


def _opener(archive: Input, head: bytes, rest: bytes | Chunks) -> Opener:
    """A member can be read only once, so all but Parquet, which needs its end, are judged by their start."""

    def opener(options: ReadOptions) -> contextlib.AbstractContextManager[Input]:
        content: bytes | Chunks = head
        if options.kind.format == "parquet" and not isinstance(rest, bytes):
            content = itertools.chain([head], rest)
        return contextlib.nullcontext(open_member(archive, content, options))

    return opener


def _readings(found: Survey, is_complete: bool) -> tuple[Reading, ...]:
    """The largest group of training members excludes the others, so that it also takes those that were not seen."""
    groups: dict[str, tuple[Reading, list[str]]] = {}
    for name, readings in found.readings.items():
        for reading in readings:
            settings = reading.settings | ({"split": split} if (split := held_out_named_in(name)) else {})
            groups.setdefault(repr(settings), (Reading(settings, reading.texts), []))[1].append(name)
    ordered = sorted(groups.values(), key=lambda group: ("split" in group[0].settings, -len(group[1])))
    # Training members that were not seen are likely to be named as the held-out ones are.
    unseen = [name for name in map(as_train, found.readings) if name not in found.readings]
    if "split" in (first := ordered[0][0]).settings and not is_complete:
        ordered.insert(0, (Reading({key: value for key, value in first.settings.items() if key != "split"}), unseen))
    results = []
    for number, (reading, names) in enumerate(ordered):
        others = sorted({*found.readings, *found.left_out} - {*names})
        if number or "split" in reading.settings:
            chosen = {"members": cover(names, others + unseen, "", widely=True)} if others + unseen else {}
        else:
            chosen = {"exclude": cover(others, names, "")} if others else {}
        results.append(replace(reading, settings=reading.settings | chosen))
    return tuple(results)
