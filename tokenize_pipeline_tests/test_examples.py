"""Each recipe against a few plain lines that do the same job."""

import csv
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter

import datasets
import pyarrow.parquet as pq
import pytest
import sentencepiece
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

from tokenize_pipeline import TokenDataset, load_config, run
from tokenize_pipeline_tests.lab import ROOT, SAMPLE
from tokenize_pipeline_tests.packing import plain


@pytest.fixture
def project(tmp_path):
    for name in ("data", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("out", ".tokenize"))
    return tmp_path


def build(project, name, *overrides):
    run(load_config(project / f"examples/{name}.yaml", overrides))
    return project / "examples/out" / name


def rows(folder, split="train"):
    return datasets.load_from_disk(folder / f"current/{split}/huggingface")["input_ids"][:]


def test_llama_shards(project):
    out = build(project, "llama_shards")
    llama = sentencepiece.SentencePieceProcessor(str(project / "data/llama_style.model"))
    for language in ("en", "ru"):
        expected = [row for ids in llama.encode(SAMPLE[language], add_bos=True) for row in plain.cut(ids, 32)]
        assert rows(out / language) == [row for row in expected if len(row) == 32] != []


@pytest.mark.parametrize("size", [512, 50])
def test_csv_blocks(project, size):
    out = build(project, "csv_blocks", f"packing.sequence_length={size}")
    gpt2 = AutoTokenizer.from_pretrained("openai-community/gpt2")
    gpt2.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"})
    with (project / "data/notes.csv").open(newline="") as file:
        joined = "".join(f"<s>{row['text']}</s>\n" for row in csv.DictReader(file))
    blocks = TokenDataset(out)
    assert [item["input_ids"].tolist() for item in blocks] == plain.cut(gpt2(joined).input_ids, size)
    assert blocks.tokenizer.pad_token_id == gpt2.pad_token_id


@pytest.mark.parametrize("size", [1021, 20])
def test_bart_sentences(project, size):
    out = build(project, "bart_sentences", f"packing.sequence_length={size}")
    bart = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    expected = ""
    for document in (project / "data/sentences/de.txt").read_text().strip().split("\n\n"):
        filled = plain.sentences([[bart.tokenize(line) for line in document.split("\n")]], size)
        expected += "".join(" ".join(row) + "\n" for [row] in filled) + "\n"
    assert (out / "de/current/train/fairseq/shard_00000.txt").read_text() == expected
    listed = [line.split()[0] for line in (out / "de/current/train/fairseq/dict.txt").read_text().splitlines()]
    assert bart.convert_tokens_to_ids(listed) == list(range(4, len(bart)))


def test_tokenizer_training(project):
    out = build(project, "tokenizer_training", "packing.shuffle=false", "sample.rate=1")
    split_texts = {}
    for split in ("train", "validation", "test"):
        data = TokenDataset(out, split)
        decoded = "".join(map(data.decode, range(len(data))))
        split_texts[split] = {
            name: [text for text in SAMPLE[name] if text[:12] in decoded or text[-12:] in decoded]
            for name in data.languages
        }
    assert sum(len(texts) for found in split_texts.values() for texts in found.values()) == sum(
        map(len, SAMPLE.values())
    )
    bpe = ByteLevelBPETokenizer()
    training = [text for texts in split_texts["train"].values() for text in texts]
    bpe.train_from_iterator(training, 600, 2, False, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    for split, found in split_texts.items():
        for language, texts in found.items():
            assert rows(out / language, split) == plain.cut(
                [n for text in texts for n in [*bpe.encode(text).ids, 2]], 64
            )


def test_sliding_windows(project):
    data = TokenDataset(build(project, "sliding_windows"), sequence_length=64, stride=16)
    texts = [f"<SOS>{file.read_text()}<EOS>" for file in sorted((project / "data/sentences").iterdir())]
    expected = [row for [row] in plain.chunk(data.tokenizer(texts).input_ids, 64, 16)]
    assert [item["input_ids"].tolist() for item in data] == expected
    assert data.decode(0).startswith("<SOS>Die Fähre")


def test_a_tiny_gpt2_learns_from_the_sample(project):
    run(project / "data/pipeline.yaml")
    printed = subprocess.check_output([sys.executable, "examples/train_gpt2.py", "data/out"], cwd=project, text=True)
    losses = {
        name: (float(first), float(last)) for name, first, last in re.findall(r"(\w+): .* from (\S+) to (\S+)", printed)
    }
    assert set(losses) == {"loader", "Trainer"}
    assert all(last < first - 1 for first, last in losses.values())


def test_extend_gpt2_and_start_its_embeddings(project):
    folder = build(project, "extend_gpt2") / "ru/current/tokenizer"
    old = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=4, tie_word_embeddings=False))
    old.save_pretrained(project / "old")
    runpy.run_path(str(project / "examples/start_embeddings.py"))["main"](project / "old", folder, project / "new")
    new, tokenizer = GPT2LMHeadModel.from_pretrained(project / "new"), AutoTokenizer.from_pretrained(project / "new")
    [new_id], old_ids = (
        tokenizer(" на").input_ids,
        AutoTokenizer.from_pretrained("openai-community/gpt2")(" на").input_ids,
    )
    for before, after in ((old.transformer.wte, new.transformer.wte), (old.lm_head, new.lm_head)):
        assert len(after.weight) == 50_407 and after.weight[:50_257].equal(before.weight)
        assert after.weight[new_id].allclose(before.weight[old_ids].mean(dim=0))


def test_mixture(project):
    out = build(project, "mixture") / "mixtures/pretrain/current"
    documents = pq.read_table(out / "train/documents.parquet").to_pylist()
    for source, share in {"web": 500, "wiki": 300, "code": 200}.items():
        lengths = [one["length"] for one in documents if one["source"] == source]
        assert 0 <= sum(lengths) - share < max(lengths)
    assert max(Counter((one["file"], one["record"]) for one in documents).values()) == 4
    pages = {one["url"].removeprefix("https://example.org/") for one in documents if one["url"]}
    assert pages == {"en/1", "en/3", "en/4", "en/7", "de/1", "de/3"}
    [match] = pq.read_table(out / "contamination.parquet").to_pylist()
    assert (match["language"], match["record"]) == ("en", 6)
