"""`status`: what a run would do, and why. It hashes changed files, and builds nothing."""

from typing import Any

from tokenize_pipeline.commands.requests import ConfigLike, Names, make_config, make_request
from tokenize_pipeline.errors import explain
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.steps.causes import describe
from tokenize_pipeline.steps.estimate import estimate
from tokenize_pipeline.steps.graph import open_graph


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
            found = {}
            for language in graph.run.languages:
                error = next((str(plan[language].error) for plan in plans.values() if plan[language].error), None)
                stale = {step: describe(plan[language].causes) for step, plan in plans.items() if plan[language].causes}
                found[language] = {"stale": {} if error else stale, "error": error}
            return {
                "up_to_date": graph.is_up_to_date(),
                "languages": found,
                "data_set": graph.data_set_changes(),
                "estimate": vars(estimate(graph.run, plans)),
                "notes": graph.run.journal.notes,
            }
    except OSError as error:
        raise explain(error) from None
