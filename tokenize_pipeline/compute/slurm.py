"""Dask workers as Slurm jobs, through dask-jobqueue."""

import asyncio
import logging
import subprocess
import time
from typing import TYPE_CHECKING

from dask_jobqueue import SLURMCluster
from distributed import Status

from tokenize_pipeline.errors import PipelineError

if TYPE_CHECKING:
    from tokenize_pipeline.config.models import Slurm

_QUEUE_POLL_SECONDS = 10


class SlurmJobs:
    def __init__(self, settings: "Slurm") -> None:
        options = {"silence_logs": logging.CRITICAL, **settings.slurm}
        # The fast engine holds Python's lock, so each core needs a process of its own.
        options.setdefault("processes", options.get("cores"))
        options["job_script_prologue"] = ["export FASTOKENS_BPE_THREADS=1", *options.get("job_script_prologue", [])]
        # Dask's dashboard has no login.
        closed = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options["scheduler_options"] = closed | options.get("scheduler_options", {})
        self._polled = time.monotonic()
        try:
            self.cluster = SLURMCluster(**options)
        except (ValueError, TypeError, RuntimeError) as error:
            raise PipelineError(f"`compute.cluster.slurm` is not usable: {error}") from None
        try:
            self.cluster.sync(self._submit, settings.jobs)
        except (RuntimeError, OSError) as error:
            self.close()
            reason = str(error).rpartition("stderr:")[2].strip()
            raise PipelineError(f"Slurm did not take the jobs: {reason}\nCheck `compute.cluster.slurm`.") from None

    async def _submit(self, count: int) -> None:
        """Left to itself, Dask submits in the background and only logs a refusal."""
        self.cluster.scale(jobs=count)
        await self.cluster._correct_state()
        await asyncio.gather(*self.cluster.workers.values())

    def have_ended(self) -> bool:
        """Jobs may queue for as long as Slurm likes, but ones that ended will bring no workers."""
        if time.monotonic() - self._polled < _QUEUE_POLL_SECONDS:
            return False
        self._polled = time.monotonic()
        queue = subprocess.run(["squeue", "--me", "--noheader", "--format=%i"], capture_output=True, text=True)
        ours = {job.job_id for job in self.cluster.workers.values()}
        return queue.returncode == 0 and not ours & set(queue.stdout.split())

    def close(self) -> None:
        # dask-jobqueue leaves this out. Dask then fails to close, and waits ten seconds at exit.
        for job in list(self.cluster.workers.values()):
            job.status = Status.closing
        self.cluster.close()
