"""The real web server and daemon."""

import contextlib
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
from playwright.sync_api import expect, sync_playwright

from tokenize_pipeline_tests.conftest import free_ports, need_program
from tokenize_pipeline_tests.lab import ROOT, SAMPLE, prose, wait_for

LANGUAGES = ["de", "en", "ru"]
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
BROWSER_FLAGS += ["--disable-component-update", "--disable-sync"]


@contextlib.contextmanager
def browser_page(origin):
    """A page that can reach nothing but `origin`."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1500, "height": 800})
        page.route("**", lambda route: route.continue_() if route.request.url.startswith(origin) else route.abort())
        page.set_default_timeout(90_000)
        yield page
        browser.close()


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Server:
    def __init__(self, port, process):
        self.url, self.process = f"http://127.0.0.1:{port}", process

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def partitions(self):
        assert self.process.poll() is None
        with contextlib.suppress(OSError):
            node = self.ask(
                '{ assetNodeOrError(assetKey: {path: ["packed_shards"]}) { ... on AssetNode { partitionKeys } } }'
            )
            return node.get("partitionKeys")
        return None

    def runs(self):
        return self.ask("{ runsOrError { ... on Runs { results { runId status tags { key value } } } } }")["results"]

    def backfill(self, languages):
        assets = [node["assetKey"] for node in self.ask("{ assetNodes { assetKey { path } } }")]
        launched = self.ask(
            "mutation($with: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $with) "
            "{ ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }",
            **{"with": {"partitionNames": languages, "assetSelection": assets}},
        )
        query = (
            "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"
        )
        return wait_for(
            lambda: (status := self.ask(query, id=launched["backfillId"])["status"]) != "REQUESTED" and status, 400
        )


@contextlib.contextmanager
def serving(start, stop=signal.SIGTERM, stops_its_children=True):
    [port] = free_ports()
    with start(port) as process:
        try:
            server = Server(port, process)
            wait_for(server.partitions)
            yield server
        finally:
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.send_signal(stop)
            process.wait(60)
    for child in [] if stops_its_children else family:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    wait_for(lambda: not any(map(is_running, family)), 20)


def ui(lab, **options):
    for language in LANGUAGES:
        lab.write(f"raw/{language}/a.jsonl", SAMPLE[language])
    lab.set(schedule={"cron": None})  # A tick would add runs of its own.
    return serving(lambda port: lab.start("ui", "--port", port), **options)


def test_a_backfill_of_two_languages_in_three_keeps_the_shared_tokenizer(training_lab):
    lab = training_lab
    with ui(lab) as server:
        run_id = json.loads(lab.cli("run", "--json").stdout)["dagster_run_id"]
        assert [(run["runId"], run["status"]) for run in server.runs()] == [(run_id, "SUCCESS")]
        tokenizer = lab.manifest()["tokenizer"]
        for language in LANGUAGES:
            lab.write(f"raw/{language}/b.jsonl", prose(40))
        assert server.backfill(["de", "ru"]) == "COMPLETED_SUCCESS"
        assert [len(lab.texts(name)) - len(SAMPLE[name]) for name in LANGUAGES] == [40, 0, 40]
        assert lab.manifest("de")["tokenizer"] == tokenizer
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
    assert server.process.returncode == 0


def test_a_real_tick_under_plain_dagster_dev_builds_a_new_language(lab):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, lab.root)
    lab.write("raw/en/a.jsonl", SAMPLE["en"])
    lab.set(schedule={"cron": "* * * * *", "settle_seconds": 0})

    def start(port):
        return subprocess.Popen(
            [sys.executable, "-m", "dagster", "dev", "--port", str(port)],
            cwd=lab.root,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    # Unlike `ui`, `dagster dev` can leave its code server to time out.
    with serving(start, signal.SIGINT, stops_its_children=False) as server:
        assert server.partitions() == ["en"]
        lab.write("incoming/a.jsonl", SAMPLE["ru"]).parent.rename(lab.root / "raw/ru")
        wait_for(lambda: lab.current("ru").exists() and all(run["status"] == "SUCCESS" for run in server.runs()), 240)
        assert all({"key": "dagster/schedule_name", "value": "refresh_shards"} in run["tags"] for run in server.runs())
    assert (sorted(lab.texts()), sorted(lab.texts("ru"))) == (sorted(SAMPLE["en"]), sorted(SAMPLE["ru"]))


def test_materializing_from_the_asset_graph_in_a_browser(training_lab):
    with ui(training_lab, stop=signal.SIGINT) as server, browser_page(server.url) as page:
        page.goto(f"{server.url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch").click()
        wait_for(lambda: all(training_lab.current(name).exists() for name in LANGUAGES), 300)
        wait_for(lambda: all(run["status"] == "SUCCESS" for run in server.runs()))
        page.goto(f"{server.url}/runs/{server.runs()[0]['runId']}")
        expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=60_000)
        training_lab.write("raw/ja/a.jsonl", SAMPLE["ja"])
        wait_for(lambda: server.partitions() == sorted([*LANGUAGES, "ja"]))
    assert sorted(training_lab.texts()) == sorted(SAMPLE["en"])


def test_terminate_stops_a_run_and_its_workers(training_lab):
    lab = training_lab.set(tokenizer={"train": {"model": "unigram", "vocab_size": 2000}})
    lab.write("raw/en/slow.jsonl", [f"{text} {os.urandom(300).hex()}" for text in prose(40_000)])
    with ui(lab) as server:
        selector = {
            "jobName": "build_shards",
            "repositoryLocationName": "tokenize_pipeline",
            "repositoryName": "__repository__",
        }
        tags = [{"key": "dagster/partition", "value": "en"}]
        launch = "mutation($with: ExecutionParams!) { launchRun(executionParams: $with) "
        launch += "{ ... on LaunchRunSuccess { run { id } } } }"
        run_id = server.ask(launch, **{"with": {"selector": selector, "executionMetadata": {"tags": tags}}})["run"][
            "id"
        ]

        def workers():
            family = psutil.Process(server.process.pid).children(recursive=True)
            return [child for child in family if is_running(child) and "popen_loky" in " ".join(child.cmdline())]

        wait_for(lambda: list(lab.root.glob(".tokenize/samples/*.json")) and workers())
        time.sleep(4)  # Long enough for `ui` to have looked for dead runs.
        assert server.runs()[0]["status"] == "STARTED"
        server.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run_id)
        wait_for(lambda: server.runs()[0]["status"] == "CANCELED" and not workers(), 30)
    assert not lab.current().exists()
