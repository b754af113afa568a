"""The steps' checks as Dagster asset checks, and the check that says what is out of date."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.checks import CheckFailed
from tokenize_pipeline.steps.mixed_shards.step import Mixtures
from tokenize_pipeline.steps.outcomes import Outcomes
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.tokenized_documents.documents import decode_round_trip

UP_TO_DATE = "up_to_date"
_ONE_VOCABULARY = "one_vocabulary"
_MOST_NAMED = 30


def check_specs(catalog: Catalog, step: str) -> list[dg.AssetCheckSpec]:
    described = {UP_TO_DATE: "A run would build nothing for this asset. Otherwise, the result says why it would."}
    described |= {check.__name__: check.__doc__ or "" for check in catalog.steps[step].checks}
    if step == PACKED_SHARDS:
        described[_ONE_VOCABULARY] = "The published languages that share a tokenizer have the same one."
    return [dg.AssetCheckSpec(check, asset=catalog.keys[step], description=text) for check, text in described.items()]


def up_to_date(key: dg.AssetKey, reasons: Mapping[str, str], is_error: bool = False) -> dg.AssetCheckEvaluation:
    """Each reason is under the languages that it concerns. It is metadata, since a description would be Markdown."""
    shown = dict(list(reasons.items())[:_MOST_NAMED])
    if rest := len(reasons) - len(shown):
        shown[f"{rest:,} more"] = "`tokenize-pipeline status` lists them all."
    severity = dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckEvaluation(key, UP_TO_DATE, not reasons, shown, severity=severity)


def evaluate_checks(
    catalog: Catalog, step: str, outcomes: Outcomes[Any], project: Project
) -> Iterator[dg.AssetCheckEvaluation]:
    """All but `up_to_date`."""
    key, checks = catalog.keys[step], catalog.steps[step].checks
    manifests: dict[str, Any] = {}
    for language, value in ((language, found.value) for language, found in outcomes.items() if checks and found.value):
        manifests |= value.manifests if isinstance(value, Mixtures) else {language: value.manifest}
    refused = {
        language: outcome.error
        for language, outcome in outcomes.items()
        if isinstance(outcome.error, CheckFailed) and outcome.failed_step == step
    }
    for check in checks if manifests or refused else ():
        problems = {language: problem for language, manifest in manifests.items() if (problem := check(manifest))}
        problems |= {language: error.problem for language, error in refused.items() if error.check == check.__name__}
        shown: dict[str, Any] = {"languages": first_few(sorted({*manifests, *problems}), _MOST_NAMED)}
        if check is decode_round_trip:
            shown["documents_checked"] = sum(found.inspection.round_trips_checked for found in manifests.values())
        yield dg.AssetCheckEvaluation(key, check.__name__, not problems, shown | problems)
    if step == PACKED_SHARDS and manifests:
        users: dict[str, list[str]] = {}
        for language, member in DataSet(project.output).snapshot.languages.items():
            users.setdefault("" if project.config.tokenizer.per_language else member.vocabulary, []).append(language)
        shown = {"vocabularies": " against ".join(map(first_few, users.values())) if len(users) > 1 else "one"}
        yield dg.AssetCheckEvaluation(key, _ONE_VOCABULARY, len(users) < 2, shown)
