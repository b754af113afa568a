"""Where the text is, and how to read it."""

from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, model_validator

from tokenize_pipeline.config.types import AsList, Count, Encoding, Name, Section, Size, Text

InputFormat = Literal["auto", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "text", "numpy", "lm_dataformat"]


class HubDataset(Section):
    name: Text
    config: Text | None = None
    split: Text | None = None
    revision: Text | None = None


class Source(Section):
    path: Text | None = None
    hub: HubDataset | None = None
    language: Name | None = None
    language_field: Text | None = None
    text_field: Text = "text"
    format: InputFormat = "auto"
    documents: Literal["file", "line", "paragraph"] = "file"
    segments: Literal["document", "line"] = "document"
    encoding: Encoding = "utf-8"
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$")] | None = None
    quotes: bool = True
    max_document_size: Annotated[Size, Field(le=10**9)] = ByteSize(64_000_000)
    split: Name | None = None
    exclude: Annotated[tuple[Text, ...], AsList] = ()
    max_files: Count | None = None

    @property
    def template(self) -> str:
        """The text that may hold {language} and {split}."""
        return (self.hub.config if self.hub else self.path) or ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.path is None) == (self.hub is None):
            raise ValueError("give either `path` or `hub`")
        if "{language}" in self.template:
            self.refuse_unused(["language", "language_field"], "beside {language} in the path")
        if self.language:
            self.refuse_unused(["language_field"], "beside `language`")
        if "{split}" in self.template:
            self.refuse_unused(["split"], "beside {split} in the path")
        return self
