"""A text in any held-out split is in no training split and no sample, whatever its language or source."""

import shutil

import numpy as np
import pytest

from tokenize_pipeline import RunFailed, status
from tokenize_pipeline.corpus.sampling import read_sample
from tokenize_pipeline.corpus.splits import assign_splits, draw, split_names
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.lab import prose

EN, RU = prose(100, 1), prose(100, 2)


def fill(lab):
    lab.write("raw/en/train.jsonl", EN)
    lab.write("raw/ru/train.jsonl", RU)
    lab.write("raw/en/test.jsonl", [*EN[:20], *RU[:20]])
    return lab.set(sources=[{"path": "raw/{language}/{split}*"}])


def assert_apart(lab):
    texts = {
        (language, split): set(lab.texts(language, split))
        for language in lab.published.snapshot.languages
        for split in lab.manifest(language)["splits"]
    }
    trained, held_out = (set().union(*(t for (_, s), t in texts.items() if (s == "train") == kind)) for kind in (1, 0))
    assert trained and held_out and not trained & held_out


@pytest.mark.parametrize("deduplicate", [False, True])
def test_copies_are_left_out_counted_and_announced(training_lab, deduplicate):
    result = fill(training_lab).set(packing={"deduplicate": deduplicate}).run()
    assert (sorted(training_lab.texts()), sorted(training_lab.texts("ru"))) == (sorted(EN[20:]), sorted(RU[20:]))
    assert [(found["held_out_copies"], found["duplicates"]) for found in result.languages.values()] == [(20, 0)] * 2
    assert "ru: 20 documents left out of training, since a held-out split has the same text." in result.notes
    [sample] = training_lab.root.glob(".tokenize/samples/*.arrow")
    assert sorted(read_sample(Location(str(sample)))) == sorted(EN[20:] + RU[20:])


def test_one_language_alone_sees_the_held_out_files_of_the_others(training_lab):
    fill(training_lab).set(tokenizer={"train": {"vocab_size": 300, "per_language": True}}).build("ru")
    assert sorted(training_lab.texts("ru")) == sorted(RU[20:])
    assert training_lab.manifest("ru")["tokenizer_origin"]["sample"]["languages"]["ru"]["documents"] == 80


def test_a_source_that_is_all_training_loses_only_what_another_holds_out(lab):
    lab.write("web/a.jsonl", EN)
    lab.write("books/a.jsonl", EN[:50] + RU)
    sources = [{"path": "web", "language": "en"}, {"path": "books", "language": "ru", "split": "train"}]
    lab.set(sources=sources, splits={"validation": 0.3}).build()
    assert set(lab.texts("ru")) == set(EN[:50] + RU) - set(lab.texts(split="validation")) != set(EN[:50] + RU)


def test_a_changed_eval_set_repacks_only_the_languages_that_it_concerns(lab):
    fill(lab).build()
    lab.write("raw/en/test-2.jsonl", ["in no training file"])
    assert status(lab.config)["languages"]["ru"]["stale"] == {}
    assert tuple(lab.build().work.values()) == (1, 0, 1)
    lab.write("raw/en/test-3.jsonl", [RU[50]])
    assert status(lab.config)["languages"]["ru"]["stale"] == {"packed_shards": "the held-out text changed"}
    assert tuple(lab.build().work.values()) == (1, 0, 2)
    assert_apart(lab)
    assert lab.gc().cache_bytes and status(lab.config)["up_to_date"]


def test_new_held_out_text_waits_for_the_language_that_still_trains_on_it(lab):
    fill(lab).build()
    lab.write("raw/en/test-2.jsonl", ["in no training file"])
    assert not lab.build("en").languages["en"]["waiting"]
    lab.write("raw/en/test-3.jsonl", [RU[50]])
    assert "ru must be built without it" in lab.build("en").notes[-1]
    assert_apart(lab)
    lab.build("ru")
    assert RU[50] in lab.texts(split="test")
    assert_apart(lab)


def test_what_a_language_holds_out_stays_out_while_it_is_not_rebuilt(lab):
    fill(lab).build()
    lab.write("raw/en/test.jsonl", prose(40, 7))
    lab.write("raw/ru/train-2.jsonl", ["more"])
    lab.gc()
    lab.build("ru")
    assert_apart(lab)
    lab.build()
    assert sorted(lab.texts("ru")) == sorted([*RU, "more"])


def test_an_eval_file_that_cannot_be_read_fails_only_its_language(lab):
    fill(lab).build()
    lab.write("raw/en/test-2.jsonl.gz", b"not gzip")
    lab.write("raw/ru/train-2.jsonl", ["more"])
    with pytest.raises(RunFailed) as failed:
        lab.build()
    assert list(failed.value.result.errors) == ["en"] and "more" in lab.texts("ru")
    assert_apart(lab)


@pytest.mark.parametrize("folder", ["held_out", "parts", "."])
def test_a_damaged_cache_lets_nothing_through(lab, folder):
    fill(lab).build()
    for file in (lab.root / ".tokenize" / folder).rglob("*"):
        if file.is_file():
            file.write_bytes(bytes(len(file.read_bytes())))
    lab.write("raw/en/test-2.jsonl", [RU[50]])
    assert lab.build().languages["ru"]["held_out_copies"] == 21
    assert_apart(lab)


def test_a_lost_cache_repacks_nothing(lab):
    fill(lab).build()
    shutil.rmtree(lab.root / ".tokenize")
    assert lab.build().work["languages_packed"] == 0


@pytest.mark.parametrize(("first", "added"), [("dev", "test"), ("test", "dev"), ("test", "validation")])
def test_a_held_out_split_never_gains_a_former_training_document(first, added):
    hashes = np.random.default_rng(0).integers(0, 2**64, (100_000, 2), np.uint64)

    def members(splits, name):
        return assign_splits(hashes, splits) == split_names(splits).index(name)

    before, after = members({first: 0.1}, first), members({first: 0.1, added: 0.1}, first)
    assert not (after & ~before).any() and 0.085 < after.mean() < 0.105
    # The first release drew by the same numbers, against a bound that was never lower.
    assert not (after & ~(draw(hashes, f"split {first}") < 0.1)).any()
