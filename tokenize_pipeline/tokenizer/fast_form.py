"""Which tokenizers fastokens may run, in what form, and which texts it must leave to the reference.

Only forms that the tests compare with the reference pass. Everything else runs on `tokenizers`.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex
from tokenizers import pre_tokenizers

from tokenize_pipeline.store.arrays import offsets, ranges
from tokenize_pipeline.tokenizer import patterns
from tokenize_pipeline.tokenizer.pieces import Encoded
from tokenize_pipeline.tokenizer.reference import Reference, Unsupported
from tokenize_pipeline.tokenizer.vocabulary import MARK_SPACES, Spec, matched_tokens, steps

_UNICODE_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_BYTES_ONLY = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
# The two engines' regular expressions class these characters differently.
_DISPUTED = "\u017f\u180e"
_NO_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


@dataclass
class FastForm:
    spec: Spec
    disputed: str = _DISPUTED
    unicode_form: Any = None  # Taken out of the spec: the reference's tables are older than fastokens'.
    prefix: str = ""  # Taken out too, and put before each text that does not start with one of `prefixed`.
    prefixed: tuple[str, ...] = ()
    risky_spellings: re.Pattern[str] | None = None
    normalizes_texts: bool = False  # Whether a text may be normalized first, or must go to the reference.
    stand_ins: str = ""  # Characters that fastokens gives the ids from `first_stand_in` on, in place of their own.
    first_stand_in: int = 0

    def declined(self, texts: list[str]) -> list[int]:
        """The positions of the texts that the reference must encode."""
        others = [(n, text) for n, text in enumerate(texts) if not text.isascii()]
        found = {n for character in self.disputed for n, text in others if character in text}
        if self.unicode_form:
            found.update(n for n, text in others if not unicodedata.is_normalized(self.unicode_form, text))
        if self.risky_spellings:
            found.update(n for n, text in enumerate(texts) if self.risky_spellings.search(text))
        return sorted(found)

    def with_prefix(self, texts: list[str]) -> list[str]:
        if not self.prefix:
            return texts
        return [text if text.startswith(self.prefixed) else self.prefix + text for text in texts]

    def restored(self, encoded: Encoded, reference: Reference) -> Encoded:
        """With each stand-in replaced by its character's ids."""
        ids, lengths = encoded
        if not self.stand_ins or not len(places := np.flatnonzero(ids >= self.first_stand_in)):
            return encoded
        numbers, which = np.unique(ids[places] - self.first_stand_in, return_inverse=True)
        own, counts = reference.encode([self.stand_ins[n] for n in numbers.tolist()])
        starts, counts = offsets(counts)[which], counts[which]
        lengths = lengths.copy()
        np.add.at(lengths, offsets(lengths).searchsorted(places, "right") - 1, counts - 1)
        gaps = np.repeat(places - np.arange(len(places)), counts)
        return np.insert(np.delete(ids, places), gaps, own[ranges(starts, counts)]), lengths


def fast_form(spec: Spec, parse_special_tokens: bool) -> FastForm:
    model = spec["model"]
    if model["type"] != "BPE" or model.get("continuing_subword_prefix"):
        raise Unsupported(f"a {model['type']} model" if model["type"] != "BPE" else "a subword prefix")
    form = FastForm({**spec, "model": {**model, "dropout": None}, "post_processor": None, "decoder": None})
    normalizers = steps(spec["normalizer"])
    if normalizers and normalizers[0]["type"] in _UNICODE_FORMS:
        form.unicode_form = normalizers.pop(0)["type"]
    for step in normalizers:
        if step["type"] not in ("Lowercase", "Prepend") and "String" not in step.get("pattern", {}):
            raise Unsupported(f"the normalizer {step['type']}")
    matched = matched_tokens(spec, parse_special_tokens)
    if any(
        token["normalized"] and (normalizers or (form.unicode_form and not token["content"].isascii()))
        for token in matched
    ):
        raise Unsupported("added tokens that are normalized")
    form.normalizes_texts = bool(form.unicode_form) and not matched
    _rewrite_splitting(form, steps(spec["pre_tokenizer"]), normalizers, matched)
    form.spec["normalizer"] = {"type": "Sequence", "normalizers": normalizers} if normalizers else None
    risky = [t["content"] for t in matched if form.prefix or t["lstrip"] or t["rstrip"] or t["single_word"]]
    if matched and not parse_special_tokens:
        # A special token's spelling hides an added token inside it from one engine only.
        risky += [token["content"] for token in spec["added_tokens"] if token["special"]]
    if model.get("byte_fallback"):
        # fastokens finds a token such as <s> or <0x41> in plain text if one of its characters is no token itself.
        characters = {token for token in model["vocab"] if len(token) == 1}
        risky += [token for token in model["vocab"] if not characters.issuperset(token)]
    if risky:
        form.risky_spellings = re.compile("|".join(re.escape(text).replace("▁", "[ ▁]") for text in risky))
    return form


def _rewrite_splitting(form: FastForm, splitting: list[Spec], normalizers: list[Spec], matched: list[Spec]) -> None:
    keeps_spaces = all(step["type"] == "Lowercase" for step in normalizers)
    only_marks_spaces = all(step["type"] != "Lowercase" for step in normalizers) and not form.unicode_form
    is_llama = form.spec["model"].get("byte_fallback") and only_marks_spaces
    match splitting:
        case [{"type": "ByteLevel", "use_regex": True, "add_prefix_space": False}]:
            pass
        case [{"type": "ByteLevel", "use_regex": True} as step] if keeps_spaces:
            form.spec["pre_tokenizer"] = {**step, "add_prefix_space": False}
            form.prefix, form.prefixed = " ", (" ",)
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": inverted},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ] if pattern in patterns.COMPARED and (behavior, inverted) in (("Isolated", False), ("Removed", True)):
            # These patterns match every character, so keeping only their matches removes nothing.
            form.spec["pre_tokenizer"] = _split_by(pattern)
        case [*splits, {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False}] if splits == [
            _isolate(pattern) for pattern in patterns.DEEPSEEK3
        ]:
            pass
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "use_regex": True, "add_prefix_space": False},
        ] if not normalizers:
            form.spec["pre_tokenizer"] = splitting[1]
            _match_numbers(form, matched)
        case [] if is_llama:
            pass
        case [{"type": "Split", "pattern": {"String": " "}, "invert": False}] if is_llama and normalizers == [
            MARK_SPACES
        ]:
            form.spec["pre_tokenizer"] = None  # Gemma's, which finds no space left to split at.
        case [{"type": "Metaspace", "split": False, "replacement": mark} as step] if is_llama and not normalizers:
            form.spec["pre_tokenizer"] = None
            normalizers.append(MARK_SPACES | {"content": mark})
            if step["prepend_scheme"] != "never":
                form.prefix, form.prefixed = " ", (" ", mark)
        case _:
            raise Unsupported(f"the pre-tokenizer {' + '.join(step['type'] for step in splitting) or 'none'}")


def _match_numbers(form: FastForm, matched: list[Spec]) -> None:
    """Cut at each number by making it an added token. A pattern that did so would miss fastokens' fast scanners."""
    model, taken = form.spec["model"], {token["content"] for token in matched}
    numbers = [number for number in _numbers() if number not in taken]
    usable = {} if model.get("end_of_word_suffix") else model["vocab"]
    ids = {number: usable[number] for number in numbers if number.isascii() and number in usable}
    form.stand_ins = "".join(number for number in numbers if number not in ids)
    form.first_stand_in = max([*model["vocab"].values(), *(token["id"] for token in form.spec["added_tokens"])]) + 1
    ids |= {number: n for n, number in enumerate(form.stand_ins, form.first_stand_in)}
    form.spec["added_tokens"] = matched + [plain_token(number, n) for number, n in ids.items()]


def plain_token(content: str, number: int) -> Spec:
    """An added token. Unlike the reference, fastokens gives it the id as written."""
    return {"content": content, "id": number, **_NO_FLAGS}


@functools.cache
def _numbers() -> list[str]:
    """As the reference's Digits step has them, whose Unicode may be newer than Python's. None is above U+1FFFF."""
    characters = np.arange(0x20000, dtype="<u4").tobytes().decode("utf-32-le", "ignore")
    split = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str
    candidates = regex.sub(r"[\p{L}\p{M}\p{S}\p{Co}]+", "", characters)
    return [piece for piece, _ in split(candidates) if len(piece) == 1 and len(split(piece * 2)) == 2]


def _isolate(pattern: str) -> Spec:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def _split_by(pattern: str) -> Spec:
    return {"type": "Sequence", "pretokenizers": [_isolate(pattern), _BYTES_ONLY]}
