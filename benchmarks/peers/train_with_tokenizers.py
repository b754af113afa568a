"""train_with_tokenizers.py SAMPLE PATTERN OUT: a byte-level BPE of 32,000 tokens from a JSON Lines sample."""

import sys

import orjson
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

sample, pattern, out = sys.argv[1:]
tokenizer = Tokenizer(models.BPE())
as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), as_bytes])
trainer = trainers.BpeTrainer(
    vocab_size=32000,
    min_frequency=2,
    special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
    initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    show_progress=False,
)
with open(sample, "rb") as lines:
    tokenizer.train_from_iterator((orjson.loads(line)["text"] for line in lines), trainer)
tokenizer.save(out)
