"""Locks that the operating system holds, so that a dead process leaves none behind."""

import contextlib
import errno
import fcntl
from collections.abc import Callable, Iterator
from pathlib import Path

from tokenize_pipeline.errors import PipelineError


@contextlib.contextmanager
def hold(path: Path, on_wait: Callable[[], None], shared: bool = False) -> Iterator[None]:
    """Take the lock. If another process has it, call `on_wait` once, which may raise, and then wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with path.open("a+") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, mode)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            raise PipelineError(
                f"{path}: this file system has no locks ({error.strerror}). Mount it with them (`flock` on Lustre, "
                "no `nolock` on NFS), or put `cache` and `output.path` on another one."
            ) from None
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
