"""Checking cached parts before they are packed. A damaged one is rebuilt."""

import itertools

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.survey import Survey, survey_part, survey_parts
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart
from tokenize_pipeline.steps.tokenized_documents.parts import read_repairing
from tokenize_pipeline.store.bundles import are_intact
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartSummary, StoredPart


def survey(run: Run, parts: list[PlannedPart], check_ids: bool) -> list[Survey]:
    def work(planned: PlannedPart) -> int:
        return planned.weight // (16 if check_ids else 256) + 512

    def read(some: list[PlannedPart]) -> list[Survey | None]:
        cached = run.project.parts
        alone = [one for one in some if one.key not in cached.bundled]
        tasks = (([cached[one.key] for one in batch], check_ids, sizes.BUCKET_COST) for batch in batches(alone, work))
        surveys = itertools.chain.from_iterable(run.workers.all(survey_parts, tasks, sum(map(work, alone))))
        found = dict(zip([one.key for one in alone], surveys, strict=True))
        found |= _survey_bundled(run, {one.key: cached[one.key] for one in some if one.key not in found})
        return [found[one.key] for one in some]

    return read_repairing(run, parts, read)


def _survey_bundled(run: Run, parts: dict[str, StoredPart]) -> dict[str, Survey | None]:
    """The driver has their summaries, so the workers only compare checksums."""
    by_file: dict[Location, list[tuple[str, StoredPart, PartSummary]]] = {}
    for key, part in parts.items():
        assert part.summary
        by_file.setdefault(part.file, []).append((key, part, part.summary))
    tasks = [
        (file, [(part.start, summary.body.bytes, summary.body.xxh3_128) for _, part, summary in members])
        for file, members in by_file.items()
    ]
    work = sum(size // 16 + 128 for _, members in tasks for _, size, _ in members)
    return {
        key: survey_part(part, summary, sizes.BUCKET_COST) if is_intact else None
        for members, answers in zip(by_file.values(), run.workers.all(are_intact, tasks, work), strict=True)
        for (key, part, summary), is_intact in zip(members, answers, strict=True)
    }
