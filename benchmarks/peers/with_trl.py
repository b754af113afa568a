"""with_trl.py CORPUS MODEL OUT LENGTH: what SFTTrainer does to conversations before its first step, and a save."""

import sys
import time
from pathlib import Path

import datasets
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

if __name__ == "__main__":
    corpus, name, out, length = sys.argv[1:]
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)  # AutoTokenizer would drop SmolLM2's cut at digits.
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape))
    settings = SFTConfig(
        out,
        assistant_only_loss=True,
        packing=True,
        max_length=int(length),
        dataset_num_proc=2,
        use_cpu=True,
        bf16=False,
    )
    started = time.perf_counter()
    chats = datasets.Dataset.from_json(list(map(str, Path(corpus).glob("*/*.jsonl"))), cache_dir=f"{out}/cache")
    trainer = SFTTrainer(model, settings, train_dataset=chats, processing_class=tokenizer)
    Path(out, "seconds").write_text(str(time.perf_counter() - started))
    trainer.train_dataset.save_to_disk(f"{out}/rows")
