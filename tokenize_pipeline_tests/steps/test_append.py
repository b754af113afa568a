"""With `packing.append`, an addition costs its own size."""

import json
import shutil

import datasets
import pyarrow.parquet as pq
import pytest

from tokenize_pipeline import MixtureSampler, PipelineError, TokenDataset, status
from tokenize_pipeline.commands.show import decode_rows
from tokenize_pipeline.formats import FORMAT_NAMES
from tokenize_pipeline.steps.packed_shards import driver
from tokenize_pipeline_tests.lab import prose

NIGHTS = [prose(60, 0), prose(20, 1), prose(20, 2)]


@pytest.fixture
def grown(lab):
    lab.set(
        packing={"append": True, "sequence_length": 32}, output={"formats": list(FORMAT_NAMES), "shard_size": "2kB"}
    )
    lab.inodes = []
    for name, texts in zip("cba", NIGHTS, strict=True):  # Not in the order of their names.
        lab.write(f"raw/en/{name}.jsonl", texts)
        lab.build()
        lab.inodes.append(inodes(lab))
    return lab


def inodes(lab):
    """Of the shards and the tables of documents."""
    files = lab.current().glob("train/*/*")
    return {
        file.stat().st_ino for file in files if file.name.startswith(("shard", "data-")) or "documents" in str(file)
    }


def batches(lab):
    return [batch["files"] for batch in lab.manifest()["batches"]]


def assert_consistent(lab, nights):
    texts, rows = lab.texts(), lab.rows()
    assert [sorted(texts[sum(map(len, nights[:n])) :][: len(night)]) for n, night in enumerate(nights)] == list(
        map(sorted, nights)
    )
    assert len(texts) == sum(map(len, nights)) and lab.faults() == [{}] and status(lab.config)["up_to_date"]
    assert datasets.load_from_disk(lab.current() / "train/huggingface")["input_ids"][:] == rows
    documents, rebuilt = lab.documents(), [[] for _ in rows]
    for piece in pq.read_table(lab.current() / "train/pieces.parquet").to_pylist():
        rebuilt[piece["row"]] += documents[piece["document"]][piece["start"] :][: piece["length"]]
    assert rebuilt == rows == [item["input_ids"].tolist() for item in TokenDataset(lab.root / "out")]
    for format in ("megatron", "nanotron", "llmc", "raw"):
        assert [item["input_ids"].tolist() for item in TokenDataset(lab.root / "out", format=format)] == documents
    [last] = decode_rows(lab.published, "en", "train", len(rows) - 1, 1)
    assert last.pieces[-1].file == lab.table()[-1]["file"] and [n for one in last.pieces for n in one.ids] == rows[-1]
    counts = (lab.current() / "train/fairseq/dict.txt").read_text().split()[1::2]
    assert sum(map(int, counts)) == sum(token > 3 for row in rows for token in row)


def test_earlier_shards_keep_their_bytes_and_order_and_are_stored_once(grown):
    assert batches(grown) == [["en/c.jsonl"], ["en/b.jsonl"], ["en/a.jsonl"]]
    assert grown.inodes[0] < grown.inodes[1] < grown.inodes[2]
    grown.gc(old_versions=True)
    assert_consistent(grown, NIGHTS)


@pytest.mark.parametrize("how", ["edited", "removed", "damaged"])
def test_a_changed_file_rebuilds_only_its_batch(grown, how):
    night = {"edited": prose(45, 7), "removed": [], "damaged": NIGHTS[1]}[how]
    if how == "damaged":
        (grown.current() / "train/documents.parquet/00001.parquet").unlink()
    elif night:
        grown.write("raw/en/b.jsonl", night)
    else:
        (grown.root / "raw/en/b.jsonl").unlink()
    grown.build()
    first, second, third = grown.inodes
    assert first | (third - second) <= inodes(grown)
    assert_consistent(grown, [NIGHTS[0], night, NIGHTS[2]])


@pytest.mark.parametrize("how", ["force", "settings"])
def test_everything_becomes_one_batch(grown, how):
    grown.build(force="packed_shards") if how == "force" else grown.set(packing={"seed": 1}).build()
    assert batches(grown) == [[]]
    assert_consistent(grown, [[text for night in NIGHTS for text in night]])


def test_turning_it_on_keeps_what_is_packed_and_is_suggested(lab, monkeypatch):
    monkeypatch.setattr(driver, "LARGE_BYTES", 1000)
    lab.write("raw/en/a.jsonl", NIGHTS[0])
    assert lab.build().notes == []
    lab.write("raw/en/b.jsonl", ["one more"])
    assert "With `packing.append: true`" in lab.build().notes[0]
    before = inodes(lab)
    lab.write("raw/en/c.jsonl", ["and another"])
    assert lab.set(packing={"append": True}).build().notes == []
    assert before < inodes(lab) and batches(lab) == [["en/a.jsonl", "en/b.jsonl"], ["en/c.jsonl"]]


def test_duplicates_are_found_across_batches_and_come_back_when_the_first_copy_goes(grown):
    grown.set(packing={"deduplicate": True}).build()
    for name, texts in {"d": [*NIGHTS[0][:5], "new", "new"], "e": ["newer"]}.items():
        before = inodes(grown)
        grown.write(f"raw/en/{name}.jsonl", texts)
        assert grown.build().languages["en"]["duplicates"] == 6
    last = inodes(grown) - before
    grown.write("raw/en/c.jsonl", NIGHTS[0][2:])
    assert grown.build().languages["en"]["duplicates"] == 4
    assert last <= inodes(grown)
    assert_consistent(grown, [NIGHTS[0][2:] + NIGHTS[1] + NIGHTS[2], [*NIGHTS[0][:2], "new"], ["newer"]])


def test_new_held_out_text_leaves_the_batch_that_trained_on_it(grown):
    grown.write("eval.jsonl", [NIGHTS[1][0], "only here"])
    grown.set(sources=[{"path": "raw/{language}"}, {"path": "eval.jsonl", "language": "en", "split": "test"}]).build()
    first, second, third = grown.inodes
    assert first | (third - second) <= inodes(grown)
    assert_consistent(grown, [NIGHTS[0], NIGHTS[1][1:], NIGHTS[2]])


@pytest.mark.parametrize("windows", [{}, {"sequence_length": 16, "across_documents": True}], ids=str)
def test_a_sampler_moves_to_a_later_snapshot(grown, windows):
    def served(data, indices):
        return [(data[index]["language"], *data[index]["input_ids"].tolist()) for index in indices]

    grown.write("raw/ru/a.jsonl", prose(30, 3))
    grown.build()
    data = TokenDataset(grown.root / "out", **windows)
    sampler = MixtureSampler(data)
    order, whole = iter(sampler), served(data, MixtureSampler(data))
    seen = served(data, [next(order) for _ in range(20)])
    for name in ("en/d", "de/a"):  # Twice within one epoch, and with a language that sorts first.
        state = json.loads(json.dumps(sampler.state_dict()))
        grown.write(f"raw/{name}.jsonl", prose(10, len(seen)))
        grown.build()
        sampler = MixtureSampler(data := TokenDataset(grown.root / "out", **windows))
        sampler.load_state_dict(state)
        order = iter(sampler)
        seen += served(data, [next(order) for _ in range(20)])
    assert seen + served(data, order) == whole
    assert sorted(sampler) == list(range(len(data)))
    grown.write("raw/en/b.jsonl", NIGHTS[1][1:])
    grown.build()
    with pytest.raises(PipelineError, match="saved against other data"):
        MixtureSampler(TokenDataset(grown.root / "out", **windows)).load_state_dict(state)


def test_an_object_store_copies_the_earlier_shards_itself(lab, s3, s3_server):
    client, url = s3
    lab.set(
        packing={"append": True},
        output={"path": f"{url}/out", "formats": ["megatron"]},
        storage_options={"s3": s3_server},
    )
    found = []
    for number, texts in enumerate(NIGHTS[:2]):
        lab.write(f"raw/en/{number}.jsonl", texts)
        found.append(client.cat(f"{lab.build().languages['en']['path']}/train/megatron/shard_00000.bin"))
    assert found[0] == found[1] and lab.faults(all_versions=True) == [{}, {}]


@pytest.mark.parametrize("append", [False, True])
def test_a_language_that_gained_no_document_gets_no_new_version(lab, append):
    lab.write("raw/0.jsonl", [{"text": text, "in": language} for language in ("en", "ru") for text in NIGHTS[1]])
    lab.set(
        sources=[{"path": "raw", "language_field": "in"}], languages=["en", "ru"], packing={"append": append}
    ).build()
    before = lab.manifest("ru")["version"]
    lab.write("raw/1.jsonl", [{"text": "more", "in": "en"}])
    assert lab.build().work["languages_packed"] == 1
    assert lab.manifest("ru")["version"] == before and status(lab.config)["up_to_date"]
    shutil.rmtree(lab.root / ".tokenize")
    assert "packed_shards" not in status(lab.config)["languages"]["ru"]["stale"]
