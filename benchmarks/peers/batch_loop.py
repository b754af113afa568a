"""What the scripts on `tokenizers` share: reading JSON Lines in batches, and writing the ids."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson


def encode_corpus(corpus: Path, out: Path, encode: Callable[[list[str]], tuple[np.ndarray, list[int]]]) -> None:
    """`encode` gives the ids end to end as uint32, and how many each text has."""
    out.mkdir()
    for number, file in enumerate(sorted(corpus.glob("*/*.jsonl"))):
        with (
            file.open("rb") as lines,
            (out / f"{number}.wide").open("wb") as ids,
            (out / f"{number}.lengths").open("wb") as lengths,
        ):
            while batch := [orjson.loads(line)["text"] for line in lines.readlines(4 << 20)]:
                found, counts = encode(batch)
                found.tofile(ids)
                np.array(counts, np.int64).tofile(lengths)
