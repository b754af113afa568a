"""Give a model the tokens of an extended tokenizer. Each starts as the mean of the old tokens that it replaces.

python examples/start_embeddings.py openai-community/gpt2 examples/out/extend_gpt2/ru/current/tokenizer gpt2-ru
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def main(model_name: str, tokenizer_folder: str, target: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(model_name)
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
    replaced = json.loads(Path(tokenizer_folder, "new_tokens.json").read_text())
    # Some models have spare rows already.
    model.resize_token_embeddings(max(len(tokenizer), model.get_input_embeddings().num_embeddings))
    with torch.no_grad():
        for layer in {model.get_input_embeddings(), model.get_output_embeddings()}:
            for new_id, old_ids in replaced.items():
                layer.weight[int(new_id)] = layer.weight[old_ids].mean(dim=0)
    model.save_pretrained(target)
    tokenizer.save_pretrained(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
