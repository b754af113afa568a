"""Worker processes on this machine."""

import contextlib
import gc
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor

ALLOCATOR = {
    # glibc would hand each batch's buffers back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    # Huge pages, for the trainer's large hash tables.
    "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
}


def local_pool(processes: int, threads: int) -> Executor:
    # Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again.
    from loky import ProcessPoolExecutor

    environment = {
        "FASTOKENS_BPE_THREADS": str(threads),
        "RAYON_NUM_THREADS": str(threads),
        "TOKENIZERS_PARALLELISM": str(threads > 1).lower(),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        # Word caches are meant to grow, and loky would restart a worker for it.
        "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
    }
    return ProcessPoolExecutor(
        processes, initializer=_follow_driver, initargs=(os.getpid(),), env=environment | ALLOCATOR
    )


@contextlib.contextmanager
def starting_workers() -> Iterator[None]:
    """For a call that may start some. They inherit a blocked SIGINT, so Ctrl-C while they import shows no traceback."""
    from multiprocessing import current_process, resource_tracker

    resource_tracker.ensure_running()  # loky would start it later, and that unblocks the signal.
    process = current_process()
    was_daemon, mask = process.daemon, signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    # A member of a multiprocessing.Pool may have no children, lest they be orphaned. Ours exit with their driver.
    process.daemon = False
    try:
        yield
    finally:
        process.daemon = was_daemon
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _follow_driver(driver: int) -> None:
    """Leave Ctrl-C to the driver, and exit if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # Parsed records hold no cycles, so looking for some is wasted.

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
