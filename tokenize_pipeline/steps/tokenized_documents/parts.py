"""Making sure that parts are in the cache."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import FAST_ENGINE, REFERENCE_ENGINE, SENTENCEPIECE_ENGINE, WORD_ENGINE
from tokenize_pipeline.steps.project import cached_path
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.source_fields import field_names, fields_key, with_fields
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart
from tokenize_pipeline.steps.tokenized_documents.worker import Job, PartResult, Target, encode_job

# Bounds on what one pass over a file of mixed languages keeps open.
_MOST_TARGETS, _MOST_TOKENIZERS = 256, 16
_SLOWDOWNS = {FAST_ENGINE: 1, WORD_ENGINE: 8, SENTENCEPIECE_ENGINE: 10, REFERENCE_ENGINE: 20}

Results = dict[str, PartResult | PipelineError]
Read = TypeVar("Read")


def ensure_parts(
    run: Run, plans: dict[str, list[PlannedPart]], force: bool, advance: Callable[[float], None]
) -> Results:
    """By key, each part's counts or error. Once a language has an error, its other parts are not started."""
    users: dict[str, set[str]] = {}
    for language, plan in plans.items():
        for planned in plan:
            users.setdefault(planned.key, set()).add(language)
    jobs = [_job(run, some) for some in _by_reading(plans)]
    total = sum(map(_cost, jobs))
    share = total / run.workers.count if total > 1 << 20 else total
    # A job that is more than one worker's share starts first, and on all the cores.
    jobs.sort(key=lambda job: _cost(job) <= share)
    results: Results = {}
    failed: set[str] = set()

    def tasks() -> Iterator[list[Job]]:
        for batch in batches(jobs, _cost):
            if wanted := [job for job in batch if any(users[target.place.name] - failed for target in job.targets)]:
                yield wanted

    encode = functools.partial(encode_job, skip_bad=run.config.on_bad_record == "skip", force=force)
    for job, answer in run.workers.map_batches(encode, tasks(), total, lambda batch: _cost(batch[0]) > share):
        for number, target in enumerate(job.targets):
            result = results[target.place.name] = answer[number] if isinstance(answer, list) else answer
            if isinstance(result, PipelineError):
                failed |= users[target.place.name]
            elif result.built:
                run.journal.files_tokenized.add(job.part.file.slot)
        advance(job.part.size)
    return results


def read_repairing(
    run: Run, parts: list[PlannedPart], read: Callable[[list[PlannedPart]], list[Read | None]]
) -> list[Read]:
    """What `read` finds in each part. It gives None for a damaged one, which is then rebuilt and read again."""
    found = read(parts)
    if damaged := [planned for planned, result in zip(parts, found, strict=True) if result is None]:
        for result in ensure_parts(run, {"": damaged}, True, lambda _: None).values():
            if isinstance(result, PipelineError):
                raise result
        run.journal.note("Damaged or missing cache files were rebuilt from their sources.")
        repaired = iter(read(damaged))
        found = [next(repaired) if result is None else result for result in found]
    if any(result is None for result in found):
        raise PipelineError(f"Files in {run.project.cache} do not read back as written. Check the disk.")
    return [result for result in found if result is not None]


def distinct_bytes(plans: dict[str, list[PlannedPart]]) -> int:
    return sum(some[0].part.size for some in _by_reading(plans))


def _job(run: Run, some: list[PlannedPart]) -> Job:
    """The same reading also caches the fields that the source needs."""
    part, targets = some[0].part, [Target(one.language, one.encoder, run.project.part(one.key)) for one in some]
    if not (names := field_names(run.config, part.file.source)):
        return Job(part, targets)
    return Job(with_fields(part, names), targets, run.project.cache / cached_path("fields", fields_key(part, names)))


def _cost(job: Job) -> int:
    return job.part.weight * _SLOWDOWNS[job.targets[0].encoder.engine]


def _by_reading(plans: dict[str, list[PlannedPart]]) -> list[list[PlannedPart]]:
    """Identical files are encoded once, and a file of mixed languages is read once for all of them."""
    readings: list[list[PlannedPart]] = []
    latest: dict[tuple[str, int], list[PlannedPart]] = {}
    seen = set()
    for planned in (planned for plan in plans.values() for planned in plan):
        if planned.key in seen:
            continue
        seen.add(planned.key)
        place = planned.part.file.slot, planned.part.start
        some = latest.get(place, [])
        if (
            not some
            or len(some) == _MOST_TARGETS
            or len({planned.encoder, *(o.encoder for o in some)}) > _MOST_TOKENIZERS
        ):
            some = latest[place] = []
            readings.append(some)
        some.append(planned)
    return readings
