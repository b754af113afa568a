"""The definitions, on a real instance, in this process."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.storage.event_log import SqliteEventLogStorage

from tokenize_pipeline import (
    PipelineError,
    RunFailed,
    TokenDataset,
    TokenizePipelineComponent,
    build_definitions,
    load_config,
    run,
)
from tokenize_pipeline.compute import batching
from tokenize_pipeline.orchestration import internals, run_log
from tokenize_pipeline.orchestration.instance import fail_dead_runs
from tokenize_pipeline.orchestration.options import Options
from tokenize_pipeline.orchestration.run_log import Meter
from tokenize_pipeline.steps import graph
from tokenize_pipeline.steps.outcomes import Outcome
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.store import keys
from tokenize_pipeline.tokenizer import encode as encoding
from tokenize_pipeline_tests.lab import SAMPLE, Lab, prose, wait_for
from tokenize_pipeline_tests.orchestration.driving import (
    ASSETS,
    LANGUAGES,
    RANGE_TAGS,
    Ticks,
    events,
    fill,
    materialize,
    red,
    retrain,
    unsynced,
)


@pytest.fixture
def instance(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/dagster.yaml").write_text("telemetry: {enabled: false}\n")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    with dg.DagsterInstance.get() as opened:
        yield opened
    assert (tmp_path / "home/dagster.yaml").read_text() == "telemetry: {enabled: false}\n"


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
    assert shown["tokens_written"] == dg.IntMetadataValue(len(lab.documents()[0]))
    numbers = "documents_written text_bytes text_tokens bytes_per_token rows padding mb_per_second "
    numbers += "tokens_per_word unknown_rate vocabulary_use packing_efficiency"
    assert all(isinstance(shown[name].value, int | float) for name in numbers.split())
    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert set(checks) == {
        "ids_within_vocabulary",
        "decode_round_trip",
        "records_add_up",
        "tokens_add_up",
        "one_vocabulary",
        "up_to_date",
    }
    assert all(check.passed for check in checks.values())
    assert checks["decode_round_trip"].metadata["documents_checked"].value > 3
    assert checks["decode_round_trip"].metadata["languages"].value == "de, en, ru"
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
    assert status("packed_shards", "en", "en", force=True) == "built"
    assert lab.manifest()["tokenizer"] == first
    with pytest.raises(dg.DagsterInvalidConfigError):
        materialize(lab, instance, retrain=True)
    assert retrain(lab, instance).success
    assert lab.manifest()["tokenizer"] == lab.manifest("ru")["tokenizer"] != first
    assert (unsynced(lab, instance), red(instance)) == (set(), set())


def test_the_job_that_retrains_says_so_and_heeds_freeze(training_lab, lab, instance):
    assert [job.name for job in build_definitions(fill(lab).config).jobs] == ["build_shards"]
    lab = training_lab.set(tokenizer={"train": {"vocab_size": 300, "freeze": True}})
    first = fill(lab).build().snapshot
    job = build_definitions(lab.config).resolve_job_def("retrain_tokenizer")
    assert "The ids change" in job.description and not job.is_asset_job
    assert "freeze: true" in retrain(lab, instance).failure_data_for_node("retrain_and_rebuild").error.message
    assert lab.published.snapshot.id == first


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("a range", "raw_corpus"),
        ("no partition", "tokenized_documents"),
        ("the command line", "raw_corpus"),
        ("an executor that stops", "tokenized_documents"),
    ],
)
def test_a_language_fails_alone_at_its_own_step(training_lab, instance, start, step):
    lab = fill(training_lab)
    lab.build()
    lab.write("raw/de/b.jsonl", ["good"])
    lab.write("raw/en/b.jsonl", "broken\n") if step == "tokenized_documents" else lab.write("raw/en/a.jsonl", ["x"])
    if start == "the command line":
        with pytest.raises(RunFailed, match=r"^en: [^\n]*$"):
            lab.run()
    elif start == "an executor that stops":
        job = build_definitions(lab.config).resolve_job_def("build_shards")
        job.execute_in_process(instance=instance, raise_on_error=False)
    else:
        materialize(lab, instance, "de" if start == "a range" else None)
    [failed] = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.STEP_FAILURE)
    assert failed.step_key == ("packed_shards" if start == "an executor that stops" else step)
    assert failed.dagster_event.step_failure_data.user_failure_data.metadata["failed_languages"].value == "en"
    assert red(instance) == {(name, "en") for name in ASSETS[ASSETS.index(step) :] if name != "trained_tokenizer"}
    assert "good" in lab.texts("de")


def test_a_bad_language_does_not_stop_the_training_of_the_others(training_lab, instance):
    lab = fill(training_lab).set(tokenizer={"train": {"vocab_size": 300, "per_language": True}})
    lab.write("raw/en/b.jsonl", "broken\n")
    assert set(events(materialize(lab, instance), "packed_shards")) == {"de", "ru"}
    assert red(instance) == {(name, "en") for name in ASSETS[1:]}


def test_a_step_reports_what_it_had_to_build_upstream(lab, instance):
    fill(lab).write("raw/en/b.jsonl", "broken\n")
    assert not materialize(lab, instance, assets=["packed_shards"]).success
    assert red(instance) == {("tokenized_documents", "en"), ("packed_shards", "en")}
    lab.write("raw/en/b.jsonl", ["mended"])
    assert materialize(lab, instance, "en", "en", assets=["packed_shards"]).success
    assert (red(instance), unsynced(lab, instance)) == (set(), set())


def test_a_label_has_one_meaning_and_each_language_its_own_plots(training_lab, instance):
    result = materialize(fill(training_lab), instance)
    values, trends = {}, {}
    for event in result.get_asset_materialization_events():
        for label, entry in event.materialization.metadata.items():
            if label.startswith("trend/"):
                trends.setdefault(label, set()).add(event.partition)
            if type(entry.value) in (int, float) and label != "mb_per_second":
                values.setdefault((event.partition, label), set()).add(entry.value)
    assert {len(found) for found in values.values()} == {1}
    assert values["en", "trend/en/tokens_written"] == {values["en", "text_tokens"].pop() + len(SAMPLE["en"])}
    assert all(languages == {label.split("/")[1]} for label, languages in trends.items())


def test_a_long_step_logs_its_progress(lab, instance, monkeypatch):
    real = encoding.Encoder.encode

    def lines():
        return [entry.user_message for entry in instance.all_logs(instance.get_runs()[0].run_id)]

    def wait_for_a_line(self, texts):
        before = sum("Tokenizing" in line for line in lines())
        wait_for(lambda: sum("Tokenizing" in line for line in lines()) > before, 10)
        return real(self, texts)

    monkeypatch.setattr(run_log, "_EVERY_SECONDS", 0.05)
    monkeypatch.setattr(batching, "_BATCH_ITEMS", 1)
    monkeypatch.setattr(encoding.Encoder, "encode", wait_for_a_line)
    fill(lab).run()
    assert any(re.fullmatch(r"Tokenizing: [\d.]+ kB of [\d.]+ kB, .*B/s, about \d+ s left", line) for line in lines())


def test_the_lines_of_a_meter():
    now = [0]
    sized, unsized = Meter("Packing", 10**11, lambda: now[0]), Meter("Training", None, lambda: now[0])
    now[0] = 100
    assert (str(sized), str(unsized)) == ("Packing: 0 B of 100.0 GB after 1 min 40 s", "Training: 1 min 40 s so far")
    sized.advance(2e9), unsized.advance(1)
    assert str(sized) == "Packing: 2.0 GB of 100.0 GB, 20.0 MB/s, about 1 h 21 min left"
    assert (sized.is_finished, unsized.is_finished) == (False, True)


def test_a_new_shared_step_needs_only_its_place_in_the_graph(lab, instance, monkeypatch):
    built = set()

    def plan(run, languages, documents):
        key = "-".join(found.value.key[:8] for found in documents.values() if found.value)
        return dict.fromkeys(languages, Outcome(SimpleNamespace(key=key), () if key in built else ("new documents",)))

    def build(run, planned, documents):
        built.update(found.value.key for found in planned.values())
        return planned

    step = graph.Step("Mixed.", ("tokenized_documents",), plan, build, is_shared=True)
    monkeypatch.setitem(graph._STEPS, "mixed", step)
    monkeypatch.setitem(keys.STAGE_VERSIONS, "mixed", 1)
    result = materialize(fill(lab), instance)
    assert [event.step_key for event in result.get_step_success_events()][-2:] == ["packed_shards", "mixed"]
    assert list(events(result, "mixed")) == [None]
    lab.write("raw/en/b.jsonl", ["more"])
    assert Ticks(lab, instance).look()["mixed"] == {"de, en, ru": "new documents"}


def test_a_run_of_the_command_line_stores_what_repeats_it_and_no_secret(lab, instance):
    def repeat(config):
        stored = instance.get_run_by_id(run(config, force="packed_shards", languages="en").dagster_run_id)
        assert "test-secret" not in json.dumps(stored.run_config)
        return Options(**stored.run_config["resources"]["pipeline"]["config"])

    options = repeat(load_config(fill(lab).file, ["packing.sequence_length=9"]))
    assert options.apply(lab.config).packing.sequence_length == 9
    request = options.request(ASSETS, [])
    assert (request.languages, request.force) == (("en",), ("packed_shards",))
    with pytest.raises(PipelineError, match="has loaded another config"):
        options.apply(load_config(shutil.copy(lab.file, lab.root / "other.yaml")))
    with pytest.raises(PipelineError, match="used no config file"):
        repeat(lab.config.model_copy(update={"on_bad_record": "skip"})).apply(lab.config)
    with pytest.raises(PipelineError, match=r"--set storage_options\.s3\.secret`, which may hold a secret"):
        repeat(load_config(lab.file, ["storage_options.s3.secret=test-secret"])).apply(lab.config)


def test_a_bug_in_a_step_reaches_the_caller_as_it_is(lab, instance, monkeypatch):
    monkeypatch.setattr(encoding.Encoder, "encode", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fill(lab).run()
    assert red(instance) >= {("tokenized_documents", language) for language in LANGUAGES}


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


def test_the_user_s_instance_keeps_its_own_storage(lab, instance, monkeypatch):
    seen, real = [], internals.provenance

    def look(opened, parents):
        seen.append(type(opened.event_log_storage) is not SqliteEventLogStorage)
        return real(opened, parents)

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
