"""Damaged, missing and foreign files."""

import dataclasses
import shlex

import pytest

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset
from tokenize_pipeline.corpus import documents
from tokenize_pipeline.steps.packed_shards import checks
from tokenize_pipeline.store.manifests import FORMAT_VERSION
from tokenize_pipeline_tests.lab import prose


def flip(path, position=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "flipped": flip,
    "flipped at the start": lambda path: flip(path, 0),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["parts/*/*", "documents/*", "tokenizers/*/*", "samples/*", "kept/*", "digests/*"])
def test_a_damaged_cache_is_rebuilt_before_anything_is_published(training_lab, pattern, damage):
    lab = training_lab
    lab.write("raw/en/a.jsonl", prose(60))
    lab.build()
    expected = lab.documents()
    files = list((lab.root / ".tokenize").glob(pattern))
    assert files
    for file in files:
        DAMAGE[damage](file)
    work = lab.set(packing={"sequence_length": 50}).build().work
    assert lab.documents() == expected
    assert tuple(work.values()) == (int(pattern == "parts/*/*"), 0, 1)


@pytest.mark.parametrize("damage", ["flipped", "cut off", "deleted"])
def test_verify_finds_a_damaged_shard_and_names_the_command_that_rebuilds_it(lab, damage):
    lab.write("raw/en/a.jsonl", prose(60))
    lab.build()
    before = lab.published_bytes()
    assert "ok" in lab.cli("verify").stdout
    shard = next(lab.current().glob("train/huggingface/*.arrow"))
    DAMAGE[damage](shard)
    report = lab.cli("verify", code=1).stdout
    assert shard.name in report
    lab.cli(*shlex.split(report.partition("To rebuild: ")[2])[1:])
    assert lab.published_bytes() == before


@pytest.mark.parametrize("name", ["train/documents.parquet", "manifest.json", "tokenizer/tokenizer.json"])
def test_the_next_run_rebuilds_a_deleted_file_and_leaves_a_trainer_s_own(lab, name):
    lab.write("raw/en/a.jsonl", prose(60))
    lab.build()
    lab.write(lab.current() / "train/cache.npy", "a trainer's")
    before = lab.published_bytes()
    (lab.current() / name).unlink()
    assert lab.build().work["languages_packed"] == 1
    assert lab.published_bytes() == before


def test_someone_else_s_files_in_the_output_are_left_alone(lab):
    lab.write("raw/en/a.jsonl", prose(5))
    theirs = [lab.write(name, "precious") for name in ("out/notes.txt", "out/en/model.bin", "out/en/current/data")]
    with pytest.raises(PipelineError, match="current was not written by tokenize-pipeline"):
        lab.build()
    theirs.append(lab.current().rename(lab.root / "out/en/mine") / "data")
    del theirs[2]
    lab.build()
    lab.cli("gc", "--old-versions")
    assert [path.read_text() for path in theirs] == ["precious"] * 3


@pytest.mark.parametrize("pattern", ["out/en/current/manifest.json", ".tokenize/documents/*", ".tokenize/parts/*/*"])
def test_a_newer_format_is_refused(lab, pattern):
    lab.write("raw/en/a.jsonl", prose(5))
    lab.build()
    [file] = lab.root.glob(pattern)
    file.write_bytes(file.read_bytes().replace(b'"format_version": %d' % FORMAT_VERSION, b'"format_version": 9'))
    with pytest.raises(PipelineError, match=r"format version 9, written by a newer .* Upgrade"):
        lab.set(packing={"sequence_length": 9}).build()
    if pattern.startswith("out"):
        with pytest.raises(PipelineError, match="format version 9"):
            TokenDataset(lab.root / "out")


def test_a_bad_record_leaves_the_output_as_it_was_and_the_others_publish(lab):
    lab.write("raw/en/a.jsonl", ["old"])
    lab.build()
    lab.write("raw/en/a.jsonl", '{"text": "new"}\n{"text": \n')
    lab.write("raw/ru/a.jsonl", ["fine"])
    with pytest.raises(RunFailed, match=r"en: .*raw/en/a\.jsonl, line 2: invalid JSON"):
        lab.run()
    assert (lab.texts(), lab.texts("ru")) == (["old"], ["fine"])


def test_a_file_that_changes_while_it_is_read_is_not_cached_under_its_old_digest(lab, monkeypatch):
    path = lab.write("raw/en/a.jsonl", ["cat"])
    real = documents.read_batches

    def swap_then_read(source):
        lab.write(path, ["dog"])
        return real(source)

    with monkeypatch.context() as patch:
        patch.setattr(documents, "read_batches", swap_then_read)
        with pytest.raises(PipelineError, match="changed while it was being read"):
            lab.build()
    lab.write(path, ["cat"])
    lab.build()
    assert lab.texts() == ["cat"]


def test_each_sum_notices_a_loss(lab):
    lab.write("raw/en/a.jsonl", prose(20))
    lab.set(packing={"strategy": "chunk", "sequence_length": 16, "stride": 5, "remainder": "pad"}).build()
    manifest = lab.published.manifest("en")
    assert checks.records_add_up(manifest) is checks.tokens_add_up(manifest) is None
    lossy = dataclasses.replace(manifest, counts=dataclasses.replace(manifest.counts, documents=19))
    shards = lossy.splits["train"].formats["huggingface"]
    shards[0] = dataclasses.replace(shards[0], tokens=shards[0].tokens - 1)
    assert "20 records were read, but 19" in checks.records_add_up(lossy)
    assert "huggingface accounts for" in checks.tokens_add_up(lossy)
