"""`where` and `keep_fields`, from input files to the published table."""

import csv
import io
import json
import shutil
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tokenize_pipeline import RunFailed, status
from tokenize_pipeline.corpus import files
from tokenize_pipeline.filters import field_files
from tokenize_pipeline.sharding import job
from tokenize_pipeline_tests.lab import Lab, jsonl, prose

RECORDS = [
    {"text": text, "id": f"doc-{n}", "score": n % 5, "meta": {"site": f"s{n % 3}", "stars": n / 2}}
    for n, text in enumerate(prose(30))
]


def as_csv(records):
    rows = [[r["text"], r["id"], r["score"], r["meta"]["site"], r["meta"]["stars"]] for r in records]
    csv.writer(text := io.StringIO()).writerows([["text", "id", "score", "meta.site", "meta.stars"], *rows])
    return text.getvalue().encode()


def as_parquet(records):
    table = records if isinstance(records, pa.Table) else pa.Table.from_pylist(records)
    pq.write_table(table, sink := io.BytesIO(), row_group_size=7)
    return sink.getvalue()


def as_arrow(records):
    table = pa.Table.from_pylist(records)
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 7)
    return sink.getvalue()


def as_zip(records):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", jsonl(records[:10]))
        archive.writestr("b.csv", as_csv(records[10:20]))
        archive.writestr("c.parquet", as_parquet(records[20:]))
    return sink.getvalue()


WRITERS = {"jsonl": jsonl, "json": json.dumps, "csv": as_csv, "parquet": as_parquet, "arrow": as_arrow, "zip": as_zip}


def source(lab, **settings):
    return lab.set(sources=[{"path": "raw/{language}", **settings}])


def column(lab, name, split="train"):
    return sorted(row[name] for row in lab.table(split=split))


def cached(lab, kind):
    return {file for file in (lab.root / ".tokenize" / kind).rglob("*") if file.is_file()}


@pytest.fixture
def web(empty_lab):
    empty_lab.write("raw/en/a.jsonl", RECORDS)
    return empty_lab


@pytest.fixture
def empty_lab(tmp_path):
    return Lab(tmp_path).set(tokenizer={"train": {"vocab_size": 300}})


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_reader_gives_the_same_documents_and_typed_columns(empty_lab, suffix):
    lab = source(empty_lab, keep_fields=["id", "score", "meta.stars"], where="score >= 3 AND meta.site <> 's0'")
    lab.write(f"raw/en/a.{suffix}", WRITERS[suffix](RECORDS))
    result = lab.build()
    wanted = {r["text"]: r for r in RECORDS if r["score"] >= 3 and r["meta"]["site"] != "s0"}
    assert sorted(lab.texts()) == sorted(wanted)
    for text, row in zip(lab.texts(), lab.table(), strict=True):
        record = wanted[text]
        assert (row["id"], row["score"], row["meta.stars"]) == (record["id"], record["score"], record["meta"]["stars"])
    schema = pq.read_schema(lab.current() / "train/documents.parquet")
    assert schema.names == ["file", "record", "length", "id", "score", "meta.stars"]
    assert schema.types[3:] == [pa.string(), pa.int64(), pa.float64()]
    assert result.languages["en"]["filtered"] == 30 - len(wanted)


def test_a_wet_file_has_its_headers_as_fields(empty_lab):
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://{}\r\nContent-Length: 5\r\n\r\n{}\r\n\r\n"
    empty_lab.write("raw/en/a.wet", head.format("a.org", "hello") + head.format("b.com", "world"))
    source(empty_lab, keep_fields="WARC-Target-URI", where="\"WARC-Target-URI\" LIKE '%.org'").build()
    assert (empty_lab.texts(), column(empty_lab, "WARC-Target-URI")) == (["hello"], ["http://a.org"])


def test_fields_stay_with_their_documents_across_ranges_chunks_buckets_and_languages(empty_lab, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 8000)
    monkeypatch.setattr(field_files, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(job, "BUCKET_COST", 3000)
    records = [{"text": text * (n % 7 > 0), "n": n, "lang": ["en", "de"][n % 2]} for n, text in enumerate(prose(150))]
    lines = jsonl(records).splitlines(keepends=True)
    empty_lab.write("a.jsonl", b"".join([*lines[:60], b"{broken\n", *lines[60:]]))
    settings = {"path": "a.jsonl", "language_field": "lang", "keep_fields": "n", "where": "n % 3 > 0"}
    empty_lab.set(sources=[settings | {"segments": "line"}], languages=["en", "de"], on_bad_record="skip").build()
    for language in ("en", "de"):
        found = dict(zip((row["n"] for row in empty_lab.table(language)), empty_lab.texts(language), strict=True))
        assert found == {r["n"]: r["text"] for r in records if r["lang"] == language and r["text"] and r["n"] % 3}
    empty_lab.set(packing={"strategy": "sentences"}).build()
    assert {row["record"] - row["n"] - (row["n"] >= 60) for row in empty_lab.table()} == {1}


def test_a_changed_filter_tokenizes_nothing_and_keeps_the_vocabulary(web):
    first = web.build().languages["en"]["version"]
    vocabulary = web.tokenizer().to_str()
    found = status(source(web, where="score >= 3").config)
    assert found["languages"]["en"]["stale"] == {"packed_shards": 'sources[0].where: null -> "score >= 3"'}
    assert "sources[0]: `where` 'score >= 3' keeps 12 of its 30 records (40.0%)." in found["notes"]
    for settings, documents in [({"where": "score >= 3"}, 12), ({"where": "score = 4", "keep_fields": "id"}, 6)]:
        result = source(web, **settings).build()
        assert result.work == {"files_tokenized": 0, "tokenizers_trained": 0, "languages_packed": 1}
        assert (len(web.table()), result.languages["en"]["filtered"]) == (documents, 30 - documents)
    assert status(web.config)["up_to_date"] and not status(web.config)["notes"]
    filtered = web.published_bytes()
    assert source(web).build().languages["en"]["version"] == first
    for name in ("out", ".tokenize"):
        shutil.rmtree(web.root / name)
    source(web, **settings).build()
    assert (web.tokenizer().to_str(), web.published_bytes()) == (vocabulary, filtered)


def test_a_filter_on_one_source_leaves_the_other_languages_alone(web):
    web.write("raw/de/a.jsonl", prose(5, 1))
    english, german = ({"path": f"raw/{name}", "language": name} for name in ("en", "de"))
    web.set(sources=[english, german]).build()
    assert web.set(sources=[english | {"where": "score > 1"}, german]).build().languages["de"]["built"] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": "scor > 1"}, "no record has the field 'scor'. The fields are: 'text', 'id', 'score'"),
        ({"keep_fields": "meta.url"}, "no record has the field 'meta.url'.*'meta.site'"),
        ({"where": "id > 3"}, r"a.jsonl: `where` 'id > 3' cannot be evaluated.*id is string.*TRY_CAST"),
        ({"where": "score = 'high'"}, "cannot be evaluated.*score is int64"),
        ({"where": "score"}, "gives BIGINT, not true or false"),
        ({"where": "score >"}, "is not valid SQL"),
        ({"where": "random() < 0.5"}, r"uses random\(\)"),
    ],
)
def test_a_wrong_filter_is_refused_before_any_work(web, settings, message):
    assert status(source(web, **settings).config)["languages"]["en"]["error"]
    with pytest.raises(RunFailed, match=message):
        web.build()
    assert not cached(web, "parts") | cached(web, "samples") | cached(web, "tokenizers")


def test_a_filter_that_leaves_nothing_publishes_nothing(web):
    version = web.build().languages["en"]["version"]
    with pytest.raises(RunFailed, match="en: No document is left, because `where` is false or null for 30"):
        source(web, where="score > 9").build()
    assert web.manifest()["version"] == version


def test_types_are_widened_over_all_files_and_a_missing_field_is_null(empty_lab):
    empty_lab.write("raw/en/a.jsonl", [{"text": "a", "n": 1, "zip": 7, "tags": ["x"], "source": "cc", "any": True}])
    empty_lab.write("raw/en/b.jsonl", [{"text": "b", "n": 2.5, "tags": [], "any": {}}, {"text": "c", "any": 2**63}])
    empty_lab.write("raw/en/c.csv", "text,n,zip\nd,,01234\ne,3,99\n")
    result = (
        source(empty_lab, keep_fields=["n", "zip", "tags", "source", "any"]).set(packing={"shuffle": False}).build()
    )
    assert [list(row.values())[3:] for row in empty_lab.table()] == [
        [1.0, "7", ["x"], "cc", "true"],
        [2.5, None, [], None, "{}"],
        [None, None, None, None, str(2**63)],
        [None, "01234", None, None, None],
        [3.0, "99", None, None, None],
    ]
    assert "field.source" in empty_lab.table()[0]
    assert any("'zip'" in note and "b.jsonl" in note for note in result.notes)
    source(empty_lab, where="n > 1").build()
    assert empty_lab.texts() == ["b", "e"]


def test_a_filtered_held_out_record_is_published_nowhere(web):
    web.write("eval/a.jsonl", RECORDS[:4])
    held_out = {"path": "eval", "language": "en", "split": "test", "where": "score < 2", "keep_fields": "id"}
    counts = web.set(sources=[{"path": "raw/{language}"}, held_out]).build().languages["en"]
    assert column(web, "id", "test") == ["doc-0", "doc-1"]
    assert (len(web.table()), counts["filtered"], counts["held_out_copies"]) == (26, 2, 4)
    assert {row["id"] for row in web.table()} == {None}


def test_a_filtered_copy_does_not_take_the_place_of_a_kept_one(empty_lab):
    empty_lab.write("raw/en/a.jsonl", [{"text": "same", "score": score} for score in (1, 4, 5)])
    source(empty_lab, where="score > 3", keep_fields="score").set(packing={"deduplicate": True}).build()
    assert column(empty_lab, "score") == [4]


def test_append_repacks_only_the_batches_that_a_filter_or_a_type_changes(web):
    def inodes():
        return [file.stat().st_ino for file in sorted((web.current() / "train/huggingface").glob("*.arrow"))]

    source(web, where="score < 9", keep_fields="score").set(packing={"append": True}).build()
    web.write("raw/en/b.jsonl", [{"text": "six", "score": 6}, {"text": "eight", "score": 8}])
    web.build()
    before = inodes()
    source(web, where="score < 7", keep_fields="score").build()
    assert inodes()[0] == before[0] and inodes()[1] != before[1] and column(web, "score")[-2:] == [4, 6]
    web.write("raw/en/c.jsonl", [{"text": "half", "score": 0.5}])
    web.build()
    assert 0.5 in column(web, "score") and len(web.table()) == 32


def test_gc_takes_a_removed_documents_fields_and_leaves_those_in_use(web):
    web.write("raw/en/b.jsonl", [{"text": "private", "id": "ask-to-be-forgotten", "score": 4}])
    source(web, where="score > 1", keep_fields="id").build()
    assert not web.gc().cache and len(cached(web, "fields")) == len(cached(web, "masks")) == 2
    (web.root / "raw/en/b.jsonl").unlink()
    web.build()
    web.gc(old_versions=True)
    assert len(cached(web, "fields")) == len(cached(web, "masks")) == 1
    assert not [file for file in web.root.rglob("*") if file.is_file() and b"forgotten" in file.read_bytes()]
    source(web).build()
    web.gc()
    assert not cached(web, "fields") | cached(web, "masks")


@pytest.mark.parametrize("kind", ["fields", "masks"])
def test_damaged_fields_and_masks_are_built_again(web, kind):
    source(web, where="score > 1", keep_fields="id").build()
    before, [file] = web.published_bytes(), cached(web, kind)
    file.write_bytes(b"\1" + file.read_bytes()[1:])
    web.build(force=["packed_shards"])
    assert web.published_bytes() == before


def test_the_cell_that_makes_text_of_a_column_of_numbers_is_named(lab):
    lab.write("raw/en/a.csv", "score,text\n3.5,one\nN/A,two\n")
    lab.set(sources=[{"path": "raw/{language}", "where": "score >= 3"}])
    with pytest.raises(RunFailed, match=r"a\.csv.* score is string \(it holds 'N/A'\).*TRY_CAST"):
        lab.build()
    lab.set(sources=[{"path": "raw/{language}", "where": "TRY_CAST(score AS DOUBLE) >= 3"}]).build()
    assert lab.texts() == ["one"]
