"""From pieces of text to ids and a mask. A token is trained if any of it lies in a trained piece."""

import itertools
import re
import secrets
import unicodedata
from typing import NamedTuple

import numpy as np
import orjson

from tokenize_pipeline.chat.control_tokens import ControlTokens
from tokenize_pipeline.chat.spans import Pieces
from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.tokenizer.encode import Encoder
from tokenize_pipeline.tokenizer.vocabulary import MARK_SPACES, Spec, steps

# Few samples spell a control token. The reference encodes this many characters while a faster engine would load.
GUARDED_BY_REFERENCE = 1_000_000


class Masked(NamedTuple):
    ids: np.ndarray  # Of all samples, end to end.
    trained: np.ndarray  # A bool for each id.
    lengths: np.ndarray


class MaskingEncoder:
    """Encodes each sample as one text, with every added token parsed, as `apply_chat_template` does."""

    def __init__(self, spec: Spec, engine: str) -> None:
        self._encoder = Encoder(orjson.dumps(spec | {"post_processor": None}), engine, parse_special_tokens=True)
        self.reference = self._encoder.reference
        self._sizes = _token_sizes(spec, self.reference.get_added_tokens_decoder())
        self._normalizes = any(step["type"] == "NFC" for step in steps(spec["normalizer"]))

    def encode(self, samples: list[Pieces]) -> Masked:
        """Each sample has an even number of pieces, and some text."""
        texts = list(map("".join, samples))
        if not texts:
            return Masked(np.zeros(0, np.uint32), np.zeros(0, bool), np.zeros(0, np.int64))
        if self._sizes is None:
            found = self._by_offsets(samples, texts)
            ids, masks = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
            return Masked(ids, masks, np.array([len(mask) for _, mask in found]))
        parts: list[np.ndarray] = []
        lengths, ids = self._encoder.encode_in_steps(texts, parts.append), np.concatenate(parts)
        pieces = itertools.chain.from_iterable(samples)
        sizes = np.array([len(piece) if piece.isascii() else len(piece.encode()) for piece in pieces])
        counts = np.fromiter(map(len, samples), np.int64, len(samples))
        piece_bounds, firsts, bounds = offsets(sizes), offsets(counts), offsets(lengths)
        token_bounds = offsets(self._sizes.take(ids))
        # Each sample is placed where its own tokens start, so one whose sizes do not add up disturbs no other.
        starts = piece_bounds[:-1] + np.repeat(token_bounds[bounds[:-1]] - piece_bounds[firsts[:-1]], counts)
        is_exact = np.diff(token_bounds[bounds]) == np.diff(piece_bounds[firsts])
        if self._normalizes:
            is_exact &= [text.isascii() or unicodedata.is_normalized("NFC", text) for text in texts]
        wanted = (np.repeat(is_exact, counts) & (sizes > 0))[1::2]
        starts, sizes = starts[1::2][wanted], sizes[1::2][wanted]
        trained = _overlapping(token_bounds[:-1], token_bounds[1:], starts, starts + sizes)
        others = np.flatnonzero(~is_exact).tolist()
        found = self._by_offsets([samples[n] for n in others], [texts[n] for n in others])
        for n, (_, mask) in zip(others, found, strict=True):
            trained[bounds[n] : bounds[n + 1]] = mask
        return Masked(ids, trained, lengths)

    def _by_offsets(self, samples: list[Pieces], texts: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        found = []
        for pieces, encoding in zip(samples, self.reference.encode_batch(texts, add_special_tokens=False), strict=True):
            bounds, places = offsets(np.array(list(map(len, pieces)))), np.array(encoding.offsets).reshape(-1, 2)
            starts, ends = bounds[1::2], bounds[2::2]
            mask = _overlapping(places[:, 0], places[:, 1], starts[starts < ends], ends[starts < ends])
            found.append((np.array(encoding.ids, np.uint32), mask))
        return found


class GuardedEncoder:
    """For samples whose messages spell control tokens. Its tokenizer knows those tokens only by secret names."""

    def __init__(self, spec: Spec, engine: str, controls: ControlTokens) -> None:
        self._controls, secret = controls, secrets.token_hex(12)
        ids = {token["content"]: token["id"] for token in spec["added_tokens"]}
        self._names = {token: f"<{secret}{ids[token]}>" for token in controls.spellings}
        added = [t | {"content": self._names.get(t["content"], t["content"])} for t in spec["added_tokens"]]
        model = spec["model"]
        if model["type"] == "Unigram":  # It would find a special token as an ordinary piece.
            model = model | {"vocab": [[self._names.get(piece, piece), score] for piece, score in model["vocab"]]}
        self._encoder = MaskingEncoder(spec | {"added_tokens": added, "model": model}, REFERENCE_ENGINE)
        self._engine, self._characters, numbered = engine, 0, self._encoder.reference
        self._true_ids = np.arange(max(numbered.get_vocab().values()) + 1, dtype=np.uint32)
        for token in added:
            self._true_ids[numbered.token_to_id(token["content"])] = token["id"]

    def prepare(self, pieces: Pieces, key: str) -> Pieces:
        """Give the template's control tokens their secret names, and mend the spellings that `key` broke up."""

        def rename(found: re.Match[str]) -> str:
            return found[0] if found.string.startswith(key, found.start() + 1) else self._names[found[0]]

        return [self._controls.pattern.sub(rename, piece).replace(key, "") for piece in pieces]

    def encode(self, samples: list[Pieces]) -> Masked:
        before = self._characters
        self._characters += sum(map(len, itertools.chain.from_iterable(samples)))
        if before <= GUARDED_BY_REFERENCE < self._characters:
            # `tokenizers` numbers added tokens anew, and the faster engines take the numbers as written.
            self._encoder = MaskingEncoder(orjson.loads(self._encoder.reference.to_str()), self._engine)
        masked = self._encoder.encode(samples)
        return masked._replace(ids=self._true_ids[masked.ids])


def _overlapping(token_starts: np.ndarray, token_ends: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Which tokens overlap a span. Both are in order."""
    firsts, lasts = np.searchsorted(token_ends, starts, "right"), np.searchsorted(token_starts, ends, "left")
    edges = np.maximum.accumulate(np.column_stack([firsts, lasts]).ravel())
    runs = np.diff(edges, prepend=0, append=len(token_starts))
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def _token_sizes(spec: Spec, added: dict[int, object]) -> np.ndarray | None:
    """The bytes of text that each id stands for. None for a tokenizer that may add text, such as a first space.

    The others can only lose text, so the sizes are right for any sample whose own size they add up to.
    """
    model, splitting = spec["model"], steps(spec["pre_tokenizer"])
    cleaning = [step for step in steps(spec["normalizer"]) if step["type"] != "NFC"]
    if model["type"] != "BPE" or model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        return None
    if any(step["type"] not in ("Split", "Digits", "ByteLevel") or step.get("add_prefix_space") for step in splitting):
        return None
    vocab: dict[str, int] = model["vocab"]
    is_byte_level = any(step["type"] == "ByteLevel" for step in splitting)
    if is_byte_level and not cleaning:
        known = list(map(len, vocab))
    elif not is_byte_level and model.get("byte_fallback") and cleaning == [MARK_SPACES]:
        is_byte = re.compile("<0x[0-9A-F]{2}>").fullmatch
        known = [1 if is_byte(token) else len(token.replace("▁", " ").encode()) for token in vocab]
    else:
        return None
    sizes = np.zeros(max(*vocab.values(), *added) + 1, np.int32)
    sizes[list(vocab.values())] = known
    sizes[list(added)] = [len(str(token).encode()) for token in added.values()]
    return sizes
