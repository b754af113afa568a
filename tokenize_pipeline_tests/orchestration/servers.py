"""The real web server and daemon, and a browser, on loopback."""

import contextlib
import json
import signal
import time
import urllib.request

import psutil
from playwright.sync_api import sync_playwright

from tokenize_pipeline_tests.conftest import free_ports, need_program
from tokenize_pipeline_tests.lab import wait_for

REPOSITORY = {"repositoryLocationName": "tokenize_pipeline", "repositoryName": "__repository__"}
_RUN = "... on LaunchRunSuccess { run { id } }"
_BACKFILL = "... on LaunchBackfillSuccess { backfillId }"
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
        """The newest first."""
        fields = "runId jobName status tags { key value } stepStats { stepKey status }"
        return self.ask(f"{{ runsOrError {{ ... on Runs {{ results {{ {fields} }} }} }} }}")["results"]

    def mutate(self, name, argument, kind, value, on_success):
        query = f"mutation($value: {kind}) {{ {name}({argument}: $value) {{ {on_success} __typename "
        answer = self.ask(query + "... on PythonError { message } } }", value=value)
        assert answer["__typename"].endswith("Success"), answer
        return answer

    def launch(self, job, tags=(), **parameters):
        metadata = {"tags": [{"key": key, "value": value} for key, value in dict(tags).items()]}
        value = {"selector": {"jobName": job, **REPOSITORY}, "executionMetadata": metadata, **parameters}
        return self.mutate("launchRun", "executionParams", "ExecutionParams!", value, _RUN)["run"]["id"]

    def re_execute(self, run_id, strategy):
        value = {"parentRunId": run_id, "strategy": strategy}
        launched = self.mutate("launchRunReexecution", "reexecutionParams", "ReexecutionParams", value, _RUN)
        return self.ended(launched["run"]["id"])

    def ended(self, run_id):
        def status():
            [found] = [run["status"] for run in self.runs() if run["runId"] == run_id]
            return found in ("SUCCESS", "FAILURE", "CANCELED") and found

        return poll(status)

    def backfill(self, languages):
        """Its id and how it ended."""
        assets = [node["assetKey"] for node in self.ask("{ assetNodes { assetKey { path } } }")]
        value = {"partitionNames": languages, "assetSelection": assets}
        return self._follow(
            self.mutate("launchPartitionBackfill", "backfillParams", "LaunchBackfillParams!", value, _BACKFILL)
        )

    def retry_backfill(self, backfill_id):
        value = {"parentRunId": backfill_id, "strategy": "FROM_FAILURE"}
        return self._follow(
            self.mutate("reexecutePartitionBackfill", "reexecutionParams", "ReexecutionParams", value, _BACKFILL)
        )

    def _follow(self, launched):
        query = "query($id: String!) { partitionBackfillOrError(backfillId: $id) "
        query += "{ ... on PartitionBackfill { status } } }"
        name = launched["backfillId"]
        return name, poll(lambda: (status := self.ask(query, id=name)["status"]) != "REQUESTED" and status)

    def red(self):
        statuses = "assetPartitionStatuses { ... on DefaultPartitionStatuses { failedPartitions } }"
        return {
            (node["assetKey"]["path"][-1], language)
            for node in self.ask(f"{{ assetNodes {{ assetKey {{ path }} {statuses} }} }}")
            for language in node["assetPartitionStatuses"]["failedPartitions"]
        }

    def reasons(self):
        """What the graph shows of each asset's check up_to_date. None while it shows no result for one."""
        entries = "metadataEntries { label ... on TextMetadataEntry { text } }"
        checks = f"checks {{ name executionForLatestMaterialization {{ evaluation {{ success {entries} }} }} }}"
        query = f"{{ assetNodes {{ assetKey {{ path }} assetChecksOrError {{ ... on AssetChecks {{ {checks} }} }} }} }}"
        found = {
            node["assetKey"]["path"][-1]: (check["executionForLatestMaterialization"] or {}).get("evaluation")
            for node in self.ask(query)
            for check in node["assetChecksOrError"]["checks"]
            if check["name"] == "up_to_date"
        }
        if not found or not all(found.values()):
            return None
        return {
            name: {entry["label"]: entry["text"] for entry in result["metadataEntries"]}
            for name, result in found.items()
            if not result["success"]
        }

    def ticks(self, name, since):
        """How each of a schedule's or sensor's ticks ended."""
        query = "query($it: InstigationSelector!) { instigationStateOrError(instigationSelector: $it) "
        state = self.ask(
            query + "{ ... on InstigationState { ticks { status timestamp } } } }", it={"name": name, **REPOSITORY}
        )
        return [t["status"] for t in state.get("ticks", ()) if t["timestamp"] > since and t["status"] != "STARTED"]

    def start_sensor(self):
        query = "mutation($it: SensorSelector!) { startSensor(sensorSelector: $it) { __typename } }"
        assert self.ask(query, it={"sensorName": "files_changed", **REPOSITORY}) == {"__typename": "Sensor"}


def poll(condition, seconds=180):
    """As `wait_for`, but leaving the server time to work."""
    return wait_for(lambda: condition() or time.sleep(0.4), seconds)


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
