"""`ui`: Dagster's code server, web server and daemon, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from tokenize_pipeline.config import Config, reload_config
from tokenize_pipeline.config.file import CONFIG_VARIABLE
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.automation import build_schedules
from tokenize_pipeline.orchestration.catalog import LOCATION, Catalog
from tokenize_pipeline.orchestration.freshness import report_error
from tokenize_pipeline.orchestration.instance import dagster_home, fail_dead_runs, fail_runs_of, open_instance
from tokenize_pipeline.steps.languages import known_languages
from tokenize_pipeline.steps.project import Project

HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 8
_RELOAD = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{ __typename }} }}'


def serve(config: Config, port: int, say: Callable[[str], None]) -> None:
    """Runs until it is interrupted."""
    loaded, error = _checked_catalog(config), None  # A mistake shows here, and not in a server's log.
    _check_port(port)
    project, url = Project(config), f"http://{HOST}:{port}"
    log = project.state / "ui.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {CONFIG_VARIABLE: str(config.origin.file), "DAGSTER_HOME": str(dagster_home(project))}
    with contextlib.ExitStack() as stack:
        instance = stack.enter_context(open_instance(project, {}))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        code = str(folder / "code")
        (folder / "workspace.yaml").write_text(
            json.dumps({"load_from": [{"grpc_server": {"socket": code, "location_name": LOCATION}}]})
        )
        stack.callback(fail_runs_of, code, instance)
        start = stack.enter_context(_processes(environment, stack.enter_context(log.open("ab"))))
        shared = internals.server_arguments(instance)
        module = ["-m", f"{__package__}.ui_location", "--location-name", LOCATION, "-d", str(folder)]
        servers = [start(["dagster", "code-server", "start", "--socket", code, *module, *shared])]
        _wait_until(lambda: os.path.exists(code), servers, log)
        shared += ["-w", str(folder / "workspace.yaml")]
        servers.append(start(["dagster_webserver", "--host", HOST, "--port", str(port), *shared]))
        servers.append(start([f"{internals.__name__}.daemon", "run", *shared]))
        _wait_until(lambda: _post(url, "{ version }"), servers, log)
        # The group's page has no sidebar, which leaves the assets the room to show their checks.
        say(f"Dagster is at {url}/locations/{LOCATION}/asset-groups/{loaded.resource}/lineage")
        say('To build, click "Materialize all", choose "All" or some languages, and launch.')
        say(f"Ctrl-C stops Dagster, and the schedule with it. Its log is {log}")
        for now in _watch(config):
            _check_running(servers, log)
            fail_dead_runs(project, instance)
            if isinstance(now, str):
                if now != error:  # The last good definitions stay, so the graph is there to show it on.
                    say(f"Error: {now}")
                    report_error(loaded, instance, now)
                error = now
            # After an error too, since a person may have loaded the wrong config with "Reload definitions".
            elif (error or now != loaded) and _post(url, _RELOAD):
                say("The config or the list of languages changed, so the definitions were loaded again.")
                loaded, error = now, None


def _watch(config: Config) -> Iterator[Catalog | str]:
    """Twice a second, all that the definitions are made from, or why they cannot be made."""
    found: Catalog | str = ""
    seen, next_listing = None, 0.0
    while True:
        time.sleep(0.5)
        present = attempt(reload_config, config)
        if isinstance(present, PipelineError):
            seen, found = None, str(present)
        elif present != seen or time.monotonic() > next_listing:
            started, catalog = time.monotonic(), attempt(_checked_catalog, present)
            seen, found = present, str(catalog) if isinstance(catalog, PipelineError) else catalog
            next_listing = time.monotonic() + max(2, 20 * (time.monotonic() - started))
        yield found


def _checked_catalog(config: Config) -> Catalog:
    catalog = Catalog(config, known_languages(config))
    build_schedules(catalog)  # Only Dagster can tell whether it takes the cron line.
    return catalog


def _check_port(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise PipelineError(
                f"Port {port} cannot be used ({error.strerror}). Choose another with `--port`."
            ) from None


def _post(url: str, query: str) -> bool:
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=_START_SECONDS):
            return True
    except OSError:
        return False


def _wait_until(ready: Callable[[], bool], servers: list[subprocess.Popen[bytes]], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        _check_running(servers, log)
        if time.monotonic() > deadline:
            raise PipelineError(f"Dagster did not start in {_START_SECONDS} seconds. See {log}.")
        time.sleep(0.1)


def _check_running(servers: list[subprocess.Popen[bytes]], log: Path) -> None:
    if any(server.poll() is not None for server in servers):
        raise PipelineError(f"One of Dagster's servers stopped. See {log}.")


@contextlib.contextmanager
def _processes(environment: dict[str, str], log: IO[bytes]) -> Iterator[Callable[[list[str]], subprocess.Popen[bytes]]]:
    """Each server leads a process group, so that stopping it reaches its runs and their workers too."""
    started: list[subprocess.Popen[bytes]] = []

    def start(arguments: list[str]) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", *arguments]
        started.append(
            subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )
        )
        return started[-1]

    def send(number: int) -> bool:
        reached = False
        for process in started:
            process.poll()
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
                reached = True
        return reached

    try:
        yield start
    finally:
        try:
            send(signal.SIGINT)
            deadline = time.monotonic() + _STOP_SECONDS
            while send(0) and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            send(signal.SIGKILL)
