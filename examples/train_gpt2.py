"""Train a tiny GPT-2 on the CPU from published shards, with our loader and with the `transformers` Trainer.

python examples/train_gpt2.py data/out
"""

import sys
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from tokenize_pipeline import MixtureSampler, TokenDataset

STEPS, BATCH, RATE = 60, 4, 3e-3


def tiny_model(data: TokenDataset) -> GPT2LMHeadModel:
    torch.manual_seed(0)
    special = {f"{role}_id": data.special_ids.get(role) for role in ("bos_token", "eos_token")}
    shape = {"n_positions": len(data[0]["input_ids"]), "n_embd": 64, "n_layer": 2, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(vocab_size=data.vocab_size, **shape, **special))


def with_our_loader(data: TokenDataset) -> list[float]:
    model = tiny_model(data)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE)
    sampler = MixtureSampler(data, temperature=3, num_samples=STEPS * BATCH)
    losses = []
    for batch in torch.utils.data.DataLoader(data, BATCH, sampler=sampler, collate_fn=data.collate):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def with_the_trainer(data: TokenDataset) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=STEPS,
            per_device_train_batch_size=BATCH,
            learning_rate=RATE,
            remove_unused_columns=False,  # `collate` needs `seq_lengths`.
            logging_steps=STEPS // 6,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
        )
        trainer = Trainer(tiny_model(data), arguments, data.collate, data)
        trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


if __name__ == "__main__":
    shards = TokenDataset(sys.argv[1])
    for name, losses in {"loader": with_our_loader(shards), "Trainer": with_the_trainer(shards)}.items():
        print(f"{name}: the loss went from {losses[0]:.2f} to {losses[-1]:.2f}")
