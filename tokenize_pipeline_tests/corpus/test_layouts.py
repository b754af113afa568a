"""With a written config: what a folder or an archive gives, and what never enters train."""

import json
import os

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.corpus.discover import discover
from tokenize_pipeline.corpus.files import Kind, ReadOptions
from tokenize_pipeline.store.digests import check_unchanged
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.commands.layouts import EN, HASH, HELD, KINDS, POINTER, SPARK, card, config, parquet
from tokenize_pipeline_tests.corpus.listed import documents_of
from tokenize_pipeline_tests.corpus.reading import read
from tokenize_pipeline_tests.corpus.test_readers import as_tar, as_zip
from tokenize_pipeline_tests.lab import jsonl

ONE = {"default/train": ["one"]}


def given(lab, files, *sources, **source):
    for name, content in files.items():
        lab.write(f"d/{name}", content)
    return documents_of(lab.set(sources=list(sources) or [{"path": "d"} | source]).config)


def notes(lab):
    return " ".join(discover(lab.config).notes)


@pytest.mark.parametrize(
    "side",
    [
        SPARK | {"_schema.json": jsonl(["no"])},
        {"LICENSE.txt": "no", "README.txt": "no", "md5sums.txt": "no", "dataset_infos.json": "{}"},
        {"attributes/x/a.jsonl": jsonl([{"id": 1}])},
        {"logs/executor.json": "{}", "logs/stats/0.json": "[]", "logs/stats.json": "[]"},
        {
            "README.md": card(config("default", train="documents/*"), config("b", train="b/*")),
            "b/a.jsonl": jsonl(["no"]),
        },
        {"index.json": '{"shards": []}', "shard.00000.mds": "no"},
    ],
    ids=["Spark", "licences", "Dolma", "datatrove", "a card", "MosaicML"],
)
def test_a_folder_gives_what_the_tool_that_wrote_it_would_read(lab, side):
    assert given(lab, {"documents/a.jsonl": ["one"]} | side) == ONE


def test_the_hub_s_cache_gives_the_snapshot_of_main(lab):
    files = {"refs/main": "new", "snapshots/old/a.jsonl": ["no"], f"blobs/{HASH}": ["one"], "snapshots/new/LICENSE": ""}
    for name, content in files.items():
        lab.write(f"d/{name}", content)
    (lab.root / "d/snapshots/new/a.jsonl").symlink_to(f"../../blobs/{HASH}")
    assert given(lab, {}) == ONE


def test_a_side_file_is_reported_and_is_read_if_the_path_spells_it(lab):
    assert given(lab, {"a/LICENSE.txt": "terms", "a/b.txt": "one"}, path="d/*/*.txt") == ONE
    assert "a/LICENSE.txt (a licence or documentation)" in notes(lab)
    assert given(lab, {}, path="d/*/LICENSE*") == {"default/train": ["terms"]}


@pytest.mark.parametrize(
    ("log", "data", "path", "format"),
    [
        ("t/_delta_log/0.json", "t/a.parquet", "d", "Delta"),
        ("t/_delta_log/0.json", "t/a.parquet", "d/t/*.parquet", "Delta"),
        ("t/_delta_log/0.json", "t/year=1/a.parquet", "d/t/year=1", "Delta"),
        ("t/.hoodie/0.commit", "t/a.parquet", "d/**/*.parquet", "Hudi"),
        ("t/metadata/v1.metadata.json", "t/data/a.parquet", "d/t", "Iceberg"),
        ("t/metadata/v1.metadata.json", "t/data/a.parquet", "d/t/data/*.parquet", "Iceberg"),
        ("t/metadata/v1.metadata.json", "t/data/a.parquet", "d/*/data/*.parquet", "Iceberg"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused_by_name(lab, log, data, path, format):
    with pytest.raises(PipelineError, match=f"{format} table"):
        given(lab, {log: "{}", data: parquet(["deleted"])}, path=path, exclude=["_delta_log"])
    assert given(lab, {"a.jsonl": ["one"]}, exclude=["t"]) == ONE


@pytest.mark.parametrize("pack", [as_tar, as_zip])
def test_an_archive_follows_the_rules_of_a_folder(lab, pack):
    members = dict.fromkeys(("README.txt", ".git/a.txt", "_temporary/a.txt", "a.png", "b", "old/a.txt"), b"no")
    members |= {"./x/a.txt": b"one", "x/valid.txt": b"held"}
    path = f"d/a.{pack.__name__[3:]}"
    lab.write(path, pack(members))
    assert given(lab, {}, exclude=["old"]) == ONE
    assert [note.partition(")")[0] for note in read(lab.root, path).notes] == [
        "3 members not read (README.txt, .git/a.txt, _temporary/a.txt",
        "2 members not read (a.png, b",
        "1 member not read (x/valid.txt",
    ]
    held_out = {"path": path, "members": "valid*", "split": "validation"}
    assert given(lab, {}, {"path": path, "exclude": "old"}, held_out) == ONE | {"default/validation": ["held"]}
    assert given(lab, {}, members="x", split="train") == {"default/train": ["held", "one"]}


def test_an_archive_with_nothing_to_read_says_what_would_read_it(lab):
    with pytest.raises(PipelineError, match=r"AA/wiki_00.*set `format`"):
        given(lab, KINDS["JSON Lines with no suffix in an archive"][0])
    assert given(lab, {}, format="jsonl") == {"default/train": sorted(EN)}


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.parquet", "a.json.gz", "a.zip", "a.npy"])
@pytest.mark.parametrize("pointer", [POINTER, b"/annex/objects/SHA256E-s9--ab.txt\n"], ids=["LFS", "annex"])
def test_a_pointer_is_refused_even_when_skipping(lab, name, pointer):
    with pytest.raises(PipelineError, match=f"{name}: it is a (Git LFS|git-annex) pointer"):
        given(lab.set(on_bad_record="skip"), {name: pointer})


def test_a_pointer_is_refused_before_any_cache_is_asked_and_in_an_archive(lab):
    lab.write("raw/en/a.txt", POINTER)
    assert "git lfs pull" in discover(lab.config).errors["en"]
    with pytest.raises(PipelineError, match=r"member 'a\.txt': it is a Git LFS pointer"):
        read(lab.root, "a.tar", as_tar({"a.txt": POINTER}), skip=True)


@pytest.mark.parametrize(
    ("sources", "name", "split"),
    [
        ([{"path": "d"}], "c4-validation.0.jsonl", "validation"),
        ([{"path": "d"}], "Testing/a.jsonl", "test"),
        ([{"path": "d"}], "train/holdout_0.jsonl", "validation"),
        ([{"path": "d"}], "latest_contest_devices.jsonl", "train"),
        ([{"path": "d", "split": "train"}], "test.jsonl", "train"),
        ([{"path": "d/{split}"}], "train/test.jsonl", "train"),
        ([{"path": "d/{split}*"}], "c4-train.00000-of-01024.jsonl", "train"),
        ([{"path": "d/{split}*"}], "c4-validation.00000-of-00008.jsonl", "validation"),
        ([{"path": "d/dev.jsonl"}], "dev.jsonl", "dev"),
        ([{"path": "d/test"}], "test/a.jsonl", "test"),
        ([{"path": "d/test_run"}], "test_run/a.jsonl", "train"),
        ([{"path": "d/eval_data"}, {"path": "d/train/x"}], "eval_data/a.jsonl", "eval"),
        ([{"path": "d/test/x"}, {"path": "d/train/x"}], "test/x/a.jsonl", "test"),
    ],
)
def test_a_file_named_as_held_out_is_not_in_train_unless_the_source_says_so(lab, sources, name, split):
    others = {"train/x/a.jsonl": ["other"]} if len(sources) > 1 else {}
    found = given(lab, {name: HELD} | others, *sources)
    assert [place for place, texts in found.items() if HELD[0] in texts] == [f"default/{split}"]


def test_links_and_pipes(lab):
    lab.write("d/2024/a.jsonl", ["one"])
    (lab.root / "d/latest").symlink_to("2024")
    (lab.root / "d/self").symlink_to("self")
    os.mkfifo(lab.root / "d/pipe.jsonl")
    assert given(lab, {}, exclude=["self"]) == ONE
    assert "latest/a.jsonl (a second path, by a link" in notes(lab)
    assert "pipe.jsonl (a pipe" in notes(lab)
    with pytest.raises(PipelineError, match="self is a link to something that is not there"):
        given(lab, {})


def test_a_file_is_unchanged_although_another_machine_gives_it_another_inode(lab):
    place = Location(str(lab.write("a.txt", "one")))
    size, modified, changed, inode = place.stat().stamp.split()
    check_unchanged(place, place.stat()._replace(stamp=f"{size} {modified} {changed} {inode}1"), None)
    with pytest.raises(PipelineError, match="changed while"):
        check_unchanged(place, place.stat()._replace(stamp=f"{size} {modified} {changed}1 {inode}"), None)


@pytest.mark.parametrize(("others", "advised"), [([], False), ([{"text": "x"}], True)])
def test_skipping_is_advised_only_where_it_would_leave_something(lab, others, advised):
    with pytest.raises(PipelineError, match="Set `text_field`") as error:
        given(lab, {"a.jsonl": [{"body": "x"}, {"body": "y"}, *others]})
    assert ("on_bad_record" in str(error.value)) == advised


def test_a_name_is_only_a_label(lab):
    lab.write("raw/en/a.jsonl", ["one"])
    lab.build()
    assert lab.config.source_names == ["0"]
    assert lab.set(sources=[{"name": "web", "path": "raw/{language}"}]).build().work["languages_packed"] == 0
    with pytest.raises(PipelineError, match="two sources with the name '1'"):
        lab.set(sources=[{"name": 1, "path": "raw"}, {"path": "raw"}]).build()


def test_the_key_of_unchanged_settings_is_that_of_the_first_release():
    assert ReadOptions(Kind("jsonl", "gzip")).key == "73fedf190f427623d70e2283e145c030"
    assert ReadOptions(Kind("text", None), separator="%").key != ReadOptions(Kind("text", None)).key


RECORDS = [{"text": "a"}, {"text": "b"}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("value", "options", "texts"),
    [
        ({"id": 1, "tags": ["x"], "text": "a"}, {}, ["a"]),
        ({"doc": {"body": "a"}, "meta": {}}, {"text_field": "doc.body"}, ["a"]),
        (
            {"n": 12, "x": {"data": [1]}, "y": "é" * 9000, "data": RECORDS, "z": [{}]},
            {"records_field": "data"},
            ["a", "b"],
        ),
        ({"a": {"n": None, "b": RECORDS, "c": 1}, "d": 2}, {"records_field": "a.b"}, ["a", "b"]),
        ({"id": [1, 2], "text": ["a", "b"]}, {"records_field": "text"}, ["a", "b"]),
        ({"text": ["a", "b"]}, {"records_field": "."}, ["a\n\nb"]),
        ({"text": "post", "replies": RECORDS}, {"records_field": "."}, ["post"]),
    ],
)
def test_one_json_object(tmp_path, monkeypatch, value, options, texts, indent):
    monkeypatch.setattr("tokenize_pipeline.corpus.streams.CHUNK_BYTES", 7)
    assert read(tmp_path, "a.json", json.dumps(value, indent=indent, ensure_ascii=False), **options).texts == texts


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ({"type": "x", "instances": RECORDS}, {}, "`records_field` to the key of the records: 'instances'"),
        ({"text": "about", "data": RECORDS}, {}, "key of the records: 'data'"),
        ({"id": [1, 2], "text": ["a", "b"]}, {}, "key of the records: 'text'"),
        ({"data": RECORDS * 900}, {"max_document_size": 5000}, "key of the records: 'data'"),
        ({"rows": [{"body": "a"}]}, {}, "fields are: 'rows'.*`records_field` to rows"),
        ({"text": {"0": "a", "1": "b"}}, {}, 'orient="records"'),
        ({"one": {"text": "a"}, "two": {"text": "b"}}, {}, "keyed by column or by id"),
        ({"data": RECORDS}, {"records_field": "rows"}, "fields are: 'data'. Set `records_field`"),
        ({"data": "a"}, {"records_field": "data"}, "holds no list"),
        (RECORDS, {"records_field": "data"}, "holds no JSON object"),
    ],
)
def test_any_other_json_is_refused_by_its_shape(tmp_path, value, options, message, indent):
    with pytest.raises(PipelineError, match=message):
        read(tmp_path, "a.json", json.dumps(value, indent=indent), skip=True, **options)


def test_one_object_that_lacks_the_field_is_a_bad_record(tmp_path):
    [(_, reason)] = read(tmp_path, "a.json", json.dumps({"tags": ["x"], "body": EN[0]}), skip=True).rejected
    assert "Set `text_field`" in reason


def test_json_that_is_cut_off_or_goes_on_is_refused(tmp_path):
    content = json.dumps({"n": 10, "data": RECORDS, "more": 1})
    for damaged in [*(content[:size] for size in range(1, len(content))), f"{content}\n{content}"]:
        with pytest.raises(PipelineError):
            read(tmp_path, "a.json", damaged, skip=True, records_field="data")
    with pytest.raises(PipelineError, match=r"line 3, column 1\)\. Mend it"):
        read(tmp_path, "a.json", '{\n "text": "a"\n"n": 1}')
    with pytest.raises(PipelineError, match="jq -c"):
        read(tmp_path, "a.json", json.dumps(RECORDS[0], indent=2) * 2, skip=True)
