"""One materialization for each language, with a data version of its own.

A run over a range of partitions would give them all one version, so that the UI showed false "Unsynced" labels,
and would report failed languages as materialized. So Dagster's own events are switched off, and ours carry its
provenance tags. These names are internal to Dagster: its minor version is pinned, and tests cover them.
"""

from typing import Any

import dagster as dg
from dagster._core.definitions import data_version as versions
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION


def silent_output() -> dg.Output[None]:
    """Lets the steps downstream run, and reports no materialization."""
    return dg.Output(None, output_name="result", metadata={SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})


def provenance(context: dg.AssetExecutionContext) -> dict[str, str]:
    """Dagster calls an asset unsynced if its code version differs, or if an input changed after this pointer."""
    spec = context.assets_def.get_asset_spec()
    tags = {versions.CODE_VERSION_TAG: spec.code_version or "", versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true"}
    parents = [dependency.asset_key for dependency in spec.deps]
    records = context.instance.get_asset_records(parents) if parents else []
    latest = {record.asset_entry.asset_key: record.asset_entry.last_materialization_record for record in records}
    for parent in parents:
        event = latest.get(parent)
        version = versions.extract_data_version_from_entry(event.event_log_entry) if event else None
        tags[versions.get_input_data_version_tag(parent)] = (version or versions.DEFAULT_DATA_VERSION).value
        tags[versions.get_input_event_pointer_tag(parent)] = (
            str(event.storage_id) if event else versions.NULL_EVENT_POINTER
        )
    return tags


def materialization(
    key: dg.AssetKey, language: str | None, version: str, tags: dict[str, str], metadata: dict[str, Any]
) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(
        key, partition=language, metadata=metadata, tags={**tags, versions.DATA_VERSION_TAG: version}
    )
