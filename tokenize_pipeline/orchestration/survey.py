"""What a run would build now, as far as a tick has the time to find out."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.models import Compute
from tokenize_pipeline.names import SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.steps.causes import Causes, FileChange, Reason
from tokenize_pipeline.steps.graph import Graph, open_graph, steps_of
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.run import TooMuchToRead
from tokenize_pipeline.store.digests import DigestMemory

Plans = dict[str, Outcomes[Any]]  # By step.

# Dagster gives a tick a minute. With more than this to read, the run finds out what changed.
_MOST_READ_BYTES = 500 * 10**6


@contextlib.contextmanager
def open_survey(config: Config) -> Iterator[Graph]:
    config = config.model_copy(update={"compute": Compute()})  # A tick starts no cluster.
    with open_graph(config, Request(tuple(steps_of(config))), lock=False) as graph:
        yield graph


def plan_quickly(whole: Graph, languages: list[str]) -> Plans:
    """Where there is too much to read, a language counts as stale for the files that have no digest yet."""
    with contextlib.suppress(TooMuchToRead):
        return _plan(whole, languages)
    memory, files = DigestMemory(whole.run.project.remembered("digests")), whole.run.listing.files
    unread: dict[str, Causes] = {
        language: tuple(
            FileChange(file.name, "is new or was written to")
            for file in files.get(language, ())
            if not memory.recall(file.slot, file.location, file.entry)
        )
        for language in languages
    }
    plans: Plans = {step: {} for step in whole.steps}
    with contextlib.suppress(TooMuchToRead):
        plans = _plan(whole, [language for language in languages if not unread[language]])
    return {
        step: {name: plan.get(name) or _assume(whole, step, name, unread[name]) for name in languages}
        for step, plan in plans.items()
    }


def is_stale(plans: Plans, language: str) -> bool:
    return any(plan[language].causes or plan[language].error for plan in plans.values())


def _plan(whole: Graph, languages: list[str]) -> Plans:
    graph = whole.of_languages(languages)
    return {step: graph.plan(step, _MOST_READ_BYTES) if languages else {} for step in graph.steps}


def _assume(graph: Graph, step: str, language: str, unread: Causes) -> Outcome[Any]:
    decision = graph.run.decisions[graph.run.group_of(language)]
    training = decision.causes if decision.is_new else ()
    if step in (SAMPLED_CORPUS, TRAINED_TOKENIZER):
        return Outcome(causes=training)
    return Outcome(causes=training or unread or (Reason.HELD_OUT_CHANGED,))
