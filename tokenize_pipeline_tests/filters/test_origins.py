"""From an item back to its records, and from a field to the rows that hold its documents."""

import shutil

import pytest
from typer.testing import CliRunner

from tokenize_pipeline import MixtureSampler, TokenDataset
from tokenize_pipeline.cli.main import app
from tokenize_pipeline.commands.find import NotKept, find_documents
from tokenize_pipeline.compute import workers
from tokenize_pipeline_tests.lab import Lab, prose

TEXTS = {name: prose(12, seed) for seed, name in enumerate(["web", "wiki"])}


def sources(first="web"):
    web = {"name": first, "path": "web", "language": "en", "keep_fields": ["url", "meta"]}
    return [web, {"path": "wiki", "language": "en"}]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path).set(tokenizer={"train": {"vocab_size": 300}}, sources=sources())
    records = [{"text": text, "url": f"u/{n}", "meta": {"n": n}} for n, text in enumerate(TEXTS["web"], 1)]
    lab.write("web/a.jsonl", records), lab.write("wiki/b.jsonl", TEXTS["wiki"])
    return lab


@pytest.mark.parametrize(
    ("settings", "windows"),
    [
        ({"packing": {"sequence_length": 64, "append": True}}, {}),
        ({"packing": {"sequence_length": 64, "strategy": "best_fit"}}, {}),
        ({"output": {"formats": ["megatron"]}}, {}),
        ({"output": {"formats": ["raw"]}}, {"sequence_length": 50, "across_documents": True}),
    ],
)
def test_each_piece_of_an_item_is_text_of_its_origin(lab, settings, windows):
    lab.set(**settings).build()
    lab.write("wiki/c.jsonl", ["a later batch"])
    lab.build()
    data, tokenizer, rows = TokenDataset(lab.root / "out", **windows), lab.tokenizer(), {}
    texts = {"a.jsonl": TEXTS["web"], "b.jsonl": TEXTS["wiki"], "c.jsonl": ["a later batch"]}
    for index in range(len(data)):
        ids = data[index]["input_ids"].tolist()
        for origin, length in zip(data.origins(index), data[index]["seq_lengths"], strict=True):
            piece, ids, record = ids[:length], ids[length:], origin["record"]
            whole = [*tokenizer.encode(texts[origin["file"]][record - 1]).ids, data.special_ids["eos_token"]]
            assert any(whole[n : n + length] == piece for n in range(len(whole)))
            fields = {"source": "web", "url": f"u/{record}", "meta": {"n": record}}
            fields = fields if origin["file"] == "a.jsonl" else {"source": "1", "url": None, "meta": None}
            assert origin == {"language": "en", "file": origin["file"], "record": record} | fields
            rows.setdefault((origin["file"], record), set()).add(index)
    found, total = find_documents(lab.published, "en", "train", "meta.n > 9 OR source = '1'", 99)
    assert total == len(found) == 16
    assert windows or all(one.rows == sorted(rows[one.origin["file"], one.origin["record"]]) for one in found)


def test_renaming_a_source_builds_nothing_and_shows_in_the_origins(lab):
    lab.build()
    assert lab.set(sources=sources("crawl")).build().languages["en"]["built"] == []
    for path in (lab.root / "out", lab.current()):
        data = TokenDataset(path)
        indices = MixtureSampler(data).step_indices(0, len(data))
        assert {origin["source"] for index in indices for origin in data.origins(index)} == {"crawl", "1"}


def test_show_prints_the_documents_that_a_condition_finds(lab):
    lab.build()
    shown = CliRunner().invoke(app, ["show", str(lab.root / "out"), "--where", "url = 'u/3'"]).output
    assert "1 document found" in shown and "source web, language en, file a.jsonl, record 3, url u/3" in shown
    assert TEXTS["web"][2] in shown and TEXTS["web"][3] not in shown
    with pytest.raises(
        NotKept, match=r"no kept field 'score'\. Its fields are source, language, file, record, length, url"
    ):
        find_documents(lab.published, "en", "train", "score > 1", 1)


def test_a_mixtures_origins_and_matches_are_the_same_on_worker_processes(lab, monkeypatch):
    lab.write("exam/q.jsonl", [f"Which is it: {max(TEXTS['web'], key=len)}?"])
    exam = {"path": "exam", "language": "en", "split": "test"}
    mixture = {"components": [{"source": "web", "where": "meta.n > 0", "weight": 1}]}
    lab.set(sources=[*sources(), exam], decontaminate={"words": 8}, mixtures={"all": mixture}).build()
    data, before = TokenDataset(lab.root / "out", mixture="all"), lab.published_bytes()
    origins = [origin for index in range(len(data)) for origin in data.origins(index)]
    clean = {("web", "en", f"u/{n}") for n, text in enumerate(TEXTS["web"], 1) if text != max(TEXTS["web"], key=len)}
    assert {(origin["source"], origin["language"], origin["url"]) for origin in origins} == clean
    assert find_documents(lab.published, "mixtures/all", "train", "source = 'web'", 1)[1] == 11
    monkeypatch.setattr(workers, "IN_PROCESS_BYTES", 0)
    for name in ("out", ".tokenize"):
        shutil.rmtree(lab.root / name)
    lab.set(compute={"workers": 2}).build()
    assert lab.published_bytes() == before
