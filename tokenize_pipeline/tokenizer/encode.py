"""Text to ids. The ids are those of `tokenizers`, the reference, whichever engine computes them."""

import contextlib
import functools
import random
from collections.abc import Callable

import numpy as np
import orjson

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import FAST_ENGINE, REFERENCE_ENGINE, WORD_ENGINE
from tokenize_pipeline.store.arrays import cut_points, group_sums, offsets
from tokenize_pipeline.tokenizer.fast_engine import FastEngine
from tokenize_pipeline.tokenizer.fast_form import fast_form
from tokenize_pipeline.tokenizer.pieces import cut_texts
from tokenize_pipeline.tokenizer.reference import Encoded, Unsupported, encode_texts, open_reference
from tokenize_pipeline.tokenizer.vocabulary import Spec
from tokenize_pipeline.tokenizer.word_engine import WordEngine, check_by_word

# The reference is a hundred times slower than fastokens, so this share of the text costs a few percent of the time.
CHECKED_SHARE = 1 / 2000
_FIRST_CHECK_CHARACTERS = 20_000
_LONGEST_CHECK = 10_000
# So that an engine's buffers for a book stay small, and its threads can share it.
LONG_PIECE_CHARACTERS = 1 << 17
STEP_CHARACTERS = 1 << 21

Engine = FastEngine | WordEngine
_ENGINES: dict[str, type[Engine]] = {FAST_ENGINE: FastEngine, WORD_ENGINE: WordEngine}


class EngineMismatch(PipelineError):
    """The engine cannot be trusted with this tokenizer."""

    def __init__(self, reason: str, text: str = "") -> None:
        super().__init__(reason, text[:40])
        self.reason = reason  # Without the text, since it is kept for good.

    def __str__(self) -> str:
        return f"{self.reason} for a text that starts {self.args[1]!r}" if self.args[1] else self.reason


def choose_engine(spec: Spec, parse_special_tokens: bool) -> tuple[str, str]:
    """The engine, and for any but the fastest the reason."""
    try:
        fast_form(spec, parse_special_tokens)
    except Unsupported as unsupported:
        reason = f"fastokens cannot run {unsupported}"
        with contextlib.suppress(Unsupported):
            check_by_word(spec, parse_special_tokens)
            return WORD_ENGINE, reason
        return REFERENCE_ENGINE, reason
    return FAST_ENGINE, ""


class Encoder:
    def __init__(self, text: str | bytes, engine: str, parse_special_tokens: bool) -> None:
        self.reference = open_reference(text, parse_special_tokens)
        self._name = engine
        self._engine: Engine | None = None
        self._unchecked: float = _FIRST_CHECK_CHARACTERS
        self._chooser = random.Random(0)
        if engine != REFERENCE_ENGINE:
            try:
                self._engine = _ENGINES[engine](orjson.loads(text), self.reference, parse_special_tokens)
            except Unsupported as error:
                raise EngineMismatch(f"{engine} refused the tokenizer ({error})") from None

    @functools.cached_property
    def valid_ids(self) -> np.ndarray:
        """For each number up to the largest id, whether a token has it."""
        return np.bincount(list(self.reference.get_vocab().values())) > 0

    def encode(self, texts: list[str]) -> Encoded:
        """No text may be empty."""
        if self._engine is None or not texts:
            return encode_texts(self.reference, texts)
        ids, lengths = self._engine.encode(texts)
        self._spot_check(texts, ids, lengths, self._engine)
        return ids, lengths

    def encode_in_steps(self, texts: list[str], take: Callable[[np.ndarray], None]) -> np.ndarray:
        """Hand the ids to `take`, in order and a bounded number at a time. Returns how many each text has."""
        sizes, counts = list(map(len, texts)), None
        if self._engine and self._engine.cuttable and max(sizes, default=0) > LONG_PIECE_CHARACTERS:
            texts, counts = cut_texts(texts, LONG_PIECE_CHARACTERS)
            sizes = list(map(len, texts))
        lengths = np.zeros(len(texts), np.int64)
        fits = sum(sizes) <= STEP_CHARACTERS
        cuts = [0, len(texts)] if fits else cut_points(offsets(np.array(sizes)), STEP_CHARACTERS)
        for step in map(slice, cuts, cuts[1:]):
            ids, lengths[step] = self.encode(texts[step])
            take(ids)
        return lengths if counts is None else group_sums(lengths, counts)

    def _spot_check(self, texts: list[str], ids: np.ndarray, lengths: np.ndarray, engine: Engine) -> None:
        self._unchecked += sum(map(len, texts)) * CHECKED_SHARE
        if self._unchecked <= 0:
            return
        bounds = offsets(lengths)
        for n in self._chooser.sample(range(len(texts)), min(len(texts), 200)):
            text, found = texts[n], ids[bounds[n] : bounds[n + 1]]
            if len(text) > _LONGEST_CHECK:
                start = self._chooser.randrange(len(text) - _LONGEST_CHECK)
                text = text[start : start + _LONGEST_CHECK]
                found = engine.encode([text])[0]
            if not np.array_equal(found, encode_texts(self.reference, [text])[0]):
                raise EngineMismatch(f"{self._name} gave other ids than tokenizers", text)
            self._unchecked -= len(text)
            if self._unchecked <= 0:
                return
