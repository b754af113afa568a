"""The trainers' own readers return the ids that were written, and their data sets take the run's own lines."""

import itertools
import json
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from tokenize_pipeline import TokenDataset
from tokenize_pipeline_tests.chat.talk import assistant, user
from tokenize_pipeline_tests.formats.printed import GPT2, ODD_FOLDER, blocks, two_languages
from tokenize_pipeline_tests.lab import ROOT, prose

pytestmark = pytest.mark.trainers
PYTHON = ROOT / ".venv-trainers/bin/python"


def run_script(name, *arguments, cwd=None):
    printed = subprocess.check_output([PYTHON, Path(__file__).with_name(name), *arguments], cwd=cwd, text=True)
    return json.loads(printed.splitlines()[-1])


def printed_lines(lab, trainer, format):
    """The run is in the trainers' environment too, which shows that the package works beside them."""
    lab.set(output={"formats": [format], "path": ODD_FOLDER})
    printed = subprocess.check_output([PYTHON, "-m", "tokenize_pipeline", "run"], cwd=lab.root, text=True)
    return blocks(printed)[trainer, format]


def documents_of(lab, split="train"):
    return [item["input_ids"].tolist() for item in TokenDataset(lab.root / ODD_FOLDER, split)]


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

    found = run_script("trainers_readers.py", format, lab.root / "out", str(width))
    if format == "megatron":
        assert found == documents
    elif format == "raw":
        assert found == {"documents": documents, "windows": windows}
    else:
        assert [ids for ids, _ in found] == windows
        # Positions come from the .index file, and restart after each EOS.
        assert all(np.array_equal(np.array(places[1:]) == 0, np.array(ids[:-1]) == 2) for ids, places in found)


@pytest.mark.parametrize(
    "settings",
    [{"tokenizer": GPT2}, {"packing": {"add_bos": True, "suffix": "\n"}}, {"packing": {"sequence_length": 48}}],
    ids=["gpt2", "bos and suffix", "no power of two"],
)
def test_olmo_core_trains_on_every_token(lab, settings):
    two_languages(lab, 60, 40).set(packing={"sequence_length": 64}, splits={"validation": 0.2}).set(**settings)
    found = run_script("olmo_training.py", printed_lines(lab, "OLMo-core", "raw"), cwd=lab.root)
    documents, length = documents_of(lab), lab.config.packing.sequence_length
    assert max(map(len, documents)) > length
    for split in ("train", "validation"):
        expected = Counter(itertools.chain(*documents_of(lab, split)))
        served = Counter(itertools.chain(*found[split]))
        # Where it cannot pack, it cuts each language's shard into rows and drops the rest.
        assert not served - expected and (expected - served).total() <= (0 if length == 64 else 2 * (length - 1))
    # The loader serves whole batches of 8, and a row's first token is not predicted.
    assert len(found["served"]) == len(found["train"]) // 8 * 8
    assert found["trained_tokens"] == sum(len(found["train"][number]) - 1 for number in set(found["served"]))
    assert found["losses"][-1] < found["losses"][0]


def test_olmo_core_trains_on_the_replies_of_whole_conversations(lab):
    lab.write("raw/en/a.jsonl", [{"messages": [user(text), assistant(text[::-1])]} for text in prose(90, words=3)])
    lab.write("chat.jinja", "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}")
    lab.set(sources=[{"path": "raw/{language}", "messages_field": "messages"}], chat={"template": "chat.jinja"})
    lab.set(packing={"sequence_length": 128}, splits={"validation": 0.2})
    found = run_script("olmo_training.py", printed_lines(lab, "OLMo-core", "raw"), cwd=lab.root)
    for split in ("train", "validation"):
        replies = [item["labels"][item["labels"] >= 0].tolist() for item in TokenDataset(lab.root / ODD_FOLDER, split)]
        assert Counter(itertools.chain(*found[split])) == Counter(itertools.chain(*replies))
        assert all(any(str(reply)[1:-1] in str(row) for row in found[split]) for reply in replies)
    assert found["trained_tokens"] == sum(len(found["train"][number]) for number in set(found["served"])) > 0


@pytest.mark.parametrize(
    ("splits", "has_short_shard"),
    [({}, False), ({"validation": 0.2, "test": 0.2}, False), ({"validation": 0.2}, True)],
    ids=["no validation", "validation and test", "a short validation shard"],
)
def test_megatron_builds_its_data_sets_from_the_flags(lab, splits, has_short_shard):
    two_languages(lab, 60).set(packing={"sequence_length": 16}, splits=splits, output={"shard_size": "1kB"})
    if has_short_shard:
        lab.write("short/ja/a.jsonl", ["a"])
        lab.set(sources=[{"path": "raw/{language}"}, {"path": "short/{language}", "split": "validation"}])
    lines = printed_lines(lab, "Megatron", "megatron")
    assert ("--per-split-data-args-path" in lines) != has_short_shard
    found = run_script("megatron_datasets.py", lines, cwd=lab.root)
    assert (found["vocab_size"], found["eod"], found["validates"]) == (900, 2, bool(splits))
    train, validation, test = found["samples"]
    pairs = {pair for ids in documents_of(lab) for pair in itertools.pairwise(ids)}
    assert len(train) >= 600 and {len(ids) for ids in train} == {16}
    assert {pair for ids in train for pair in itertools.pairwise(ids) if pair[0] != 2} <= pairs
    assert (validation is None, test is None) == (not splits, "test" not in splits)
    if splits:
        sizes = [file.stat().st_size // 2 for file in (lab.root / ODD_FOLDER).glob("*/current/validation/*/*.bin")]
        assert len(validation) == sum((size - 1) // 16 for size in sizes) > 0
    assert test is None or len(test) >= len(validation)
    assert not list((lab.root / ODD_FOLDER).rglob("*.npy"))
