"""tiktoken's rank files and Mistral's tekken.json, against tiktoken itself."""

import base64
import json
import random

import pytest
import tiktoken
from tiktoken_ext.openai_public import r50k_pat_str

from tokenize_pipeline import PipelineError
from tokenize_pipeline.tokenizer import patterns, ranks
from tokenize_pipeline_tests.lab import ALL_TEXTS, prose
from tokenize_pipeline_tests.tokenizer.test_loading import TEXTS, build

RANDOM = random.Random(0)
SCRAMBLED = [*TEXTS, "ends in\n  ", *("".join(RANDOM.choices("ab \n1'", k=30)) for _ in range(200))]
CL100K = list(ranks._AS_TIKTOKEN_SPELLS_THEM)[1]


def open_tiktoken(folder):
    lines = map(bytes.split, (folder / "tokenizer.tiktoken").read_bytes().splitlines())
    mergeable = {base64.b64decode(token): int(rank) for token, rank in lines}
    return tiktoken.Encoding("own", mergeable_ranks=mergeable, **json.loads((folder / "tiktoken.json").read_text()))


@pytest.fixture(scope="module")
def ranked():
    """In an order that no training gives, so some tokens have several merges, and some have none."""
    rng = random.Random(1)
    short = {"".join(rng.choices("ab \n1", k=rng.randint(2, 5))).encode() for _ in range(400)}
    words = {word.encode()[:size] for word in " ".join(ALL_TEXTS).split() for size in (2, 3, 6)}
    tokens = sorted(token for token in short | words if len(token) > 1)
    rng.shuffle(tokens)
    return {token: rank for rank, token in enumerate([*(bytes([byte]) for byte in range(256)), *tokens])}


def rank_file(ranked):
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranked.items())


def expected(ranked, pattern):
    encoding = tiktoken.Encoding("own", pat_str=pattern, mergeable_ranks=ranked, special_tokens={})
    return encoding.encode_ordinary_batch(SCRAMBLED)


@pytest.mark.parametrize(
    ("setting", "pattern", "engine"),
    [
        ("llama3", patterns.LLAMA3, "fastokens"),
        ("cl100k", CL100K, "fastokens"),
        (r50k_pat_str, r50k_pat_str, "fastokens"),
        (r"\S+|\s+", r"\S+|\s+", "tokenizers"),
    ],
)
def test_a_rank_file_gives_tiktoken_s_ids_and_is_saved_as_it_was(lab, ranked, setting, pattern, engine):
    lab.write("llama/tokenizer.model", rank_file(ranked))
    tokens = ["<|begin_of_text|>", "<|end_of_text|>"]
    build(lab, "llama", SCRAMBLED, split_pattern=setting, special_tokens=tokens, save={"forms": ["tiktoken"]})
    assert lab.documents() == [[*ids, len(ranked) + 1] for ids in expected(ranked, pattern)]
    assert lab.manifest()["engine"] == engine
    saved = lab.current() / "tokenizer"
    assert (saved / "tokenizer.tiktoken").read_bytes() == rank_file(ranked)
    assert open_tiktoken(saved).encode_ordinary_batch(SCRAMBLED) == expected(ranked, pattern)


def test_special_tokens_beside_a_rank_file_get_their_ids(lab, ranked):
    with_gap = {token: rank for token, rank in ranked.items() if rank not in (300, 301)}
    specials = {"<|endoftext|>": 300, "<|late|>": len(ranked) + 5}
    lab.write("own/ranks.tiktoken", b"\xef\xbb\xbf" + rank_file(with_gap).replace(b"\n", b"\r\n"))
    lab.write("own/tiktoken.json", json.dumps({"pat_str": patterns.O200K, "special_tokens": specials}))
    build(lab, "own/ranks.tiktoken", SCRAMBLED)
    assert lab.documents() == [[*ids, 300] for ids in expected(with_gap, patterns.O200K)]
    assert lab.tokenizer().get_vocab().items() >= specials.items()


@pytest.mark.parametrize(
    ("content", "pattern", "message"),
    [
        (b"", None, "is a tiktoken rank file.*`tokenizer.split_pattern` to one of gpt2, llama3"),
        (b"", "cl100k_base", "would drop text"),
        (b"", r"\p{N}{1,3}+|\P{N}+", "means something else"),
        (b"YWI\n", "gpt2", r"line \d+: this is not a token"),
        (b"enp6eno= 5\n", "gpt2", "one id to two tokens"),
    ],
)
def test_a_rank_file_that_cannot_be_read_rightly_is_refused(lab, ranked, content, pattern, message):
    lab.write("tokenizer.model", rank_file(ranked) + content)
    with pytest.raises(PipelineError, match=message):
        build(lab, "tokenizer.model", split_pattern=pattern)


def test_a_split_pattern_for_another_file_is_refused(lab):
    with pytest.raises(PipelineError, match="is for tiktoken rank files"):
        build(lab, "tok", split_pattern="gpt2")


@pytest.mark.parametrize("listed", [False, True])
def test_tekken(lab, ranked, listed):
    config = {"pattern": patterns.TEKKEN, "default_vocab_size": 830, "default_num_special_tokens": 30}
    vocab = [{"rank": rank, "token_bytes": base64.b64encode(token).decode()} for token, rank in ranked.items()]
    names = [{"rank": rank, "token_str": name} for rank, name in enumerate(["<unk>", "<s>", "</s>", "[OWN]"])]
    lab.write(
        "m/tekken.json", json.dumps({"config": config, "vocab": vocab, "special_tokens": names if listed else None})
    )
    build(lab, "m", SCRAMBLED)
    used = dict(list(ranked.items())[:800])
    assert lab.documents() == [[1, *(n + 30 for n in ids), 2] for ids in expected(used, patterns.TEKKEN)]
    assert list(map(lab.tokenizer().id_to_token, [3, 29])) == ["[OWN]" if listed else "[INST]", "<SPECIAL_29>"]
    assert lab.manifest()["engine"] == "fastokens"


@pytest.mark.parametrize("train", [{}, {"split": "gpt2"}, {"split": "gpt2", "digits": 2}], ids=str)
def test_tiktoken_gives_a_trained_tokenizer_s_ids(training_lab, train):
    training_lab.write("raw/en/a.jsonl", SCRAMBLED + prose(100))
    training_lab.set(tokenizer={"train": {"vocab_size": 900, **train}, "save": {"forms": ["tiktoken"]}})
    training_lab.set(packing={"shuffle": False}).build()
    encoding = open_tiktoken(training_lab.current() / "tokenizer")
    assert [
        encoding.encode(f"{text}</s>", allowed_special={"</s>"}) for text in prose(100)
    ] == training_lab.documents()[-100:]
    assert [[*ids, 2] for ids in encoding.encode_ordinary_batch(SCRAMBLED)] == training_lab.documents()[:-100]


@pytest.mark.parametrize(("setting", "value"), [("split", "whitespace"), ("lowercase", True), ("model", "unigram")])
def test_the_form_is_refused_where_it_would_lose_a_setting(training_lab, setting, value):
    training_lab.write("raw/en/a.jsonl", ["x"])
    with pytest.raises(PipelineError, match=f"tiktoken .* would lose `{setting}`"):
        training_lab.set(tokenizer={"train": {setting: value}, "save": {"forms": ["tiktoken"]}}).build()


def test_the_form_is_refused_where_ids_are_not_in_the_order_of_the_merges(lab):
    spec = json.loads((lab.root / "tok/tokenizer.json").read_text())
    spec["model"]["merges"][:2] = spec["model"]["merges"][1::-1]
    lab.write("other.json", json.dumps(spec))
    with pytest.raises(PipelineError, match="in another order"):
        build(lab, "other.json", save={"forms": ["tiktoken"]})
