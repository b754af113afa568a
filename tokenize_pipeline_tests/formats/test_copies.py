"""An output that moves to another folder."""

import json
import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from tokenize_pipeline import PipelineError, TokenDataset
from tokenize_pipeline.commands.copy import copy_output, relocate
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.formats.printed import ODD_FOLDER, two_languages


@pytest.fixture
def built(lab):
    two_languages(lab).set(output={"formats": ["megatron", "nanotron"], "shard_size": "1kB"}).build()
    return lab


def tokenizer_names(out):
    return {file.read_text().partition("|")[0] for file in out.glob("*/current/train/nanotron/*.metadata")}


def check_stands_alone(copy):
    [name] = tokenizer_names(copy)
    assert Path(name).is_relative_to(copy) and len(AutoTokenizer.from_pretrained(name)) == 900
    prefixes = json.loads((copy / "megatron_blend.json").read_text())["train"][1::2]
    assert len(prefixes) > 2 and all(Path(f"{prefix}.idx").exists() for prefix in prefixes)


@pytest.mark.parametrize("whole", [True, False], ids=["as it is", "without links and hidden folders"])
def test_one_command_fixes_a_copy(built, whole):
    copy = built.root / ODD_FOLDER
    shutil.copytree(built.root / "out", copy, symlinks=whole, ignore=None if whole else shutil.ignore_patterns(".*"))
    shutil.rmtree(built.root / "out")
    built.cli("relocate", copy)
    check_stands_alone(copy)
    assert relocate(Location(str(copy))) == 0
    assert relocate(Location(str(copy)), "team/tokenizer") and tokenizer_names(copy) == {"team/tokenizer"}
    if whole:
        assert built.set(output={"path": ODD_FOLDER}).faults() == [{}, {}]


def test_copy_takes_the_current_versions_and_refuses_damage(built):
    built.set(packing={"seed": 1}).build()
    out, copy = built.root / "out", built.root / "copy"
    for _ in range(2):
        assert copy_output(Location(str(out)), Location(str(copy)), Progress()) == ["en", "ru"]
    assert len(list(copy.glob("*/v-*"))) == 2 and TokenDataset(copy).fingerprint == TokenDataset(out).fingerprint
    with pytest.raises(PipelineError, match="other than the output itself"):
        copy_output(Location(str(out)), Location(str(out)), Progress())
    (built.current() / "train/megatron/shard_00000.bin").write_bytes(b"cut")
    with pytest.raises(PipelineError, match="is damaged"):
        copy_output(Location(str(out)), Location(str(built.root / "second")), Progress())
    shutil.rmtree(out)
    check_stands_alone(copy)


def test_a_given_name_makes_the_shards_the_same_wherever_they_are_built(built):
    built.set(output={"tokenizer_name": "/cluster/tokenizer"}).build()
    built.set(output={"path": "elsewhere"}).build()
    assert tokenizer_names(built.root / "out") == tokenizer_names(built.root / "elsewhere") == {"/cluster/tokenizer"}
    assert TokenDataset(built.root / "out").fingerprint == TokenDataset(built.root / "elsewhere").fingerprint
    with pytest.raises(PipelineError, match="cannot read"):
        built.set(output={"tokenizer_name": "a|b"}).build()
    with pytest.raises(PipelineError, match="has no effect"):
        built.set(output={"tokenizer_name": "a", "formats": ["raw"]}).build()
