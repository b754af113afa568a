"""with_tokenizers_1.py CORPUS TOKENIZER OUT: as with_tokenizers.py, on `tokenizers` 1.x."""

import sys
from pathlib import Path

import numpy as np
import orjson
from tokenizers import Tokenizer

corpus, tokenizer_file, out = map(Path, sys.argv[1:])
tokenizer = Tokenizer.from_file(tokenizer_file).compile()
plain = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None, "truncation": None}
out.mkdir()
for number, file in enumerate(sorted(corpus.glob("*/*.jsonl"))):
    with (
        file.open("rb") as lines,
        (out / f"{number}.wide").open("wb") as ids,
        (out / f"{number}.lengths").open("wb") as lengths,
    ):
        while batch := [orjson.loads(line)["text"] for line in lines.readlines(4 << 20)]:
            found = [np.from_dlpack(encoding.ids_dlpack) for encoding in tokenizer.encode_batch(batch, **plain)]
            np.concatenate(found).astype(np.uint32).tofile(ids)
            np.array(list(map(len, found)), np.int64).tofile(lengths)
