"""Tokenizers that drop whitespace, such as BERT's and T5's: the reference encodes each distinct word once."""

import functools
import itertools
import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from tokenizers import Tokenizer

from tokenize_pipeline.store.arrays import group_sums, offsets, ranges
from tokenize_pipeline.tokenizer.pieces import Encoded
from tokenize_pipeline.tokenizer.reference import BATCH_CHARACTERS, Reference, Unsupported, encode_words, put_back
from tokenize_pipeline.tokenizer.vocabulary import Spec, steps

MOST_BYTES = 200_000_000
_BYTES_PER_WORD = 120
LONGEST_UNCUT = 500_000  # BERT makes a word of each sign, which is the dearest text for the reference.
_DROP_WHITESPACE = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
# None of these lets a character change one beyond a space, but Precompiled those in one grapheme with it.
_LOCAL_NORMALIZERS = ("BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Precompiled", "StripAccents")
# What else Unicode's grapheme rules join to the character before, and to the one after.
_EXTENDS = re.compile("[\u0e33\u0eb3\u200c\u200d\uff9e\uff9f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")
_PREPENDS = re.compile("[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\U00011000-\U00011fff]")


def check_by_word(spec: Spec, parse_special_tokens: bool) -> None:
    """Whether a text's ids are those of its words, end to end."""
    splitting = steps(spec["pre_tokenizer"])
    if not splitting or splitting[0]["type"] not in _DROP_WHITESPACE:
        raise Unsupported("a pre-tokenizer that keeps whitespace")
    if any(step.get("prepend_scheme") == "first" for step in splitting):
        raise Unsupported("a mark on the first word alone")
    if any(step["type"] not in _LOCAL_NORMALIZERS for step in steps(spec["normalizer"])):
        raise Unsupported("its normalizer")
    matched = parse_special_tokens or not all(token["special"] for token in spec["added_tokens"])
    if matched and not all(re.fullmatch("[!-~]+", token["content"]) for token in spec["added_tokens"]):
        raise Unsupported("added tokens that may span words")


class WordEngine:
    step_characters = BATCH_CHARACTERS

    def __init__(self, spec: Spec, reference: Reference, parse_special_tokens: bool) -> None:
        check_by_word(spec, parse_special_tokens)
        tokenizer = reference.tokenizer
        normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
        self._reference = reference
        self._known = _KnownWords(tokenizer, any(step["type"] == "Precompiled" for step in steps(spec["normalizer"])))
        # `bytes.split` cuts at these, but a normalizer may delete one and so join two words.
        self._joiners = [space for space in " \t\n\r\v\f" if not normalize(space).isspace()]

    def encode(self, texts: list[str]) -> Encoded:
        if (
            len(texts) == 1 and len(texts[0]) > BATCH_CHARACTERS
        ):  # It had no cut, and takes less memory without offsets.
            return self._reference.encode(texts)
        words, known = list(map(bytes.split, map(str.encode, texts))), self._known
        counts = np.fromiter(map(len, words), np.int64, len(words))
        numbers = known.look_up(itertools.chain.from_iterable(words))
        declined = group_sums(known.joins_space[numbers], counts) > 0
        declined[[n for joiner in self._joiners for n, text in enumerate(texts) if joiner in text]] = True
        numbers, counts = numbers[np.repeat(~declined, counts)], counts[~declined]
        starts = known.bounds[numbers]
        lengths = known.bounds[numbers + 1] - starts
        encoded = known.ids[ranges(starts, lengths)], group_sums(lengths, counts)
        if positions := np.flatnonzero(declined).tolist():
            return put_back(encoded, positions, self._reference.encode([texts[n] for n in positions]))
        return encoded

    def longest_uncut(self, text: str) -> int:
        return LONGEST_UNCUT


class _KnownWords(threading.local):
    """Word n has the ids [bounds[n], bounds[n + 1]). Each thread of a Dask worker has its own."""

    def __init__(self, reference: Tokenizer, by_grapheme: bool) -> None:
        self._reference, self._by_grapheme = reference, by_grapheme
        self._forget()

    def _forget(self) -> None:
        self._numbers: dict[bytes, int] = defaultdict(itertools.count().__next__)
        self._count = self._bytes = 0
        self.ids, self.bounds, self.joins_space = np.zeros(0, np.uint32), np.zeros(1, np.int64), np.zeros(0, bool)

    def look_up(self, words: Iterable[bytes]) -> np.ndarray:
        """Each word's number. A new word gets the next, and is encoded."""
        # The two counts differ after a text that the reference refused.
        if self._bytes > MOST_BYTES or self._count != len(self._numbers):
            self._forget()
        known, numbers = self._count, np.fromiter(map(self._numbers.__getitem__, words), np.int64)
        new = list(itertools.islice(reversed(self._numbers), len(self._numbers) - known))[::-1]
        texts = list(map(bytes.decode, new))
        ids, lengths = encode_words(self._reference, texts)
        joins = [self._by_grapheme and (_extends(text[0]) or _prepends(text[-1])) for text in texts]
        self._bytes += ids.nbytes + sum(map(len, new)) + _BYTES_PER_WORD * len(new)
        self.bounds = _extended(self.bounds, known + 1, self.bounds[known] + offsets(lengths)[1:])
        self.ids = _extended(self.ids, self.bounds[known], ids)
        self.joins_space = _extended(self.joins_space, known, np.array(joins, bool))
        self._count += len(new)
        return numbers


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
