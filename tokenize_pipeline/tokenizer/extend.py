"""Continuing a BPE's merges on a sample. The new merges come last, so a text is first merged exactly as before."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np
import orjson

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.tokenizer_folders import NEW_TOKENS, SENTENCEPIECE_MODEL
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.excerpts import Texts, attempts
from tokenize_pipeline.tokenizer.merging import BREAK, learn_merges
from tokenize_pipeline.tokenizer.vocabulary import Spec, Vocabulary, is_byte_level, steps
from tokenize_pipeline.tokenizer.word_counts import count_distinct_words

_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def check_extendable(spec: Spec, name: str) -> None:
    model = spec["model"]
    falls_back = model.get("byte_fallback") and all(token in model["vocab"] for token in _BYTE_TOKENS)
    if model["type"] != "BPE":
        why = f"it is a {model['type']} model"
    elif model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        why = "it marks the inside or the end of a word"
    elif not (is_byte_level(spec) or falls_back):
        why = "it has no tokens for bytes"
    else:
        return
    raise BadData(
        f"`tokenizer.extend` needs a byte-level or byte-fallback BPE, and cannot extend {name}: {why}. "
        "Add words with `tokenizer.added_tokens`, or train a tokenizer."
    )


def extend_vocabulary(
    base: Vocabulary, size: int, least: int, texts: Texts, sample_bytes: int, whole: bool = False
) -> Vocabulary:
    """With ids up to `size`, as far as the sample has pairs that occur `least` times."""
    spec, first = base.spec, base.id_count
    # An added token that stayed outside the model would be renumbered, to come after the new ones.
    old = spec["model"]["vocab"] | {token["content"]: token["id"] for token in spec["added_tokens"]}
    vocab, merges = dict(old), list(spec["model"]["merges"])
    replaced: dict[str, list[int]] = {}
    for some, often in attempts(texts, sample_bytes, size - first, least, whole):
        if len(new := list(itertools.islice(_new_tokens(base, old, often, some), size - first))) == size - first:
            break
    for number, parts in enumerate(new, first):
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
    spec, falls_back = base.spec, not is_byte_level(base.spec)
    words = count_distinct_words(base, texts)
    missing = sorted(set("".join(words)) - old.keys()) if falls_back else []
    known = old | {character: base.id_count + n for n, character in enumerate(missing)}
    symbols, weights = _encode_words(spec, known, words)
    del words
    symbols[np.isin(symbols, [token["id"] for token in spec["added_tokens"] if token["special"]])] = BREAK
    first_new = base.id_count + len(missing)
    is_missing = symbols >= base.id_count
    uses = np.bincount(symbols[is_missing] - base.id_count, weights[is_missing], len(missing)).tolist()
    characters = sorted((count, character) for count, character in zip(uses, missing, strict=True) if count >= least)
    spelling = {number: token for token, number in known.items()}

    def accept(left: int, right: int) -> bool:
        token = spelling[left] + spelling[right]
        return token not in known and (not falls_back or _is_one_word(token))

    for number, (left, right, count) in enumerate(learn_merges(symbols, weights, first_new, least, accept), first_new):
        while characters and characters[-1][0] >= count:  # So a character comes before any merge that needs it.
            yield (characters.pop()[1],)
        spelling[number] = spelling[left] + spelling[right]
        known[spelling[number]] = number
        yield spelling[left], spelling[right]
    yield from ((character,) for _, character in reversed(characters))


def _encode_words(spec: Spec, vocab: dict[str, int], words: Counter[str]) -> tuple[np.ndarray, np.ndarray]:
    """The ids of each word that has several, between breaks; and for each id, how often its word occurs."""
    # The words are normalized already, and hold no added token.
    plain: Spec = spec | {"normalizer": None, "added_tokens": [], "post_processor": None}
    splitting = [step | {"add_prefix_space": False} for step in steps(spec["pre_tokenizer"])]
    plain["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": splitting} if is_byte_level(spec) else None
    plain["model"] = spec["model"] | {"vocab": vocab}
    found = [np.zeros(0, np.uint32)]
    encoder = Encoder(orjson.dumps(plain), choose_engine(plain, False)[0], False)
    lengths = encoder.encode_in_steps(list(words), found.append)
    several = lengths > 1
    ids = np.concatenate(found).view(np.int32)[np.repeat(several, lengths)]
    counts = np.repeat(np.fromiter(words.values(), np.uint32, len(words))[several], lengths[several])
    bounds = offsets(lengths[several])
    return np.insert(ids, bounds, BREAK), np.insert(counts, bounds, 0)


def _is_one_word(token: str) -> bool:
    """A byte-fallback tokenizer splits nothing, so its tokens keep letters, signs and digits apart by themselves."""
    body = token.removeprefix("▁")
    if "▁" in body:
        return not body.strip("▁")
    kinds = {unicodedata.category(character)[0] for character in body if character not in "\u200c\u200d"}
    return kinds <= {"L", "M"} or kinds <= {"P", "S"}
