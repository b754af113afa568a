"""with_gigatoken_tuned.py CORPUS TOKENIZER OUT: only encode and write, from .jsonl.zst or Parquet.

A compressed file is read on one core, so each call takes several. A thread writes while the next are encoded.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward
import gigatoken
import numpy as np

FILES_AT_ONCE = 4

corpus, tokenizer_file, out = map(Path, sys.argv[1:])
tokenizer, files = gigatoken.Tokenizer(tokenizer_file), sorted(corpus.glob("*/*"))
source = gigatoken.ParquetFileSource if files[0].suffix == ".parquet" else gigatoken.JsonlFileSource
out.mkdir()


def write(number: int, documents: awkward.Array) -> None:
    awkward.to_numpy(awkward.flatten(documents)).astype(np.uint32, copy=False).tofile(out / f"{number}.wide")
    awkward.to_numpy(awkward.num(documents)).astype(np.int64).tofile(out / f"{number}.lengths")


with ThreadPoolExecutor(1) as writer:
    written = writer.submit(int)
    for first in range(0, len(files), FILES_AT_ONCE):
        documents = tokenizer.encode_files(source(files[first : first + FILES_AT_ONCE]))
        written.result()
        written = writer.submit(write, first, documents)
    written.result()
