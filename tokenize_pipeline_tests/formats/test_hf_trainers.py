"""The run's own lines train a model with the Trainer and with TRL."""

import itertools
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import datasets
import pytest
import torch
import transformers

from tokenize_pipeline import TokenDataset
from tokenize_pipeline.formats.hf_trainers import TRAINER
from tokenize_pipeline_tests.formats.printed import ODD_FOLDER, blocks, shell, two_languages
from tokenize_pipeline_tests.lab import ROOT, Lab

EOS = 2


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The other core runs other tests.
    yield
    torch.set_num_threads(threads)


def train(lines):
    """Executes the lines. Returns their names, and each batch that the model was trained on."""
    names, batches = {}, []

    def note(module, _, batch, __):
        if isinstance(module, transformers.LlamaForCausalLM) and module.training:
            batches.append(batch)

    with torch.nn.modules.module.register_module_forward_hook(note, with_kwargs=True):
        exec(lines, names)
    return names, batches


def pieces(data):
    for item in data:
        bounds = itertools.pairwise(itertools.accumulate(item["seq_lengths"], initial=0))
        yield from (item["input_ids"][start:end].tolist() for start, end in bounds)


def check_training(lines, data):
    """Every token is predicted once in each epoch, except the first of a piece, and no document sees another."""
    names, batches = train(lines)
    model, epochs = names["model"].eval(), int(names["arguments"].num_train_epochs)
    trained = Counter(token for batch in batches for token in batch["labels"][batch["labels"] >= 0].tolist())
    assert trained == Counter(token for piece in pieces(data) for token in piece[1:] * epochs)
    assert trained[names["tokenizer"].eos_token_id]
    assert model.config.vocab_size == data.vocab_size == len(names["tokenizer"])

    batch = names["trainer"].data_collator([names["rows"][0]])
    second = int((batch["position_ids"][0] == 0).nonzero()[1])
    changed = batch | {"input_ids": batch["input_ids"].clone()}
    changed["input_ids"][0, :second] = 5
    with torch.no_grad():
        before, after = (model(**{**one, "labels": None}).logits[0] for one in (batch, changed))
    assert torch.equal(before[second:], after[second:]) and not torch.equal(before[:second], after[:second])
    return [entry["eval_loss"] for entry in names["trainer"].state.log_history if "eval_loss" in entry]


def test_rows_longer_than_trl_would_keep_and_a_pad_token_that_is_the_eos(lab):
    two_languages(lab, 30).set(tokenizer={"pad_token": "</s>"}, packing={"sequence_length": 1100})
    found, data = blocks(lab.cli("run").stdout), TokenDataset(lab.root / "out")
    assert list(found) == [(TRAINER, "huggingface"), ("TRL", "huggingface")]
    assert len(data[0]["input_ids"]) == 1100
    for lines in found.values():
        assert check_training(lines, data) == []
    check_training(found[TRAINER, "huggingface"].replace("**shape)", "**shape, attn_implementation='eager')"), data)


def test_the_example_mixture(tmp_path):
    lab = Lab(tmp_path / "project")
    for name in ("data", "examples"):
        shutil.copytree(ROOT / name, lab.root / name, ignore=shutil.ignore_patterns("out", ".tokenize"))
    found = blocks(lab.cli("run", "examples/mixture.yaml").stdout)
    data = TokenDataset(lab.root / "examples/out/mixture", mixture="pretrain")
    assert list(found) == [(TRAINER, "huggingface"), ("TRL", "huggingface")]
    for lines in found.values():
        check_training(lines, data)


def test_padded_rows_with_validation_in_a_folder_with_an_odd_name(lab):
    two_languages(lab).set(packing={"sequence_length": 256, "remainder": "pad"}, splits={"dev": 0.2})
    out = lab.root / ODD_FOLDER.replace("$", "")
    printed = lab.set(output={"formats": ["huggingface", "parquet"], "path": str(out)}).cli("run").stdout
    assert len(blocks(printed)) == 4
    for lines in blocks(printed).values():
        losses = check_training(lines, TokenDataset(out))
        assert len(losses) == 3 and losses[-1] < losses[0]
    assert not list(out.rglob("cache-*"))


def test_an_output_on_s3_is_copied_and_its_documents_are_cut_into_windows(lab, s3, s3_server):
    two_languages(lab).set(storage_options={"s3": s3_server}, packing={"sequence_length": 256})
    printed = lab.set(output={"formats": ["megatron", "nanotron"], "path": s3[1]}).cli("run").stdout
    assert s3_server["secret"] not in printed
    command = printed.partition("first copy the output:\n")[2].partition("\n")[0]
    shell(command, lab.root, env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    [copy] = (lab.root / "shards").iterdir()
    assert "s3://" not in "".join(blocks(printed).values()) + (copy / "megatron_blend.json").read_text()
    name = (copy / "ru/current/train/nanotron/shard_00000.ds.metadata").read_text().partition("|")[0]
    assert f'"tokenizer_name_or_path":"{name}"' in printed and Path(name, "tokenizer.json").exists()
    check_training(blocks(printed)[TRAINER, "megatron"], TokenDataset(copy, sequence_length=256, across_documents=True))
