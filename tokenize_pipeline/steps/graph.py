"""The graph of steps. `status`, `run` and the Dagster assets all come from it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import (
    MIXED_SHARDS,
    PACKED_SHARDS,
    RAW_CORPUS,
    SAMPLED_CORPUS,
    TOKENIZED_DOCUMENTS,
    TRAINED_TOKENIZER,
)
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.steps.checks import Check
from tokenize_pipeline.steps.estimate import check_disk
from tokenize_pipeline.steps.mixed_shards import step as mixed
from tokenize_pipeline.steps.mixed_shards.checks import MIXTURE_CHECKS
from tokenize_pipeline.steps.opening import open_run
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes
from tokenize_pipeline.steps.packed_shards import step as packed
from tokenize_pipeline.steps.packed_shards.checks import VERSION_CHECKS
from tokenize_pipeline.steps.packed_shards.commit import data_set_changes
from tokenize_pipeline.steps.raw_corpus import step as raw
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.run import Run, TooMuchToRead
from tokenize_pipeline.steps.sampled_corpus import step as sampled
from tokenize_pipeline.steps.tokenized_documents import step as tokenized
from tokenize_pipeline.steps.tokenized_documents.documents import DOCUMENTS_CHECKS
from tokenize_pipeline.steps.trained_tokenizer import step as trained


@dataclass(frozen=True)
class Step:
    description: str
    inputs: tuple[str, ...]
    # Given the run, the languages for which no input has failed, and the outcomes of each input.
    plan: Callable[..., Outcomes[Any]]
    # Given the run, the planned outcomes that have no error, and again the inputs.
    build: Callable[..., Outcomes[Any]]
    checks: Sequence[Check[Any]] = ()
    is_shared: bool = False  # It makes one result for all languages, so its asset has no partitions.
    needs_all: bool = False  # Its inputs also have the plans of the languages that the run does not build.
    commits: tuple[str, ...] = ()  # Steps whose versions it publishes with its own, if the run has them.


_STEPS = {
    RAW_CORPUS: Step("Each language's input files, with a digest of each.", (), raw.plan, raw.build),
    SAMPLED_CORPUS: Step(
        "The training text that the tokenizer learns from.", (RAW_CORPUS,), sampled.plan, sampled.build
    ),
    TRAINED_TOKENIZER: Step(
        "The tokenizer, trained on the sample or loaded.", (SAMPLED_CORPUS,), trained.plan, trained.build
    ),
    TOKENIZED_DOCUMENTS: Step(
        "The ids of every document, cached for each input file.",
        (RAW_CORPUS, TRAINED_TOKENIZER),
        tokenized.plan,
        tokenized.build,
        DOCUMENTS_CHECKS,
    ),
    MIXED_SHARDS: Step(
        "Each mixture: a token budget, filled from the sources by weight, shuffled and packed.",
        (TOKENIZED_DOCUMENTS,),
        mixed.plan,
        mixed.build,
        MIXTURE_CHECKS,
        is_shared=True,
        needs_all=True,
    ),
    PACKED_SHARDS: Step(
        "Shuffled, packed shards, published for training.",
        (TOKENIZED_DOCUMENTS,),
        packed.plan,
        packed.build,
        VERSION_CHECKS,
        commits=(MIXED_SHARDS,),
    ),
}


def steps_of(config: Config) -> dict[str, Step]:
    """In the order in which they are built. A tokenizer that is only loaded needs no sample."""
    optional = {
        SAMPLED_CORPUS: config.tokenizer.needs_sample,
        MIXED_SHARDS: bool(config.mixtures),
        PACKED_SHARDS: config.output.per_language,
    }
    names = [name for name in _STEPS if optional.get(name, True)]
    steps = {
        name: dataclasses.replace(_STEPS[name], inputs=tuple(n for n in _STEPS[name].inputs if n in names))
        for name in names
    }
    steps[TRAINED_TOKENIZER] = dataclasses.replace(
        steps[TRAINED_TOKENIZER], is_shared=not config.tokenizer.per_language
    )
    return steps


def upstream_of(steps: dict[str, Step], name: str) -> list[str]:
    """All the steps that one needs, in the order in which they are built."""
    needed = {other for parent in steps[name].inputs for other in (parent, *upstream_of(steps, parent))}
    return [other for other in steps if other in needed]


class Graph:
    """The steps of one run, with the outcomes so far. A step is planned once, and again if one before it was built."""

    def __init__(self, run: Run) -> None:
        self.run, self.steps = run, steps_of(run.config)
        self.built: dict[str, Outcomes[Any]] = {}
        self._planned: dict[str, Outcomes[Any]] = {}
        self._fits_disk = False

    def plan(self, name: str, read_limit: float = float("inf")) -> Outcomes[Any]:
        """For each language of the run. It may hash files, and builds nothing."""
        return self._chosen(self._plan(name, dataclasses.replace(self.run, read_limit=read_limit)))

    def of_languages(self, languages: list[str]) -> "Graph":
        return Graph(dataclasses.replace(self.run, languages=languages))

    def is_up_to_date(self, read_limit: float = float("inf")) -> bool:
        """With more than `read_limit` bytes to read before it can tell, the answer is no."""
        try:
            plans = [self.plan(name, read_limit) for name in self.run.request.steps]
        except TooMuchToRead:
            return False
        is_stale = any(outcome.causes or outcome.error for plan in plans for outcome in plan.values())
        return not is_stale and not self.data_set_changes()

    def data_set_changes(self) -> list[str]:
        """What a commit would change beside the versions of the run's languages."""
        return data_set_changes(self.run) if self.run.request.publishes else []

    def prepare(self, name: str) -> Outcomes[Any]:
        """Builds what a step needs upstream. Returns its plan, which is then exact."""
        for parent in self.steps[name].inputs:
            self._build(parent, False)
        return self.plan(name)

    def build(self, name: str) -> Outcomes[Any]:
        """Also builds what it needs upstream, so any selection of steps works. Only this step is forced."""
        self._build(name, name in self.run.request.force)
        return self.built[name]

    def _build(self, name: str, force: bool) -> None:
        if name in self.built:
            return
        step = self.steps[name]
        for parent in step.inputs:
            self._build(parent, False)
        for other in set(step.commits) & set(self.run.request.steps):
            self.build(other)
        run = dataclasses.replace(self.run, force=force)
        if force:
            self._planned.pop(name, None)
        planned = self._plan(name, run)
        ready = {language: outcome for language, outcome in self._chosen(planned).items() if not outcome.error}
        inputs = [self._planned[parent] for parent in step.inputs]
        outcomes = planned | (
            _at_step(name, list(ready), attempt(self._make, name, run, ready, inputs)) if ready else {}
        )
        if any(outcome.causes or outcomes[language].error for language, outcome in ready.items()):
            earlier = list(itertools.takewhile(name.__ne__, self.steps))
            self._planned = {other: found for other, found in self._planned.items() if other in earlier}
        self._planned[name], self.built[name] = outcomes, self._chosen(outcomes)

    def _make(self, name: str, run: Run, ready: Outcomes[Any], inputs: list[Outcomes[Any]]) -> Outcomes[Any]:
        if name != RAW_CORPUS and not self._fits_disk and any(outcome.causes for outcome in ready.values()):
            check_disk(run, lambda: {step: self.plan(step) for step in (RAW_CORPUS, name, *run.request.steps)})
            self._fits_disk = True
        return self.steps[name].build(run, ready, *inputs)

    def _plan(self, name: str, run: Run) -> Outcomes[Any]:
        if name not in self._planned:
            step = self.steps[name]
            inputs = [self._plan(parent, dataclasses.replace(run, force=False)) for parent in step.inputs]
            failed: Outcomes[Any] = {
                language: Outcome(error=found[language].error, failed_step=found[language].failed_step)
                for found in reversed(inputs)
                for language in run.languages
                if found[language].error
            }
            languages = [language for language in run.languages if language not in failed]
            if step.needs_all and (rest := [other for other in run.roster.expected if other not in run.languages]):
                inputs = [
                    own | self._plan_others(parent, run, rest) for parent, own in zip(step.inputs, inputs, strict=True)
                ]
            self._planned[name] = _at_step(name, languages, attempt(step.plan, run, languages, *inputs)) | failed
        return self._planned[name]

    def _plan_others(self, name: str, run: Run, languages: list[str]) -> Outcomes[Any]:
        others = self.of_languages(languages)
        for step, outcomes in self._planned.items():  # What this run has built for all, they need not plan.
            if self.steps[step].is_shared and (shared := next((one for one in outcomes.values() if one.built), None)):
                others._planned[step] = dict.fromkeys(languages, shared)
        return others.plan(name, run.read_limit)

    def _chosen(self, outcomes: Outcomes[Any]) -> Outcomes[Any]:
        """A shared tokenizer also needs the files of languages that were not asked for."""
        return {language: outcomes[language] for language in self.run.languages}


@contextlib.contextmanager
def open_graph(
    config: Config, request: Request, progress: Progress | None = None, lock: bool = True
) -> Iterator[Graph]:
    """Without `lock`, it is only for planning."""
    with open_run(config, request, progress or Progress(), lock) as run:
        yield Graph(run)


def _at_step(name: str, languages: list[str], result: Outcomes[Any] | PipelineError) -> Outcomes[Any]:
    if isinstance(result, PipelineError):
        result = dict.fromkeys(languages, Outcome(error=result))
    return {key: dataclasses.replace(one, failed_step=name) if one.error else one for key, one in result.items()}
