import bz2
import csv
import gzip
import io
import itertools
import json
import lzma
import random
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from warcio.warcwriter import WARCWriter

from tokenize_pipeline import PipelineError
from tokenize_pipeline.corpus import files, streams
from tokenize_pipeline.corpus.streams import zstd
from tokenize_pipeline_tests.conftest import need_program
from tokenize_pipeline_tests.corpus.reading import read
from tokenize_pipeline_tests.lab import jsonl, prose

TEXTS = ["null", "NA", "nan", "007", " ", 'a "b", c;\td', "two\nlines", "Ünï 日本 \u2028\x0c\x85 😀", "[1]"]
COMPRESSORS = {"gz": gzip.compress, "zst": zstd.compress, "bz2": bz2.compress, "xz": lzma.compress}


def table(texts):
    return pa.table({"id": range(len(texts)), "text": pa.array(texts, pa.string())})


def as_csv(texts, **dialect):
    return pd.DataFrame({"id": range(len(texts)), "text": texts}).to_csv(index=False, **dialect).encode()


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def as_arrow(data, opener):
    def write(buffer):
        with opener(buffer, data.schema) as writer:
            writer.write_table(data, 4)

    return written(write)


def as_tar(members, mode="w"):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode=mode) as archive:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size, info.type = len(content), tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
                archive.addfile(info, io.BytesIO(content))

    return written(write)


def as_zip(members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    return written(write)


def as_wet(texts):
    def write(buffer):
        writer = WARCWriter(buffer, gzip=False)
        writer.write_record(writer.create_warcinfo_record("a.wet", {"software": "none"}))
        for n, text in enumerate(texts):
            content, headers = (text or "").encode(), {"WARC-Identified-Content-Language": "eng"}
            writer.write_record(
                writer.create_warc_record(
                    f"https://example.org/{n}", "conversion", io.BytesIO(content), len(content), "text/plain", headers
                )
            )

    return written(write)


def one_each(texts):
    return {"folder/": b""} | {f"folder/{n}-{'long' * 30}.txt": (text or "").encode() for n, text in enumerate(texts)}


WRITERS = {
    "a.jsonl": lambda texts: jsonl([{"text": text} for text in texts]),
    "a.NDJSON": lambda texts: b"\n".join(json.dumps({"text": text}).encode() for text in texts),
    "array.json": lambda texts: json.dumps([{"text": text, "n": [{"a": 1}]} for text in texts], indent=2).encode(),
    "lines.json": lambda texts: jsonl([{"text": text} for text in texts]),
    "a.csv": as_csv,
    "a.tsv": lambda texts: as_csv(texts, sep="\t"),
    "a.parquet": lambda texts: written(lambda buffer: pq.write_table(table(texts), buffer, row_group_size=4)),
    "stream.arrow": lambda texts: as_arrow(table(texts), pa.ipc.new_stream),
    "file.arrow": lambda texts: as_arrow(table(texts), pa.ipc.new_file),
    "a.warc.wet": as_wet,
    "a.tar": lambda texts: as_tar(one_each(texts)),
    "a.zip": lambda texts: as_zip(one_each(texts)),
}


@pytest.mark.parametrize("compression", ["", *COMPRESSORS])
@pytest.mark.parametrize("name", WRITERS)
def test_texts_survive_as_written_and_empty_ones_are_counted(tmp_path, name, compression):
    content = WRITERS[name]([*TEXTS, "", None])
    found = read(tmp_path, f"{name}.{compression}".rstrip("."), COMPRESSORS.get(compression, bytes)(content))
    assert (found.texts, found.empty) == (TEXTS, 2)


@pytest.mark.parametrize("chunk_bytes", [7, 300, 5000])
@pytest.mark.parametrize("name", WRITERS)
def test_chunk_and_part_edges_change_nothing(tmp_path, monkeypatch, name, chunk_bytes):
    texts = (TEXTS + prose(30)) * 30
    whole = read(tmp_path, name, WRITERS[name](texts))
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(files, "PART_BYTES", 3001)
    assert read(tmp_path, name) == whole
    assert whole.texts == texts


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_joined_members_are_read_to_the_end_and_a_cut_is_an_error(tmp_path, compression):
    data, pack, name = jsonl(["one", "two"]), COMPRESSORS[compression], f"a.jsonl.{compression}"
    for middle in (len(data) // 2, 5):
        first, second = pack(data[:middle]), pack(data[middle:])
        assert read(tmp_path, name, first + second + b"\0" * 8).texts == ["one", "two"]
    for size in set(range(len(first + second))) - {len(first)}:
        with pytest.raises(PipelineError, match=r"cut off|damaged"):
            read(tmp_path, name, (first + second)[:size], skip=True)
    with pytest.raises(PipelineError, match="damaged"):
        read(tmp_path, name, first + b"X" + second[1:], skip=True)


@pytest.mark.parametrize("flags", [2, 8 | 16, 2 | 4 | 8 | 16])
def test_a_read_may_end_anywhere_in_a_gzip_header(flags):
    header = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6) + b"\2\0ab" * bool(flags & 4)
    header += b"name\0" * bool(flags & 8) + b"comment\0" * bool(flags & 16)
    header += zlib.crc32(header).to_bytes(4, "little")[:2] * bool(flags & 2)
    content = gzip.compress(b"one") + header + gzip.compress(b"two")[10:]
    assert gzip.decompress(content) == b"onetwo"
    for cut in range(1, len(content)):
        assert b"".join(streams.decompress(iter([content[:cut], content[cut:]]), "gzip")) == b"onetwo"


def test_a_long_zstd_window_opens(tmp_path):
    packed = subprocess.run([need_program("zstd"), "--long=31"], input=jsonl(["far"]), capture_output=True).stdout
    with pytest.raises(zstd.ZstdError, match="memory"):
        zstd.decompress(packed)
    assert read(tmp_path, "a.jsonl.zst", packed).texts == ["far"]


@pytest.mark.parametrize("name", ["array.json", "a.parquet", "stream.arrow", "a.tar", "a.zip"])
def test_a_cut_off_container_is_an_error(tmp_path, name):
    content = WRITERS[name](TEXTS)
    end = len(content.rstrip(b"\0")) if name == "a.tar" else len(content)
    for size in [*range(8, end, 8 if end < 3000 else 256), end - 1]:
        with pytest.raises(PipelineError):
            read(tmp_path, name, content[:size], skip=True)


CLEAN = ["First, with a comma", 'Say "é"\nand go on']
SAVED_AGAIN = {
    "byte-order mark": b"\xef\xbb\xbf" + as_csv(CLEAN),
    "CRLF": as_csv(CLEAN).replace(b"\n", b"\r\n"),
    "CR": as_csv(CLEAN).replace(b"\n", b"\r"),
    "CR, and LF in the cells": as_csv(CLEAN, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "semicolons": as_csv(CLEAN, sep=";"),
    "all quoted": as_csv(CLEAN, quoting=csv.QUOTE_ALL),
    "header in capitals": as_csv(CLEAN).replace(b"id,text", b"ID, Text "),
    "blank rows": as_csv(CLEAN).replace(b"\n1,", b"\n\n,\n  \n1,") + b",\n\n",
    "title": b"Our corpus\nExported on Monday,\n\n" + as_csv(CLEAN),
    "Excel's hint": b"sep=;\n" + as_csv(CLEAN, sep=";"),
    "empty columns": as_csv(CLEAN, lineterminator="\r\n").replace(b"\r\n", b",,\n"),
    "no last line end": as_csv(CLEAN).rstrip(),
    "space after the comma": as_csv(CLEAN).replace(b',"', b', "'),
}


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_a_csv_as_people_save_it(tmp_path, how):
    assert read(tmp_path, "a.csv", SAVED_AGAIN[how])[::2][:2] == (CLEAN, 0)


def test_a_huge_cell(tmp_path):
    texts = ['line "x"\n' * 500_000, "after"]
    assert read(tmp_path, "a.csv", as_csv(texts))[:2] == (texts, [2, 500_003])


@given(
    st.lists(st.lists(st.text('ab,;"\t\n é', max_size=6), min_size=3, max_size=3), max_size=6), st.sampled_from(",;\t")
)
def test_csv_reads_what_the_csv_module_writes(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["a", "text", "b"], *[[a + "x", b, c] for a, b, c in rows]])
    assert read(tmp_path_factory.getbasetemp(), "a.csv", text.getvalue()).texts == [row[1] for row in rows if row[1]]


@pytest.mark.parametrize(
    ("name", "content", "options", "texts", "records"),
    [
        ("a.txt", "\ufeffa\r\n\r\nb\r\n", {}, ["a\n\nb\n"], [1]),
        ("a.txt", "a\u2028b\x0cc\rd\r\n\ne", {"documents": "line"}, ["a\u2028b\x0cc\rd", "e"], [1, 3]),
        ("a.txt", "\n\na\r\nb\r\n \r\n\r\nc", {"documents": "paragraph"}, ["a\nb", "c"], [3, 7]),
        ("a.txt", "é\nб".encode("utf-16"), {"documents": "line", "encoding": "utf-16"}, ["é", "б"], [1, 2]),
        ("a.csv", "text\né\n".encode("cp1252"), {"encoding": "cp1252"}, ["é"], [2]),
        ("a.csv", 'text\nnull\nNA\nnan\n007\n""\n', {}, ["null", "NA", "nan", "007"], [2, 3, 4, 5]),
        ("a.csv", 'n, text\n1, a\n2, "b, c"\n', {}, ["a", "b, c"], [2, 3]),
        ("a.csv", "n,text\n1, a\n", {}, [" a"], [2]),
        ("a.tsv", 'text\tn\n"Hi," she said\t1\n', {"quotes": False}, ['"Hi," she said'], [2]),
        ("a.jsonl", '\ufeff{"text": "a"}\r\n\r\n\ufeff{"text": "b", "x": NaN}', {}, ["a", "b"], [1, 3]),
        ("a.jsonl", '"bare"\n{"text": ["p", "q"]}\n', {}, ["bare", "p\n\nq"], [1, 2]),
        ("a.jsonl", '{"a": {"b": "in"}}\n{"a.b": "flat"}\n{"a": null}', {"text_field": "a.b"}, ["in", "flat"], [1, 2]),
        ("a.json", ' ["a", "b"] ', {}, ["a", "b"], [1, 2]),
        ("a.txt", "a\rb\r", {"documents": "line"}, ["a", "b"], [1, 2]),
        ("a.jsonl", '"a"\r"b"', {}, ["a", "b"], [1, 2]),
        ("a.csv", "text\na\rb\nc\n", {}, ["a\rb", "c"], [2, 3]),
        ("a.csv", 'n,text\n1, "Hi" she said\n', {}, [' "Hi" she said'], [2]),
        ("a.txt", "a\n\nb\r\n<s>\r\n<s>\n\nc <s>\n <s> \n\n", {"separator": "<s>"}, ["a\n\nb", "c <s>"], [1, 6]),
        ("a.txt", "%\na\n%%\n%\nb\n%\n  \n", {"separator": "%"}, ["a\n%%", "b"], [2, 5]),
        ("a.json", "[ ]", {}, [], []),
        ("a.log", '{"text": "a"}', {"format": "jsonl"}, ["a"], [1]),
    ],
)
def test_documents_and_their_records(tmp_path, name, content, options, texts, records):
    assert read(tmp_path, name, content, **options)[:2] == (texts, records)


@given(st.lists(st.sampled_from(["a", "b c", "", "END", "xEND"]), max_size=12), st.integers(1, 9))
def test_separators_across_blocks(tmp_path_factory, lines, chunk_bytes):
    lines = ["x" * 4090, *lines]
    groups = [list(group) for is_end, group in itertools.groupby(lines, "END".__eq__) if not is_end]
    expected = [text for group in groups if (text := "\n".join(group).strip("\n"))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "CHUNK_BYTES", chunk_bytes)
        assert read(tmp_path_factory.getbasetemp(), "a.txt", "\n".join(lines), separator="END").texts == expected


def test_a_wet_file_that_is_cut_off_or_holds_pages_is_refused(tmp_path):
    content = as_wet(["one", "the last"])
    for size in range(content.rindex(b"WARC/1") + 1, len(content) - 4, 3):
        with pytest.raises(PipelineError, match="cut off"):
            read(tmp_path, "a.wet", content[:size], skip=True)
    with pytest.raises(PipelineError, match="not as long as its header says"):
        read(tmp_path, "a.wet", content.replace(b"Length: 8", b"Length: 4"), skip=True)
    with pytest.raises(PipelineError, match="crawled pages"):
        read(tmp_path, "a.wet", content.replace(b"conversion", b"response"), skip=True)


@given(st.text("ab \n", max_size=40), st.integers(1, 9))
def test_paragraphs_across_blocks(tmp_path_factory, text, chunk_bytes):
    text = "x" * 4090 + text  # Past the first read, which is always longer.
    expected, starts, previous = [], [], ""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and previous.strip():
            expected[-1] += "\n" + line
        elif line.strip():
            expected, starts = [*expected, line], [*starts, number]
        previous = line
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "CHUNK_BYTES", chunk_bytes)
        assert read(tmp_path_factory.getbasetemp(), "a.txt", text, documents="paragraph")[:2] == (expected, starts)


def test_nested_and_listed_columns(tmp_path):
    data = pa.table({"doc": [{"body": "in"}, None], "parts": [["p", "q"], []]})
    pq.write_table(data, tmp_path / "a.parquet")
    assert read(tmp_path, "a.parquet", text_field="doc.body")[::2][:2] == (["in"], 1)
    assert read(tmp_path, "a.parquet", text_field="parts").texts == ["p\n\nq"]


BAD_SECOND = [
    ("a.jsonl", b'"one"\n{"text": "\xff"}\n"three"\n', 2, "not valid utf-8.*`encoding`"),
    ("a.jsonl", b'"one"\n{"text": "cut\n"three"\n', 2, "invalid JSON"),
    ("a.jsonl", b'"one"\n{"text": 7}\n"three"\n', 2, "not a string"),
    ("a.jsonl", b'"one"\n{"text": "\\ud800"}\n"three"\n', 2, "not valid"),
    ("a.jsonl", b'"one"\n{"body": "x", "meta": {"n": 1}}\n"three"\n', 2, "fields are: 'body', 'meta', 'meta.n'"),
    ("a.jsonl", b'"one"\n' + b"[" * 100_000 + b'\n"three"\n', 2, "nests too deeply"),
    ("a.jsonl", b'"one"\n"' + b"x" * 300_000 + b'"\n"three"\n', 2, "larger than 200.0 kB"),
    ("a.json", b'["one", "\xff", "three"]', 2, "not valid utf-8"),
    ("a.csv", b"n,text\n1,one\n2,t\xffo\n3,three\n", 3, "not valid utf-8"),
    ("a.csv", b"n,text\n1,one\n2,t,w,o\n3,three\n", 3, "4 cells, but the header has 2"),
    ("a.csv", b"n,text\n1,one\ntwo\n3,three\n", 3, "1 cell,"),
    ("a.csv", b'n,text\n1,one\n2,"two\n3,three\n', 3, "never closed"),
    ("a.csv", b'n,text\n1,one\n2,"two\n3,"three"\n', 3, "after a closing quote"),
    ("a.zip", as_zip({"1.txt": b"one", "2.txt": b"\x89PNG", "3.txt": b"three"}), 2, "member '2.txt'"),
]


@pytest.mark.parametrize(("name", "content", "line", "reason"), BAD_SECOND, ids=lambda value: str(value)[:20])
def test_a_bad_record_stops_the_run_or_is_listed(tmp_path, name, content, line, reason):
    with pytest.raises(PipelineError, match=rf"{name}, (line|record) {line}: .*{reason}"):
        read(tmp_path, name, content, max_document_size=200_000)
    found = read(tmp_path, name, skip=True, max_document_size=200_000)
    assert (found.texts, [record for record, _ in found.rejected]) == (["one", "three"], [line])


def test_a_line_number_in_a_later_part_is_the_file_s(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 100)
    for line in range(1, 40, 3):
        with pytest.raises(PipelineError, match=f"line {line}:"):
            read(tmp_path, "a.jsonl", b'"abcdefg"\n' * (line - 1) + b"brokenxxx\n" + b'"abcdefg"\n' * (40 - line))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "text".encode("utf-16"), "`encoding: utf-16`"),
        ("a.txt", "some text".encode("utf-16-le"), "`encoding: utf-16`"),
        ("a.csv", "id,body\n1,text\n", "fields are: 'id', 'body'"),
        ("a.csv", "text,text\na,b\n", "2 columns are named"),
        ("a.parquet", written(lambda buffer: pq.write_table(pa.table({"body": ["a"]}), buffer)), "fields are: 'body'"),
        ("a.jsonl", gzip.compress(b"{}"), "Add .gz"),
        ("a.gz", gzip.compress(jsonl(["a"])), "`format: jsonl`"),
        ("a.json", '[\n"a",\n"b" "c"]', "line 3: invalid JSON"),
        ("a.json", '["a"]\n["b"]', "more after the end"),
        ("a.json", "[" * 100_000, "nests too deeply"),
        ("a.zip", as_zip({"b.zip": as_zip({"c.zip": as_zip({"d.zip": as_zip({"e": b"x"})})})}), "more than 3 deep"),
        ("a.tar", as_tar({"a.txt": b"x"}) * 2, "more after the end"),
        ("a.npy", written(lambda buffer: np.save(buffer, np.array([[1], "x"], object))), "holds object"),
        ("a.npy", written(lambda buffer: np.save(buffer, np.ones(3))), "holds float64"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused_even_when_skipping(tmp_path, name, content, message):
    with pytest.raises(PipelineError, match=message):
        read(tmp_path, name, content, skip=True)


@pytest.mark.parametrize("options", [{}, {"documents": "line"}, {"documents": "paragraph"}], ids=str)
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "txt", "wet"])
def test_an_endless_line_is_refused_without_filling_memory(tmp_path, suffix, options):
    start = {"jsonl": b'"', "json": b'["', "csv": b"text\n", "txt": b"", "wet": b"WARC/1.0\r\n"}[suffix]
    bomb = zstd.compress(start) + zstd.compress(b"a" * 10**7) * 2000
    tracemalloc.start()
    try:
        with pytest.raises(PipelineError, match="`max_document_size`"):
            read(tmp_path, f"a.{suffix}.zst", bomb, max_document_size=4_000_000, **options)
        assert tracemalloc.get_traced_memory()[1] < 40_000_000
    finally:
        tracemalloc.stop()


FUZZED = {name: write(TEXTS) for name, write in WRITERS.items()} | {
    "a.txt": "\n\n".join(TEXTS).encode(),
    "a.jsonl.gz": gzip.compress(jsonl(TEXTS), mtime=0),
    "a.csv.xz": lzma.compress(as_csv(TEXTS)),
    "a.dat.zst": zstd.compress(b"0000000000000003one0000000000000003two"),
    "a.npy": written(lambda buffer: np.save(buffer, np.arange(12).reshape(3, 4))),
    "a.npz": as_zip({"a.npy": written(lambda buffer: np.save(buffer, np.arange(5)))}),
}


@pytest.mark.parametrize("name", FUZZED)
def test_fuzzing_gives_only_documents_or_clean_errors(tmp_path, name, request):
    rng, outcomes = random.Random(name), set()
    for _ in range(request.config.getoption("--fuzz-rounds")):
        data = bytearray(FUZZED[name])
        for _ in range(rng.randint(0, 3)):
            place = rng.randrange(len(data.rstrip(b"\0")) + 1)
            noise = rng.choice([rng.randbytes(1), rng.randbytes(4), b"", b'"', b"\n", b"\r", b"\0", b"\xff" * 4, b","])
            data[place : place + rng.choice([len(noise), len(noise), 0, 9])] = noise
        try:
            found = read(
                tmp_path, name, bytes(data), skip=rng.random() < 0.5, documents=rng.choice(["line", "paragraph"])
            )
            assert all(len(text) and (".np" in name or text.encode()) for text in found.texts)
            outcomes.add("documents")
        except PipelineError as error:
            assert name in str(error)
            outcomes.add("error")
    assert outcomes == {"documents", "error"}
