"""An asset for each step of the graph. It builds the step, and reports what came of it."""

from collections.abc import Iterator
from typing import Any, cast

import dagster as dg

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import describe_source
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import RAW_CORPUS, SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.checks import check_results, check_specs
from tokenize_pipeline.orchestration.metadata import data_version, describe
from tokenize_pipeline.orchestration.session import Session
from tokenize_pipeline.steps.graph import Step
from tokenize_pipeline.steps.outcomes import by_language
from tokenize_pipeline.steps.settings import settings_by_step
from tokenize_pipeline.store.keys import make_key


def code_version(config: Config, name: str, languages: list[str]) -> str:
    """The UI sees a change of settings only through this."""
    settings: list[Any] = [settings_by_step(config)[name]]
    if name == RAW_CORPUS:
        settings.append([describe_source(source) for source in config.sources])
    if name == SAMPLED_CORPUS and not config.tokenizer.per_language:
        settings.append(languages)
    return make_key(name, settings=settings)[:16]


def build_asset(
    name: str,
    step: Step,
    config: Config,
    keys: dict[str, dg.AssetKey],
    partitions: dg.PartitionsDefinition,
    languages: list[str],
    resource: str,
) -> dg.AssetsDefinition:
    shared = name == TRAINED_TOKENIZER and not config.tokenizer.per_language

    @dg.asset(
        key=keys[name],
        description=step.description,
        deps=[keys[parent] for parent in step.inputs],
        partitions_def=None if shared else partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        code_version=code_version(config, name, languages),
        check_specs=check_specs(name, step, keys[name]),
        group_name=resource,
        required_resource_keys={resource},
        dagster_type=cast(dg.DagsterType, dg.Nothing),  # The results are in our store, not an I/O manager's.
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _materialize(context, getattr(context.resources, resource), name, shared)

    return asset


def _materialize(context: dg.AssetExecutionContext, session: Session, name: str, shared: bool) -> Iterator[Any]:
    graph = attempt(session.open, context)
    if isinstance(graph, PipelineError):
        raise dg.Failure(str(graph), allow_retries=False)
    outcomes, tags = graph.build(name), internals.provenance(context)
    # A backfill would give up on a shared tokenizer, and so on every language, if one of its inputs failed.
    carries_errors = name in (RAW_CORPUS, SAMPLED_CORPUS) and session.last_of_backfill not in (None, name)
    reported = [language for language, outcome in outcomes.items() if carries_errors or not outcome.error]
    for language in reported[: 1 if shared else None]:
        own = tags | {internals.DATA_VERSION_TAG: data_version(graph, name, language)}
        metadata = describe(graph, name, language)
        yield dg.AssetMaterialization(context.asset_key, None, metadata, None if shared else language, own)
    yield from check_results(graph, name)
    is_last = name == graph.run.request.steps[-1]
    if is_last:
        session.held.close()  # Assets of the user's that follow in the same run need no lock of ours.
    errors = {language: outcome.error for language, outcome in outcomes.items() if outcome.error}
    if errors and not carries_errors:
        message = "\n".join(by_language(errors))
        if is_last or len(errors) == len(outcomes):  # A step that raises stops every language.
            raise dg.Failure(message, {"failed_languages": ", ".join(errors)}, allow_retries=False)
        context.log.error(message)
    yield internals.silent_output()
