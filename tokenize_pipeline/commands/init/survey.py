"""What each file below a path holds. A few files of each kind are looked into, and they speak for the rest."""

import contextlib
from collections import Counter, defaultdict

from tokenize_pipeline.commands.init.archives import probe_archive
from tokenize_pipeline.commands.init.evidence import Unclear
from tokenize_pipeline.commands.init.probe import Verdict, probe
from tokenize_pipeline.commands.init.weighing import (
    Survey,
    ending_of,
    is_about_data,
    is_archive,
    leftovers_among,
    shape_of,
    spread,
    verdict_on_fault,
    weigh,
)
from tokenize_pipeline.corpus.files import Part, ReadOptions, SourceFile, kind_of
from tokenize_pipeline.corpus.matching import Match
from tokenize_pipeline.corpus.readers.base import Input, open_part
from tokenize_pipeline.corpus.streams import Unreadable

# By whether the files are local.
_MOST_PROBES = {True: 600, False: 40}
_MOST_ARCHIVES = 8


def survey(matches: list[Match], wanted_field: str | None) -> Survey:
    left_out: dict[str, str] = {}
    verdicts: dict[str, Verdict] = {}
    by_name = {match.name: match for match in matches}
    leftovers = leftovers_among(list(by_name))
    for name in _chosen_for_probing([match for match in matches if match.name not in leftovers]):
        try:
            verdicts[name] = _probe_file(by_name[name], wanted_field, left_out)
        except (Unclear, Unreadable) as error:
            verdicts[name] = verdict_on_fault(name, str(by_name[name].location), error, len(matches) > 1)
    verdicts = spread(verdicts, [name for name in by_name if name not in leftovers]) | leftovers
    found = weigh(verdicts, {match.name: match.entry.size for match in matches})
    return Survey(found.readings, left_out | found.left_out)


def _chosen_for_probing(matches: list[Match]) -> list[str]:
    """All of a few files. Of many, the largest and some others of each shape of name, in each folder in turn."""
    if not matches:
        return []
    shapes: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        shapes[shape_of(match.name)].append(match)
    turns: Counter[tuple[str, str]] = Counter()
    ranks: dict[str, tuple[int, int]] = {}
    for shape, files in shapes.items():
        kind = (shape.rpartition("/")[0], ending_of(shape))
        turns[kind] += 1
        largest = max(files, key=lambda match: match.entry.size)
        for number, match in enumerate([largest, *files[:: -(-len(files) // 20)]]):
            is_marked = is_about_data(match.name.rpartition("/")[2])
            ranks.setdefault(match.name, (number, 1 if is_marked else turns[kind]))
    names = sorted(ranks, key=lambda name: ranks[name])
    # Each suffix at least once, whatever the limit.
    first_of_each = {ending_of(name): name for name in reversed(names)}
    archives = [name for name in names if is_archive(name)][_MOST_ARCHIVES:]
    return sorted({*names[: _MOST_PROBES[matches[0].location.is_local]]} - {*archives} | {*first_of_each.values()})


def _probe_file(match: Match, wanted_field: str | None, left_out: dict[str, str]) -> Verdict:
    def opener(options: ReadOptions) -> contextlib.AbstractContextManager[Input]:
        file = SourceFile(match.location, 0, match.name, match.entry, options, None, None)
        return open_part(Part(file, 0, match.entry.size), [])

    if not is_archive(match.name):
        return probe(match.name, opener, wanted_field)
    with opener(ReadOptions(kind_of(match.name))) as archive:
        verdict, members_left_out = probe_archive(archive, match, wanted_field)
    left_out |= {f"{match.name}/{name}": reason for name, reason in members_left_out.items()}
    return verdict
