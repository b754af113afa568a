"""The trainers' own readers return the ids that were written."""

import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from tokenize_pipeline_tests.lab import ROOT, prose

pytestmark = pytest.mark.trainers


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("format", ["megatron", "nanotron", "raw"])
def test_the_real_reader(lab, format, width):
    tokenizer = Tokenizer.from_file(str(lab.root / "tok/tokenizer.json"))
    tokenizer.add_tokens([f"<{n}>" for n in range(70_000 if width == 4 else 60_000)])
    lab.write("tok/tokenizer.json", tokenizer.to_str())
    texts = [text + " <59999><69999>" for text in prose(80)]
    lab.write("raw/en/a.jsonl", texts)
    lab.set(output={"formats": [format], "shard_size": 30}, packing={"shuffle": False}).build()
    documents = [[*encoding.ids, 2] for encoding in tokenizer.encode_batch(texts)]
    shards = [list(itertools.chain(*documents[start : start + 30])) for start in (0, 30, 60)]
    windows = [ids[start : start + 16] for ids in shards for start in range(0, len(ids) - 15, 16)]

    command = [
        ROOT / ".venv-trainers/bin/python",
        Path(__file__).with_name("trainers_readers.py"),
        format,
        lab.root / "out",
        str(width),
    ]
    found = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if format == "megatron":
        assert found == documents
    elif format == "raw":
        assert found == {"documents": documents, "windows": windows}
    else:
        assert [ids for ids, _ in found] == windows
        # Positions come from the .index file, and restart after each EOS.
        assert all(np.array_equal(np.array(places[1:]) == 0, np.array(ids[:-1]) == 2) for ids, places in found)
