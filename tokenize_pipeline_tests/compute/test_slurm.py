"""A real Slurm of one node. Slurm listens on every address, so it runs in a network namespace with only loopback."""

import os
import signal
import subprocess

import pytest

from tokenize_pipeline_tests.conftest import need_program
from tokenize_pipeline_tests.lab import COMMAND, Lab, prose, wait_for

pytestmark = pytest.mark.slurm

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=cpu Nodes=localhost Default=YES
PartitionName=closed Nodes=localhost State=DOWN
"""

# Slurm resolves no name on a host whose only address is 127.0.0.1, hence the second one.
START = """
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile=munge.key
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" --pid-file="$PWD/munge.pid" \
    --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
slurmctld -D &
slurmd -D &
touch started
cat
"""


class Slurm:
    def __init__(self, folder, process):
        self.enter = ["nsenter", f"--target={process.pid}", "--net", "--uts", "env", f"SLURM_CONF={folder}/slurm.conf"]

    def ask(self, *command):
        return subprocess.check_output([*self.enter, *command, "--noheader"], text=True).split()

    def jobs(self, states="all"):
        return set(self.ask("squeue", f"--states={states}", "--format=%i"))

    def is_idle(self):
        return not self.jobs("pending,running,completing")

    def start(self, lab, **options):
        here = {"cores": 1, "memory": "2GB", "queue": "cpu", "scheduler_options": {"host": "127.0.0.1"}}
        lab.set(compute={"cluster": {"slurm": here | options, "jobs": 2}})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*self.enter, *COMMAND, "run"], cwd=lab.root, text=True, **pipes)


def finish(run, code):
    try:
        printed = run.communicate(timeout=120)[0]
    finally:
        run.kill()
    assert run.returncode == code and "Traceback" not in printed, printed
    return printed


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    for name in ("munged", "slurmctld", "slurmd", "sbatch", "ip", "unshare", "nsenter"):
        need_program(name)
    if os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("slurmd and its namespaces need root")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
    # The script ends when its input closes, even if pytest is killed. The kernel then ends all in its PID namespace.
    command = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", START]
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

    def ready():
        assert process.poll() is None, (folder / "log").read_text()
        return (folder / "started").exists() and cluster.ask("sinfo", "--partition=cpu", "--format=%T") == ["idle"]

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as process,
    ):
        cluster = Slurm(folder, process)
        wait_for(ready, 30)
        yield cluster


@pytest.fixture
def small(lab):
    lab.write("raw/en/a.jsonl", prose(10))
    return lab


def test_two_jobs_give_the_bytes_of_a_local_run_and_end_with_it(slurm, tmp_path):
    local, remote = Lab(tmp_path / "local"), Lab(tmp_path / "remote")
    for lab in (local, remote):
        lab.set(tokenizer={"train": {"vocab_size": 600}}, splits={"validation": 0.1})
        lab.set(output={"formats": ["huggingface", "megatron"], "shard_size": "100kB"})
        for n in range(8):
            lab.write(f"raw/{('en', 'ru')[n % 2]}/{n}.jsonl", prose(400, n))
    local.build()
    finish(slurm.start(remote), 0)
    assert remote.published_bytes() == local.published_bytes() != {}
    assert len(list(remote.root.glob("slurm-*.out"))) == 2
    wait_for(slurm.is_idle, 30)


def test_a_refusal_gives_slurms_reason(slurm, small):
    printed = finish(slurm.start(small, queue="missing"), 1)
    assert "Slurm did not take the jobs" in printed and "Invalid partition name" in printed


def test_jobs_that_die_at_once_end_the_run(slurm, small):
    printed = finish(slurm.start(small, job_script_prologue=["echo no such module; exit 1"]), 1)
    assert "The Slurm jobs have ended" in printed
    assert [file.read_text() for file in small.root.glob("slurm-*.out")] == ["no such module\n"] * 2


def test_an_interrupt_cancels_the_jobs_that_still_wait(slurm, small):
    with slurm.start(small, queue="closed") as run:
        try:
            wait_for(lambda: len(slurm.jobs("pending")) == 2, 60)
        finally:
            run.send_signal(signal.SIGINT)
        finish(run, 130)
    assert slurm.is_idle()
