"""One tokenizer on one language's text."""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.store.tokenizer_folders import SENTENCEPIECE_MODEL
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.quality import count_words
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary, is_lossless

_COLOURED_CHARACTERS = 360
_SPACE_MARKS = ("▁", "Ġ")


@dataclass(frozen=True)
class Measurement:
    name: str
    vocab_size: int
    asked_size: int | None  # For one of `--vocab-sizes`.
    tokens: int
    bytes_per_token: float
    tokens_per_word: float
    unknown_rate: float
    vocabulary_use: float
    spans: list[tuple[str, int]]  # The start of the first text in pieces, with the tokens that each takes.


class Contestant:
    def __init__(self, name: str, vocabulary: Vocabulary, asked_size: int | None = None) -> None:
        self._name, self._asked_size = name, asked_size
        tokens = vocabulary.tokenizer.get_vocab()
        self._vocab_size = len(tokens)
        model = vocabulary.attachments.get(SENTENCEPIECE_MODEL)
        self._encoder = Encoder(vocabulary.text, choose_engine(vocabulary.spec, False, model)[0], False, model)
        self._unknown = None if is_lossless(vocabulary.spec, tokens) else vocabulary.role_ids().get("unk_token")

    def measure(self, texts: list[str]) -> Measurement:
        ids, _ = self._encoder.encode(texts)
        count = max(1, len(ids))
        return Measurement(
            self._name,
            self._vocab_size,
            self._asked_size,
            len(ids),
            sum(len(text.encode()) for text in texts) / count,
            len(ids) / max(1, sum(map(count_words, texts))),
            0.0 if self._unknown is None else int((ids == self._unknown).sum()) / count,
            len(np.unique(ids)) / self._vocab_size,
            self._spans(max(texts[:20], key=lambda text: min(len(text), _COLOURED_CHARACTERS))[:_COLOURED_CHARACTERS]),
        )

    def _spans(self, text: str) -> list[tuple[str, int]]:
        """Tokens that share a character, as its bytes can, are one span."""
        spans: list[tuple[str, int]] = []
        done = 0
        encoding = self._encoder.reference.encode(text, add_special_tokens=False)
        for token, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
            if token in _SPACE_MARKS and text[start:end] != token and not text[start:end].isspace():
                end = start  # The tokenizer put it before a word, and gave it that word's first character.
            if spans and start < done:
                spans[-1] = spans[-1][0] + text[done:end], spans[-1][1] + 1
            else:
                spans.append((text[done:end], 1))
            done = max(done, end)
        return spans
