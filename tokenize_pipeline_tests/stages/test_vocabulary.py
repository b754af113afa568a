"""New data changes the vocabulary only when a person asks for it."""

import shutil

import pytest

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset
from tokenize_pipeline_tests.lab import SAMPLE, prose


@pytest.fixture
def grown(training_lab):
    """Built once; then English gets data that would change the vocabulary."""
    for language in ("en", "ru"):
        training_lab.write(f"raw/{language}/a.jsonl", SAMPLE[language])
    training_lab.build()
    training_lab.first = identity(training_lab)
    training_lab.write("raw/en/b.jsonl", prose(100))
    return training_lab


def identity(lab, language="en"):
    return lab.manifest(language)["tokenizer"]["identity"]


def test_a_full_run_retrains_and_says_so_first(grown):
    notes = grown.build().notes
    assert notes[0].startswith("Retraining the tokenizer, since the data of en changed")
    assert identity(grown) == identity(grown, "ru") != grown.first


@pytest.mark.parametrize("lose_cache", [False, True])
@pytest.mark.parametrize("how", ["flag", "some languages", "freeze"])
def test_the_vocabulary_is_kept(grown, how, lose_cache):
    if lose_cache:
        shutil.rmtree(grown.root / ".tokenize")
    if how == "freeze":
        grown.set(tokenizer={"train": {"vocab_size": 400, "freeze": True}})
    work = grown.build(keep_tokenizer=how == "flag", languages=("en",) if how == "some languages" else None).work
    assert work["tokenizers_trained"] == 0
    assert identity(grown) == grown.first
    assert sorted(grown.texts()) == sorted(SAMPLE["en"] + prose(100))


def test_it_is_recovered_from_the_versions_alone(grown):
    for folder in (".tokenize", "out/.tokenizers"):
        shutil.rmtree(grown.root / folder)
    grown.build(keep_tokenizer=True)
    assert identity(grown) == grown.first


def test_it_is_kept_when_the_output_is_deleted(grown):
    shutil.rmtree(grown.root / "out")
    grown.build(keep_tokenizer=True)
    assert identity(grown) == grown.first


def test_a_kept_tokenizer_that_is_gone_is_an_error(grown):
    for folder in (".tokenize/tokenizers", "out"):
        shutil.rmtree(grown.root / folder)
    with pytest.raises(PipelineError, match="tokenizer to keep is gone"):
        grown.build(keep_tokenizer=True)


def test_new_settings_train_on_all_languages_and_mixing_is_refused(grown):
    context = grown.set(tokenizer={"train": {"vocab_size": 350}}).build(languages=("en",))
    assert context.work["tokenizers_trained"] == 1
    assert set(grown.manifest()["tokenizer_origin"]["sample"]["languages"]) == {"en", "ru"}
    assert any("more than one vocabulary" in note for note in context.notes)
    with pytest.raises(PipelineError, match="different vocabularies"):
        TokenDataset(grown.root / "out")


def test_a_saved_form_is_added_without_retraining(grown):
    grown.set(tokenizer={"save": {"model_max_length": 77}})
    assert grown.build(keep_tokenizer=True).work["tokenizers_trained"] == 0
    assert identity(grown) == grown.first
    assert "77" in (grown.current() / "tokenizer/tokenizer_config.json").read_text()


def test_a_bad_language_blocks_shared_training_but_not_a_kept_tokenizer(grown):
    grown.write("raw/ru/b.jsonl", "{broken\n")
    before = grown.published_bytes()
    with pytest.raises(RunFailed, match=r"b\.jsonl, line 1") as failed:
        grown.run()
    assert set(failed.value.result.errors) == {"en", "ru"}
    assert grown.published_bytes() == before
    with pytest.raises(RunFailed) as failed:
        grown.run(keep_tokenizer=True)
    assert set(failed.value.result.errors) == {"ru"}
    assert len(grown.texts()) == len(SAMPLE["en"]) + 100


def test_each_language_can_have_its_own(grown):
    grown.set(tokenizer={"train": {"vocab_size": 400, "per_language": True}})
    assert grown.build().work["tokenizers_trained"] == 2
    assert identity(grown) != identity(grown, "ru")
    grown.write("raw/ru/b.jsonl", prose(50, 9))
    assert tuple(grown.build().work.values()) == (2, 1, 1)
