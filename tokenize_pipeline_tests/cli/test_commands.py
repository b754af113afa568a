import json
import os
import pty
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tokenize_pipeline.cli.main import app
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline_tests.lab import COMMAND, Lab, prose


def command(folder, *arguments):
    done = subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_json_describes_the_output_and_the_work(lab):
    lab.write("raw/en/a.jsonl", ["one", "", "two", "two"])
    first, second = (json.loads(lab.cli("run", "--json", "--set", "packing.deduplicate=true").stdout) for _ in range(2))
    expected = {"documents": 2, "empty": 1, "rejected": 0, "duplicates": 1, "tokens": sum(map(len, lab.documents()))}
    assert (
        expected.items() <= first["languages"]["en"].items() and expected.items() <= second["languages"]["en"].items()
    )
    assert first["work"] == {"files_tokenized": 1, "tokenizers_trained": 0, "languages_packed": 1}
    assert not any(second["work"].values())


def test_a_terminal_gets_progress_bars(lab):
    lab.write("raw/en/a.jsonl", prose(2000))
    leader, follower = pty.openpty()
    with lab.start("run", stderr=follower, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}) as process:
        os.close(follower)
        shown = b""
        with pytest.raises(OSError):  # How a terminal says that it was closed.
            while True:
                shown += os.read(leader, 4096)
    assert process.returncode == 0
    assert all(word in shown for word in (b"Tokenizing", b"MB/s", b"0:00:0"))


def test_no_config_is_needed(tmp_path, tiny_tokenizer):
    (tmp_path / "a.txt").write_text("Just one file")
    command(tmp_path, "run", "--input", "a.txt", "--tokenizer", str(tiny_tokenizer))
    assert Lab(tmp_path).texts("default") == ["Just one file"]
    assert "Just one file</s>" in command(tmp_path, "show")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yaml"], "There is no config at absent.yaml"),
        (["run", "--language", "xx"], "There is no language xx. The languages are en"),
        (["run", "--until", "shards"], "no asset 'shards'"),
        (["run", "--workers", "0"], "at least 1"),
        (["run", "--set", "tokenizer.load=./absent"], "no such path"),
        (["run", "--set", "output.path=raw/en/a.jsonl/out"], "Not a directory"),
        (["status", "--set", "packing.lenght=3"], "unknown setting"),
        (["ui", "absent.yaml"], "no config"),
        (["verify"], "Nothing is published"),
        (["init", "raw"], "exists already"),
    ],
)
def test_a_mistake_gives_a_short_message(lab, arguments, message):
    lab.write("raw/en/a.jsonl", ["x"])
    assert message in lab.cli(*arguments, code=1).stderr.partition("Error: ")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["run"], ["status"]])
def test_with_nothing_to_do_nothing_heavy_is_imported(lab, arguments):
    lab.write("raw/en/a.jsonl", ["x"])
    lab.build()
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], cwd=lab.root, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and done.returncode == 0
    assert not imported & {"dagster", "numpy", "pyarrow", "tokenizers", "fsspec"}


def test_status_for_people(lab):
    lab.write("raw/en/a.jsonl", ["x"])
    lab.build()
    lab.write("raw/en/[bold]b.jsonl", ["y"])
    printed = lab.cli("status").stdout
    assert "en/[bold]b.jsonl was added" in printed and "would tokenize 1 file" in printed and "is free" in printed


@pytest.mark.parametrize("format", ["huggingface", "parquet", "fairseq", "llmc"])
def test_show_names_the_source_of_each_document(lab, format):
    lab.write("raw/en/a.jsonl", ["", "the \x1b[31m[red]ferry"])
    lab.write("raw/en/b.csv", 'text\n\n"two\nlines"\n')
    lab.set(output={"formats": [format]}, packing={"shuffle": False}).build()
    lines = lab.cli("show", "--count", "2").stdout.splitlines()
    lines = [line.partition(", tokens")[0] for line in lines if not line.startswith("===")]
    assert lines == [
        "--- en/a.jsonl, record 2",
        "the \\x1b[31m[red]ferry</s>",
        "--- en/b.csv, record 3",
        "two",
        "lines</s>",
    ]


def test_decoding_rows_starts_none_of_arrow_s_threads(lab):
    """One that lets go of a Python buffer at exit aborts the process, too rarely for a test to wait for."""
    lab.write("raw/en/a.jsonl", ["one"])
    lab.set(output={"formats": ["parquet"]}).build()
    script = """
import os, pyarrow.parquet
from tokenize_pipeline.commands.show import decode_rows
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.publishing.snapshots import DataSet
before = os.listdir("/proc/self/task")
list(decode_rows(DataSet(Location(os.path.abspath("out"))), "en", "train", 0, 1))
print(len(os.listdir("/proc/self/task")) - len(before))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=lab.root, text=True) == "0\n"


def test_verify_prints_no_secret_and_names_the_step_that_repairs_a_mixture(lab):
    lab.write("raw/en/a.jsonl", prose(5))
    lab.set(mixtures={"mix": {"components": [{"source": "0"}]}}).build()
    (lab.current("mixtures/mix") / "sources.json").unlink()
    overrides = ["--set", "storage_options.s3.secret=hunter2", "--set", "packing.seed=0"]
    printed = CliRunner().invoke(app, ["verify", str(lab.file), *overrides]).output
    assert "--force mixed_shards --set packing.seed=0\n" in printed and "hunter2" not in printed
    assert "`--force mixed_shards`" in CliRunner().invoke(app, ["verify", str(lab.root / "out")]).output


def test_a_size_is_rounded_up_into_the_next_unit():
    assert list(map(human_bytes, [999, 999_940, 999_960])) == ["999 B", "999.9 kB", "1.0 MB"]
