"""Each format, by its byte layout or its light reader. test_trainers.py has the trainers' own readers."""

import csv
import gzip
import itertools
import json
import struct

import datasets
import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer

from tokenize_pipeline import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.base import Shard
from tokenize_pipeline.formats.keys import key_inputs
from tokenize_pipeline.packing.shards import shard_bounds
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.lab import SAMPLE, prose

FORMATS = ["huggingface", "parquet", "fairseq", "megatron", "nanotron", "llmc", "raw"]
CASES = {"narrow": [[32767, 32768], [65535, 4, 5]], "wide": [[32767, 32768], [65535, 65536, 70000]]}


def build_words(lab, documents):
    """A vocabulary in which the word `t7` has the id 7, and whose largest id is that of an added token."""
    largest = max(map(max, documents))
    names = ["<s>", "<pad>", "</s>", "<unk>", *(f"t{n}" for n in range(4, largest))]
    tokenizer = Tokenizer(models.WordLevel({name: n for n, name in enumerate(names)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(names[:4])
    lab.write("tok/tokenizer.json", tokenizer.to_str())
    lab.write("raw/en/a.jsonl", [" ".join(f"t{n}" for n in ids) for ids in documents])
    lab.set(tokenizer={"added_tokens": [f"t{largest}"]}, packing={"shuffle": False, "sequence_length": 4})
    lab.set(output={"formats": FORMATS}).build()
    return lab.current() / "train"


@pytest.mark.parametrize("case", CASES)
def test_every_format_holds_the_same_ids_at_the_right_width(lab, case):
    folder = build_words(lab, CASES[case])
    stream = [token for ids in CASES[case] for token in [*ids, 2]]
    width, code, magic = (2, 8, [20240520, 1]) if case == "narrow" else (4, 4, [20240801, 7])
    data = np.array(stream, f"<u{width}").tobytes()
    rows = {"input_ids": [stream[:4], stream[4:]], "seq_lengths": [[3, 1], [3]]}

    opened = datasets.load_from_disk(folder / "huggingface")
    assert opened.to_dict() == rows
    assert opened.with_format("torch")[0]["input_ids"].tolist() == stream[:4]
    parquet = datasets.Dataset.from_parquet(str(folder / "parquet/*.parquet"), cache_dir=lab.root / "hf")
    assert parquet.to_dict() == rows

    for name in ("megatron/shard_00000.bin", "nanotron/shard_00000.ds", "raw/shard_00000.npy"):
        assert (folder / name).read_bytes() == data
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ2i2q3q", 1, code, 2, 3, 3, 4, 0, 3 * width, 0, 1, 2)
    assert (folder / "megatron/shard_00000.idx").read_bytes() == index
    assert (folder / "nanotron/shard_00000.ds.index").read_bytes() == struct.pack("<2Q", 3, 7)
    first, count, rounded = (folder / "nanotron/shard_00000.ds.metadata").read_text().split("\n")
    assert (first.split("|")[1], count, rounded) == (str(width), "7", "7 T")
    assert AutoTokenizer.from_pretrained(first.split("|")[0])("t32767").input_ids == [32767]
    assert (folder / "llmc/shard_00000.bin").read_bytes() == struct.pack("<3i1012x", *magic, 7) + data
    with gzip.open(folder / "raw/shard_00000.csv.gz", "rt") as table:
        assert list(csv.reader(table)) == [["0", "3", "0", "en/a.jsonl", "1"], ["3", "7", "1", "en/a.jsonl", "2"]]

    entries = [line.split(" ") for line in (folder / "fairseq/dict.txt").read_text().splitlines()]
    ids = {token: n for n, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *(token for token, _ in entries)])}
    lines = (folder / "fairseq/shard_00000.txt").read_text().splitlines()
    assert [[ids[token] for token in line.split()] for line in lines] == CASES[case]
    assert sum(int(count) for _, count in entries) == 5


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [({"special_tokens": ["</s>", "<s>"]}, "first four tokens"), ({"added_tokens": ["two words"]}, "holds whitespace")],
)
def test_fairseq_refuses_a_vocabulary_it_would_renumber_before_any_work(training_lab, tokenizer, message):
    training_lab.write("raw/en/a.jsonl", ["x"])
    with pytest.raises(PipelineError, match=message):
        training_lab.set(tokenizer=tokenizer, output={"formats": ["fairseq"]}).build()
    assert not (training_lab.root / ".tokenize/samples").exists()


@pytest.mark.parametrize(
    ("packing", "lines"),
    [
        ({"strategy": "concat"}, ["t4 t5 t6 t7", "t8 t9"]),
        ({"strategy": "documents"}, ["t4 t5 t6 t7", "t8 t9"]),
        ({"strategy": "chunk"}, ["t4 t5 t6 t7", "", "t8 t9", ""]),
        ({"strategy": "best_fit"}, ["t4 t5 t6 t7", "t8 t9 </s>"]),
        ({"strategy": "concat", "add_eos": False}, ["t4 t5 t6 t7", "t8 t9"]),
    ],
    ids=str,
)
def test_fairseq_lines_leave_out_the_eos_that_fairseq_appends(lab, packing, lines):
    folder = build_words(lab.set(packing=packing), [[4, 5, 6, 7], [8, 9]])
    file = folder / "fairseq/shard_00000.txt"
    assert [" ".join(line.split()) for line in file.read_text().splitlines()] == lines
    [ids] = get_format("fairseq").read(Location(str(file)), np.dtype("<u2"), Location(str(lab.current() / "tokenizer")))
    assert ids.tolist() == list(itertools.chain(*lab.rows()))


@pytest.mark.parametrize("wanted", ["4000000000B", "2000000000B", "1500000000B"])
def test_no_llmc_shard_is_above_2_gb(wanted):
    for megabytes in range(1000, 9000, 37):
        rows, size = np.full(megabytes, 500_000), get_format("llmc").shard_size(wanted)
        cuts = [row for row, _ in shard_bounds([(megabytes, rows.sum())], [rows].__getitem__, size, 2)]
        assert max(np.diff(cuts)) * 1_000_000 + 1024 <= 2_000_000_000


def test_a_count_of_documents_that_makes_an_llmc_shard_too_large_is_refused(tmp_path):
    folder = Location(str(tmp_path))
    with pytest.raises(PipelineError, match="above 2 GB"):
        get_format("llmc").write(Shard(folder, 0, 1, np.dtype("<u2"), 1000, 10**9, folder), iter(()))


@pytest.mark.parametrize(
    ("format", "shard_size", "eos_id", "expected"),
    [
        ("megatron", "4000000000B", 2, []),
        ("llmc", "1000000000B", 2, []),
        ("llmc", 100_000, 2, []),
        ("llmc", "4000000000B", 2, ["llmc_shard_size"]),
        ("fairseq", None, None, []),
        ("fairseq", None, 2, ["fairseq_appends_eos"]),
        ("nanotron", None, 2, ["path"]),
    ],
)
def test_a_format_adds_to_the_key_only_what_shapes_its_bytes(format, shard_size, eos_id, expected):
    assert list(key_inputs([format], shard_size, eos_id, "/out")) == expected


def test_the_fingerprint_follows_the_content_over_many_shards(lab):
    prints = []
    for seed in (0, 1):
        lab.write("raw/en/a.jsonl", prose(50, seed))
        lab.set(packing={"sequence_length": 16}, output={"shard_size": 30}).build()
        opened = datasets.load_from_disk(lab.current() / "train/huggingface")
        assert len(opened.cache_files) > 3
        assert opened["input_ids"][:] == lab.rows()
        prints.append(opened._fingerprint)
    assert prints[0] != prints[1]


@pytest.mark.parametrize("blend", [{}, {"temperature": 2}, {"weights": {"en": 1, "ru": 3}}], ids=str)
def test_the_megatron_blend(lab, blend):
    lab.write("raw/en/a.jsonl", prose(200))
    lab.write("raw/ru/a.jsonl", SAMPLE["ru"])
    lab.set(output={"formats": ["megatron"], "shard_size": "3kB", "blend": blend}, splits={"validation": 0.2}).build()
    found = json.loads((lab.root / "out/megatron_blend.json").read_text())
    shares = dict.fromkeys(("en", "ru"), 0)
    for weight, prefix in zip(found["train"][::2], found["train"][1::2], strict=True):
        language = prefix.split("/")[-5]
        assert prefix.startswith(str(lab.current(language).resolve() / "train/megatron/shard_"))
        shares[language] += float(weight)
    en, ru = (lab.manifest(language)["splits"]["train"]["tokens"] for language in shares)
    ratio = 1 / 3 if "weights" in blend else (en / ru) ** (1 / blend.get("temperature", 1))
    assert (shares["en"] / shares["ru"], sum(shares.values())) == pytest.approx((ratio, 1))
    assert (
        len(found["train"]) > 6 and all("/validation/" in prefix for prefix in found["valid"]) and found["test"] is None
    )


def test_there_is_no_blend_of_two_vocabularies(training_lab):
    for language in ("en", "ru"):
        training_lab.write(f"raw/{language}/a.jsonl", SAMPLE[language])
    training_lab.set(output={"formats": ["megatron"]}).build()
    assert (training_lab.root / "out/megatron_blend.json").exists()
    training_lab.set(tokenizer={"train": {"vocab_size": 300, "per_language": True}}).build()
    assert not (training_lab.root / "out/megatron_blend.json").exists()
