"""A long document is cut where that is exact, and is a bad record where it cannot be."""

import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer

from tokenize_pipeline import PipelineError
from tokenize_pipeline.corpus import sampling
from tokenize_pipeline.steps.tokenized_documents import part_writer
from tokenize_pipeline.tokenizer import encode, patterns
from tokenize_pipeline.tokenizer.byte_alphabet import to_token
from tokenize_pipeline.tokenizer.encode import Encoder
from tokenize_pipeline.tokenizer.pieces import Cutter
from tokenize_pipeline.tokenizer.sentencepiece_model import convert_sentencepiece
from tokenize_pipeline_tests.lab import ALL_TEXTS, prose
from tokenize_pipeline_tests.tokenizer.test_engines import ADDED, BYTES, FORMS, SCRAPS, assert_same, metaspace, split
from tokenize_pipeline_tests.tokenizer.test_loading import hub_folder
from tokenize_pipeline_tests.tokenizer.test_word_engine import T5, spec_of

RANDOM = random.Random(0)
BASE64 = base64.b64encode(RANDOM.randbytes(3000)).decode()
HAN = "".join(map(chr, RANDOM.choices(range(0x4E00, 0x5000), k=4000)))
CHINESE = "。".join(HAN[start : start + 20] for start in range(0, 4000, 20)) + "\uf900"
DENSE_SCRAPS = [*SCRAPS, *"aAbly12中文の한，。,=/\u0338\u1161क्", "New York"]
DENSE = st.lists(st.sampled_from(DENSE_SCRAPS), min_size=2, max_size=40)
FALCON = [{"type": "Punctuation", "behavior": "Contiguous"}, BYTES, {"type": "Digits", "individual_digits": False}]
MORE_FORMS = {"falcon": {"pre_tokenizer": {"type": "Sequence", "pretokenizers": FALCON}}}


def merging_everything(spec):
    """Many pairs of bytes merge, so that a wrong cut shows, and the others leave a place to cut a word."""
    alphabet = sorted(token for token in spec["model"]["vocab"] if len(token) == 1)
    used = sorted(set(to_token("".join(DENSE_SCRAPS).encode())))
    merges = [(left, right) for left in used for right in used if (ord(left) + ord(right)) % 5]
    random.Random(0).shuffle(merges)
    vocab = {token: n for n, token in enumerate([*alphabet, *map("".join, merges)])}
    return spec | {"model": spec["model"] | {"vocab": vocab, "merges": merges}, "added_tokens": []}


@pytest.fixture(scope="module")
def specs(tiny_tokenizer, llama_model):
    llama = json.loads(convert_sentencepiece(llama_model)[0].to_str())
    dense = merging_everything(json.loads(tiny_tokenizer.read_text()))
    found = {name: (llama if "llama" in name else dense) | form for name, form in (FORMS | MORE_FORMS).items()}
    return found | {"bert": spec_of("uncased"), "t5": spec_of("t5"), "marked": spec_of("t5") | metaspace("first")}


@pytest.mark.parametrize(
    "form", ["gpt2", "digits", "deepseek", "LLAMA3", "O200K", "NFKC", "prepend", "falcon", "llama", "bert", "t5"]
)
def test_every_cut_is_exact(specs, form, monkeypatch):
    monkeypatch.setattr(encode, "LONG_PIECE_CHARACTERS", 1)
    tokenizer = Tokenizer.from_str(json.dumps(specs[form]))
    encoders = [Encoder(tokenizer.to_str(), "tokenizers", False)]
    tokenizer.add_tokens([*(AddedToken(**token) for token in ADDED["flags"]), "New York", "文，"])
    encoders.append(Encoder(tokenizer.to_str(), "tokenizers", True))

    @settings(max_examples=10)
    @given(st.lists(DENSE.map("".join), min_size=10, max_size=20))
    def check(texts):
        for encoder in encoders:
            assert_same(encoder, encoder.reference, texts)

    check()
    assert len(list(Cutter(encoders[1].reference).cut(ALL_TEXTS[0], 1))) > 3
    assert_same(encoders[0], encoders[0].reference, [*ALL_TEXTS, BASE64, CHINESE[-500:], HAN[:500]])


@pytest.mark.parametrize(
    ("form", "cuttable"),
    [
        ("gpt2", ["prose", "base64", "chinese", "han"]),
        ("O200K", ["prose", "base64", "chinese"]),
        ("llama first", ["prose", "base64", "chinese", "han"]),
        ("bert", ["prose", "base64", "chinese", "han"]),
        ("t5", ["prose"]),
        ("marked", []),
        ("unknown", []),
    ],
)
def test_which_texts_have_cuts(specs, form, cuttable):
    spec = specs.get(form) or specs["gpt2"] | split(patterns.GPT2 + "|x")
    cutter = Cutter(Tokenizer.from_str(json.dumps(spec)))
    texts = {"prose": " ".join(prose(50)), "base64": BASE64, "chinese": CHINESE, "han": HAN, "a": "a" * 4000}
    longest = {name: max(end - start for _, start, end in cutter.cut(text, 100)) for name, text in texts.items()}
    assert [name for name, size in longest.items() if size < 500] == cuttable


def test_one_character_for_the_reference_does_not_send_it_the_document(monkeypatch):
    text = Tokenizer.from_file(str(hub_folder("EleutherAI/pythia-70m") / "tokenizer.json")).to_str()
    encoder, given_to_reference = Encoder(text, "fastokens", False), []
    real = encoder._reference.encode
    monkeypatch.setattr(encoder._reference, "encode", lambda texts: given_to_reference.extend(texts) or real(texts))
    monkeypatch.setattr(encoder, "_spot_check", lambda *_: None)
    assert_same(encoder, encoder.reference, [CHINESE[:-1] * 10 + CHINESE + HAN * 10])
    assert 0 < sum(map(len, given_to_reference)) < 2000


@pytest.mark.parametrize(("load", "size", "limit"), [("tok", 4_100_000, "4.0 MB"), (T5, 600_000, "500.0 kB")])
def test_a_stretch_with_no_cut_is_a_bad_record(lab, load, size, limit):
    lab.write("raw/en/a.jsonl", ["one", "two words " + "a" * size, "three"])
    with pytest.raises(PipelineError, match=rf"a\.jsonl, line 2: .* more than the limit of {limit} .*on_bad_record"):
        lab.set(tokenizer={"load": load}).build()
    counts = lab.set(on_bad_record="skip").build().languages["en"]
    assert (counts["documents"], counts["rejected"], sorted(lab.texts())) == (2, 1, ["one", "three"])
    assert limit in (lab.current() / "rejected.jsonl").read_text()


def test_the_limit_is_that_of_the_engine_which_would_encode_the_stretch(tiny_tokenizer):
    encoder = Encoder(tiny_tokenizer.read_text(), "fastokens", False)
    assert encoder.why_refused("a" * 4_000_000) is None
    assert "1.0 MB" in encoder.why_refused("ſ" + "a" * 1_100_000)
    assert encoder.why_refused("ſ" + "a" * 999_000 + " b " + "a" * 2_000_000) is None


def test_with_line_segments_each_line_counts_alone(lab, monkeypatch):
    monkeypatch.setattr(part_writer, "ALWAYS_ENCODED_BYTES", 0)
    monkeypatch.setattr(Encoder, "why_refused", lambda _, text: "too long" if len(text) > 41 else None)
    lab.write("raw/en/a.jsonl", [("x" * 41 + "\n") * 3])
    assert lab.set(sources=[{"path": "raw/{language}", "segments": "line"}]).build().languages["en"]["documents"] == 1


def test_one_document_gives_the_sample_a_bounded_amount_of_distinct_text(training_lab, monkeypatch):
    monkeypatch.setattr(sampling, "PASSAGE_CHARACTERS", 5000)
    monkeypatch.setattr(sampling, "DISTINCT_BYTES_PER_DOCUMENT", 30_000)
    repetitive = " ".join(ALL_TEXTS * 20)
    training_lab.write("raw/en/a.jsonl", [repetitive])
    training_lab.write("raw/xx/a.jsonl", [base64.b64encode(random.Random(1).randbytes(150_000)).decode()])
    training_lab.build()
    sampled = training_lab.manifest()["tokenizer_origin"]["sample"]["languages"]
    assert (sampled["en"]["bytes"], sampled["xx"]["bytes"]) == (len(repetitive.encode()), 30_000)


@pytest.mark.parametrize(("split", "is_whole"), [("o200k", True), ("whitespace", False)])
def test_a_table_of_names_has_few_distinct_words_unless_they_stay_whole(training_lab, monkeypatch, split, is_whole):
    monkeypatch.setattr(sampling, "PASSAGE_CHARACTERS", 5000)
    monkeypatch.setattr(sampling, "DISTINCT_BYTES_PER_DOCUMENT", 30_000)
    table = " ".join(f"row{row}_column{column}" for row in range(100) for column in range(100))
    training_lab.write("raw/en/a.jsonl", [table])
    training_lab.set(tokenizer={"train": {"split": split, "vocab_size": 300}}).build()
    sampled = training_lab.manifest()["tokenizer_origin"]["sample"]["languages"]["en"]
    assert (sampled["bytes"] == len(table)) == is_whole
