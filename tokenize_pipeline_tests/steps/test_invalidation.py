"""Change one thing, and see exactly which work is done again."""

import gzip
import json
import os
import shutil

import pytest

from tokenize_pipeline import status
from tokenize_pipeline.store.keys import STAGE_VERSIONS
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.lab import Lab, jsonl, prose


def fill(lab):
    lab.write("raw/en/a.jsonl", ["the cat sat", *prose(40, 1)])
    lab.write("raw/en/b.jsonl", prose(40, 2))
    lab.write("raw/ru/a.jsonl", prose(40, 3))


def rewrite_in_place(path, content):
    before = path.stat()
    assert len(content) == before.st_size
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_at_same_size_and_mtime(lab):
    path = lab.root / "raw/en/a.jsonl"
    rewrite_in_place(path, path.read_bytes().replace(b"the cat", b"the dog"))


def move(lab):
    shutil.copytree(lab.root, lab.root.with_name("moved"), symlinks=True, copy_function=shutil.copy)
    shutil.rmtree(lab.root)
    lab.root = lab.root.with_name("moved")


def swap_two_ids(lab):
    path = lab.root / "tok/tokenizer.json"
    spec = json.loads(path.read_text())
    vocab = spec["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    path.write_text(json.dumps(spec))


def save_with_truncation(lab):
    tokenizer = lab.tokenizer()
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=8)
    tokenizer.save(str(lab.root / "tok/tokenizer.json"))


def move_tokenizer(lab):
    (lab.root / "tok").rename(lab.root / "elsewhere")
    lab.set(tokenizer={"load": "elsewhere/tokenizer.json"})


CHANGES = {
    "nothing": lambda lab: None,
    "edit at the same size and mtime": edit_at_same_size_and_mtime,
    "touch": lambda lab: (lab.root / "raw/en/a.jsonl").touch(),
    "rename": lambda lab: (lab.root / "raw/en/a.jsonl").rename(lab.root / "raw/en/z.ndjson"),
    "moved project": move,
    "added file": lambda lab: lab.write("raw/en/c.jsonl", prose(40, 4)),
    "added copy": lambda lab: shutil.copy(lab.root / "raw/en/a.jsonl", lab.root / "raw/en/c.jsonl"),
    "removed file": lambda lab: (lab.set(output={"max_shrink": 0.6}).root / "raw/en/b.jsonl").unlink(),
    "added language": lambda lab: lab.write("raw/de/a.jsonl", prose(40, 5)),
    "tokenizer edited in place": swap_two_ids,
    "tokenizer saved with truncation": save_with_truncation,
    "tokenizer moved": move_tokenizer,
    "vocabulary size": lambda lab: lab.set(tokenizer={"train": {"vocab_size": 380}}),
    "retrained to the same": lambda lab: lab.set(tokenizer={"train": {"vocab_size": 400, "min_frequency": 1}}),
    "sequence length": lambda lab: lab.set(packing={"sequence_length": 64}),
    "format": lambda lab: lab.set(output={"formats": ["huggingface", "megatron"]}),
    "splits": lambda lab: lab.set(splits={"validation": 0.2}),
    "worker count": lambda lab: lab.set(compute={"workers": 1}),
    "parse special tokens": lambda lab: lab.set(tokenizer={"parse_special_tokens": True}),
}

# Files tokenized, tokenizers trained, languages packed.
WITH_A_LOADED_TOKENIZER = {
    "nothing": (0, 0, 0),
    "edit at the same size and mtime": (1, 0, 1),
    "touch": (0, 0, 0),
    "rename": (0, 0, 1),
    "moved project": (0, 0, 0),
    "added file": (1, 0, 1),
    "added copy": (0, 0, 1),
    "removed file": (0, 0, 1),
    "added language": (1, 0, 1),
    "tokenizer edited in place": (3, 0, 2),
    "tokenizer saved with truncation": (0, 0, 0),
    "tokenizer moved": (0, 0, 0),
    "sequence length": (0, 0, 2),
    "format": (0, 0, 2),
    "splits": (0, 0, 2),
    "worker count": (0, 0, 0),
    "parse special tokens": (3, 0, 2),
}
WITH_A_TRAINED_TOKENIZER = {
    "touch": (0, 0, 0),
    "rename": (0, 0, 1),
    "moved project": (0, 0, 0),
    "vocabulary size": (3, 1, 2),
    "retrained to the same": (0, 1, 0),
    "sequence length": (0, 0, 2),
    "worker count": (0, 0, 0),
}


def shards(lab):
    return {name: data for name, data in lab.published_bytes().items() if not name.endswith("manifest.json")}


def check(lab, change, expected):
    fill(lab)
    lab.build()
    CHANGES[change](lab)
    predicted = status(lab.config)
    assert tuple(lab.build().work.values()) == expected
    assert not (predicted["up_to_date"] and any(expected))
    # Whatever was reused, the result is that of a first build.
    clean = Lab(lab.root.with_name("clean"))
    shutil.copytree(lab.root, clean.root, ignore=shutil.ignore_patterns("out", ".tokenize"), dirs_exist_ok=True)
    clean.settings = lab.settings
    clean.build()
    assert shards(lab) == shards(clean)
    assert status(lab.config)["up_to_date"]


@pytest.mark.parametrize(("change", "expected"), WITH_A_LOADED_TOKENIZER.items())
def test_work_redone_with_a_loaded_tokenizer(lab, change, expected):
    check(lab, change, expected)


@pytest.mark.parametrize(("change", "expected"), WITH_A_TRAINED_TOKENIZER.items())
def test_work_redone_with_a_trained_tokenizer(training_lab, change, expected):
    check(training_lab, change, expected)


def test_a_swapped_compressed_file_is_noticed(lab):
    path = lab.write("raw/en/a.jsonl.gz", gzip.compress(jsonl(["cat"]), mtime=0))
    lab.build()
    rewrite_in_place(path, gzip.compress(jsonl(["dog"]), mtime=0))
    lab.build()
    assert lab.texts() == ["dog"]


def test_an_unchanged_run_reads_no_corpus_bytes(lab, monkeypatch):
    fill(lab)
    lab.build()
    opened, real = [], Location.open
    monkeypatch.setattr(Location, "open", lambda self: opened.append(self.url) or real(self))
    assert lab.run().dagster_run_id is None
    assert opened
    assert not [path for path in opened if "/raw/" in path]


def test_going_back_to_earlier_settings_only_moves_current(lab):
    fill(lab)
    lab.build()
    first = lab.current().resolve()
    lab.set(packing={"sequence_length": 64}).build()
    assert lab.current().resolve() != first
    assert first.exists()
    assert not any(lab.set(packing={"sequence_length": 2048}).build().work.values())
    assert lab.current().resolve() == first
    assert not os.path.isabs(os.readlink(lab.current()))


def test_status_names_the_cause_and_builds_nothing(lab):
    fill(lab)
    lab.build()
    edit_at_same_size_and_mtime(lab)
    CHANGES["sequence length"](lab)
    before = lab.published_bytes()
    found = status(lab.config)
    assert found["languages"]["en"]["stale"] == {
        "tokenized_documents": "en/a.jsonl changed",
        "packed_shards": "en/a.jsonl changed; packing.sequence_length: 2048 -> 64",
    }
    assert found["languages"]["ru"]["stale"] == {"packed_shards": "packing.sequence_length: 2048 -> 64"}
    assert found["estimate"]["files_to_tokenize"] == 1
    assert lab.published_bytes() == before
    lab.build()
    written = sum(lab.manifest(language)["counts"]["tokens"] for language in ("en", "ru")) * 2
    assert written < found["estimate"]["output_bytes"] < 1.5 * written


def test_until_and_force(lab):
    fill(lab)
    assert lab.run(until="tokenized_documents").work == {
        "files_tokenized": 3,
        "tokenizers_trained": 0,
        "languages_packed": 0,
    }
    assert not (lab.root / "out").exists()
    assert tuple(lab.run().work.values()) == (0, 0, 2)
    before = lab.published_bytes()
    assert tuple(lab.run(force="packed_shards", languages="en").work.values()) == (0, 0, 1)
    assert tuple(lab.run(force="tokenized_documents").work.values()) == (3, 0, 2)
    assert lab.published_bytes() == before


def test_a_moved_project_gets_a_nanotron_path_that_loads(lab):
    fill(lab)
    lab.set(output={"formats": ["nanotron"]}).build()
    move(lab)
    assert tuple(lab.build().work.values()) == (0, 0, 2)
    assert os.path.isdir(next(lab.current().glob("train/nanotron/*.metadata")).read_text().partition("|")[0])


@pytest.mark.parametrize(
    ("stage", "expected"),
    [("raw_corpus", (0, 0, 2)), ("part", (3, 0, 2)), ("tokenized_documents", (0, 0, 2)), ("packed_shards", (0, 0, 2))],
)
def test_a_raised_stage_version_is_noticed(lab, monkeypatch, stage, expected):
    fill(lab)
    lab.build()
    monkeypatch.setitem(STAGE_VERSIONS, stage, 2)
    assert tuple(lab.build().work.values()) == expected
    lab.gc()
    assert len(list(lab.root.glob(".tokenize/parts/*/*"))) == 3
