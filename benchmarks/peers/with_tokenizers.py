"""with_tokenizers.py CORPUS TOKENIZER OUT: only encode and write, on all cores."""

import itertools
import sys
from pathlib import Path

import numpy as np
import orjson
from tokenizers import Tokenizer

corpus, tokenizer_file, out = map(Path, sys.argv[1:])
tokenizer = Tokenizer.from_file(str(tokenizer_file))
tokenizer.encode_special_tokens = True
out.mkdir()
for number, file in enumerate(sorted(corpus.glob("*/*.jsonl"))):
    with (
        file.open("rb") as lines,
        (out / f"{number}.wide").open("wb") as ids,
        (out / f"{number}.lengths").open("wb") as lengths,
    ):
        while batch := [orjson.loads(line)["text"] for line in lines.readlines(4 << 20)]:
            found = [encoding.ids for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False)]
            np.fromiter(itertools.chain.from_iterable(found), np.uint32).tofile(ids)
            np.array(list(map(len, found)), np.int64).tofile(lengths)
