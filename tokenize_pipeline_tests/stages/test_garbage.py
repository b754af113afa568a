import shutil
import subprocess

from tokenize_pipeline import load_config, run
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.stages.build import Build
from tokenize_pipeline.stages.context import Context, Request
from tokenize_pipeline.stages.garbage import collect_garbage
from tokenize_pipeline_tests.lab import prose


def gc(lab, old_versions=False, keep=0, dry_run=False):
    return collect_garbage(lab.config, old_versions, keep, dry_run, Progress())


def parts(lab):
    return len(list(lab.root.glob(".tokenize/parts/*/*")))


def test_only_what_is_no_longer_needed_goes(lab):
    lab.write("raw/en/a.jsonl", prose(20, 1))
    lab.write("raw/en/b.jsonl", prose(20, 2))
    lab.build()
    lab.write("raw/en/b.jsonl", prose(20, 3))
    foreign = lab.write(".tokenize/parts/notes.txt", "mine")
    result = lab.run()
    assert gc(lab, dry_run=True).cache_bytes == result.unused_cache_bytes > 0
    assert parts(lab) == 3
    assert not gc(lab).versions
    assert parts(lab) == 2
    assert foreign.exists()
    assert lab.set(packing={"sequence_length": 9}).build().work["files_tokenized"] == 0


def test_another_config_on_the_same_cache_keeps_its_parts(lab):
    lab.write("raw/en/a.jsonl", prose(20, 1))
    lab.write("more/b.jsonl", prose(20, 2))
    lab.build()
    other = lab.write("other.yaml", "sources: [{path: more}]\ntokenizer: {load: tok}\noutput: {path: other-out}\n")
    run(other)
    gc(lab)
    assert run(load_config(other, ["packing.sequence_length=9"])).work["files_tokenized"] == 0
    other.unlink()
    shutil.rmtree(lab.root / "other-out")
    gc(lab)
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
    gc(lab, old_versions=True, keep=1)
    assert [file for file in versions[0].rglob("*") if file.is_file()] == [stranger]
    assert versions[1].exists()
    gc(lab, old_versions=True)
    assert not versions[1].exists()
    assert {file.read_bytes() for file in (lab.root / "out").rglob("tokenizer.json")} == tokenizers
    lab.cli("verify")


def test_it_waits_for_a_run(lab):
    lab.write("raw/en/a.jsonl", prose(20))
    with Build(Context(lab.config, Request())) as build:
        build.asset("tokenized_documents")
        waiting = lab.start("gc", stderr=subprocess.PIPE)
        assert "Waiting for a run" in waiting.stderr.readline()
        assert not build.asset("packed_shards")["en"].error
    waiting.communicate(timeout=60)
    assert waiting.returncode == 0
    assert parts(lab) == 1
