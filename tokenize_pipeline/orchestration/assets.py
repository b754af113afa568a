"""The five assets. Each calls its stage, and reports what came of it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from dagster._core.types.dagster_type import resolve_dagster_type

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import describe_source
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.orchestration import events
from tokenize_pipeline.orchestration.checks import check_results, check_specs
from tokenize_pipeline.orchestration.metadata import describe
from tokenize_pipeline.orchestration.session import Session
from tokenize_pipeline.stages.context import Outcomes, describe_errors
from tokenize_pipeline.stages.settings import settings_by_asset
from tokenize_pipeline.store.keys import make_key

_INPUTS = {
    RAW_CORPUS: (),
    SAMPLED_CORPUS: (RAW_CORPUS,),
    TRAINED_TOKENIZER: (SAMPLED_CORPUS,),
    TOKENIZED_DOCUMENTS: (RAW_CORPUS, TRAINED_TOKENIZER),
    PACKED_SHARDS: (TOKENIZED_DOCUMENTS,),
}
_DESCRIPTIONS = {
    RAW_CORPUS: "Each language's input files, with a digest of each.",
    SAMPLED_CORPUS: "The training text that the tokenizer learns from.",
    TRAINED_TOKENIZER: "The tokenizer, trained on the sample or loaded.",
    TOKENIZED_DOCUMENTS: "The ids of every document, cached for each input file.",
    PACKED_SHARDS: "Shuffled, packed shards, published for training.",
}


def code_version(config: Config, asset: str, languages: list[str]) -> str:
    """The UI sees a change of settings only through this."""
    settings: list[Any] = [settings_by_asset(config)[asset]]
    if asset == RAW_CORPUS:
        settings.append([describe_source(source) for source in config.sources])
    if asset == SAMPLED_CORPUS and not config.tokenizer.per_language:
        settings.append(languages)
    return make_key(asset, settings=settings)[:16]


def build_asset(
    name: str,
    config: Config,
    keys: dict[str, dg.AssetKey],
    partitions: dg.PartitionsDefinition,
    languages: list[str],
    resource: str,
) -> dg.AssetsDefinition:
    shared = name == TRAINED_TOKENIZER and not config.tokenizer.per_language

    @dg.asset(
        key=keys[name],
        description=_DESCRIPTIONS[name],
        deps=[keys[parent] for parent in _INPUTS[name] if parent in keys],
        partitions_def=None if shared else partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        code_version=code_version(config, name, languages),
        check_specs=check_specs(name, keys[name]),
        group_name=resource,
        required_resource_keys={resource},
        dagster_type=resolve_dagster_type(dg.Nothing),  # The artifacts are in our store, not an I/O manager's.
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _materialize(context, getattr(context.resources, resource), name, shared)

    return asset


def _materialize(context: dg.AssetExecutionContext, session: Session, name: str, shared: bool) -> Iterator[Any]:
    build = attempt(session.open, context, name)
    if isinstance(build, PipelineError):
        raise dg.Failure(str(build), allow_retries=False)
    outcomes, tags = build.asset(name), events.provenance(context)
    # A backfill would give up on a shared tokenizer, and so on every language, if one of its inputs failed.
    carries_errors = name in (RAW_CORPUS, SAMPLED_CORPUS) and session.last_asset not in (None, name)
    for language, outcome in list(outcomes.items())[: 1 if shared else None]:
        if carries_errors or not outcome.error:
            metadata = describe(name, language, build.done, str(build.context.project.cache))
            yield events.materialization(
                context.asset_key, None if shared else language, outcome.key or "failed", tags, metadata
            )
    yield from check_results(name, build)
    is_last = name == build.context.request.assets[-1]
    if is_last:
        session.held.close()  # Assets of the user's that follow in the same run need no lock of ours.
    if not carries_errors:
        _raise_errors(context, outcomes, stop=is_last or all(outcome.error for outcome in outcomes.values()))
    yield events.silent_output()


def _raise_errors(context: dg.AssetExecutionContext, outcomes: Outcomes, stop: bool) -> None:
    """A step that raises stops every language, so only the last one does."""
    if errors := {language: outcome.error for language, outcome in outcomes.items() if outcome.error}:
        if stop:
            raise dg.Failure(describe_errors(errors), {"failed_languages": ", ".join(errors)}, allow_retries=False)
        context.log.error(describe_errors(errors))
