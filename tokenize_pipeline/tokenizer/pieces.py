"""Cutting a long text into pieces whose ids, end to end, are exactly those of the whole.

A cut lies between two plain characters where no token can span it: the pre-tokenizer always splits there, or no token
of a BPE model has the two side by side. The next piece starts one character early, and that character's ids are
dropped. So whatever a tokenizer does to the start of a text, such as adding a space, happens to that character.
"""

import functools
import re
import string
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson
from tokenizers import Tokenizer

from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.tokenizer import patterns
from tokenize_pipeline.tokenizer.vocabulary import Spec, steps

Encoded = tuple[np.ndarray, np.ndarray]  # The ids end to end, and how many each text has.

# No search for a cut goes further than this many characters.
LONGEST_SEARCH = 4_000_000

# None of these lets a plain character change a plain neighbour.
_LOCAL_NORMALIZERS = {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Nmt", "Precompiled"}
_LOCAL_NORMALIZERS |= {"Prepend", "Strip", "StripAccents"}
_LOCAL_REPLACEMENTS = (" ", "\n", "``", "''", " {2,}", r"\A | \z")
# Whether these split between two plain characters depends on those two alone.
_LOCAL_SPLITTERS = {"BertPreTokenizer", "ByteLevel", "Digits", "Metaspace", "Punctuation", "Whitespace"}
_LOCAL_SPLITTERS |= {"WhitespaceSplit"}
_LOCAL_PATTERNS = (" ", *patterns.COMPARED, *patterns.DEEPSEEK3)
# An apostrophe may start a contraction.
_SIGNS = set(string.punctuation + "，。、！？；：।") - set("'`")

# Each matches the character before a likely cut.
_BEFORE_SPACE = r"\S(?=[ \n])"
_BEFORE_OTHER_KIND = r"[^\W\d](?=[\W\d])|\d(?=\D)"
_INSIDE_CASELESS_WORD = r"[^\W\0-\u05cf](?=\w)"


class Piece(NamedTuple):
    """A range of a text. Unless it starts the text, its first character belongs to the piece before."""

    text: str
    start: int
    end: int


class Cutter:
    def __init__(self, tokenizer: Tokenizer, is_sentencepiece: bool = False) -> None:
        """SentencePiece itself splits nowhere, whatever its `tokenizers` form does."""
        self._tokenizer = tokenizer
        splitting = [] if is_sentencepiece else _steps_of(tokenizer.pre_tokenizer)
        local = _local_steps(splitting)
        sequence = {"type": "Sequence", "pretokenizers": local}
        blank = {"model": {"type": "BPE", "vocab": {}, "merges": []}, "pre_tokenizer": sequence}
        self._splitter = Tokenizer.from_buffer(orjson.dumps(blank)).pre_tokenizer
        model = tokenizer.model
        self._cuts_words = (
            type(model).__name__ == "BPE"
            and not (model.continuing_subword_prefix or model.end_of_word_suffix)
            and (is_sentencepiece or not model.ignore_merges)
            and local == splitting
            and not any(r"\p{Lu}" in _pattern(step) for step in local)  # There a word's start decides its end.
        )
        added = tokenizer.get_added_tokens_decoder().values()
        is_matched = not tokenizer.encode_special_tokens or not all(token.special for token in added)
        self._added = "".join(_folded(token.content) + "\0" for token in added if is_matched)
        self._is_exact = functools.lru_cache(1 << 16)(self._check_pair)
        likely = [_BEFORE_SPACE]
        likely += [_BEFORE_OTHER_KIND] * (self._cuts_words or self._splits("a", ","))
        likely += [_INSIDE_CASELESS_WORD] * (self._cuts_words or self._splits("中", "文"))
        is_local = all(
            step["type"] in _LOCAL_NORMALIZERS or _pattern(step) in _LOCAL_REPLACEMENTS
            for step in _steps_of(tokenizer.normalizer)
        )
        self._likely = re.compile("|".join(likely)) if is_local and (local or self._cuts_words) else None

    def cut(self, text: str, size: int) -> Iterator[Piece]:
        """Each piece ends at the first cut after `size` characters of its own."""
        start = 0
        while len(text) - start > size and (end := self._next_cut(text, start + size)):
            yield Piece(text, start, end)
            start = end - 1
        yield Piece(text, start, len(text))

    def _next_cut(self, text: str, start: int) -> int | None:
        for found in self._likely.finditer(text, start, start + LONGEST_SEARCH) if self._likely else ():
            cut = found.end()
            # A mark after the two could combine with the second.
            if _kind(text[cut + 1 : cut + 2]) and self._is_exact(text[cut - 1], text[cut]):
                return cut
        return None

    def _check_pair(self, before: str, after: str) -> bool:
        left, right = _kind(before), _kind(after)
        if left in ("cased", "caseless"):
            is_plain = right in ("digit", "sign", "space") or left == right == "caseless"
        else:
            is_plain = right not in (None, "digit") if left == "digit" else left == "sign" and after == " "
        if not is_plain or any(_folded(before + end) in self._added for end in (after, "\0")):
            return False
        return self._splits(before, after) or (self._cuts_words and self._never_merges(before, after))

    def _splits(self, before: str, after: str) -> bool:
        alone = self._words(before)
        return bool(alone) and self._words(before + after + "a")[: len(alone)] == alone

    def _never_merges(self, before: str, after: str) -> bool:
        alone, both = ("".join(self._words(text)) for text in (before, before + after + "a"))
        pair = both[len(alone) - 1 : len(alone) + 1]
        # An unknown character is dropped or fused with its like, unless it falls back to bytes.
        is_known = self._tokenizer.model.byte_fallback or None not in map(self._tokenizer.token_to_id, pair)
        return bool(alone) and both.startswith(alone) and is_known and pair not in self._tokens

    def _words(self, text: str) -> list[str]:
        normalizer = self._tokenizer.normalizer
        return [
            word for word, _ in self._splitter.pre_tokenize_str(normalizer.normalize_str(text) if normalizer else text)
        ]

    @functools.cached_property
    def _tokens(self) -> str:
        return "\0".join(self._tokenizer.get_vocab(with_added_tokens=False))


def encode_pieces(pieces: list[Piece], encode: Callable[[list[str]], Encoded]) -> Encoded:
    later = [n for n, piece in enumerate(pieces) if piece.start]
    overlaps = [pieces[n].text[pieces[n].start] for n in later]
    ids, lengths = encode([text[start:end] for text, start, end in pieces])
    if not later:
        return ids, lengths
    dropped = np.zeros(len(pieces), np.int64)
    dropped[later] = encode(overlaps)[1]
    starts = offsets(lengths)[later]
    kept = zip([0, *(starts + dropped[later]).tolist()], [*starts.tolist(), len(ids)], strict=True)
    return np.concatenate([ids[start:end] for start, end in kept]), lengths - dropped


@functools.lru_cache(1 << 16)
def _kind(character: str) -> str | None:
    """None unless it is plain: every version of Unicode classes it alike, and no normalizer gives it a mark."""
    if not character or "\u1100" <= character <= "\u11ff":  # Hangul's letters combine with each other.
        return None
    if character in " \n" or character in string.digits or character in _SIGNS:
        return "space" if character.isspace() else "digit" if character.isdigit() else "sign"
    category = unicodedata.category(character)
    is_stable = "가" <= character <= "힣" or unicodedata.is_normalized("NFKD", character)
    if not is_stable or category != unicodedata.ucd_3_2_0.category(character):
        return None
    return {"Lu": "cased", "Ll": "cased", "Lo": "caseless"}.get(category)


def _folded(text: str) -> str:
    """Without the differences that a normalizer might remove."""
    bare = (character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character))
    return re.sub(r"[\s▁]", " ", "".join(map(str.casefold, bare)))


def _steps_of(component: Any) -> list[Spec]:
    return steps(orjson.loads(component.__getstate__())) if component is not None else []


def _local_steps(splitting: list[Spec]) -> list[Spec]:
    """The first steps. A later one sees only what they have split, so it cannot join that again."""
    local = []
    for step in splitting:
        if step["type"] not in _LOCAL_SPLITTERS and _pattern(step) not in _LOCAL_PATTERNS:
            break
        local.append(step)
        if step["type"] == "ByteLevel":  # After it the characters are bytes.
            break
    return local


def _pattern(step: Spec) -> str:
    return "".join(step.get("pattern", {}).values())
