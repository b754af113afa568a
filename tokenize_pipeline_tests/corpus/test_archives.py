"""Tar and zip, against what the usual programs and libraries write."""

import io
import lzma
import os
import stat
import subprocess
import tarfile
import tracemalloc
import zipfile

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, zstd
from tokenize_pipeline_tests.conftest import need_program
from tokenize_pipeline_tests.corpus.reading import read
from tokenize_pipeline_tests.corpus.test_readers import WRITERS, as_tar, as_zip, written
from tokenize_pipeline_tests.lab import jsonl, prose

SHORT_NAMES = {
    "a.txt": "one",
    "block.txt": "x" * 512,
    "big.txt": " ".join(prose(300)) * (CHUNK_BYTES // len(" ".join(prose(300))) + 2),
    "folder/日本語.txt": "二",
}
LONG_NAMES = {f"{'deep/' * 25}ustar.txt": "by a prefix", f"{'long' * 40}.txt": "by an extension"}
ZIP_METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def on_disk(folder, members):
    for name, text in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return list(members)


@pytest.mark.parametrize(("format", "long_names"), [("v7", 0), ("ustar", 1), ("oldgnu", 2), ("gnu", 2), ("posix", 2)])
def test_each_format_of_gnu_tar_is_read(tmp_path, format, long_names):
    members = SHORT_NAMES | dict(list(LONG_NAMES.items())[:long_names])
    names = on_disk(tmp_path, members)
    # The suffix is at the very end of the name, so a name that was cut would be read as text.
    last = "records.jsonl" if long_names < 2 else f"{'long' * 40}.jsonl"
    (tmp_path / last).write_bytes(jsonl(["record"]))
    (tmp_path / "link").symlink_to("a.txt")
    (tmp_path / "empty").mkdir()
    command = [need_program("tar"), f"--format={format}", "-cf", "a.tar", "empty", "link", *names, last]
    subprocess.run(command, cwd=tmp_path, check=True)
    found = read(tmp_path, "a.tar")
    assert (found.texts, found.empty) == ([*members.values(), "record"], 0)
    assert found.notes == ["1 member not read (link): links or devices"]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_size_beyond_the_header_s_digits_is_read(tmp_path, format):
    """As it is written for a member of 8 GB or more."""
    member = tarfile.TarInfo("a.txt")
    if format == tarfile.PAX_FORMAT:
        member.pax_headers = {"size": "3".zfill(30)}
        header = member.tobuf(format)
    else:
        header = bytearray(member.tobuf(format))
        header[124:136] = b"\x80" + (3).to_bytes(11, "big")
        header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
    content = bytes(header) + b"one".ljust(512, b"\0") + as_tar({"b.txt": b"two"})
    assert read(tmp_path, "a.tar", content).texts == ["one", "two"]


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_a_sparse_member_is_read(tmp_path, format):
    start = b"text " * 2000
    with (tmp_path / "holes.txt").open("wb") as file:
        file.write(start)
        file.seek(1 << 20)
        file.write(b"end")
    command = [need_program("tar"), "--sparse", f"--format={format}", "-cf", "a.tar", "holes.txt"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "a.tar").stat().st_size < 1 << 19
    assert read(tmp_path, "a.tar").texts == [(start.ljust(1 << 20, b"\0") + b"end").decode()]


def test_a_size_far_past_the_end_is_refused_at_once(tmp_path):
    member = tarfile.TarInfo("unread.png")
    member.size = 10**18
    with pytest.raises(PipelineError, match="cut off"):
        read(tmp_path, "a.tar", member.tobuf())


def test_any_changed_byte_of_a_tar_header_is_noticed(tmp_path):
    content = as_tar({"a.txt": b"one", "b.txt": b"two"})
    for place in [*range(1024, 1024 + 154), *range(1024 + 156, 1536)]:  # But for the end of the checksum itself.
        with pytest.raises(PipelineError, match="damaged"):
            read(tmp_path, "a.tar", content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])


def zipped(members, method, prefix=b""):
    def write(buffer):
        buffer.write(prefix)
        with zipfile.ZipFile(buffer, "a", method) as archive:
            archive.comment = b"A comment."
            for name, text in members.items():
                archive.writestr(name, text)

    return written(write)


@pytest.mark.parametrize("wide", [False, True], ids=["zip", "zip64"])
@pytest.mark.parametrize("method", ZIP_METHODS)
def test_each_method_and_width_of_zip_is_read(tmp_path, monkeypatch, method, wide):
    if wide:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    members = SHORT_NAMES | LONG_NAMES | {"empty.txt": ""}
    content = zipped(members, method)
    assert (b"PK\6\6" in content[-200:]) == wide
    for start in (b"", b"#!/bin/sh\n"):
        found = read(tmp_path, "a.zip", start + content)
        assert (found.texts, found.empty) == (list(members.values())[:-1], 1)


@pytest.mark.parametrize("arguments", ["b.zip", "-", "-0 -", "-fz b.zip", "-Z bzip2 b.zip"])
def test_what_the_zip_program_writes_is_read(tmp_path, arguments):
    command = [need_program("zip"), "-q", *arguments.split(), *on_disk(tmp_path, SHORT_NAMES)]
    content = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout
    content = content or (tmp_path / "b.zip").read_bytes()
    assert read(tmp_path, "a.zip", content).texts == list(SHORT_NAMES.values())


@pytest.mark.parametrize(("method", "compressor"), [(93, zstd.ZstdCompressor), (95, lzma.LZMACompressor)])
def test_the_newer_methods_of_zip_are_read(tmp_path, monkeypatch, method, compressor):
    monkeypatch.setattr(zipfile, "_check_compression", lambda _: None)
    monkeypatch.setattr(zipfile, "_get_compressor", lambda *_: compressor())
    assert read(tmp_path, "a.zip", zipped(SHORT_NAMES, method)).texts == list(SHORT_NAMES.values())


def test_an_encrypted_member_is_refused_by_name(tmp_path):
    command = [need_program("zip"), "-q", "-P", "word", "a.zip", *on_disk(tmp_path, {"a.txt": "one"})]
    subprocess.run(command, cwd=tmp_path, check=True)
    with pytest.raises(PipelineError, match=r"'a\.txt' is encrypted"):
        read(tmp_path, "a.zip", skip=True)


def test_a_link_in_a_zip_is_no_document(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        link = zipfile.ZipInfo("link.txt")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "a.txt")
        archive.writestr("a.txt", "one")
    found = read(tmp_path, "a.zip")
    assert (found.texts, found.notes) == (["one"], ["1 member not read (link.txt): links or devices"])


@pytest.mark.parametrize("method", ZIP_METHODS)
def test_no_changed_byte_of_a_zip_changes_its_documents(tmp_path, method):
    content, refused = zipped({"a.txt": "one", "b.jsonl": '"two"', "c.txt": "three"}, method), 0
    for place in range(len(content)):
        try:
            found = read(tmp_path, "a.zip", content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        except PipelineError:
            refused += 1
        else:
            assert found.texts == ["one", "two", "three"]
    assert refused > len(content) / 3


@pytest.mark.parametrize("method", ZIP_METHODS[1:])
def test_a_member_that_expands_without_end_fills_no_memory(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.txt", b"a" * 60_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(PipelineError, match="`max_document_size`"):
            read(tmp_path, "a.zip", max_document_size=2_000_000)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [as_tar, as_zip])
@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfone", b"a\r\nb\r", b"a\0 zero in some text", b"", b"t\xffo", b"x" * 101, "wide".encode("utf-16-le")],
    ids=repr,
)
def test_a_short_member_reads_as_the_same_file_would(tmp_path, pack, content):
    def outcome(name, content):
        try:
            found = read(tmp_path, name, content, skip=True, max_document_size=100)
        except PipelineError as error:
            return str(error).rpartition(": it")[2]
        return found.texts, found.empty, [reason.rpartition("record 1: ")[2] for _, reason in found.rejected]

    assert outcome(f"a.{pack.__name__[3:]}", pack({"b.txt": content})) == outcome("b.txt", content)


def test_a_name_that_is_not_utf_8_can_be_listed(tmp_path):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
            member = tarfile.TarInfo(os.fsdecode(b"caf\xe9.png"))
            member.size = 3
            archive.addfile(member, io.BytesIO(b"one"))

    with pytest.raises(PipelineError, match=r"caf\\xe9\.png"):
        read(tmp_path, "a.tar", written(write))


def test_a_member_past_the_limit_is_refused_before_the_rest_is_read(tmp_path):
    member = tarfile.TarInfo("endless.txt")
    member.size = 10**12
    with pytest.raises(PipelineError, match="`max_document_size`"):
        read(tmp_path, "a.tar", member.tobuf() + b"a" * 5_000_000, max_document_size=2_000_000)


def test_an_arrow_file_is_read_as_far_as_its_checksum(tmp_path):
    texts = [f"{n} text" for n in range(100_000)]
    content = zipped({"a.arrow": WRITERS["file.arrow"](texts)}, zipfile.ZIP_STORED)
    assert read(tmp_path, "a.zip", content).texts == texts
    with pytest.raises(PipelineError, match="Bad CRC"):
        read(tmp_path, "a.zip", content.replace(b"7 text", b"7 next", 1))


def test_text_in_an_npz_is_refused(tmp_path):
    with pytest.raises(PipelineError, match=r"'a\.txt' is no array"):
        read(tmp_path, "a.npz", as_zip({"a.txt": b"one"}), skip=True)
