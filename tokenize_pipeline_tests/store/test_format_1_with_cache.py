"""A project as the first release left it: frozen, and grown since its tokenizer was trained. Never build it again."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tokenize_pipeline import MixtureSampler, PipelineError, TokenDataset, status
from tokenize_pipeline_tests.lab import Lab, prose


@pytest.fixture
def old(tmp_path):
    lab = Lab(shutil.copytree(Path(__file__).with_name("format_1_with_cache"), tmp_path / "project", symlinks=True))
    lab.settings = yaml.safe_load(lab.file.read_text())
    lab.vocabulary = lab.published.snapshot.vocabulary
    return lab


def test_every_key_still_holds_and_the_first_snapshot_is_what_was_published(old):
    before = TokenDataset(old.root / "published")
    assert status(old.config)["up_to_date"]
    result = old.run()
    assert (result.dagster_run_id, result.snapshot) == (None, before.snapshot)
    assert [snapshot.id for snapshot in old.published.history()] == [before.snapshot]
    assert not any(old.faults(all_versions=True))
    assert tuple(old.set(packing={"sequence_length": 9}).build().work.values()) == (0, 0, 2)


@pytest.mark.parametrize("lost", [[], ["cache"], ["cache", "published/.tokenizers"]], ids=str)
@pytest.mark.parametrize("change", [{}, {"pad_token": "<pad>"}, {"train": {"vocab_size": 280}}], ids=str)
def test_its_vocabulary_is_kept_for_new_data(old, lost, change):
    for folder in lost:
        shutil.rmtree(old.root / folder)
    old.write("raw/en/c.jsonl", prose(3))
    assert old.set(tokenizer=change).build().work["tokenizers_trained"] == 0
    assert (old.published.snapshot.vocabulary, old.published.snapshot.languages["en"].documents) == (old.vocabulary, 8)


def test_a_trainer_resumes_on_it_after_new_data_is_published(old):
    saved, first = json.loads((old.root / "sampler.json").read_text()), old.published.snapshot.id
    old.write("raw/en/c.jsonl", prose(3))
    old.build()
    sampler = MixtureSampler(TokenDataset(old.root / "published", snapshot=first))
    sampler.load_state_dict(saved["state"])
    assert list(sampler) == saved["rest"] != []


def test_the_guard_against_shrinking_holds_from_the_first_run(old):
    (old.root / "raw/en/a.jsonl").unlink()
    with pytest.raises(PipelineError, match="fell by 50%, from 2 files to 1"):
        old.build()


def test_a_copy_without_links_opens_where_it_is_clear_which_version_is_meant(old):
    versions = TokenDataset(old.root / "published").versions
    for language in ("de", "en"):
        (old.root / "published" / language / "current").unlink()
    with pytest.raises(PipelineError, match="en has several versions"):
        TokenDataset(old.root / "published")
    [older] = set((old.root / "published/en").iterdir()) - {Path(versions["en"])}
    shutil.rmtree(older)
    assert TokenDataset(old.root / "published").versions == versions
