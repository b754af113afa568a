"""Where the text is, and how to read it."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from tokenize_pipeline.config.types import AsList, Count, Encoding, Name, Section, Size, Text

InputFormat = Literal[
    "auto", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "text", "wet", "numpy", "lm_dataformat"
]


def _one_line(text: str) -> str:
    if not text.strip() or "\n" in text or "\r" in text:
        raise ValueError(
            "Give the text of one line, without its line end. To cut at blank lines, set `documents: paragraph` "
            "instead."
        )
    return text.strip()


def _field_names(names: tuple[str, ...]) -> tuple[str, ...]:
    if spaced := [name for name in names if name.startswith(" ")]:
        raise ValueError(f"Remove the space at the start of {spaced[0]!r}.")
    return tuple(dict.fromkeys(names))


# YAML reads `name: 2024` as a number.
Label = Annotated[Text, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class HubDataset(Section):
    name: Text
    config: Text | None = None
    split: Text | None = None
    revision: Text | None = None


class Source(Section):
    name: Label | None = None
    path: Text | None = None
    hub: HubDataset | None = None
    language: Name | None = None
    language_field: Text | None = None
    text_field: Text = "text"
    # The field of the messages, or those of a prompt and its completion.
    messages_field: Annotated[tuple[Text, ...], Field(max_length=2), AsList] = ()
    records_field: Text | None = None
    keep_fields: Annotated[tuple[Text, ...], AfterValidator(_field_names), AsList] = ()
    where: Text | None = None
    format: InputFormat = "auto"
    documents: Literal["file", "line", "paragraph"] = "file"
    separator: Annotated[str, AfterValidator(_one_line)] | None = None
    segments: Literal["document", "line"] = "document"
    encoding: Encoding = "utf-8"
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$")] | None = None
    quotes: bool = True
    max_document_size: Annotated[Size, Field(le=10**9)] = ByteSize(64_000_000)
    split: Name | None = None
    exclude: Annotated[tuple[Text, ...], AsList] = ()
    members: Annotated[tuple[Text, ...], AsList] = ()
    max_files: Count | None = None

    @property
    def template(self) -> str:
        """The text that may hold {language} and {split}."""
        return (self.hub.config if self.hub else self.path) or ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.path is None) == (self.hub is None):
            raise ValueError("A source needs either `path` or `hub`, and not both.")
        if "{language}" in self.template:
            self.refuse_unused(["language", "language_field"], "beside {language} in the path")
        if self.language:
            self.refuse_unused(["language_field"], "beside `language`")
        if self.messages_field:
            self.refuse_unused(["text_field", "segments"], "beside `messages_field`")
        if self.separator:
            self.refuse_unused(["documents"], "beside `separator`")
        if "{split}" in self.template:
            self.refuse_unused(["split"], "beside {split} in the path")
        return self
