"""Bare ids, for nanoGPT and OLMo. As OLMo wants it, the file is named .npy but has no NumPy header."""

import csv
import io
import itertools
from collections.abc import Iterator

from isal import igzip

from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.store.arrays import offsets


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    shard.write_ids(f"{shard.stem}.npy", blocks)
    assert shard.origins
    names, files, records = shard.origins
    names = [" ".join(name.splitlines()) for name in names]  # OLMo reads the table line by line.
    bounds = offsets(shard.row_lengths)
    table = f"{shard.stem}.csv.gz"
    with (shard.folder / table).create(durable=True) as sink, igzip.IGzipFile("", "wb", 1, sink, mtime=0) as packed:
        for start in range(0, len(files), 1 << 16):
            rows = slice(start, start + (1 << 16))
            text = io.StringIO()
            columns = bounds[:-1][rows].tolist(), bounds[1:][rows].tolist(), itertools.count(start)
            sources = map(names.__getitem__, files[rows].tolist()), records[rows].tolist()
            csv.writer(text, lineterminator="\n").writerows(zip(*columns, *sources, strict=False))
            packed.write(text.getvalue().encode())
    shard.files[table] = sink.facts
    return f"{shard.stem}.npy"


# nanoGPT reads one file, so a shard holds as much as it is usually given.
FORMAT = Format("32000000000B", write, flat_reader(0), needs_origins=True)
