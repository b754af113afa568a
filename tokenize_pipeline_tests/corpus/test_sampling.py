import os
import resource
from collections import Counter

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.compute import batching, workers
from tokenize_pipeline.corpus import files, sampling
from tokenize_pipeline.corpus.sampling import read_sample, share_budget
from tokenize_pipeline.steps.sampled_corpus import driver as drawing
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.lab import prose


def sample(lab, **settings):
    result = lab.set(sample=settings).build(until="sampled_corpus")
    lab.notes = result.notes
    return list(read_sample(Location(next(iter(result.languages.values()))["path"])))


def size(texts):
    return sum(len(text.encode()) for text in texts)


def test_the_budget_is_filled_evenly_from_all_files(training_lab):
    for number in range(4):
        training_lab.write(f"raw/en/{number}.jsonl", prose(3000, number))
    texts = sample(training_lab, max_bytes="200kB")
    assert 199_996 < size(texts) <= 200_000
    per_file = Counter(text[0] for text in texts)
    assert all(0.2 < per_file[str(number)] / len(texts) < 0.3 for number in range(4))


@pytest.mark.parametrize(("max_bytes", "total"), [("40kB", 40_000), ("256MB", None), (None, None)])
def test_a_weight_multiplies_a_language_s_share(training_lab, max_bytes, total):
    texts = prose(500)
    for language in ("de", "en", "hi"):
        training_lab.write(f"raw/{language}/a.jsonl", [language + text for text in texts])
    drawn = sample(training_lab, max_bytes=max_bytes, weights={"hi": 3})
    de, en, hi = (size(text for text in drawn if text.startswith(language)) for language in ("de", "en", "hi"))
    assert [3 * de, 3 * en] == pytest.approx([hi, hi], abs=12)
    assert hi == pytest.approx(0.6 * total if total else size(texts) + 1000, abs=4)


def test_a_weight_for_no_language_is_refused(training_lab):
    training_lab.write("raw/en/a.jsonl", ["x"])
    with pytest.raises(PipelineError, match="names hindi, but the languages are en"):
        sample(training_lab, weights={"hindi": 3})


def test_the_sample_does_not_depend_on_files_or_parts(training_lab, monkeypatch):
    texts = prose(2000)
    training_lab.write("raw/en/a.jsonl", texts)
    first = sorted(sample(training_lab, max_bytes="20kB"))
    monkeypatch.setattr(files, "PART_BYTES", 9000)
    training_lab.write("raw/en/a.jsonl", texts[700:])
    training_lab.write("raw/en/b.jsonl", texts[:700][::-1])
    assert sorted(sample(training_lab)) == first != sorted(sample(training_lab, seed=1))


@pytest.mark.parametrize("rate", [1, 0.5])
def test_the_sample_does_not_depend_on_the_guessed_bounds(training_lab, monkeypatch, rate):
    lab, texts, readings = training_lab, prose(3000), []
    lab.write("raw/en/train.jsonl", texts)
    lab.write("raw/en/test.jsonl", texts[::2])  # These leave gaps, which a higher bound could fill.
    lab.write("raw/ru/train.jsonl", prose(500, 1))
    lab.set(sources=[{"path": "raw/{language}/{split}.jsonl"}], sample={"max_bytes": "20kB", "rate": rate})
    real = sampling.draw_candidates
    monkeypatch.setattr(sampling, "draw_candidates", lambda task: readings.append(task) or real(task))
    found = {}
    for margin in (0.01, 1000):
        monkeypatch.setattr(drawing, "GUESS_MARGIN", margin)
        readings.clear()
        path = lab.build(until="sampled_corpus", force="sampled_corpus").languages["en"]["path"]
        found[len(readings)] = list(read_sample(Location(path)))
    assert found[2] == found[1] != []


def test_more_parts_than_a_process_may_have_open_files(training_lab, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 500)
    monkeypatch.setattr(batching, "_BATCH_ITEMS", 1)
    training_lab.write("raw/en/a.jsonl", texts := prose(2000))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    monkeypatch.setattr(workers, "IN_PROCESS_BYTES", 10**9)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 100, limits[1]))
    try:
        assert sample(training_lab) == texts
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_rate(training_lab):
    training_lab.write("raw/en/a.jsonl", prose(4000))
    assert 330 < len(sample(training_lab, rate=0.1)) < 470


def test_temperature_lifts_a_small_language(training_lab):
    training_lab.write("raw/en/a.jsonl", [f"e{n:09d}" for n in range(8000)])
    training_lab.write("raw/ru/a.jsonl", [f"r{n:09d}" for n in range(1000)])
    assert Counter(text[0] for text in sample(training_lab, max_bytes=9000, temperature=1)) == {"e": 800, "r": 100}
    assert Counter(text[0] for text in sample(training_lab, max_bytes=9000, temperature=3)) == {"e": 600, "r": 300}
    assert "en 66.7%, ru 33.3%" in training_lab.notes[-1]


@pytest.mark.parametrize("temperature", [0.001, 1, 1000])
def test_what_a_small_language_cannot_fill_goes_to_the_others(temperature):
    budgets = share_budget({"big": 10**13, "small": 10, "none": 0}, 1000, temperature)
    assert sum(budgets.values()) == 1000
    assert budgets["small"] in ([10] if temperature == 1000 else [0, 1])


def test_one_huge_document_is_sampled_throughout(training_lab):
    training_lab.write("raw/en/book.txt", " ".join(f"w{n}" for n in range(1_000_000)))
    texts = sample(training_lab, max_bytes="2MB")
    positions = [int(text.split()[0][1:]) for text in texts]
    assert size(texts) == 2_000_000
    assert max(positions) - min(positions) > 500_000


def test_held_out_text_is_never_sampled(training_lab):
    lab, texts = training_lab, prose(300)
    lab.write("raw/en/train.jsonl", texts)
    lab.write("raw/en/test.jsonl", [*texts[:20], "only in test"])
    lab.set(sources=[{"path": "raw/{language}/{split}.jsonl"}], splits={"validation": 0.3}).build()
    assert set(sample(lab)) == set(lab.texts()) - set(lab.texts(split="test"))
    assert 60 < len(lab.texts(split="validation")) < 120
