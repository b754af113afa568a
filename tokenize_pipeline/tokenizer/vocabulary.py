"""A tokenizer with its named special tokens, and the facts that the pipeline needs about it."""

import functools
from dataclasses import dataclass, field
from typing import Any

import orjson
from tokenizers import Tokenizer, pre_tokenizers, processors

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.store.keys import hash_value

Spec = dict[str, Any]  # The content of a tokenizer.json.
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}  # The normalizer of Gemma and its like.

# For a tokenizer that does not name its special tokens: the usual spellings, the likeliest first.
_USUAL_TOKENS = {
    "bos_token": ("<s>", "[CLS]", "<|begin_of_text|>", "<bos>", "[BOS]", "<|startoftext|>", "<|endoftext|>"),
    "eos_token": ("</s>", "[SEP]", "<|end_of_text|>", "<eos>", "[EOS]", "<|endoftext|>"),
    "pad_token": ("<pad>", "[PAD]", "<|pad|>"),
    "unk_token": ("<unk>", "[UNK]"),
    "mask_token": ("<mask>", "[MASK]"),
}


@dataclass
class Vocabulary:
    tokenizer: Tokenizer
    roles: dict[str, str]  # Such as {"eos_token": "</s>"}.
    extras: dict[str, Any] = field(default_factory=dict)  # Carried along in tokenizer_config.json.
    notes: list[str] = field(default_factory=list)
    attachments: dict[str, bytes] = field(default_factory=dict)  # Files that are published with it.

    @classmethod
    def of(cls, spec: Spec) -> "Vocabulary":
        return cls(Tokenizer.from_buffer(orjson.dumps(spec)), {})

    @functools.cached_property
    def id_count(self) -> int:
        """One more than the largest id."""
        return max(self.tokenizer.get_vocab().values()) + 1

    @functools.cached_property
    def text(self) -> str:
        """The tokenizer as JSON. Read it only when the tokenizer is finished."""
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        return self.tokenizer.to_str()

    @functools.cached_property
    def spec(self) -> Spec:
        return orjson.loads(self.text)

    def files(self) -> dict[str, bytes]:
        # A model's own class would rebuild the pre-tokenizer, and give other ids for SmolLM2.
        settings = {**self.extras, **self.roles, "tokenizer_class": "PreTrainedTokenizerFast"}
        settings["clean_up_tokenization_spaces"] = False
        return {
            "tokenizer.json": self.text.encode(),
            "tokenizer_config.json": pretty_json(settings),
            **self.attachments,
        }

    def role_ids(self) -> dict[str, int]:
        return {role: self.tokenizer.token_to_id(token) for role, token in self.roles.items()}


def pretty_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS) + b"\n"


def special_tokens(tokenizer: Tokenizer) -> list[str]:
    return [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]


def usual_roles(specials: list[str]) -> dict[str, str]:
    return {role: token for role, usual in _USUAL_TOKENS.items() for token in reversed(usual) if token in specials}


def check_roles(tokenizer: Tokenizer, roles: dict[str, str]) -> None:
    for role, token in roles.items():
        if tokenizer.token_to_id(token) is None:
            raise BadData(
                f"`tokenizer.{role}` is {token!r}, which the vocabulary lacks. Its special tokens are: "
                f"{first_few(special_tokens(tokenizer), 12) or 'none'}. "
                "Name one of those, or add it with `tokenizer.special_tokens`."
            )


def template_roles(tokenizer: Tokenizer) -> dict[str, str]:
    """The tokens that the tokenizer's own template puts before and after a text."""
    if tokenizer.post_processor is None:
        return {}
    probe = Tokenizer.from_str('{"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}').encode("a")
    framed = tokenizer.post_processor.process(probe)
    ends = {"bos_token": 0, "eos_token": -1}
    return {role: framed.tokens[end] for role, end in ends.items() if framed.special_tokens_mask[end]}


def steps(component: Spec | None) -> list[Spec]:
    """A normalizer, pre-tokenizer or decoder as a flat list."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    inner = next(value for value in component.values() if isinstance(value, list))
    return [step for item in inner for step in steps(item)]


def matched_tokens(spec: Spec, parse_special_tokens: bool) -> list[Spec]:
    """The added tokens that are looked for in a text."""
    return [token for token in spec["added_tokens"] if parse_special_tokens or not token["special"]]


def is_byte_level(spec: Spec) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps(spec["pre_tokenizer"]))


def identity(spec: Spec) -> str:
    """A hash of all that decides the ids of a text, and of nothing else."""
    splitting = [{**step, "trim_offsets": None} for step in steps(spec["pre_tokenizer"])]
    return hash_value([steps(spec["normalizer"]), splitting, {**spec["model"], "dropout": None}, spec["added_tokens"]])


def is_lossless(spec: Spec, tokens: dict[str, int]) -> bool:
    """Whether decoding must give back exactly the text."""
    splitting, model = steps(spec["pre_tokenizer"]), spec["model"]
    return (
        not spec["normalizer"]
        and [step["type"] for step in steps(spec["decoder"])] == ["ByteLevel"]
        and [step["type"] for step in splitting].count("ByteLevel") == 1
        and all(step["type"] in ("ByteLevel", "Digits") or step.get("behavior") == "Isolated" for step in splitting)
        and not any(step.get("add_prefix_space") for step in splitting)
        and not (model.get("end_of_word_suffix") or model.get("continuing_subword_prefix"))
        and all(character in tokens for character in pre_tokenizers.ByteLevel.alphabet())
        # The byte-level decoder misreads an added token that is not ASCII.
        and all(t["content"].isascii() for t in spec["added_tokens"] if not t["special"])
        and not any(t["lstrip"] or t["rstrip"] for t in spec["added_tokens"] if not t["special"])
    )


def bos_template(tokenizer: Tokenizer, bos: str) -> processors.TemplateProcessing:
    token = {"id": "bos", "ids": [tokenizer.token_to_id(bos)], "tokens": [bos]}
    return processors.TemplateProcessing(single="bos $A", pair="bos $A bos:1 $B:1", special_tokens=[token])
