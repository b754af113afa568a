"""One pool of workers for all stages and languages of a run."""

import functools
import importlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from typing import TYPE_CHECKING, Any, TypeVar

from tokenize_pipeline.compute.cluster import Cluster, import_dask
from tokenize_pipeline.compute.local import local_pool, starting_workers
from tokenize_pipeline.errors import PipelineError, attempt, out_of_memory

if TYPE_CHECKING:
    from tokenize_pipeline.config.models import Compute
    from tokenize_pipeline.store.location import Location

Task = TypeVar("Task")
Result = TypeVar("Result")

# Below this, starting a process takes longer than the work.
IN_PROCESS_BYTES = 2 << 20


class Stopped(PipelineError):
    def __init__(self) -> None:
        super().__init__("The run was stopped. The next run resumes.")


class Workers:
    """Starts nothing until there is enough work for it."""

    def __init__(self, settings: "Compute", storage: "list[Location]", say: Callable[[str], None]) -> None:
        self._settings = settings
        self._storage = storage
        self._say = say
        self._pools: dict[bool, Executor] = {}
        self._cluster: Cluster | None = None
        self._refusal: PipelineError | None = None
        self._slots = 1
        self._lock = threading.Lock()
        self._closed = False
        if settings.cluster:
            import_dask(settings)

    @property
    def count(self) -> int:
        if self._settings.cluster:
            return self._connect().slots()
        from loky import cpu_count  # Follows the CPU affinity and the cgroup's quota.

        return self._settings.workers or cpu_count()

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        size: float,
        wide: Callable[[Task], bool] = lambda _: False,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[Task, Result | PipelineError]]:
        """Yield each task with its result or its error, as they finish.

        `size` is about the bytes that all tasks read. A `wide` task is too large a share for one core, so it
        runs in a process whose libraries use all of them. Tasks are drawn lazily, so a caller can withhold some.
        `meanwhile` is called a few times a second while workers are busy.
        """
        if size < IN_PROCESS_BYTES and not self._settings.cluster:
            for task in tasks:
                self._check_open()
                yield task, attempt(function, task)
            return
        pending: dict[Future[Any], Task] = {}
        try:
            for task in tasks:
                pending[self._submit(function, task, wide(task))] = task
                while len(pending) > 3 * self._slots:
                    yield from self._collect(pending, meanwhile)
            while pending:
                yield from self._collect(pending, meanwhile)
        finally:
            # A unit that is still writing must not outlive its caller's clean-up.
            running = [future for future in pending if not future.cancel()]
            while running and not self._closed and not _interrupted():
                running = list(wait(running, timeout=0.2).not_done)

    def map_batches(
        self,
        function: Callable[[Task], Result],
        batches: Iterable[list[Task]],
        size: float,
    ) -> Iterator[tuple[Task, Result | PipelineError]]:
        """As `map`, for tasks that are too small to travel alone. Each still has its own result or error."""
        for batch, results in self.map(functools.partial(_call_each, function), batches, size):
            yield from zip(batch, each_of(results), strict=False)

    def all(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], size: float, wide: bool = False
    ) -> list[Result]:
        """The results in the order of the tasks. The first error is raised."""
        results = {}
        for (number, _, _), result in self.map(
            _call, ((n, function, t) for n, t in enumerate(tasks)), size, lambda _: wide
        ):
            if isinstance(result, PipelineError):
                raise result
            results[number] = result
        return [results[number] for number in range(len(results))]

    def warm(self, modules: list[str]) -> None:
        """Start the local workers, and let them import some modules, while the driver does something else."""
        for _ in range(0 if self._settings.cluster else self.count):
            self._submit(_import, modules, wide=False)

    def close(self) -> None:
        self._closed = True
        with self._lock:
            for pool in self._pools.values():
                pool.shutdown(kill_workers=True)  # type: ignore[call-arg]
            if self._cluster:
                self._cluster.close()
            self._pools, self._cluster = {}, None

    def _check_open(self) -> None:
        if self._closed:
            raise Stopped

    def _connect(self) -> Cluster:
        with self._lock:
            self._check_open()
            if self._cluster is None and self._refusal is None:
                self._say("Waiting for the cluster's workers.")
                try:
                    self._cluster = Cluster(self._settings, self._storage, self._check_open)
                except PipelineError as error:
                    self._refusal = error  # Each stage and language would otherwise wait for it anew.
            if self._cluster is None:
                raise self._refusal or Stopped
            return self._cluster

    def _submit(self, function: Callable[[Task], Result], task: Task, wide: bool) -> Future[Any]:
        if self._settings.cluster:
            cluster = self._connect()
            self._slots = cluster.slots()
            return cluster.executor.submit(attempt, function, task)
        with self._lock:
            self._check_open()
            if not self._pools:
                self._slots = self.count
            wide = wide and self._slots > 1
            if wide not in self._pools:
                self._pools[wide] = local_pool(*((1, self._slots) if wide else (self._slots, 1)))
            try:
                with starting_workers():
                    return self._pools[wide].submit(attempt, function, task)
            except BrokenExecutor:
                raise out_of_memory() from None

    def _collect(self, pending: dict[Future[Any], Task], meanwhile: Callable[[], None]) -> Iterator[tuple[Task, Any]]:
        done = wait(pending, timeout=0.2, return_when=FIRST_COMPLETED).done
        self._check_open()
        meanwhile()
        if self._cluster and not done:
            self._cluster.check_alive()
        for future in done:
            try:
                result = future.result()
            except (BrokenExecutor, CancelledError):
                raise out_of_memory() from None
            except Exception as error:
                if self._cluster and self._cluster.is_loss(error):
                    raise out_of_memory() from None
                raise
            yield pending.pop(future), result


def each_of(results: list[Result] | PipelineError) -> Iterable[Result | PipelineError]:
    """The error of a whole task is that of each of its items."""
    return results if isinstance(results, list) else itertools.repeat(results)


def _import(modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)


def _interrupted() -> bool:
    error = sys.exception()
    return error is not None and not isinstance(error, Exception | GeneratorExit)


def _call(numbered: tuple[int, Callable[[Task], Result], Task]) -> Result:
    return numbered[1](numbered[2])


def _call_each(function: Callable[[Task], Result], batch: list[Task]) -> list[Result | PipelineError]:
    return [attempt(function, task) for task in batch]
