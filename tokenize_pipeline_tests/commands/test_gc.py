import shutil
import subprocess

import dagster as dg
import numpy as np
import pytest

from tokenize_pipeline import load_config, run
from tokenize_pipeline.steps.graph import open_graph, steps_of
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline_tests.lab import prose


def parts(lab):
    return len(list(lab.root.glob(".tokenize/parts/*/*")))


def test_only_what_is_no_longer_needed_goes(lab):
    lab.write("raw/en/a.jsonl", prose(20, 1))
    lab.write("raw/en/b.jsonl", prose(20, 2))
    lab.build()
    lab.write("raw/en/b.jsonl", prose(20, 3))
    foreign = lab.write(".tokenize/parts/notes.txt", "mine")
    result = lab.run()
    assert lab.gc(dry_run=True).cache_bytes == result.unused_cache_bytes > 0
    assert parts(lab) == 3
    assert not lab.gc().versions
    assert parts(lab) == 2
    assert foreign.exists()
    assert lab.set(packing={"sequence_length": 9}).build().work["files_tokenized"] == 0


def test_another_config_on_the_same_cache_keeps_its_parts(lab):
    lab.write("raw/en/a.jsonl", prose(20, 1))
    lab.write("more/b.jsonl", prose(20, 2))
    lab.build()
    other = lab.write("other.yaml", "sources: [{path: more}]\ntokenizer: {load: tok}\noutput: {path: other-out}\n")
    run(other)
    lab.gc()
    assert run(load_config(other, ["packing.sequence_length=9"])).work["files_tokenized"] == 0
    other.unlink()
    shutil.rmtree(lab.root / "other-out")
    lab.gc()
    assert parts(lab) == 1


def test_old_versions_go_when_asked_but_never_a_tokenizer_or_a_stranger_s_file(training_lab):
    lab = training_lab
    lab.write("raw/en/a.jsonl", prose(50))
    versions = []
    for size in (300, 320, 340):
        lab.set(tokenizer={"train": {"vocab_size": size}}).build()
        versions.append(lab.current().resolve())
    tokenizers = {(version / "tokenizer/tokenizer.json").read_bytes() for version in versions}
    shutil.rmtree(lab.root / "out/.tokenizers")
    stranger = lab.write(versions[0] / "train/index-cache.npy", "a trainer's")
    lab.gc(old_versions=True, keep=1)
    assert [file for file in versions[0].rglob("*") if file.is_file()] == [stranger]
    assert versions[1].exists()
    lab.gc(old_versions=True)
    assert not versions[1].exists()
    assert {file.read_bytes() for file in (lab.root / "out").rglob("tokenizer.json")} == tokenizers
    lab.cli("verify")


def test_it_waits_for_a_run(lab):
    lab.write("raw/en/a.jsonl", prose(20))
    with open_graph(lab.config, Request(tuple(steps_of(lab.config)))) as graph:
        graph.build("tokenized_documents")
        waiting = lab.start("gc", stderr=subprocess.PIPE)
        assert "Waiting for a run" in waiting.stderr.readline()
        assert not graph.build("packed_shards")["en"].error
    waiting.communicate(timeout=60)
    assert waiting.returncode == 0
    assert parts(lab) == 1


def traces(folder, *needles):
    return [file for file in folder.rglob("*") if file.is_file() and any(one in file.read_bytes() for one in needles)]


@pytest.mark.parametrize("home", ["ours", "the user's"])
def test_a_removed_document_leaves_no_trace(training_lab, tmp_path, monkeypatch, home):
    lab, secret = training_lab, "Zyx Qwerty lives at 17 Plover Lane, and owes 4711 crowns"
    if home != "ours":
        lab.write(tmp_path / "home/dagster.yaml", "telemetry: {enabled: false}")
        monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    lab.write("raw/en/a.jsonl", [secret, *prose(50)])
    lab.write("raw/ru/a.jsonl", ["A preview that stays", *prose(50, 1)])
    lab.set(output={"formats": ["huggingface", "raw", "fairseq"]}).run()
    lab.set(packing={"seed": 1}).run()
    needles = secret.encode(), np.array(lab.tokenizer().encode(secret).ids, "<u2").tobytes()
    assert {".db", ".arrow", ".npy", ""} <= {file.suffix for file in traces(tmp_path, *needles)}
    theirs = lab.write(lab.current().resolve() / "train/raw/cache-0.arrow", needles[1])
    lab.write("raw/en/a.jsonl", prose(50))
    assert "current version of en stays" in lab.gc(old_versions=True).left[0]
    lab.run()
    assert str(theirs) in lab.cli("gc", "--old-versions").stdout
    assert traces(tmp_path, *needles) == [theirs]
    with dg.DagsterInstance.from_config(
        str(lab.root / ".tokenize/dagster" if home == "ours" else tmp_path / "home")
    ) as read:
        found = read.fetch_materializations(dg.AssetKey("packed_shards"), 10).records
    previews = {record.asset_materialization.metadata["preview"].value for record in found}
    assert sorted(text[:16] for text in previews) == ["(erased by gc)", prose(50)[0][:16], "A preview that s"]


def test_what_stays_for_another_config_is_named(lab):
    lab.write("raw/en/a.jsonl", prose(20))
    run(load_config(lab.set().file, ["output.path=trial"]))
    [part] = lab.root.glob(".tokenize/parts/*/*")
    lab.write("raw/en/a.jsonl", prose(20)[1:])
    lab.build()
    [left] = lab.gc(old_versions=True).left
    assert str(part) in left and str(lab.root / "trial") in left


def test_shards_that_the_current_version_shares_do_not_count_as_freed(lab):
    def on_disk():
        files = (file for file in (lab.root / "out/en").rglob("*") if file.is_file() and file.name != "manifest.json")
        return sum({file.stat().st_ino: file.stat().st_size for file in files}.values())

    lab.write("raw/en/a.jsonl", prose(500, 1))
    lab.set(packing={"append": True}).build()
    old = lab.published.manifest("en").bytes
    lab.write("raw/en/b.jsonl", prose(5, 2))
    lab.build()
    before = on_disk()
    assert lab.gc(old_versions=True).version_bytes == before - on_disk() < old / 10
