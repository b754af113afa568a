"""`tokenizers`, the reference. The other engines must give its ids, and leave it the texts that they might not."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import orjson
from tokenizers import Encoding, Tokenizer

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.store.arrays import cut_points, offsets
from tokenize_pipeline.tokenizer.pieces import Cutter, Encoded
from tokenize_pipeline.tokenizer.vocabulary import Spec

# `tokenizers` takes up to 550 bytes of memory for a byte of text.
BATCH_CHARACTERS = 1 << 18


class Unsupported(Exception):
    """Says what keeps a tokenizer off an engine."""


class Reference:
    name = REFERENCE_ENGINE
    longest_uncut = 1_000_000  # The bytes that it may be given in one piece.

    def __init__(self, text: str | bytes, parse_special_tokens: bool) -> None:
        self.tokenizer = open_reference(text, parse_special_tokens)

    @functools.cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.tokenizer)

    def encode(self, texts: list[str]) -> Encoded:
        return in_batches(texts, functools.partial(encode_texts, self.tokenizer))


def open_reference(text: str | bytes, parse_special_tokens: bool) -> Tokenizer:
    """With truncation, padding and dropout off."""
    content = text.encode() if isinstance(text, str) else text
    # A large Unigram model takes 300 MB, so it is opened only once. It is the model with an `unk_id`.
    if b'"unk_id"' in content and not parse_special_tokens:
        content = orjson.dumps(_hide_special_pieces(orjson.loads(content)))
    tokenizer = Tokenizer.from_buffer(content)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    tokenizer.encode_special_tokens = not parse_special_tokens
    return tokenizer


def _hide_special_pieces(spec: Spec) -> Spec:
    """Unigram would find `</s>` in a text as an ordinary piece, and end the document there. SentencePiece does not."""
    pieces = spec["model"]["vocab"]
    for token in spec["added_tokens"] if isinstance(pieces, list) else ():
        if token["special"] and token["id"] < len(pieces):
            token["content"] = pieces[token["id"]][0] = f"\U0010ffff \0 {token['id']}"
    return spec


def in_batches(texts: list[str], encode: Callable[[list[str]], Encoded]) -> Encoded:
    cuts = cut_points(offsets(np.fromiter(map(len, texts), np.int64, len(texts))), BATCH_CHARACTERS)
    found = [encode(texts[start:end]) for start, end in itertools.pairwise(cuts)] or [flatten([])]
    return np.concatenate([ids for ids, _ in found]), np.concatenate([lengths for _, lengths in found])


def encode_texts(reference: Tokenizer, texts: list[str]) -> Encoded:
    return flatten([encoding.ids for encoding in _call(reference.encode_batch_fast, texts, False)])


def encode_words(reference: Tokenizer, words: list[str]) -> Encoded:
    """As `encode_texts`, and quicker for very short ones."""
    groups = [words[start : start + 256] for start in range(0, len(words), 256)]
    found = _call(reference.encode_batch, groups, True)
    owners, counts = flatten([group.word_ids for group in found])
    lengths = np.bincount(owners + np.repeat(np.arange(0, len(words), 256), counts), minlength=len(words))
    return flatten([group.ids for group in found])[0], lengths


def put_back(encoded: Encoded, positions: list[int], more: Encoded) -> Encoded:
    """Insert the texts that were taken out at these sorted positions."""
    ids, lengths = encoded
    places = np.array(positions) - np.arange(len(positions))
    starts = offsets(lengths)[places]
    return np.insert(ids, np.repeat(starts, more[1]), more[0]), np.insert(lengths, places, more[1])


def _call(encode: Callable[..., list[Encoding]], inputs: object, is_pretokenized: bool) -> list[Encoding]:
    try:
        return encode(inputs, is_pretokenized=is_pretokenized, add_special_tokens=False)
    except Exception as error:  # `tokenizers` raises plain Exceptions.
        raise BadData(f"The tokenizer cannot encode a text: {error}. Give it an unknown token.") from None


def flatten(lists: list[list[int]]) -> Encoded:
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    return np.fromiter(itertools.chain.from_iterable(lists), np.uint32, int(lengths.sum())), lengths
