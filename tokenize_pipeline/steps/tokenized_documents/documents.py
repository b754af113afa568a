"""One language's encoded documents: the parts that hold them, and what is known of them all."""

import copy
import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from tokenize_pipeline.chat.spec import ChatSpec
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.names import TOKENIZED_DOCUMENTS
from tokenize_pipeline.steps.causes import Causes
from tokenize_pipeline.steps.project import PartList
from tokenize_pipeline.steps.raw_corpus.search import Search
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.counts import ChatCounts, ReadCounts
from tokenize_pipeline.store.keys import STAGE_VERSIONS, make_key
from tokenize_pipeline.store.location import Location


class EncoderSpec(NamedTuple):
    """All that a worker needs to open an encoder."""

    file: Location
    checksum: str
    identity: str
    engine: str
    parse_special_tokens: bool
    largest_id: int
    sentencepiece: str | None = None  # The checksum of the model beside the file, if there is one.
    chat: ChatSpec | None = None

    @property
    def key(self) -> list[object]:
        return [self.identity, self.parse_special_tokens, self.engine, *([self.chat.key] if self.chat else [])]

    @property
    def for_text(self) -> "EncoderSpec":
        return self._replace(chat=None)


class PlannedPart(NamedTuple):
    key: str
    part: Part
    language: int  # Its position among the file's languages.
    file_number: int
    encoder: EncoderSpec
    search: Search | None  # That of its language, for held-out words.

    @property
    def weight(self) -> int:
        """Its language's share of the part's, if all have as much."""
        return self.part.weight // len(self.part.file.languages)


@dataclass(frozen=True)
class Distrust:
    """Why a tokenizer was taken off the faster engines."""

    reason: str


@dataclass(frozen=True)
class Inspection:
    preview: str
    round_trips_checked: int
    round_trips_failed: int
    tokens_per_word: float
    unknown_rate: float
    vocabulary_use: float


@dataclass(frozen=True)
class DocumentsManifest:
    key: str
    engine: str
    engine_reason: str
    counts: ReadCounts
    largest_id: int
    largest_valid_id: int
    inspection: Inspection
    unused_files: list[int] = field(default_factory=list)  # By number: those with no record in this language.
    chat: ChatCounts | None = None


@dataclass(frozen=True)
class Documents:
    key: str
    raw: RawCorpus
    tokenizer: ReadyTokenizer
    encoder: EncoderSpec
    engine_reason: str
    changes: Causes  # What gives other ids than the published version has.
    manifest: DocumentsManifest | None  # None until they are built.

    @functools.cached_property
    def parts(self) -> list[PlannedPart]:
        """A part's key holds the file's digest and never its path, so a rename costs nothing."""
        planned, for_text = [], self.encoder.for_text
        for number, file in enumerate(self.raw.files):
            position = file.languages.index(self.raw.language)
            encoder = self.encoder if file.options.messages_field else for_text
            for part in file.parts():
                content = [file.digest, part.start, part.end, position]
                key = make_key("part", content=content, reader=file.options.key, tokenizer=encoder.key)
                planned.append(PlannedPart(key, part, position, number, encoder, self.raw.search))
        return planned

    def with_manifest(self, manifest: DocumentsManifest) -> "Documents":
        built = copy.copy(self)  # Unlike `dataclasses.replace`, it keeps the parts that are planned.
        object.__setattr__(built, "manifest", manifest)
        return built

    @property
    def counts(self) -> ReadCounts:
        assert self.manifest
        return self.manifest.counts

    @property
    def part_list(self) -> PartList:
        return PartList([one.key for one in self.parts], [one.part.file.split for one in self.parts])


def documents_key(raw_key: str, encoder: EncoderSpec) -> str:
    parts = {"part_version": STAGE_VERSIONS["part"]} if STAGE_VERSIONS["part"] > 1 else {}
    return make_key(TOKENIZED_DOCUMENTS, raw=raw_key, tokenizer=encoder.key, **parts)


def ids_within_vocabulary(manifest: DocumentsManifest) -> str | None:
    """No id is above the tokenizer's largest."""
    found, limit = manifest.largest_id, manifest.largest_valid_id
    return f"the id {found} is above the vocabulary's largest, {limit}" if found > limit else None


def decode_round_trip(manifest: DocumentsManifest) -> str | None:
    """Where the tokenizer is lossless, cached documents decode to the text that was read."""
    failed = manifest.inspection.round_trips_failed
    return f"{failed} documents do not decode to their text" if failed else None


DOCUMENTS_CHECKS = (ids_within_vocabulary, decode_round_trip)
