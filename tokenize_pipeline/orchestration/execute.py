"""Running the assets in this process, so that the run shows in the UI's history."""

import contextlib
import sqlite3
import uuid

import dagster as dg
from sqlalchemy.exc import OperationalError

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.orchestration.event_log import keep_connected
from tokenize_pipeline.orchestration.factory import build_graph
from tokenize_pipeline.orchestration.instance import NO_CAPTURE, fail_dead_runs, instance_ref, mark_alive
from tokenize_pipeline.orchestration.session import RANGE_TAGS
from tokenize_pipeline.stages.build import Build

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(build: Build) -> str:
    """Returns the run's id. What failed is in the build's outcomes."""
    context, run_id = build.context, str(uuid.uuid4())
    graph = build_graph(context.config, [], context.listing.languages, build)
    job = graph.job("build_shards", context.request.assets)
    definitions = dg.Definitions(
        list(graph.assets.values()), jobs=[job], resources={graph.resource_key: graph.resource}
    )
    tags = dict(zip(RANGE_TAGS, (context.languages[0], context.languages[-1]), strict=True))
    try:
        with (
            dg.DagsterInstance.from_ref(instance_ref(context.project, NO_CAPTURE)) as instance,
            keep_connected(instance),
            mark_alive(context.project, run_id),
            contextlib.suppress(dg.Failure),
        ):
            fail_dead_runs(context.project, instance)
            definitions.resolve_job_def(job.name).execute_in_process(_SILENT, instance, run_id=run_id, tags=tags)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except (OperationalError, sqlite3.OperationalError) as error:
        raise PipelineError(
            f"Dagster could not record the run ({getattr(error, 'orig', error)}). "
            f"Check the room on the disk of {context.project.state} or DAGSTER_HOME; finished work is kept."
        ) from None
    return run_id
