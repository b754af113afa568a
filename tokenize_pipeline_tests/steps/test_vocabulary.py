"""The vocabulary changes only with the settings or when a person asks, and then for all languages together."""

import shutil

import pytest

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset, status
from tokenize_pipeline.config.tokenizer import Train
from tokenize_pipeline.steps.settings import settings_by_step
from tokenize_pipeline.store.keys import STAGE_VERSIONS
from tokenize_pipeline_tests.lab import SAMPLE, Lab, prose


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


def train(lab, **settings):
    return lab.set(tokenizer={"train": lab.settings["tokenizer"]["train"] | settings})


@pytest.mark.parametrize("lost", [[], [".tokenize"], [".tokenize", "out/.tokenizers"], ["out"]], ids=str)
@pytest.mark.parametrize("options", [{}, {"keep_tokenizer": True}, {"languages": "en"}], ids=str)
def test_new_data_keeps_it(grown, options, lost):
    for folder in lost:
        shutil.rmtree(grown.root / folder)
    assert grown.build(**options).work["tokenizers_trained"] == 0
    assert identity(grown) == grown.first
    assert sorted(grown.texts()) == sorted(SAMPLE["en"] + prose(100))


@pytest.mark.parametrize("options", [{"retrain": True}, {"force": "trained_tokenizer"}], ids=str)
def test_retraining_says_so_first_and_moves_every_language(grown, options):
    assert status(grown.config, retrain=True)["languages"]["ru"]["stale"]["trained_tokenizer"] == "asked for"
    assert grown.run(**options).notes[0].startswith("The tokenizer is trained anew (asked for)")
    assert identity(grown) == identity(grown, "ru") != grown.first
    assert status(grown.config)["up_to_date"]


@pytest.mark.parametrize("by", ["settings", "request"])
def test_no_current_moves_until_all_languages_have_the_new_vocabulary(grown, by):
    before = grown.published_bytes()
    result = train(grown, vocab_size=350).build("en") if by == "settings" else grown.build("en", retrain=True)
    assert result.languages["en"]["waiting"] and "ru must be built with it" in result.notes[-1]
    assert grown.published_bytes() == before and len(grown.published.history()) == 1
    grown.gc(old_versions=True)
    assert tuple(grown.build("ru").work.values()) == (1, 0, 1)
    assert identity(grown) == identity(grown, "ru") != grown.first
    assert set(grown.manifest()["tokenizer_origin"]["sample"]["languages"]) == {"en", "ru"}
    assert len(grown.published.history()) == 2 and not grown.published.waiting


def test_keeping_gives_up_a_retrained_tokenizer_that_waits(grown):
    grown.build("en", retrain=True)
    assert "is given up" in grown.build(keep_tokenizer=True).notes[0]
    grown.build()
    assert identity(grown) == identity(grown, "ru") == grown.first


def test_a_cache_that_is_behind_never_brings_the_old_vocabulary_back(grown):
    grown.set(cache="other").build(retrain=True)
    retrained = identity(grown)
    grown.set(cache=".tokenize").build()
    assert identity(grown) == retrained != grown.first


@pytest.mark.parametrize(
    ("name", "texts", "problem"),
    [("ja/a", SAMPLE["ja"], "trained without ja"), ("en/c", prose(900, 5), "has grown from")],
    ids=["a new language", "ten times the text"],
)
def test_an_outgrown_one_makes_a_plain_run_ask_once(grown, name, texts, problem):
    grown.write(f"raw/{name}.jsonl", texts)
    with pytest.raises(RunFailed, match=f"{problem}.*`--retrain`.*`--keep-tokenizer`") as failed:
        grown.build()
    assert not any(failed.value.result.work.values())
    assert problem in grown.build("en").notes[0]
    assert problem in train(grown, freeze=True).build().notes[0]
    with pytest.raises(RunFailed):
        train(grown, freeze=False).build()
    grown.build(keep_tokenizer=True)
    shutil.rmtree(grown.root / ".tokenize")
    assert grown.build().notes == []
    assert identity(grown) == grown.first


def test_a_full_sample_is_not_outgrown(training_lab):
    training_lab.write("raw/en/a.jsonl", SAMPLE["en"])
    training_lab.set(sample={"max_bytes": 1000}).build()
    training_lab.write("raw/en/b.jsonl", prose(900))
    assert training_lab.build().work["tokenizers_trained"] == 0


NO_ID_CHANGES = [
    {"pad_token": "<pad>"},
    {"pad_token": "</s>", "eos_token": "<mask>"},
    {"special_tokens": ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]},
    {"save": {"model_max_length": 77}},
    {"train": {"vocab_size": 400, "freeze": True, "template": "roberta", "trim_offsets": True, "dropout": 0.1}},
]


@pytest.mark.parametrize("change", NO_ID_CHANGES, ids=str)
def test_a_setting_that_changes_no_id_trains_nothing_and_gives_what_training_would(grown, tmp_path, change):
    same_data = Lab(tmp_path / "same")
    shutil.copytree(grown.root / "raw", same_data.root / "raw", ignore=shutil.ignore_patterns("b.jsonl"))
    train(grown, freeze=True).set(tokenizer=change)
    assert "ru" not in str(status(grown.config)["languages"]["ru"]["stale"].get("tokenized_documents", ""))
    assert tuple(grown.build().work.values())[:2] == (1, 0)
    same_data.set(**grown.settings).build()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        assert (grown.current() / "tokenizer" / name).read_text() == (
            same_data.current() / "tokenizer" / name
        ).read_text()
    assert status(grown.config)["up_to_date"]


def test_another_unknown_token_does_not_retrain_wordpiece(training_lab):
    training_lab.write("raw/en/a.jsonl", SAMPLE["en"])
    train(training_lab, model="wordpiece", vocab_size=600, freeze=True).build()
    assert training_lab.set(tokenizer={"unk_token": "<mask>"}).build().work["tokenizers_trained"] == 0
    assert training_lab.tokenizer().model.unk_token == "<mask>"


@pytest.mark.parametrize("how", ["freeze", "flag"])
def test_a_change_of_ids_is_refused_where_they_are_to_be_kept(grown, how):
    with pytest.raises(RunFailed, match=r"ids would change \(tokenizer.train.vocab_size: 400 -> 350\)") as failed:
        train(grown, vocab_size=350, freeze=how == "freeze").build(keep_tokenizer=how == "flag")
    assert not any(failed.value.result.work.values())


def test_another_loaded_tokenizer_is_refused_where_the_ids_are_to_be_kept(lab):
    lab.write("raw/en/a.jsonl", ["one"])
    lab.build()
    lab.set(tokenizer={"pad_token": "</s>"}).build(keep_tokenizer=True)
    with pytest.raises(RunFailed, match="ids would change"):
        lab.set(tokenizer={"added_tokens": ["one"]}).build(keep_tokenizer=True)


@pytest.mark.parametrize("freeze", [False, True])
def test_one_from_a_trial_is_never_kept_for_the_whole_corpus(training_lab, freeze):
    lab = train(training_lab, freeze=freeze)
    for number in range(2):
        lab.write(f"raw/en/{number}.jsonl", prose(50, number))
    lab.set(sources=[{"path": "raw/{language}", "max_files": 1}]).build()
    trial = identity(lab)
    with pytest.raises(RunFailed, match="trained under `max_files`"):
        lab.set(sources=[{"path": "raw/{language}"}]).build(keep_tokenizer=True)
    assert lab.build("en").work["tokenizers_trained"] == 1
    assert identity(lab) != trial and status(lab.config)["up_to_date"]


def test_a_kept_tokenizer_that_is_gone_is_an_error(grown):
    for folder in (".tokenize/tokenizers", "out"):
        shutil.rmtree(grown.root / folder)
    with pytest.raises(PipelineError, match="tokenizer to keep is gone"):
        grown.build()
    assert grown.build(retrain=True).work["tokenizers_trained"] == 1


def test_a_new_setting_or_stage_version_orphans_no_tokenizer(grown, monkeypatch):
    class LaterTrain(Train):
        later: int = 3

    def with_train(**values):
        config = grown.config
        tokenizer = config.tokenizer.model_copy(update={"train": LaterTrain(vocab_size=400, **values)})
        return settings_by_step(config.model_copy(update={"tokenizer": tokenizer}))

    assert with_train() == settings_by_step(grown.config) != with_train(later=4)
    monkeypatch.setitem(STAGE_VERSIONS, "trained_tokenizer", 2)
    assert grown.build().work["tokenizers_trained"] == 0
    assert identity(grown) == grown.first


def test_a_bad_language_blocks_shared_training_but_not_a_kept_tokenizer(grown):
    grown.write("raw/ru/b.jsonl", "{broken\n")
    before = grown.published_bytes()
    with pytest.raises(RunFailed, match=r"b\.jsonl, line 1") as failed:
        grown.build(retrain=True)
    assert set(failed.value.result.errors) == {"en", "ru"}
    assert grown.published_bytes() == before
    with pytest.raises(RunFailed) as failed:
        grown.build()
    assert set(failed.value.result.errors) == {"ru"}
    assert len(grown.texts()) == len(SAMPLE["en"]) + 100


def test_each_language_can_have_its_own(grown):
    assert train(grown, per_language=True).build().work["tokenizers_trained"] == 2
    with pytest.raises(PipelineError, match="different vocabularies"):
        TokenDataset(grown.root / "out")
    grown.write("raw/ru/b.jsonl", prose(50, 9))
    english, russian = identity(grown), identity(grown, "ru")
    assert tuple(grown.build("ru", retrain=True).work.values()) == (2, 1, 1)
    assert identity(grown) == english and identity(grown, "ru") != russian
