"""One large compressed file: its progress, and going on after a stop."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.commands.requests import make_request
from tokenize_pipeline.compute import meter, workers
from tokenize_pipeline.corpus import streams
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.steps.graph import open_graph
from tokenize_pipeline.steps.tokenized_documents import checkpoints
from tokenize_pipeline.steps.tokenized_documents.part_writer import PartWriter
from tokenize_pipeline_tests.chat.talk import CHATML, assistant, user
from tokenize_pipeline_tests.lab import Lab, jsonl, prose, wait_for
from tokenize_pipeline_tests.steps.test_damage import flip

FILE = "raw/en/a.jsonl.gz"
SOURCES = {
    "plain": {},
    "lines": {"segments": "line"},
    "languages": {"path": "raw/en", "language_field": "in"},
    "fields": {"where": "n % 3 > 0", "keep_fields": ["n"]},
    "chat": {"messages_field": "messages"},
}


def content(seed=0):
    records = [
        {"text": text.replace(" ", "\n", 2) * bool(n % 50), "n": n, "in": ["en", "ru"][n % 2]}
        | {"messages": [user(text), assistant(text[::-1])]}
        for n, text in enumerate(prose(300, seed))
    ]
    return gzip.compress(b"".join(jsonl(records[n : n + 60]) + b"{broken\n" for n in range(0, 300, 60)), mtime=0)


@pytest.fixture
def encoded(monkeypatch):
    """The record of each document that is encoded. Once it has `limit` of them, the run stops."""
    monkeypatch.setattr(checkpoints, "LONG_PART_BYTES", 0)
    monkeypatch.setattr(checkpoints, "STRETCH_SECONDS", 0)
    monkeypatch.setattr(streams, "CHUNK_BYTES", 8000)

    class Encoded(list):
        limit = float("inf")

    found, add = Encoded(), PartWriter.add

    def counting(self, texts, table, sizes):
        if len(found) >= found.limit:
            found.limit = float("inf")
            found.clear()
            raise PipelineError("stopped")
        found.extend(table["record"].tolist())
        add(self, texts, table, sizes)

    monkeypatch.setattr(PartWriter, "add", counting)
    return found


def fill(lab, source="plain"):
    lab.write(FILE, content())
    lab.write("tok/chat_template.jinja", CHATML.replace("<|im_start|>", "<s>").replace("<|im_end|>", "</s>"))
    settings = {"languages": ["en", "ru"]} if source == "languages" else {}
    settings |= {"packing": {"strategy": "sentences", "sequence_length": 99}} if source == "lines" else {}
    sources = [{"path": "raw/{language}", **SOURCES[source]}]
    return lab.set(sources=sources, tokenizer={"load": "tok"}, on_bad_record="skip", **settings)


def stop_halfway(lab, encoded):
    encoded.limit = 150
    with pytest.raises(PipelineError, match="stopped"):
        lab.build()
    return sorted(lab.root.glob(".tokenize/checkpoints/*/*"), key=lambda file: int(file.name.partition("-")[0]))


def built_at_once(lab, monkeypatch, source="plain"):
    monkeypatch.undo()
    other = Lab(lab.root.with_name("other"))
    other.write("tok/tokenizer.json", (lab.root / "tok/tokenizer.json").read_bytes())
    fill(other, source).build()
    return other.published_bytes()


@pytest.mark.parametrize("source", SOURCES)
def test_a_stopped_file_goes_on_where_it_was_and_gives_the_same_bytes(lab, encoded, monkeypatch, source):
    assert len(stop_halfway(fill(lab, source), encoded)) > 3
    lab.gc()
    lab.build()
    assert min(encoded) > 130 and len(set(encoded)) == len(encoded)
    assert not list(lab.root.glob(".tokenize/checkpoints/*"))
    assert lab.published_bytes() == built_at_once(lab, monkeypatch, source)


def test_a_damaged_stretch_is_encoded_again(lab, encoded, monkeypatch):
    flip(stop_halfway(fill(lab), encoded)[2], 0)
    lab.build()
    assert 2 < min(encoded) < 100
    assert lab.published_bytes() == built_at_once(lab, monkeypatch)


def test_what_was_misread_before_the_stop_is_not_kept(lab, encoded, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(streams, "read_chunks", lambda _: iter([content(seed=1)]))
        stop_halfway(fill(lab), encoded)
    lab.build()
    assert lab.published_bytes() == built_at_once(lab, monkeypatch)


def test_a_run_outlives_another_that_finishes_the_same_file_first(lab, encoded, monkeypatch):
    def add_beside_another_run(self, *arguments):
        if len(encoded) > 150 and others:
            others.pop().build()
        add(self, *arguments)

    other, add = Lab(lab.root.with_name("second")), PartWriter.add
    other.write("tok/tokenizer.json", (lab.root / "tok/tokenizer.json").read_bytes())
    others = [fill(other).set(cache=str(lab.root / ".tokenize"))]
    monkeypatch.setattr(PartWriter, "add", add_beside_another_run)
    fill(lab).build()
    assert not others and lab.published_bytes() == other.published_bytes() == built_at_once(lab, monkeypatch)


def test_gc_deletes_the_stretches_of_a_file_that_is_gone(lab, encoded):
    assert stop_halfway(fill(lab), encoded)
    lab.write(FILE, content(seed=1))
    lab.gc()
    assert not list(lab.root.glob(".tokenize/checkpoints/*"))


def test_the_progress_moves_inside_the_file(lab, encoded, monkeypatch):
    class Threads(ThreadPoolExecutor):
        def shutdown(self, kill_workers):
            super().shutdown()

    class Listener(Progress):
        def start(self, activity, total_bytes):
            return steps.append if activity == "Tokenizing" else lambda _: None

    def add_once_heard(self, *arguments):
        wait_for(lambda: steps or not encoded, 20)
        add(self, *arguments)

    steps, add, config = [], PartWriter.add, fill(lab).config
    size = lab.write(FILE, gzip.compress(jsonl(prose(3000)), 0)).stat().st_size
    monkeypatch.setattr(PartWriter, "add", add_once_heard)
    monkeypatch.setattr(meter, "EVERY_SECONDS", 0)
    monkeypatch.setattr(workers, "IN_PROCESS_BYTES", 100_000)
    monkeypatch.setattr(workers, "local_pool", lambda *_: Threads())
    with open_graph(config, make_request(config, None, None, None, False, False, False), Listener()) as graph:
        graph.build("tokenized_documents")
    assert 0 < steps[0] < size / 2 and sum(steps) == size
