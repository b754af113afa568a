"""The definitions, on a real instance, in this process."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from dagster._core.storage.event_log import SqliteEventLogStorage

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset, TokenizePipelineComponent, build_definitions
from tokenize_pipeline.names import ASSETS
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.instance import fail_dead_runs
from tokenize_pipeline.orchestration.session import LANGUAGES_TAG, RANGE_TAGS
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.tokenizer import encode as encoding
from tokenize_pipeline_tests.lab import SAMPLE, Lab, prose

LANGUAGES = ["de", "en", "ru"]


@pytest.fixture
def instance(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/dagster.yaml").write_text("telemetry: {enabled: false}\n")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    with dg.DagsterInstance.get() as opened:
        yield opened
    assert (tmp_path / "home/dagster.yaml").read_text() == "telemetry: {enabled: false}\n"


def fill(lab):
    for language in LANGUAGES:
        lab.write(f"raw/{language}/a.jsonl", SAMPLE[language])
    return lab.set(schedule={"settle_seconds": 0})


def materialize(lab, instance, first="de", last="ru", assets=None, **settings):
    job = build_definitions(lab.config).resolve_job_def("build_shards")
    return job.execute_in_process(
        {"resources": {"pipeline": {"config": settings}}},
        instance,
        raise_on_error=False,
        asset_selection=assets and [dg.AssetKey(name) for name in assets],
        tags=dict(zip(RANGE_TAGS, (first, last), strict=True)) if first else {},
    )


def events(result, asset):
    return {event.partition: event for event in result.asset_materializations_for_node(asset)}


def unsynced(lab, instance):
    graph = build_definitions(lab.config).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    return {
        (key.path[-1], language)
        for key in graph.get_all_asset_keys()
        for language in (LANGUAGES if graph.get(key).is_partitioned else [None])
        if resolver.get_status(key, language).value != "FRESH"
    }


def test_one_run_builds_all_with_keys_as_data_versions_and_passing_checks(training_lab, instance):
    lab = fill(training_lab)
    lab.write("raw/en/a.jsonl", ["![x](http://127.0.0.1/x) **bold** <b>"])
    result = materialize(lab, instance)
    assert list(events(result, "trained_tokenizer")) == [None]
    for language, event in events(result, "packed_shards").items():
        assert event.tags["dagster/data_version"] == lab.manifest(language)["key"]
    shown = events(result, "packed_shards")["en"].metadata
    assert shown["preview"] == dg.TextMetadataValue("![x](http://127.0.0.1/x) **bold** <b>")
    assert (shown["status"].value, shown["why"].value, shown["path"].value) == (
        "built",
        "first build",
        str(lab.current().resolve()),
    )
    assert shown["tokens"] == dg.IntMetadataValue(len(lab.documents()[0]))
    numbers = "documents bytes bytes_per_token rows padding mb_per_second "
    numbers += "tokens_per_word unknown_rate vocabulary_use packing_efficiency"
    assert all(isinstance(shown[name].value, int | float) for name in numbers.split())
    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert set(checks) == {
        "ids_within_vocabulary",
        "decode_round_trip",
        "records_add_up",
        "tokens_add_up",
        "one_vocabulary",
    }
    assert all(check.passed for check in checks.values())
    assert checks["decode_round_trip"].metadata["documents_checked"].value > 3
    again = events(materialize(lab, instance), "packed_shards")["en"]
    assert (again.metadata["status"].value, again.tags["dagster/data_version"]) == ("cached", lab.manifest()["key"])


@pytest.mark.parametrize(("wrong_id", "check"), [(77, "decode_round_trip"), (5000, "ids_within_vocabulary")])
def test_a_wrong_id_fails_its_check_and_is_not_published(lab, instance, monkeypatch, wrong_id, check):
    real = encoding.Encoder.encode

    def spoil(self, texts):
        ids, lengths = real(self, texts)
        ids = ids.copy()
        ids[3] = wrong_id
        return ids, lengths

    monkeypatch.setattr(encoding.Encoder, "encode", spoil)
    result = materialize(fill(lab), instance)
    assert check in [found.check_name for found in result.get_asset_check_evaluations() if not found.passed]
    assert not result.success
    assert not lab.current().exists()


def test_the_check_for_one_vocabulary_fails_on_two(training_lab, instance):
    fill(training_lab).set(tokenizer={"train": {"vocab_size": 300, "per_language": True}}).build()
    result = materialize(training_lab.set(tokenizer={"train": {"vocab_size": 300}}), instance, "en", "en")
    assert [check.check_name for check in result.get_asset_check_evaluations() if not check.passed] == [
        "one_vocabulary"
    ]


def test_unsynced_labels_are_true_for_each_language(training_lab, instance):
    lab = fill(training_lab)
    materialize(lab, instance)
    assert unsynced(lab, instance) == set()
    lab.write("raw/en/b.jsonl", prose(20))
    lab.run(until="raw_corpus")
    assert unsynced(lab, instance) == {("sampled_corpus", "en"), ("tokenized_documents", "en")}
    lab.run(languages="en")
    assert unsynced(lab, instance) == set()
    lab.set(packing={"sequence_length": 64})
    assert unsynced(lab, instance) == {("packed_shards", language) for language in LANGUAGES}
    lab.run(languages=["de", "ru"])
    assert unsynced(lab, instance) == {("packed_shards", "en")}
    lab.run()
    assert unsynced(lab, instance) == set()


def test_what_retrains_and_what_the_launchpad_offers(training_lab, instance):
    lab = fill(training_lab)

    def status(asset, *arguments, **options):
        result = materialize(lab, instance, *arguments, **options)
        assert result.success
        return next(iter(events(result, asset).values())).metadata["status"].value

    assert status("trained_tokenizer", "en", "en") == "built"
    assert set(lab.manifest()["tokenizer_origin"]["sample"]["languages"]) == set(LANGUAGES)
    first = lab.manifest()["tokenizer"]
    lab.write("raw/en/b.jsonl", prose(80))
    assert status("trained_tokenizer") == status("trained_tokenizer", force=True) == "cached"
    assert status("trained_tokenizer", None, assets=["trained_tokenizer"]) == "cached"
    assert status("packed_shards", assets=["packed_shards"]) == "cached"
    assert status("packed_shards", assets=["packed_shards"], force=True) == "built"
    assert lab.manifest()["tokenizer"] == first
    assert status("trained_tokenizer", retrain=True) == "built"
    assert lab.manifest()["tokenizer"] == lab.manifest("ru")["tokenizer"] != first


@pytest.mark.parametrize("tokenizer", ["loaded", "per language"])
def test_a_bad_language_fails_alone(request, instance, tokenizer):
    lab = fill(request.getfixturevalue("lab" if tokenizer == "loaded" else "training_lab"))
    if tokenizer == "per language":
        lab.set(tokenizer={"train": {"vocab_size": 300, "per_language": True}})
    lab.write("raw/en/b.jsonl", "broken\n")
    result = materialize(lab, instance)
    assert set(events(result, "packed_shards")) == {"de", "ru"}
    assert "en: " in result.failure_data_for_node("packed_shards").user_failure_data.description
    key = dg.AssetKey("packed_shards")
    statuses = instance.get_status_by_partition(key, LANGUAGES, dg.StaticPartitionsDefinition(LANGUAGES))
    assert {name: status.value for name, status in statuses.items()} == {
        "de": "MATERIALIZED",
        "en": "FAILED",
        "ru": "MATERIALIZED",
    }


def test_runs_of_the_command_line_are_in_the_instance(lab, instance):
    run_id = fill(lab).run().dagster_run_id
    lab.write("raw/en/b.jsonl", "broken\n")
    with pytest.raises(RunFailed) as failed:
        lab.run()
    assert [(run.run_id, run.status.value) for run in instance.get_runs()] == [
        (failed.value.result.dagster_run_id, "FAILURE"),
        (run_id, "SUCCESS"),
    ]
    assert not (lab.root / ".tokenize/dagster").exists()


@pytest.mark.parametrize("file", ["history/runs.db", "history/runs/index.db", "dagster.yaml"])
@pytest.mark.parametrize("home", ["ours", "the user's"])
def test_a_broken_home_gives_a_short_message_and_publishes_nothing(lab, monkeypatch, home, file):
    first = fill(lab).run().snapshot
    folder = lab.root / ".tokenize/dagster"
    if home != "ours":
        monkeypatch.setenv("DAGSTER_HOME", str(folder := folder.rename(lab.root / "home")))
    (folder / file).write_bytes((folder / file).read_bytes()[:5000] if file.endswith("db") else b"storage: [")
    with pytest.raises(PipelineError, match=r"^Dagster cannot use its home .{20,500}$"):
        lab.set(packing={"seed": 1}).run()
    assert lab.published.snapshot.id == first


def test_a_history_that_cannot_be_written_after_the_commit_is_no_failure(lab, monkeypatch):
    def store(storage, event, real=SqliteEventLogStorage.store_event):
        if lab.current().exists():
            raise sqlite3.OperationalError("database or disk is full")
        real(storage, event)

    monkeypatch.setattr(SqliteEventLogStorage, "store_event", store)
    result = fill(lab).run()
    assert "The work is done, but" in result.notes[0] and result.snapshot


def test_the_user_s_instance_is_never_patched(lab, instance, monkeypatch):
    seen, real = [], internals.provenance

    def look(context):
        seen.append("_connect" in vars(context.instance.event_log_storage))
        return real(context)

    monkeypatch.setattr(internals, "provenance", look)
    fill(lab).run(until="raw_corpus")
    materialize(lab, instance, assets=["raw_corpus"])
    monkeypatch.delenv("DAGSTER_HOME")
    lab.run(until="raw_corpus")
    assert seen == [False, False, True]


def test_a_killed_run_does_not_hold_the_queue(lab, instance):
    fill(lab)
    program = "import os; from tokenize_pipeline.orchestration import internals; import tokenize_pipeline as tp\n"
    subprocess.run(
        [sys.executable, "-c", program + "internals.silent_output = lambda: os._exit(9); tp.run()"], cwd=lab.root
    )
    assert instance.get_runs()[0].status.value == "STARTED"
    time.sleep(1)
    fail_dead_runs(Project(lab.config), instance)
    assert instance.get_runs()[0].status.value == "FAILURE"


def test_a_run_that_is_alive_is_not_taken_for_dead(lab, instance, monkeypatch):
    real, seen = encoding.Encoder.encode, []

    def look_in(self, texts):
        time.sleep(1.1)
        fail_dead_runs(Project(lab.config), instance)
        seen.append(instance.get_runs()[0].status.value)
        return real(self, texts)

    monkeypatch.setattr(encoding.Encoder, "encode", look_in)
    assert materialize(fill(lab), instance, "en", "en").success
    assert seen == ["STARTED"]


class Ticks:
    """Definitions that stay loaded, as in a daemon. Each run loads its own, as a run's process does."""

    def __init__(self, lab, instance):
        self.lab, self.instance, self.cursor = lab, instance, None
        self.definitions = build_definitions(lab.config)

    def schedule(self):
        context = dg.build_schedule_context(self.instance, repository_def=self.definitions.get_repository_def())
        return self.follow(self.definitions.resolve_schedule_def("refresh_shards").evaluate_tick(context))

    def sensor(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def("files_changed").evaluate_tick(context)
        self.cursor = tick.cursor
        return self.follow(tick)

    def follow(self, tick):
        for request in tick.run_requests or []:
            job = build_definitions(self.lab.config).resolve_job_def("build_shards")
            partition = request.tags.get("dagster/partition")
            job.execute_in_process(
                request.run_config, self.instance, partition, raise_on_error=False, tags=request.tags
            )
        return tick.skip_message or [json.loads(request.tags[LANGUAGES_TAG]) for request in tick.run_requests]


def test_the_schedule_builds_only_what_changed_and_keeps_the_vocabulary(training_lab, instance):
    lab = fill(training_lab)
    ticks = Ticks(lab, instance)
    assert ticks.schedule() == [LANGUAGES]
    first = lab.manifest()["tokenizer"]
    (lab.root / "raw/en/a.jsonl").touch()
    assert ticks.schedule() == "Nothing changed."
    for language in ("de", "ru", "ja"):
        lab.write(f"raw/{language}/b.jsonl", prose(30))
    assert ticks.schedule() == [["de"], ["ru"], ["ja"]]
    assert lab.manifest("ja")["tokenizer"] == lab.manifest("de")["tokenizer"] == first
    assert "ja" in instance.get_materialized_partitions(dg.AssetKey("packed_shards"))
    lab.set(packing={"sequence_length": 7})
    assert ticks.schedule() == [LANGUAGES, ["ja"]]
    assert ticks.schedule() == "Nothing changed."


def age(lab, language):
    for path in [*(lab.root / "raw" / language).iterdir(), lab.root / "raw" / language]:
        os.utime(path, (time.time() - 3600,) * 2)


def test_a_language_is_left_alone_while_it_is_written(training_lab, instance):
    lab = fill(training_lab).set(schedule={"settle_seconds": 600})
    ticks = Ticks(lab, instance)
    age(lab, "de"), age(lab, "en")
    assert ticks.schedule() == "Files are still being written for ru."  # The first tokenizer needs them all.
    lab.build()
    for language in LANGUAGES:
        lab.write(f"raw/{language}/b.jsonl", prose(5))
    lab.write("raw/en/c.jsonl.part", "")
    age(lab, "de"), age(lab, "en")
    lab.write("raw/en/c.jsonl.part", "downloading")
    assert ticks.schedule() == [["de"]]
    assert ticks.schedule() == "Files are still being written for en, ru."


def test_the_schedule_does_not_publish_a_language_that_lost_its_files(lab, instance):
    fill(lab).write("raw/en/share.jsonl", prose(500))
    lab.build()
    ticks, before = Ticks(lab, instance), lab.published_bytes()
    (lab.root / "raw/en/share.jsonl").unlink()
    shutil.rmtree(lab.root / "raw/ru")
    assert ticks.schedule() == [["en", "ru"]]
    assert (instance.get_runs()[0].status.value, lab.published_bytes()) == ("FAILURE", before)


def test_the_sensor_is_off_by_default_and_tries_a_bad_file_once(lab, instance):
    ticks = Ticks(fill(lab), instance)
    assert ticks.definitions.resolve_sensor_def("files_changed").default_status == dg.DefaultSensorStatus.STOPPED
    lab.write("raw/en/b.jsonl", "broken\n")
    assert ticks.sensor() == [LANGUAGES]
    assert ticks.sensor() == "Already tried, and unchanged since: en."
    lab.write("raw/en/b.jsonl", ["mended"])
    assert ticks.sensor() == [["en"]]
    assert ticks.sensor() == "Nothing changed."


def test_two_pipelines_and_a_training_asset_in_one_location(lab, tmp_path, instance):
    other = fill(Lab(tmp_path / "other")).set(tokenizer={"train": {"vocab_size": 300}})
    component = TokenizePipelineComponent(config=str(other.file), key_prefix="code")
    seen = []

    @dg.asset(deps=[dg.AssetKey(["web", "packed_shards"])])
    def model():
        seen.append(list(TokenDataset(lab.root / "out").languages))

    definitions = dg.Definitions.merge(
        build_definitions(fill(lab).config, key_prefix="web"),
        component.build_defs(dg.ComponentTree.for_test().load_context),
        dg.Definitions([model]),
    )
    dg.Definitions.validate_loadable(definitions)
    tags = dict(zip(RANGE_TAGS, ("de", "ru"), strict=True))
    result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance, tags=tags)
    assert seen == [LANGUAGES]
    assert {tuple(event.asset_key.path) for event in result.get_asset_materialization_events()} >= {
        ("code", name) for name in ASSETS
    }
    assert sorted(other.texts()) == sorted(SAMPLE["en"])


def test_120_languages(training_lab, instance):
    names = [f"l{number:03d}" for number in range(120)]
    for number, name in enumerate(names):
        training_lab.write(f"raw/{name}/a.jsonl", prose(3, number))
    ticks = Ticks(training_lab.set(schedule={"settle_seconds": 0}), instance)
    assert tuple(training_lab.run().work.values()) == (120, 1, 120)
    assert sorted(instance.get_materialized_partitions(dg.AssetKey("packed_shards"))) == names
    training_lab.write("raw/l107/b.jsonl", ["new"])
    assert ticks.schedule() == [["l107"]]
    assert "new" in training_lab.texts("l107")
