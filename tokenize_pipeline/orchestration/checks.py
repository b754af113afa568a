"""The steps' checks, as Dagster asset checks over all the languages of a run."""

from collections.abc import Iterator

import dagster as dg

from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.checks import CheckFailed
from tokenize_pipeline.steps.graph import Graph, Step
from tokenize_pipeline.steps.tokenized_documents.documents import decode_round_trip

_ONE_VOCABULARY = "one_vocabulary"


def check_specs(name: str, step: Step, key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    described = {check.__name__: check.__doc__ for check in step.checks}
    if name == PACKED_SHARDS:
        described[_ONE_VOCABULARY] = "The published languages that share a tokenizer have the same one."
    return [dg.AssetCheckSpec(check, asset=key, description=text) for check, text in described.items()]


def check_results(graph: Graph, name: str) -> Iterator[dg.AssetCheckResult]:
    outcomes, checks = graph.built[name], graph.steps[name].checks
    manifests = {language: found.value.manifest for language, found in outcomes.items() if checks and found.value}
    refused = {
        language: outcome.error
        for language, outcome in outcomes.items()
        if isinstance(outcome.error, CheckFailed) and outcome.failed_step == name
    }
    for check in checks if manifests or refused else ():
        problems = {language: problem for language, manifest in manifests.items() if (problem := check(manifest))}
        problems |= {language: error.problem for language, error in refused.items() if error.check == check.__name__}
        counts = {"languages_checked": len({*manifests, *problems})}
        if check is decode_round_trip:
            counts["documents_checked"] = sum(found.inspection.round_trips_checked for found in manifests.values())
        yield dg.AssetCheckResult(check_name=check.__name__, passed=not problems, metadata={**counts, **problems})
    if name == PACKED_SHARDS and manifests:
        users: dict[str, list[str]] = {}
        for language, member in DataSet(graph.run.project.output).snapshot.languages.items():
            users.setdefault("" if graph.run.config.tokenizer.per_language else member.vocabulary, []).append(language)
        shown = " against ".join(map(first_few, users.values())) if len(users) > 1 else "one"
        yield dg.AssetCheckResult(check_name=_ONE_VOCABULARY, passed=len(users) < 2, metadata={"vocabularies": shown})
