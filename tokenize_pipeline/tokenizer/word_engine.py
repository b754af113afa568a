"""WordPiece, Unigram and others that fastokens cannot run: the reference encodes each distinct word once."""

import functools
import itertools
import re
import sys
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from tokenizers import Tokenizer

from tokenize_pipeline.store.arrays import group_sums, offsets, ranges
from tokenize_pipeline.tokenizer.pieces import Encoded
from tokenize_pipeline.tokenizer.reference import (
    BATCH_CHARACTERS,
    Reference,
    encode_texts,
    encode_words,
    in_batches,
    put_back,
)
from tokenize_pipeline.tokenizer.vocabulary import Spec, steps
from tokenize_pipeline.tokenizer.word_cuts import WordCutter, drops_whitespace, finds_added_tokens, word_rules

MOST_BYTES = 200_000_000
_BYTES_PER_WORD = 90  # Beyond its string and its ids.
LONGEST_UNCUT = 500_000  # BERT makes a word of each sign, which is the dearest text for the reference.
_PRINTABLE = [chr(n) for n in range(33, 127)]
# What else Unicode's grapheme rules join to the character before, and to the one after.
_EXTENDS = re.compile("[\u0e33\u0eb3\u200c\u200d\uff9e\uff9f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")
_PREPENDS = re.compile("[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\U00011000-\U00011fff]")


def check_by_word(spec: Spec, parse_special_tokens: bool) -> None:
    """Whether a text's ids are those of its words, end to end."""
    word_rules(spec, parse_special_tokens)


class WordEngine:
    step_characters = 1 << 21

    def __init__(self, spec: Spec, reference: Reference, parse_special_tokens: bool) -> None:
        self._reference, tokenizer = reference, reference.tokenizer
        normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
        # A normalizer may delete a space, and so join two words.
        spaces = [space for space in " \t\n\r\v\f" if normalize(space).isspace()]
        self._spaces = "".join(spaces) if drops_whitespace(spec) else ""
        self._cutter = WordCutter(word_rules(spec, parse_special_tokens, self._spaces))
        is_marked = (
            not finds_added_tokens(spec, parse_special_tokens) and list(map(normalize, _PRINTABLE)) == _PRINTABLE
        )
        starts_word = _marked_starts(spec) if is_marked else None
        encode = functools.partial(_encode_new_words, tokenizer, starts_word)
        self._known = _KnownWords(encode, any(step["type"] == "Precompiled" for step in steps(spec["normalizer"])))

    def encode(self, texts: list[str]) -> Encoded:
        # A text this long had no cut, and takes less memory without offsets.
        is_long = np.fromiter(map(len, texts), np.int64, len(texts)) > BATCH_CHARACTERS
        words = self._cutter.cut(["" if long else text for text, long in zip(texts, is_long.tolist(), strict=True)])
        known, counts = self._known, words.counts
        distinct = known.look_up(list(map(str.strip, words.distinct, itertools.repeat(self._spaces))))
        numbers, declined = distinct.take(words.positions), is_long
        if known.joins_space[distinct].any():
            declined |= group_sums(known.joins_space[numbers], counts) > 0
            numbers = numbers[np.repeat(~declined, counts)]
        encoded = known.ids_of(numbers, counts[~declined])
        if positions := np.flatnonzero(declined).tolist():
            return put_back(encoded, positions, self._reference.encode([texts[n] for n in positions]))
        return encoded

    def longest_uncut(self, text: str) -> int:
        return LONGEST_UNCUT if self._spaces else self._reference.longest_uncut


def _marked_starts(spec: Spec) -> np.ndarray | None:
    """For a tokenizer such as T5's, which puts a mark before each word: whether each id has that mark."""
    match spec["model"], steps(spec["pre_tokenizer"]):
        case {"type": "Unigram", "vocab": pieces}, [
            {"type": "WhitespaceSplit"},
            {"type": "Metaspace", "prepend_scheme": "always", "replacement": "▁"},
        ] if any(piece == "▁" for piece, _ in pieces):
            return np.array([piece.startswith("▁") for piece, _ in pieces])
    return None


def _encode_new_words(tokenizer: Tokenizer, starts_word: np.ndarray | None, words: list[str]) -> Encoded:
    """Where the ids show each word's start, plain words go as one text, which saves a third of the time."""
    if starts_word is None:
        return encode_words(tokenizer, words)
    is_plain = np.array([word.isascii() and word.isprintable() and word != "" for word in words], bool)
    plain, others = list(itertools.compress(words, is_plain.tolist())), np.flatnonzero(~is_plain).tolist()
    ids, _ = encode_texts(tokenizer, [" ".join(plain[start : start + 256]) for start in range(0, len(plain), 256)])
    encoded = ids, np.diff(np.flatnonzero(starts_word[ids]), append=len(ids))
    return put_back(encoded, others, encode_words(tokenizer, [words[n] for n in others])) if others else encoded


class _KnownWords(threading.local):
    """Word n has the ids [bounds[n], bounds[n + 1]). Each thread of a Dask worker has its own."""

    def __init__(self, encode: Callable[[list[str]], Encoded], by_grapheme: bool) -> None:
        self._encode, self._by_grapheme = encode, by_grapheme
        self._forget()

    def _forget(self) -> None:
        self._numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        self._count = self._bytes = 0
        self._ids, self._bounds, self.joins_space = np.zeros(0, np.uint32), np.zeros(1, np.int64), np.zeros(0, bool)

    def look_up(self, words: list[str]) -> np.ndarray:
        """Each word's number. A new word gets the next, and is encoded."""
        # The two counts differ after a text that the reference refused.
        if self._bytes > MOST_BYTES or self._count != len(self._numbers):
            self._forget()
        known, numbers = self._count, np.fromiter(map(self._numbers.__getitem__, words), np.int64, len(words))
        new = list(itertools.islice(reversed(self._numbers), len(self._numbers) - known))[::-1]
        ids, lengths = in_batches(new, self._encode)
        joins = np.zeros(len(new), bool)
        if self._by_grapheme:
            joins[:] = [not word.isascii() and (_extends(word[0]) or _prepends(word[-1])) for word in new]
        self._bytes += ids.nbytes + sum(map(sys.getsizeof, new)) + _BYTES_PER_WORD * len(new)
        self._bounds = _extended(self._bounds, known + 1, self._bounds[known] + offsets(lengths)[1:])
        self._ids = _extended(self._ids, self._bounds[known], ids)
        self.joins_space = _extended(self.joins_space, known, joins)
        self._count += len(new)
        return numbers

    def ids_of(self, numbers: np.ndarray, counts: np.ndarray) -> Encoded:
        """Of texts that have `counts` of these words each."""
        starts = self._bounds.take(numbers)
        lengths = self._bounds[1:].take(numbers) - starts
        return self._ids.take(ranges(starts, lengths)), group_sums(lengths, counts)


def _extended(store: np.ndarray, used: int, more: np.ndarray) -> np.ndarray:
    """With room to spare, so that many small files do not each copy it all."""
    if used + len(more) > len(store):
        store = np.pad(store, (0, max(len(store), len(more))))
    store[used : used + len(more)] = more
    return store


@functools.cache
def _extends(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Cn") or bool(_EXTENDS.match(character))


@functools.cache
def _prepends(character: str) -> bool:
    return unicodedata.category(character) == "Cn" or bool(_PREPENDS.match(character))
