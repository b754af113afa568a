"""Sources on the Hub and on web servers, against mocks on loopback."""

import contextlib
import os
import random
from types import SimpleNamespace

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants

from tokenize_pipeline import PipelineError, load_config
from tokenize_pipeline.commands.init.starter import starter_config
from tokenize_pipeline.corpus import downloads, files
from tokenize_pipeline.corpus.cards import Configuration, configurations
from tokenize_pipeline.corpus.discover import discover
from tokenize_pipeline.store import http
from tokenize_pipeline_tests.commands.layouts import DE, EN, HELD, card, config, gz, parquet
from tokenize_pipeline_tests.corpus.listed import documents_of
from tokenize_pipeline_tests.corpus.mock_hub import Hub, Site
from tokenize_pipeline_tests.corpus.test_readers import WRITERS, written
from tokenize_pipeline_tests.lab import jsonl, prose

C4 = {
    "README.md": card(
        *(
            config(name, train=f"{name}/c4-train.*.json.gz", validation=f"{name}/c4-validation.*")
            for name in ("en", "de")
        )
    ),
    "en/c4-train.00000-of-00001.json.gz": gz(EN),
    "en/c4-validation.00000-of-00001.json.gz": gz(HELD),
    "de/c4-train.00000-of-00001.json.gz": gz(DE[:1]),
    "de/c4-validation.00000-of-00001.json.gz": gz(DE[1:]),
}
C4_TEXTS = {"en/train": sorted(EN), "en/validation": HELD, "de/train": DE[:1], "de/validation": DE[1:]}


@pytest.fixture
def hub(monkeypatch):
    with contextlib.closing(Hub()) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield hub


@pytest.fixture
def site():
    with contextlib.closing(Site()) as site:
        yield site


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait, which takes no time."""
    seconds = []
    monkeypatch.setattr(http, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


def by_language(lab, **hub):
    source = {"hub": {"name": "lab/notes", "config": "{language}", **hub}}
    return lab.set(sources=[source], languages=["en", "de"], packing={"shuffle": False})


def test_a_data_set_by_config_split_and_revision(lab, hub):
    hub.publish(C4, "v1")
    hub.publish(C4 | {"en/c4-train.00001.json.gz": gz(["newer"])})
    by_language(lab, revision="v1").build()
    assert (lab.texts(), lab.texts("de", "validation")) == (EN, DE[1:])
    assert lab.table()[0]["file"] == "en/train/c4-train.00000-of-00001.json.gz"
    assert by_language(lab, split="train").build(allow_shrink=True).work["files_tokenized"] == 1
    assert (lab.texts(), list(lab.manifest()["splits"])) == ([*EN, "newer"], ["train"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"config": "en", "split": "dev"}, "It has train, validation"),
        ({}, "no default configuration. Set `hub.config` to one of: en, de"),
        ({"revision": "v9"}, "no data set lab/notes at v9"),
        ({"name": "lab/other"}, "401.*`hf auth login`"),
    ],
)
def test_a_wrong_name_is_answered_with_the_right_ones(lab, hub, source, message):
    hub.publish(C4)
    with pytest.raises(PipelineError, match=message):
        discover(lab.set(sources=[{"hub": {"name": "lab/notes"} | source}]).config)


def test_two_thousand_files_build_under_the_anonymous_limits(lab, hub):
    shards = {f"data/CC-MAIN-{n // 100}/{n:05d}.parquet": parquet([f"page {n}"]) for n in range(2000)}
    configs = card(config("default", train="data/*/*"), config("sample", train="sample/*"))
    hub.publish(shards | {"README.md": configs, "sample/0.parquet": parquet(["page 0"])})
    lab.set(sources=[{"hub": {"name": "lab/notes"}, "language": "en"}]).build()
    assert sorted(lab.texts()) == sorted(f"page {n}" for n in range(2000))
    assert (hub.calls, hub.refused) == ({"api": 4, "resolvers": 2001}, 0)
    assert hub.downloads.sent == sum(map(len, shards.values()))
    assert lab.build().work["files_tokenized"] == 0
    assert hub.calls == {"api": 5, "resolvers": 2001}


def test_of_a_large_file_only_the_text_is_downloaded_and_once(lab, hub, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 500_000)
    texts, rng = prose(6000), random.Random(0)
    table = pa.table({"before": [rng.randbytes(200) for _ in texts], "text": texts, "after": texts})
    content = written(lambda buffer: pq.write_table(table, buffer, row_group_size=100))
    footer = pq.read_metadata(pa.BufferReader(content))
    needed = sum(footer.row_group(n).column(1).total_compressed_size for n in range(footer.num_row_groups))
    hub.publish({"a.parquet": content})
    [file] = discover(lab.set(sources=[{"hub": {"name": "lab/notes"}, "language": "en"}]).config).files["en"]
    assert len(file.parts()) > 10
    hub.calls.clear()
    lab.set(compute={"workers": 1}).build()
    assert sorted(lab.texts()) == sorted(texts)
    assert hub.calls == {"api": 1, "resolvers": 1}
    assert hub.downloads.sent <= needed + footer.serialized_size + 2**16 < len(content) / 2


@pytest.mark.parametrize("pinned", [True, False])
def test_what_is_built_needs_no_hub(lab, hub, monkeypatch, pinned):
    commit = hub.publish(C4)
    by_language(lab, revision=commit if pinned else "main").build()
    hub.calls.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    result = lab.run()
    assert (result.work["languages_packed"], hub.calls) == (0, {})
    assert any("as last seen" in note for note in result.notes) != pinned
    with pytest.raises(PipelineError, match="Unset HF_HUB_OFFLINE"):
        by_language(lab, revision="v2").build()


def test_a_rate_limit_is_waited_out_with_a_note(lab, hub, caplog):
    hub.publish(C4)
    hub.limits, hub.window = {"api": 2, "resolvers": 3000}, 1
    assert documents_of(by_language(lab).config) == C4_TEXTS
    assert hub.refused == 1
    assert "429 Too Many Requests. Waiting 1 s" in caplog.text


def test_the_token_goes_to_the_hub_alone_and_a_stale_signature_is_renewed(lab, hub):
    hub.publish(C4)
    by_language(lab).set(storage_options={"hf": {"token": "hf_made_up"}})
    assert documents_of(lab.config) == C4_TEXTS
    hub.downloads.faults.append((403, b"", {}))
    assert documents_of(lab.config) == C4_TEXTS
    assert (hub.tokens, hub.downloads.tokens) == ({"Bearer hf_made_up"}, {None})


def test_a_path_on_the_hub_is_pinned_too_and_init_reads_it(lab, hub):
    hub.publish(C4)
    lab.file.write_text(starter_config("hf://datasets/lab/notes", lab.root, None)[0])
    assert documents_of(load_config(lab.file)) == C4_TEXTS
    hub.calls.clear()
    lab.set(sources=[{"path": "hf://datasets/lab/notes/de/c4-train.00000-of-00001.json.gz"}])
    assert (documents_of(lab.config), hub.calls["api"]) == ({"default/train": DE[:1]}, 2)


@pytest.mark.parametrize(
    ("names", "globs"),
    [
        ("data/train-00000-of-00002.json data/extra-00000-of-00001.json other.json", None),
        ("train/a.json dev/a.json x_eval/b.json test.json", None),
        ("my_train.json val2.json contest.json a/testing-1.json", None),
        ("a.json b/c.json d.csv .hidden/e.json config.json", None),
        ("a/1.json a/b/2.json c/3.json c/d/4.json", {"train": "a/**", "test": ["c/*"]}),
    ],
)
def test_files_and_splits_are_those_that_datasets_finds(lab, tmp_path, monkeypatch, names, globs):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    for name in names.split():
        lab.write(f"set/{name}", ["x"])
    ours = Configuration()
    if globs:
        [ours] = configurations(lab.write("set/README.md", card(config("default", **globs))).read_text()).values()
    theirs = datasets.load_dataset_builder(str(lab.root / "set"), cache_dir=tmp_path).config.data_files
    assert {split: set(paths) for split, paths in ours.splits(names.split()).items()} == {
        split: {os.path.relpath(path, lab.root / "set") for path in paths} for split, paths in theirs.items()
    }


@pytest.mark.parametrize("has_ranges", [True, False])
def test_every_format_is_read_from_a_web_server(lab, site, monkeypatch, has_ranges):
    monkeypatch.setattr(files, "PART_BYTES", 4000)
    site.files, site.has_ranges = {f"all/sub folder/{n}": write(prose(40)) for n, write in WRITERS.items()}, has_ranges
    lab.set(sources=[{"path": f"{site.url}/all"}])
    assert documents_of(lab.config) == {"default/train": sorted(prose(40) * len(WRITERS))}


def test_the_parts_of_a_file_download_it_about_once(lab, site, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 2_000_000)
    texts = [f"{n} {'word ' * 200}" for n in range(8000)]
    site.files["a.jsonl"] = jsonl(texts)
    assert documents_of(lab.set(sources=[{"path": f"{site.url}/a.jsonl"}]).config) == {"default/train": sorted(texts)}
    assert site.sent < 1.1 * len(site.files["a.jsonl"])


@pytest.mark.parametrize("has_ranges", [True, False])
def test_passing_errors_and_broken_connections_are_waited_out(lab, site, waits, has_ranges):
    site.files["a.jsonl"], site.has_ranges = jsonl(prose(500)), has_ranges
    site.faults, site.breaks = [(503, b"", {}), (429, b"", {"Retry-After": 7})], 2
    assert documents_of(lab.set(sources=[{"path": f"{site.url}/a.jsonl"}]).config) == {
        "default/train": sorted(prose(500))
    }
    assert waits[:3] == [1, 7, 1]


def test_a_lasting_error_ends_in_a_message(lab, site, waits):
    site.faults = [(503, b"", {})] * 20
    with pytest.raises(PipelineError, match=r"503 Service Unavailable, 9 times\. Run again later"):
        discover(lab.set(sources=[{"path": f"{site.url}/a.jsonl"}]).config)


def test_a_signed_url_is_read_and_never_shown(lab, site, waits, caplog):
    site.files["a.jsonl"], site.faults = jsonl(EN), [(503, b"", {})]
    url = f"{site.url}/a.jsonl?signature=hunter2"
    lab.set(sources=[{"path": url, "language": "en"}], packing={"shuffle": False}).build()
    assert lab.texts() == EN
    assert not any(b"hunter2" in content for content in lab.published_bytes().values())
    with pytest.raises(PipelineError, match="matches no file") as absent:
        lab.set(sources=[{"path": url.replace("a.jsonl", "absent.jsonl")}]).build()
    with contextlib.closing(Site()) as closed:
        pass
    with pytest.raises(PipelineError, match="ConnectionError") as refused:
        lab.set(sources=[{"path": url.replace(site.url, closed.url)}]).build()
    assert "hunter2" not in f"{absent.value} {refused.value} {caplog.text}"


@pytest.mark.parametrize("has_room", [True, False])
def test_training_a_tokenizer_downloads_nothing_again_if_the_disk_has_room(training_lab, hub, monkeypatch, has_room):
    monkeypatch.setattr(downloads, "_SHARE_OF_FREE_DISK", 0.25 * has_room)
    content = {f"{n}/{name}": write(prose(40, n)) for n, (name, write) in enumerate(WRITERS.items())}
    hub.publish(content)
    lab = training_lab.set(sources=[{"path": "hf://datasets/lab/notes", "language": "en"}], packing={"shuffle": False})
    lab.build()
    assert sorted(lab.texts()) == sorted(text for n in range(len(WRITERS)) for text in prose(40, n))
    assert (hub.downloads.sent < 1.4 * sum(map(len, content.values()))) == has_room
    assert not list(lab.root.glob(".tokenize/scratch/*"))
