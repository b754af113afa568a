"""Sources on S3, against a server on loopback."""

import pytest

from tokenize_pipeline import PipelineError, build_definitions
from tokenize_pipeline.corpus import files
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.corpus.test_readers import WRITERS
from tokenize_pipeline_tests.lab import jsonl, prose


def test_a_long_listing_is_read_whole_and_keyed_by_etag(lab, s3, s3_server):
    client, url = s3
    client.pipe({f"{url}/en/{n:04d}.jsonl": jsonl([f"cat {n}"]) for n in range(1100)}, batch_size=16)
    lab.set(sources=[{"path": url + "/{language}"}], storage_options={"s3": s3_server}, packing={"shuffle": False})
    assert lab.build().work["files_tokenized"] == 1100
    assert lab.texts() == [f"cat {n}" for n in range(1100)]
    client.pipe(f"{url}/en/1050.jsonl", jsonl(["dog 1050"]))
    client.pipe(f"{url}/en/0001.jsonl", jsonl(["cat 1"]))
    assert lab.build().work["files_tokenized"] == 1
    assert lab.texts()[1050] == "dog 1050"


def test_every_format_and_ranges_of_large_files(lab, s3, s3_server, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 2000)
    client, url = s3
    client.pipe({f"{url}/{name}": write(prose(40)) for name, write in WRITERS.items()})
    lab.set(sources=[{"path": url, "language": "en"}], storage_options={"s3": s3_server}, packing={"shuffle": False})
    lab.build()
    assert lab.texts() == prose(40) * len(WRITERS)


def test_credentials_reach_no_file_and_no_message(lab, s3, s3_server):
    client, url = s3
    client.pipe({f"{url}/en/a.jsonl": jsonl(["fine"]), f"{url}/ru/a.jsonl": b"broken"})
    lab.set(sources=[{"path": url + "/{language}"}], storage_options={"s3": s3_server})
    printed = [lab.cli("run", code=1), lab.cli("status", "--json")]
    assert lab.texts() == ["fine"]
    printed.append(lab.cli("run", "--set", "storage_options.s3.secret=test-secret-wrong", code=1))
    assert "Check the URL and `storage_options`" in printed[-1].stderr
    stored = [
        file.read_bytes()
        for folder in ("out", ".tokenize")
        for file in (lab.root / folder).rglob("*")
        if file.is_file()
    ]
    for content in [*stored, *((done.stdout + done.stderr).encode() for done in printed)]:
        assert b"test-secret" not in content
        assert b"test-access-key" not in content


def test_definitions_load_without_the_store_once_it_has_been_listed(lab, s3, s3_server, monkeypatch):
    client, url = s3
    client.pipe({f"{url}/{language}/a.jsonl": jsonl(["x"]) for language in ("en", "ru")})
    lab.set(sources=[{"path": url + "/{language}"}], storage_options={"s3": s3_server}).build()
    monkeypatch.delattr(Location, "_store")
    assert build_definitions(lab.config).resolve_assets_def("packed_shards").partitions_def.get_partition_keys() == [
        "en",
        "ru",
    ]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ftp://me:p@ss@host/a", "ftp://host/a"),
        ("https://token@host/a.jsonl?X-Amz-Signature=abc", "https://host/a.jsonl"),
        ("hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"),
    ],
)
def test_redaction(url, shown):
    assert redact(url) == shown


def test_a_failed_upload_is_aborted(s3, s3_server, monkeypatch):
    import s3fs

    client, url = s3
    key, unfinished = url.removeprefix("s3://bucket/") + "/a", []

    def uploads():
        return [upload for upload in client.list_multipart_uploads("bucket") if upload["Key"] == key]

    def fail(_):
        unfinished.extend(uploads())
        raise OSError("the line went dead")

    monkeypatch.setattr(s3fs.S3File, "commit", fail)
    with pytest.raises(PipelineError, match="the line went dead"):
        Location(f"{url}/a", s3_server).write(b"content")
    assert (len(unfinished), uploads()) == (1, [])
