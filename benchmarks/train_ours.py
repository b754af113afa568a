"""train_ours.py SAMPLE OUT: our trainer alone, on the same file as the peer's."""

import sys
from pathlib import Path

import orjson

from tokenize_pipeline.config.tokenizer import Tokenizer
from tokenize_pipeline.tokenizer.train import train_vocabulary

sample, out = map(Path, sys.argv[1:])
vocabulary = train_vocabulary(
    Tokenizer(),
    32000,
    lambda: (orjson.loads(line)["text"] for line in sample.open("rb")),
    sample.stat().st_size,
    whole=True,
)
out.write_text(vocabulary.text)
