"""Merges are learned from excerpts of a large sample, unless those are too few to go by."""

import pytest

from tokenize_pipeline.compute import workers
from tokenize_pipeline.tokenizer import excerpts, train
from tokenize_pipeline.tokenizer.extend import extend_vocabulary
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary
from tokenize_pipeline_tests.lab import prose
from tokenize_pipeline_tests.tokenizer.test_training import ids, trained

TEXTS, UNSEEN = prose(400, words=400), prose(100, 1, words=400)
SIZE = sum(map(len, TEXTS))


def take_a_third(monkeypatch):
    monkeypatch.setattr(excerpts, "BYTES_PER_TOKEN", 0)
    monkeypatch.setattr(excerpts, "LEAST_BYTES", SIZE // 3)


def extended(texts=TEXTS, size=500, min_frequency=2):
    base = Vocabulary(trained(["ab ab"]), {})
    return extend_vocabulary(base, size, min_frequency, lambda: iter(texts), SIZE).tokenizer


def wordpiece(texts=TEXTS, size=700, **options):
    return trained(texts, size, model="wordpiece", **options)


def bpe(texts=TEXTS, size=500, **options):
    return trained(texts, size, **options)


def test_excerpts_are_whole_words_from_throughout_a_text():
    words = [f"word{n}" for n in range(10_000)]
    found = excerpts.excerpts(4, " ".join(words)).split()
    assert set(found) < set(words) and len(found) == pytest.approx(2500, rel=0.03)
    assert {int(word[4:]) // 1000 for word in found} == set(range(10))


def test_short_texts_are_taken_whole_and_as_often():
    found = [excerpts.excerpts(4, f"text {n}") for n in range(4000)]
    assert all(text in ("", f"text {n}") for n, text in enumerate(found))
    assert found.count("") == pytest.approx(3000, rel=0.05)


@pytest.mark.parametrize("learn", [bpe, wordpiece, extended])
def test_excerpts_teach_nearly_the_same_in_any_order(learn, monkeypatch):
    monkeypatch.setattr(train, "FAST_TRAINING_BYTES", 0)
    whole = learn()
    take_a_third(monkeypatch)
    part = learn()
    assert part.to_str() == learn(TEXTS[::-1]).to_str() != whole.to_str()
    assert part.get_vocab_size() == whole.get_vocab_size()
    assert sum(map(len, ids(part, UNSEEN))) == pytest.approx(sum(map(len, ids(whole, UNSEEN))), rel=0.01)


@pytest.mark.parametrize("learn", [bpe, wordpiece, extended])
@pytest.mark.parametrize("options", [{"size": 5000}, {"min_frequency": 300}], ids=str)
def test_the_whole_sample_is_used_if_the_excerpts_have_too_few_frequent_pairs(learn, options, monkeypatch):
    monkeypatch.setattr(train, "FAST_TRAINING_BYTES", 0)
    whole = learn(**options)
    take_a_third(monkeypatch)
    assert learn(**options).to_str() == whole.to_str()


def test_a_kept_vocabulary_stays_but_a_new_output_does_not_inherit_the_earlier_method(training_lab, monkeypatch):
    training_lab.write("raw/en/a.jsonl", TEXTS)
    training_lab.set(tokenizer={"train": {"vocab_size": 500}}).build()
    assert training_lab.set(output={"path": "second"}).build().work["tokenizers_trained"] == 0
    take_a_third(monkeypatch)
    assert training_lab.build().work["tokenizers_trained"] == 0
    assert training_lab.set(output={"path": "third"}).build().work["tokenizers_trained"] == 1


def test_a_sample_whose_size_was_chosen_is_learned_from_whole(training_lab, monkeypatch):
    def vocabulary(**settings):
        training_lab.set(**settings).build(retrain=True)
        return training_lab.tokenizer().get_vocab()

    monkeypatch.setattr(workers, "IN_PROCESS_BYTES", float("inf"))
    training_lab.write("raw/en/a.jsonl", TEXTS)
    whole = vocabulary(tokenizer={"train": {"vocab_size": 500}})
    take_a_third(monkeypatch)
    assert vocabulary() != whole == vocabulary(sample={"max_bytes": "1GB"})
