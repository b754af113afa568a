"""Kills, interrupts, a full disk and second runs, on real processes."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tokenize_pipeline import PipelineError, run
from tokenize_pipeline_tests.lab import Lab, prose, wait_for
from tokenize_pipeline_tests.orchestration.servers import is_running

LANGUAGES = ("en", "ru")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}


def fill(lab, seed, share=1):
    """Enough text for worker processes, for a file of several parts, and for a bundle."""
    pieces = [" ".join(prose(40, seed + n)) for n in range(100)]
    for name, count in {"en/a": 7000, "en/b": 600, "ru/a": 1200}.items():
        lab.write(f"raw/{name}.jsonl", [f"{name} {n} {pieces[n % 100]}" for n in range(int(share * count))])
    for number in range(20):
        lab.write(f"raw/ru/small-{number}.jsonl", prose(3, seed + number))
    output = {"formats": ["huggingface", "megatron"], "shard_size": "4MB", "max_shrink": 1}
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
    return rehearse(tmp_path_factory, lambda lab: fill(lab, 500), tokenizer={"load": str(tiny_tokenizer)})


def rehearse(tmp_path_factory, change, share=1, **settings):
    """A project built on old data whose sources have since changed, and what its next run should publish."""
    lab = Lab(tmp_path_factory.mktemp("undisturbed")).set(**settings)
    fill(lab, 0, share).cli("run")
    lab.old, lab.before = by_language(lab), tmp_path_factory.mktemp("before") / "project"
    lab.old_id = lab.published.snapshot.id
    change(lab)
    shutil.copytree(lab.root, lab.before, symlinks=True)
    started = time.monotonic()
    lab.cli("run")
    lab.new, lab.seconds = by_language(lab), time.monotonic() - started
    lab.new_id = lab.published.snapshot.id
    return lab


def copy_of(undisturbed, root, first_build=False):
    ignored = shutil.ignore_patterns("out", ".tokenize") if first_build else None
    shutil.copytree(undisturbed.before, root, symlinks=True, ignore=ignored, dirs_exist_ok=True)
    lab = Lab(root)
    lab.settings = dict(undisturbed.settings)
    return lab


def assert_whole_then_finish(lab, undisturbed, first_build=False, one_may_fail=False):
    """The snapshot names all the old versions or all the new. A link may lag, but never names half a version."""
    published = lab.published
    is_either = published.snapshot.id in (undisturbed.new_id, undisturbed.old_id) or not published.snapshot.languages
    assert is_either or one_may_fail
    assert not any(lab.faults(all_versions=True)) if published.snapshot.languages else first_build
    for language, files in by_language(lab).items():
        assert files in ({} if first_build else undisturbed.old[language], undisturbed.new[language])
        assert files != undisturbed.new[language] or published.snapshot.id == undisturbed.new_id or one_may_fail
    result = json.loads(lab.cli("run", "--json").stdout)
    assert by_language(lab) == undisturbed.new
    assert not list(lab.root.glob("out/*/.unfinished*"))
    return result


# The time between the snapshot and its links is too short to hit by the clock.
KILL_AT_A_LINK = """
import os, sys, tokenize_pipeline
left = iter(range(int(sys.argv[1]), -1, -1))
sys.addaudithook(lambda event, _: event == "os.symlink" and not next(left) and os.kill(os.getpid(), 9))
tokenize_pipeline.run()
"""


def test_a_kill_at_any_moment_leaves_a_whole_snapshot_or_none(undisturbed, tmp_path, request):
    kill_at_random(undisturbed, tmp_path, request.config, first_builds=True)


def test_a_kill_at_any_moment_of_an_addition_does_too(tmp_path_factory, tiny_tokenizer, tmp_path, request):
    def add_night(lab):
        for seed, language in enumerate(LANGUAGES):
            lab.write(f"raw/{language}/night.jsonl", prose(3000, 900 + seed, 300))

    packing = {"append": True, "deduplicate": True}
    rehearsed = rehearse(tmp_path_factory, add_night, 0.02, tokenizer={"load": str(tiny_tokenizer)}, packing=packing)
    assert len(rehearsed.manifest()["batches"]) == 2
    kill_at_random(rehearsed, tmp_path, request.config, first_builds=False)


def kill_at_random(undisturbed, tmp_path, options, first_builds):
    rng = random.Random(options.getoption("--kill-seed"))
    for number in range(options.getoption("--kills")):
        lab = copy_of(undisturbed, tmp_path / str(number), first_build := first_builds and number % 2 == 1)
        if number % 5 == 4:
            done = subprocess.run([sys.executable, "-c", KILL_AT_A_LINK, str(rng.randrange(2))], cwd=lab.set().root)
            assert (done.returncode, lab.published.snapshot.id) == (-signal.SIGKILL, undisturbed.new_id)
            assert by_language(lab) != undisturbed.new
        else:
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
    with lab.start("run", **QUIET, process_group=0) as process:
        wait_for(lambda: workers_of(process))
        if moment == "in Dagster":
            wait_for(lambda: list(lab.root.glob(".tokenize/dagster/history/runs/*-*.db")))
            time.sleep(1)
        family = psutil.Process(process.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the workers too.
        os.killpg(process.pid, number) if number == signal.SIGINT else process.send_signal(number)
        errors = process.communicate(timeout=20)[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, family)), 10)


def test_a_run_leaves_the_program_s_signal_handlers_as_they_were(lab):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    lab.write("raw/en/a.jsonl", ["one"])
    assert lab.run().dagster_run_id
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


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
        assert_whole_then_finish(lab, undisturbed, one_may_fail=True)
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
import errno
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config.models import Compute
print(Workers(Compute(), [], print).count)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_a_run_inside_a_multiprocessing_pool(undisturbed, tmp_path):
    lab = copy_of(undisturbed, tmp_path)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(run, [lab.set().file]).snapshot == undisturbed.new_id


def test_a_script_needs_no_main_guard(undisturbed, tmp_path):
    lab = copy_of(undisturbed, tmp_path)
    script = lab.write("script.py", "import tokenize_pipeline\nprint('once')\ntokenize_pipeline.run()\n")
    assert subprocess.check_output([sys.executable, script], cwd=lab.root, text=True) == "once\n"
    assert by_language(lab) == undisturbed.new


def test_dagster_s_home_stays_out_of_a_cache_elsewhere(lab, tmp_path):
    lab.write("raw/en/a.jsonl", ["x"])
    lab.set(cache=str(tmp_path / "share")).run()
    assert list(lab.root.rglob("runs.db"))
    assert not list((tmp_path / "share").rglob("*.db"))


def test_a_file_system_without_locks_is_named(lab, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    lab.write("raw/en/a.jsonl", ["x"])
    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(PipelineError, match=r"has no locks.*`flock` on Lustre"):
        lab.build()
