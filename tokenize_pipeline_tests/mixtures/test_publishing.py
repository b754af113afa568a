"""A mixture as a member of the data set."""

import json
import re
import shutil

import datasets
import pytest

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset, status
from tokenize_pipeline.formats import FORMAT_NAMES
from tokenize_pipeline.sharding import job
from tokenize_pipeline_tests.lab import prose
from tokenize_pipeline_tests.mixtures.conftest import MIX, TEXTS, mix, tokens, uses


def items(lab, **options):
    return [item["input_ids"].tolist() for item in TokenDataset(lab.root / "out", mixture="mix", **options)]


def parts(lab):
    return {file: file.stat().st_mtime_ns for file in lab.root.glob(".tokenize/parts/**/*") if file.is_file()}


def snapshots(lab):
    return len(json.loads(lab.cli("history", "--json").stdout))


def test_every_format_holds_the_same_documents(sourced):
    sourced.set(output={"formats": list(FORMAT_NAMES), "shard_size": "4kB"})
    mix(sourced, "web", "code", tokens=6000, max_epochs=7).run()
    rows, documents = sourced.rows(MIX), sourced.documents(MIX)
    assert datasets.load_from_disk(sourced.current(MIX) / "train/huggingface")["input_ids"][:] == rows == items(sourced)
    for format in ("megatron", "nanotron", "llmc", "raw"):
        assert items(sourced, format=format) == documents
    assert sourced.faults() == [{}] * 3 and status(sourced.config)["up_to_date"] and snapshots(sourced) == 1
    assert "The mixture mix has" in (sourced.root / "out/README.md").read_text()
    assert len(TokenDataset(sourced.root / "out")) == len(sourced.rows("en") + sourced.rows("de"))


@pytest.mark.parametrize("strategy", ["best_fit", "documents", "chunk", "sentences"])
def test_every_strategy_packs_the_same_selection(sourced, strategy):
    for source in sourced.settings["sources"]:
        source["segments"] = "line" if strategy == "sentences" else "document"
    mix(sourced, "web", "code", tokens=6000, max_epochs=7).build()
    selection, ids = uses(sourced), sorted(token for row in sourced.rows(MIX) for token in row)
    sourced.set(packing={"strategy": strategy, "sequence_length": 512}).build()
    assert uses(sourced) == selection and sorted(token for row in items(sourced) for token in row) == ids


def test_the_bytes_do_not_depend_on_workers_or_buckets(sourced, monkeypatch):
    mix(sourced.set(splits={"validation": 0.1}), "web", "wiki", "code", tokens=9000, max_epochs=9).build()
    first = sourced.rows(MIX), sourced.table(MIX)
    monkeypatch.setattr(job, "BUCKET_COST", 700)
    sourced.build(force="mixed_shards")
    assert (sourced.rows(MIX), sourced.table(MIX)) == first


def test_a_new_weight_budget_or_condition_tokenizes_nothing_and_moves_no_language(sourced):
    mix(sourced, "web", "wiki", tokens=3000).build()
    cached, english, seen = parts(sourced), sourced.current().resolve(), {sourced.current(MIX).resolve()}
    for web, budget, cause in [
        ({"weight": 2}, 3000, "components"),
        ({"weight": 2}, 2000, "mixtures.mix.tokens"),
        ({"weight": 2, "where": "score > 1"}, 2000, "components"),
    ]:
        report = status(mix(sourced, {"source": "web"} | web, "wiki", tokens=budget).config)
        assert not report["up_to_date"] and cause in json.dumps(report["mixtures"])
        sourced.build()
        seen.add(sourced.current(MIX).resolve())
    assert cached and parts(sourced) == cached and sourced.current().resolve() == english and len(seen) == 4
    sourced.gc(old_versions=True)
    assert [folder for folder in seen if folder.exists()] == [sourced.current(MIX).resolve()]
    assert status(sourced.config)["up_to_date"]


def test_it_follows_its_own_sources_only(sourced):
    mix(sourced, "web").build()
    before, snapshot = sourced.current(MIX).resolve(), sourced.published.snapshot.id
    old = items(sourced)
    sourced.write("code/en/b.jsonl", prose(5, 70))
    sourced.build()
    assert sourced.current(MIX).resolve() == before
    sourced.write("web/de/b.jsonl", prose(5, 71))
    sourced.build()
    assert set(prose(5, 71)) < set(sourced.texts(MIX)) and items(sourced, snapshot=snapshot) == old
    sourced.settings["sources"][0]["where"] = "score IS NULL"
    sourced.build()
    assert sorted(sourced.texts(MIX)) == sorted(prose(5, 71))


@pytest.mark.parametrize("language", ["en", "fr"])
def test_held_out_text_comes_once_and_opens_for_each_source(sourced, language):
    sourced.write("exam.jsonl", exam := [*prose(3, 80), TEXTS["web", "en"][0]])
    sourced.settings["sources"].append({"name": "exam", "path": "exam.jsonl", "language": language, "split": "test"})
    mix(sourced.set(splits={"validation": 0.2}), "web", "wiki", max_epochs=4).build()
    held_out = uses(sourced, split="validation")
    assert set(held_out.values()) == {1} and not held_out & uses(sourced)
    assert sorted(sourced.texts(MIX, "test")) == sorted(exam) and exam[-1] not in sourced.texts(MIX)
    for source in ("web", "wiki"):
        data = TokenDataset(sourced.root / "out", mixture="mix", split="validation", source=source)
        read = [token for item in data for token in item["input_ids"].tolist()]
        both = zip(sourced.table(MIX, "validation"), sourced.documents(MIX, "validation"), strict=True)
        assert {one["source"] for index in range(len(data)) for one in data.origins(index)} == {source}
        assert read == [token for row, ids in both if row["source"] == source for token in ids] != []
    with pytest.raises(PipelineError, match="web, wiki"):
        TokenDataset(sourced.root / "out", mixture="mix", split="validation", source="code")


def test_without_languages_only_the_mixture_is_published_and_guarded(sourced):
    mix(sourced.set(output={"per_language": False}), "web", "wiki").run()
    assert not (sourced.root / "out/en").exists() and status(sourced.config)["up_to_date"]
    before = items(sourced)
    for source in ("web", "wiki"):
        shutil.rmtree(sourced.root / source / "de")
    with pytest.raises(RunFailed, match="allow-shrink"):
        sourced.build()
    assert items(sourced) == before
    sourced.build(allow_shrink=True)
    assert set(tokens(sourced, "language")) == {"en"}


def test_a_new_vocabulary_moves_languages_and_mixtures_together(sourced):
    sourced.settings["tokenizer"] = {"train": {"vocab_size": 400}}
    mix(sourced, "web", "wiki").build()
    before = sourced.published.snapshot.id
    sourced.set(tokenizer={"train": {"vocab_size": 500}}).build(languages=["en"])
    assert sourced.published.snapshot.id == before
    sourced.build()
    assert {sourced.tokenizer(name).get_vocab_size() for name in ("en", "de", MIX)} == {500}


def test_a_mixture_that_leaves_the_config_leaves_the_data_set(sourced):
    mix(sourced, "web").build()
    del sourced.settings["mixtures"]
    assert not status(sourced.config)["up_to_date"]
    sourced.build()
    with pytest.raises(PipelineError, match="mix"):
        items(sourced)


def test_the_plan_comes_before_packing(sourced):
    mix(sourced, "web", "code", tokens=2000, max_epochs=3)
    assert "estimated" in sourced.cli("status").stdout
    sourced.build(until="tokenized_documents")
    planned = [line.split() for line in sourced.cli("status").stdout.splitlines() if line.strip().startswith("code")]
    done = sourced.cli("run")
    [ran] = [line.split() for line in (done.stderr + done.stdout).splitlines() if line.strip().startswith("code")]
    taken = tokens(sourced, "source")["code"]
    assert planned[0][:5] == ["code", "en", ran[2], "1,000", "50.0%"] and ran[3] == f"{taken:,}"
    assert 'mixture="mix"' in done.stdout.replace("'", '"')
    assert "cannot reach" in mix(sourced, "web", "code", tokens="1M").cli("status", code=1).stdout


def test_the_report_charts_its_make_up(sourced):
    mix(sourced, {"source": "web", "weight": 3, "languages": ["en"]}, "code").build()
    sourced.cli("report")
    page, taken = (sourced.root / "report.html").read_text(), tokens(sourced, "source")
    chart = page.partition('aria-label="Share"')[2].partition("Epochs")[0]
    assert re.findall(r"</i>(.*?)<", chart) == [f"{taken[name] / taken.total():.1%}" for name in ("web", "code")]


def test_status_says_before_the_first_run_that_a_budget_seems_too_large(sourced):
    [note] = status(mix(sourced, "web", tokens="20B").config)["notes"]
    assert note.startswith("`mixtures.mix.tokens` is 20,000,000,000, but its sources seem to give only about ")
    assert status(mix(sourced, "web", tokens=1001).config)["notes"] == []
