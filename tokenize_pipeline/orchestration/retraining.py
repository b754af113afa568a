"""The only job that retrains the tokenizer.

It is no job of assets, since Dagster may choose any such job when a person materializes those assets.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from tokenize_pipeline.names import TRAINED_TOKENIZER
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.options import Options
from tokenize_pipeline.orchestration.session import Errors, failure, open_session
from tokenize_pipeline.steps.request import Request, VocabularyChoice

# On the first run of a family of re-executions, once any of them has trained.
_TRAINED_TAG = "tokenize_pipeline/trained"
_FROZEN = "The config has `freeze: true`, so this job refuses to run. Remove that setting to retrain."
_DESCRIPTION = (
    "Trains the tokenizer anew on the present data, then tokenizes and packs every language again. "
    "**The ids change**, so a model that was trained on the old shards cannot go on with the new ones. "
    "All languages switch together, and the old versions stay. To re-execute a run does not train a second time."
)


def build_retraining(catalog: Catalog) -> list[dg.JobDefinition]:
    if not catalog.config.tokenizer.needs_sample:
        return []
    is_frozen = catalog.config.tokenizer.is_frozen

    @dg.op(name=catalog.named("retrain_and_rebuild"), out={}, description=_DESCRIPTION)
    def retrain(context: dg.OpExecutionContext) -> Iterator[Any]:
        if is_frozen:
            raise dg.Failure(_FROZEN, allow_retries=False)
        first = context.instance.get_run_by_id(context.run.root_run_id or context.run_id)
        has_trained = first is None or _TRAINED_TAG in first.tags
        first_id = first.run_id if first else context.run_id
        choice = VocabularyChoice.DEFAULT if has_trained else VocabularyChoice.RETRAIN
        errors: Errors = {}
        with open_session(catalog, Options(), context.run) as session:
            session.open(context, Request(tuple(catalog.steps), vocabulary=choice, id=first_id))
            for step in catalog.steps:
                yield from session.build(context, step)
                errors |= session.errors(step)
                if step == TRAINED_TOKENIZER and not session.errors(step):
                    context.instance.add_run_tags(first_id, {_TRAINED_TAG: "true"})
        if errors:
            raise failure(errors)

    description = f"{_FROZEN} {_DESCRIPTION}" if is_frozen else _DESCRIPTION

    @dg.job(name=catalog.retrain_job, description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        retrain()

    return [job]
