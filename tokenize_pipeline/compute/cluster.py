"""A Dask cluster, checked before any work is sent to it."""

import functools
import importlib
import signal
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    from tokenize_pipeline.compute.slurm import SlurmJobs
    from tokenize_pipeline.config.models import Compute

CONNECT_SECONDS = 15
# A scheduler that is already running should have workers.
WORKERLESS_SECONDS = 120
_POLL_SECONDS = 2


def import_dask(settings: "Compute") -> None:
    """Call this on the main thread, where alone dask-jobqueue can be imported."""
    try:
        importlib.import_module("distributed") if isinstance(settings.cluster, str) else _slurm_jobs()
    except ImportError:
        raise PipelineError('`compute.cluster` needs Dask. In the checkout, run: pip install ".[cluster]"') from None


@functools.cache
def _slurm_jobs() -> "type[SlurmJobs]":
    handler = signal.getsignal(signal.SIGINT)
    from tokenize_pipeline.compute.slurm import SlurmJobs

    signal.signal(signal.SIGINT, handler)  # dask-jobqueue's own would exit with success on Ctrl-C.
    return SlurmJobs


class Cluster:
    def __init__(self, settings: "Compute", storage: list[Location], check_open: Callable[[], None]) -> None:
        """`storage` holds the folders that workers write to and the files that they must be able to read."""
        import distributed

        assert settings.cluster
        self._jobs = None if isinstance(settings.cluster, str) else _slurm_jobs()(settings.cluster)
        self._name = "Slurm" if self._jobs else redact(str(settings.cluster))
        self._storage = storage
        self._checked: set[str] = set()
        self._slots = 0
        self._polled = 0.0
        self._last_worker_seen = time.monotonic()
        try:
            self._client = distributed.Client(
                self._jobs.cluster if self._jobs else settings.cluster, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError):
            raise PipelineError(f"No Dask scheduler answers at {self._name}. Check `compute.cluster`.") from None
        try:
            while not self.slots():
                check_open()
                time.sleep(0.2)
        except BaseException:
            self.close()
            raise
        self.executor = self._client.get_executor(pure=False)

    def slots(self) -> int:
        self.check_alive()
        return self._slots

    def check_alive(self) -> None:
        """Count the workers, check those that are new, and give up on a cluster that has none."""
        if self._slots and time.monotonic() - self._polled < _POLL_SECONDS:
            return
        self._polled = time.monotonic()
        try:
            threads = self._client.nthreads() if self._client.status == "running" else None
        except OSError:
            threads = None
        if threads is None:
            raise PipelineError(f"The Dask scheduler at {self._name} is gone. Start it and run again.")
        if new := sorted(set(threads) - self._checked):
            self._check_workers(new)
            self._checked.update(new)
        if threads:
            self._slots, self._last_worker_seen = sum(threads.values()), time.monotonic()
        elif self._jobs and self._jobs.have_ended():
            raise PipelineError("The Slurm jobs have ended. Their slurm-*.out files say why; the next run resumes.")
        elif not self._jobs and time.monotonic() - self._last_worker_seen > WORKERLESS_SECONDS:
            raise PipelineError(f"The Dask scheduler at {self._name} has no workers. Start some and run again.")

    def is_loss(self, error: Exception) -> bool:
        import distributed

        return isinstance(error, distributed.KilledWorker | OSError)

    def close(self) -> None:
        self._client.close()
        if self._jobs:
            self._jobs.close()

    def _check_workers(self, addresses: list[str]) -> None:
        mine = describe_installation()
        for address, theirs in self._ask(addresses, describe_installation).items():
            if theirs != mine:
                raise PipelineError(
                    f"The worker {address} has {theirs}, but this machine has {mine}. Install the same on both."
                )
        # A folder of the same name is no proof: the worker must see a file that was written just now.
        probes = {place: place if place.stat() else place / f".probe-{uuid.uuid4().hex}.tmp" for place in self._storage}
        written = [probe for place, probe in probes.items() if probe != place]
        try:
            for probe in written:
                probe.write(b"probe")
            for address, unseen in self._ask(addresses, _first_unseen, probes).items():
                if unseen:
                    raise PipelineError(
                        f"The worker {address} cannot see {unseen}. Sources, cache and output must be on "
                        "a shared file system, at the same path, or on a store such as S3."
                    )
        finally:
            for probe in written:
                probe.remove()

    def _ask(self, addresses: list[str], function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        answers = self._client.run(function, *arguments, workers=addresses, on_error="return")
        return {
            address: f"no usable tokenize-pipeline ({answer!r})" if isinstance(answer, Exception) else answer
            for address, answer in answers.items()
            if not isinstance(answer, OSError)  # It has just died, and will get no work.
        }


def describe_installation() -> str:
    """All that decides a unit's result. The code is hashed, since a checkout changes under one version number."""
    from importlib.metadata import version

    from tokenize_pipeline.store.keys import checksum

    package = Path(__file__).parent.parent
    code = checksum(b"".join(file.read_bytes() for file in sorted(package.rglob("*.py"))))
    libraries = ", ".join(f"{name} {version(name)}" for name in ("tokenizers", "fastokens", "pyarrow"))
    return f"tokenize-pipeline {version('tokenize-pipeline')} (code {code[:8]}) with {libraries}"


def _first_unseen(probes: dict[Location, Location]) -> str | None:
    for place, probe in probes.items():
        try:
            if probe.stat() is None:
                return str(place)
        except (PipelineError, OSError) as error:
            return f"{place} ({error})"
    return None
