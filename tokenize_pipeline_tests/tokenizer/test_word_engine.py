"""Word by word, the ids are those that the reference gives for the whole text."""

import base64
import functools
import json
import random
import string
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, pre_tokenizers

from tokenize_pipeline import PipelineError
from tokenize_pipeline.names import REFERENCE_ENGINE, WORD_ENGINE
from tokenize_pipeline.tokenizer import encode, patterns, word_engine
from tokenize_pipeline.tokenizer import reference as references
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.word_cuts import WordCutter, word_rules
from tokenize_pipeline_tests.lab import ALL_TEXTS, prose
from tokenize_pipeline_tests.tokenizer.test_engines import ADDED, CHARACTERS, SCRAPS, TEXTS, assert_same
from tokenize_pipeline_tests.tokenizer.test_loading import hub_folder
from tokenize_pipeline_tests.tokenizer.test_training import trained

BERT, T5 = "google-bert/bert-base-multilingual-cased", "google-t5/t5-small"
UNCASED = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}
FORMS = {
    "bert": (BERT, {}),
    "uncased": (BERT, {"normalizer": UNCASED}),
    "t5": (T5, {}),
    "bare": (BERT, {"normalizer": None, "pre_tokenizer": {"type": "WhitespaceSplit"}}),
} | {
    name: (BERT, {"normalizer": {"type": name}, "pre_tokenizer": {"type": "Whitespace"}})
    for name in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents")
}
EDGES = st.sampled_from([*" \t\n\r\v\f\x1c\x85\u200d\u0600\x01\u2003\u0338=#", "[SEP]", "語"])
SPACED = st.lists(TEXTS | EDGES, min_size=1, max_size=6).map("".join)
TRAINED = {
    "wordpiece": {"model": "wordpiece"},
    "unigram": {"model": "unigram", "split": "gpt2"},
    "normalized": {"model": "wordpiece", "split": "llama3", "digits": 2, "normalization": "nfkc", "lowercase": True},
}


def spec_of(form):
    name, changes = FORMS[form]
    return json.loads(Tokenizer.from_file(str(hub_folder(name) / "tokenizer.json")).to_str()) | changes


@functools.lru_cache(maxsize=3)
def engines(form, added=None, parse=False):
    tokenizer = Tokenizer.from_str(json.dumps(spec_of(form)))
    tokenizer.add_tokens([AddedToken(**token) for token in ADDED.get(added, [])])
    assert choose_engine(json.loads(tokenizer.to_str()), parse)[0] == WORD_ENGINE
    encoder = Encoder(tokenizer.to_str(), WORD_ENGINE, parse)
    return encoder, encoder.reference


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=30)
@given(st.lists(SPACED, min_size=1, max_size=30), st.sampled_from([1, 10**6]))
def test_random_texts(form, texts, limit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encode, "LONG_PIECE_CHARACTERS", limit)
        patch.setattr(word_engine, "MOST_BYTES", limit)
        for added, parse in ((None, False), ("flags", False), ("flags", True)):
            assert_same(*engines(form, added, parse), [*texts, " ".join(texts), *ALL_TEXTS])


@pytest.mark.parametrize("form", ["uncased", "t5"])
def test_every_character_at_the_edges_of_a_word(form):
    assert_same(*engines(form), [f"a {c}b a{c} b {c}\u0301 a{c}={c}a" for c in CHARACTERS])


@functools.cache
def trained_engines(form):
    tokenizer = trained(**TRAINED[form])
    assert choose_engine(json.loads(tokenizer.to_str()), False)[0] == WORD_ENGINE
    encoder = Encoder(tokenizer.to_str(), WORD_ENGINE, False)
    return encoder, encoder.reference


@pytest.mark.parametrize("form", TRAINED)
@settings(max_examples=30, deadline=None)
@given(st.lists(SPACED, min_size=1, max_size=30))
def test_tokenizers_that_we_train(form, texts):
    assert_same(*trained_engines(form), [*texts, " ".join(texts), *ALL_TEXTS])


def test_each_split_pattern_cuts_where_the_words_are_cut():
    """A small vocabulary would hide most wrong cuts, so this compares the pattern's own pieces."""
    rng, spaces = random.Random(0), [c for c in CHARACTERS if c.isspace() or c == "\u180e"]
    scraps = [*map(chr, range(128)), *spaces, *SCRAPS, *["a", "A", "1", " ", "'", "\n"] * 20]
    texts = ["".join(rng.choices(scraps, k=3000)), "".join(f"a{space}  b" for space in spaces)]
    words = WordCutter(word_rules(json.loads(trained_engines("wordpiece")[1].to_str()), False)).cut(texts)
    assert words.counts.sum() > 500
    for pattern in patterns.COMPARED:
        split = pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str
        by_word = [piece for n in words.positions for piece, _ in split(words.distinct[n])]
        assert by_word == [piece for text in texts for piece, _ in split(text)]


def test_a_word_longer_than_a_batch_keeps_its_place(monkeypatch):
    monkeypatch.setattr(references, "BATCH_CHARACTERS", 10)
    assert_same(*engines("bert"), ["short", "one unaccustomedly long", " ", "last"])


@pytest.mark.parametrize("form", ["bert", "uncased", "bare", "t5"])
def test_plain_words_of_every_length(form):
    encoder, tokenizer = engines(form)
    assert encoder._engine._plain
    rng, pieces = random.Random(0), [piece.lstrip("#▁") for piece in sorted(tokenizer.get_vocab()) if piece.isascii()]
    noise = base64.b64encode(rng.randbytes(15_000)).decode()
    joined = ["".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(5000)]
    assert_same(encoder, tokenizer, [noise, " ".join(joined), " ".join("aB3"[n % 3] * n for n in range(1, 104))])


@pytest.mark.parametrize("missing", ["q", "##q"])
def test_a_word_with_an_unknown_letter_is_unknown_as_a_whole(missing):
    tokens = ["[UNK]", *(prefix + c for prefix in ("", "##") for c in string.ascii_letters + string.digits)]
    tokens.remove(missing)
    tokenizer = Tokenizer(models.WordPiece({token: n for n, token in enumerate(tokens)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    assert_same(Encoder(tokenizer.to_str(), WORD_ENGINE, False), tokenizer, ["ab qa aq b"])


def test_the_guard_for_graphemes_is_needed():
    (encoder, reference), words = engines("t5"), ["a", "\u200d\u0301b"]
    assert reference.encode(" ".join(words)).ids != reference.encode(words, is_pretokenized=True).ids
    assert_same(encoder, reference, ["before", " ".join(words), "after"])


def test_threads_do_not_share_word_numbers():
    pair = engines("bert")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: assert_same(*pair, [f"{seed}{text}" for text in prose(200, seed)]), range(24)))


def test_a_refused_text_leaves_no_wrong_word_behind():
    model = {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "missing"}
    encoder = Encoder(json.dumps(spec_of("bare") | {"model": model, "added_tokens": []}), WORD_ENGINE, False)
    with pytest.raises(PipelineError, match="cannot encode"):
        encoder.encode(["unknown b"])
    assert encoder.encode(["a b"])[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    "change",
    [
        {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}},
        {"normalizer": {"type": "Replace", "pattern": {"String": "a b"}, "content": "c"}},
        {"added_tokens": [{"content": "New York", "special": False}]},
    ],
    ids=["spaces kept", "normalizer", "added token"],
)
def test_a_tokenizer_that_looks_across_spaces_reads_whole_texts(change):
    assert choose_engine(spec_of("t5") | change, False)[0] == REFERENCE_ENGINE
