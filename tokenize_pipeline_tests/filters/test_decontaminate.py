"""`decontaminate`: what it finds, what it leaves alone, and what it rebuilds."""

import random
import re

import pyarrow.parquet as pq
import pytest

from tokenize_pipeline import RunFailed, status
from tokenize_pipeline.corpus import files
from tokenize_pipeline.filters import contamination, word_runs
from tokenize_pipeline_tests.lab import Lab

QUESTION = "Why did the well-known keeper of the İzmir lighthouse leave Straße 9 before the storm's first night?"
CHINESE = "灯塔的看守人在暴风雨来临之前，为什么离开了这座小岛？"
THAI = "ทำไมผู้ดูแลประภาคารจึงออกจากเกาะก่อนที่พายุจะมาถึงในคืนวันเสาร์ที่ผ่านมา"
SOURCES = [{"path": "raw/{language}"}, {"name": "exam", "path": "exam", "language": "en", "split": "test"}]


def words(count, seed):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(10**6)}" for _ in range(count))


def matches(lab, language="en"):
    file = lab.current(language) / "contamination.parquet"
    return pq.read_table(file).to_pylist() if file.exists() else []


def kept(lab, language="en"):
    return sorted(row["record"] for row in lab.table(language))


@pytest.fixture
def exam(lab):
    lab.write("exam/q.jsonl", ["Too short.", QUESTION, CHINESE, THAI])
    return lab.set(sources=SOURCES, decontaminate={"against": ["test"]})


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path).set(tokenizer={"train": {"vocab_size": 300}})


def test_a_shared_run_is_found_whatever_its_case_punctuation_and_script(exam):
    leaks = [
        QUESTION,
        QUESTION.upper(),
        re.sub(r"[^\w\s]", "", QUESTION),
        re.sub(r"\W+", " ,\n", QUESTION),
        QUESTION.replace("lighthouse", "ｌｉｇｈｔ\u00adhouse"),
        "why did the well known keeper of the izmir lighthouse leave strasse 9",
        "他问" + CHINESE.replace("，", " ")[4:18],
        THAI[5:60],
    ]
    near = ["why did the well known keeper of the izmir lighthouse leave strasse", CHINESE[:12], THAI[:30]]
    texts = [f"{words(5, n)} {text} {words(5, -n)}" for n, text in enumerate([*leaks, *near])]
    halves = QUESTION.split(" İzmir")  # No run spans two documents.
    exam.write("raw/en/a.jsonl", [*texts, halves[0], "İzmir" + halves[1], QUESTION])
    result = exam.build()
    assert kept(exam) == [9, 10, 11, 12, 13] and len(exam.table(split="test")) == 4
    assert (result.languages["en"]["contaminated"], result.languages["en"]["held_out_copies"]) == (8, 1)
    found = matches(exam)
    assert [(row["record"], row["held_out_record"]) for row in found] == [
        *((n, 2) for n in range(1, 7)),
        (7, 3),
        (8, 4),
        (14, 2),
    ]
    assert found[5] == {
        "language": "en",
        "file": "en/a.jsonl",
        "record": 6,
        "held_out_split": "test",
        "held_out_file": "q.jsonl",
        "held_out_record": 2,
        "words": "why did the well-known keeper of the izmir lighthouse leave strasse 9",
    }
    assert any("1 held-out document of fewer than 13 words" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_plain_search_across_ranges_blocks_and_languages(lab, monkeypatch, seed):
    for module, name, value in [
        (files, "PART_BYTES", 2000),
        (word_runs, "BLOCK_CHARACTERS", 200),
        (word_runs, "_OVERLAP", 40),
        (contamination, "_LEAST_HITS", 5),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(word_runs, "_powers", word_runs._powers.__wrapped__)
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choices(["a", "bb", "c", "dé", "ee", "f", "g"], k=rng.choice([3, 9, 20, 150])))

    def runs(text):
        return set(zip(*(text.split()[n:] for n in range(5)), strict=False))

    held = [text() for _ in range(40)]
    records = [{"text": text(), "lang": rng.choice(["en", "de"])} for _ in range(80)]
    records += records[:10]
    lab.write("exam/q.jsonl", held), lab.write("a.jsonl", records)
    lab.set(sources=[{"path": "a.jsonl", "language_field": "lang"}, SOURCES[1]], languages=["en", "de"])
    lab.set(decontaminate={"words": 5, "common": 1}).build()
    for language in ("en", "de"):
        own = {n: record["text"] for n, record in enumerate(records, 1) if record["lang"] == language}
        distinct = list(map(runs, set(own.values())))
        rare = {n: {run for run in runs(text) if sum(run in one for one in distinct) == 1} for n, text in own.items()}
        pairs = {(n, m) for n in own for m, text in enumerate(held, 1) if rare[n] & runs(text)}
        assert pairs and {(row["record"], row["held_out_record"]) for row in matches(lab, language)} == pairs
        assert kept(lab, language) == [n for n in own if n not in dict(pairs) and own[n] not in held]


def test_a_common_run_is_ignored_but_copies_of_one_text_are_not(exam):
    licence = words(20, 1)
    exam.write("exam/more.jsonl", [f"{licence} {words(20, 2)}"])
    exam.write("raw/en/a.jsonl", [f"{licence} {n}" for n in range(11)] + [f"See: {QUESTION}"] * 30)
    result = exam.build()
    assert kept(exam) == list(range(1, 12)) and result.languages["en"]["contaminated"] == 30
    assert any("8 held-out runs of words ignored" in note for note in result.notes)
    exam.write("raw/en/b.jsonl", ["clean"])
    assert exam.set(decontaminate={"common": 11}).build().languages["en"]["contaminated"] == 41


def test_only_a_language_whose_matches_change_gets_a_new_version(exam):
    def versions():
        result = exam.build()
        return {name: found["version"] for name, found in result.languages.items()}, result.work

    for n, language in enumerate(["en", "de", "fr"]):
        exam.write(f"raw/{language}/a.jsonl", [words(30, n), f"{language} {words(30, 10 + n)}"])
    exam.set(decontaminate=None)
    plain, _ = versions()
    exam.settings["decontaminate"] = {"against": "exam"}
    assert versions() == (plain, {"files_tokenized": 0, "tokenizers_trained": 0, "languages_packed": 0})
    assert status(exam.config)["up_to_date"]
    exam.write("exam/more.jsonl", [words(15, 11)])
    assert "searched" in status(exam.config)["languages"]["fr"]["stale"]["packed_shards"]
    after, _ = versions()
    assert after["fr"] == plain["fr"] and kept(exam, "de") == [1]
    listed = matches(exam, "de")
    result = exam.set(decontaminate={"action": "report"}).build()
    assert (kept(exam, "de"), matches(exam, "de"), result.languages["de"]["contaminated"]) == ([1, 2], listed, 0)
    assert result.work["languages_packed"] == 1


def test_new_held_out_text_waits_until_every_language_is_searched(exam):
    for n, language in enumerate(["en", "de", "fr"]):
        exam.write(f"raw/{language}/a.jsonl", [words(30, n), words(30, 10 + n)])
    exam.build()
    exam.write("exam/more.jsonl", [words(15, 11)])
    assert exam.build("en").languages["en"]["waiting"]
    exam.build("fr")
    assert len(exam.table(split="test")) == 4
    exam.build("de")
    assert (len(exam.table(split="test")), kept(exam, "de")) == (5, [1])


def test_a_split_that_is_drawn_by_hash_can_be_searched_for(lab):
    lab.write("raw/en/a.jsonl", [f"{words(15, n // 2)} {n}" for n in range(60)])
    lab.set(splits={"validation": 0.3}, decontaminate={"against": "validation"}).build()
    held = {(row["record"] - 1) // 2 for row in lab.table(split="validation")}
    assert 0 < len(held) < 30 and kept(lab) == [n + 1 for n in range(60) if n // 2 not in held]


def test_append_repacks_only_the_batch_with_a_new_match(exam):
    for n, name in enumerate("ab"):
        exam.write(f"raw/en/{name}.jsonl", [words(30, n), words(30, 10 + n)])
        exam.set(packing={"append": True}).build()
    first = min((exam.current() / "train/huggingface").glob("*.arrow"))
    inode = first.stat().st_ino
    exam.write("exam/more.jsonl", [words(15, 11)])
    assert exam.build().languages["en"]["contaminated"] == 1 and first.stat().st_ino == inode


def test_damage_is_repaired_and_gc_takes_only_what_is_no_longer_needed(exam):
    exam.write("raw/en/a.jsonl", ["clean", f"See: {QUESTION}"])
    exam.build()
    before, cache = exam.published_bytes(), exam.root / ".tokenize"
    assert not exam.gc().cache
    for file in [*cache.glob("words/*/*"), *cache.glob("masks/*/*")]:
        file.write_bytes(b"\2" + file.read_bytes()[1:])
    exam.build(force=["packed_shards"])
    assert exam.published_bytes() == before
    exam.write("exam/q.jsonl", [CHINESE, THAI, words(20, 0)])
    exam.build(), exam.gc(old_versions=True)
    assert not [file for file in cache.rglob("*") if file.is_file() and b"izmir lighthouse" in file.read_bytes()]


def test_wrong_names_and_too_much_held_out_text_are_refused(exam, monkeypatch):
    exam.write("raw/en/a.jsonl", ["clean"])
    with pytest.raises(RunFailed, match=r"'tset' is no held-out split or source. Choose `against` from exam, test"):
        exam.set(decontaminate={"against": "tset"}).build()
    assert not (exam.root / ".tokenize/parts").exists()
    monkeypatch.setattr(contamination, "MOST_HELD_OUT_BYTES", 100)
    with pytest.raises(RunFailed, match="takes up to 100 B"):
        exam.set(decontaminate={"against": "exam"}).build()
    with pytest.raises(RunFailed, match="no file is held out"):
        exam.set(sources=SOURCES[:1], decontaminate={"against": []}).build()
