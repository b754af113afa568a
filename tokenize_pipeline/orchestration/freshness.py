"""Keeping the asset graph true between runs: what is out of date and why, and what is current though it is red."""

from typing import Any

import dagster as dg

from tokenize_pipeline.config import Config
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.checks import UP_TO_DATE, evaluate_checks, up_to_date
from tokenize_pipeline.orchestration.failures import Failure, Failures
from tokenize_pipeline.orchestration.history import History
from tokenize_pipeline.orchestration.internals.databases import batched
from tokenize_pipeline.orchestration.survey import is_stale, open_survey, plan_quickly
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import describe
from tokenize_pipeline.steps.outcomes import Outcomes, languages_by_text


def refresh(catalog: Catalog, config: Config, instance: dg.DagsterInstance) -> str:
    """Writes only the events that change what the graph shows. Returns a summary."""
    with open_survey(config) as graph:
        project, languages, failures = graph.run.project, graph.run.languages, Failures(graph)
        plans, history = plan_quickly(graph, languages), History(catalog, instance, project)
        stale = [language for language in languages if is_stale(plans, language)]
        failed = {language: failure for language in stale if (failure := failures.standing(language, plans))}
        for step in (step for step in catalog.steps if step in plans):
            current = {name: one for name, one in plans[step].items() if one.value and not (one.causes or one.error)}
            # A stale language's files may be changing, and its next run reports them.
            red = history.unanswered(step) if stale else set()
            due = {
                name: one for name, one in current.items() if name not in stale or catalog.partition(step, name) in red
            }
            with batched(instance):
                for event in history.missing(step, due):
                    instance.report_runless_asset_event(event)
            for result in evaluate_checks(catalog, step, current, project):
                if not internals.shown_check(instance, result.asset_check_key):  # As after a run that never got here.
                    internals.report_check(instance, result)
            # A shared result is current whatever becomes of one language's files.
            plan = current if catalog.steps[step].is_shared and current else plans[step]
            reasons, is_error = _reasons(step, plan, failed)
            if step == graph.run.request.steps[-1] and (changes := graph.data_set_changes()):
                reasons["the data set"] = "; ".join(changes)
            # A graph that is zoomed out shows no warning, so an output that is out of date would be green.
            is_output = not any(step in other.inputs for other in catalog.steps.values())
            is_error |= is_output and bool(reasons) and history.knows(step)
            _show(instance, up_to_date(catalog.keys[step], reasons, is_error))
    return f"Out of date: {first_few(stale)}." if stale else "All languages are up to date."


def report_error(catalog: Catalog, instance: dg.DagsterInstance, error: str) -> None:
    """For one that would stop any run, as a mistake in the config does."""
    for key in catalog.keys.values():
        _show(instance, up_to_date(key, {"error": error}, is_error=True))


def _reasons(step: str, plan: Outcomes[Any], failed: dict[str, Failure]) -> tuple[dict[str, str], bool]:
    texts, is_error = {}, False
    for language, outcome in plan.items():
        failure = failed.get(language)
        if error := outcome.error or (failure and failure.step == step and failure.message):
            is_own = outcome.failed_step in (None, step)
            texts[language] = str(error) if is_own else f"it fails at {outcome.failed_step}"
            is_error |= is_own
        elif outcome.causes:
            texts[language] = describe(outcome.causes)
    return {first_few(names): text for text, names in languages_by_text(texts).items()}, is_error


def _show(instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation) -> None:
    shown = internals.shown_check(instance, dg.AssetCheckKey(result.asset_key, UP_TO_DATE))
    if shown is None or (shown.metadata, shown.severity) != (result.metadata, result.severity):
        internals.report_check(instance, result)
