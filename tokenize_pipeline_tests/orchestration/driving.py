"""Runs and ticks in this process, on a real instance, and what the asset graph would show of them."""

import uuid

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from dagster._core.loader import LoadingContextForTest

from tokenize_pipeline import build_definitions
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline_tests.lab import SAMPLE

ASSETS = ("raw_corpus", "sampled_corpus", "trained_tokenizer", "tokenized_documents", "packed_shards")
LANGUAGES = ["de", "en", "ru"]
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def fill(lab):
    for language in LANGUAGES:
        lab.write(f"raw/{language}/a.jsonl", SAMPLE[language])
    return lab.set(schedule={"settle_seconds": 0})


def execute(lab, instance, job_name, **run):
    """With the job's own executor, and definitions that are loaded anew, as in a run's process."""
    job = build_definitions(lab.config).resolve_job_def(job_name)
    created = instance.create_run_for_job(job, run_id=str(uuid.uuid4()), **run)
    return execute_run(InMemoryJob(job), created, instance)


def materialize(lab, instance, first="de", last="ru", assets=None, **settings):
    return execute(
        lab,
        instance,
        "build_shards",
        run_config={"resources": {"pipeline": {"config": settings}}},
        asset_selection=assets and {dg.AssetKey(name) for name in assets},
        tags=dict(zip(RANGE_TAGS, (first, last), strict=True)) if first else {},
    )


def retrain(lab, instance, parent=None):
    return execute(lab, instance, "retrain_tokenizer", root_run_id=parent, parent_run_id=parent)


def events(result, asset):
    found = [event.materialization for event in result.get_asset_materialization_events()]
    return {event.partition: event for event in found if event.asset_key.path[-1] == asset}


def red(instance, languages=LANGUAGES):
    partitions = dg.StaticPartitionsDefinition(languages)
    found = {asset: instance.get_status_by_partition(dg.AssetKey(asset), languages, partitions) for asset in ASSETS}
    return {
        (asset, language)
        for asset, statuses in found.items()
        for language, status in (statuses or {}).items()
        if status and status.value == "FAILED"
    }


def unsynced(lab, instance):
    graph = build_definitions(lab.config).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    return {
        (key.path[-1], language)
        for key in graph.get_all_asset_keys()
        for language in (LANGUAGES if graph.get(key).is_partitioned else [None])
        if resolver.get_status(key, language).value != "FRESH"
    }


class Ticks:
    """Definitions that stay loaded, as in a daemon."""

    def __init__(self, lab, instance):
        self.lab, self.instance = lab, instance
        self.definitions = build_definitions(lab.config)

    def evaluate(self, name, cursor=None):
        if name == "refresh_shards":
            context = dg.build_schedule_context(self.instance, repository_def=self.definitions.get_repository_def())
            return self.definitions.resolve_schedule_def(name).evaluate_tick(context)
        context = dg.build_sensor_context(self.instance, cursor, definitions=self.definitions)
        return self.definitions.resolve_sensor_def(name).evaluate_tick(context)

    def schedule(self):
        return self.follow(self.evaluate("refresh_shards"))

    def sensor(self):
        return self.follow(self.evaluate("files_changed"))

    def follow(self, tick):
        """The languages of the one run, or why there is none."""
        if tick.skip_message:
            return tick.skip_message
        [request] = tick.run_requests
        execute(self.lab, self.instance, "build_shards", run_config=request.run_config, tags=request.tags)
        return request.run_config["resources"]["pipeline"]["config"]["languages"]

    def look(self):
        """For each asset that is out of date, the reasons that its check gives."""
        assert not self.evaluate("show_what_is_stale").run_requests
        keys = self.definitions.resolve_all_asset_keys()
        shown = {
            key.path[-1]: internals.shown_check(self.instance, dg.AssetCheckKey(key, "up_to_date")) for key in keys
        }
        return {
            name: {label: entry.value for label, entry in check.metadata.items()}
            for name, check in shown.items()
            if not check.passed
        }
