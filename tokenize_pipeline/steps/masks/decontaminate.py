"""Searching a language for held-out runs of words, on the workers. Only what is not cached is read."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.filters import contamination
from tokenize_pipeline.filters.contamination import Match
from tokenize_pipeline.filters.masks import write_mask
from tokenize_pipeline.quantities import counted
from tokenize_pipeline.steps.masks.matches import Findings, cached_findings
from tokenize_pipeline.steps.masks.where import make_masks
from tokenize_pipeline.steps.raw_corpus.search import Against, Search
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart
from tokenize_pipeline.store.hash_sets import is_among
from tokenize_pipeline.store.keys import cached_path, checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import write_manifest
from tokenize_pipeline.store.parts import StoredPart, document_chunks, read_checked
from tokenize_pipeline.store.sealed import is_whole, read_sealed, write_sealed


def ensure_matches(run: Run, search: Search) -> Findings:
    against, settings, target = search.against, search.against.settings, words_file(run, search.key)
    if (found := cached_findings(run, search.key)) and is_whole(target):
        return found
    runs = _ensure_runs(run, against)
    advance = run.journal.start("Decontaminating", sum(part.size for _, part in search.parts))
    find_hits = functools.partial(_hits, against.splits, runs, settings.words, settings.common)
    _for_parts(run, find_hits, search.parts, lambda part, _: advance(part.size))
    task = functools.partial(
        contamination.find_matches,
        [words_file(run, key) for key, _ in search.parts],
        [part.file.languages.index(search.language) for _, part in search.parts],
        [(part.file.name, words_file(run, key), not part.start) for key, part in against.parts],
        settings.words,
        settings.common,
    )
    [found] = run.workers.all(_matches, [(task, target)], _weight(against.parts))
    return write_manifest(run.project.manifest("matches", search.key), found)


def contamination_masks(run: Run, search: Search, parts: Sequence[PlannedPart]) -> list[str] | None:
    """For each part, the path of a mask that is 1 where the text has a match. None if no text is to be dropped."""
    if search.against.settings.action != "drop" or not ensure_matches(run, search).digest:
        return None
    paths = {one.key: cached_path("masks", search.mask_key(one.key)) for one in parts}
    matches = words_file(run, search.key)
    make_masks(
        run, parts, _masks, lambda one: (run.project.parts[one.key], matches, run.project.cache / paths[one.key])
    )
    return [paths[one.key] for one in parts]


def words_file(run: Run, key: str) -> Location:
    return run.project.cache / cached_path("words", key)


def read_matches(place: Location) -> list[Match]:
    return msgspec.msgpack.decode(read_sealed(place), type=list[Match])


@functools.lru_cache(maxsize=1)
def matched_texts(place: Location) -> np.ndarray:
    return np.unique(np.array([match.text for match in read_matches(place)], np.uint64))


def _ensure_runs(run: Run, against: Against) -> Location:
    total = 0

    def add(_: Part, size: int) -> None:
        nonlocal total
        contamination.check_size(total := total + size)

    _for_parts(run, functools.partial(_passages, against.splits, against.drawn_splits), against.parts, add)
    place, words = words_file(run, against.runs_key), against.settings.words
    if not is_whole(place):
        passages = [words_file(run, key) for key in dict(against.parts)]
        task = functools.partial(contamination.write_runs, words=words, target=place)
        if short := run.workers.all(task, [passages], total)[0]:
            run.journal.note(
                f"`decontaminate` cannot search for {counted(short, 'held-out document')} of fewer than {words} words. "
                "Exact copies are still left out. To find more, lower `decontaminate.words`."
            )
    return place


def _for_parts(
    run: Run, function: Callable[[tuple[Part, Location]], Any], parts: list[tuple[str, Part]], done: Callable[..., None]
) -> None:
    tasks = batches([(part, words_file(run, key)) for key, part in dict(parts).items()], lambda task: task[0].weight)
    for (part, _), result in run.workers.map_batches(function, tasks, _weight(parts)):
        if isinstance(result, PipelineError):
            raise result
        done(part, result)


def _weight(parts: list[tuple[str, Part]]) -> int:
    return sum(part.weight for _, part in parts)


def _passages(splits: dict[str, float], wanted: list[str], task: tuple[Part, Location]) -> int:
    if not is_whole(task[1]):
        contamination.write_passages(task[0], splits, wanted, task[1])
    return contamination.read_passages(task[1]).bytes


def _hits(splits: dict[str, float], runs: Location, words: int, common: int, task: tuple[Part, Location]) -> None:
    if not is_whole(task[1]):
        contamination.write_hits(task[0], splits, runs, words, common, task[1])


def _matches(task: tuple[Callable[[], tuple[list[Match], int]], Location]) -> Findings:
    matches, common_runs = task[0]()
    write_sealed(task[1], content := msgspec.msgpack.encode(matches))
    return Findings(checksum(content) if matches else "", len({match.text for match in matches}), common_runs)


def _masks(tasks: list[tuple[StoredPart, Location, Location]]) -> list[bool | None]:
    return list(map(_mask, tasks))


def _mask(task: tuple[StoredPart, Location, Location]) -> bool | None:
    part, matches, target = task
    if not is_whole(target):
        if (summary := read_checked(part, check_ids=False)) is None:
            return None
        texts = matched_texts(matches)
        write_mask(target, (is_among(table["hash"][:, 0], texts) for table in document_chunks(part, summary)))
    return True
