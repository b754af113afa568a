import gzip
import json
import lzma

import lm_dataformat
import pytest

from tokenize_pipeline.corpus.streams import zstd
from tokenize_pipeline_tests.corpus.reading import read
from tokenize_pipeline_tests.corpus.test_readers import as_tar, as_zip
from tokenize_pipeline_tests.lab import SAMPLE, jsonl

TEXTS = SAMPLE["ru"][:3]
MEMBERS = {f"{n}.txt": text.encode() for n, text in enumerate(TEXTS)}


@pytest.mark.parametrize("writer", ["Archive", "DatArchive", "JSONArchive"])
def test_archives_of_the_real_package_read_back_the_same(lab, writer):
    folder = str(lab.root / "raw/en")
    archive = getattr(lm_dataformat, writer)(folder)
    for texts in (TEXTS, [["two", "paragraphs"]] if writer == "Archive" else ["more"]):
        for text in texts:
            archive.add_data(text)
        archive.commit()
    notes = lab.set(packing={"shuffle": False}).build().notes
    assert lab.texts() == list(lm_dataformat.Reader(folder).stream_data())
    assert len(lab.texts()) == 4
    assert any("current_chunk_incomplete" in note for note in notes) == (writer == "Archive")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("openwebtext.tar.xz", as_tar({"urlsf_subset00-1_data.xz": as_tar(MEMBERS, "w:xz")}, "w:xz")),
        ("urlsf_subset00-1_data.xz", lzma.compress(as_tar(MEMBERS))),
        ("a.zip", as_zip(MEMBERS)),
        ("a.txt", TEXTS[0].encode()),
        ("a.gz", gzip.compress(b"one\n\ntwo\nunfinished")),
        ("a.log.gz", gzip.compress(b"one\ntwo\n")),
        ("a.jsonl", b'"bare"\n' + jsonl(TEXTS)),
        ("a.json.zst", zstd.compress(json.dumps(TEXTS).encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_equals_the_real_reader(tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    assert read(tmp_path, name, content, format="lm_dataformat").texts == list(lm_dataformat.Reader(name).stream_data())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.jsonl.zst.tar",
            as_tar({"0.jsonl.zst": zstd.compress(jsonl(TEXTS[:1])), "1": zstd.compress(jsonl(TEXTS[1:]))}),
        ),
        ("a.tar.gz", as_tar(MEMBERS, "w:gz")),
        ("a.json.gz", gzip.compress(jsonl(TEXTS))),
        ("a.jsonl.gz", gzip.compress(jsonl(TEXTS))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_kinds_that_the_real_reader_gets_wrong(tmp_path, name, content):
    assert read(tmp_path, name, content, format="lm_dataformat").texts == TEXTS
