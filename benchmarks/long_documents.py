"""One document near `max_document_size`, on each engine and in training."""

import base64
import json
import random
from collections.abc import Iterator

from benchmarks.corpora import write_corpus
from benchmarks.inputs import Inputs, hub_tokenizer
from benchmarks.own_costs import cost
from benchmarks.timing import HERE, clear, ours, race

GPT2, T5, BERT = "openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-multilingual-cased"
XLM_R = "FacebookAI/xlm-roberta-base"
_BYTES = 60_000_000


def _documents(inputs: Inputs) -> Iterator[tuple[str, str, list[str]]]:
    usual = ["GPT-2", "T5", "BERT", "Llama 2 style", "trained"]
    yield "60 MB of base64", base64.b64encode(random.Random(0).randbytes(_BYTES * 3 // 4)).decode(), usual
    yield "60 MB of a", "a" * _BYTES, usual
    texts = inputs.mixed_texts()
    prose = "\n".join(text for found in texts.values() for text in found).encode()[:_BYTES].decode(errors="ignore")
    # With a character above U+FFFF, Python takes four bytes for each.
    yield "60 MB of prose with an emoji", prose + "😀", [*usual, "XLM-R"]
    chinese = "".join(character for character in "".join(texts.get("zh", ["中文。"])) if character >= "\u3001")
    yield (
        "20 MB of Chinese with one U+F900",
        (chinese * (7_000_000 // len(chinese) + 1))[:6_666_666] + "\uf900",
        ["Pythia"],
    )
    yield (
        "that prose, then dots just under the limit",
        prose[:-2_000_000] + (" a " + "." * 499_000) * 3,
        ["BERT"],
    )


def long_documents(inputs: Inputs) -> Iterator[str]:
    tokenizers = {"GPT-2": GPT2, "T5": T5, "BERT": BERT, "Pythia": "EleutherAI/pythia-70m", "XLM-R": XLM_R}
    settings = {name: {"load": str(hub_tokenizer(hub_id))} for name, hub_id in tokenizers.items()}
    settings |= {"Llama 2 style": {"load": str(HERE.parent / "data/llama_style.model")}, "trained": {}}
    folder = inputs.work / "whole"
    for name, text, names in _documents(inputs):
        corpus = write_corpus(inputs.work / "long", {"en": ["A short document.", text]})
        for tokenizer in names:
            race(build := ours(folder, corpus, tokenizer=settings[tokenizer], on_bad_record="skip"), repeats=1)
            refused = json.loads((folder / "out/en/current/manifest.json").read_text())["counts"]["rejected"]
            yield f"{name}, {tokenizer}: {'refused' if refused else 'encoded'}, {cost(build)}"
        clear(corpus)
