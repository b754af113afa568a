"""`run` and `status`, for Python and the command line."""

import contextlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenize_pipeline.config import Config, load_config
from tokenize_pipeline.config.models import Compute
from tokenize_pipeline.errors import PipelineError, explain
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.interrupts import deferred_interrupts
from tokenize_pipeline.names import PACKED_SHARDS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.stages.blend import describe_output
from tokenize_pipeline.stages.build import Build
from tokenize_pipeline.stages.context import Context, Request, assets_of, describe_errors
from tokenize_pipeline.stages.estimate import estimate
from tokenize_pipeline.stages.figures import figures
from tokenize_pipeline.stages.garbage import find_garbage
from tokenize_pipeline.stages.plan import is_fresh, make_plan
from tokenize_pipeline.store.manifests import Manifest

ConfigLike = Config | str | os.PathLike[str] | None
Names = str | Sequence[str] | None


@dataclass
class RunResult:
    languages: dict[str, dict[str, Any]]  # The output, cached or not.
    work: dict[str, int]  # What this run did.
    errors: dict[str, str]
    notes: list[str]
    seconds: float
    dagster_run_id: str | None = None  # None if nothing was stale.
    unused_cache_bytes: int | None = None
    old_version_bytes: int | None = None
    manifests: dict[str, Manifest] = field(default_factory=dict, repr=False)
    published: list[PublishedData] = field(default_factory=list, repr=False)  # Languages of other runs too.

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("manifests", "published")}


class RunFailed(PipelineError):
    """Some languages failed. The others are published, and `result` describes them."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(describe_errors(result.errors))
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
    workers: int | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Build whatever is stale, through Dagster. With nothing stale, Dagster is not even imported."""
    started = time.monotonic()
    context = _context(config, languages, until, force, keep_tokenizer, workers, progress)
    try:
        with Build(context) as build:
            run_id = None
            if not context.force and is_fresh(make_plan(context)):
                for asset in context.request.assets:
                    build.asset(asset)
            else:
                with deferred_interrupts() as check_interrupt:
                    build.start_ahead(check_interrupt)
                    from tokenize_pipeline.orchestration.execute import materialize

                    check_interrupt()
                    run_id = materialize(build)
            result = _result(build, run_id)
    except OSError as error:
        raise explain(error) from None
    result.seconds = round(time.monotonic() - started, 3)
    if result.errors:
        raise RunFailed(result)
    return result


def status(
    config: ConfigLike = None,
    *,
    languages: Names = None,
    until: str | None = None,
    keep_tokenizer: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """What `run` would build with the same arguments, why, and about how much disk it needs."""
    with contextlib.closing(_context(config, languages, until, None, keep_tokenizer, None, progress)) as context:
        plan = make_plan(context)
        return {
            "up_to_date": is_fresh(plan),
            "languages": {language: {"stale": step.stale, "error": step.error} for language, step in plan.items()},
            "estimate": estimate(context, plan),
            "notes": context.notes,
        }


def _context(
    config: ConfigLike,
    languages: Names,
    until: str | None,
    force: Names,
    keep: bool,
    workers: int | None,
    progress: Progress | None,
) -> Context:
    config = config if isinstance(config, Config) else load_config(config)
    if workers is not None:
        if workers < 1:
            raise PipelineError("`--workers` must be at least 1.")
        config = config.model_copy(update={"compute": Compute(workers=workers, cluster=config.compute.cluster)})
    if config.compute.workers and config.compute.cluster:
        raise PipelineError("`compute.workers` and `--workers` have no effect on a cluster; size the cluster instead.")
    assets, forced = assets_of(config), _names(force)
    for name in filter(None, [until, *forced]):
        if name not in assets:
            raise PipelineError(f"This run has no asset {name!r}. Its assets are {', '.join(assets)}.")
        assets = assets[: assets.index(name) + 1] if name == until else assets
    if TRAINED_TOKENIZER in forced and (keep or config.tokenizer.training.freeze):
        raise PipelineError("`--force trained_tokenizer` goes against `--keep-tokenizer` and `freeze: true`. Drop one.")
    if TOKENIZED_DOCUMENTS in forced:
        forced += (PACKED_SHARDS,)  # Its key stays the same, so ids that are doubted would stay published.
    return Context(config, Request(_names(languages) or None, assets, forced, keep), progress)


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _result(build: Build, run_id: str | None) -> RunResult:
    context = build.context
    result = RunResult({}, context.work, {}, context.notes, 0, run_id)
    for language in context.languages:
        outcomes = {asset: done[language] for asset, done in list(build.done.items())}
        if error := next((outcome.error for outcome in outcomes.values() if outcome.error), None):
            result.errors[language] = error
            continue
        if (last := outcomes.get(context.request.assets[-1])) is None:
            result.errors[language] = "The run stopped before it reached this language."
            continue
        shown: dict[str, Any] = {"built": [asset for asset, outcome in outcomes.items() if outcome.built]}
        if "counts" in last.facts:
            shown = {"duplicates": 0} | figures(last.facts) | shown
            shown |= {name: outcomes[TOKENIZED_DOCUMENTS].facts[name] for name in ("engine", "engine_reason")}
        result.languages[language] = shown | {
            name: last.facts[name] for name in ("version", "path") if name in last.facts
        }
        if PACKED_SHARDS in outcomes:
            result.manifests[language] = last.facts
    if result.manifests and not result.errors:
        result.published = describe_output(context)
    if run_id and not result.errors:
        garbage = find_garbage(context.project)
        result.unused_cache_bytes, result.old_version_bytes = garbage.cache_bytes, garbage.version_bytes
    return result
