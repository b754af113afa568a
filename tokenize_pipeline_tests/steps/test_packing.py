"""Published rows hold exactly the documents' ids."""

import json
import random
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.compute import workers
from tokenize_pipeline.corpus import files
from tokenize_pipeline.packing import strategies
from tokenize_pipeline.sharding import buckets, job, order, selection
from tokenize_pipeline.store import gather
from tokenize_pipeline_tests.lab import Lab, prose
from tokenize_pipeline_tests.packing import plain


@pytest.mark.parametrize("seed", range(60))
def test_random_settings(lab, monkeypatch, seed):
    rng = random.Random(seed)
    # Small limits take every path that a large corpus would: several parts, buckets, levels and windows.
    monkeypatch.setattr(files, "PART_BYTES", rng.choice([700, 10**6]))
    monkeypatch.setattr(gather, "WINDOW_TOKENS", rng.choice([40, 300, 10**6]))
    monkeypatch.setattr(gather, "TOKENS_PER_CALL", rng.choice([2, 256]))
    monkeypatch.setattr(job, "BUCKET_COST", bucket_cost := rng.choice([300, 2000, 10**6]))
    monkeypatch.setattr(buckets, "MOST_SLICES", rng.choice([3, 256]))
    monkeypatch.setattr(strategies, "MOST_ROWS", rng.choice([7, 10**6]))
    size = rng.choice([1, 3, 16, 50])
    strategy = ["concat", "chunk", "best_fit", "sentences", "documents"][seed % 5]
    packing = {"strategy": strategy, "sequence_length": size, "remainder": rng.choice(["keep", "drop", "pad"])}
    packing |= {"add_bos": rng.random() < 0.5, "add_eos": rng.random() < 0.7, "suffix": rng.choice(["", "\n", " zq\n"])}
    packing |= {"shuffle": rng.random() < 0.7, "stride": rng.randint(1, size) if strategy == "chunk" else None}
    texts = {
        f"en/{n}.jsonl": [text.replace(". ", ".\n") for text in prose(rng.randint(5, 25), n, 12)] for n in range(3)
    }
    for name, content in texts.items():
        lab.write(f"raw/{name}", content)
    source = {"path": "raw/{language}", "segments": "line" if strategy == "sentences" else "document"}
    output = {"formats": ["huggingface", "raw"], "shard_size": rng.choice([None, 40, "900B"])}
    lab.set(sources=[source], packing=packing, output=output).build()

    tokenizer, table = lab.tokenizer(), lab.table()
    assert sorted((row["file"], row["record"]) for row in table) == [
        (name, n + 1) for name in texts for n in range(len(texts[name]))
    ]
    lines = []
    for row in table:
        text = texts[row["file"]][row["record"] - 1]
        lines.append(
            [tokenizer.encode(line).ids for line in (text.split("\n") if strategy == "sentences" else [text]) if line]
        )
        lines[-1][0][:0] = [0] * packing["add_bos"]
        lines[-1][-1] += [2] * packing["add_eos"] + tokenizer.encode(packing["suffix"]).ids
    documents = [[token for line in document for token in line] for document in lines]
    stream = np.concatenate([np.fromfile(file, "<u2") for file in sorted(lab.current().glob("train/raw/*.npy"))])
    assert stream.tolist() == [token for ids in documents for token in ids]

    rows = []
    for ids, lengths in zip(lab.rows(), lab.rows(column="seq_lengths"), strict=True):
        assert ids[sum(lengths) :] == [1] * (size - sum(lengths) if packing["remainder"] == "pad" else 0)
        rows.append([piece.tolist() for piece in np.split(np.array(ids), np.cumsum(lengths))[:-1]])
    pieces = pq.read_table(lab.current() / "train/pieces.parquet").to_pylist()
    found = [(one["row"], documents[one["document"]][one["start"] :][: one["length"]]) for one in pieces]
    assert found == [(number, piece) for number, row in enumerate(rows) for piece in row]
    if strategy == "best_fit":
        fills = [
            fill for fill in plain.best_fit_fills(documents, size) if fill == size or packing["remainder"] != "drop"
        ]
        assert sorted(sum(map(len, row)) for row in rows) == fills or bucket_cost < 10**6
        assert all(sum(map(len, row)) <= size for row in rows)
        left = [piece for ids in documents for piece in plain.cut(ids, size)]
        for piece in (piece for row in rows for piece in row):
            left.remove(piece)
        assert sum(map(len, left)) == lab.manifest()["counts"]["dropped"]
        return
    expected = {
        "concat": plain.concat(documents, size),
        "chunk": plain.chunk(documents, size, packing["stride"] or size),
        "sentences": plain.sentences(lines, size),
        "documents": [[ids] for ids in documents],
    }[strategy]
    assert rows == [row for row in expected if packing["remainder"] != "drop" or sum(map(len, row)) >= size]


@pytest.mark.parametrize("deduplicate", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_order_and_the_duplicates_do_not_depend_on_the_buckets(lab, monkeypatch, deduplicate, shuffle):
    rng, texts = random.Random(0), prose(60, words=6)
    for name in ("train-0", "train-1", "train-2", "test", "validation"):
        lab.write(f"raw/en/{name}.jsonl", rng.choices(texts[: 60 if "train" in name else 12], k=70))
    lab.set(sources=[{"path": "raw/{language}/{split}*"}], packing={"deduplicate": deduplicate, "shuffle": shuffle})
    lab.set(output={"formats": ["megatron", "nanotron", "llmc", "fairseq"], "shard_size": "700B"}).build()
    whole = lab.published_bytes(), lab.table(), lab.manifest()["counts"], lab.manifest()["batches"]
    monkeypatch.setattr(job, "BUCKET_COST", 250)
    monkeypatch.setattr(buckets, "MOST_SLICES", 4)
    lab.build(force="packed_shards")
    assert (lab.table(), lab.manifest()["counts"], lab.manifest()["batches"]) == whole[1:]
    assert all(data == whole[0][name] for name, data in lab.published_bytes().items() if "shard_" in name)
    assert bool(whole[2]["duplicates"]) == deduplicate and not list(lab.root.glob(".tokenize/scratch/*"))


def test_many_copies_of_one_text_make_no_large_bucket(lab, monkeypatch):
    sizes, count, save = [], selection.copy_numbers, order._save
    monkeypatch.setattr(job, "BUCKET_COST", 3500)
    monkeypatch.setattr(
        selection, "copy_numbers", lambda hashes, *rest: sizes.append(len(hashes)) or count(hashes, *rest)
    )
    monkeypatch.setattr(order, "_save", lambda *given: sizes.append(len(given[1]["key"])) or save(*given))
    lab.write("raw/en/a.jsonl", ["a"] * 5000)
    assert lab.build().languages["en"]["documents"] == 5000
    assert max(sizes) < 200


def test_rejected_records_stream_to_their_file_and_take_little_cache(lab, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 50_000)
    lab.write("raw/en/a.jsonl", '"good"\n' + "{broken\n" * 25_000)
    lab.set(on_bad_record="skip").build()
    listed = [json.loads(line) for line in (lab.current() / "rejected.jsonl").read_text().splitlines()]
    assert [line["line"] for line in listed] == list(range(2, 25_002))
    assert sum(part.stat().st_size for part in lab.root.glob(".tokenize/parts/*/*")) < 200_000


def test_a_run_whose_estimate_does_not_fit_is_refused_before_it_starts(lab, monkeypatch):
    lab.write("raw/en/a.jsonl", prose(200))
    usage = shutil.disk_usage(lab.root)._replace(free=20_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(PipelineError, match=r"not enough room .* needs about \d+\.\d kB, and 20.0 kB is free"):
        lab.build()
    assert not list(lab.root.glob(".tokenize/parts"))
    assert lab.set(compute={"check_disk": False}).build().work["languages_packed"] == 1


def arrays(lab, *documents):
    (lab.root / "raw/en").mkdir(parents=True, exist_ok=True)
    np.savez(lab.root / "raw/en/a.npz", *map(np.array, documents))
    return lab.set(packing={"shuffle": False, "sequence_length": 4})


def test_no_token_is_dropped_by_default_and_a_loss_is_reported(lab):
    arrays(lab, range(10, 19), [20, 2]).build()
    assert lab.rows() == [[10, 11, 12, 13], [14, 15, 16, 17], [18, 20, 2]]
    assert lab.rows(column="seq_lengths") == [[4], [4], [1, 2]]
    counts = lab.set(packing={"remainder": "drop"}).run().languages["en"]
    assert (counts["tokens"], counts["dropped"], counts["rows"]) == (11, 3, 2)


def test_a_tiny_split_and_tiny_shards(lab):
    lab.write("raw/en/a.jsonl", ["a " * 20, "b", "c"])
    lab.set(
        splits={"validation": 0.01}, output={"formats": ["megatron"], "shard_size": "16B"}, packing={"shuffle": False}
    )
    assert "en has no validation split" in lab.build().notes[0]
    sizes = [file.stat().st_size for file in sorted(lab.current().glob("*/megatron/*.bin"))]
    assert sizes == [2 * len(lab.tokenizer().encode("a " * 20).ids) + 2, 8]


def test_empty_texts_are_counted_and_a_space_is_a_document(lab):
    lab.write("raw/en/a.jsonl", ["", " ", "ok", {"text": None}])
    counts = lab.run().languages["en"]
    assert (counts["documents"], counts["empty"], sorted(lab.texts())) == (2, 2, [" ", "ok"])


def test_splits_follow_the_text_alone(lab):
    texts = prose(400)
    lab.write("raw/en/a.jsonl", texts + texts[:100])
    lab.set(splits={"validation": 0.2}).build()
    validation, train = set(lab.texts(split="validation")), set(lab.texts())
    assert not validation & train
    lab.write("raw/en/0.jsonl", prose(400, 1))
    lab.set(splits={"test": 0.2}, packing={"seed": 5}).build()
    assert set(lab.texts(split="validation")) & set(texts) == validation
    assert 120 < len(lab.texts(split="test")) < 240


def test_deduplication_keeps_a_held_out_copy_or_else_the_first(lab):
    lab.write("raw/en/train.jsonl", ["leak", "twice", "once", "twice"])
    lab.write("raw/en/validation.jsonl", ["leak"])
    lab.set(sources=[{"path": "raw/{language}/{split}.jsonl"}], packing={"deduplicate": True, "shuffle": False})
    counts = lab.run().languages["en"]
    assert (lab.texts(), lab.texts(split="validation")) == (["twice", "once"], ["leak"])
    assert ([row["record"] for row in lab.table()], counts["duplicates"], counts["held_out_copies"]) == ([2, 3], 1, 1)


def test_the_shuffle_mixes_files_and_follows_the_seed(lab):
    for number in range(2):
        lab.write(f"raw/en/{number}.jsonl", prose(100, number))
    lab.build()
    first = lab.texts()
    assert 30 < sum(text[0] == "0" for text in first[:100]) < 70
    lab.set(packing={"seed": 1}).build()
    assert lab.texts() != first
    assert sorted(lab.texts()) == sorted(first)


def test_the_bytes_do_not_depend_on_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 20_000)
    outputs = []
    for count in (None, 1, 3):
        monkeypatch.setattr(workers, "IN_PROCESS_BYTES", 0 if count else 10**9)
        lab = Lab(tmp_path / str(count))
        lab.write("raw/en/a.jsonl", prose(600))
        lab.write("raw/ru/a.csv", "text\n" + "\n".join(f'"{text}"' for text in prose(100, 1)))
        formats = ["huggingface", "parquet", "fairseq", "megatron", "llmc", "raw"]
        lab.set(output={"formats": formats, "shard_size": "20kB"}, compute={"workers": count}, splits={"test": 0.1})
        lab.set(tokenizer={"train": {"vocab_size": 500}}, sample={"max_bytes": "30kB"}).build()
        outputs.append(lab.published_bytes())
    assert outputs[0] == outputs[1] == outputs[2]
