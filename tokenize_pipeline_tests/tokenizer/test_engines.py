"""The fast engine's ids are the reference's."""

import functools
import inspect
import json
import random

import fastokens
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, pre_tokenizers
from transformers import GemmaTokenizer, tokenization_utils_tokenizers
from transformers.models.qwen2 import tokenization_qwen2 as qwen2
from transformers.models.qwen3_5 import tokenization_qwen3_5 as qwen3_5

from tokenize_pipeline.config.tokenizer import MOST_DIGITS
from tokenize_pipeline.steps.tokenized_documents import encoders as opened
from tokenize_pipeline.tokenizer import encode, fast_engine, patterns
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.fast_form import FastForm
from tokenize_pipeline.tokenizer.sentencepiece_model import convert_sentencepiece
from tokenize_pipeline_tests.lab import ALL_TEXTS, prose

BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
SCRAPS = [
    *" \n\t\r'▁_./ア1²½é\u0301ſ\u180eΣİﬁ\u00a0\u3000日😀\0",
    "  ",
    "'s",
    "'S",
    "'LL",
    "1024",
    "The",
    " the",
    "<s>",
    "</s>",
    "<X>",
    "<X1>",
    "<0x41>",
    "<unk>",
    "ry",
]
TEXTS = st.lists(st.one_of(st.sampled_from(SCRAPS), st.text(max_size=3, min_size=1)), min_size=1, max_size=14).map(
    "".join
)
# Left out: surrogates, and the insides of the large blocks of Han and Hangul.
SPANS = (0, 0x4E10), (0x9F00, 0xAC10), (0xD700, 0xD800), (0xE000, 0x20010), (0x2A600, 0x34000), (0xE0000, 0xE0200)
CHARACTERS = [chr(n) for span in SPANS for n in range(*span)]


def split(*regexes, behavior="Isolated", invert=False):
    steps = [{"type": "Split", "pattern": {"Regex": text}, "behavior": behavior, "invert": invert} for text in regexes]
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, BYTES | {"use_regex": False}]}}


def metaspace(scheme):
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False},
    }


DIGITS = {
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": True}, BYTES]}
}
PATTERNS = {
    name: getattr(patterns, name) for name in ("GPT2", "LLAMA3", "CL100K", "QWEN2", "QWEN3_5", "O200K", "TEKKEN")
}
SPLITS = {"gpt2": {}, "digits": DIGITS, "deepseek": split(*patterns.DEEPSEEK3)}
SPLITS |= {name: split(pattern) for name, pattern in PATTERNS.items()}
FORMS = SPLITS | {name: {"normalizer": {"type": name}} for name in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase")}
FORMS |= {
    "prefix": {"pre_tokenizer": BYTES | {"add_prefix_space": True}},
    "prefix and NFKC": {"pre_tokenizer": BYTES | {"add_prefix_space": True}, "normalizer": {"type": "NFKC"}},
    "prepend": split(patterns.O200K) | {"normalizer": {"type": "Prepend", "prepend": " "}},
    "suffix": {},
    "suffix and digits": DIGITS,
    "NFKC and digits": DIGITS | {"normalizer": {"type": "NFKC"}},
    "ignore merges": split(patterns.LLAMA3),
    "only matches": split(patterns.LLAMA3, behavior="Removed", invert=True),
    "llama": {},
    "llama as gemma": {
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"String": " "},
            "behavior": "MergedWithPrevious",
            "invert": False,
        },
    },
    **{f"llama {scheme}": metaspace(scheme) for scheme in ("first", "always", "never")},
}
ADDED = {
    "none": [],
    "plain": [{"content": "<X>"}, {"content": "  "}, {"content": "s>"}, {"content": "\n\n"}, {"content": "▁▁"}],
    "numbers": [{"content": "02"}, {"content": "²"}, {"content": "<X1>", "special": True}],
    "flags": [{"content": "<X>", "lstrip": True, "rstrip": True}, {"content": "ry", "single_word": True}],
}
STEP = 100  # The characters that these engines take at once.


@pytest.fixture(scope="module")
def engines(tiny_tokenizer, llama_model):
    @functools.cache
    def make(form, added, parse):
        spec = json.loads(
            convert_sentencepiece(llama_model)[0].to_str() if "llama" in form else tiny_tokenizer.read_text()
        )
        spec |= FORMS[form]
        vocab = spec["model"]["vocab"]
        if "suffix" in form:
            spec["model"]["end_of_word_suffix"] = "</w>"
            vocab |= {token + "</w>": len(vocab) + n for n, token in enumerate([t for t in vocab if len(t) == 1])}
        spec["model"]["ignore_merges"] = form == "ignore merges"
        reference = Tokenizer.from_str(json.dumps(spec))
        reference.add_tokens([AddedToken(**token, normalized=False) for token in ADDED[added]])
        reference.encode_special_tokens = not parse
        assert choose_engine(json.loads(reference.to_str()), parse) == ("fastokens", "")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fast_engine.FastEngine, "step_characters", STEP)
            return Encoder(reference.to_str(), "fastokens", parse), reference

    return make


def assert_same(encoder, reference, texts):
    steps = []
    lengths = encoder.encode_in_steps(texts, steps.append)
    found = [piece.tolist() for piece in np.split(np.concatenate(steps), np.cumsum(lengths)[:-1])]
    for text, ours, expected in zip(
        texts, found, reference.encode_batch_fast(texts, add_special_tokens=False), strict=True
    ):
        assert ours == expected.ids, ascii(text)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=30)
@given(st.lists(TEXTS, min_size=1, max_size=30), st.sampled_from([1, 10**6]))
def test_random_texts(engines, form, texts, long):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast_engine, "PIECE_CHARACTERS", 1)
        patch.setattr(encode, "LONG_PIECE_CHARACTERS", long)
        patch.setattr(encode, "BATCH_CHARACTERS", STEP)
        for added in ADDED if "digits" in form else ADDED.keys() - {"numbers"}:
            for parse in (False, True):
                assert_same(*engines(form, added, parse), [*texts, "ſ" + "y the".join(texts), " ".join(texts) + "ſ"])


@pytest.mark.parametrize("form", FORMS)
def test_real_text(engines, form, monkeypatch):
    monkeypatch.setattr(encode, "LONG_PIECE_CHARACTERS", 10)
    monkeypatch.setattr(encode, "BATCH_CHARACTERS", STEP)
    assert_same(*engines(form, "none", False), [*ALL_TEXTS, " ".join(prose(2000)), " " * 3000, "a" * 3000])


@pytest.mark.parametrize("form", [*SPLITS, "Lowercase"])
def test_every_character_is_classed_alike(tiny_tokenizer, form):
    """With a vocabulary in which each letter, digit, sign and space merges with any byte, every cut shows."""
    spec = json.loads(tiny_tokenizer.read_text()) | FORMS[form] | {"added_tokens": []}
    alphabet = [token for token in spec["model"]["vocab"] if len(token) == 1]
    merges = sorted({pair for mark in "aA1!ĠĊ'" for byte in alphabet for pair in ((mark, byte), (byte, mark))})
    spec["model"] |= {
        "vocab": {token: n for n, token in enumerate([*alphabet, *map("".join, merges)])},
        "merges": merges,
    }
    texts = [f"a{c}a|A{c}Aa|1{c}1|!{c}!|  {c}  |a'{c}a|\n{c}" for c in CHARACTERS]
    assert_same(Encoder(json.dumps(spec), "fastokens", False), Tokenizer.from_str(json.dumps(spec)), texts)


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_matches_every_character(name):
    step = pre_tokenizers.Split(Regex(PATTERNS[name]), "removed")
    assert [character for character in CHARACTERS if step.pre_tokenize_str(character)] == []


def test_the_patterns_are_spelled_as_transformers_spells_them():
    assert (patterns.QWEN2, patterns.QWEN3_5) == (qwen2.PRETOKENIZE_REGEX, qwen3_5.PRETOKENIZE_REGEX)
    assert patterns.TEKKEN in inspect.getsource(tokenization_utils_tokenizers)
    gemma = json.loads(GemmaTokenizer().backend_tokenizer.to_str())
    assert gemma == gemma | FORMS["llama as gemma"]


def test_the_guard_for_disputed_characters_is_needed(tiny_tokenizer):
    spec = json.loads(tiny_tokenizer.read_text()) | split(patterns.O200K)
    vocab = spec["model"]["vocab"]
    vocab["a'"] = len(vocab)
    spec["model"]["merges"].append(["a", "'"])
    text = json.dumps(spec)
    assert fastokens.Tokenizer.from_json_str(text).encode("a'ſ").ids != Tokenizer.from_str(text).encode("a'ſ").ids
    assert_same(Encoder(text, "fastokens", False), Tokenizer.from_str(text), ["before", "a'ſ", "ſ", "after"])


@pytest.mark.parametrize("parse", [False, True])
def test_a_special_token_hides_no_digit(tiny_tokenizer, parse):
    spec = json.loads(tiny_tokenizer.read_text()) | DIGITS
    spec["model"]["vocab"]["11"] = len(spec["model"]["vocab"])
    spec["model"]["merges"].append(["1", "1"])
    reference = Tokenizer.from_str(json.dumps(spec))
    reference.add_special_tokens(["<11>"])
    reference.encode_special_tokens = not parse
    assert_same(Encoder(reference.to_str(), "fastokens", parse), reference, ["a<11>b", "½", "  ٣٣ 11½"])


def test_a_pattern_that_no_test_compared_stays_on_the_reference(tiny_tokenizer):
    spec = json.loads(tiny_tokenizer.read_text()) | split(patterns.LLAMA3.replace("{1,3}", "{1,3}+"))
    assert choose_engine(spec, False) == ("tokenizers", "fastokens cannot run the pre-tokenizer Split + ByteLevel")


def test_after_a_mismatch_all_text_of_the_tokenizer_is_encoded_again(lab, monkeypatch):
    lab.write("raw/ru/a.jsonl", ["built earlier"])
    lab.build()
    lab.write("raw/en/a.jsonl", ALL_TEXTS)
    monkeypatch.setattr(opened, "_open", {})
    monkeypatch.setattr(FastForm, "with_prefix", lambda _, texts: [text.lower() for text in texts])
    result = lab.run()
    assert any("fastokens gave other ids" in note for note in result.notes)
    assert [found["engine"] for found in result.languages.values()] == ["tokenizers"] * 2
    assert sorted(lab.texts()) == sorted(ALL_TEXTS)
    assert lab.run().dagster_run_id is None


@pytest.mark.parametrize("name", patterns.SPLITS)
def test_each_length_of_digit_groups(tiny_tokenizer, name):
    spec, rng = json.loads(tiny_tokenizer.read_text()), random.Random(0)
    vocab = spec["model"]["vocab"]
    for pair in [("1", "1"), ("Ġ", "1"), ("11", "1"), ("1", "Â"), ("²", "1"), ("1", "a")]:
        vocab.setdefault("".join(pair), len(vocab))
        spec["model"]["merges"].append(pair)
    texts = ["".join(rng.choices(["1", "111", "1" * 7, *"² a\n.٣"], k=12)) for _ in range(200)]
    for digits in range(1, MOST_DIGITS + 1):
        text = json.dumps(spec | split(patterns.split_for(name, digits)))
        assert_same(Encoder(text, "fastokens", False), Tokenizer.from_str(text), texts)
