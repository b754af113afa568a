"""`status`: what a run would do, and why. It hashes changed files, and builds nothing."""

from typing import Any

from tokenize_pipeline.commands.requests import ConfigLike, Names, make_config, make_request
from tokenize_pipeline.errors import PipelineError, attempt, explain
from tokenize_pipeline.names import MIXED_SHARDS
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.manifest import Stratum
from tokenize_pipeline.publishing.plans import plan_rows
from tokenize_pipeline.steps.causes import describe
from tokenize_pipeline.steps.estimate import estimate, estimated_strata
from tokenize_pipeline.steps.graph import open_graph
from tokenize_pipeline.steps.mixed_shards.step import Mixtures
from tokenize_pipeline.steps.run import Run


def status(
    config: ConfigLike = None,
    *,
    languages: Names = None,
    until: str | None = None,
    keep_tokenizer: bool = False,
    retrain: bool = False,
    allow_shrink: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """What `run` would build with the same arguments, why, and about how much disk it needs."""
    config = make_config(config)
    request = make_request(config, languages, until, None, keep_tokenizer, retrain, allow_shrink)
    try:
        with open_graph(config, request, progress, lock=False) as graph:
            plans = {step: graph.plan(step) for step in request.steps}
            found, mixed = {}, plans.get(MIXED_SHARDS, {})
            own = {step: plan for step, plan in plans.items() if step != MIXED_SHARDS}
            for language in graph.run.languages:
                error = next((str(plan[language].error) for plan in own.values() if plan[language].error), None)
                stale = {step: describe(plan[language].causes) for step, plan in own.items() if plan[language].causes}
                found[language] = {"stale": {} if error else stale, "error": error}
            return {
                "up_to_date": graph.is_up_to_date(),
                "languages": found,
                "mixtures": _mixtures(graph.run, next((one.value for one in mixed.values() if one.value), None)),
                "data_set": graph.data_set_changes(),
                "estimate": vars(estimate(graph.run, plans)),
                "notes": graph.run.journal.notes,
            }
    except OSError as error:
        raise explain(error) from None


def _mixtures(run: Run, mixtures: Mixtures | None) -> dict[str, Any]:
    found = {}
    for name, outcome in mixtures.by_name.items() if mixtures else ():
        version = outcome.value
        is_exact = version and (version.manifest or all(one.manifest for one in version.documents.values()))
        if version and version.manifest:
            plan = outcome.error or version.manifest.strata
        elif version and is_exact:
            from tokenize_pipeline.steps.mixed_shards.driver import preview

            plan = attempt(preview, run, version)
        else:
            plan = outcome.error or _estimated(run, name)
        found[name] = {
            "stale": describe(outcome.causes) or None,
            "error": str(plan) if isinstance(plan, PipelineError) else None,
            "plan": [] if isinstance(plan, PipelineError) else plan_rows(plan),
            "is_estimate": not is_exact,
        }
    return found


def _estimated(run: Run, name: str) -> list[Stratum]:
    strata, wanted = estimated_strata(run, name), run.config.mixtures[name].tokens
    if wanted and 0 < (most := sum(one.taken for one in strata)) < wanted - len(strata):  # Each share is rounded.
        run.journal.note(
            f"`mixtures.{name}.tokens` is {wanted:,}, but its sources seem to give only about {most:,}. If that is so, "
            "a run tokenizes them and then refuses the mixture. Lower `tokens`, raise `max_epochs`, or add data."
        )
    return strata
