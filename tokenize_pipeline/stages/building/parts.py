"""Making sure that parts are in the cache."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import FAST_ENGINE, REFERENCE_ENGINE, WORD_ENGINE
from tokenize_pipeline.stages.batching import batches
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.tokenized_documents import encoding_identity
from tokenize_pipeline.stages.trained_tokenizer import engine_for
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.manifests import Manifest
from tokenize_pipeline.work.encoding import Job, PartResult, Target, encode_job
from tokenize_pipeline.work.tokenizers import EncoderSpec

# Bounds on what one pass over a file of mixed languages keeps open.
_MOST_TARGETS, _MOST_TOKENIZERS = 256, 16
_SLOWDOWNS = {FAST_ENGINE: 1, WORD_ENGINE: 8, REFERENCE_ENGINE: 20}

Results = dict[str, PartResult | PipelineError]


class PlannedPart(NamedTuple):
    key: str
    part: Part
    target: Target
    file_number: int


def encoder_spec(context: Context, record: Manifest) -> EncoderSpec:
    return EncoderSpec(
        context.project.tokenizers / record["key"] / "tokenizer.json",
        record["files"]["tokenizer.json"]["xxh3_128"],
        engine_for(context, record)[0],
        context.config.tokenizer.parse_special_tokens,
        record["largest_id"],
    )


def plan_parts(context: Context, language: str, record: Manifest) -> list[PlannedPart]:
    """A part's key holds the file's digest and never its path, so a rename costs nothing."""
    identity, spec = encoding_identity(context, record), encoder_spec(context, record)
    planned = []
    for number, file in enumerate(context.files[language]):
        position = file.languages.index(language)
        for part in file.parts():
            content = [file.digest, part.start, part.end, position]
            key = make_key("part", content=content, reader=file.options.key, tokenizer=identity)
            planned.append(PlannedPart(key, part, Target(position, spec, context.project.part(key)), number))
    return planned


def ensure_parts(
    context: Context, plans: dict[str, list[PlannedPart]], force: bool, advance: Callable[[float], None]
) -> Results:
    """By key, each part's counts or error. Once a language has an error, its other parts are not started."""
    users: dict[str, set[str]] = {}
    for language, plan in plans.items():
        for planned in plan:
            users.setdefault(planned.key, set()).add(language)
    jobs = _jobs(plans)
    total = sum(map(_cost, jobs))
    share = total / context.workers.count if total > 1 << 20 else total
    # A job that is more than one worker's share starts first, and on all the cores.
    jobs.sort(key=lambda job: _cost(job) <= share)
    results: Results = {}
    failed: set[str] = set()

    def tasks() -> Iterator[list[Job]]:
        for batch in batches(jobs, _cost):
            if wanted := [job for job in batch if any(users[target.place.name] - failed for target in job.targets)]:
                yield wanted

    encode = functools.partial(encode_job, skip_bad=context.config.on_bad_record == "skip", force=force)
    for job, answer in context.workers.map_batches(encode, tasks(), total, lambda batch: _cost(batch[0]) > share):
        for number, target in enumerate(job.targets):
            result = results[target.place.name] = answer[number] if isinstance(answer, list) else answer
            if isinstance(result, PipelineError):
                failed |= users[target.place.name]
            elif result.built:
                context.tokenized_files.add(job.part.file.slot)
        advance(job.part.size)
        context.work["files_tokenized"] = len(context.tokenized_files)
    return results


def repair_parts(context: Context, damaged: list[PlannedPart]) -> None:
    results = ensure_parts(context, {"": damaged}, True, lambda _: None)
    for result in results.values():
        if isinstance(result, PipelineError):
            raise result
    context.note("Damaged or missing cache files were rebuilt from their sources.")


def distinct_bytes(plans: dict[str, list[PlannedPart]]) -> int:
    return sum(job.part.size for job in _jobs(plans))


def _cost(job: Job) -> int:
    return job.part.weight * _SLOWDOWNS[job.targets[0].encoder.engine]


def _jobs(plans: dict[str, list[PlannedPart]]) -> list[Job]:
    """Identical files are encoded once, and a file of mixed languages is read once for all of them."""
    jobs: list[Job] = []
    open_jobs: dict[tuple[str, int], Job] = {}
    seen = set()
    for key, part, target, _ in (planned for plan in plans.values() for planned in plan):
        if key in seen:
            continue
        seen.add(key)
        job = open_jobs.get((part.file.slot, part.start))
        encoders = {target.encoder, *(other.encoder for other in job.targets)} if job else ()
        if job is None or len(job.targets) == _MOST_TARGETS or len(encoders) > _MOST_TOKENIZERS:
            job = open_jobs[part.file.slot, part.start] = Job(part, [])
            jobs.append(job)
        job.targets.append(target)
    return jobs
