"""The whole config, and the sections that need no file of their own."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from tokenize_pipeline.config.chat import Chat
from tokenize_pipeline.config.decontaminate import Decontaminate
from tokenize_pipeline.config.mixtures import Mixture, check_mixtures
from tokenize_pipeline.config.sources import Source
from tokenize_pipeline.config.tokenizer import Sample, Tokenizer
from tokenize_pipeline.config.types import AsList, Count, Name, NonNegative, Positive, Section, ShardSize, Text
from tokenize_pipeline.formats import OutputFormat, get_formats
from tokenize_pipeline.names import TRAIN

AsSet = AfterValidator(lambda values: tuple(sorted(set(values))))


class Packing(Section):
    strategy: Literal["concat", "chunk", "best_fit", "sentences", "documents"] = "concat"
    sequence_length: Count = 2048
    stride: Count | None = None
    remainder: Literal["keep", "drop", "pad"] = "keep"
    add_bos: bool | Literal["auto"] = "auto"
    add_eos: bool = True
    suffix: str = ""
    deduplicate: bool = False
    shuffle: bool = True
    seed: NonNegative = 0
    append: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.strategy != "chunk":
            self.refuse_unused(["stride"], "unless `strategy` is chunk")
        if self.stride and self.stride > self.sequence_length:
            raise ValueError("A `stride` above `sequence_length` would skip tokens. Lower it.")
        if not self.shuffle:
            self.refuse_unused(["seed"], "with `shuffle: false`")
        return self


class Blend(Section):
    weights: dict[Name, Positive] | None = None
    temperature: Positive = 1.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.weights:
            self.refuse_unused(["temperature"], "beside `weights`")
        return self


class Output(Section):
    path: Text = "out"
    formats: Annotated[tuple[OutputFormat, ...], Field(min_length=1), AsSet, AsList] = ("huggingface",)
    shard_size: ShardSize | None = None
    tokenizer_name: Text | None = None
    blend: Blend = Field(default_factory=Blend)
    per_language: bool = True
    max_shrink: Annotated[float, Field(ge=0, le=1)] = 0.25
    keep_versions: Count | None = None

    @property
    def has_rows(self) -> bool:
        return any(format.holds_rows for format in get_formats(self.formats))

    @property
    def has_blend(self) -> bool:
        return any(format.has_blend for format in get_formats(self.formats))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.has_blend:
            self.refuse_unused(["blend"], "without the format megatron")
        if not any(format.rename_tokenizer for format in get_formats(self.formats)):
            self.refuse_unused(["tokenizer_name"], "without the format nanotron")
        if self.tokenizer_name and set(self.tokenizer_name) & set("|\r\n"):
            raise ValueError(
                "nanotron cannot read a `tokenizer_name` that holds | or a line break. Choose another name."
            )
        return self


class Slurm(Section):
    slurm: dict[str, Any]
    jobs: Count = 1


class Compute(Section):
    workers: Count | None = None
    cluster: Text | Slurm | None = None
    check_disk: bool = True


class Schedule(Section):
    cron: Text | None = "0 2 * * *"
    timezone: Text = "UTC"
    settle_seconds: NonNegative = 60


@dataclass(frozen=True)
class Origin:
    """Where a config came from, so that paths resolve and a long-lived server can read it again."""

    root: Path = field(default_factory=Path.cwd)
    file: Path | None = None
    overrides: tuple[str, ...] = field(default=(), repr=False)


class Config(Section):
    sources: Annotated[tuple[Source, ...], Field(min_length=1), AsList]
    languages: Annotated[tuple[Name, ...], Field(min_length=1), AsSet, AsList] | None = None
    on_bad_record: Literal["fail", "skip"] = "fail"
    splits: dict[Name, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    decontaminate: Decontaminate | None = None
    sample: Sample = Field(default_factory=Sample)
    tokenizer: Tokenizer = Field(default_factory=Tokenizer)
    chat: Chat = Field(default_factory=Chat)
    packing: Packing = Field(default_factory=Packing)
    output: Output = Field(default_factory=Output)
    mixtures: dict[Name, Mixture] = Field(default_factory=dict)
    cache: Text = ".tokenize"
    storage_options: dict[str, dict[str, Any]] = Field(default_factory=dict, repr=False)
    compute: Compute = Field(default_factory=Compute)
    schedule: Schedule = Field(default_factory=Schedule)

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def has_chat(self) -> bool:
        return any(source.messages_field for source in self.sources)

    def for_run(self) -> Self:
        """A copy that reads the chat template anew."""
        vars(copy := self.model_copy()).pop("chat_template", None)
        return copy

    @functools.cached_property
    def chat_template(self) -> str | None:
        """Read once, so that all the steps of a run see the same text."""
        return self.chat.read_template(self.origin.root)

    @property
    def source_names(self) -> list[str]:
        """A source with no name is known by its position."""
        return [source.name or str(number) for number, source in enumerate(self.sources)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if twice := [name for name in self.source_names if self.source_names.count(name) > 1]:
            raise ValueError(f"There are two sources with the name {twice[0]!r}. Give each its own `name`.")
        if TRAIN in self.splits or sum(self.splits.values()) >= 1:
            raise ValueError(
                "`splits` lists only the held-out splits, and their shares must add up to less than 1. Leave out "
                "`train`, which gets the rest."
            )
        if all(source.split for source in self.sources):
            self.refuse_unused(["splits"], "when every source has a `split`")
        if not self.tokenizer.needs_sample:
            self.refuse_unused(["sample"], "with `tokenizer.load`, unless `tokenizer.extend` is set")
        elif self.tokenizer.per_language or self.sample.max_bytes is None:
            self.sample.refuse_unused(["temperature"], "unless languages share one `max_bytes`", "sample.")
        if self.tokenizer.per_language:
            self.sample.refuse_unused(["weights"], "when each language has its own tokenizer", "sample.")
        if self.tokenizer.per_language and self.output.tokenizer_name:
            raise ValueError(
                "`output.tokenizer_name` names one tokenizer, but each language has its own. Remove the setting."
            )
        if not self.output.has_rows:
            why = "on stream formats, which hold whole documents"
            self.packing.refuse_unused(["strategy", "remainder"], why, "packing.")
        self._check_chat()
        check_mixtures(self.mixtures, self.source_names)
        if self.mixtures and self.tokenizer.per_language:
            raise ValueError(
                "`mixtures` need one tokenizer for all languages, but each language has its own. Use a shared "
                "tokenizer, or remove `mixtures`."
            )
        if not self.output.per_language and not self.mixtures:
            raise ValueError(
                "`output.per_language: false` publishes only `mixtures`, and there are none. Add a mixture, or "
                "remove that setting."
            )
        if not self.output.per_language:
            self.packing.refuse_unused(["append", "shuffle"], "on mixtures, which are shuffled whole", "packing.")
            self.output.refuse_unused(["blend"], "without `per_language`", "output.")
        for number, source in enumerate(self.sources):
            self._check_source(source, f"sources[{number}]")
        return self

    def _check_chat(self) -> None:
        if not self.has_chat:
            self.chat.refuse_unused(["train_on", "too_long", "date"], "without a source's `messages_field`", "chat.")
            return
        if unfit := [format.name for format in get_formats(self.output.formats) if not format.read_labels]:
            fit = ", ".join(format.name for format in get_formats() if format.read_labels)
            raise ValueError(
                f"The format {unfit[0]} cannot hold the loss mask of conversations. In `output.formats`, use one of "
                f"{fit}."
            )
        if self.output.has_rows and "strategy" not in self.packing.model_fields_set:
            vars(self)["packing"] = self.packing.model_copy(update={"strategy": "best_fit"})
        elif self.output.has_rows and self.packing.strategy not in ("best_fit", "documents"):
            raise ValueError(
                f"`packing.strategy: {self.packing.strategy}` would cut conversations. Use best_fit or documents."
            )
        if all(source.messages_field for source in self.sources):
            why = "on conversations, whose template writes their BOS and EOS"
            self.packing.refuse_unused(["suffix", *["add_bos"] * (self.packing.add_bos is True)], why, "packing.")

    def _check_source(self, source: Source, place: str) -> None:
        if not self.languages and (source.language_field or (source.hub and "{language}" in source.template)):
            raise ValueError(
                f"{place} needs the list `languages` at the top level of the config, for example `languages: [en, de]`."
            )
        if self.packing.strategy == "sentences" and source.segments != "line":
            raise ValueError(f"`packing.strategy: sentences` needs `segments: line` in {place}. Add it there.")
