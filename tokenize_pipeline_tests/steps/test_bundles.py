"""Many small parts share a file in the cache, and that changes nothing else."""

import shutil

import pytest

from tokenize_pipeline import PipelineError
from tokenize_pipeline.steps.tokenized_documents import worker
from tokenize_pipeline_tests.chat.talk import CHATML, assistant, user
from tokenize_pipeline_tests.lab import jsonl, prose
from tokenize_pipeline_tests.steps.test_damage import DAMAGE

SETTINGS = {
    "plain": {},
    "in order": {"packing": {"shuffle": False}},
    "held out": {
        "splits": {"validation": 0.2},
        "packing": {"deduplicate": True},
        "decontaminate": {"words": 8, "against": ["validation"]},
    },
    "sentences": {
        "sources": [{"path": "raw/{language}", "segments": "line"}],
        "packing": {"strategy": "sentences", "sequence_length": 64},
    },
    "filtered": {"sources": [{"path": "raw/{language}", "where": "n % 2 = 0", "keep_fields": ["n"]}]},
    "languages": {"sources": [{"path": "raw", "language_field": "in"}], "languages": ["en", "ru"]},
}


def fill(lab):
    for number in range(40):
        texts = [text.replace(" ", "\n", 1) for text in prose(number % 7, number % 33)]
        records = [{"text": text, "n": n, "in": ["en", "ru"][n % 2]} for n, text in enumerate(texts)]
        lab.write(f"raw/en/{number:02d}.jsonl", jsonl(records) + b"\n" * number + b"{broken\n" * (number % 9 == 5))
    return lab.set(on_bad_record="skip")


def cached(lab, kind):
    return [file for file in (lab.root / ".tokenize" / kind).rglob("*") if file.is_file()]


def repack(lab):
    """Returns the number of files that it had to tokenize."""
    shutil.rmtree(lab.root / "out")
    return lab.build().work["files_tokenized"]


@pytest.mark.parametrize("case", SETTINGS)
def test_the_output_is_that_of_separate_parts(lab, monkeypatch, case):
    fill(lab).set(**SETTINGS[case]).build()
    expected = lab.published_bytes()
    assert (len(cached(lab, "bundles")), cached(lab, "parts")) == (1, [])
    assert repack(lab) == 0 and lab.published_bytes() == expected
    shutil.rmtree(lab.root / ".tokenize")
    monkeypatch.setattr(worker, "FEWEST_IN_BUNDLE", 1000)
    repack(lab)
    assert not cached(lab, "bundles") and lab.published_bytes() == expected


def test_a_bundle_may_hold_both_conversations_and_plain_text(lab):
    lab.write("tok/chat_template.jinja", CHATML.replace("<|im_start|>", "<s>").replace("<|im_end|>", "</s>"))
    for number, text in enumerate(texts := prose(20)):
        lab.write(f"chats/{number}.jsonl", [{"messages": [user(text), assistant("Yes.")]}])
        lab.write(f"raw/en/{number}.jsonl", [text])
    sources = [{"path": "chats", "language": "en", "messages_field": "messages"}, {"path": "raw/{language}"}]
    lab.set(sources=sources, tokenizer={"load": "tok"}, packing={"strategy": "documents"}).build()
    assert len(cached(lab, "bundles")) == 1
    assert sorted(lab.texts()) == sorted([*texts, *(f"user\n{text}assistant\nYes." for text in texts)])


def test_an_edit_tokenizes_one_file_and_a_rename_none(lab):
    fill(lab).build()
    lab.write("raw/en/03.jsonl", ["edited"])
    (lab.root / "raw/en/04.jsonl").rename(lab.root / "raw/en/z.jsonl")
    assert lab.build().work["files_tokenized"] == 1
    assert "edited" in lab.texts()


def test_a_bad_record_that_was_skipped_is_an_error_once_it_may_not_be(lab):
    fill(lab).build()
    with pytest.raises(PipelineError, match=r"05\.jsonl, line 11: invalid JSON"):
        lab.set(on_bad_record="fail").build()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("case", ["plain", "filtered"])
def test_a_damaged_bundle_is_mended_once(lab, damage, case):
    fill(lab).set(**SETTINGS[case]).build()
    expected = lab.published_bytes()
    DAMAGE[damage](*cached(lab, "bundles"))
    shutil.rmtree(lab.root / ".tokenize/masks", ignore_errors=True)
    assert repack(lab) > 0 and lab.published_bytes() == expected
    assert repack(lab) == 0
    lab.gc()
    assert repack(lab) == 0 and lab.published_bytes() == expected


def test_gc_takes_a_removed_file_out_of_every_bundle(lab):
    secret = "Zebra xylophone quartz, 8675309."
    fill(lab).write("raw/en/20-secret.jsonl", [secret])
    lab.build()
    lab.build(force=["tokenized_documents"])
    ids = b"".join(token.to_bytes(2, "little") for token in lab.tokenizer().encode(secret).ids)
    assert [ids in file.read_bytes() for file in cached(lab, "bundles")] == [True, True]
    (lab.root / "raw/en/20-secret.jsonl").unlink()
    lab.build()
    expected = lab.published_bytes()
    lab.gc()
    assert [ids in file.read_bytes() for file in cached(lab, "bundles")] == [False]
    assert not lab.gc(dry_run=True).cache
    assert repack(lab) == 0 and lab.published_bytes() == expected


def test_small_files_are_filtered_together_but_each_by_its_own_types(lab):
    for number, value in enumerate([1, 2, 2.5, "4", 0, 7]):
        lab.write(f"raw/en/{number}.jsonl", [{"text": f"{value} {n}", "score": value} for n in range(number + 1)])
    lab.set(sources=[{"path": "raw/{language}", "where": "score::DOUBLE > 1"}]).build()
    assert sorted(text.split()[0] for text in lab.texts()) == ["2"] * 2 + ["2.5"] * 3 + ["4"] * 4 + ["7"] * 6


def test_the_file_on_which_a_filter_fails_is_named_among_many(lab):
    for number in range(40):
        lab.write(f"raw/en/{number:02d}.jsonl", [{"text": f"text {number}", "score": "N/A" if number == 7 else "3"}])
    with pytest.raises(PipelineError, match=r"07\.jsonl: `where` .* cannot be evaluated"):
        lab.set(sources=[{"path": "raw/{language}", "where": "score::INT > 1"}]).build()
