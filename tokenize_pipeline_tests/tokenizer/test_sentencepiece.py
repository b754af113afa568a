"""A SentencePiece model gives SentencePiece's ids, on whichever engine runs it."""

import functools
import io
import shutil

import numpy as np
import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenize_pipeline.config.tokenizer import Tokenizer as Settings
from tokenize_pipeline.steps.tokenized_documents import encoders as opened
from tokenize_pipeline.tokenizer import encode
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.fast_form import FastForm
from tokenize_pipeline.tokenizer.load import load_vocabulary
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin
from tokenize_pipeline_tests.lab import ALL_TEXTS, prose
from tokenize_pipeline_tests.tokenizer.test_engines import TEXTS
from tokenize_pipeline_tests.tokenizer.test_loading import build

HARD = ["\uff76\uff9e", "\u2122\u0301", "<0x41>", "<sep>", "a▁", " " * 19, "the ferry"]
MIXED = st.lists(TEXTS | st.sampled_from(HARD), min_size=1, max_size=5).map("".join)
MODELS = {
    "unigram": {},
    "unigram with bytes": {"byte_fallback": True},
    "bpe": {"model_type": "bpe"},
    "bpe with symbols": {"model_type": "bpe", "byte_fallback": True, "user_defined_symbols": ["<sep>", "y t"]},
}


@functools.cache
def trained(name):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ALL_TEXTS + prose(200) + ["ガカ TM"] * 20),
        model_writer=model,
        vocab_size=900,
        minloglevel=2,
        **MODELS[name],
    )
    return model.getvalue()


@pytest.mark.parametrize("name", [*MODELS, "llama"])
def test_random_texts(tmp_path, llama_model, name, monkeypatch):
    model = llama_model.read_bytes() if name == "llama" else trained(name)
    (tmp_path / "own.model").write_bytes(model)
    vocabulary = load_vocabulary(TokenizerOrigin.parse("own.model", tmp_path), Settings())
    engine = choose_engine(vocabulary.spec, False, model)[0]
    assert (engine, bool(vocabulary.notes)) == (("fastokens", False) if name == "llama" else ("sentencepiece", True))
    encoder, processor = (
        Encoder(vocabulary.text, engine, False, model),
        sentencepiece.SentencePieceProcessor(model_proto=model),
    )

    @settings(max_examples=20)
    @given(st.lists(MIXED, min_size=1, max_size=20), st.sampled_from([1, 10**6]))
    def check(texts, long):
        monkeypatch.setattr(encode, "LONG_PIECE_CHARACTERS", long)
        texts, steps = [*texts, *HARD, ALL_TEXTS[0]], []
        lengths = encoder.encode_in_steps(texts, steps.append)
        assert [ids.tolist() for ids in np.split(np.concatenate(steps), np.cumsum(lengths)[:-1])] == processor.encode(
            texts
        )

    check()


def test_shards_have_its_ids_and_the_run_says_where_tokenizer_json_differs(lab):
    model, texts = trained("unigram with bytes"), HARD[:3]
    lab.write("own.model", model)
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    lab.set(packing={"suffix": HARD[0]})
    notes = build(lab, "own.model", texts).notes
    suffix = processor.encode(HARD[0])
    expected = [ids + suffix for ids in processor.encode(texts, add_bos=True, add_eos=True)]
    assert (lab.documents(), lab.manifest()["engine"]) == (expected, "sentencepiece")
    assert all(lab.tokenizer().encode(text, add_special_tokens=False).ids != processor.encode(text) for text in texts)
    assert "ｶﾞ" in notes[0] and "<0x41>" in notes[0]
    assert (lab.current() / "tokenizer/sentencepiece.model").read_bytes() == model
    shutil.copytree(lab.current() / "tokenizer", lab.root / "published")
    assert build(lab, "published", texts).work["files_tokenized"] == 0
    assert lab.documents() == expected


def test_added_and_parsed_tokens_part_the_text(lab):
    lab.write("own.model", trained("unigram"))
    build(lab, "own.model", [f"{HARD[0]}DNA tea</s>x"], added_tokens=["DNA"], parse_special_tokens=True)
    first, second, third = sentencepiece.SentencePieceProcessor(model_proto=trained("unigram")).encode(
        [HARD[0], " tea", "x"]
    )
    assert lab.documents() == [[1, *first, 900, *second, 2, *third, 2]]


def test_after_a_mismatch_sentencepiece_takes_over(lab, llama_model, monkeypatch):
    monkeypatch.setattr(opened, "_open", {})
    monkeypatch.setattr(FastForm, "with_prefix", lambda _, texts: [text.lower() for text in texts])
    assert "other ids than sentencepiece" in build(lab, llama_model, ALL_TEXTS).notes[-1]
    assert (lab.manifest()["engine"], lab.texts()) == ("sentencepiece", ALL_TEXTS)
