import json
import os

import datasets
import numpy as np
import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.corpus import documents, files
from tokenize_pipeline.corpus.discover import discover
from tokenize_pipeline_tests.lab import SAMPLE, prose


def found(lab, names, **source):
    for name in names:
        lab.write(name, ["x"])
    listing = discover(lab.set(sources=[source]).config)
    return [(file.name, language, file.split) for language in listing.languages for file in listing.files[language]]


@pytest.mark.parametrize(
    ("source", "names", "expected"),
    [
        (
            {"path": "d/{language}.jsonl"},
            ["d/en.jsonl", "d/zh-cn.jsonl"],
            [("en.jsonl", "en", None), ("zh-cn.jsonl", "zh-cn", None)],
        ),
        (
            {"path": "d/{language}/{split}*"},
            ["d/en/train_00.jsonl", "d/en/validation-1.jsonl"],
            [("en/train_00.jsonl", "en", None), ("en/validation-1.jsonl", "en", "validation")],
        ),
        ({"path": "d/{split}/{language}"}, ["d/test/en/x/a.jsonl"], [("test/en/x/a.jsonl", "en", "test")]),
        (
            {"path": "d/**/[ab].jsonl", "language": "no"},
            ["d/a.jsonl", "d/x/b.jsonl", "d/c.jsonl"],
            [("a.jsonl", "no", None), ("x/b.jsonl", "no", None)],
        ),
        ({"path": "d[1]", "split": "test"}, ["d[1]/a.jsonl"], [("a.jsonl", "default", "test")]),
        (
            {"path": "d", "exclude": ["old", "*.bak.jsonl", "d/c.jsonl", "d"]},
            ["d/old/a.jsonl", "d/x/a.bak.jsonl", "d/c.jsonl", "d/bold.jsonl"],
            [("bold.jsonl", "default", None)],
        ),
        (
            {"path": "d/{language}", "max_files": 1},
            ["d/en/b.jsonl", "d/en/a.jsonl", "d/ru/c.jsonl"],
            [("en/a.jsonl", "en", None), ("ru/c.jsonl", "ru", None)],
        ),
    ],
)
def test_paths(lab, source, names, expected):
    assert found(lab, names, **source) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"path": "nowhere"}, "matches no file"),
        ({"path": "d/*.csv"}, "matches no file"),
        ({"path": "d/{lang}"}, "no placeholder"),
        ({"path": "d/{language}"}, "cannot name a language"),
        ({"path": "d", "documents": "line"}, "`documents` has no effect on jsonl files"),
        ({"path": "out/en"}, "never input"),
    ],
)
def test_a_wrong_source_is_an_error(lab, source, message):
    with pytest.raises(PipelineError, match=message):
        found(lab, ["d/my lang/a.jsonl", "out/en/a.jsonl"], **source)


def test_each_file_is_read_or_reported(lab):
    for name in ("a.jsonl", "b.ndjson", "sub/c.jsonl", "notes.md", ".hidden.jsonl", "test/d.jsonl", "latest.jsonl"):
        lab.write(f"raw/en/{name}", [name])
    lab.write("raw/README", "hello")
    (lab.root / "raw/en/sub/loop").symlink_to("..")
    unread, held_out = lab.build().notes
    assert sorted(lab.texts()) == ["a.jsonl", "b.ndjson", "latest.jsonl", "sub/c.jsonl"]
    assert lab.texts(split="test") == ["test/d.jsonl"]
    assert all(name in unread for name in ("3 files not read", "README", "en/notes.md", "en/.hidden.jsonl"))
    assert "held out by name: en/test/d.jsonl (test). " in held_out
    assert lab.run().notes == [unread, held_out]


def test_the_output_and_cache_are_never_input(lab):
    lab.write("a.jsonl", ["only"])
    lab.set(sources=[{"path": ".", "language": "en", "exclude": ["tok"]}], cache="cache").build()
    assert lab.build().work["languages_packed"] == 0
    assert lab.texts() == ["only"]


def test_a_file_in_two_splits_is_refused(lab):
    lab.write("d/held.jsonl", ["x"])
    with pytest.raises(PipelineError, match="is in two splits"):
        lab.set(sources=[{"path": "d"}, {"path": "d/held.jsonl", "split": "validation"}]).build()


@pytest.mark.parametrize("per_language", [False, True])
def test_a_mixed_file_is_read_once_for_all_its_languages(training_lab, monkeypatch, per_language):
    lab = training_lab
    lab.write(
        "mixed.jsonl", [{"text": text, "meta": {"lang": name}} for name, texts in SAMPLE.items() for text in texts]
    )
    lab.set(sources=[{"path": "mixed.jsonl", "language_field": "meta.lang"}], languages=list(SAMPLE))
    lab.set(tokenizer={"train": {"vocab_size": 300, "per_language": per_language}}).run(until="trained_tokenizer")
    passes, real = [], documents.read_batches
    monkeypatch.setattr(documents, "read_batches", lambda source: passes.append(1) or real(source))
    assert lab.build().work["files_tokenized"] == len(passes) == 1
    assert {name: sorted(lab.texts(name)) for name in SAMPLE} == {name: sorted(texts) for name, texts in SAMPLE.items()}


def test_a_language_outside_the_list_is_a_bad_record_and_never_a_path(lab):
    lab.write("a.csv", "lang,text\nen,kept\n../../escape,lost\nru,\nru,тоже\n")
    lab.set(sources=[{"path": "a.csv", "language_field": "lang"}], languages=["en", "ru"])
    with pytest.raises(PipelineError, match=r"line 3: its language '../../escape' is not in `languages`"):
        lab.build()
    counts = lab.set(on_bad_record="skip").run().languages
    assert [(found["documents"], found["empty"], found["rejected"]) for found in counts.values()] == [
        (1, 0, 1),
        (1, 1, 0),
    ]
    assert not list(lab.root.parent.rglob("escape"))


def test_rejected_records_are_listed_by_their_line_in_the_file(lab, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 500)
    lines = [json.dumps({"text": text}) for text in prose(50)]
    lines[4] = lines[41] = "broken"
    lab.write("raw/en/a.jsonl", "\n".join(lines))
    lab.set(on_bad_record="skip", packing={"shuffle": False}).build()
    listed = [json.loads(line) for line in (lab.current() / "rejected.jsonl").read_text().splitlines()]
    assert [(entry["file"], entry["line"]) for entry in listed] == [("en/a.jsonl", 5), ("en/a.jsonl", 42)]
    assert [row["record"] for row in lab.table()] == [n for n in range(1, 51) if n not in (5, 42)]
    with pytest.raises(PipelineError, match="line 5: invalid JSON"):
        lab.set(on_bad_record="fail").build()


@pytest.mark.parametrize("on_bad_record", ["fail", "skip"])
@pytest.mark.parametrize("which", ["lab", "training_lab"])
def test_a_wrong_text_field_fails_and_lists_the_fields(request, which, on_bad_record):
    lab = request.getfixturevalue(which)
    lab.write("raw/en/a.jsonl", [{"id": 1, "body": "x"}] * 3)
    with pytest.raises(PipelineError, match="The fields are: 'id', 'body'"):
        lab.set(on_bad_record=on_bad_record).build()


def test_a_datasets_folder_keeps_its_splits_and_skips_map_s_leftovers(lab):
    splits = {"train": SAMPLE["en"], "test": SAMPLE["de"]}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_dict({"text": texts}) for name, texts in splits.items()})
    saved.save_to_disk(lab.root / "raw/en", num_shards={"train": 3, "test": 1})
    datasets.load_from_disk(lab.root / "raw/en").map(lambda row: {"text": row["text"] + "!"})
    lab.set(packing={"shuffle": False}).build()
    assert {name: lab.texts(split=name) for name in splits} == splits


def test_token_arrays_pass_through_and_are_checked(lab):
    lab.write("raw/en/c.jsonl", ["a"])
    np.save(lab.root / "raw/en/a.npy", np.array([0, 70, 71, 2], np.int16))
    np.savez_compressed(lab.root / "raw/en/b.npz", np.asfortranarray([[0, 5, 2], [0, 6, 2]]), np.array([], int))
    lab.set(packing={"shuffle": False, "add_bos": True}).build()
    assert lab.documents() == [[0, 70, 71, 2], [0, 5, 2], [0, 6, 2], [0, lab.tokenizer().token_to_id("a"), 2]]
    for wrong in (-1, 900, 2**32 + 5):
        np.save(lab.root / "raw/en/a.npy", np.array([0, wrong]))
        with pytest.raises(PipelineError, match=f"the id {wrong} is not in the vocabulary"):
            lab.build()
    with pytest.raises(PipelineError, match="a newly trained vocabulary would misread"):
        lab.set(tokenizer={"load": None}).build()


def test_a_file_with_no_records_is_reported(lab):
    lab.write("raw/en/a.jsonl", ["x"])
    lab.write("raw/en/b.csv", "")
    [note] = lab.build().notes
    assert note.startswith("1 file with no records") and "b.csv" in note


def test_a_name_that_is_not_utf8_and_a_locale_that_is_not_either(lab, monkeypatch):
    lab.write(os.fsdecode(b"raw/en/caf\xe9.jsonl"), ["Привет"])
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    lab.cli("run")
    assert (lab.texts(), lab.table()[0]["file"]) == (["Привет"], "en/caf\\xe9.jsonl")
    assert "\\u041f" in lab.cli("show").stdout
