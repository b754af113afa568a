"""Drawing a sample for the languages that share a tokenizer.

The corpus is read once, with bounds that are guessed from what has been read so far. Only parts for which a guess
turns out too low are read again, and the sample does not depend on the guesses.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus import sampling
from tokenize_pipeline.corpus.documents import SKIP_ADVICE
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.corpus.sampling import Draw
from tokenize_pipeline.errors import BadData, PipelineError, attempt
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.quantities import first_few, human_bytes
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts
from tokenize_pipeline.store.tokenizer_folders import SampleFacts

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Sample

# Reading is this much quicker than encoding.
_READING_SPEEDUP = 4
GUESS_MARGIN = 1.4

Histograms = dict[str, np.ndarray]


def draw_sample(
    run: Run, raw: list[RawCorpus], held_out: Location | None, splits_at_underscores: bool, target: Location
) -> tuple[SampleFacts, FileFacts]:
    config, languages = run.config, [corpus.language for corpus in raw]
    files = {file.slot: file for corpus in raw for file in corpus.files}.values()
    parts = [part for file in files if not file.options.traits.holds_ids for part in file.parts()]
    seed, rate, skip_bad = config.sample.seed, config.sample.rate, config.on_bad_record == "skip"
    rules = sampling.Rules(config.splits, seed, rate, skip_bad, held_out, splits_at_underscores)
    census = _Census(config.sample, languages, parts)
    with run.project.scratch() as scratch:
        guesses = (
            Draw(batch, rules, census.guessed_bounds(), scratch / f"{number:09d}")
            for number, batch in enumerate(batches(parts, lambda part: part.weight))
        )
        draws = []
        for draw, histograms in _read(run, guesses, parts):
            census.add(draw.parts, histograms)
            draws.append(draw)
        budgets, bounds = census.budgets_and_bounds()
        if again := [draw._replace(bounds=bounds) for draw in draws if _fell_short(draw, bounds)]:
            list(_read(run, again, [part for draw in again for part in draw.parts]))
        candidates = sorted((draw.target for draw in draws), key=str)
        task = sampling.Assembly(candidates, budgets, bounds, target, run.project.drawn_sets)
        [(sample, file)] = run.workers.all(sampling.assemble, [task], _work(parts))
        if not sample.bytes:
            advice = _why_empty(run, draws, parts)
            raise BadData(f"There is no text in {first_few(languages)} to train a tokenizer on. {advice}")
    shown = ", ".join(f"{name} {facts.bytes / sample.bytes:.1%}" for name, facts in sample.languages.items())
    run.journal.note(f"Sampled {human_bytes(sample.bytes)}: {shown}.")
    return sample, file


class _Census:
    """How much training text each language has at each priority."""

    def __init__(self, settings: "Sample", languages: list[str], parts: list[Part]) -> None:
        self._settings = settings
        self._histograms: Histograms = {language: np.zeros(1) for language in languages}
        self._weights, self._weights_read = _training_weights(parts), Counter[str]()

    def add(self, parts: list[Part], histograms: Histograms) -> None:
        self._weights_read += _training_weights(parts)
        for language in self._histograms.keys() & histograms.keys():
            self._histograms[language] = self._histograms[language] + histograms[language]

    def guessed_bounds(self) -> dict[str, float]:
        rate, sizes = self._settings.rate, {}
        for language, histogram in self._histograms.items():
            read = self._weights_read[language]
            sizes[language] = max(1, int(self._weights[language] * (histogram.sum() / read if read else rate)))
        budgets = self._budgets(sizes)
        return {language: GUESS_MARGIN * rate * budgets[language] / size for language, size in sizes.items()}

    def budgets_and_bounds(self) -> tuple[dict[str, int], dict[str, float]]:
        """Exact, once all is read."""
        budgets = self._budgets({language: int(found.sum()) for language, found in self._histograms.items()})
        bounds = {name: sampling.priority_bound(found, budgets[name]) for name, found in self._histograms.items()}
        return budgets, {language: min(bound, self._settings.rate) for language, bound in bounds.items()}

    def _budgets(self, sizes: dict[str, int]) -> dict[str, int]:
        limit = self._settings.max_bytes
        fits = limit is None or sum(sizes.values()) <= limit
        budgets = sizes if fits else sampling.share_budget(sizes, limit or 0, self._settings.temperature)
        weights = self._settings.weights
        return sampling.weigh_budgets(budgets, weights, sizes, limit or float("inf")) if weights else budgets


def _training_weights(parts: list[Part]) -> Counter[str]:
    weights: Counter[str] = Counter()
    for part in parts:
        for language in part.file.languages if part.file.split in (None, TRAIN) else ():
            weights[language] += part.size * part.file.expansion
    return weights


def _fell_short(draw: Draw, bounds: dict[str, float]) -> bool:
    languages = {language for part in draw.parts for language in part.file.languages}
    return any(draw.bounds[language] < bounds[language] for language in languages & bounds.keys())


def _work(parts: list[Part]) -> float:
    return sum(part.weight for part in parts) / _READING_SPEEDUP


def _read(run: Run, draws: Iterable[Draw], parts: list[Part]) -> Iterator[tuple[Draw, Histograms]]:
    advance = run.journal.start("Sampling", sum(part.size for part in parts))
    for draw, histograms in run.workers.map(sampling.draw_candidates, draws, _work(parts)):
        if isinstance(histograms, PipelineError):
            raise histograms
        advance(sum(part.size for part in draw.parts))
        yield draw, histograms


def _why_empty(run: Run, draws: list[Draw], parts: list[Part]) -> str:
    strict = [draw._replace(rules=dataclasses.replace(draw.rules, skip_bad=False)) for draw in draws]
    if isinstance(error := attempt(lambda: list(_read(run, strict, parts))), PipelineError):
        return str(error).removesuffix(SKIP_ADVICE)  # All was skipped, and the first bad record says why.
    return "Text that is also in a held-out split is never used. Check `text_field`, `splits` and `sample.rate`."
