"""The table of a version's matches with held-out text."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.corpus.splits import is_held_out
from tokenize_pipeline.filters.contamination import Match
from tokenize_pipeline.formats.tables import TableWriter
from tokenize_pipeline.publishing.manifest import CONTAMINATION
from tokenize_pipeline.quantities import counted
from tokenize_pipeline.steps.masks.decontaminate import ensure_matches, matched_texts, read_matches, words_file
from tokenize_pipeline.steps.packed_shards.sources import Inputs
from tokenize_pipeline.steps.packed_shards.survey import survey
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.arrays import strings_to_arrow
from tokenize_pipeline.store.hash_sets import is_among
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartSummary, StoredPart, document_chunks
from tokenize_pipeline.store.sink import FileFacts

_COLUMNS = ("language", "file", "record", *Match._fields[1:])


class _Listed(NamedTuple):
    language: str
    file: str
    split: str | None
    lines_before: int
    part: StoredPart
    summary: PartSummary
    matches: Location


def write_contamination(run: Run, inputs: Inputs, folder: Location) -> dict[str, FileFacts]:
    """Nothing is written if no language of the inputs has a match."""
    searches = {one.search.key: one.search for _, parts in inputs for one in parts if one.search}
    findings = {key: ensure_matches(run, search) for key, search in searches.items()}
    for key, found in findings.items():
        what = "left out" if searches[key].against.settings.action == "drop" else "kept, as `action` is report"
        if found.texts:
            run.journal.note(
                f"{searches[key].language}: {counted(found.texts, 'training text')} with words of a held-out "
                f"document: {what}. See {CONTAMINATION}."
            )
        if found.common_runs:
            run.journal.note(
                f"{searches[key].language}: {counted(found.common_runs, 'held-out run')} of words ignored, for being "
                f"in more than {searches[key].against.settings.common} training texts (`decontaminate.common`)."
            )
    inputs = [(file, parts) for file, parts in inputs if (own := parts[0].search) and findings[own.key].digest]
    surveys, listed = iter(survey(run, [one for _, parts in inputs for one in parts], check_ids=False)), []
    for file, parts in inputs:
        lines = 0
        for one, (summary, _) in zip(parts, surveys, strict=False):
            assert one.search
            places = run.project.parts[one.key], summary, words_file(run, one.search.key)
            listed.append(_Listed(one.search.language, file.name, file.split, lines, *places))
            lines += summary.lines
    task = listed, run.config.splits, folder / CONTAMINATION
    return {CONTAMINATION: run.workers.all(_write, [task], 0)[0]} if listed else {}


def _write(task: tuple[list[_Listed], dict[str, float], Location]) -> FileFacts:
    listed, splits, target = task
    by_text: dict[int, list[Match]] = {}
    loaded = None
    with TableWriter(target) as writer:
        writer.write(_columns([]))
        for one in listed:
            if one.matches != loaded:
                loaded, by_text = one.matches, {}
                for match in read_matches(one.matches):
                    by_text.setdefault(match.text, []).append(match)
            for table in document_chunks(one.part, one.summary):
                is_matched = is_among(table["hash"][:, 0], matched_texts(one.matches))
                table = table[is_matched & ~is_held_out(table["hash"], one.split, splits)]
                rows = (
                    (one.language, one.file, one.lines_before + record, *match[1:])
                    for record, text in zip(table["record"].tolist(), table["hash"][:, 0].tolist(), strict=True)
                    for match in by_text[text]
                )
                writer.write(_columns(rows))
    return writer.facts


def _columns(rows: Iterable[tuple[object, ...]]) -> dict[str, object]:
    columns = list(zip(*rows, strict=True)) or [()] * len(_COLUMNS)
    return {
        name: np.array(values, np.int64) if name.endswith("record") else strings_to_arrow(list(map(str.encode, values)))
        for name, values in zip(_COLUMNS, columns, strict=True)
    }
