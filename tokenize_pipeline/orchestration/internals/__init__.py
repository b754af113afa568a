"""This package holds all that we use of Dagster beyond its public API, which is why its minor version is pinned."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, cast

import dagster as dg
from dagster._core.definitions import data_version as versions
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.repository_definition import SINGLETON_REPOSITORY_NAME
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.execution.api import execute_run
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.storage.tags import (
    ASSET_PARTITION_RANGE_END_TAG,
    ASSET_PARTITION_RANGE_START_TAG,
    BACKFILL_ID_TAG,
    PARTITION_NAME_TAG,
)
from dagster._record import replace

_RANGE_TAGS = (ASSET_PARTITION_RANGE_START_TAG, ASSET_PARTITION_RANGE_END_TAG)
_VERSION_TAGS = (versions.DATA_VERSION_TAG, versions.CODE_VERSION_TAG)

Partition = str | None  # None for an asset that has no partitions.


def silent_output() -> dg.Output[None]:
    """Lets the steps downstream run, and reports no materialization.

    Dagster's own would give all the partitions of a run one data version, and report failed ones as materialized.
    """
    return dg.Output(None, output_name="result", metadata={SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})


def version_tags(data_version: str, code_version: str) -> dict[str, str]:
    return dict(zip(_VERSION_TAGS, (data_version, code_version), strict=True))


def provenance(instance: dg.DagsterInstance, parents: list[dg.AssetKey]) -> dict[str, str]:
    """The tags from which Dagster calls an asset unsynced, once an input has changed."""
    tags = {versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true"}
    records = instance.get_asset_records(parents) if parents else []
    latest = {record.asset_entry.asset_key: record.asset_entry.last_materialization_record for record in records}
    for parent in parents:
        event = latest.get(parent)
        version = versions.extract_data_version_from_entry(event.event_log_entry) if event else None
        tags[versions.get_input_data_version_tag(parent)] = (version or versions.DEFAULT_DATA_VERSION).value
        tags[versions.get_input_event_pointer_tag(parent)] = (
            str(event.storage_id) if event else versions.NULL_EVENT_POINTER
        )
    return tags


def recorded_versions(
    instance: dg.DagsterInstance, key: dg.AssetKey, is_partitioned: bool
) -> dict[Partition, Mapping[str, str] | None]:
    """The `version_tags` of each partition's last materialization. None if a later one was planned and never came.

    The code version is that of the asset's last materialization, since Dagster has no index of it by partition.
    """
    storage, last = instance.event_log_storage, _last_materialization(instance, key)
    tags = (last.asset_materialization.tags if last and last.asset_materialization else None) or {}
    latest = {tag: tags.get(tag, "") for tag in _VERSION_TAGS}
    if is_partitioned:
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        own = storage.get_latest_tags_by_partition(key, kind, [versions.DATA_VERSION_TAG])
        planned = storage.get_latest_asset_partition_materialization_attempts_without_materializations(key)
        return {name: None if name in planned else {**latest, **own[name]} for name in {*own, *planned}}
    plan = instance.get_latest_planned_materialization_info(key)
    if plan and plan.storage_id > (last.storage_id if last else 0):
        return {None: None}
    return {None: latest} if last else {}


def shown_check(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
    """The result that the graph shows. A materialization hides those that came before it."""
    record = instance.get_latest_asset_check_evaluation_record(key)
    if record is None or record.event is None or record.status.value == "PLANNED":
        return None
    last = _last_materialization(instance, key.asset_key)
    return None if last and last.timestamp > record.event.timestamp else record.evaluation


def report_check(instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation) -> None:
    """Outside a run. Unless it names the last materialization, the graph hides a result from the same second."""
    if last := _last_materialization(instance, result.asset_key):
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp
        )
        result = replace(result, target_materialization_data=target)
    instance.report_runless_asset_event(result)


def _last_materialization(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.EventLogRecord | None:
    return next((record.asset_entry.last_materialization_record for record in instance.get_asset_records([key])), None)


def plan_partitions(context: dg.OpExecutionContext, key: dg.AssetKey, partitions: Iterable[Partition]) -> None:
    """Add partitions to a run. They show as materializing, and as failed if the run fails without them.

    Dagster's own way is a range, which would hold all the languages between two that changed.
    """
    for partition in partitions:
        event = dg.DagsterEvent.build_asset_materialization_planned_event(
            context.job_name, context.op.name, AssetMaterializationPlannedData(key, partition)
        )
        context.instance.report_dagster_event(event, context.run_id, logging.DEBUG)


def take_partitions(run: dg.DagsterRun, partitions: list[str], may_have_none: bool) -> list[str]:
    """Those that a run targets. Call it once in each process, before the first step.

    Dagster starts no step with a partitioned input in a run that has none. So such a run gets one, in memory only.
    """
    if _RANGE_TAGS[0] in run.tags:
        return [name for name in partitions if run.tags[_RANGE_TAGS[0]] <= name <= run.tags[_RANGE_TAGS[1]]]
    if PARTITION_NAME_TAG in run.tags:
        return [run.tags[PARTITION_NAME_TAG]]
    if may_have_none:
        cast(dict[str, str], run.tags).update(dict.fromkeys(_RANGE_TAGS, partitions[0]))
    return []


def executing_assets(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    """Of the whole run. A re-execution selects the assets of its parent, but may execute only some."""
    layer, steps = context.job_def.asset_layer, context.run.step_keys_to_execute
    return {key for key in layer.selected_asset_keys if not steps or key.to_python_identifier() in steps}


def goes_on_after_failure(context: dg.OpExecutionContext) -> bool:
    """Whether the executor runs the steps that follow one which gave its output and then failed."""
    return not context.get_step_execution_context().step_dependency_config.require_upstream_step_success


def backfill_targets(context: dg.OpExecutionContext) -> dict[dg.AssetKey, set[str]]:
    """The partitions of each asset, if the run is one of those of an asset backfill."""
    backfill_id = context.run.tags.get(BACKFILL_ID_TAG)
    backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
    if backfill is None or backfill.asset_backfill_data is None:
        return {}
    target = backfill.asset_backfill_data.target_subset
    subsets = target.partitions_subsets_by_asset_key
    return {key: set(subsets[key].get_partition_keys() if key in subsets else ()) for key in target.asset_keys}


def assets_in_backfills(instance: dg.DagsterInstance) -> set[dg.AssetKey]:
    """Of those that are under way. Between two runs of a backfill, no run is."""
    backfills = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
    return {key for backfill in backfills for key in backfill.asset_selection or ()}


def execute_for_location(
    job: dg.JobDefinition,
    location: str,
    instance: dg.DagsterInstance,
    run_id: str,
    run_config: dict[str, Any],
    assets: set[dg.AssetKey] | None,
) -> str | None:
    """Execute a job here, as a run of a code location, whose UI can then re-execute it.

    Returns the error, if Dagster itself had one. `execute_in_process` would end the run at the first failed step.
    """
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), SINGLETON_REPOSITORY_NAME)
    origin = RemoteJobOrigin(repository, job.name)
    run = instance.create_run_for_job(
        job, run_id=run_id, run_config=run_config, asset_selection=assets, remote_job_origin=origin
    )
    for event in execute_run(InMemoryJob(job), run, instance).all_events:
        if event.is_run_failure and (error := event.job_failure_data.error):
            if error.cls_name in (KeyboardInterrupt.__name__, dg.DagsterExecutionInterruptedError.__name__):
                raise KeyboardInterrupt
            # A run also carries the error of its first failed step, and a `Failure` is one of ours.
            return None if error.cls_name == dg.Failure.__name__ else (error.cause or error).message
    return None


def code_server_of(run: dg.DagsterRun) -> str | None:
    """The socket of the server that launched a run."""
    origin = run.remote_job_origin
    return getattr(origin.repository_origin.code_location_origin, "socket", None) if origin else None


def server_arguments(instance: dg.DagsterInstance) -> list[str]:
    """Those that make one of Dagster's servers use this instance, with the settings that we gave it in memory."""
    return ["--instance-ref", dg.serialize_value(instance.get_ref())]
