"""with_tokenizers_1.py CORPUS TOKENIZER OUT: as with_tokenizers.py, on `tokenizers` 1.x."""

import sys
from pathlib import Path

import numpy as np
from batch_loop import encode_corpus
from tokenizers import Tokenizer

corpus, tokenizer_file, out = map(Path, sys.argv[1:])
tokenizer = Tokenizer.from_file(tokenizer_file).compile()
plain = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None, "truncation": None}


def encode(batch: list[str]) -> tuple[np.ndarray, list[int]]:
    found = [np.from_dlpack(encoding.ids_dlpack) for encoding in tokenizer.encode_batch(batch, **plain)]
    return np.concatenate(found).astype(np.uint32), list(map(len, found))


encode_corpus(corpus, out, encode)
