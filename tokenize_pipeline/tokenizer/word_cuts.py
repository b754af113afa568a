"""Cutting texts into words whose ids, end to end, are exactly those of the whole.

The finer the cuts, the more often a word repeats. They are found in the bytes, with no Python step for each word.
"""

import re
import string
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.tokenizer import patterns
from tokenize_pipeline.tokenizer.reference import Unsupported
from tokenize_pipeline.tokenizer.vocabulary import Spec, matched_tokens, steps

_DROP_WHITESPACE = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
_BY_CHARACTER = {"BertNormalizer", "Lowercase", "NFD", "NFKD", "StripAccents"}
# None of these lets a character change one beyond a space, but Precompiled those in one grapheme with it.
_LOCAL_NORMALIZERS = _BY_CHARACTER | {"NFC", "NFKC", "Precompiled"}
_KEEP_CLASSES = {"Lowercase", "NFC", "NFD", "NFKC", "NFKD"}  # No ASCII character vanishes or joins the one before.

_ANY, _ASCII = frozenset(range(256)), frozenset(range(128))
_LETTERS, _DIGITS, _SIGNS = (frozenset(s.encode()) for s in (string.ascii_letters, string.digits, string.punctuation))
_SPACE = frozenset(b" ")
_STARTS_HAN = frozenset(range(0xE5, 0xEA))  # U+5000 to U+9FFF.
_IN_WIDE_SPACES = frozenset(b"\xc2\x9a\x80\x81\xa0")  # The last byte but one, in each space beyond ASCII.


class Rule(NamedTuple):
    """A cut lies between a byte of `before` and one of `after`."""

    before: frozenset[int]
    after: frozenset[int]
    two_before: frozenset[int] = _ANY


# Every published split pattern cuts here. No word ends in whitespace, which a pattern treats by what follows.
_PATTERN_RULES = [
    Rule(_LETTERS, _ASCII - _LETTERS - frozenset(b"'")),
    Rule(_DIGITS, _ASCII - _DIGITS),
    Rule(_SIGNS, _SPACE),
    Rule(_ANY - _ASCII, _SPACE, _ANY - _IN_WIDE_SPACES),
]


def drops_whitespace(spec: Spec) -> bool:
    return any(step["type"] in _DROP_WHITESPACE for step in steps(spec["pre_tokenizer"])[:1])


def word_rules(spec: Spec, parse_special_tokens: bool, spaces: str = " ") -> list[Rule]:
    """`spaces` are the characters that the tokenizer drops. Raises `Unsupported` if it looks across words."""
    splitting, cleaning = steps(spec["pre_tokenizer"]), steps(spec["normalizer"])
    kinds, finds_added = {step["type"] for step in cleaning}, matched_tokens(spec, parse_special_tokens)
    if any(step.get("prepend_scheme") == "first" for step in splitting):
        raise Unsupported("a mark on the first word alone")
    if not drops_whitespace(spec):
        if not splitting or not _is_published_split(splitting[0]) or kinds - _KEEP_CLASSES or finds_added:
            raise Unsupported("a pre-tokenizer that keeps whitespace")
        return _PATTERN_RULES
    if kinds - _LOCAL_NORMALIZERS:
        raise Unsupported("its normalizer")
    if finds_added and not all(re.fullmatch("[!-~]+", token["content"]) for token in spec["added_tokens"]):
        raise Unsupported("added tokens that may span words")
    dropped = frozenset(spaces.encode())
    rules = [Rule(dropped, _ANY - dropped)]
    if splitting[0]["type"] == "BertPreTokenizer" and kinds <= _BY_CHARACTER and not finds_added:
        alone = _SIGNS | _STARTS_HAN if any(step.get("handle_chinese_chars") for step in cleaning) else _SIGNS
        rules += [Rule(_ANY, alone), Rule(_SIGNS, _ANY - dropped)]
    return rules


def _is_published_split(step: Spec) -> bool:
    if step["type"] == "ByteLevel":
        return step["use_regex"] and not step["add_prefix_space"]
    is_isolating = step["type"] == "Split" and step["behavior"] == "Isolated" and not step["invert"]
    return is_isolating and step["pattern"].get("Regex") in patterns.COMPARED


class Words(NamedTuple):
    distinct: list[str]
    positions: np.ndarray  # Of each word of the texts, among the distinct ones.
    counts: np.ndarray  # How many words each text has.


class WordCutter:
    def __init__(self, rules: list[Rule]) -> None:
        def table(sets: tuple[frozenset[int], ...]) -> bytes:
            """For each byte, a bit for each rule that it meets."""
            return bytes(sum(1 << n for n, members in enumerate(sets) if byte in members) for byte in range(256))

        before, after, two_before = map(table, zip(*rules, strict=True))
        self._after = after
        self._behind = {1: before} | ({2: two_before} if len(set(two_before)) > 1 else {})

    def cut(self, texts: list[str]) -> Words:
        import pyarrow as pa

        contents = list(map(str.encode, texts))
        content, bounds = b"".join(contents), offsets(np.fromiter(map(len, contents), np.int64, len(contents)))
        met = np.append(np.frombuffer(content.translate(self._after), np.uint8), np.uint8(0))
        for distance, table in self._behind.items():
            met[distance:-1] &= np.frombuffer(content.translate(table), np.uint8)[:-distance]
        met[bounds] = 1
        cuts = np.flatnonzero(met > 0)
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(content)]
        words = pa.Array.from_buffers(pa.large_string(), len(cuts) - 1, buffers).dictionary_encode()
        return Words(words.dictionary.to_pylist(), np.from_dlpack(words.indices), np.diff(cuts.searchsorted(bounds)))
