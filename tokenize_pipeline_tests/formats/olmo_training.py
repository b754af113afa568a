"""Executes OLMo-core's lines, and trains its smallest model for an epoch. It runs in the trainers' environment."""

import json
import sys

import torch
from olmo_core.data.utils import get_labels
from olmo_core.nn.transformer import TransformerConfig


def rows(dataset):
    dataset.prepare()
    items = (dataset[number] for number in range(len(dataset)))
    return [item["input_ids"][item.get("label_mask", slice(None))].tolist() for item in items]


def train(tokenizer, loader):
    torch.manual_seed(0)
    model = TransformerConfig.llama_like(d_model=16, vocab_size=tokenizer.vocab_size, n_layers=1, n_heads=2).build()
    model.init_weights(device=torch.device("cpu"))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    found = {"losses": [], "served": [], "trained_tokens": 0}
    loader.reshuffle(1)
    for batch in loader:
        labels = get_labels(batch)
        loss = model(batch["input_ids"], labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        found["losses"].append(loss.item())
        found["served"] += batch["index"].tolist()
        found["trained_tokens"] += int((labels != -100).sum())
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    names = {}
    exec(sys.argv[1], names)
    found = {"train": rows(names["dataset"]), "validation": rows(names["validation"])}
    print("\n" + json.dumps(found | train(names["tokenizer"], names["loader"])))
