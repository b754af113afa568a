"""The real web server and daemon. Each test starts from a built project, so most share one server."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest
from playwright.sync_api import expect

from tokenize_pipeline_tests.compute.test_cluster import dask
from tokenize_pipeline_tests.lab import ROOT, SAMPLE, Lab, jsonl, prose, wait_for
from tokenize_pipeline_tests.orchestration.driving import LANGUAGES, fill
from tokenize_pipeline_tests.orchestration.servers import REPOSITORY, browser_page, is_running, poll, serving

pytestmark = pytest.mark.servers

# A tick of the schedule would add runs of its own.
SETTINGS = {"tokenizer": {"train": {"vocab_size": 400}}, "schedule": {"cron": None, "settle_seconds": 0}}


def ui(lab, **options):
    return serving(lambda port: lab.start("ui", "--port", port, **options))


def failed_steps(run):
    return [step["stepKey"] for step in run["stepStats"] if step["status"] == "FAILURE"]


class TestOneServer:
    @pytest.fixture(scope="class")
    @staticmethod
    def running(tmp_path_factory):
        lab = fill(Lab(tmp_path_factory.mktemp("ui"))).set(**SETTINGS)
        with (lab.root / "said").open("w") as said, ui(lab, stdout=said) as server:
            yield lab, server
        assert server.process.returncode == 0

    @pytest.fixture
    def lab(self, running):
        """Only the job that retrains may change the vocabulary, and each test leaves the graph green."""
        lab, server = running
        lab.run()
        lab.vocabulary = lab.manifest()["tokenizer"]
        yield lab
        assert [lab.manifest(name)["tokenizer"] for name in LANGUAGES] == [lab.vocabulary] * 3
        poll(lambda: server.reasons() == {} and not server.red(), 60)

    @pytest.fixture
    def server(self, running):
        return running[1]

    def test_it_is_on_loopback_with_no_telemetry(self, server):
        family = psutil.Process(server.process.pid).children(recursive=True)
        listening = [
            c.laddr.ip for child in family if is_running(child) for c in child.net_connections() if c.status == "LISTEN"
        ]
        assert listening == ["127.0.0.1"]
        assert server.ask("{ instance { runQueueConfig { maxConcurrentRuns } } }") == {
            "runQueueConfig": {"maxConcurrentRuns": 1}
        }
        with urllib.request.urlopen(server.url) as page:
            assert re.search(rb'"telemetryEnabled":\s*"?false', page.read())

    def test_materialize_all_publishes_the_good_language_and_a_retry_mends_the_bad(self, lab, server):
        lab.write("raw/de/1.jsonl", prose(40, 1)), lab.write("raw/en/1.jsonl", "broken\n")
        poll(lambda: "packed_shards" in (server.reasons() or ()))
        with browser_page(server.url) as page:
            page.goto(re.search(r"Dagster is at (\S+)", poll((lab.root / "said").read_text))[1])
            expect(page.get_by_text(re.compile(r"[0-9] / [0-9] Passed")).first).to_be_visible(timeout=60_000)
            page.get_by_role("button", name="Materialize all").click()
            page.get_by_role("button", name="All", exact=True).click()
            page.get_by_role("button", name="Launch").click()
            poll(lambda: any(run["status"] == "FAILURE" for run in server.runs()[:1]))
            failed, tokenizers = server.runs()[:2]
            assert failed_steps(failed) == ["tokenized_documents"]
            assert server.red() == {("tokenized_documents", "en"), ("packed_shards", "en")}
            assert set(prose(40, 1)) < set(lab.texts("de"))
            lab.write("raw/en/1.jsonl", prose(40, 2))
            page.goto(f"{server.url}/runs/{failed['runId']}")
            expect(page.get_by_text("1.jsonl, line 1").first).to_be_visible(timeout=60_000)
        assert server.re_execute(failed["runId"], "FROM_FAILURE") == "SUCCESS"
        assert not server.red() and set(prose(40, 2)) < set(lab.texts())
        assert [step["stepKey"] for step in tokenizers["stepStats"]] == ["trained_tokenizer"]
        assert server.re_execute(tokenizers["runId"], "ALL_STEPS") == "SUCCESS"

    def test_a_backfill_goes_on_when_a_language_fails_before_the_shared_tokenizer(self, lab, server):
        (lab.root / "raw/de").rename(lab.root / "unmounted")
        lab.write("raw/en/2.jsonl", ["not chosen"]), lab.write("raw/ru/2.jsonl", ["chosen"])
        backfill, status = server.backfill(["de", "ru"])
        assert (status, {language for _, language in server.red()}) == ("COMPLETED_FAILED", {"de"})
        assert ("raw_corpus", "de") in server.red()
        assert "chosen" in lab.texts("ru") and "not chosen" not in lab.texts()
        (lab.root / "unmounted").rename(lab.root / "raw/de")
        lab.write("raw/de/2.jsonl", ["back"])
        assert server.retry_backfill(backfill)[1] == "COMPLETED_SUCCESS"
        assert "back" in lab.texts("de")
        lab.run()

    def test_a_run_of_the_command_line_is_re_executed_in_every_way(self, lab, server):
        lab.write("raw/de/3.jsonl", ["good"]), lab.write("raw/en/3.jsonl", "broken\n")
        run_id = json.loads(lab.cli("run", "--json", "--set", "packing.seed=7", code=1).stdout)["dagster_run_id"]
        query = "query($job: PipelineSelector!) { pipelineOrError(params: $job) { ... on Pipeline { runs { id } } } }"
        assert {"id": run_id} in server.ask(query, job={"pipelineName": "build_shards", **REPOSITORY})["runs"]
        for strategy in ("FROM_ASSET_FAILURE", "FROM_FAILURE", "ALL_STEPS"):
            lab.write("raw/en/3.jsonl", [strategy])
            assert server.re_execute(run_id, strategy) == "SUCCESS"
            assert strategy in lab.texts() and not server.red()
        assert lab.manifest()["settings"]["packed_shards"]["packing"]["seed"] == 7
        assert server.ended(server.launch("build_shards")) == "SUCCESS"  # The Launchpad, with no partition.
        assert {lab.manifest(name)["settings"]["packed_shards"]["packing"]["seed"] for name in LANGUAGES} == {0}

    def test_the_job_that_retrains_does_so_once(self, lab, server):
        lab.write("raw/en/4.jsonl", prose(200, 4))
        assert server.ended(run_id := server.launch("retrain_tokenizer")) == "SUCCESS"
        assert lab.manifest()["tokenizer"] != lab.vocabulary
        lab.vocabulary = lab.manifest()["tokenizer"]
        lab.write("raw/en/5.jsonl", prose(200, 5))
        assert server.re_execute(run_id, "ALL_STEPS") == "SUCCESS"

    def test_a_config_error_is_shown_and_then_what_the_correction_makes_stale(self, lab, server):
        def said():
            return (lab.root / "said").read_text()

        runs = len(server.runs())
        lab.file.write_text(lab.file.read_text() + "packing: {sequence_lenght: 64}\n")
        poll(lambda: "Did you mean" in str(server.reasons()), 30)
        assert "Did you mean `packing.sequence_length`" in said() and "loaded again" not in said()
        assert server.partitions() == LANGUAGES
        lab.set(packing={"sequence_length": 64}).write("raw/en/6.jsonl", ["more"])
        poll(lambda: "loaded again" in said(), 60)
        setting = "packing.sequence_length: 2048 -> 64"
        expected = {"de, ru": setting, "en": f"en/6.jsonl was added; {setting}"}
        poll(lambda: (server.reasons() or {}).get("packed_shards") == expected, 60)
        assert len(server.runs()) == runs
        lab.write("incoming/a.jsonl", SAMPLE["ja"]).parent.rename(lab.root / "raw/ja")
        poll(lambda: server.partitions() == sorted([*LANGUAGES, "ja"]), 60)
        lab.run(keep_tokenizer=True)

    def test_the_sensor_fails_once_on_a_bad_file_and_then_finishes_a_retraining(self, lab, server):
        lab.write("raw/de/7.jsonl", prose(200, 7))
        lab.run(retrain=True, languages="de")
        bad, runs = lab.write("raw/en/7.jsonl", "broken\n"), len(server.runs())
        server.start_sensor()
        poll(lambda: "7.jsonl, line 1" in str(server.reasons()))
        query = "mutation($it: SensorSelector!) { sensorDryRun(selectorData: $it, cursor: null) "
        query += "{ ... on DryRunInstigationTick { evaluationResult { skipReason } } } }"
        tick = server.ask(query, it={"sensorName": "files_changed", **REPOSITORY})["evaluationResult"]
        assert tick == {
            "skipReason": "These languages failed on their data, and wait until their files or the settings change: en."
        }
        assert lab.manifest("de")["tokenizer"] == lab.vocabulary
        bad.unlink()
        poll(lambda: server.reasons() == {})
        assert [run["status"] for run in server.runs()[:-runs]] == ["SUCCESS", "FAILURE"]
        assert lab.manifest()["tokenizer"] != lab.vocabulary
        lab.vocabulary = lab.manifest()["tokenizer"]


def test_terminate_stops_a_run_and_the_sensor_resumes_one_that_was_stopped_with_the_ui(training_lab):
    lab = fill(training_lab).set(**SETTINGS).set(tokenizer={"train": {"model": "unigram", "vocab_size": 2000}})
    lab.write("raw/en/slow.jsonl", [f"{text} {os.urandom(300).hex()}" for text in prose(40_000)])

    def workers():
        family = psutil.Process(server.process.pid).children(recursive=True)
        return [child for child in family if is_running(child) and "popen_loky" in " ".join(child.cmdline())]

    def log(run_id):
        query = "query($id: ID!) { logsForRun(runId: $id) { ... on EventConnection "
        return str(server.ask(query + "{ events { ... on MessageEvent { message } } } } }", id=run_id))

    with ui(lab) as server:
        run_id = server.launch("build_shards", {"dagster/partition": "en"})
        for worker in poll(workers):
            worker.suspend()  # So that the step is a long one on any machine.
        poll(lambda: re.search(r"Sampling: \S+ \w+ of|Training: \d+ s so far", log(run_id)))
        assert server.runs()[0]["status"] == "STARTED"
        server.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run_id)
        poll(lambda: server.runs()[0]["status"] == "CANCELED" and not workers(), 30)
        server.start_sensor()
        poll(lambda: server.runs()[0]["status"] in ("STARTING", "STARTED"))
    assert not lab.current().exists()
    (lab.root / "raw/en/slow.jsonl").unlink()
    with ui(lab.set(**SETTINGS)) as server:
        poll(lambda: server.runs()[0]["status"] == "SUCCESS")
        assert [run["status"] for run in server.runs()] == ["SUCCESS", "FAILURE", "CANCELED"]
    assert sorted(lab.texts()) == sorted(SAMPLE["en"])


def test_materialize_all_publishes_a_mixture_with_its_languages(lab):
    components = [{"source": "0", "languages": ["de", "en"]}]
    fill(lab).set(schedule={"cron": None}, mixtures={"both": {"components": components}})
    with ui(lab) as server:
        assert server.backfill(LANGUAGES)[1] == "COMPLETED_SUCCESS"
        poll(lambda: server.reasons() == {} and not server.red(), 60)
    assert sorted(lab.texts("mixtures/both")) == sorted(SAMPLE["de"] + SAMPLE["en"])
    assert list(lab.published.snapshot.members) == [*LANGUAGES, "mixtures/both"]
    assert lab.run().dagster_run_id is None


def test_a_backfill_and_the_sensor_with_sources_and_output_on_s3_and_a_cluster(tmp_path, s3, s3_server):
    client, url = s3
    client.pipe({f"{url}/raw/{name}/a.jsonl": jsonl(SAMPLE[name]) for name in LANGUAGES})
    places = {"sources": [{"path": url + "/raw/{language}"}], "cache": f"{url}/cache", "output": {"path": f"{url}/out"}}
    lab = Lab(tmp_path / "project").set(**SETTINGS, **places, storage_options={"s3": s3_server})

    def documents():
        published = lab.published
        return {name: found.counts.documents for name in LANGUAGES if (found := published.manifest(name))}

    with dask(tmp_path, workers=1) as (address, _), ui(lab.set(compute={"cluster": address})) as server:
        assert server.backfill(LANGUAGES)[1] == "COMPLETED_SUCCESS"
        counts, runs = documents(), len(server.runs())
        assert counts == {name: len(SAMPLE[name]) for name in LANGUAGES}
        client.pipe(f"{url}/raw/de/b.jsonl", jsonl(["more"]))
        client.rm(f"{url}/out/ru", recursive=True)
        server.start_sensor()
        poll(lambda: len(server.runs()) > runs)
        assert server.ended(server.runs()[0]["runId"]) == "SUCCESS"
        poll(lambda: server.reasons() == {})
        assert [run["status"] for run in server.runs()] == ["SUCCESS"] * (runs + 1)
    assert documents() == counts | {"de": counts["de"] + 1}
    assert lab.faults() == [{}] * 3


def test_under_plain_dagster_dev_the_schedule_and_the_sensor_start_one_run_for_a_new_language(lab):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, lab.root)
    lab.write("raw/en/a.jsonl", SAMPLE["en"])
    lab.set(schedule={"cron": "* * * * *", "settle_seconds": 0}).build()

    def start(port):
        return subprocess.Popen(
            [sys.executable, "-m", "dagster", "dev", "--port", str(port)],
            cwd=lab.root,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    # Unlike `ui`, `dagster dev` can leave its code server to time out.
    with serving(start, signal.SIGINT, stops_its_children=False) as server:
        assert server.partitions() == ["en"]
        wait_for(lambda: time.time() % 60 > 57)  # So that both tick within seconds of each other.
        lab.write("incoming/a.jsonl", SAMPLE["ru"]).parent.rename(lab.root / "raw/ru")
        since = time.time()
        server.start_sensor()
        poll(lambda: all(server.ticks(name, since) for name in ("refresh_shards", "files_changed")))
        poll(lambda: server.runs() and server.runs()[0]["status"] == "SUCCESS")
        ticks = server.ticks("refresh_shards", since) + server.ticks("files_changed", since)
        assert (len(server.runs()), set(ticks)) == (1, {"SUCCESS", "SKIPPED"})
    assert (sorted(lab.texts()), sorted(lab.texts("ru"))) == (sorted(SAMPLE["en"]), sorted(SAMPLE["ru"]))
