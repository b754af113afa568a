"""The distinct words of a sample, as a tokenizer normalizes and splits it."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable

import regex

from tokenize_pipeline.tokenizer import patterns
from tokenize_pipeline.tokenizer.excerpts import Texts
from tokenize_pipeline.tokenizer.tiktoken_form import split_pattern
from tokenize_pipeline.tokenizer.train import pieces_of
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary, is_byte_level, matched_tokens

_SPACE_AFTER_WORD = re.compile(r" (?<=\S )")
_MARKED_WORD = re.compile("▁*[^▁]+|▁+")
_CHUNKS_AT_ONCE = 1000


def count_distinct_words(vocabulary: Vocabulary, texts: Texts) -> Counter[str]:
    """Splitting at spaces is many times quicker than a split pattern, which then sees each distinct chunk once."""
    firsts, others = Counter[str](), Counter[str]()
    for piece in pieces_of(texts):
        chunks = iter(_SPACE_AFTER_WORD.split(piece))
        firsts[next(chunks)] += 1
        others.update(chunks)
    split, words = _splitter(vocabulary), Counter[str]()
    for chunk, count in firsts.items():
        for word in split(chunk):
            words[word] += count
    # Chunks of one count are joined again, but for one that ends a text in whitespace, which would run on.
    groups = defaultdict(list)
    for chunk, count in others.items():
        groups[count, None if chunk[-1:].strip() else chunk].append(chunk)
    for (count, _), same in groups.items():
        for start in range(0, len(same), _CHUNKS_AT_ONCE):
            # The first word takes whatever the tokenizer puts at the start of a text.
            found = split(" ".join(["a", *same[start : start + _CHUNKS_AT_ONCE]]))[1:]
            words.update(found if count == 1 else {word: n * count for word, n in Counter(found).items()})
    return words


def _splitter(vocabulary: Vocabulary) -> Callable[[str], list[str]]:
    tokenizer, pattern = vocabulary.tokenizer, split_pattern(vocabulary.spec)
    normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    if not is_byte_level(vocabulary.spec):
        split = _marked_words
    elif pattern in patterns.COMPARED:  # Far quicker than the tokenizer's own splitting, which tracks offsets.
        split = regex.compile(pattern.replace(r"\z", r"\Z")).findall
    else:
        split = functools.partial(_by_offsets, tokenizer.pre_tokenizer.pre_tokenize_str)
    ordinary = matched_tokens(vocabulary.spec, parse_special_tokens=False)
    added = [normalize(token["content"]) if token["normalized"] else token["content"] for token in ordinary]
    if not added:
        return lambda text: split(normalize(text))
    # No merge sees the text of an added token.
    around = regex.compile(r"\L<added>", added=added).split
    return lambda text: [word for stretch in around(normalize(text)) for word in split(stretch)]


def _marked_words(text: str) -> list[str]:
    return _MARKED_WORD.findall(text.replace(" ", "▁"))


def _by_offsets(pre_tokenize: Callable[[str], list[tuple[str, tuple[int, int]]]], text: str) -> list[str]:
    return [text[start:end] for _, (start, end) in pre_tokenize(text) if start < end]
