"""Two drivers on one object store."""

import os
import subprocess
import threading

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.steps.graph import open_graph, steps_of
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.store import leases
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.lab import Lab, prose


@pytest.fixture
def folder(s3, s3_server, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1.5)
    return Location(f"{s3[1]}/out/.lease", s3_server)


@pytest.fixture
def remote(lab, s3, s3_server):
    lab.write("raw/en/a.jsonl", prose(20))
    return lab.set(output={"path": f"{s3[1]}/out"}, storage_options={"s3": s3_server})


def test_racing_drivers_hold_it_one_at_a_time(folder):
    events = []

    def drive(name):
        for _ in range(3):
            with leases.hold(folder, name, lambda: None) as lease:
                events.append(name)
                lease.check()
                events.append(name)

    threads = [threading.Thread(target=drive, args=[name]) for name in "abcd"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(events) == 24 and events[::2] == events[1::2]


def test_a_living_holder_keeps_it_past_the_expiry(folder):
    def wait():
        with leases.hold(folder, "b", lambda: events.append("waiting")):
            events.append("taken")

    events, second = [], threading.Thread(target=wait)
    with leases.hold(folder, "a", lambda: None):
        second.start()
        second.join(2 * leases.EXPIRY_SECONDS)
        events.append("released")
    second.join()
    assert events == ["waiting", "released", "taken"]


@pytest.mark.parametrize(("holder", "waits"), [("a", []), ("b", [True])])
def test_a_dead_holder_s_lease_is_taken_and_at_once_on_its_own_machine(folder, holder, waits):
    dead, waited = leases._acquire(folder, "a", lambda: None), []
    with leases.hold(folder, holder, lambda: waited.append(True)), pytest.raises(PipelineError, match="took over"):
        dead.check()
    assert waited == waits


@pytest.mark.parametrize(("command", "shared"), [("run", "output"), ("gc", "cache")])
def test_a_driver_on_another_machine_waits(remote, s3, tmp_path, command, shared):
    if shared == "cache":
        remote.set(cache=f"{s3[1]}/cache")
    other = Lab(tmp_path / "other machine").set(**remote.settings)
    other.set(
        sources=[{"path": f"{remote.root}/raw/{{language}}"}], tokenizer={"load": f"{remote.root}/tok/tokenizer.json"}
    )
    with open_graph(remote.config, Request(tuple(steps_of(remote.config)))) as graph:
        process = other.start(command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(other.root)})
        assert process.stderr.readline().startswith("Waiting for a")
        assert not graph.build("packed_shards")["en"].error and process.poll() is None
        remote.file.unlink()  # The other machine would not see it.
    assert process.wait(60) == 0, process.stderr.read()
    assert not any(remote.faults())


def test_a_driver_that_lost_its_lease_publishes_nothing(remote, s3):
    with open_graph(remote.config, Request(tuple(steps_of(remote.config)))) as graph:
        s3[0].pipe(f"{s3[1]}/out/.lease/{7:012d}", b"released")
        assert "took over" in str(graph.build("packed_shards")["en"].error)
    assert not remote.published.snapshot.languages


def test_gc_clears_unfinished_versions_and_no_one_else_s_files(remote, s3):
    client, first = s3[0], remote.build().languages["en"]["path"]
    remote.set(packing={"seed": 1}).build()
    unfinished, theirs = f"{s3[1]}/out/en/v-{'0' * 16}/train/documents.parquet", f"{first}/train/index.npy"
    client.pipe({unfinished: b"cut off", theirs: b"a trainer's"})
    for _ in range(2):
        assert theirs in remote.gc(old_versions=True).left[0]
    assert (client.exists(unfinished), client.exists(theirs), remote.faults(all_versions=True)) == (False, True, [{}])
