"""An output that was written in format 1. Never build it again: it stands for those that users have."""

import json
import shutil
from pathlib import Path

import pytest

from tokenize_pipeline import MixtureSampler, TokenDataset, run
from tokenize_pipeline.commands.verify import verify
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.store.location import Location


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "project", symlinks=True)


@pytest.mark.parametrize("format", ["huggingface", "megatron"])
def test_it_opens_whole(project, format):
    texts = map(json.loads, (project / "raw/en/a.jsonl").read_text(encoding="utf-8").splitlines())
    data = TokenDataset(project / "published", format=format)
    ids = [token for item in data for token in item["input_ids"].tolist()]
    assert data.tokenizer.decode(ids) == "".join(f"{text}</s>" for text in texts)
    assert [verdict.faults for verdict in verify(DataSet(Location(str(project / "published"))))] == [{}]


def test_its_tokenizer_is_kept_for_new_data(project):
    before = TokenDataset(project / "published").tokenizer.get_vocab()
    (project / "raw/en/b.jsonl").write_text('"new new new words"\n')
    result = run(project, keep_tokenizer=True)
    assert (result.work["tokenizers_trained"], result.languages["en"]["documents"]) == (0, 4)
    assert TokenDataset(project / "published").tokenizer.get_vocab() == before


def test_a_sampler_state_from_version_0_1_resumes(project):
    identity = {"data": "eea2658497e8ccd6bd64c5bce6cb7f33", "order": "cf20c806a99b1aac011cc9ddfe4d568e"}
    sampler = MixtureSampler(TokenDataset(project / "published"), num_samples=7, seed=3)
    sampler.load_state_dict(identity | {"epoch": 1, "position": 3})
    assert [list(sampler), list(sampler)] == [[2, 0, 1, 3], [0, 2, 1, 0, 3, 2, 1]]
