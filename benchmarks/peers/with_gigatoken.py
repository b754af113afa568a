"""with_gigatoken.py CORPUS TOKENIZER OUT: only encode and write. No cache, shuffle, index or checksum."""

import sys
from pathlib import Path

import awkward
import gigatoken
import numpy as np

corpus, tokenizer_file, out = map(Path, sys.argv[1:])
tokenizer = gigatoken.Tokenizer(tokenizer_file)
out.mkdir()
for number, file in enumerate(sorted(corpus.glob("*/*.jsonl"))):
    documents = tokenizer.encode_files(gigatoken.JsonlFileSource([file]))
    awkward.to_numpy(awkward.flatten(documents)).astype(np.uint16).tofile(out / f"{number}.ids")
    awkward.to_numpy(awkward.num(documents)).astype(np.int64).tofile(out / f"{number}.lengths")
