"""The figures that describe a language's tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.tokenized_documents import inspection
from tokenize_pipeline.steps.tokenized_documents.documents import DocumentsManifest
from tokenize_pipeline.store.manifests import read_manifest
from tokenize_pipeline_tests.lab import SAMPLE, prose


def figures(lab):
    lab.build()
    project = Project(lab.config)
    return read_manifest(DocumentsManifest, project.manifest("documents", project.use().documents["en"])).inspection


def test_a_small_language_is_measured_whole(lab):
    files = [["First."], SAMPLE["en"], SAMPLE["ru"]]
    for number, texts in enumerate(files):
        lab.write(f"raw/en/{number}.jsonl", texts)
    found, texts = figures(lab), [text for texts in files for text in texts]
    ids = [token for encoding in lab.tokenizer().encode_batch(texts) for token in encoding.ids]
    assert found.vocabulary_use == len(set(ids)) / lab.tokenizer().get_vocab_size()
    assert found.tokens_per_word == len(ids) / len(" ".join(texts).split())
    assert (found.preview, found.round_trips_checked) == ("First.", len(texts))


def test_a_line_that_sorts_first_hardly_moves_the_figures_of_a_large_language(lab, monkeypatch):
    monkeypatch.setattr(inspection, "_COUNTED_TOKENS", 20_000)
    lab.write("raw/en/b.jsonl", ["the the the the"] * 5000)
    lab.write("raw/en/c.jsonl", prose(1500))
    before = figures(lab)
    lab.write("raw/en/a.jsonl", ["Hello."])
    after = figures(lab)
    assert before.vocabulary_use > 0.5
    assert after.vocabulary_use == pytest.approx(before.vocabulary_use, rel=0.03)
    assert after.tokens_per_word == pytest.approx(before.tokens_per_word, rel=0.03)


@given(st.lists(st.integers(0, 50) | st.integers(0, 10**7), min_size=1, max_size=300))
def test_looks_stay_within_their_parts_and_budgets(tokens):
    looks = inspection.choose_looks(tokens)
    assert 1 <= len(looks) <= 128
    assert sum(end - start for look in looks.values() for start, end in look.counted) <= 10**6
    for part, look in looks.items():
        assert all(0 <= start < end <= tokens[part] for start, end in look.counted)
        assert all(any(first <= a < b <= last for first, last in look.counted) for a, b in look.decoded)
