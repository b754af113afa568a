"""How the tokenizer is sampled for, trained or loaded, and saved."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, model_validator

from tokenize_pipeline.config.types import AsList, Count, Name, NonNegative, Positive, Section, Size, Text

ROLES = ("bos_token", "eos_token", "pad_token", "unk_token", "mask_token")
DEFAULT_SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
MOST_DIGITS = 9


def _size_or_name(value: object) -> object:
    if not isinstance(value, str) or not value[:1].isdigit() or "/" in value:
        return value
    if not value.isdecimal():
        raise ValueError("Write a whole number such as 32000, or the name of a tokenizer whose size you want to copy.")
    return int(value)


class Sample(Section):
    max_bytes: Size | None = ByteSize(256_000_000)
    rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    temperature: Positive = 3.0
    weights: dict[Name, Positive] | None = None
    seed: NonNegative = 0

    @property
    def has_default_size(self) -> bool:
        return (self.max_bytes, self.rate) == (Sample().max_bytes, Sample().rate)


class Train(Section):
    model: Literal["bpe", "unigram", "wordpiece"] = "bpe"
    vocab_size: Annotated[Count | Text, BeforeValidator(_size_or_name)] = 32000
    min_frequency: NonNegative = 2
    split: Literal["o200k", "gpt2", "llama3", "whitespace"] = "o200k"
    digits: Annotated[Count, Field(le=MOST_DIGITS)] | None = None
    normalization: Literal["nfc", "nfd", "nfkc", "nfkd"] | None = None
    lowercase: bool = False
    add_prefix_space: bool = False
    trim_offsets: bool = False
    dropout: Annotated[float, Field(gt=0, lt=1)] | None = None
    end_of_word_suffix: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = None
    template: Literal["bert", "roberta"] | None = None
    per_language: bool = False
    freeze: bool = False

    @property
    def splits_as_gpt2(self) -> bool:
        return self.split == "gpt2" and not self.digits

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.model != "bpe":
            self.refuse_unused(["dropout", "end_of_word_suffix"], f"on a {self.model} model")
        if self.model == "unigram":
            self.refuse_unused(["min_frequency"], "on a unigram model")
        if self.split == "whitespace":
            self.refuse_unused(["add_prefix_space", "trim_offsets"], "when the split drops whitespace")
        return self


class Extend(Section):
    tokens: Count
    min_frequency: NonNegative = 2
    freeze: bool = False


class Save(Section):
    forms: Annotated[tuple[Literal["vocab_merges", "gpt2", "tiktoken", "model_config"], ...], AsList] = ()
    name_prefix: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    model_type: Text = "gpt2"
    model_max_length: Count | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "vocab_merges" not in self.forms:
            self.refuse_unused(["name_prefix"], "without the form vocab_merges")
        if "model_config" not in self.forms:
            self.refuse_unused(["model_type"], "without the form model_config")
        return self


class Tokenizer(Section):
    train: Train | None = None
    load: Text | None = None
    revision: Text | None = None
    split_pattern: Text | None = None
    extend: Extend | None = None
    special_tokens: Annotated[tuple[Text, ...], AsList] = ()
    added_tokens: Annotated[tuple[Text, ...], AsList] = ()
    bos_token: Text | None = None
    eos_token: Text | None = None
    pad_token: Text | None = None
    unk_token: Text | None = None
    mask_token: Text | None = None
    parse_special_tokens: bool = False
    save: Save = Field(default_factory=Save)

    @property
    def training(self) -> Train:
        return self.train or Train()

    @property
    def needs_sample(self) -> bool:
        """Whether any token is learned from the corpus."""
        return not self.load or self.extend is not None

    @property
    def is_frozen(self) -> bool:
        return (self.extend or self.training).freeze

    @property
    def per_language(self) -> bool:
        return "{language}" in self.load if self.load else self.training.per_language

    @property
    def roles(self) -> dict[str, str]:
        return {role: token for role in ROLES if (token := getattr(self, role))}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.train and self.load:
            raise ValueError("Give `train` or `load`, not both.")
        if not self.load:
            self.refuse_unused(["revision", "split_pattern", "extend"], "without `load`")
        tokens = self.special_tokens + self.added_tokens
        if repeated := [token for token in tokens if tokens.count(token) > 1]:
            raise ValueError(f"{repeated[0]!r} is listed twice in `special_tokens` and `added_tokens`. List it once.")
        return self
