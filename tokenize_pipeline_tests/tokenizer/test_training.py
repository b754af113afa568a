import json

import pytest
from tokenizers import (
    ByteLevelBPETokenizer,
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GPT2Tokenizer

from tokenize_pipeline import PipelineError
from tokenize_pipeline.config.tokenizer import DEFAULT_SPECIAL_TOKENS
from tokenize_pipeline.config.tokenizer import Tokenizer as Settings
from tokenize_pipeline.tokenizer import patterns, train
from tokenize_pipeline.tokenizer.fast_bpe import recover_merges
from tokenize_pipeline_tests.lab import ALL_TEXTS, prose

CORPUS = [*ALL_TEXTS, *prose(300), *["ΟΔΟΣ ﬁne.\n\nNext"] * 20]
UNSEEN = ["Unseen ᚠᚢᚦ 🜚\0 ΟΔΟΣ ﬁne  \n\ttext's 12345 ### " + "長" * 80, *prose(20, 7)]
ALPHABET = pre_tokenizers.ByteLevel.alphabet()


def trained(texts=CORPUS, size=700, **options):
    settings = Settings.model_validate({"train": options})
    return train.train_vocabulary(settings, size, lambda: iter(texts), sum(map(len, texts))).tokenizer


def plain_bpe(pattern=None, normalizer=None, size=700, min_frequency=2, add_prefix_space=False):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizer
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=pattern is None)]
    if pattern:
        steps.insert(0, pre_tokenizers.Split(Regex(pattern), "isolated") if isinstance(pattern, str) else pattern)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=min_frequency,
        special_tokens=list(DEFAULT_SPECIAL_TOKENS),
        initial_alphabet=ALPHABET,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def ids(tokenizer, texts=UNSEEN):
    return [encoding.ids for encoding in tokenizer.encode_batch(texts)]


OPTIONS = {
    "default": ({}, {"pattern": patterns.O200K}),
    "gpt2": ({"split": "gpt2"}, {}),
    "llama3": ({"split": "llama3"}, {"pattern": patterns.LLAMA3}),
    "whitespace": ({"split": "whitespace"}, {"pattern": pre_tokenizers.Whitespace()}),
    "lowercase": ({"split": "gpt2", "lowercase": True}, {"normalizer": normalizers.Lowercase()}),
    "nfkc": ({"split": "gpt2", "normalization": "nfkc"}, {"normalizer": normalizers.NFKC()}),
    "nfd": ({"split": "gpt2", "normalization": "nfd"}, {"normalizer": normalizers.NFD()}),
    "prefix": ({"split": "gpt2", "add_prefix_space": True}, {"add_prefix_space": True}),
    "o200k prefix": ({"add_prefix_space": True}, {"pattern": patterns.O200K, "normalizer": normalizers.Prepend(" ")}),
    "min_frequency": ({"split": "gpt2", "min_frequency": 40}, {"min_frequency": 40}),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_equals_tokenizers_used_directly(name):
    options, plain = OPTIONS[name]
    ours, expected = trained(**options), plain_bpe(**plain)
    assert ours.get_vocab() == expected.get_vocab()
    assert ids(ours) == ids(expected)


@pytest.mark.parametrize("name", [name for name in OPTIONS if name != "whitespace"])
def test_the_fast_trainer_learns_the_same_up_to_ties(name, monkeypatch):
    monkeypatch.setattr(train, "FAST_TRAINING_BYTES", 0)
    options, plain = OPTIONS[name]
    ours, expected = trained(**options), plain_bpe(**plain)
    assert ours.get_vocab_size() == pytest.approx(expected.get_vocab_size(), abs=3)
    assert len(set(ours.get_vocab()) & set(expected.get_vocab())) > 0.93 * expected.get_vocab_size()
    assert sum(map(len, ids(ours, CORPUS))) == pytest.approx(sum(map(len, ids(expected, CORPUS))), rel=0.003)
    assert trained(**options).to_str() == ours.to_str()


def test_merges_are_recovered_exactly_from_ranked_tokens():
    merges = [tuple(merge) for merge in json.loads(plain_bpe(size=3000).to_str())["model"]["merges"]]
    assert len(merges) > 1500
    assert recover_merges(["".join(merge) for merge in merges]) == merges


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "unigram"}, {"model": "wordpiece"}, {"end_of_word_suffix": "</w>"}, {"add_prefix_space": True}],
    ids=str,
)
def test_unseen_characters_round_trip_and_shards_equal_the_reference(training_lab, options):
    training_lab.write("raw/en/train.jsonl", CORPUS)
    training_lab.write("raw/en/test.jsonl", UNSEEN)
    training_lab.set(sources=[{"path": "raw/{language}/{split}.jsonl"}], packing={"shuffle": False})
    training_lab.set(tokenizer={"train": {"vocab_size": 700, **options}}).build()
    assert training_lab.texts(split="test") == UNSEEN
    reloaded = AutoTokenizer.from_pretrained(training_lab.current() / "tokenizer")
    assert training_lab.documents(split="test") == [[*row, 2] for row in reloaded(UNSEEN).input_ids]
    assert type(reloaded.backend_tokenizer.model).__name__.lower() == options.get("model", "bpe")
    assert (len(reloaded), reloaded.convert_ids_to_tokens(range(5))) == (700, list(DEFAULT_SPECIAL_TOKENS))


@pytest.mark.parametrize("options", [{"model": "wordpiece"}, {"end_of_word_suffix": "</w>"}], ids=str)
def test_marked_subwords_train_repeatably_and_decode_to_words(options):
    versions = [trained(["ab ac ad ba ca"], split="whitespace", min_frequency=1, **options) for _ in range(10)]
    assert len({tokenizer.to_str() for tokenizer in versions}) == 1
    assert versions[0].decode(versions[0].encode("ab  cab я").ids).strip() == "ab cab я"
    assert versions[0].encode("ab").tokens in (["ab"], ["ab</w>"])


def test_a_token_can_span_a_line_end():
    assert ".ĊĊ" in trained(size=2000).get_vocab()


def test_a_very_long_word_is_cut_for_training():
    pieces = list(train.cut_long_words("a b " + "x" * 100_000 + " " * 10_000))
    assert "".join(pieces) == "a b " + "x" * 100_000 + " " * 10_000
    assert max(map(len, pieces)) <= 4096


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("roberta", processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=True, add_prefix_space=False)),
        (
            "bert",
            processors.Sequence(
                [
                    processors.ByteLevel(trim_offsets=True, add_prefix_space=False),
                    processors.BertProcessing(("</s>", 2), ("<s>", 0)),
                ]
            ),
        ),
    ],
)
def test_templates_and_trimmed_offsets(training_lab, template, expected):
    training_lab.write("raw/en/a.jsonl", CORPUS)
    training_lab.set(
        tokenizer={"train": {"vocab_size": 700, "split": "gpt2", "template": template, "trim_offsets": True}}
    ).build()
    plain = plain_bpe()
    plain.post_processor = expected
    ours, theirs = (tokenizer.encode("the ferry", "and tea") for tokenizer in (training_lab.tokenizer(), plain))
    assert (ours.ids, ours.type_ids, ours.offsets) == (theirs.ids, theirs.type_ids, theirs.offsets)
    assert sorted(training_lab.documents()) == sorted(ids(plain, CORPUS))
    assert (
        trained(split="gpt2").encode("the ferry").offsets
        != trained(split="gpt2", trim_offsets=True).encode("the ferry").offsets
    )


def test_dropout_is_saved_but_off_for_shards(training_lab):
    training_lab.write("raw/en/a.jsonl", CORPUS)
    training_lab.set(tokenizer={"train": {"vocab_size": 700, "split": "gpt2", "dropout": 0.5}}).build()
    assert training_lab.tokenizer().model.dropout == 0.5
    assert sorted(training_lab.documents()) == sorted([*row, 2] for row in ids(plain_bpe(), CORPUS))


def test_special_and_added_tokens_survive_saving_with_lowercase(training_lab):
    training_lab.write("raw/en/a.jsonl", [*CORPUS, "Ab<SEP>DNA"])
    tokens = {"special_tokens": ["<SEP>", "[END]"], "eos_token": "[END]", "added_tokens": ["DNA"]}
    training_lab.set(
        tokenizer={"train": {"vocab_size": 400, "lowercase": True}, "parse_special_tokens": True, **tokens}
    )
    notes = training_lab.set(packing={"shuffle": False}).build().notes
    reloaded = AutoTokenizer.from_pretrained(training_lab.current() / "tokenizer")
    assert (
        training_lab.documents()[-1] == [*reloaded("ab").input_ids, 0, 400, 1] == [*reloaded("Ab<SEP>DNA").input_ids, 1]
    )
    assert "grew from 400 to 401" in notes[-1]


def test_a_special_token_that_text_would_learn_is_refused(training_lab):
    training_lab.write("raw/en/a.jsonl", ["END"] * 50)
    with pytest.raises(PipelineError, match="'END' is also a frequent word"):
        training_lab.set(tokenizer={"special_tokens": ["END"], "eos_token": "END"}).build()


def test_vocabulary_sizes(training_lab, tiny_tokenizer):
    training_lab.write("raw/en/a.jsonl", CORPUS)
    training_lab.set(tokenizer={"train": {"vocab_size": str(tiny_tokenizer)}}).build()
    assert training_lab.tokenizer().get_vocab_size() == 900
    notes = training_lab.set(tokenizer={"train": {"vocab_size": 50000}}).build().notes
    assert f"the vocabulary reached {training_lab.tokenizer().get_vocab_size():,} tokens" in notes[-1]
    with pytest.raises(PipelineError, match="bytes and special tokens take 261"):
        training_lab.set(tokenizer={"train": {"vocab_size": 200}}).build()


def test_every_saved_form_opens_with_its_loader_and_gives_the_same_ids(training_lab):
    training_lab.write("raw/en/a.jsonl", CORPUS)
    save = {"forms": ["vocab_merges", "gpt2", "model_config"], "name_prefix": "own", "model_max_length": 64}
    training_lab.set(tokenizer={"train": {"vocab_size": 700, "split": "gpt2"}, "save": save}).build()
    folder, expected = training_lab.current() / "tokenizer", ids(plain_bpe())
    assert ids(ByteLevelBPETokenizer(str(folder / "own-vocab.json"), str(folder / "own-merges.txt"))) == expected
    assert GPT2Tokenizer(str(folder / "encoder.json"), str(folder / "vocab.bpe"))(UNSEEN).input_ids == expected
    assert json.loads((folder / "hparams.json").read_text())["n_vocab"] == 700
    reloaded = AutoTokenizer.from_pretrained(folder)
    assert (reloaded(UNSEEN).input_ids, reloaded.model_max_length) == (expected, 64)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder, n_layer=1, n_embd=24))
    assert (model.transformer.wte.num_embeddings, model.transformer.wpe.num_embeddings) == (700, 64)
    assert (model.config.bos_token_id, model.config.pad_token_id, model.config.eos_token_id) == (0, 1, 2)


@pytest.mark.parametrize("model_type", ["gpt2", "roberta", "llama", "bert", "qwen2"])
def test_a_model_config_does_not_change_the_ids(training_lab, model_type):
    training_lab.write("raw/en/a.jsonl", CORPUS)
    training_lab.set(tokenizer={"save": {"forms": ["model_config"], "model_type": model_type}}).build()
    reloaded = AutoTokenizer.from_pretrained(training_lab.current() / "tokenizer")
    assert reloaded(CORPUS + UNSEEN).input_ids == ids(training_lab.tokenizer(), CORPUS + UNSEEN)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("split", "o200k"),
        ("lowercase", True),
        ("normalization", "nfc"),
        ("add_prefix_space", True),
        ("end_of_word_suffix", "</w>"),
        ("dropout", 0.1),
        ("template", "bert"),
        ("model", "unigram"),
    ],
)
def test_a_form_that_would_lose_a_setting_is_refused_before_sampling(training_lab, setting, value):
    training_lab.write("raw/en/a.jsonl", CORPUS)
    training_lab.set(tokenizer={"train": {"split": "gpt2", setting: value}, "save": {"forms": ["vocab_merges"]}})
    with pytest.raises(PipelineError, match=f"would lose `{setting}`"):
        training_lab.build()
    assert not (training_lab.root / ".tokenize/samples").exists()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("split", "digits"), [("o200k", 1), ("gpt2", 2), ("llama3", 4), ("whitespace", 2)])
def test_digits_bounds_the_digits_in_a_token(training_lab, split, digits, fast, monkeypatch):
    monkeypatch.setattr(train, "FAST_TRAINING_BYTES", 0 if fast else 10**9)
    training_lab.write("raw/en/a.jsonl", ["in 1234567 or a1234567"] * 5)
    training_lab.set(tokenizer={"train": {"split": split, "digits": digits}}).build()
    tokens = [training_lab.tokenizer().id_to_token(n).lstrip("Ġ") for n in training_lab.documents()[0]]
    groups = ["1234567"[start : start + digits] for start in range(0, 7, digits)]
    assert [token for token in tokens if token.isdigit()] == groups * 2
    assert (training_lab.manifest()["engine"] == "fastokens") == (split != "whitespace")
