"""Snapshots, their history, and handing an output over."""

import json
import os
import shutil
import subprocess

import datasets
import pytest
import yaml

from tokenize_pipeline import MixtureSampler, PipelineError, TokenDataset, status
from tokenize_pipeline.publishing import versions
from tokenize_pipeline_tests.conftest import need_program
from tokenize_pipeline_tests.lab import COMMAND, prose


@pytest.fixture
def built(lab):
    """With two snapshots."""
    for number, language in enumerate(["en", "pt-BR"]):
        lab.write(f"raw/{language}/a.jsonl", prose(30, number))
    lab.set(packing={"sequence_length": 32}, output={"formats": ["huggingface", "parquet"]}, splits={"held-out": 0.2})
    lab.first, lab.out = lab.build().snapshot, lab.root / "out"
    lab.write("raw/en/b.jsonl", prose(10, 5))
    lab.second = lab.build().snapshot
    return lab


def rows(data):
    return [item["input_ids"].tolist() for item in data]


def test_history_says_what_changed(built):
    built.build()
    found = json.loads(built.cli("history", "--json").stdout)["snapshots"]
    assert [(one["id"], one["changes"]) for one in found] == [
        (built.second, ["en: en/b.jsonl was added"]),
        (built.first, ["en, pt-BR: first build"]),
    ]
    assert found[0]["tokens"] == sum(built.manifest(name)["counts"]["tokens"] for name in ("en", "pt-BR"))
    assert f"{found[1]['time']}   {found[1]['tokens']:,}" in built.cli("history", "out").stdout


def test_a_trainer_resumes_on_its_snapshot_after_new_data_is_published(built):
    sampler = MixtureSampler(data := TokenDataset(built.out))
    order = iter(sampler)
    next(order)
    state, rest = sampler.state_dict(), [rows(data)[index] for index in order]
    built.write("raw/en/c.jsonl", prose(10, 6))
    built.build()
    with pytest.raises(PipelineError, match=f"snapshot='{built.second}'"):
        MixtureSampler(TokenDataset(built.out)).load_state_dict(state)
    sampler = MixtureSampler(data := TokenDataset(built.out, snapshot=state["snapshot"]))
    sampler.load_state_dict(state)
    assert [rows(data)[index] for index in sampler] == rest
    built.gc(old_versions=True)
    with pytest.raises(PipelineError, match=f"has no snapshot {built.second}"):
        TokenDataset(built.out, snapshot=built.second)


def test_keep_versions(built):
    built.set(output={"keep_versions": 2}).write("raw/en/c.jsonl", prose(10, 6))
    third = built.build().snapshot
    assert [snapshot.id for snapshot in built.published.history()] == [third, built.second]
    assert [len(list(built.out.glob(f"{name}/v-*"))) for name in ("en", "pt-BR")] == [2, 1]
    assert rows(TokenDataset(built.out, snapshot=built.second))


COPIES = {
    "cp -rL": "cp -rL out copy",
    "zip": "cd out && zip -qr ../out.zip . && python3 -m zipfile -e ../out.zip ../copy",
    "zip with links as files": "cd out && zip -qry ../out.zip . && python3 -m zipfile -e ../out.zip ../copy",
    "no links": "cp -r out copy && find copy -type l -delete",
    "no hidden files": "mkdir copy && cp -r out/* copy",
}


@pytest.mark.parametrize("how", COPIES)
def test_any_copy_opens_and_can_be_built_on(built, how):
    if "zip" in how:
        need_program("zip")
    subprocess.run(COPIES[how], shell=True, cwd=built.root, check=True)
    expected, copy = rows(TokenDataset(built.out)), built.root / "copy"
    shutil.rmtree(built.out)
    assert (rows(TokenDataset(copy)), TokenDataset(copy).snapshot) == (expected, built.second)
    assert rows(TokenDataset(copy / "en")) + rows(TokenDataset(copy / "pt-BR")) == expected
    built.set(output={"path": "copy"}).write("raw/en/c.jsonl", ["new"])
    assert tuple(built.build().work.values()) == (1, 0, 1)
    assert (copy / "en/current").is_symlink() and not any(built.faults(all_versions=True))


def test_verify_and_show_need_no_config(built, tmp_path):
    copy = shutil.copytree(built.out, tmp_path / "elsewhere/copy")

    def command(name):
        return subprocess.run([*COMMAND, name, "copy"], cwd=copy.parent, capture_output=True, text=True)

    assert "--- pt-BR/a.jsonl, record" in command("show").stdout
    assert command("verify").returncode == 0
    (copy / "en" / built.manifest()["version"] / "sources.json").unlink()
    assert (done := command("verify")).returncode == 1 and "sources.json is missing" in done.stdout


def test_datasets_opens_a_copy_by_its_card(built, tmp_path):
    copy = shutil.copytree(built.out, tmp_path / "copy")
    whole = datasets.load_dataset(str(copy), cache_dir=str(tmp_path / "cache"))
    assert whole["train"]["input_ids"][:] == rows(TokenDataset(built.out))
    assert whole["held_out"]["input_ids"][:] == rows(TokenDataset(built.out, "held-out"))
    one = datasets.load_dataset(str(copy), "pt-BR", split="train", cache_dir=str(tmp_path / "cache"))
    assert one["input_ids"][:] == built.rows("pt-BR")


def test_the_card_describes_the_snapshot_and_no_place_on_this_machine(built, monkeypatch):
    built.write("we`ird <b>/en/z.jsonl", ["more"])
    sources = [{"path": str(built.root / folder / "{language}")} for folder in ("raw", "we`ird <b>")]
    built.set(sources=sources, tokenizer={"load": str(built.root / "tok/tokenizer.json")})
    result = built.set(output={"formats": ["huggingface", "megatron", "nanotron"]}).build()
    card = (built.out / "README.md").read_text()
    assert str(built.root.parent) not in card and "configs" not in yaml.safe_load(card.split("---")[1])
    tokens = built.manifest()["splits"]["train"]["tokens"]
    for part in [result.snapshot, f"| {tokens:,} |", "`…/raw/{language} (2 files)`", "`` …/we`ird <b>/", "length: 32"]:
        assert part in card
    monkeypatch.chdir(built.out)
    opening = next(line for line in card.splitlines() if line.startswith("rows = TokenDataset"))
    assert rows(eval(opening.partition("=")[2])) == rows(TokenDataset(built.out))


@pytest.mark.parametrize("edit", [lambda card: "Mine", lambda card: card.replace("## Sources", "Licence: ours\n")])
def test_a_readme_that_a_person_wrote_or_edited_stays(built, edit):
    text = edit((built.out / "README.md").read_text())
    built.write("out/README.md", text)
    assert "left as it is" in built.set(packing={"seed": 1}).build().notes[0]
    assert (built.out / "README.md").read_text() == text


def test_a_shared_tokenizer_is_stored_once(built):
    files = list(built.out.rglob("tokenizer.json"))
    assert len(files) > 3 and len({file.stat().st_ino for file in files}) == 1


def test_dropping_megatron_removes_its_blend(built):
    built.set(output={"formats": ["megatron"]}).build()
    assert (built.out / "megatron_blend.json").exists()
    built.set(output={"formats": ["raw"]}).build("en")
    assert not (built.out / "megatron_blend.json").exists()


def test_a_folder_that_cannot_be_read_is_ignored(built, monkeypatch):
    def listdir(path, real=os.listdir):
        if str(path).endswith("lost+found"):  # The tests may run as root, whom no mode keeps out.
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (built.out / "lost+found").mkdir(0)
    monkeypatch.setattr(os, "listdir", listdir)
    assert built.set(packing={"seed": 1}).run().old_version_bytes
    assert built.gc(old_versions=True).versions and rows(TokenDataset(built.out))


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("{")])
def test_a_lost_snapshot_file_comes_back_from_the_history(built, damage):
    before = (built.out / "dataset.json").read_text()
    damage(built.out / "dataset.json")
    assert TokenDataset(built.out).snapshot == built.second
    built.build()
    assert (built.out / "dataset.json").read_text() == before


def test_someone_else_s_dataset_json_is_never_overwritten(lab):
    lab.write("raw/en/a.jsonl", ["one"])
    lab.write("out/dataset.json", '{"mine": 1}')
    with pytest.raises(PipelineError, match=r"dataset\.json was not written by tokenize-pipeline"):
        lab.build()


def test_links_that_a_kill_left_behind_catch_up(built, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(versions.Versions, "set_current", die)
        built.set(languages=["en"], packing={"sequence_length": 8}).build()
    assert max(map(len, rows(TokenDataset(built.out / "en")))) == 8 != len(built.rows()[0])
    assert "`current` does not name" in status(built.config)["languages"]["en"]["stale"]["packed_shards"]
    assert not any(built.build().work.values())
    assert len(built.rows()[0]) == 8 and not built.current("pt-BR").is_symlink()
