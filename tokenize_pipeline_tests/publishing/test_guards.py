"""What is published stays, unless a person says otherwise."""

import contextlib
import shutil

import pytest

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset, load_config, run, status
from tokenize_pipeline_tests.lab import prose


@pytest.fixture
def built(training_lab):
    for number in range(10):
        training_lab.write(f"raw/en/{number}.jsonl", prose(20, number))
    training_lab.write("raw/ru/a.jsonl", prose(20, 20))
    training_lab.set(output={"formats": ["huggingface", "megatron"]}).build()
    return training_lab


def state(lab):
    return lab.published_bytes(), (lab.root / "out/megatron_blend.json").read_text(), lab.published.snapshot.id


def refused(lab, language, match, **options):
    """It fails before any work, as `status` said it would, and stays with its cache."""
    before, parts = state(lab), set(lab.root.glob(".tokenize/parts/*/*"))
    with pytest.raises(RunFailed, match=match) as failed:
        lab.build(**options)
    assert status(lab.config, **options)["languages"][language]["error"] == failed.value.result.errors[language]
    assert not any(failed.value.result.work.values())
    lab.gc(old_versions=True)
    assert (state(lab), set(lab.root.glob(".tokenize/parts/*/*"))) == (before, parts)


def test_a_language_that_lost_most_of_its_files(built):
    for number in range(1, 10):
        (built.root / f"raw/en/{number}.jsonl").unlink()
    refused(built, "en", r"input of en fell by \d\d%, from .* `--allow-shrink`")
    refused(built, "ru", "input of en fell", retrain=True)
    assert built.build(allow_shrink=True).languages["en"]["documents"] == 20
    assert status(built.config)["up_to_date"]


def test_a_loss_within_max_shrink_is_published(built):
    (built.root / "raw/en/0.jsonl").unlink()
    refused(built.set(output={"max_shrink": 0.05}), "en", "fell by")
    assert built.set(output={"max_shrink": 0.25}).build().languages["en"]["documents"] == 180


def test_a_language_that_vanished(built):
    (built.root / "raw/ru/a.jsonl").unlink()
    refused(built, "ru", "ru is published, but the sources have no file")
    refused(built, "en", "ru is published", retrain=True)
    assert status(built.config, allow_shrink=True)["data_set"] == ["ru: removed"]
    built.run(allow_shrink=True)
    assert list(TokenDataset(built.root / "out").languages) == ["en"] and not built.current("ru").is_symlink()
    assert "/ru/" not in (built.root / "out/megatron_blend.json").read_text()


def test_taking_a_language_out_of_the_list_removes_it(built):
    first = built.published.snapshot.id
    assert not status(built.set(languages=["en"]).config)["up_to_date"]
    built.build()
    assert built.published.snapshot.changes == ["ru: removed"]
    with pytest.raises(PipelineError, match="no language 'ru'"):
        TokenDataset(built.root / "out/ru")
    assert list(TokenDataset(built.root / "out", snapshot=first).languages) == ["en", "ru"]


def test_a_trial_over_a_real_output(built):
    built.set(sources=[{"path": "raw/{language}", "max_files": 9}])
    refused(built, "en", "A trial with `max_files`.*`--set output.path=trial`")
    before = state(built)
    run(load_config(built.file, ["output.path=trial"]))
    assert not any(built.set(sources=[{"path": "raw/{language}"}]).build().work.values())
    assert state(built) == before


@pytest.mark.parametrize("path", ["raw/{language}/**/*.jsonl", "raw/{language}"])
def test_a_link_to_a_folder_that_is_not_there(built, path):
    (built.root / "raw/en/share").symlink_to("../../unmounted")
    refused(built.set(sources=[{"path": path}]), "en", "share is a link to something that is not there")
    built.set(sources=[{"path": path, "exclude": ["share"]}]).build()


def test_such_a_link_fails_all_where_it_could_hold_any_language(lab):
    lab.write("raw/here/en/a.jsonl", ["one"])
    (lab.root / "raw/there").symlink_to("../unmounted")
    with pytest.raises(PipelineError, match="there is a link to something"):
        lab.set(sources=[{"path": "raw/*/{language}"}]).build()


def test_two_configs_with_one_output(lab):
    lab.write("raw/en/a.jsonl", prose(5))
    lab.write("more/en/a.jsonl", prose(5, 1))
    lab.write("more/de/a.jsonl", prose(5, 2))
    lab.build()
    other = lab.write("other.yaml", "sources: [{path: 'more/{language}'}]\ntokenizer: {load: tok/tokenizer.json}\n")
    with pytest.raises(RunFailed, match=r"en: .*out/en was published by .*pipeline\.yaml"):
        run(other)
    lab.gc(old_versions=True)
    assert (sorted(lab.texts()), sorted(lab.texts("de"))) == (sorted(prose(5)), sorted(prose(5, 2)))
    assert status(lab.config)["up_to_date"]
    lab.file.unlink()
    run(other)
    assert sorted(lab.texts()) == sorted(prose(5, 1))


@pytest.mark.parametrize("tokenizer", ["{train: {vocab_size: 300}}", "{load: tok/tokenizer.json, added_tokens: [zz]}"])
def test_a_second_config_brings_no_second_vocabulary(lab, tokenizer):
    lab.write("raw/en/a.jsonl", prose(5))
    lab.write("more/a.jsonl", prose(5, 1))
    lab.build()
    other = lab.write("other.yaml", f"sources: [{{path: more, language: de}}]\ntokenizer: {tokenizer}\n")
    with pytest.raises(RunFailed, match="holds en in another vocabulary") as failed:
        run(other)
    assert "Dagster" not in str(failed.value.result)


def test_a_renamed_config_takes_over_without_a_new_snapshot_and_removes_nothing_unasked(built):
    renamed = built.file.rename(built.root / "renamed.yaml")
    result = run(load_config(renamed, ["languages=[en]"]))
    assert (result.dagster_run_id, list(TokenDataset(built.root / "out").languages)) == (None, ["en", "ru"])
    assert "also holds ru" in result.notes[0]


@pytest.mark.parametrize("how", ["failed", "not run"])
def test_the_loader_refuses_a_data_set_that_lacks_a_language(lab, how):
    lab.write("raw/de/a.jsonl", prose(5))
    lab.write("raw/en/a.jsonl", "broken\n")
    with pytest.raises(RunFailed) if how == "failed" else contextlib.nullcontext():
        lab.build(None if how == "failed" else "de")
    with pytest.raises(PipelineError, match=r"en is expected, but not built.*`languages=`"):
        TokenDataset(lab.root / "out")
    assert len(TokenDataset(lab.root / "out", languages=["de"])) == len(TokenDataset(lab.root / "out/de")) == 1
    shutil.rmtree(lab.root / "raw/en")
    assert status(lab.config)["data_set"] == ["en: no longer expected"]
    lab.build()
    assert len(TokenDataset(lab.root / "out")) == 1
