import io
import json
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenize_pipeline import PipelineError, load_config, run
from tokenize_pipeline.commands.init import archives
from tokenize_pipeline.commands.init.starter import describe, starter_config
from tokenize_pipeline.commands.init.without_config import config_for_input
from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.names import held_out_named_in
from tokenize_pipeline_tests.chat.talk import assistant, conversation, user
from tokenize_pipeline_tests.commands.layouts import EN, HELD, KINDS, REFUSED, URL, WELL_KNOWN, having
from tokenize_pipeline_tests.corpus.listed import documents_of
from tokenize_pipeline_tests.corpus.test_readers import as_tar
from tokenize_pipeline_tests.lab import COMMAND, Lab, jsonl

LAYOUTS = WELL_KNOWN | KINDS


def init(root, files, path="data", **options):
    for name, content in files.items():
        Lab(root).write(f"data/{name}", content)
    text, proposal = starter_config(str(root / path), root, None, **options)
    (root / "pipeline.yaml").write_text(text)
    return text, proposal


def sources(root):
    return [source.model_dump(exclude_defaults=True) for source in load_config(root).sources]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_config_gives_the_corpus_and_nothing_else(tmp_path, layout):
    files, expected = LAYOUTS[layout]
    _, proposal = init(tmp_path, files)
    assert documents_of(load_config(tmp_path)) == {name: sorted(texts) for name, texts in expected.items()}
    assert proposal.listing.notes == []


@pytest.mark.parametrize("layout", REFUSED)
def test_where_it_cannot_tell_it_says_what_it_saw(tmp_path, layout):
    files, message = REFUSED[layout]
    with pytest.raises(PipelineError, match=message):
        init(tmp_path, files)


@pytest.mark.parametrize(
    ("record", "field"),
    [
        ({"prompt": EN[0], "messages": [user(EN[0]), assistant(EN[1])]}, ("messages",)),
        ({"talk": [{"from": "human", "value": EN[0]}, {"from": "gpt", "value": EN[1]}]}, ("talk",)),
        ({"prompt": EN[0], "completion": EN[1]}, ("prompt", "completion")),
        ({"prompt": [user(EN[0])], "completion": [assistant(EN[1])]}, ("prompt", "completion")),
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "one.json", "a.parquet"])
def test_conversations_are_recognised(tmp_path, record, field, name):
    pq.write_table(pa.Table.from_pylist([record] * 2), table := io.BytesIO())
    forms = {
        "a.json": json.dumps([record] * 2),
        "one.json": json.dumps(record, indent=1),
        "a.parquet": table.getvalue(),
    }
    _, proposal = init(tmp_path, {name: forms.get(name, [record] * 2)})
    config = load_config(tmp_path)
    assert (config.sources[0].messages_field, config.packing.strategy) == (field, "best_fit")
    batch, *_ = PartReader(proposal.files_of(0)[0].parts()[0], skip_bad=False)
    assert batch.texts[0] == conversation(user(EN[0]), assistant(EN[1]))
    assert "need a chat template" in proposal.warnings[0]


def test_naming_the_field_is_a_remedy(tmp_path):
    init(tmp_path, REFUSED["two fields of text"][0], text_field="answer")
    assert documents_of(load_config(tmp_path)) == {"default/train": EN[1:2]}


def test_each_folder_is_a_named_source_and_the_choices_are_printed(tmp_path):
    files = {f"web/{name}/{split}-0.jsonl": jsonl(EN) for name in ("en", "ru") for split in ("train", "test")}
    files |= {"books/a.jsonl": jsonl(having(HELD, "body", url=URL)), "books/LICENSE": "Free for all to use."}
    text, proposal = init(tmp_path, files)
    assert sources(tmp_path) == [
        {"name": "books", "path": "data/books", "text_field": "body", "exclude": ("LICENSE",)},
        {"name": "web", "path": "data/web/{language}/{split}*"},
    ]
    assert '- "LICENSE"            # a licence or documentation\n' in text
    assert list(describe(proposal)) == [
        "Source books: 1 file, 142 B, from data/books",
        '  text_field: "body"',
        "  Languages: default. Splits: train (1 file).",
        '  Starts: "This line is kept for measuring."',
        "Source web: 4 files, 556 B, from data/web/{language}/{split}*",
        '  text_field: "text"',
        "  Languages: en, ru. Splits: test (2 files), train (2 files).",
        '  Starts: "The mill wheel turns all winter."',
        "Left out:",
        "  books/LICENSE: a licence or documentation",
    ]


@pytest.mark.parametrize(
    ("content", "documents"),
    [
        ("One line of it.\n" * 80_000, "line"),
        ("One line of it.\nAnd another.\n\n" * 40_000, "paragraph"),
        (("a book whose lines are broken at one width, in the middle of a\n" * 5 + "sentence.\n\n") * 4000, "file"),
    ],
    ids=["lines", "paragraphs", "a book"],
)
def test_a_long_text_is_cut_and_a_short_one_beside_it_too(tmp_path, content, documents):
    init(tmp_path, {"train.txt": content, "valid.txt": content[:500]})
    assert [source.documents for source in load_config(tmp_path).sources] == [documents]


@pytest.mark.parametrize("path", ["data/a.jsonl", "data/*.jsonl"])
def test_a_file_or_a_glob_stays_as_it_was_typed(tmp_path, path):
    init(tmp_path, {"a.jsonl": jsonl(having(EN, "body")), "b.txt": HELD[0]}, path)
    assert [(source["path"], source["text_field"]) for source in sources(tmp_path)] == [(path, "body")]
    assert documents_of(load_config(tmp_path)) == {"default/train": sorted(EN)}


def test_files_that_are_not_looked_into_follow_their_like(tmp_path):
    files = {f"web/{n}.jsonl": jsonl([f"This is page {n}."]) for n in range(700)}
    files |= {f"web/{n}.scores.jsonl": jsonl([{"score": n}]) for n in range(700)}
    init(tmp_path, files)
    assert sources(tmp_path) == [{"name": "data", "path": "data", "exclude": ("*.scores.jsonl",)}]


def test_the_commands_print_their_choices_and_a_run_with_nothing_to_do_opens_no_file(tmp_path, tiny_tokenizer):
    for name, content in KINDS["a snapshot of the Hub"][0].items():
        Lab(tmp_path).write(f"data/{name}", content)

    def command(*arguments):
        python = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments, "--tokenizer", str(tiny_tokenizer)]
        return subprocess.run(python, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert f'Starts: "{EN[0]}"' in command("run", "--input", "data").stderr
    assert (sorted(Lab(tmp_path).texts("default")), Lab(tmp_path).texts("default", "validation")) == (sorted(EN), HELD)
    again = command("run", "--input", "data").stderr
    assert "LICENSE.txt, README.md: a licence" in again
    assert not re.search(r"\| +(pyarrow|numpy|dagster)\n", again)
    assert f'Starts: "{EN[0]}"' in command("init", "data").stdout
    assert run(tmp_path).work["languages_packed"] == 0


def test_an_override_of_the_source_is_taken_as_it_is_and_new_files_are_looked_into(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Lab(tmp_path).write("data/a.jsonl", having(EN[:1], "body", id="x"))
    assert documents_of(config_for_input("data", None, ["sources.0.text_field=id"], print)) == {"default/train": ["x"]}
    assert documents_of(config_for_input("data", None, [], print)) == {"default/train": EN[:1]}
    Lab(tmp_path).write("data/b.jsonl", having(EN[1:], "content"))
    assert documents_of(config_for_input("data", None, [], print)) == {"default/train": sorted(EN)}


def test_one_odd_file_does_not_speak_for_the_unseen(tmp_path):
    init(tmp_path, {f"{n}.txt": f"This is page {n}." for n in range(100)} | {"99.txt": URL})
    assert sources(tmp_path)[0]["exclude"] == ("99.txt",)


def test_an_archive_whose_first_members_are_all_held_out(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_MOST_MEMBERS", 2)
    members = {
        f"set/{split}/{n}.txt": f"Page {n} of {split} it is.".encode() for split in ("test", "train") for n in range(3)
    }
    init(tmp_path, {"a.tar": as_tar(members)})
    assert documents_of(load_config(tmp_path)) == {
        f"default/{split}": [f"Page {n} of {split} it is." for n in range(3)] for split in ("test", "train")
    }


def test_a_link_beside_its_target_is_left_out(tmp_path):
    Lab(tmp_path).write("data/old/a.jsonl", EN)
    (tmp_path / "data/latest").symlink_to("old")
    init(tmp_path, {})
    assert documents_of(load_config(tmp_path)) == {"default/train": sorted(EN)}


FOLDERS = st.lists(
    st.sampled_from(["en", "de", "web", "code", "train", "test", "v1", "v2", "my_dev", "a b"]), max_size=3
)
STEMS = st.sampled_from(["a", "part-0", "part-1", "train", "c4-validation.0", "de", "wiki_en", "wiki_de", "x[1]"])


@given(st.dictionaries(st.tuples(FOLDERS.map(tuple), STEMS), st.sampled_from(["text", "body", "url"]), min_size=1))
def test_in_any_tree_each_text_is_read_once_and_in_the_split_of_its_name(tmp_path_factory, tree):
    root, files, expected = tmp_path_factory.mktemp("tree"), {"0.jsonl": jsonl(EN[:1])}, [(EN[0], "train")]
    for (folders, stem), field in tree.items():
        name, text = "/".join([*folders, f"{stem}.jsonl"]), URL if field == "url" else f"This is text {len(files)}."
        files[name] = jsonl([{field: text}])
        expected += [(text, held_out_named_in(name) or "train")] * (field != "url")
    init(root, files)
    found = documents_of(load_config(root))
    assert sorted((text, place.split("/")[1]) for place in found for text in found[place]) == sorted(expected)


def test_the_folder_of_the_config_itself(tmp_path):
    Lab(tmp_path).write("a.jsonl", having(EN, "body"))
    init(tmp_path, {"a.jsonl": jsonl(HELD), "b/a.jsonl": jsonl(having(HELD, "body"))}, ".")
    assert documents_of(load_config(tmp_path)) == {"default/train": sorted(EN + HELD * 2)}


@pytest.mark.parametrize(("folders", "named"), [(["ace"], "ace"), (["aaz", "en"], "aaz"), (["raw", "web"], None)])
def test_a_name_that_may_be_a_language_does_not_become_default_in_silence(tmp_path, folders, named):
    _, proposal = init(tmp_path, {f"{name}/a.jsonl": [f"Some text in {name}."] for name in folders})
    expected = [f"The files under {named} get the language `default`"] * bool(named)
    assert [warning.partition(",")[0] for warning in proposal.warnings] == expected
