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

from tokenize_pipeline.store.arrays import group_sums, offsets, ranges
from tokenize_pipeline.tokenizer.pieces import Encoded
from tokenize_pipeline.tokenizer.plain_words import plain_words
from tokenize_pipeline.tokenizer.reference import (
    Reference,
    encode_words,
    in_batches,
    put_back,
)
from tokenize_pipeline.tokenizer.vocabulary import Spec, matched_tokens, steps
from tokenize_pipeline.tokenizer.word_cuts import WordCutter, drops_whitespace, word_rules

MOST_BYTES = 200_000_000
_BYTES_PER_WORD = 90  # Beyond its string and its ids.
LONGEST_UNCUT = 500_000  # BERT makes a word of each sign, which is the dearest text for the reference.
# What else Unicode's grapheme rules join to the character before, and to the one after.
_EXTENDS = re.compile("[\u0e33\u0eb3\u200c\u200d\uff9e\uff9f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")
_PREPENDS = re.compile("[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\U00011000-\U00011fff]")


def check_by_word(spec: Spec, parse_special_tokens: bool) -> None:
    """Whether a text's ids are those of its words, end to end."""
    word_rules(spec, parse_special_tokens)


class WordEngine:
    step_characters = 1 << 19

    def __init__(self, spec: Spec, reference: Reference, parse_special_tokens: bool) -> None:
        self._reference, tokenizer = reference, reference.tokenizer
        normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
        # A normalizer may delete a space, and so join two words.
        spaces = [space for space in " \t\n\r\v\f" if normalize(space).isspace()]
        self._spaces = "".join(spaces) if drops_whitespace(spec) else ""
        self._cutter = WordCutter(word_rules(spec, parse_special_tokens, self._spaces))
        self._plain = None if matched_tokens(spec, parse_special_tokens) else plain_words(spec, tokenizer)
        by_grapheme = any(step["type"] == "Precompiled" for step in steps(spec["normalizer"]))
        self._known = _KnownWords(by_grapheme)

    def encode(self, texts: list[str]) -> Encoded:
        known, (words, positions, counts) = self._known, self._cutter.cut(texts)
        distinct = known.look_up(list(map(str.strip, words, itertools.repeat(self._spaces))), self._encode_new)
        numbers = distinct.take(positions)
        if not known.joins_space[distinct].any():
            return known.ids_of(numbers, counts)
        is_declined = group_sums(known.joins_space[numbers], counts) > 0
        encoded = known.ids_of(numbers[np.repeat(~is_declined, counts)], counts[~is_declined])
        declined = np.flatnonzero(is_declined).tolist()
        return put_back(encoded, declined, self._reference.encode([texts[n] for n in declined]))

    def longest_uncut(self, text: str) -> int:
        return LONGEST_UNCUT if self._spaces else self._reference.longest_uncut

    def _encode_new(self, words: list[str]) -> Encoded:
        tokenizer = self._reference.tokenizer
        if len(words) == 1:  # It may be far longer than a batch, and takes less memory without offsets.
            return self._reference.encode(words)
        if self._plain is None:
            return encode_words(tokenizer, words)
        matches = list(map(bool, map(self._plain.pattern.fullmatch, words)))
        encoded = self._plain.encode(list(itertools.compress(words, matches)))
        others = [n for n, found in enumerate(matches) if not found]
        return put_back(encoded, others, encode_words(tokenizer, [words[n] for n in others])) if others else encoded


class _KnownWords(threading.local):
    """Word n has the ids [bounds[n], bounds[n + 1]). Each thread of a Dask worker has its own."""

    def __init__(self, by_grapheme: bool) -> None:
        self._by_grapheme = by_grapheme
        self._forget()

    def _forget(self) -> None:
        self._numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        self._count = self._bytes = 0
        self._ids, self._bounds, self.joins_space = np.zeros(0, np.uint32), np.zeros(1, np.int64), np.zeros(0, bool)

    def look_up(self, words: list[str], encode: Callable[[list[str]], Encoded]) -> np.ndarray:
        """Each word's number. A new word gets the next, and is encoded."""
        # The two counts differ after a text that the reference refused.
        if self._bytes > MOST_BYTES or self._count != len(self._numbers):
            self._forget()
        known, numbers = self._count, np.fromiter(map(self._numbers.__getitem__, words), np.int64, len(words))
        new = list(itertools.islice(reversed(self._numbers), len(self._numbers) - known))[::-1]
        ids, lengths = in_batches(new, encode)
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
