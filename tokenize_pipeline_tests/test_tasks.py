"""The configs, commands and programs of docs/tasks.md, run as they are written on the sample data."""

import json
import re
import shlex
import shutil

import pytest
from typer.testing import CliRunner

from tokenize_pipeline import MixtureSampler, TokenDataset
from tokenize_pipeline.cli.main import app
from tokenize_pipeline_tests.lab import ROOT, jsonl, prose

TASKS = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (ROOT / "docs/tasks.md").read_text(), re.MULTILINE))


@pytest.fixture
def do(tmp_path, monkeypatch, capsys):
    """Runs a task's blocks, or some of them, and returns what they printed."""
    monkeypatch.chdir(tmp_path)

    def do(task, part=slice(None), replace=("", "")):
        printed = ""
        for kind, text in re.findall(r"```(\w+)\n(.*?)```", TASKS[task].replace(*replace), re.DOTALL)[part]:
            if kind == "yaml":
                (tmp_path / "pipeline.yaml").write_text(text)
            elif kind == "python":
                exec(text, {})
                printed += capsys.readouterr().out
            else:
                printed += "".join(map(command, text.splitlines()))
        return printed

    return do


def command(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "tokenize-pipeline"
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_a_first_build(do):
    shutil.copytree(ROOT / "data/raw", "corpus")
    assert "Die Fähre" in do("A first build").partition("=== de, train, row 0")[2]
    assert list(TokenDataset("out").languages) == ["de", "en", "ja", "ru"]


def test_a_nightly_crawl_then_finding_a_batch_removing_a_document_and_handing_over(do, tmp_path):
    shutil.copytree(ROOT / "data/sources/web", "crawl")
    do("A nightly crawl")
    first = TokenDataset("out")
    night = [{"url": f"https://example.org/new/{n}", "text": text} for n, text in enumerate(prose(300, words=200))]
    (tmp_path / "crawl/en/2027-01-05.jsonl").write_bytes(jsonl(night) + b"broken\n")
    do("A nightly crawl")
    data = TokenDataset("out")
    assert data.decode(1) == first.decode(1) and len(data) > 16

    found = do("Finding a batch", replace=("137", "1"))
    batch = list(MixtureSampler(data))[8:16]
    assert re.findall(r"'url': '(.*?)'", found) == [one["url"] for index in batch for one in data.origins(index)]

    [record] = re.findall(r"file en/pages.jsonl, record (\d+)", do("Removing a document", slice(1)))
    lines = (tmp_path / "crawl/en/pages.jsonl").read_text().splitlines(keepends=True)
    removed = json.loads(lines.pop(int(record) - 1))["text"]
    (tmp_path / "crawl/en/pages.jsonl").write_text("".join(lines))
    assert removed in "".join(map(data.decode, range(len(data))))
    do("Removing a document", slice(1, None))
    assert len(list(tmp_path.glob("out/en/v-*"))) == 1

    do("Handing over")
    copy = TokenDataset("handover")
    text = "".join(map(copy.decode, range(len(copy))))
    assert removed not in text and night[0]["text"] in text


def test_a_mixture(do):
    shutil.copytree(ROOT / "data/sources", ".", dirs_exist_ok=True)
    do("A mixture", replace=("20B", "1k"))
    data = TokenDataset("out")
    assert {one["source"] for one in data.origins(0)} == {"web", "wiki", "code"}


def test_fine_tuning_data(do):
    shutil.copy(ROOT / "data/chats.jsonl", ".")
    assert "<|im_start|>assistant\n⟦Yeast" in do("Fine-tuning data")


def test_a_new_language_for_a_model(do, tmp_path):
    """test_examples.py runs the last block's script."""
    shutil.copytree(ROOT / "data/raw", "corpus")
    do("A new language for a model", slice(-1))
    assert "50257" in json.loads((tmp_path / "out/ru/current/tokenizer/new_tokens.json").read_text())
    assert "openai-community/gpt2" in (tmp_path / "report.html").read_text()
