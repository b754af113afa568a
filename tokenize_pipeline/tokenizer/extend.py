"""Continuing a BPE's merges on a sample. The new merges come last, so a text is first merged exactly as before."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np
import orjson
from tokenizers import Tokenizer

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.arrays import cut_points, offsets
from tokenize_pipeline.store.tokenizer_folders import NEW_TOKENS, SENTENCEPIECE_MODEL
from tokenize_pipeline.tokenizer.merging import BREAK, learn_merges
from tokenize_pipeline.tokenizer.reference import BATCH_CHARACTERS, flatten
from tokenize_pipeline.tokenizer.train import Texts, cut_long_words
from tokenize_pipeline.tokenizer.vocabulary import Spec, Vocabulary, steps

_SPACE_AFTER_WORD = re.compile(r" (?<=\S )")
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def check_extendable(spec: Spec, name: str) -> None:
    model = spec["model"]
    falls_back = model.get("byte_fallback") and all(token in model["vocab"] for token in _BYTE_TOKENS)
    if model["type"] != "BPE":
        why = f"it is a {model['type']} model"
    elif model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        why = "it marks the inside or the end of a word"
    elif not (_is_byte_level(spec) or falls_back):
        why = "it has no tokens for bytes"
    else:
        return
    raise PipelineError(
        f"`tokenizer.extend` needs a byte-level or byte-fallback BPE, and cannot extend {name}: {why}. "
        "Add words with `tokenizer.added_tokens`, or train a tokenizer."
    )


def extend_vocabulary(base: Vocabulary, size: int, least: int, texts: Texts) -> Vocabulary:
    """With ids up to `size`, as far as the sample has pairs that occur `least` times."""
    spec, first = base.spec, base.id_count
    # An added token that stayed outside the model would be renumbered, to come after the new ones.
    old = spec["model"]["vocab"] | {token["content"]: token["id"] for token in spec["added_tokens"]}
    vocab, merges = dict(old), list(spec["model"]["merges"])
    replaced: dict[str, list[int]] = {}
    for number, parts in zip(range(first, size), _new_tokens(base, old, least, texts), strict=False):
        token = "".join(parts)
        vocab[token] = number
        if len(parts) == 1:
            replaced[token] = [old[_BYTE_TOKENS[byte]] for byte in token.encode()]
        else:
            replaced[token] = [n for part in parts for n in replaced.get(part) or [old[part]]]
            merges.append(parts)
    notes = [
        f"The vocabulary was extended from {first:,} to {first + len(replaced):,} ids. Resize the model's embeddings "
        f"to match; {NEW_TOKENS} lists the old ids that each new one replaces."
    ]
    if first + len(replaced) < size:
        notes.append(f"The sample is too small for {size - first:,} new tokens: it gave {len(replaced):,}.")
    if SENTENCEPIECE_MODEL in base.attachments:
        notes.append("The extended tokenizer is no SentencePiece model: its tokenizer.json decides the ids.")
    tokenizer = Vocabulary.of(spec | {"model": spec["model"] | {"vocab": vocab, "merges": merges}}).tokenizer
    listing = orjson.dumps(
        {str(vocab[token]): ids for token, ids in replaced.items()}, option=orjson.OPT_APPEND_NEWLINE
    )
    return Vocabulary(tokenizer, base.roles, base.extras, [*base.notes, *notes], {NEW_TOKENS: listing})


def _new_tokens(base: Vocabulary, old: dict[str, int], least: int, texts: Texts) -> Iterator[tuple[str, ...]]:
    """The most frequent first: the two halves of a merge, or a character that so far fell back to bytes."""
    spec, is_byte_level = base.spec, _is_byte_level(base.spec)
    chunks = _count_chunks(base.tokenizer, texts)
    missing = [] if is_byte_level else _missing_characters(base.tokenizer, chunks)
    known = old | {character: base.id_count + n for n, character in enumerate(missing)}
    model = spec["model"] | {"vocab": known, "dropout": None}
    reader = Vocabulary.of(spec | {"model": model, "post_processor": None}).tokenizer
    reader.encode_special_tokens = True
    unmergeable = [token["content"] for token in spec["added_tokens"]] + ([] if is_byte_level else _BYTE_TOKENS)
    symbols, weights = _words(reader, chunks, [known[token] for token in unmergeable])
    first_new = base.id_count + len(missing)
    is_missing = symbols >= base.id_count
    uses = np.bincount(symbols[is_missing] - base.id_count, weights[is_missing], len(missing)).tolist()
    characters = sorted((count, character) for count, character in zip(uses, missing, strict=True) if count >= least)
    spelling = {number: token for token, number in known.items()}

    def accept(left: int, right: int) -> bool:
        token = spelling[left] + spelling[right]
        return token not in known and (is_byte_level or _is_one_word(token))

    for number, (left, right, count) in enumerate(learn_merges(symbols, weights, first_new, least, accept), first_new):
        while characters and characters[-1][0] >= count:  # So a character comes before any merge that needs it.
            yield (characters.pop()[1],)
        spelling[number] = spelling[left] + spelling[right]
        known[spelling[number]] = number
        yield spelling[left], spelling[right]
    yield from ((character,) for _, character in reversed(characters))


def _count_chunks(tokenizer: Tokenizer, texts: Texts) -> Counter[str]:
    """The sample, cut before each space that follows a word, so that a repeated word is encoded once."""
    firsts, others = Counter[str](), Counter[str]()
    for text in texts():
        for piece in cut_long_words(text):
            chunks = _SPACE_AFTER_WORD.split(piece)
            firsts[chunks[0]] += 1
            others.update(itertools.islice(chunks, 1, None))
    once, twice = (tokenizer.encode(text, add_special_tokens=False).ids for text in ("a", "a a"))
    space = "" if twice == once * 2 else " "  # Some tokenizers start each text with one.
    firsts.update({space + chunk: count for chunk, count in others.items()})
    return firsts


def _missing_characters(tokenizer: Tokenizer, chunks: Counter[str]) -> list[str]:
    characters = set("".join(chunks))
    if tokenizer.normalizer:
        characters = set("".join(map(tokenizer.normalizer.normalize_str, characters)))
    return sorted(character for character in characters - {" "} if tokenizer.token_to_id(character) is None)


def _words(reader: Tokenizer, chunks: Counter[str], unmergeable: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The ids of each word that has several, with a break after it; and for each id, how often its word occurs."""
    texts, counts = list(chunks), np.fromiter(chunks.values(), np.uint32, len(chunks))
    symbols, weights = [np.array([BREAK], np.int32)], [np.zeros(1, np.uint32)]
    cuts = cut_points(offsets(np.fromiter(map(len, texts), np.int64, len(texts))), BATCH_CHARACTERS)
    for batch in map(slice, cuts, cuts[1:]):
        encodings = reader.encode_batch(texts[batch], add_special_tokens=False)
        ids, lengths = flatten([encoding.ids for encoding in encodings])
        words = flatten([encoding.word_ids for encoding in encodings])[0] + np.repeat(
            offsets(lengths)[:-1] << 20, lengths
        )
        is_last = np.diff(words, append=-1) != 0
        kept = ~(is_last & np.roll(is_last, 1))
        ends = np.flatnonzero(is_last[kept]) + 1
        symbols.append(np.insert(np.where(np.isin(ids, unmergeable), BREAK, ids.astype(np.int32))[kept], ends, BREAK))
        weights.append(np.insert(np.repeat(counts[batch], lengths)[kept], ends, 0))
    return np.concatenate(symbols), np.concatenate(weights)


def _is_byte_level(spec: Spec) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps(spec["pre_tokenizer"]))


def _is_one_word(token: str) -> bool:
    """A byte-fallback tokenizer splits nothing, so its tokens keep letters, signs and digits apart by themselves."""
    body = token.removeprefix("▁")
    if "▁" in body:
        return not body.strip("▁")
    kinds = {unicodedata.category(character)[0] for character in body if character not in "\u200c\u200d"}
    return kinds <= {"L", "M"} or kinds <= {"P", "S"}
