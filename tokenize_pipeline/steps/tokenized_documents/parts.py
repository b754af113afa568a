"""Making sure that parts are in the cache."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.compute.meter import Meter
from tokenize_pipeline.compute.workers import each_of
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import FAST_ENGINE, REFERENCE_ENGINE, SENTENCEPIECE_ENGINE, WORD_ENGINE
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.source_fields import field_names, fields_key, with_fields
from tokenize_pipeline.steps.tokenized_documents.checkpoints import Places, is_long
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart
from tokenize_pipeline.steps.tokenized_documents.part_writer import Target
from tokenize_pipeline.steps.tokenized_documents.worker import Job, PartResult, accept, encode_jobs
from tokenize_pipeline.store.keys import cached_path
from tokenize_pipeline.store.location import Location

# Bounds on what one pass over a file of mixed languages keeps open.
_MOST_TARGETS, _MOST_TOKENIZERS = 256, 16
_SLOWDOWNS = {FAST_ENGINE: 1, WORD_ENGINE: 8, SENTENCEPIECE_ENGINE: 10, REFERENCE_ENGINE: 20}
_LOOKUP_COST = 1 << 14  # Of reading a cached part's summary, in bytes of text to encode.

Results = dict[str, PartResult | PipelineError]
Read = TypeVar("Read")


def ensure_parts(run: Run, plans: dict[str, list[PlannedPart]], force: bool, progress: Progress) -> Results:
    """By key, each part's counts or error. Once a language has an error, its other parts are not started."""
    known: Results = {}
    others = []
    for planned in _distinct(plans):
        if not force and (found := run.project.parts.bundled.get(planned.key)) and found.summary:
            known[planned.key] = attempt(accept, planned.part, PartResult(False, found.summary), _skips_bad(run))
        else:
            others.append(planned)
    with run.project.scratch() as scratch:
        jobs = list(_jobs(run, others, force, scratch))
        advance = progress.start("Tokenizing", sum(job.new_bytes for job in jobs))
        return known | _run_jobs(run, plans, jobs, force, advance)


def _skips_bad(run: Run) -> bool:
    return run.config.on_bad_record == "skip"


def _run_jobs(
    run: Run, plans: dict[str, list[PlannedPart]], jobs: list[Job], force: bool, advance: Callable[[float], None]
) -> Results:
    total = sum(job.cost for job in jobs)
    share = total / run.workers.count if total > 1 << 20 else total
    # A job that is more than one worker's share starts first, and on all the cores.
    jobs.sort(key=lambda job: job.cost <= share)
    results: Results = {}
    failed: set[str] = set()
    meters: dict[Places, Meter] = {}  # Of the long parts that are under way.

    @functools.cache
    def users() -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for language, plan in plans.items():
            for planned in plan:
                found.setdefault(planned.key, set()).add(language)
        return found

    def tasks() -> Iterator[list[Job]]:
        for batch in batches(jobs, lambda job: job.cost):
            if failed:
                batch = [job for job in batch if any(users()[target.key] - failed for target in job.targets)]
            meters.update({job.checkpoints: Meter(job.checkpoints.meter) for job in batch if job.checkpoints})
            if batch:
                yield batch

    def look() -> None:
        if news := sum(meter.news() for meter in meters.values()):
            advance(news)

    cached = run.project.parts
    encode = functools.partial(encode_jobs, skip_bad=_skips_bad(run), force=force, bundles=cached.bundle_folder)
    for batch, answers in run.workers.map(encode, tasks(), total, lambda batch: batch[0].cost > share, look):
        for job, answer in zip(batch, each_of(answers), strict=False):
            for target, result in zip(job.targets, each_of(answer), strict=False):
                results[target.key] = result
                if isinstance(result, PipelineError):
                    failed |= users()[target.key]
                elif result.built:
                    cached.add(target.key, result.bundled)
                    run.journal.files_tokenized.add(job.part.file.slot)
        advance(sum(job.new_bytes - (meters.pop(job.checkpoints).seen if job.checkpoints else 0) for job in batch))
    return results


def read_repairing(
    run: Run, parts: list[PlannedPart], read: Callable[[list[PlannedPart]], list[Read | None]]
) -> list[Read]:
    """What `read` finds in each part. It gives None for a damaged one, which is then rebuilt and read again."""
    found = read(parts)
    if damaged := [planned for planned, result in zip(parts, found, strict=True) if result is None]:
        for result in ensure_parts(run, {"": damaged}, True, Progress()).values():
            if isinstance(result, PipelineError):
                raise result
        run.journal.note("Damaged or missing cache files were rebuilt from their sources.")
        repaired = iter(read(damaged))
        found = [next(repaired) if result is None else result for result in found]
    if any(result is None for result in found):
        raise PipelineError(f"Files in {run.project.cache} do not read back as written. Check the disk.")
    return [result for result in found if result is not None]


def _jobs(run: Run, parts: list[PlannedPart], force: bool, scratch: Location) -> Iterator[Job]:
    """The same reading also caches the fields that the source needs."""
    project, names_of = run.project, functools.cache(functools.partial(field_names, run.config))
    for some in _by_reading(parts):
        targets = [
            Target(
                one.key, one.language, one.encoder, project.parts.file(one.key), not force and one.key in project.parts
            )
            for one in some
        ]
        part, is_new = some[0].part, not all(target.is_listed for target in targets)
        cost = part.weight * _SLOWDOWNS[some[0].encoder.engine] if is_new else _LOOKUP_COST * len(some)
        job = Job(part, targets, cost, part.size * is_new)
        if names := names_of(part.file.source):
            fields = project.cache / cached_path("fields", fields_key(part, names))
            job = job._replace(part=with_fields(part, names), fields=fields)
        yield job._replace(checkpoints=Places(project.checkpoints, scratch / some[0].key)) if is_long(part) else job


def _by_reading(parts: list[PlannedPart]) -> list[list[PlannedPart]]:
    """A file of mixed languages is read once for all of them."""
    readings: list[list[PlannedPart]] = []
    latest: dict[tuple[int, str, int], tuple[list[PlannedPart], set[str]]] = {}
    for planned in parts:
        place = planned.part.file.source, planned.part.file.name, planned.part.start
        some, tokenizers = latest.get(place) or ([], set())
        tokenizers.add(planned.encoder.checksum)
        if not some or len(some) == _MOST_TARGETS or len(tokenizers) > _MOST_TOKENIZERS:
            some, _ = latest[place] = [], {planned.encoder.checksum}
            readings.append(some)
        some.append(planned)
    return readings


def _distinct(plans: dict[str, list[PlannedPart]]) -> Iterable[PlannedPart]:
    """Identical files are encoded once."""
    first: dict[str, PlannedPart] = {}
    for planned in itertools.chain.from_iterable(plans.values()):
        first.setdefault(planned.key, planned)
    return first.values()
