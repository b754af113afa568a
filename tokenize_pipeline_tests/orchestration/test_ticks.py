"""The schedule and the two sensors, evaluated in this process."""

import asyncio
import os
import shutil
import time

import dagster as dg
import pytest
from dagster._core.events import StepMaterializationData
from dagster._core.loader import LoadingContextForTest

from tokenize_pipeline.orchestration import automation, internals, survey
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.freshness import report_error
from tokenize_pipeline.orchestration.instance import NO_CAPTURE, open_instance
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.tokenizer import encode as encoding
from tokenize_pipeline_tests.corpus.test_web import C4, by_language, gz, hub  # noqa: F401
from tokenize_pipeline_tests.lab import Lab, jsonl, prose
from tokenize_pipeline_tests.orchestration.driving import (
    ASSETS,
    LANGUAGES,
    Ticks,
    fill,
    materialize,
    red,
    retrain,
    unsynced,
)

HELD = "These languages failed on their data, and wait until their files or the settings change: {}."


@pytest.fixture
def instance(tmp_path):
    """The project's own, which is quicker to write to."""
    with open_instance(Project(Lab(tmp_path / "project").config), NO_CAPTURE) as opened:
        yield opened


def event_count(instance):
    return instance.event_log_storage.get_maximum_record_id()


def test_the_schedule_builds_what_changed_in_one_run_and_keeps_the_vocabulary(training_lab, instance):
    lab = fill(training_lab)
    ticks = Ticks(lab, instance)
    assert ticks.schedule() == LANGUAGES
    first = lab.manifest()["tokenizer"]
    (lab.root / "raw/en/a.jsonl").touch()
    assert ticks.schedule() == "Nothing changed."
    for language in ("de", "ru", "ja"):
        lab.write(f"raw/{language}/b.jsonl", prose(30))
    assert ticks.schedule() == ["de", "ja", "ru"]
    assert lab.manifest("ja")["tokenizer"] == lab.manifest("de")["tokenizer"] == first
    assert "ja" in instance.get_materialized_partitions(dg.AssetKey("packed_shards"))
    lab.set(packing={"sequence_length": 7})
    assert ticks.schedule() == ["de", "en", "ja", "ru"]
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
    assert ticks.schedule() == ["de"]
    assert ticks.schedule() == "Files are still being written for en, ru."


def test_the_schedule_does_not_publish_a_language_that_lost_its_files(lab, instance):
    fill(lab).write("raw/en/share.jsonl", prose(500))
    lab.build()
    ticks, before = Ticks(lab, instance), lab.published_bytes()
    (lab.root / "raw/en/share.jsonl").unlink()
    shutil.rmtree(lab.root / "raw/ru")
    assert ticks.schedule() == ["en", "ru"]
    assert (instance.get_runs()[0].status.value, lab.published_bytes()) == ("FAILURE", before)
    assert ticks.schedule() == HELD.format("en, ru")


def test_a_bad_file_fails_once_and_is_green_once_it_is_deleted(training_lab, instance):
    lab = fill(training_lab)
    ticks = Ticks(lab, instance)
    assert ticks.definitions.resolve_sensor_def("files_changed").default_status == dg.DefaultSensorStatus.STOPPED
    lab.run()
    bad = lab.write("raw/en/b.jsonl", "broken\n")
    assert ticks.sensor() == ["en"]
    assert ticks.sensor() == ticks.schedule() == HELD.format("en")
    assert "b.jsonl, line 1" in ticks.look()["tokenized_documents"]["en"]
    assert red(instance) == {("tokenized_documents", "en"), ("packed_shards", "en")}
    bad.unlink()
    assert (ticks.look(), red(instance), unsynced(lab, instance)) == ({}, set(), set())
    assert ticks.sensor() == "Nothing changed."
    assert len(instance.get_runs()) == 2


def test_mending_one_language_frees_those_that_its_sample_held_up(training_lab, instance):
    ticks = Ticks(fill(training_lab), instance)
    training_lab.write("raw/en/b.jsonl", "broken\n")
    assert ticks.sensor() == LANGUAGES
    assert ticks.sensor() == HELD.format("de, en, ru")
    training_lab.write("raw/en/b.jsonl", ["mended"])
    assert ticks.sensor() == LANGUAGES
    assert (ticks.sensor(), red(instance)) == ("Nothing changed.", set())


def test_a_bad_record_that_a_worker_finds_is_not_tried_again(lab, instance):
    ticks = Ticks(fill(lab), instance)
    lab.write("raw/en/b.jsonl", jsonl(["word " * 100] * 5000) + b"broken\n")
    assert (ticks.sensor(), ticks.sensor()) == (LANGUAGES, HELD.format("en"))


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), ZeroDivisionError()])
def test_any_other_failure_is_tried_again_after_a_growing_pause(lab, instance, monkeypatch, fault):
    def fail(*_):
        raise fault

    ticks = Ticks(fill(lab), instance)
    with monkeypatch.context() as broken:
        broken.setattr(encoding.Encoder, "encode", fail)
        assert ticks.sensor() == ticks.sensor() == LANGUAGES
    assert ticks.sensor().startswith("The last 2 runs did not finish this work.")
    monkeypatch.setattr(automation, "_FIRST_PAUSE_SECONDS", 0)
    assert ticks.sensor() == LANGUAGES
    assert (ticks.sensor(), red(instance)) == ("Nothing changed.", set())


def test_a_hub_that_is_down_is_tried_again(lab, instance, monkeypatch):
    def fail(*_, **__):
        raise ConnectionError("it is down")

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    ticks = Ticks(fill(lab).set(tokenizer={"load": "some/tokenizer"}), instance)
    assert ticks.sensor() == ticks.sensor() == LANGUAGES


def test_a_filter_that_leaves_nothing_is_not_tried_again(lab, instance):
    lab.write("raw/en/a.jsonl", [{"text": "one", "score": 1}])
    lab.set(sources=[{"path": "raw/{language}", "where": "score > 1"}], schedule={"settle_seconds": 0})
    ticks = Ticks(lab, instance)
    assert (ticks.sensor(), ticks.sensor()) == (["en"], HELD.format("en"))


def test_a_lost_output_is_built_each_time(lab, instance):
    ticks = Ticks(fill(lab), instance)
    for _ in range(3):
        assert (ticks.sensor(), ticks.sensor()) == (LANGUAGES, "Nothing changed.")
        shutil.rmtree(lab.root / "out")


def test_the_sensor_finishes_a_switch_of_vocabulary_and_waits_quietly_for_bad_data(training_lab, instance):
    lab = fill(training_lab)
    ticks, first = Ticks(lab, instance), lab.build().snapshot
    lab.write("raw/de/b.jsonl", prose(80))
    lab.run(retrain=True, languages="de")
    assert "was built before" in ticks.look()["packed_shards"]["de"]
    lab.write("raw/en/b.jsonl", "broken\n")
    assert ticks.sensor() == LANGUAGES
    assert (ticks.sensor(), lab.published.snapshot.id) == (HELD.format("en"), first)
    lab.write("raw/en/b.jsonl", ["mended"])
    assert ticks.sensor() == LANGUAGES
    assert lab.published.snapshot.id != first and not lab.published.waiting
    assert (ticks.sensor(), ticks.look()) == ("Nothing changed.", {})


def test_to_re_execute_a_retraining_trains_only_if_it_never_did(training_lab, instance):
    lab = fill(training_lab)
    lab.build()
    vocabularies = [lab.manifest()["tokenizer"]]
    lab.write("raw/en/b.jsonl", "broken\n")
    failed = retrain(lab, instance)
    for seed, parent in enumerate([failed.run_id, None, failed.run_id]):
        lab.write("raw/en/b.jsonl", prose(80, seed))
        assert retrain(lab, instance, parent).success
        vocabularies.append(lab.manifest()["tokenizer"])
    assert not failed.success
    assert vocabularies[0] != vocabularies[1] != vocabularies[2] == vocabularies[3]


def test_the_schedule_and_the_sensor_start_one_run_between_them(lab, instance, monkeypatch):
    ticks = Ticks(fill(lab), instance)
    assert ticks.evaluate("refresh_shards").run_requests
    assert ticks.sensor() == "An earlier run is still under way."
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)  # The request was only previewed.
    assert ticks.sensor() == LANGUAGES


def test_the_graph_says_what_is_out_of_date_and_why(training_lab, instance):
    lab = fill(training_lab)
    ticks = Ticks(lab, instance)
    lab.build()
    assert (ticks.look(), unsynced(lab, instance)) == ({}, set())  # The history learns of an output that it never saw.
    lab.write("raw/en/b.jsonl", ["more"])
    lab.set(packing={"sequence_length": 64})
    setting = "packing.sequence_length: 2048 -> 64"
    assert ticks.look() == {
        "tokenized_documents": {"en": "en/b.jsonl was added"},
        "packed_shards": {"de, ru": setting, "en": f"en/b.jsonl was added; {setting}"},
    }
    shown = [internals.shown_check(instance, dg.AssetCheckKey(dg.AssetKey(name), "up_to_date")) for name in ASSETS[3:5]]
    assert [check.severity.value for check in shown] == ["WARN", "ERROR"]  # Only an error colours the asset.
    count = event_count(instance)
    assert ticks.look() and event_count(instance) == count and not instance.get_runs()
    lab.run(languages="en")
    assert ticks.look() == {"packed_shards": {"de, ru": setting}}
    lab.file.write_text("sourcse: []")
    assert "Did you mean `sources`" in ticks.look()["raw_corpus"]["error"]


def test_checks_that_a_failed_run_never_reached_are_evaluated_again(lab, instance):
    fill(lab).run()
    assert not materialize(lab, instance, None, languages=["misspelt"]).success
    key = dg.AssetCheckKey(dg.AssetKey("packed_shards"), "tokens_add_up")
    assert internals.shown_check(instance, key) is None
    assert Ticks(lab, instance).look() == {} and internals.shown_check(instance, key).passed


def test_files_that_are_too_large_to_hash_in_a_tick_are_named(training_lab, instance, monkeypatch):
    lab = fill(training_lab)
    ticks = Ticks(lab, instance)
    monkeypatch.setattr(survey, "_MOST_READ_BYTES", 100)
    assert ticks.look()["trained_tokenizer"] == {"de, en, ru": "first build"}
    lab.run()
    lab.write("raw/en/b.jsonl", prose(20))
    assert ticks.look()["packed_shards"] == {"en": "en/b.jsonl is new or was written to"}
    assert ticks.schedule() == ["en"]


def test_sources_that_are_slow_to_list_are_looked_at_less_often(lab, instance, monkeypatch):
    ticks = Ticks(fill(lab), instance)
    monkeypatch.setattr(automation, "_REST_FACTOR", 10**6)
    cursor, messages = None, []
    for _ in range(3):
        tick = ticks.evaluate("show_what_is_stale", cursor)
        cursor, messages = tick.cursor, [*messages, tick.skip_message[:16]]
    assert messages == ["Out of date: de,", "Out of date: de,", "The sources are "]


def test_the_history_grows_with_what_changed_and_not_with_the_languages(training_lab, instance):
    def events_for_two_changed(count, build):
        lab, names = training_lab, [f"l{number:03d}" for number in range(count)]
        for number, name in enumerate(names):
            lab.write(f"raw/{name}/a.jsonl", prose(3, number))
        lab.run(keep_tokenizer=True)
        assert sorted(instance.get_materialized_partitions(dg.AssetKey("packed_shards"))) == names
        counts = []
        for start in build:
            for name in (names[0], names[-1]):
                lab.write(f"raw/{name}/b{len(instance.get_runs())}.jsonl", ["new"])
            start()
            counts.append(len(instance.all_logs(instance.get_runs()[0].run_id)))
        return counts

    lab = training_lab.set(schedule={"settle_seconds": 0}, tokenizer={"train": {"vocab_size": 280}})
    starts = [lab.run, lambda: Ticks(lab, instance).schedule()]
    assert events_for_two_changed(3, starts) == events_for_two_changed(105, starts)


def test_a_tick_builds_a_new_commit_of_a_hub_data_set(lab, hub, instance):  # noqa: F811
    hub.publish(C4)
    ticks = Ticks(by_language(lab), instance)
    assert (ticks.schedule(), ticks.schedule()) == (["de", "en"], "Nothing changed.")
    hub.publish(C4 | {"en/c4-train.00001.json.gz": gz(["newer"])})
    calls = hub.calls["api"]
    assert list(ticks.look()["packed_shards"]) == ["en"]
    assert hub.calls["api"] - calls <= 4  # At 30 looks in five minutes, of the 500 calls that the Hub allows.
    assert (ticks.sensor(), ticks.sensor()) == (["en"], "Nothing changed.")
    assert "newer" in lab.texts()


def test_the_graph_shows_a_result_from_the_same_second_as_a_materialization(lab, instance):
    key, catalog = dg.AssetKey("raw_corpus"), Catalog(fill(lab).config, LANGUAGES)
    event = dg.DagsterEvent(
        "ASSET_MATERIALIZATION", "job", event_specific_data=StepMaterializationData(dg.AssetMaterialization(key))
    )
    instance.report_dagster_event(event, "run")
    report_error(catalog, instance, "a mistake")
    record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, "up_to_date"))
    assert asyncio.run(record.targets_latest_materialization(LoadingContextForTest(instance)))
