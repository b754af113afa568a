"""Sources on S3 and on the Hub, against servers on loopback."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from tokenize_pipeline import PipelineError, build_definitions
from tokenize_pipeline.corpus import files
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.corpus.test_readers import WRITERS
from tokenize_pipeline_tests.lab import SAMPLE, jsonl, prose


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


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub's API as listing and reading one data set takes. It also serves plain files."""

    revisions = None

    def do_GET(self):
        status, body, headers = self.answer(unquote(urlsplit(self.path).path))
        if status == 200 and (wanted := self.headers["Range"]):
            first, last = wanted.removeprefix("bytes=").split("-")
            status, body = 206, body[int(first) : int(last or len(body)) + 1]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Accept-Ranges": "bytes", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def do_POST(self):
        self.form = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.do_GET()

    do_HEAD = do_GET

    def answer(self, path):
        commits = {name: hashlib.sha1(repr(found).encode()).hexdigest() for name, found in self.revisions.items()}
        action, revision, name = [*path.partition("lab/notes")[2].strip("/").split("/", 2), "", ""][:3]
        revision = next((known for known, commit in commits.items() if revision in (known, commit)), revision or "main")
        if "lab/notes" not in path or revision not in commits:
            return 404, b"{}", {"X-Error-Code": "RepoNotFound"}
        found = self.revisions[revision]
        blobs = {name: hashlib.sha1(content).hexdigest() for name, content in found.items()}
        entries = [{"type": "file", "path": name, "size": len(found[name]), "oid": blobs[name]} for name in found]
        entries += [
            {"type": "directory", "path": folder, "oid": "0"} for folder in {n.rpartition("/")[0] for n in found} - {""}
        ]
        if action == "resolve" and name in found:
            return 200, found[name], {"ETag": f'"{blobs[name]}"', "X-Repo-Commit": commits[revision]}
        if action == "tree" and (below := [e for e in entries if e["path"].startswith(f"{name}/".lstrip("/"))]):
            deep = "recursive=true" in self.path.lower()
            return 200, json.dumps([e for e in below if deep or e["path"].rpartition("/")[0] == name]).encode(), {}
        if action == "paths-info":
            return 200, json.dumps([e for e in entries if f"paths={e['path']}" in self.form.split("&")]).encode(), {}
        if action in ("", "revision"):
            siblings = [{"rfilename": name} for name in found]
            return 200, json.dumps({"id": "lab/notes", "sha": commits[revision], "siblings": siblings}).encode(), {}
        return 404, b"{}", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commits[revision]}

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    configs = [
        {
            "config_name": name,
            "data_files": [{"split": split, "path": f"{name}/{split}*"} for split in ("train", "test")],
        }
        for name in ("en", "ru")
    ]
    first = {"README.md": f"---\nconfigs: {json.dumps(configs)}\n---\n".encode()}
    for name in ("en", "ru"):
        first[f"{name}/train-0.jsonl.gz"] = gzip.compress(jsonl(SAMPLE[name][2:]))
        first[f"{name}/test-0.jsonl.gz"] = gzip.compress(jsonl(SAMPLE[name][:2]))
    Hub.revisions = {"v1": first, "main": first | {"en/train-1.jsonl.gz": gzip.compress(jsonl(["newer"]))}}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_hub_data_set_by_config_split_and_revision(lab, hub):
    source = {"name": "lab/notes", "config": "{language}", "revision": "v1"}
    lab.set(sources=[{"hub": source}], languages=["en", "ru"], packing={"shuffle": False}).cli("run")
    assert (lab.texts(), lab.texts("ru", "test")) == (SAMPLE["en"][2:], SAMPLE["ru"][:2])
    lab.set(sources=[{"hub": source | {"revision": "main", "split": "train"}}])
    assert json.loads(lab.cli("run", "--json").stdout)["work"]["files_tokenized"] == 1
    assert lab.texts() == [*SAMPLE["en"][2:], "newer"]
    assert list(lab.manifest()["splits"]) == ["train"]
    assert "It has train, test" in lab.cli("status", "--set", "sources.0.hub.split=dev", code=1).stderr


def test_a_signed_url_is_read_and_never_shown(lab, hub):
    url = f"http://{hub}/datasets/lab/notes/resolve/v1/en/test-0.jsonl.gz?signature=hunter2"
    lab.set(sources=[{"path": url, "language": "en"}], packing={"shuffle": False}).build()
    assert lab.texts() == SAMPLE["en"][:2]
    assert not any(b"hunter2" in content for content in lab.published_bytes().values())
    with pytest.raises(PipelineError, match="matches no file") as error:
        lab.set(sources=[{"path": url.replace("test-0", "absent")}]).build()
    assert "hunter2" not in str(error.value)
