"""Text to ids. The ids are those of `tokenizers`, the reference, whichever engine computes them."""

import functools
import itertools
import random
from collections.abc import Callable

import numpy as np
import orjson
from tokenizers import Tokenizer, normalizers

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import FAST_ENGINE, REFERENCE_ENGINE
from tokenize_pipeline.store.arrays import cut_points, group_sums, offsets
from tokenize_pipeline.tokenizer.fast_form import FastForm, Unsupported, fast_form
from tokenize_pipeline.tokenizer.vocabulary import Spec

# The reference is a hundred times slower, so this share of the text costs a few percent of the time.
CHECKED_SHARE = 1 / 2000
_FIRST_CHECK_CHARACTERS = 20_000
_LONGEST_CHECK = 10_000
# So that one disputed character does not send a whole book to the reference.
PIECE_CHARACTERS = 1000
# So that the engine's buffers for a book stay small, and its threads can share it.
LONG_PIECE_CHARACTERS = 1 << 17
STEP_CHARACTERS = 1 << 21

Encoded = tuple[np.ndarray, np.ndarray]  # The ids end to end, and how many each text has.


class EngineMismatch(PipelineError):
    """The fast engine cannot be trusted with this tokenizer."""


def choose_engine(spec: Spec, parse_special_tokens: bool) -> tuple[str, str]:
    """The engine, and for the reference the reason."""
    try:
        fast_form(spec, parse_special_tokens)
    except Unsupported as reason:
        return REFERENCE_ENGINE, f"fastokens cannot run {reason}"
    return FAST_ENGINE, ""


def open_reference(text: str | bytes, parse_special_tokens: bool) -> Tokenizer:
    """`tokenizers`, with truncation, padding and dropout off."""
    tokenizer = Tokenizer.from_str(text) if isinstance(text, str) else Tokenizer.from_buffer(text)
    if type(tokenizer.model).__name__ == "Unigram" and not parse_special_tokens:
        tokenizer = Tokenizer.from_buffer(orjson.dumps(_hide_special_pieces(orjson.loads(text))))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    tokenizer.encode_special_tokens = not parse_special_tokens
    return tokenizer


def _hide_special_pieces(spec: Spec) -> Spec:
    """Unigram would find `</s>` in a text as an ordinary piece, and end the document there. SentencePiece does not."""
    pieces = spec["model"]["vocab"]
    for token in spec["added_tokens"]:
        if token["special"] and token["id"] < len(pieces):
            token["content"] = pieces[token["id"]][0] = f"\U0010ffff \0 {token['id']}"
    return spec


class Encoder:
    def __init__(self, text: str | bytes, engine: str, parse_special_tokens: bool) -> None:
        self.reference = open_reference(text, parse_special_tokens)
        self._parse_special_tokens = parse_special_tokens
        self._form: FastForm | None = None
        self._unchecked: float = _FIRST_CHECK_CHARACTERS
        self._chooser = random.Random(0)
        if engine == FAST_ENGINE:
            import fastokens

            try:
                self._form = fast_form(orjson.loads(text), parse_special_tokens)
                self._fast = fastokens.Tokenizer.from_json_str(orjson.dumps(self._form.spec).decode())
            except (Unsupported, ValueError) as error:
                raise EngineMismatch(f"fastokens refused the tokenizer ({error})") from None
            self._form.spec = {}  # Large, and no longer needed.

    @functools.cached_property
    def valid_ids(self) -> np.ndarray:
        """For each number up to the largest id, whether a token has it."""
        return np.bincount(list(self.reference.get_vocab().values())) > 0

    def encode(self, texts: list[str]) -> Encoded:
        """No text may be empty."""
        if self._form is None or not texts:
            return self._by_reference(texts)
        ids, lengths = self._by_both(texts, self._form)
        self._spot_check(texts, ids, lengths, self._form)
        return ids, lengths

    def encode_in_steps(self, texts: list[str], take: Callable[[np.ndarray], None]) -> np.ndarray:
        """Hand the ids to `take`, in order and a bounded number at a time. Returns how many each text has."""
        counts = np.ones(len(texts), np.int64)
        if self._form and max(map(len, texts), default=0) > LONG_PIECE_CHARACTERS:
            texts, counts = _cut(texts, self._form, LONG_PIECE_CHARACTERS)
        lengths = np.zeros(len(texts), np.int64)
        cuts = cut_points(offsets(np.fromiter(map(len, texts), np.int64, len(texts))), STEP_CHARACTERS)
        for step in map(slice, cuts, cuts[1:]):
            ids, lengths[step] = self.encode(texts[step])
            take(ids)
        return group_sums(lengths, counts)

    def _by_reference(self, texts: list[str]) -> Encoded:
        try:
            lists = [found.ids for found in self.reference.encode_batch_fast(texts, add_special_tokens=False)]
        except Exception as error:  # `tokenizers` raises plain Exceptions.
            raise PipelineError(f"The tokenizer cannot encode a text: {error}. Give it an unknown token.") from None
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        return np.fromiter(itertools.chain.from_iterable(lists), np.uint32, int(lengths.sum())), lengths

    def _by_both(self, texts: list[str], form: FastForm) -> Encoded:
        declined = form.declined(texts)
        prepared = list(texts)
        if form.normalizes_texts:
            normalize = getattr(normalizers, form.unicode_form)().normalize_str
            for n in declined:
                prepared[n] = normalize(texts[n])
            declined = [declined[n] for n in FastForm({}, form.disputed).declined([prepared[n] for n in declined])]
        for n in reversed(declined):
            del prepared[n]
        try:
            id_bytes, offset_bytes = self._fast.encode_batch_flat(
                form.with_prefix(prepared),
                add_special_tokens=False,
                split_special_tokens=not self._parse_special_tokens,
            )
        except ValueError:  # Such as a limit of its regular expressions, on one strange text.
            return self._by_reference(texts)
        ids, bounds = np.frombuffer(id_bytes, "<u4"), np.frombuffer(offset_bytes, "<i8")
        if not declined:
            return ids, np.diff(bounds)
        more_ids, more_lengths = self._in_pieces([texts[n] for n in declined], form)
        places = np.array(declined) - np.arange(len(declined))
        return (
            np.insert(ids, np.repeat(bounds[places], more_lengths), more_ids),
            np.insert(np.diff(bounds), places, more_lengths),
        )

    def _in_pieces(self, texts: list[str], form: FastForm) -> Encoded:
        pieces, counts = _cut(texts, form, PIECE_CHARACTERS)
        if len(pieces) == len(texts):
            return self._by_reference(texts)
        ids, lengths = self._by_both(pieces, form)
        return ids, group_sums(lengths, counts)

    def _spot_check(self, texts: list[str], ids: np.ndarray, lengths: np.ndarray, form: FastForm) -> None:
        self._unchecked += sum(map(len, texts)) * CHECKED_SHARE
        if self._unchecked <= 0:
            return
        bounds = offsets(lengths)
        for n in self._chooser.sample(range(len(texts)), min(len(texts), 200)):
            text, found = texts[n], ids[bounds[n] : bounds[n + 1]]
            if len(text) > _LONGEST_CHECK:
                start = self._chooser.randrange(len(text) - _LONGEST_CHECK)
                text = text[start : start + _LONGEST_CHECK]
                found = self._by_both([text], form)[0]
            if not np.array_equal(found, self._by_reference([text])[0]):
                raise EngineMismatch(f"fastokens gave other ids than tokenizers for a text that starts {text[:40]!r}")
            self._unchecked -= len(text)
            if self._unchecked <= 0:
                return


def _cut(texts: list[str], form: FastForm, size: int) -> tuple[list[str], np.ndarray]:
    """The pieces, and how many each text has."""
    cut = [form.pieces(text, size) if len(text) > size else [text] for text in texts]
    return list(itertools.chain.from_iterable(cut)), np.fromiter(map(len, cut), np.int64, len(cut))
