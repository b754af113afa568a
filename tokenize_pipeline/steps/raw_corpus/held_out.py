"""The hashes of the held-out texts that a training file could also hold.

They are cached for each part, merged for each language, and merged again for all. None depends on a tokenizer.
"""

from collections.abc import Iterable

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.corpus.files import Part, SourceFile
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.steps.project import PartList
from tokenize_pipeline.steps.raw_corpus.digests import Digests, with_digests
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.hash_sets import is_whole, merge_sets
from tokenize_pipeline.store.keys import hash_value, make_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import write_manifest


def held_out_files(listing: Listing, splits: dict[str, float]) -> dict[str, list[SourceFile]]:
    """A text that its hash holds out is held out in every file, but for one that is all training text."""
    by_hash = bool(splits) and any(file.split == TRAIN for files in listing.files.values() for file in files)
    found = {
        language: [file for file in files if (file.split != TRAIN if file.split else by_hash)]
        for language, files in listing.files.items()
    }
    return {language: files for language, files in found.items() if files}


def part_keys(files: list[SourceFile], splits: dict[str, float]) -> dict[str, Part]:
    return {
        make_key("held_out", content=[file.digest, *part[1:]], reader=file.options.key, splits=rule): part
        for file in files
        for rule in [None if file.split else splits]
        for part in file.parts()
    }


def union_key(keys: Iterable[str]) -> str:
    """Empty if there are none."""
    distinct = sorted(set(filter(None, keys)))
    return hash_value(distinct) if len(distinct) > 1 else "".join(distinct)


def ensure_held_out(run: Run, files: dict[str, list[SourceFile]], digests: Digests) -> dict[str, str | PipelineError]:
    """For each language, the key of its set."""
    project, splits = run.project, run.config.splits
    digested = {language: attempt(with_digests, listed, digests) for language, listed in files.items()}
    parts = {name: part_keys(found, splits) for name, found in digested.items() if isinstance(found, list)}
    stale = [name for name in parts if run.force or not is_whole(project.held_out_file(union_key(parts[name])))]
    errors = _read_parts(run, {key: part for name in stale for key, part in parts[name].items()}) if stale else {}
    results: dict[str, str | PipelineError] = {n: e for n, e in digested.items() if isinstance(e, PipelineError)}
    for language, keys in parts.items():
        results[language] = next((errors[key] for key in keys if key in errors), union_key(keys))
        if language in stale and isinstance(results[language], str):
            ensure_union(run, keys)
            write_manifest(project.manifest("lists", union_key(keys)), PartList(list(keys)))
    return results


def ensure_union(run: Run, keys: Iterable[str]) -> Location | None:
    """The file that holds all of some sets, or None if there are none."""
    members = set(filter(None, keys))
    if not members:
        return None
    place = run.project.held_out_file(union_key(members))
    if not is_whole(place):
        run.workers.all(merge_sets, [(list(map(run.project.held_out_file, members)), place)], 0)
    return place


def _read_parts(run: Run, parts: dict[str, Part]) -> dict[str, PipelineError]:
    from tokenize_pipeline.steps.raw_corpus.worker import HeldOutTask, hash_held_out

    places = {key: run.project.held_out_file(key) for key in parts}
    total = sum(part.size for key, part in parts.items() if run.force or not places[key].exists())
    run.may_read(total)
    advance = run.journal.start("Reading held-out text", sum(part.size for part in parts.values()))
    tasks = [HeldOutTask(key, part, run.config.splits, places[key], run.force) for key, part in parts.items()]
    errors = {}
    for task, error in run.workers.map_batches(hash_held_out, batches(tasks, lambda t: t.part.weight), total / 4):
        advance(task.part.size)
        if error:
            errors[task.key] = error
    return errors
