"""A real Dask scheduler, with workers in processes of their own, on loopback."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.compute import cluster
from tokenize_pipeline.corpus import documents, files
from tokenize_pipeline.sharding import job
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.conftest import free_ports
from tokenize_pipeline_tests.lab import ROOT, Lab, jsonl, prose, wait_for


@contextlib.contextmanager
def dask(folder, workers=2):
    """Workers run in `folder`, so a package there is the one that they import."""
    port, dashboard = free_ports(2)
    address, started = f"tcp://127.0.0.1:{port}", []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", str(port), "--dashboard-address", f"127.0.0.1:{dashboard}")
        for _ in range(workers):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        yield address, started
    finally:
        for process in started:
            process.kill()
            process.wait()


CORPUS = {
    f"{language}/{n}.jsonl": jsonl(prose(400, n + 10 * len(language))) for language in ("en", "rus") for n in range(6)
}
SETTINGS = {
    "tokenizer": {"train": {"vocab_size": 600}},
    "sample": {"max_bytes": "100kB"},
    "splits": {"validation": 0.1},
    "packing": {"strategy": "best_fit", "sequence_length": 128},
    "output": {"formats": ["huggingface", "megatron", "raw", "fairseq"], "shard_size": "100kB"},
}


@pytest.mark.parametrize("kill", [False, True])
def test_a_cluster_on_s3_gives_the_bytes_of_a_local_run(tmp_path, s3, s3_server, kill):
    client, url = s3
    local, remote = Lab(tmp_path / "local").set(**SETTINGS), Lab(tmp_path / "remote").set(**SETTINGS)
    for name, content in CORPUS.items():
        local.write(f"raw/{name}", content)
        client.pipe(f"{url}/raw/{name}", content)
    local.build()
    remote.set(sources=[{"path": url + "/raw/{language}"}], cache=f"{url}/cache", output={"path": f"{url}/out"})
    with dask(tmp_path) as (address, processes):
        with remote.set(storage_options={"s3": s3_server}, compute={"cluster": address}).start("run") as run:
            if kill:
                wait_for(lambda: client.find(f"{url}/cache/parts"))
                assert run.poll() is None
                processes[1].kill()
        assert run.returncode == 0
        assert "Nothing changed" in remote.cli("run").stdout
    for name, content in local.published_bytes().items():
        language, _, file = name.partition("/")
        version = client.cat(f"{url}/out/{language}/current").decode().strip()
        # These two hold the digests of the sources, which on S3 come from ETags.
        assert (
            file in ("manifest.json", "sources.json") or client.cat(f"{url}/out/{language}/{version}/{file}") == content
        )
    assert "ok" in remote.cli("verify").stdout
    assert remote.cli("show").stdout == local.cli("show").stdout


def test_many_buckets_give_the_same_bytes_on_one_worker_two_and_a_cluster(lab, tmp_path, s3, s3_server):
    client, url = s3
    for name, first in {"a": 0, "b": 250_000}.items():  # They overlap.
        lab.write(f"raw/en/{name}.jsonl", [f"line {n}" for n in range(first, first + 300_000)])
    mixture = {"components": [{"source": "lines"}], "max_epochs": 1.3}
    lab.set(sources=[{"name": "lines", "path": "raw/{language}"}], mixtures={"mix": mixture}, splits={"dev": 0.01})
    lab.set(packing={"deduplicate": True, "strategy": "best_fit"}, output={"formats": ["huggingface", "raw"]})
    built = []
    for workers in (1, 2):
        for folder in ("out", ".tokenize"):
            shutil.rmtree(lab.root / folder, ignore_errors=True)
        lab.set(compute={"workers": workers}).build()
        versions = [lab.current(name).resolve() for name in ("en", "mixtures/mix")]
        files = (file for version in versions for file in version.rglob("*") if file.is_file())
        built.append({file.relative_to(lab.root / "out"): file.read_bytes() for file in files})
    counts = lab.manifest()["counts"]
    assert job.cost(counts["documents"], counts["tokens"]) > 2 * job.BUCKET_COST and counts["duplicates"] == 50_000
    with dask(tmp_path) as (address, _):
        lab.set(cache=f"{url}/cache", output={"path": f"{url}/out"}, storage_options={"s3": s3_server})
        lab.set(compute={"cluster": address}).build()
    built.append({name: client.cat(f"{url}/out/{name}") for name in built[0]})
    assert [[name for name in built[0] if other[name] != built[0][name]] for other in built[1:]] == [[], []]


def test_buckets_and_gc_on_s3(lab, s3, s3_server, monkeypatch):
    client, url = s3
    monkeypatch.setattr(job, "BUCKET_COST", 9000)
    lab.write("raw/en/a.jsonl", prose(400))
    lab.build()
    lab.set(cache=f"{url}/cache", storage_options={"s3": s3_server}, output={"path": f"{url}/out"}).build()
    [shard] = client.glob(f"{url}/out/en/*/train/huggingface/*.arrow")
    assert client.cat(shard) == next(lab.current().glob("train/huggingface/*.arrow")).read_bytes()
    lab.write("raw/en/a.jsonl", prose(10))
    lab.build(allow_shrink=True)
    lab.cli("gc", "--old-versions")
    assert [len(Location(f"{url}/cache/{kind}", s3_server).walk()) for kind in ("parts", "scratch")] == [1, 0]
    assert not client.exists(shard)
    lab.cli("verify")


def test_the_driver_reads_no_text_and_no_ids(training_lab, tmp_path, monkeypatch):
    training_lab.write("raw/en/a.jsonl", prose(300))
    monkeypatch.setattr(files, "PART_BYTES", 9000)
    monkeypatch.delattr(documents, "read_batches")
    monkeypatch.delattr(gather, "gather")
    with dask(tmp_path, 1) as (address, _):
        training_lab.set(compute={"cluster": address}).build()
    assert sorted(training_lab.texts()) == sorted(prose(300))


def test_a_worker_with_other_code_is_reported_before_any_work(lab, tmp_path):
    lab.write("raw/en/a.jsonl", ["x"])
    shutil.copytree(ROOT / "tokenize_pipeline", tmp_path / "tokenize_pipeline")
    with (tmp_path / "tokenize_pipeline/names.py").open("a") as file:
        file.write("CHANGED = True\n")
    with (
        dask(tmp_path, 1) as (address, _),
        pytest.raises(PipelineError, match=r"The worker tcp.* has .* Install the same"),
    ):
        lab.set(compute={"cluster": address}).build()
    assert not (lab.root / ".tokenize/parts").exists()


def test_a_worker_that_cannot_see_the_storage_is_reported_before_any_work(lab, tmp_path, monkeypatch):
    lab.write("raw/en/a.jsonl", ["x"])
    monkeypatch.chdir(lab.root)
    (tmp_path / "cache").mkdir()
    # The same path, but another folder for each process.
    with dask(tmp_path, 1) as (address, _), pytest.raises(PipelineError, match="cannot see /proc/self/cwd/cache"):
        lab.set(compute={"cluster": address}, cache="/proc/self/cwd/cache").build()
    assert not os.path.exists("cache/parts")


def test_no_scheduler_no_workers_and_no_dask_are_clear_errors(lab, tmp_path, monkeypatch):
    lab.write("raw/en/a.jsonl", ["x"])
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 0)
    with dask(tmp_path, 0) as (address, _), pytest.raises(PipelineError, match="has no workers"):
        lab.set(compute={"cluster": address}).build()
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with pytest.raises(PipelineError, match="No Dask scheduler answers"):
        lab.build()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(PipelineError, match=r'pip install "\.\[cluster\]"'):
        lab.build()
