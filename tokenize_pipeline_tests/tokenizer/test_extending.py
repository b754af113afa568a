"""An extended tokenizer keeps all that it had, and is kept and guarded like a trained one."""

import itertools
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer
from transformers import AutoTokenizer

from tokenize_pipeline import PipelineError, RunFailed, status
from tokenize_pipeline.commands.report.sections import measure_languages
from tokenize_pipeline.tokenizer.byte_alphabet import to_token
from tokenize_pipeline.tokenizer.merging import BREAK, learn_merges
from tokenize_pipeline.tokenizer.sentencepiece_model import convert_sentencepiece
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary
from tokenize_pipeline.tokenizer.word_counts import count_distinct_words
from tokenize_pipeline_tests.lab import ALL_TEXTS, SAMPLE, prose
from tokenize_pipeline_tests.tokenizer.test_engines import FORMS
from tokenize_pipeline_tests.tokenizer.test_loading import hub_folder
from tokenize_pipeline_tests.tokenizer.test_rank_files import open_tiktoken

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEK = ["Το πλοίο φεύγει στις 1024, και το τσάι είναι ζεστό.  Το πλοίο γυρίζει!\n", "το τσάι και το πλοίο 1024"] * 3
TEXTS = [*SAMPLE["ru"], *GREEK, *prose(40)]


def plain_merges(words, least, banned):
    words, found = [(list(word), weight) for word, weight in words], []
    while True:
        counts = Counter()
        for word, weight in words:
            for pair in itertools.pairwise(word):
                counts[pair] += weight * (pair != banned)
        best = min(counts, key=lambda pair: (-counts[pair], pair), default=None)
        if best is None or counts[best] < least:
            return found
        for word, _ in words:
            for n in range(len(word)):
                if tuple(word[n : n + 2]) == best:
                    word[n : n + 2] = [3 + len(found)]
        found.append((*best, counts[best]))


@given(
    st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=12), st.integers(1, 4)), max_size=12),
    st.integers(1, 3),
)
def test_merges_equal_those_of_plain_bpe(words, least):
    symbols = np.array([BREAK, *(symbol for word, _ in words for symbol in [*word, BREAK])], np.int32)
    weights = np.array([0, *(weight for word, weight in words for _ in [*word, BREAK])], np.uint32)
    found = learn_merges(symbols, weights, 3, least, lambda *pair: pair != (1, 2))
    assert list(found) == plain_merges(words, least, (1, 2))


def extended(lab, load, tokens=120, **settings):
    lab.write("raw/en/a.jsonl", TEXTS)
    lab.set(tokenizer={"load": str(load), "extend": {"tokens": tokens}, **settings}, packing={"shuffle": False})
    return lab.build()


def bare(tokenizer, texts):
    return [encoding.ids for encoding in tokenizer.encode_batch(texts, add_special_tokens=False)]


@pytest.mark.parametrize("name", ["tiny", "llama", SMOL])
def test_old_ids_stay_and_each_new_token_is_reachable_and_listed(lab, llama_model, name):
    load = {"tiny": lab.root / "tok/tokenizer.json", "llama": llama_model}.get(name, name)
    if name == "llama":
        old = convert_sentencepiece(load)[0]
    else:
        old = Tokenizer.from_file(str(hub_folder(name) / "tokenizer.json" if name == SMOL else load))
    extended(lab, load, save={"forms": [] if name == "llama" else ["tiktoken"]})
    new, folder, first = lab.tokenizer(), lab.current() / "tokenizer", old.get_vocab_size()
    assert new.get_vocab().items() >= old.get_vocab().items()
    assert new.get_added_tokens_decoder() == old.get_added_tokens_decoder()
    replaced = {int(number): ids for number, ids in json.loads((folder / "new_tokens.json").read_text()).items()}
    assert list(replaced) == list(range(first, first + 120)) == sorted(new.get_vocab().values())[first:]
    for number, old_ids in replaced.items():
        token = new.id_to_token(number)
        assert [piece.id for piece in new.model.tokenize(token)] == [number]
        assert [piece.id for piece in old.model.tokenize(token)] == old_ids
    texts = [*TEXTS, *ALL_TEXTS]
    ids = bare(new, texts)
    assert [[n for one in row for n in replaced.get(one, [one])] for row in ids] == bare(old, texts)
    assert sum(map(len, bare(new, GREEK))) < 0.7 * sum(map(len, bare(old, GREEK)))
    assert new.decode_batch(ids) == texts
    before, after = lab.manifest()["frame"]["before"], lab.manifest()["frame"]["after"]
    assert lab.documents() == [before + row + after for row in ids[: len(TEXTS)]]
    assert lab.manifest()["engine"] == "fastokens"
    reloaded = AutoTokenizer.from_pretrained(folder)
    assert reloaded(texts, add_special_tokens=False).input_ids == ids
    if name == "llama":
        tokens = [new.id_to_token(number) for number in replaced]
        assert "▁πλοίο" in tokens and not [token for token in tokens if "1" in token or token.endswith("ό.")]
    else:
        assert open_tiktoken(folder).encode_ordinary_batch(texts) == ids
    if name == SMOL:
        assert (
            reloaded.chat_template
            == json.loads((hub_folder(SMOL) / "tokenizer_config.json").read_text())["chat_template"]
        )
        assert (reloaded.eos_token, reloaded.eos_token_id) == ("<|im_end|>", 2)


@pytest.mark.parametrize("form", ["gpt2", "digits", "CL100K", "O200K", "deepseek", "NFD"])
def test_words_are_counted_as_the_tokenizer_splits_them(tiny_tokenizer, form):
    vocabulary = Vocabulary.of(json.loads(tiny_tokenizer.read_text()) | FORMS[form])
    texts, tokenizer = [*TEXTS, *ALL_TEXTS, "if x:\n    y  = 'it's' 12345.\n\n  end"] * 2, vocabulary.tokenizer
    normalized = map(tokenizer.normalizer.normalize_str if tokenizer.normalizer else str, texts)
    expected = Counter(word for text in normalized for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text))
    found = count_distinct_words(vocabulary, lambda: iter(texts))
    assert {to_token(word.encode()): count for word, count in found.items()} == expected


def test_tokens_that_were_added_after_the_vocabulary_keep_their_ids(lab):
    old = Tokenizer.from_file(str(lab.root / "tok/tokenizer.json"))
    old.add_tokens([AddedToken("<|end|>", special=True), AddedToken("  ", normalized=False), "τσάι"])
    old.save(str(lab.root / "tok/tokenizer.json"))
    extended(lab, "tok", special_tokens=["<|new|>"], eos_token="<|end|>")
    new = lab.tokenizer()
    assert list(map(new.token_to_id, ["<|end|>", "  ", "τσάι", "<|new|>"])) == [900, 901, 902, 903]
    assert lab.documents() == [[*row, 900] for row in bare(new, TEXTS)]
    assert (lab.manifest()["engine"], new.get_vocab_size()) == ("fastokens", 1024)
    learned = [new.decode([number]) for number in range(904, 1024)]
    assert " πλοίο" in learned and not [text for text in learned if "τσά" in text]


def test_a_sample_that_is_too_small_says_so(lab):
    assert "too small for 50,000 new tokens" in extended(lab, "tok", 50_000).notes[-1]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (
            {"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}, "added_tokens": []},
            "a WordLevel model",
        ),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "no tokens for bytes"),
    ],
)
def test_other_models_are_refused_before_sampling(lab, change, why):
    lab.write("other.json", json.dumps(json.loads((lab.root / "tok/tokenizer.json").read_text()) | change))
    with pytest.raises(PipelineError, match=f"cannot extend other.json: .*{why}"):
        extended(lab, "other.json")
    assert not (lab.root / ".tokenize/samples").exists()


@pytest.fixture
def grown(lab):
    """Built once; then it gets data that would give other tokens."""
    extended(lab, "tok")
    lab.first = identity(lab)
    lab.write("raw/en/b.jsonl", SAMPLE["ja"] * 3)
    return lab


def identity(lab):
    return lab.manifest()["tokenizer"]["identity"]


@pytest.mark.parametrize("lost", [[], [".tokenize"], [".tokenize", "out/.tokenizers"], ["out"]], ids=str)
def test_new_data_keeps_it_until_a_person_asks(grown, lost):
    listing = (grown.current() / "tokenizer/new_tokens.json").read_bytes()
    for folder in lost:
        shutil.rmtree(grown.root / folder)
    assert grown.build().work["tokenizers_trained"] == 0
    assert (identity(grown), (grown.current() / "tokenizer/new_tokens.json").read_bytes()) == (grown.first, listing)
    assert grown.build(retrain=True).work["tokenizers_trained"] == 1
    assert identity(grown) != grown.first and status(grown.config)["up_to_date"]


@pytest.mark.parametrize("change", [{"pad_token": "</s>"}, {"save": {"forms": ["tiktoken"]}}], ids=str)
def test_freezing_a_role_or_a_form_trains_nothing(grown, change):
    grown.set(tokenizer={"extend": {"tokens": 120, "freeze": True}, **change})
    assert tuple(grown.build().work.values())[:2] == (1, 0)
    assert identity(grown) == grown.first and (grown.current() / "tokenizer/new_tokens.json").exists()
    assert grown.manifest()["tokenizer"]["roles"]["pad_token"] == change.get("pad_token", "<pad>")
    assert status(grown.config)["up_to_date"]
    with pytest.raises(PipelineError, match="go against"):
        grown.build(retrain=True)


@pytest.mark.parametrize("what", ["tokens", "sample", "base"])
def test_a_change_of_ids_is_made_unless_it_is_frozen(grown, llama_model, what):
    extend = {"tokens": 100 if what == "tokens" else 120}
    grown.set(tokenizer={"extend": extend | {"freeze": True}, "load": str(llama_model) if what == "base" else "tok"})
    grown.set(sample={"seed": int(what == "sample")})
    with pytest.raises(RunFailed, match="ids would change") as failed:
        grown.build()
    assert not any(failed.value.result.work.values())
    assert grown.set(tokenizer={"extend": extend}).build().work["tokenizers_trained"] == 1
    assert identity(grown) != grown.first


def test_a_new_language_makes_a_plain_run_ask_unless_it_is_frozen(grown):
    grown.write("raw/de/a.jsonl", SAMPLE["de"])
    with pytest.raises(RunFailed, match="trained without de"):
        grown.build()
    assert "trained without de" in grown.set(tokenizer={"extend": {"tokens": 120, "freeze": True}}).build().notes[0]


def test_the_report_compares_sizes_of_an_extension(lab):
    extended(lab.set(splits={"validation": 0.3}), "tok", 40)
    own, same, larger = measure_languages(lab.config, vocab_sizes=[940, 1000])[0].results
    assert (own.vocab_size, own.tokens) == (same.vocab_size, same.tokens)
    assert larger.vocab_size == 1000 and larger.tokens < own.tokens
