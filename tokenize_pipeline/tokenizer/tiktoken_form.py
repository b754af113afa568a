"""A byte-level BPE as tiktoken takes it: ranked tokens, a split pattern, and the special tokens."""

import base64

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.tokenizer import patterns
from tokenize_pipeline.tokenizer.byte_alphabet import ALPHABET, to_bytes
from tokenize_pipeline.tokenizer.ranks import TIKTOKEN_SETTINGS
from tokenize_pipeline.tokenizer.vocabulary import Spec, Vocabulary, pretty_json, steps


def split_pattern(spec: Spec) -> str | None:
    """The one expression that splits as the tokenizer does, if there is one."""
    match steps(spec["pre_tokenizer"]):
        case [{"type": "ByteLevel", "use_regex": True}]:
            return patterns.GPT2
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "use_regex": True}]:
            return patterns.GPT2_SINGLE_DIGITS
        case [{"type": "Split", "pattern": {"Regex": pattern}} as step, {"type": "ByteLevel", "use_regex": False}]:
            leaves_no_gap = pattern in patterns.COMPARED
            kind = step["behavior"], step["invert"]
            return pattern if kind == ("Removed", True) or (kind == ("Isolated", False) and leaves_no_gap) else None
    return None


def tiktoken_files(vocabulary: Vocabulary) -> dict[str, bytes]:
    spec = vocabulary.spec
    specials = {token["content"]: token["id"] for token in spec["added_tokens"]}
    ranks = _ranks(vocabulary, specials)
    if missing := [token for token in ALPHABET if token not in ranks]:
        vocabulary.notes.append(
            f"The vocabulary has no token for {len(missing)} bytes, such as 0x{to_bytes(missing[0]).hex()}. "
            "`tokenizers` drops those from a text, and tiktoken fails on them."
        )
    lines = (b"%s %d\n" % (base64.b64encode(to_bytes(token)), rank) for token, rank in ranks.items())
    settings = {"pat_str": split_pattern(spec), "special_tokens": specials}
    return {"tokenizer.tiktoken": b"".join(lines), TIKTOKEN_SETTINGS: pretty_json(settings)}


def _ranks(vocabulary: Vocabulary, specials: dict[str, int]) -> dict[str, int]:
    """tiktoken joins any two neighbours that spell a token, the lowest id first, and takes a whole word at once.

    That gives the merges' ids if the ids are in the merges' order, and no token's own bytes get stuck in two pieces.
    """
    model = vocabulary.spec["model"]
    vocab, takes_words = model["vocab"], model.get("ignore_merges")
    merging = Vocabulary.of(vocabulary.spec | {"model": model | {"ignore_merges": False}}).tokenizer.model
    pieces = {token: len(merging.tokenize(token)) for token in sorted(vocab, key=vocab.get) if token not in specials}
    order = [vocab[left + right] for left, right in model["merges"]]
    if order != sorted(order) or (takes_words and 2 in pieces.values()):
        raise BadData(
            "tiktoken would merge this vocabulary's tokens in another order, and give other ids. "
            "Drop the form tiktoken from `tokenizer.save.forms`: tokenizer.json holds everything."
        )
    # A token that the merges never give would come out of tiktoken.
    return {token: vocab[token] for token, count in pieces.items() if count == 1 or takes_words}
