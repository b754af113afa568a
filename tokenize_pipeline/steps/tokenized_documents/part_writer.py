"""Encoding one language's documents into a part."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tokenize_pipeline.chat.encode import ChatEncoder
from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.steps.tokenized_documents.documents import EncoderSpec
from tokenize_pipeline.steps.tokenized_documents.encoders import open_chat_encoders, open_encoders
from tokenize_pipeline.steps.tokenized_documents.samples import LARGEST_CONVERSATION, SampleWriter, too_large
from tokenize_pipeline.store.arrays import group_sums
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import LABELLED_TYPE, UNTRAINED, PartSummary, PartTables, id_type
from tokenize_pipeline.store.sink import Sink
from tokenize_pipeline.tokenizer.encode import ALWAYS_ENCODED_BYTES, Encoder

Encoders = Mapping[int, Encoder | ChatEncoder]  # By language.


class Target(NamedTuple):
    key: str
    language: int  # Its position among the file's languages.
    encoder: EncoderSpec
    place: Location  # Of a file of its own.
    is_listed: bool  # Whether the cache seems to have that.


def encoders_for(reader: PartReader, targets: list[Target]) -> Encoders:
    """It also tells the reader what they would refuse."""
    options, specs = reader.part.file.options, {target.encoder for target in targets}
    if options.messages_field:
        opened = open_chat_encoders(specs)
        reader.why_refused, reader.check_above = too_large, LARGEST_CONVERSATION
        return {one.language: opened[one.encoder] for one in targets}
    encoders = open_encoders(specs)
    by_language = {target.language: encoders[target.encoder] for target in targets}
    if options.traits.holds_ids:
        reader.valid_ids = encoders[targets[0].encoder].valid_ids
    else:
        reader.why_refused = functools.partial(_why_refused, by_language, options.segments)
        reader.check_above = ALWAYS_ENCODED_BYTES
    return by_language


def _why_refused(encoders: dict[int, Encoder], segments: str, language: int, text: str) -> str | None:
    if language not in encoders:
        return None
    return next(filter(None, map(encoders[language].why_refused, _lines(text) if segments == "line" else [text])), None)


def _lines(text: str) -> list[str]:
    return list(filter(None, text.replace("\r\n", "\n").split("\n")))


class PartWriter:
    """It takes what the reader gives from now on."""

    def __init__(
        self, reader: PartReader, target: Target, encoder: Encoder | ChatEncoder, tables: PartTables, sink: Sink
    ) -> None:
        self._reader, self._options, self._language = reader, reader.part.file.options, target.language
        self._encoder = SampleWriter(encoder, reader, target.language) if isinstance(encoder, ChatEncoder) else encoder
        self._tables, self._sink = tables, sink
        self._id_type = LABELLED_TYPE if target.encoder.chat else id_type(target.encoder.largest_id)
        self._documents = self._bytes = self._largest_id = 0
        self._records_before, self._empty_before = reader.records[target.language], reader.empty[target.language]

    def add(self, texts: list[Any], table: np.ndarray, sizes: np.ndarray) -> None:
        """`table` has a row for each text, with its hash and its record."""
        if isinstance(self._encoder, SampleWriter):
            table, owners = self._encoder.write(texts, table, self._write_ids)
            sizes = sizes[owners]
        elif self._options.traits.holds_ids:
            self._write_ids(np.concatenate(texts))
            table["length"] = list(map(len, texts))
        elif self._options.segments == "line":
            lines = list(map(_lines, texts))
            lengths = self._encoder.encode_in_steps([line for document in lines for line in document], self._write_ids)
            table["segments"] = list(map(len, lines))
            table["length"] = group_sums(lengths, table["segments"])
            self._tables.add_segments(lengths.astype("<u4").tobytes())
        else:
            table["length"] = self._encoder.encode_in_steps(texts, self._write_ids)
        self._bytes += int(sizes.sum())
        self._documents += len(table)
        self._tables.add_documents(table.tobytes())

    def _write_ids(self, ids: np.ndarray) -> None:
        bare = ids & (UNTRAINED - 1) if self._options.messages_field else ids
        self._largest_id = max(self._largest_id, int(bare.max(initial=0)))
        self._sink.write(ids.astype(self._id_type, copy=False).data)

    def finish(self) -> PartSummary:
        reader, id_bytes = self._reader, self._sink.size
        tables_checksum, rejected_bytes = self._tables.append_to(self._sink)
        return PartSummary(
            records=int(reader.records[self._language] - self._records_before),
            documents=self._documents,
            empty=int(reader.empty[self._language] - self._empty_before),
            rejected=self._tables.rejected,
            bytes=self._bytes,
            tokens=id_bytes // self._id_type.itemsize,
            largest_id=self._largest_id,
            lines=reader.lines,
            notes=reader.notes,
            rejected_records=self._tables.first_rejected,
            id_bytes=id_bytes,
            body=self._sink.facts,
            tables_checksum=tables_checksum,
            rejected_bytes=rejected_bytes,
            chat=self._encoder.counts if isinstance(self._encoder, SampleWriter) else None,
        )
