import json
import shutil
from pathlib import Path

import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from tokenize_pipeline import PipelineError
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin
from tokenize_pipeline_tests.lab import ALL_TEXTS, ROOT, prose

GPT2 = "openai-community/gpt2"
# For each: the engine, the default framing, and the BOS that `add_bos: true` gives.
HUB = {
    GPT2: ("fastokens", [], [50256], 50256),
    "FacebookAI/roberta-base": ("fastokens", [0], [2], 0),
    "EleutherAI/pythia-70m": ("fastokens", [], [0], 0),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("fastokens", [], [0], 1),
    "google-bert/bert-base-multilingual-cased": ("tokenizers by word", [101], [102], 101),
    "FacebookAI/xlm-roberta-base": ("tokenizers by word", [0], [2], 0),
    "google-t5/t5-small": ("tokenizers by word", [], [1], None),
}
CODE = [(ROOT / "tokenize_pipeline/store" / name).read_text() for name in ("location.py", "gather.py")]
TEXTS = [*ALL_TEXTS, *CODE, "x", " ", "  two  spaces 1024 "]


def hub_folder(name):
    return TokenizerOrigin(name, None).fetch()


def build(lab, load, texts=TEXTS, **settings):
    lab.write("raw/en/a.jsonl", texts)
    return lab.set(tokenizer={"load": str(load), **settings}, packing={"shuffle": False}).build()


@pytest.mark.parametrize("name", HUB)
def test_hub_tokenizers_give_the_reference_s_ids_framed_once(lab, name):
    engine, before, after, bos = HUB[name]
    build(lab, name)
    reference = Tokenizer.from_file(str(hub_folder(name) / "tokenizer.json"))
    bare = [encoding.ids for encoding in reference.encode_batch(TEXTS, add_special_tokens=False)]
    assert lab.documents() == [before + ids + after for ids in bare]
    assert lab.manifest()["engine"] == engine
    assert AutoTokenizer.from_pretrained(lab.current() / "tokenizer")(TEXTS, add_special_tokens=False).input_ids == bare
    lab.set(packing={"add_bos": True, "add_eos": False})
    if bos is None:
        with pytest.raises(PipelineError, match="needs a BOS token"):
            lab.build()
    else:
        lab.build()
        assert lab.documents() == [[bos, *ids] for ids in bare]


@pytest.mark.parametrize("name", [*HUB, "llama"])
def test_a_special_token_s_spelling_is_ordinary_text(lab, llama_model, name):
    text = "old <s>price</s> new </s> <|endoftext|> [SEP] <|im_end|>"
    build(lab, llama_model if name == "llama" else name, [text], parse_special_tokens=False)
    [ids], eos = lab.documents(), lab.manifest()["frame"]["after"][0]
    assert ids.count(eos) == 1
    if name in (GPT2, "llama", "FacebookAI/xlm-roberta-base"):
        assert lab.texts() == [text]
    lab.set(tokenizer={"parse_special_tokens": True}).build()
    assert lab.documents()[0].count(eos) > 1


def test_truncation_padding_and_dropout_are_off(lab):
    plain = Tokenizer.from_file(str(lab.root / "tok/tokenizer.json"))
    texts = ["the ferry " * 10, "ferry"]
    expected = [[*plain.encode(text).ids, 2] for text in texts]
    plain.enable_truncation(4)
    plain.enable_padding(length=8)
    plain.model.dropout = 0.9
    plain.save(str(lab.root / "tok/tokenizer.json"))
    build(lab, "tok", texts)
    assert lab.documents() == expected


def test_a_revision_and_working_offline(lab, monkeypatch):
    commit = hub_folder(GPT2).name
    lab.write("raw/en/a.jsonl", ["Hello"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for revision in (commit, None):
        shutil.rmtree(lab.root / "out", ignore_errors=True)
        lab.set(tokenizer={"load": GPT2, "revision": revision}).cli("run")
        assert lab.documents() == [[15496, 50256]]
    assert "the Hub did not give it" in lab.cli("run", "--set", "tokenizer.revision=v404", code=1).stderr


@pytest.mark.parametrize(
    ("name", "files", "load"),
    [
        (GPT2, ["vocab.json", "merges.txt"], ""),
        (GPT2, ["vocab.json", "merges.txt"], "vocab.json"),
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt", "config.json"], ""),
        ("google-bert/bert-base-multilingual-cased", ["vocab.txt", "config.json", "tokenizer_config.json"], ""),
        ("google-t5/t5-small", ["spiece.model", "tokenizer_config.json"], ""),
        ("google-t5/t5-small", ["spiece.model"], "spiece.model"),
    ],
)
def test_forms_without_a_tokenizer_json(lab, name, files, load):
    folder = snapshot_download(name, allow_patterns=files)
    for file in files:
        lab.write(f"saved/{file}", open(f"{folder}/{file}", "rb").read())  # noqa: SIM115
    build(lab, f"saved/{load}", ALL_TEXTS)
    _, before, after, _ = HUB[name]
    expected = AutoTokenizer.from_pretrained(name)(ALL_TEXTS, add_special_tokens=False).input_ids
    assert lab.documents() == [before + ids + after for ids in expected]


def test_a_llama_model_gives_sentencepiece_s_ids(lab, llama_model):
    build(lab, llama_model)
    assert lab.documents() == sentencepiece.SentencePieceProcessor(str(llama_model)).encode(
        TEXTS, add_bos=True, add_eos=True
    )
    assert lab.manifest()["engine"] == "fastokens"


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_sentencepiece_s_defaults_and_own_symbols(lab, model_type):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ALL_TEXTS + prose(200)),
        model_prefix=str(lab.root / "own"),
        vocab_size=700,
        model_type=model_type,
        user_defined_symbols=["<sep>"],
        minloglevel=2,
    )
    texts = [*ALL_TEXTS, " a<sep>b  <sep> ﬁ ①\t"]
    build(lab, "own.model", texts)
    expected = sentencepiece.SentencePieceProcessor(str(lab.root / "own.model")).encode(
        texts, add_bos=True, add_eos=True
    )
    assert lab.documents() == expected


def test_a_llama_folder_as_transformers_saves_it(lab, llama_model):
    lab.write("llama/tokenizer.model", llama_model.read_bytes())
    lab.write("llama/tokenizer_config.json", json.dumps({"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}))
    reference = AutoTokenizer.from_pretrained(lab.root / "llama")
    reference.save_pretrained(lab.root / "saved")
    for folder in ("llama", "saved"):
        build(lab, folder)
        assert lab.documents() == [[*ids, 2] for ids in reference(TEXTS).input_ids]
        assert (lab.documents()[0].count(1), lab.manifest()["engine"]) == (1, "fastokens")


def test_added_tokens_get_the_ids_that_transformers_gives(lab):
    reference = AutoTokenizer.from_pretrained(GPT2)
    reference.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"})
    reference.add_tokens(["ferry", "the"])
    context = build(lab, GPT2, special_tokens=["<s>", "</s>", "<pad>"], added_tokens=["ferry", "the"], eos_token="</s>")
    assert lab.documents() == [[*ids, reference.eos_token_id] for ids in reference(TEXTS).input_ids]
    assert lab.tokenizer().get_vocab() == reference.get_vocab()
    assert "grew from 50,257 to 50,261" in context.notes[0]


@pytest.mark.parametrize("which", ["lab", "training_lab"])
@pytest.mark.parametrize("settings", [{"eos_token": "[END]"}, {"bos_token": "[GO]"}])
def test_a_delimiter_that_the_vocabulary_lacks_is_refused_before_any_work(request, which, settings):
    lab = request.getfixturevalue(which)
    lab.write("raw/en/a.jsonl", ["x"])
    with pytest.raises(PipelineError, match=r"which the vocabulary lacks. Its special tokens are: <s>"):
        lab.set(tokenizer=settings).build()
    assert not [name for name in ("parts", "samples") if (lab.root / ".tokenize" / name).exists()]


def test_code_that_comes_with_a_tokenizer_never_runs(lab):
    lab.write("raw/en/a.jsonl", ["x"])
    settings = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", "own.Own"]}}
    for folder in ("tok", "bare"):
        lab.write(f"{folder}/own.py", f"open({str(lab.root / 'ran')!r}, 'w')")
        lab.write(f"{folder}/tokenizer_config.json", json.dumps(settings))
    lab.set(tokenizer={"load": "tok"}).build()
    assert "auto_map" not in (lab.current() / "tokenizer/tokenizer_config.json").read_text()
    with pytest.raises(PipelineError, match="cannot be opened"):
        lab.set(tokenizer={"load": "bare"}).build()
    assert not (lab.root / "ran").exists()


def test_a_tokenizer_for_each_language(lab, llama_model):
    lab.write("own/en/tokenizer.json", (lab.root / "tok/tokenizer.json").read_bytes())
    lab.write("own/ru/tokenizer.model", llama_model.read_bytes())
    for language in ("en", "ru"):
        lab.write(f"raw/{language}/a.jsonl", ["same text"])
    lab.set(tokenizer={"load": "own/{language}"}).build()
    assert lab.documents() != lab.documents("ru")
    assert lab.texts() == lab.texts("ru") == ["same text"]


@pytest.mark.parametrize("name", ["google-bert/bert-base-cased", "google-bert/bert-base-uncased"])
def test_bert_s_bare_vocab_txt(lab, name):
    folder = Path(snapshot_download(name, allow_patterns=["vocab.txt", "tokenizer.json"]))
    lab.write("bert/vocab.txt", (folder / "vocab.txt").read_bytes().replace(b"\n", b"\r\n"))
    notes = build(lab, "bert/vocab.txt").notes
    assert ("an uncased" in notes[0]) == ("uncased" in name)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert lab.documents() == [encoding.ids for encoding in reference.encode_batch(TEXTS)]


def declare(lab, file, number):
    token = {"content": "<|end|>", "special": True, "normalized": False, "lstrip": False, "rstrip": False}
    if file == "tokenizer.json":
        spec = json.loads((lab.root / "tok/tokenizer.json").read_text())
        content = spec | {"added_tokens": [*spec["added_tokens"], token | {"id": number, "single_word": False}]}
    else:
        content = {"<|end|>": number} if file == "added_tokens.json" else {"added_tokens_decoder": {number: token}}
    lab.write(f"tok/{file}", json.dumps(content))
    return build(lab, "tok", ["x"], eos_token="<|end|>", special_tokens=["<|later|>"])


@pytest.mark.parametrize("file", ["tokenizer_config.json", "added_tokens.json", "tokenizer.json"])
def test_a_declared_id_is_honoured_or_refused(lab, file):
    original = (lab.root / "tok/tokenizer.json").read_bytes()
    for number in (900, 950):
        lab.write("tok/tokenizer.json", original)
        declare(lab, file, number)
        reloaded = AutoTokenizer.from_pretrained(lab.current() / "tokenizer")
        assert lab.documents()[0][-1] == reloaded.eos_token_id == number
        assert (reloaded.convert_tokens_to_ids("<|later|>"), len(reloaded)) == (number + 1, number + 2)
    for number, why in ((30, "that is the id of"), (10**9, "it can only have the id 900")):
        lab.write("tok/tokenizer.json", original)
        with pytest.raises(PipelineError, match=f"{file} declares '<.end.>' as id {number}, but {why}"):
            declare(lab, file, number)
