"""The corpora and tokenizers that several cases share, made on first use."""

import functools
import sys
from pathlib import Path

import sentencepiece

from benchmarks.corpora import Texts, read_texts, size_of, write_corpus
from tokenize_pipeline import run
from tokenize_pipeline.config import parse_config
from tokenize_pipeline.config.models import Origin
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin


def hub_tokenizer(name: str) -> Path:
    return TokenizerOrigin(name, None).fetch() / "tokenizer.json"


class Inputs:
    def __init__(self, corpus: Path, work: Path) -> None:
        self.corpus, self.work = corpus, work
        self.gpt2 = hub_tokenizer("openai-community/gpt2")
        sizes = {folder.name: size_of(folder) for folder in corpus.iterdir()}
        if len(sizes) < 2:
            sys.exit(f"{corpus} needs two or more folders of JSON Lines files, one for each language.")
        self.largest = max(sizes, key=sizes.__getitem__)
        self._others = sorted(set(sizes) - {self.largest})

    @functools.cached_property
    def slice(self) -> Path:
        """For peers that would take ten minutes over the whole."""
        return write_corpus(self.work / "slice", read_texts(self.corpus, 60), 2 << 20)

    def mixed_texts(self, megabytes: int = 240, offset: int = 0) -> Texts:
        """Without the largest language, which would drown the others."""
        return read_texts(self.corpus, megabytes, self._others, offset)

    @functools.cached_property
    def mixed(self) -> Path:
        return write_corpus(self.work / "mixed", self.mixed_texts())

    @functools.cached_property
    def small(self) -> Path:
        return write_corpus(self.work / "small", self.mixed_texts(24), 1 << 20)

    def trained(self, corpus: Path | None = None, **settings: object) -> Path:
        config = {"sources": [{"path": str(corpus or self.small)}], "tokenizer": {"train": settings}}
        result = run(parse_config(config, Origin(self.work)), until="trained_tokenizer")
        return Path(result.languages["default"]["path"]) / "tokenizer.json"

    def llama_style(self) -> Path:
        """A SentencePiece BPE with Llama 2's settings, in the Metaspace form that `transformers` saves."""
        from transformers import LlamaTokenizer

        folder = self.work / "llama"
        folder.mkdir()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(
                line for texts in self.mixed_texts(12).values() for text in texts for line in text.split("\n")
            ),
            model_prefix=str(folder / "tokenizer"),
            vocab_size=32000,
            model_type="bpe",
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            allow_whitespace_only_pieces=True,
            split_digits=True,
            minloglevel=2,
        )
        LlamaTokenizer.from_pretrained(folder).save_pretrained(folder)
        return folder / "tokenizer.json"
