"""`run`, for Python and the command line."""

import time
from dataclasses import dataclass, field
from typing import Any

from tokenize_pipeline.commands.gc import find_garbage
from tokenize_pipeline.commands.requests import ConfigLike, Names, make_config, make_request
from tokenize_pipeline.compute.workers import IN_PROCESS_BYTES
from tokenize_pipeline.errors import PipelineError, explain
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.names import (
    MIXED_SHARDS,
    MIXTURES,
    PACKED_SHARDS,
    SAMPLED_CORPUS,
    TOKENIZED_DOCUMENTS,
    TRAINED_TOKENIZER,
)
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.description import describe_data_set, describe_mixtures
from tokenize_pipeline.publishing.guards import input_bytes
from tokenize_pipeline.publishing.plans import plan_rows
from tokenize_pipeline.publishing.snapshots import DataSet, member_name
from tokenize_pipeline.steps.graph import Graph, open_graph
from tokenize_pipeline.steps.metrics import metrics
from tokenize_pipeline.steps.mixed_shards.step import Mixtures
from tokenize_pipeline.steps.outcomes import by_language
from tokenize_pipeline.steps.run import Run

# To learn that nothing changed, a run reads up to this much before it starts Dagster.
_QUICK_PLAN_BYTES = 64 << 20


@dataclass
class RunResult:
    languages: dict[str, dict[str, Any]]  # The output, cached or not.
    work: dict[str, int]  # What this run did.
    errors: dict[str, str]
    notes: list[str]
    seconds: float
    dagster_run_id: str | None = None  # None if nothing was stale.
    snapshot: str | None = None  # The one that is current after the run.
    mixtures: dict[str, dict[str, Any]] = field(default_factory=dict)
    unused_cache_bytes: int | None = None
    old_version_bytes: int | None = None
    published: list[PublishedData] = field(default_factory=list, repr=False)  # Languages of other runs too.

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "published"}


class RunFailed(PipelineError):
    """Some languages failed. The others are published, and `result` describes them."""

    def __init__(self, result: RunResult) -> None:
        super().__init__("\n".join(by_language(result.errors)))
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return RunFailed, (self.result,)


def run(
    config: ConfigLike = None,
    *,
    languages: Names = None,
    until: str | None = None,
    force: Names = None,
    keep_tokenizer: bool = False,
    retrain: bool = False,
    allow_shrink: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Build whatever is stale, through Dagster. With nothing stale, Dagster is not even imported."""
    started, config = time.monotonic(), make_config(config, workers)
    request = make_request(config, languages, until, force, keep_tokenizer, retrain, allow_shrink)
    try:
        with open_graph(config, request, progress) as graph:
            run_id = None
            if not request.force and graph.is_up_to_date(_QUICK_PLAN_BYTES):
                for step in request.steps:
                    graph.build(step)
            else:
                _warm_workers(graph.run)
                from tokenize_pipeline.orchestration.execute import materialize

                run_id = materialize(graph)
            result = summarize(graph, run_id)
    except OSError as error:
        raise explain(error) from None
    result.seconds = round(time.monotonic() - started, 3)
    if result.errors:
        raise RunFailed(result)
    return result


def _warm_workers(run: Run) -> None:
    """They import what they will need while the driver imports Dagster."""
    if sum(input_bytes(run.listing, name) for name in run.languages) > IN_PROCESS_BYTES:
        modules = ["tokenize_pipeline.steps.tokenized_documents.worker", "tokenize_pipeline.sharding.split"]
        if run.config.tokenizer.needs_sample and any(decision.is_new for decision in run.decisions.values()):
            modules.append("tokenize_pipeline.steps.trained_tokenizer.making")
        if run.config.has_chat:  # For the spot check.
            modules.append("transformers.tokenization_utils_tokenizers")
        run.workers.warm(modules)


def summarize(graph: Graph, run_id: str | None) -> RunResult:
    journal, steps = graph.run.journal, [step for step in graph.run.request.steps if step != MIXED_SHARDS]
    result = RunResult({}, journal.work, {}, journal.notes, 0, run_id)
    for language in graph.run.languages:
        outcomes = {step: graph.built[step][language] for step in steps if step in graph.built}
        if error := next((outcome.error for outcome in outcomes.values() if outcome.error), None):
            result.errors[language] = str(error)
        elif steps[-1] not in outcomes:
            result.errors[language] = "The run stopped before it reached this language."
        else:
            built = [step for step, outcome in outcomes.items() if outcome.built]
            result.languages[language] = _describe(graph, steps[-1], language) | {"built": built}
    if graph.run.request.publishes:
        published = DataSet(graph.run.project.output)
        result.snapshot = published.snapshot.id if published.snapshot.members else None
        _add_mixtures(result, graph, published)
        if not result.errors and not any(
            one.get("waiting") for one in [*result.languages.values(), *result.mixtures.values()]
        ):
            result.published = describe_data_set(published, graph.run.config.output.blend) + describe_mixtures(
                published
            )
    if run_id and not result.errors:
        garbage = find_garbage(graph.run.project)
        result.unused_cache_bytes, result.old_version_bytes = garbage.cache_bytes, garbage.version_bytes
    return result


def _add_mixtures(result: RunResult, graph: Graph, published: DataSet) -> None:
    outcomes = [one for one in graph.built.get(MIXED_SHARDS, {}).values() if one.failed_step in (None, MIXED_SHARDS)]
    if outcomes and outcomes[0].value is None:
        result.errors[MIXTURES] = str(outcomes[0].error)
    elif outcomes:
        mixtures: Mixtures = outcomes[0].known
        result.errors |= {member_name(name): str(one.error) for name, one in mixtures.by_name.items() if one.error}
        for name, manifest in mixtures.manifests.items():
            member, path = published.snapshot.mixtures.get(name), published.root / manifest.language / manifest.version
            shown: dict[str, Any] = {"built": mixtures.by_name[name].built, "plan": plan_rows(manifest.strata)}
            shown |= {
                "version": manifest.version,
                "path": str(path),
                "waiting": not member or member.version != manifest.version,
            }
            result.mixtures[name] = metrics(manifest.counts, manifest.chat) | shown


def _describe(graph: Graph, step: str, language: str) -> dict[str, Any]:
    value = graph.built[step][language].known
    if step in (SAMPLED_CORPUS, TRAINED_TOKENIZER):
        return {"path": str(value.file if step == SAMPLED_CORPUS else value.folder)}
    if step not in (TOKENIZED_DOCUMENTS, PACKED_SHARDS):
        return {}
    documents, manifest = graph.built[TOKENIZED_DOCUMENTS][language].known, value.manifest
    shown: dict[str, Any] = dict.fromkeys(("filtered", "duplicates", "held_out_copies", "contaminated", "too_long"), 0)
    shown |= metrics(manifest.counts, manifest.chat)
    shown |= {"engine": documents.encoder.engine, "engine_reason": documents.engine_reason}
    if step == PACKED_SHARDS:
        path = str(graph.run.project.output / language / manifest.version)
        shown |= {"version": manifest.version, "path": path, "waiting": value.is_waiting}
    return shown
