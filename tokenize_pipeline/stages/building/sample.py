"""Drawing a sample for the languages that share a tokenizer."""

import dataclasses
from collections import defaultdict

import numpy as np

from tokenize_pipeline.corpus import sampling
from tokenize_pipeline.corpus.documents import SKIP_ADVICE
from tokenize_pipeline.corpus.files import TOKEN_ARRAYS, Part
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.quantities import first_few, human_bytes
from tokenize_pipeline.stages.batching import batches
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.store.manifests import Manifest, write_manifest

# Reading is this much quicker than encoding.
_READING_SPEEDUP = 4


def draw_sample(context: Context, languages: list[str], key: str) -> Manifest:
    config = context.config
    files = {file.slot: file for language in languages for file in context.files[language]}.values()
    parts = [part for file in files if file.options.kind.format not in TOKEN_ARRAYS for part in file.parts()]
    tasks = list(batches(parts, lambda part: part.weight))
    work = sum(part.weight for part in parts) / _READING_SPEEDUP
    rules = sampling.Rules(config.splits, config.sample.seed, config.sample.rate, config.on_bad_record == "skip")
    budgets: dict[str, int | None] = dict.fromkeys(languages)
    bounds = dict.fromkeys(languages, 1.0)
    if config.sample.max_bytes and not _surely_fits(parts, config.sample.max_bytes):
        histograms = _survey(context, tasks, rules, work)
        sizes = {language: int(histograms[language].sum()) for language in languages}
        shares = sampling.share_budget(sizes, config.sample.max_bytes, config.sample.temperature)
        budgets |= shares
        bounds = {language: sampling.priority_bound(histograms[language], shares[language]) for language in languages}
    with context.project.scratch() as scratch:
        advance = context.progress.start("Sampling", sum(part.size for part in parts))
        draws = [(batch, rules, bounds, scratch / f"{number:09d}") for number, batch in enumerate(tasks)]
        candidates = []
        for (batch, _, _, place), found in context.workers.map(sampling.draw_candidates, draws, work):
            if isinstance(found, PipelineError):
                raise found
            candidates += [place] * found
            advance(sum(part.size for part in batch))
        task = sorted(candidates, key=str), budgets, context.project.sample_file(key)
        [sample] = context.workers.all(sampling.assemble, [task], work)
    total = sum(language["bytes"] for language in sample["languages"].values())
    if not total:
        strict = attempt(_survey, context, tasks, dataclasses.replace(rules, skip_bad=False), work)
        advice = "Text that is also in a held-out split is never used. Check `text_field`, `splits` and `sample.rate`."
        if isinstance(strict, PipelineError):  # All was skipped, and the first bad record says why.
            advice = str(strict).removesuffix(SKIP_ADVICE)
        raise PipelineError(f"There is no text in {first_few(languages)} to train a tokenizer on. {advice}")
    shown = ", ".join(f"{name} {facts['bytes'] / total:.1%}" for name, facts in sample["languages"].items())
    context.note(f"Sampled {human_bytes(total)}: {shown}.")
    return write_manifest(context.project.record("samples", key), {"key": key, **sample})


def _surely_fits(parts: list[Part], max_bytes: int) -> bool:
    """Plain UTF-8 holds no more text than bytes, so a small corpus needs no survey."""
    plain = all(
        part.file.expansion == 1 and part.file.options.encoding == "utf-8" and part.file.options.kind.format != "arrow"
        for part in parts
    )
    return plain and sum(part.size for part in parts) <= max_bytes


def _survey(context: Context, tasks: list[list[Part]], rules: sampling.Rules, work: float) -> dict[str, np.ndarray]:
    advance = context.progress.start("Measuring", sum(part.size for batch in tasks for part in batch))
    histograms: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(1))
    for (batch, _), found in context.workers.map(sampling.survey, ((batch, rules) for batch in tasks), work):
        if isinstance(found, PipelineError):
            raise found
        for language, histogram in found.items():
            histograms[language] = histograms[language] + histogram
        advance(sum(part.size for part in batch))
    return histograms
