"""The example's printed lines train on its replies, and packing changes no loss."""

import json
import shutil
from collections import Counter

import pytest
import torch

from tokenize_pipeline import run
from tokenize_pipeline.cli.summaries import print_run
from tokenize_pipeline.commands.requests import make_config
from tokenize_pipeline_tests.chat.talk import trl_template
from tokenize_pipeline_tests.formats.printed import blocks
from tokenize_pipeline_tests.formats.test_hf_trainers import _in_a_scratch_folder, train  # noqa: F401
from tokenize_pipeline_tests.lab import ROOT


def summed_loss(model, batch):
    with torch.no_grad():
        logits = model(**{**batch, "labels": None}).logits[:, :-1]
    labels = batch["labels"][:, 1:].flatten()
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).double(), labels, reduction="sum").item()


def test_the_trainer_and_trl_have_the_loss_of_each_conversation_alone(tmp_path, capsys):
    for name in ("data/chats.jsonl", "examples/chat.yaml"):
        (tmp_path / name).parent.mkdir()
        shutil.copy(ROOT / name, tmp_path / name)
    config = make_config(tmp_path / "examples/chat.yaml", 1)
    print_run(config, run(config))
    printed = capsys.readouterr().out
    assert "en: 12 conversations of" in printed and len(blocks(printed)) == 2
    chats = [json.loads(line)["messages"] for line in (ROOT / "data/chats.jsonl").read_text().splitlines()]
    for lines in blocks(printed).values():
        names, batches = train(lines.replace("'checkpoints',", "'checkpoints', num_train_epochs=1,"))
        model, alone = names["model"].eval(), []
        for messages in chats:
            marked = {"chat_template": trl_template("smollm2_training"), "return_assistant_tokens_mask": True}
            found = names["tokenizer"].apply_chat_template(messages, return_tensors="pt", **marked)
            alone.append(
                {"input_ids": found.input_ids, "labels": found.input_ids.where(found.assistant_masks > 0, -100)}
            )
        trained, expected = (
            Counter(n for one in some for n in one["labels"].ravel().tolist() if n >= 0) for some in (batches, alone)
        )
        assert trained == expected and len(names["rows"]) < 6
        packed = sum(summed_loss(model, names["trainer"].data_collator([row])) for row in names["rows"])
        assert packed == pytest.approx(sum(summed_loss(model, one) for one in alone), rel=1e-7)
