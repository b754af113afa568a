"""How much work and disk a plan needs."""

import contextlib
import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAIN
from tokenize_pipeline.packing.budget import divide_budget
from tokenize_pipeline.publishing.manifest import Stratum, VersionManifest
from tokenize_pipeline.publishing.plans import planned_strata
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.steps.mixed_shards.mixture import Sources
from tokenize_pipeline.steps.outcomes import Outcomes
from tokenize_pipeline.steps.packed_shards.version import repacked_share
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.store.location import Location

# Until a language has been built once. It errs high: English prose takes about half of this.
_TOKENS_PER_BYTE = 0.45
_SCRATCH_TOKENS_PER_DOCUMENT = 64


@dataclass(frozen=True)
class Estimate:
    files_to_tokenize: int
    cache_bytes: int
    output_bytes: int
    cache_free_bytes: int | None
    output_free_bytes: int | None


def estimate(run: Run, plans: dict[str, Outcomes[Any]]) -> Estimate:
    """`plans` has the planned outcomes of each step."""
    config, project = run.config, run.project
    cache = output = sample = scratch = 0.0
    files: set[str] = set()
    width = 2
    for language in run.languages:
        outcomes = {step: plan[language] for step, plan in plans.items()}
        stale = {step for step, outcome in outcomes.items() if outcome.causes and not outcome.built}
        if not stale or any(outcome.error for outcome in outcomes.values()):
            continue
        raw: RawCorpus = outcomes[RAW_CORPUS].known
        documents: Documents | None = outcomes[TOKENIZED_DOCUMENTS].value if TOKENIZED_DOCUMENTS in outcomes else None
        sizes = {file.slot: file.entry.size * file.expansion / len(file.languages) for file in raw.files}
        total, before = sum(sizes.values()), run.published.manifest(language)
        tokens_per_byte = before.counts.tokens / before.counts.bytes if before else _TOKENS_PER_BYTE
        vocab_size = documents.encoder.largest_id + 1 if documents else config.tokenizer.training.vocab_size
        width = 4 if isinstance(vocab_size, int) and vocab_size > 2**16 else 2
        stored = 4 if config.has_chat else width  # With the mask.
        sample += total * config.sample.rate * (SAMPLED_CORPUS in stale)
        if TOKENIZED_DOCUMENTS in stale:
            uncached = [one for one in documents.parts if one.key not in project.parts] if documents else None
            missing = set(sizes) if uncached is None else {one.part.file.slot for one in uncached}
            files |= missing
            cache += sum(sizes[slot] for slot in missing) * tokens_per_byte * stored
        if PACKED_SHARDS in stale and not (outcomes[PACKED_SHARDS].value and outcomes[PACKED_SHARDS].known.manifest):
            total *= repacked_share(run, documents) if documents else 1
            # Short documents move through scratch files, with their columns. It is freed after each language.
            scratch = max(scratch, total * tokens_per_byte * stored * _scratch_share(before))
            overlap = config.packing.sequence_length / (config.packing.stride or config.packing.sequence_length)
            for format in get_formats(config.output.formats):
                token_bytes = format.text_bytes_per_token or width
                token_bytes += (4 if format.holds_rows else 1) * config.has_chat
                output += total * tokens_per_byte * token_bytes * (overlap if format.holds_rows else 1)
    if mixed := next((one.value for one in plans.get(MIXED_SHARDS, {}).values() if one.value and not one.built), None):
        for name in (
            name for name, one in mixed.by_name.items() if one.causes and not (one.value and one.value.manifest)
        ):
            tokens = sum(stratum.taken for stratum in estimated_strata(run, name))
            output += tokens * sum(
                format.text_bytes_per_token or width for format in get_formats(config.output.formats)
            )
    cache += scratch + min(sample, config.sample.max_bytes or sample)
    return Estimate(len(files), int(cache), int(output), _free(project.cache), _free(project.output))


def estimated_strata(run: Run, name: str) -> list[Stratum]:
    """A mixture's plan from the sizes of its files, for as long as they are not tokenized."""
    mixture, labels, available = run.config.mixtures[name], run.config.source_names, []
    for component, languages in zip(
        mixture.components, Sources.of(run.config, run.listing).strata_of(mixture), strict=True
    ):
        sizes = {}
        for language in languages:
            files = [f for f in run.listing.files.get(language, ()) if labels[f.source] == component.source]
            size = sum(f.entry.size * f.expansion / len(f.languages) for f in files if f.split in (None, TRAIN))
            before = run.published.manifest(language)
            sizes[language] = math.ceil(
                size * (before.counts.tokens / before.counts.bytes if before else _TOKENS_PER_BYTE)
            )
        available.append(sizes)
    # An estimate refuses nothing. It shows the largest budget that would fit.
    for wanted in (mixture, mixture.model_copy(update={"tokens": None})):
        with contextlib.suppress(PipelineError):
            return planned_strata(mixture, available, divide_budget(name, wanted, available))
    return []


def check_disk(run: Run, plan: Callable[[], dict[str, Outcomes[Any]]]) -> None:
    """Refuse a run whose estimate does not fit."""
    cache, output = run.project.cache, run.project.output
    if not run.config.compute.check_disk or not (cache.is_local or output.is_local):
        return
    found = estimate(run, plan())
    is_one_disk = cache.is_local and output.is_local and _nearest(cache).stat().st_dev == _nearest(output).stat().st_dev
    for place, needed, free in [
        (output, found.output_bytes + found.cache_bytes * is_one_disk, found.output_free_bytes),
        (cache, found.cache_bytes, found.cache_free_bytes),
    ]:
        if free is not None and needed > free:
            raise PipelineError(
                f"There is not enough room on the disk of {place}: this run needs about {human_bytes(needed)}, and "
                f"{human_bytes(free)} is free. Use `gc --old-versions`, or move `cache` or `output.path`. The estimate "
                "errs high, so to try anyway, add `--set compute.check_disk=false`."
            )


def _scratch_share(before: VersionManifest | None) -> float:
    """Of the ids' size."""
    return 1 + _SCRATCH_TOKENS_PER_DOCUMENT * before.counts.documents / max(1, before.counts.tokens) if before else 1


def _nearest(place: Location) -> Path:
    path = Path(place.url)
    return next(folder for folder in [path, *path.parents] if folder.exists())


def _free(place: Location) -> int | None:
    return shutil.disk_usage(_nearest(place)).free if place.is_local else None
