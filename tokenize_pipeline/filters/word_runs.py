"""A hash of every run of words in a text, whatever its case, punctuation and spacing. NumPy does a block at a time."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.store.arrays import cut_points, offsets

BLOCK_CHARACTERS = 1 << 17
_OVERLAP = 1 << 14  # Of the pieces of a long text. A run of more characters than this may be missed.
_SPACE, _PUNCTUATION, _LETTER, _WORD, _QUARTER_WORD = range(5)
# Scripts without spaces. A character of Han or kana counts as a word; one of Thai, Lao, Myanmar or Khmer as a quarter.
_UNSPACED = {
    _WORD: [(0x3005, 0x3008), (0x3040, 0x3100), (0x3400, 0xA000), (0xF900, 0xFB00), (0x20000, 0x32400)],
    _QUARTER_WORD: [(0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800)],
}
_CHARACTERS = 0x32401  # None above is a letter.
# Soft hyphens, joiners, variation selectors, and the dot that is left of a Turkish İ.
_UNSEEN = re.compile("[\u00ad\u0307\u200c\u200d\u2060\ufe00-\ufe0f\ufeff]")
_BASE = 0x9E3779B97F4A7C15


class Runs(NamedTuple):
    hashes: np.ndarray
    texts: np.ndarray  # Which text each is in.
    starts: np.ndarray  # In that text's characters.
    ends: np.ndarray


def fold(text: str) -> str:
    """The form in which texts are compared."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", text).casefold().replace("ı", "i")
    return unicodedata.normalize("NFKC", _UNSEEN.sub("", folded))


def word_runs(texts: Sequence[str], words: int, join: bool = False) -> Iterator[Runs]:
    """Of folded texts. Punctuation ends a word; with `join`, it is read as if it were not there."""
    step = BLOCK_CHARACTERS - _OVERLAP
    pieces = [(n, start) for n, text in enumerate(texts) for start in range(0, max(1, len(text) - _OVERLAP), step)]
    lengths = np.array([min(len(texts[n]) - start, BLOCK_CHARACTERS) + 1 for n, start in pieces], np.int64)
    cuts = cut_points(bounds := offsets(lengths), BLOCK_CHARACTERS)
    for first, last in itertools.pairwise(cuts):
        block = "".join(texts[n][start : start + BLOCK_CHARACTERS] + "\n" for n, start in pieces[first:last])
        hashes, starts, ends, quarters = _words(block, join)
        hashes, lasts = _windows(hashes, quarters, words)
        own = bounds[first : last + 1] - bounds[first]
        piece = np.repeat(np.arange(last - first), np.diff(starts.searchsorted(own)))
        inside = np.flatnonzero(piece[: len(lasts)] == piece[lasts])
        numbers, shifts = np.array(pieces[first:last]).T
        shift = (shifts - own[:-1])[piece[inside]]
        yield Runs(hashes[inside], numbers[piece[inside]], starts[inside] + shift, ends[lasts[inside]] + shift)


def _words(block: str, join: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each word's hash, start and end, and how many quarters of a word it counts as. The block ends in a space."""
    codes = np.frombuffer(block.encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _kinds().take(codes, mode="clip")
    if join:
        places = np.flatnonzero(kinds != _PUNCTUATION)
        codes, kinds = codes[places], kinds[places]
    is_joined = np.zeros(len(kinds) + 1, bool)  # To the character before.
    is_joined[1:-1] = (kinds[1:] == _LETTER) & (kinds[:-1] == _LETTER)
    starts = np.flatnonzero((kinds >= _LETTER) & ~is_joined[:-1])
    lasts = np.flatnonzero((kinds >= _LETTER) & ~is_joined[1:])
    hashes = _range_hashes(codes, starts, lasts)
    hashes ^= hashes >> np.uint64(29)  # Without it, a run's hash would be linear in its letters.
    quarters = np.where(kinds[starts] == _QUARTER_WORD, 1, 4)
    return hashes, places[starts] if join else starts, (places[lasts] if join else lasts) + 1, quarters


def _windows(hashes: np.ndarray, quarters: np.ndarray, words: int) -> tuple[np.ndarray, np.ndarray]:
    """For each word that has enough after it: the hash of the run that it starts, and that run's last word."""
    if quarters.min(initial=4) == 4:
        lasts = np.arange(words - 1, len(hashes))
    else:
        bounds = offsets(quarters)
        lasts = bounds.searchsorted(bounds[:-1] + 4 * words) - 1
        lasts = lasts[lasts < len(hashes)]
    return _range_hashes(hashes, np.arange(len(lasts)), lasts), lasts


def _range_hashes(values: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """A polynomial modulo 2**64 of each range's values, from running sums."""
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values * _powers(_BASE)[: len(values)], out=sums[1:])
    return (sums[lasts + 1] - sums[firsts]) * _powers(pow(_BASE, -1, 2**64))[firsts] * np.uint64(_BASE)


@functools.cache
def _powers(base: int) -> np.ndarray:
    return np.cumprod(np.full(BLOCK_CHARACTERS + 1, base, np.uint64))


@functools.cache
def _kinds() -> np.ndarray:
    groups = np.array([unicodedata.category(chr(code))[0] for code in range(_CHARACTERS)])
    is_letter = np.isin(groups, ["L", "M", "N"])
    kinds = np.select([is_letter, np.isin(groups, ["P", "S"])], [_LETTER, _PUNCTUATION], _SPACE).astype(np.uint8)
    for kind, blocks in _UNSPACED.items():
        for start, end in blocks:
            kinds[start:end][is_letter[start:end]] = kind
    return kinds
