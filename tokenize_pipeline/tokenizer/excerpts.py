"""Learning merges from excerpts of a large sample. A sample whose size the user chose is learned from whole.

A rare word clusters in a few documents, so a vocabulary gains from a sample's many documents more than from its bytes.
Short excerpts of all the documents teach nearly what the whole does, which fewer whole documents do not.
"""

import re
from collections.abc import Callable, Iterator

import xxhash

Texts = Callable[[], Iterator[str]]

# The excerpts have at least this many bytes for each token that is learned, and in all.
BYTES_PER_TOKEN, LEAST_BYTES = 2500, 16_000_000
# If the excerpts have too few pairs that are this frequent, chance would decide too much.
_LEAST_COUNT = 10
_LENGTH, _LONGEST_SEARCH = 512, 128
_END_OF_WORD = re.compile(r"[^\W_](?=[ \n，。、])")


def may_be_excerpted(sample_bytes: int) -> bool:
    return sample_bytes >= 2 * LEAST_BYTES


def attempts(
    texts: Texts, sample_bytes: int, tokens: int, min_frequency: int, whole: bool
) -> Iterator[tuple[Texts, int]]:
    """What to learn from, and how often a pair must occur there. The first that gives all the tokens is used."""
    if not whole and (stride := sample_bytes // max(BYTES_PER_TOKEN * tokens, LEAST_BYTES)) > 1:
        some = [found for text in texts() if (found := excerpts(stride, text))]
        yield lambda: iter(some), max(min_frequency, _LEAST_COUNT)
    yield texts, min_frequency


def excerpts(stride: int, text: str) -> str:
    """One stretch in every `stride`, end to end. The text's hash picks the first, so its place plays no part."""
    first = xxhash.xxh3_64_intdigest(text[:_LENGTH].encode(), len(text)) % stride
    starts = range(first * _LENGTH, len(text), stride * _LENGTH)
    return "".join([text[_cut_near(text, start) : _cut_near(text, start + _LENGTH)] for start in starts])


def _cut_near(text: str, place: int) -> int:
    found = _END_OF_WORD.search(text, place, place + _LONGEST_SEARCH) if place else None
    return found.end() if found else place
