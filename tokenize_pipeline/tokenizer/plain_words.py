"""Quicker ways to the reference's ids for plain words, which are most of the distinct ones.

The words go as one text, and their ids show where each starts.
"""

import re
import string
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson
from tokenizers import Tokenizer

from tokenize_pipeline.tokenizer.fast_form import plain_token
from tokenize_pipeline.tokenizer.pieces import Encoded
from tokenize_pipeline.tokenizer.reference import encode_texts
from tokenize_pipeline.tokenizer.vocabulary import Spec, steps

_WORDS_IN_A_TEXT = 256
_ALPHANUMERIC = string.ascii_letters + string.digits


class PlainWords(NamedTuple):
    pattern: re.Pattern[str]
    encode_texts: Callable[[list[str]], np.ndarray]
    starts_word: np.ndarray  # For each id.

    def encode(self, words: list[str]) -> Encoded:
        groups = (words[start : start + _WORDS_IN_A_TEXT] for start in range(0, len(words), _WORDS_IN_A_TEXT))
        ids = self.encode_texts([" " + " ".join(group) for group in groups])
        return ids, np.diff(np.flatnonzero(self.starts_word[ids]), append=len(ids))


def plain_words(spec: Spec, tokenizer: Tokenizer) -> PlainWords | None:
    """For a tokenizer that looks for no added token, and whose normalizer takes ASCII a character at a time."""
    normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    model = spec["model"]
    match model["type"], steps(spec["pre_tokenizer"]):
        case "WordPiece", [{"type": "BertPreTokenizer" | "Whitespace" | "WhitespaceSplit"}]:
            return _longest_matches(model, normalize(_ALPHANUMERIC))
        case "Unigram", [
            {"type": "WhitespaceSplit"},
            {"type": "Metaspace", "prepend_scheme": "always", "replacement": "▁"},
        ]:
            pieces, printable = [piece for piece, _ in model["vocab"]], " " + _ALPHANUMERIC + string.punctuation
            if "▁" in pieces and normalize(printable) == printable:
                # The reference then needs no offsets, which saves a third of its time.
                starts_word = np.array([piece.startswith("▁") for piece in pieces])
                return PlainWords(re.compile("[!-~]+"), lambda texts: encode_texts(tokenizer, texts)[0], starts_word)
    return None


def _longest_matches(model: Spec, normalized: str) -> PlainWords | None:
    """WordPiece takes the longest piece at each place, as a search for added tokens does.

    The reference tries every prefix of what is left of a word, which is quadratic. fastokens' search is linear.
    """
    import fastokens

    vocab, prefix = model["vocab"], model["continuing_subword_prefix"]
    has_all = all(character in vocab and prefix + character in vocab for character in normalized)
    if not has_all or normalized not in (_ALPHANUMERIC, _ALPHANUMERIC.lower()) or not prefix.strip(_ALPHANUMERIC):
        return None
    is_piece = re.compile(f"({re.escape(prefix)})?([A-Za-z0-9]+)").fullmatch
    pieces = {found[2] if found[1] else f" {token}": n for token, n in vocab.items() if (found := is_piece(token))}
    starts_word = np.zeros(max(pieces.values()) + 1, bool)
    starts_word[[n for piece, n in pieces.items() if piece[0] == " "]] = True
    added = [plain_token(piece, n) for piece, n in pieces.items()]
    spec = {"added_tokens": added, "model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}  # The model sees no text.
    search = fastokens.Tokenizer.from_json_str(orjson.dumps(spec).decode()).encode_batch_flat

    def encode(texts: list[str]) -> np.ndarray:
        return np.frombuffer(search(texts if normalized == _ALPHANUMERIC else list(map(str.lower, texts)))[0], "<u4")

    return PlainWords(re.compile(f"[A-Za-z0-9]{{1,{model['max_input_chars_per_word']}}}"), encode, starts_word)
