"""Kills, interrupts, a full disk and second runs, on real processes."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tokenize_pipeline.orchestration import execute
from tokenize_pipeline.stages.verification import verify
from tokenize_pipeline_tests.lab import Lab, prose, wait_for
from tokenize_pipeline_tests.orchestration.test_servers import is_running

LANGUAGES = ("en", "ru")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}


def fill(lab, seed):
    """Enough text for worker processes, and for a file of several parts."""
    pieces = [" ".join(prose(40, seed + n)) for n in range(100)]
    for name, count in {"en/a": 7000, "en/b": 600, "ru/a": 1200}.items():
        lab.write(f"raw/{name}.jsonl", [f"{name} {n} {pieces[n % 100]}" for n in range(count)])
    output = {"formats": ["huggingface", "megatron"], "shard_size": "4MB"}
    return lab.set(output=output, splits={"validation": 0.05}, compute={"workers": 2})


def by_language(lab):
    found = lab.published_bytes()
    return {
        language: {name: data for name, data in found.items() if name.startswith(language)} for language in LANGUAGES
    }


def workers_of(process):
    family = psutil.Process(process.pid).children(recursive=True)
    return [child for child in family if is_running(child) and "popen_loky" in " ".join(child.cmdline())]


def parts(lab):
    return list(lab.root.glob(".tokenize/parts/*/[!.]*"))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, tiny_tokenizer):
    """A project built on old data whose sources have since changed, and what its next run should publish."""
    lab = Lab(tmp_path_factory.mktemp("undisturbed")).set(tokenizer={"load": str(tiny_tokenizer)})
    fill(lab, 0).cli("run")
    lab.old, lab.before = by_language(lab), tmp_path_factory.mktemp("before") / "project"
    shutil.copytree(fill(lab, 500).root, lab.before, symlinks=True)
    started = time.monotonic()
    lab.cli("run")
    lab.new, lab.seconds = by_language(lab), time.monotonic() - started
    return lab


def copy_of(undisturbed, root, first_build=False):
    ignored = shutil.ignore_patterns("out", ".tokenize") if first_build else None
    shutil.copytree(undisturbed.before, root, symlinks=True, ignore=ignored, dirs_exist_ok=True)
    lab = Lab(root)
    lab.settings = dict(undisturbed.settings)
    return lab


def assert_whole_then_finish(lab, undisturbed, first_build=False):
    for language, files in by_language(lab).items():
        assert files in ({} if first_build else undisturbed.old[language], undisturbed.new[language])
    if list(lab.root.glob("out/*/v-*")):
        assert not [
            found for found in verify(lab.config, all_versions=True) if found.faults and found.version != "current"
        ]
    result = json.loads(lab.cli("run", "--json").stdout)
    assert by_language(lab) == undisturbed.new
    assert not list(lab.root.glob("out/*/.unfinished*"))
    return result


def test_a_kill_at_any_moment_leaves_a_whole_version_or_none(undisturbed, tmp_path, request):
    rng = random.Random(7)
    for number in range(request.config.getoption("--kills")):
        lab = copy_of(undisturbed, tmp_path / str(number), first_build := number % 2 == 1)
        with lab.start("run", **QUIET) as process:
            time.sleep(rng.uniform(0.05, 1) * undisturbed.seconds)
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        wait_for(lambda: not any(map(is_running, family)), 10)  # noqa: B023
        assert_whole_then_finish(lab, undisturbed, first_build)
        shutil.rmtree(lab.root)


def test_a_large_file_resumes_from_its_finished_parts(undisturbed, tmp_path):
    lab = copy_of(undisturbed, tmp_path, first_build=True)
    with lab.start("run", "--workers", "1", **QUIET) as process:
        wait_for(lambda: parts(lab))
        process.kill()
    finished = {part: part.stat().st_mtime_ns for part in parts(lab)}
    assert_whole_then_finish(lab, undisturbed, first_build=True)
    assert len(finished) < len(parts(lab)) > 3
    assert {part: part.stat().st_mtime_ns for part in finished} == finished


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["starting", "in Dagster"])
def test_an_interrupt_stops_the_run_and_its_workers(training_lab, number, moment):
    lab = training_lab.set(tokenizer={"train": {"model": "unigram", "vocab_size": 2000}})
    lab.write("raw/en/slow.jsonl", [f"{text} {os.urandom(300).hex()}" for text in prose(40_000)])
    with lab.start("run", **QUIET) as process:
        wait_for(lambda: workers_of(process))
        if moment == "in Dagster":
            wait_for(lambda: list(lab.root.glob(".tokenize/dagster/history/runs/*-*.db")))
            time.sleep(1)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        errors = process.communicate(timeout=20)[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, family)), 10)


def test_an_interrupt_that_dagster_s_start_swallows_still_stops_the_run(lab, monkeypatch):
    real, handlers = execute.fail_dead_runs, [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)]

    def swallow_an_interrupt(*arguments):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    lab.write("raw/en/a.jsonl", ["one"])
    monkeypatch.setattr(execute, "fail_dead_runs", swallow_an_interrupt)
    with pytest.raises(KeyboardInterrupt):
        lab.run()
    assert [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_a_killed_worker_is_a_clear_error(undisturbed, tmp_path):
    lab = copy_of(undisturbed, tmp_path)
    with lab.start("run", **QUIET) as process:
        wait_for(lambda: workers_of(process))[0].kill()
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "A worker was killed" in errors and "Traceback" not in errors
    assert_whole_then_finish(lab, undisturbed)


@pytest.mark.parametrize("place", ["out", ".tokenize"])
@pytest.mark.parametrize("megabytes", [0.1, 12])
def test_a_full_disk(undisturbed, tmp_path, place, megabytes):
    lab = copy_of(undisturbed, tmp_path / "project")
    folder, saved = lab.root / place, (lab.root / place).rename(tmp_path / "saved")
    used = sum(-(-file.stat().st_size // 4096) * 4096 for file in saved.rglob("*") if file.is_file())
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={used + int(megabytes * 1e6)}", "tmpfs", folder]
    ).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("mounting a small disk needs root")
    try:
        shutil.copytree(saved, folder, symlinks=True, dirs_exist_ok=True)
        errors = lab.cli("run", code=1).stderr
        assert "No space left" in errors or "room on the disk" in errors
        subprocess.run(["mount", "-o", "remount,size=1g", folder], check=True)
        assert_whole_then_finish(lab, undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("second", [[], ["--set", "cache=other-cache"], ["--set", "output.path=other-out"]], ids=str)
def test_two_runs_at_once_both_end_right(undisturbed, tmp_path, second):
    lab = copy_of(undisturbed, tmp_path, first_build=True)
    for process in [lab.start("run", **QUIET), lab.start("run", *second, **QUIET)]:
        errors = process.communicate(timeout=120)[1]
        assert process.returncode == 0, errors
    assert by_language(lab) == undisturbed.new
    lab.cli("verify", *second)


def test_the_worker_count_follows_the_cpu_affinity():
    program = """
import contextlib
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config.models import Compute
print(Workers(Compute(), [], print).count)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_a_script_needs_no_main_guard(undisturbed, tmp_path):
    lab = copy_of(undisturbed, tmp_path)
    script = lab.write("script.py", "import tokenize_pipeline\nprint('once')\ntokenize_pipeline.run()\n")
    assert subprocess.check_output([sys.executable, script], cwd=lab.root, text=True) == "once\n"
    assert by_language(lab) == undisturbed.new
