"""Cutting a text where the engines that allow it give the same ids for the pieces as for the whole."""

import itertools
import re

import numpy as np

# Every compared pattern cuts before a space that follows other text. These characters stay text when normalized.
_BETWEEN_WORDS = re.compile(r" (?<=[!-~А-я一-龥] )")


def cut_texts(texts: list[str], size: int) -> tuple[list[str], np.ndarray]:
    """The pieces, and how many each text has. Each but a text's last has at least `size` characters."""
    cut = [_cut(text, size) if len(text) > size else [text] for text in texts]
    return list(itertools.chain.from_iterable(cut)), np.fromiter(map(len, cut), np.int64, len(cut))


def _cut(text: str, size: int) -> list[str]:
    cuts = [0]
    while gap := _BETWEEN_WORDS.search(text, cuts[-1] + size):
        cuts.append(gap.start())
    return [text[start:end] for start, end in itertools.pairwise([*cuts, len(text)])]
