"""Each language's last failure, so that the graph can name it and a tick need not repeat it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.names import SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.steps.graph import Graph
from tokenize_pipeline.steps.outcomes import Outcomes
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.manifests import read_manifest, write_manifest


@dataclass(frozen=True)
class Failure:
    step: str
    message: str
    is_bad_data: bool
    inputs: str  # A signature of the files and settings that it failed on.


@dataclass(frozen=True)
class _Failures:
    languages: dict[str, Failure]


class Failures:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._place = graph, graph.run.project.remembered("failures")
        self._known = (read_manifest(_Failures, self._place) or _Failures({})).languages
        self._files: dict[str, str] = {}

    def record(self, step: str, outcomes: Outcomes[Any]) -> None:
        known = {
            language: failure
            for language, failure in self._known.items()
            if failure.step != step or language not in outcomes
        }
        for language, outcome in outcomes.items():
            if outcome.error and outcome.failed_step == step:
                is_bad_data = isinstance(outcome.error, BadData)
                known[language] = Failure(step, str(outcome.error), is_bad_data, self.signature(step, language))
        if known != self._known:
            self._known = write_manifest(self._place, _Failures(known)).languages

    def standing(self, language: str, plans: dict[str, Outcomes[Any]]) -> Failure | None:
        """The last failure, if a run would try the same work on the same inputs."""
        failure = self._known.get(language)
        if failure is None or failure.step not in plans:
            return None
        planned = plans[failure.step][language]
        if planned.error:  # A guard, which needs no run to tell that it still holds.
            return dataclasses.replace(failure, is_bad_data=True) if str(planned.error) == failure.message else None
        return failure if planned.causes and failure.inputs == self.signature(failure.step, language) else None

    def signature(self, step: str, language: str) -> str:
        """It stays the same until the settings change, or the files from which the step builds the language."""
        run = self._graph.run
        decision, languages = run.decisions[run.group_of(language)], [language]
        if step in (SAMPLED_CORPUS, TRAINED_TOKENIZER):
            languages = decision.languages
        elif self._graph.steps[step].is_shared:
            languages = run.roster.expected
        for name in set(languages) - set(self._files):
            files = run.listing.files.get(name, ())
            self._files[name] = hash_value([(file.slot, file.entry.stamp or file.entry.size) for file in files])
        inputs = [self._files[name] for name in languages]
        return hash_value([inputs, run.settings, run.config.languages, decision.settings_key])
