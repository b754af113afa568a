"""Text to ids. The ids are those of the reference, `tokenizers` or SentencePiece, whichever engine computes them."""

import contextlib
import functools
import random
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import orjson

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.names import FAST_ENGINE, REFERENCE_ENGINE, SENTENCEPIECE_ENGINE, WORD_ENGINE
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.store.arrays import cut_points, group_sums, offsets
from tokenize_pipeline.tokenizer.fast_engine import FastEngine
from tokenize_pipeline.tokenizer.fast_form import fast_form
from tokenize_pipeline.tokenizer.pieces import LONGEST_SEARCH, Encoded, encode_pieces
from tokenize_pipeline.tokenizer.reference import BATCH_CHARACTERS, Reference, Unsupported
from tokenize_pipeline.tokenizer.vocabulary import Spec
from tokenize_pipeline.tokenizer.word_engine import LONGEST_UNCUT, WordEngine, check_by_word

# The reference is a hundred times slower than fastokens, so this share of the text costs a few percent of the time.
CHECKED_SHARE = 1 / 2000
_FIRST_CHECK_CHARACTERS = 20_000
_LONGEST_CHECK = 10_000
# So that the reference's buffers for a book stay small, and its threads can share it. An engine that takes larger
# steps takes larger pieces too.
LONG_PIECE_CHARACTERS = 1 << 15
# No engine refuses a text of up to this many bytes.
ALWAYS_ENCODED_BYTES = LONGEST_UNCUT

Item = TypeVar("Item")
Take = Callable[[np.ndarray], object]
Engine = FastEngine | WordEngine
_ENGINES: dict[str, type[Engine]] = {FAST_ENGINE: FastEngine, WORD_ENGINE: WordEngine}


class EngineMismatch(BadData):
    """The engine cannot be trusted with this tokenizer."""

    def __init__(self, reason: str, text: str = "") -> None:
        super().__init__(reason, text[:40])
        self.reason = reason  # Without the text, since it is kept for good.

    def __str__(self) -> str:
        return f"{self.reason} for a text that starts {self.args[1]!r}" if self.args[1] else self.reason


def choose_engine(spec: Spec, parse_special_tokens: bool, sentencepiece: bytes | None = None) -> tuple[str, str]:
    """The engine, and for any but the fastest the reason."""
    if sentencepiece:
        from tokenize_pipeline.tokenizer.sentencepiece_model import differences

        if differences(sentencepiece) or choose_engine(spec, parse_special_tokens)[0] != FAST_ENGINE:
            return SENTENCEPIECE_ENGINE, "no other engine gives this model's ids"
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
    def __init__(
        self, text: str | bytes, engine: str, parse_special_tokens: bool, sentencepiece: bytes | None = None
    ) -> None:
        if sentencepiece:
            from tokenize_pipeline.tokenizer.sentencepiece_reference import SentencePieceReference

            self._reference: Reference = SentencePieceReference(text, parse_special_tokens, sentencepiece)
        else:
            self._reference = Reference(text, parse_special_tokens)
        self.reference = self._reference.tokenizer
        self._name = engine
        self._engine: Engine | None = None
        self._unchecked: float = _FIRST_CHECK_CHARACTERS
        self._chooser = random.Random(0)
        if engine in _ENGINES:
            try:
                self._engine = _ENGINES[engine](orjson.loads(text), self._reference, parse_special_tokens)
            except Unsupported as error:
                raise EngineMismatch(f"{engine} refused the tokenizer ({error})") from None
        self._step_characters = self._engine.step_characters if self._engine else BATCH_CHARACTERS

    @functools.cached_property
    def valid_ids(self) -> np.ndarray:
        """For each number up to the largest id, whether a token has it."""
        return np.bincount(list(self.reference.get_vocab().values())) > 0

    def encode(self, texts: list[str]) -> Encoded:
        """No text may be empty."""
        if self._engine is None or not texts:
            return self._reference.encode(texts)
        ids, lengths = self._engine.encode(texts)
        self._spot_check(texts, ids, lengths, self._engine)
        return ids, lengths

    def encode_in_steps(self, texts: list[str], take: Take) -> np.ndarray:
        """Hand the ids to `take`, in order and a bounded number at a time. Returns how many each text has."""
        longest = LONG_PIECE_CHARACTERS * self._step_characters // BATCH_CHARACTERS
        if 0 < sum(map(len, texts)) <= longest:
            ids, lengths = self.encode(texts)
            take(ids)
            return lengths
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        if sizes.max(initial=0) <= longest:
            return self._in_steps(texts, sizes, self.encode, take)
        cut = [list(self._reference.cutter.cut(text, longest)) for text in texts]
        pieces = [piece for found in cut for piece in found]
        sizes = np.array([piece.end - piece.start for piece in pieces])
        lengths = self._in_steps(pieces, sizes, lambda some: encode_pieces(some, self.encode), take)
        return group_sums(lengths, np.array(list(map(len, cut))))

    def why_refused(self, text: str) -> str | None:
        """A stretch with no exact cut is encoded whole, in memory that is many times its size."""
        if self._engine and len(text) * (1 if text.isascii() else 4) <= self._engine.longest_uncut(text):
            return None
        for _, start, end in self._reference.cutter.cut(text, LONG_PIECE_CHARACTERS):
            stretch = text[start + LONG_PIECE_CHARACTERS : min(end, start + LONG_PIECE_CHARACTERS + LONGEST_SEARCH + 1)]
            if (size := len(stretch.encode())) <= ALWAYS_ENCODED_BYTES:
                continue
            limit = self._engine.longest_uncut(text[start:end]) if self._engine else self._reference.longest_uncut
            if size > limit:
                return (
                    f"near {stretch[:20]!r}, the text runs on for more than the limit of {human_bytes(limit)} with no "
                    "place where this tokenizer can cut it exactly, such as a space between words. "
                    "Split it into smaller documents"
                )
        return None

    def _in_steps(
        self, items: list[Item], sizes: np.ndarray, encode: Callable[[list[Item]], Encoded], take: Take
    ) -> np.ndarray:
        lengths = np.zeros(len(items), np.int64)
        cuts = cut_points(offsets(sizes), self._step_characters)
        for step in map(slice, cuts, cuts[1:]):
            ids, lengths[step] = encode(items[step])
            take(ids)
        return lengths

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
            if not np.array_equal(found, self._reference.encode([text])[0]):
                raise EngineMismatch(f"{self._name} gave other ids than {self._reference.name}", text)
            self._unchecked -= len(text)
            if self._unchecked <= 0:
                return
