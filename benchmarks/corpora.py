"""The inputs of the benchmarks, all cut from one corpus of CORPUS/<language>/*.jsonl."""

import bz2
import csv
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from tokenize_pipeline.corpus.streams import zstd

Texts = dict[str, list[str]]
_FILE_BYTES = 8 << 20


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def read_texts(corpus: Path, megabytes: int, languages: Iterable[str] | None = None, offset: int = 0) -> Texts:
    """About that much text, as every n-th document of each language."""
    folders = [corpus / name for name in languages or sorted(folder.name for folder in corpus.iterdir())]
    step = max(1, round(sum(map(size_of, folders)) / megabytes / 1e6))
    return {
        folder.name: [orjson.loads(line)["text"] for n, line in enumerate(_lines(folder)) if n % step == offset % step]
        for folder in folders
    }


def _lines(folder: Path) -> Iterator[bytes]:
    for file in sorted(folder.glob("*.jsonl")):
        with file.open("rb") as lines:
            yield from lines


def as_lines(texts: Iterable[str]) -> Iterator[bytes]:
    return (orjson.dumps({"id": str(n), "text": text}) + b"\n" for n, text in enumerate(texts))


def write_corpus(folder: Path, texts: Texts, file_bytes: float = _FILE_BYTES) -> Path:
    for language, documents in texts.items():
        (folder / language).mkdir(parents=True)
        files: dict[int, list[bytes]] = {}
        size = 0
        for line in as_lines(documents):
            files.setdefault(int(size // file_bytes), []).append(line)
            size += len(line)
        for number, lines in files.items():
            (folder / language / f"{number:06d}.jsonl").write_bytes(b"".join(lines))
    return folder


def every_format(texts: list[str]) -> Iterator[tuple[str, bytes]]:
    """The same documents in each input format, by file name."""
    lines = b"".join(as_lines(texts))
    yield "a.jsonl", lines
    yield "a.json", b"[" + lines[:-1].replace(b"\n", b",\n") + b"]"
    for name, delimiter in {"a.csv": ",", "a.tsv": "\t"}.items():
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([("id", "text"), *enumerate(texts)])
        yield name, text.getvalue().encode()
    table = pa.table({"id": range(len(texts)), "text": texts})
    pq.write_table(table, buffer := io.BytesIO(), row_group_size=10_000, compression="none")
    yield "a.parquet", buffer.getvalue()
    with pa.ipc.new_stream(buffer := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 1000)
    yield "a.arrow", buffer.getvalue()
    flat = [" ".join(text.split()) for text in texts]
    yield "line.txt", "\n".join(flat).encode()
    yield "paragraph.txt", "\n\n".join(flat).encode()
    members = {f"corpus/{number:07d}.txt": text.encode() for number, text in enumerate(texts)}
    yield "a.tar", _as_tar(members, mtime=0)
    yield "pax.tar", _as_tar(members, mtime=0.5)  # A fraction gives each member a second header.
    for name, method in {"a.zip": zipfile.ZIP_STORED, "deflated.zip": zipfile.ZIP_DEFLATED}.items():
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", method, compresslevel=1) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        yield name, buffer.getvalue()
    yield "a.wet", _as_wet(members.values())
    ids = np.frombuffer(lines, np.uint16, len(lines) // 4096 * 2048) % 50_000
    np.save(buffer := io.BytesIO(), ids.reshape(-1, 2048))
    yield "a.npy", buffer.getvalue()
    np.savez(buffer := io.BytesIO(), *np.split(ids, np.cumsum([len(text) // 2 for text in texts])[:-1:4]))
    yield "a.npz", buffer.getvalue()
    yield "a.dat.zst", zstd.compress(b"".join(b"%016d%s" % (len(text), text) for text in map(str.encode, texts)))
    yield "a.jsonl.zst", zstd.compress(lines)
    yield "a.jsonl.gz", gzip.compress(lines, 1)
    yield "a.jsonl.xz", lzma.compress(lines, preset=0)
    yield "a.jsonl.bz2", bz2.compress(lines, 1)


def _as_wet(contents: Iterable[bytes]) -> bytes:
    header = b"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: urn:page:%d\r\nContent-Length: %d\r\n\r\n"
    return b"".join(header % (n, len(content)) + content + b"\r\n\r\n" for n, content in enumerate(contents))


def _as_tar(members: dict[str, bytes], mtime: float) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), mtime
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
