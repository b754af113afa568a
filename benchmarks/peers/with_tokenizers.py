"""with_tokenizers.py CORPUS TOKENIZER OUT: only encode and write, on all cores."""

import itertools
import sys
from pathlib import Path

import numpy as np
from batch_loop import encode_corpus
from tokenizers import Tokenizer

corpus, tokenizer_file, out = map(Path, sys.argv[1:])
tokenizer = Tokenizer.from_file(str(tokenizer_file))
tokenizer.encode_special_tokens = True


def encode(batch: list[str]) -> tuple[np.ndarray, list[int]]:
    found = [encoding.ids for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False)]
    return np.fromiter(itertools.chain.from_iterable(found), np.uint32), list(map(len, found))


encode_corpus(corpus, out, encode)
