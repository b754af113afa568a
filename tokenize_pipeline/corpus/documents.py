"""The documents of a part. Every record read is a document, or is counted as empty or rejected."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import xxhash

from tokenize_pipeline.corpus.conversations import Conversation
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.corpus.readers.base import Bad, Batch, open_part, read_batches, too_large
from tokenize_pipeline.corpus.readers.chat_records import as_conversations
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, read_chunks
from tokenize_pipeline.errors import BadData, PipelineError
from tokenize_pipeline.store.digests import check_unchanged

SKIP_ADVICE = " To list such records and go on, set `on_bad_record: skip`."


@dataclass
class Documents:
    texts: list[Any]  # Strings; or conversations; or, from a token array, arrays of ids.
    hashes: np.ndarray  # Two uint64 for each.
    sizes: np.ndarray  # In bytes of UTF-8.
    records: np.ndarray
    languages: np.ndarray  # Positions in the file's languages.


@dataclass
class PartReader:
    """Iterate once. The counts, one for each of the file's languages, are complete after that."""

    part: Part
    skip_bad: bool
    valid_ids: np.ndarray | None = None  # For token arrays: which ids the vocabulary has.
    # Given a language's position and a text of more than `check_above` bytes: why it cannot be encoded.
    why_refused: Callable[[int, str], str | None] | None = None
    check_above: float = float("inf")
    on_reject: Callable[[int, int, str], None] = lambda *_: None  # Given the language, the record and the reason.
    on_batch: Callable[[Batch], None] = lambda _: None
    on_progress: Callable[[int], None] | None = None  # Given the bytes of the file that are read.
    notes: list[str] = field(default_factory=list)
    lines: int = 0

    def __post_init__(self) -> None:
        self._options = self.part.file.options
        self._language_numbers = {name: n for n, name in enumerate(self._options.languages)}
        self.records = np.zeros(len(self.part.file.languages), np.int64)
        self.empty = self.records.copy()

    def __iter__(self) -> Iterator[Documents]:
        for batch in self.batches():
            self.on_batch(batch)
            if batch.texts and (documents := self._screen(batch)).texts:
                yield documents

    def batches(self) -> Generator[Batch]:
        """The records as they are, with none counted or rejected."""
        file = self.part.file
        try:
            with open_part(self.part, self.notes) as source:
                for batch in read_batches(source):
                    yield batch
                    if self.on_progress and source.file.seekable():
                        self.on_progress(source.file.tell())
                self.lines = source.lines
        except Unreadable as error:
            check_unchanged(file.location, file.entry, file.digest)
            raise BadData(f"{place_of(self.part, error.line, 'line')}: {error.reason}.") from None
        check_unchanged(file.location, file.entry, file.digest)

    def _screen(self, batch: Batch) -> Documents:
        if self._options.messages_field:
            batch = as_conversations(batch, self._options)
        records, languages = _as_array(batch.records), self._languages(batch)
        is_unknown = bool(self._options.language_field) and languages.min() < 0
        self.records += np.bincount(np.maximum(languages, 0) if is_unknown else languages, minlength=len(self.records))
        texts: list[Any]
        texts, contents = (self._all_ids if self._options.traits.holds_ids else _all_text)(batch.texts)
        sizes = np.fromiter(map(len, contents), np.int64, len(contents))
        if not contents or is_unknown or sizes.max() > min(self._options.max_document_size, self.check_above):
            texts, contents, rejected = self._screen_each(batch, languages)
            sizes = np.fromiter(map(len, contents), np.int64, len(contents))
            records, languages = records[~rejected], languages[~rejected]
        if not sizes.all():
            self.empty += np.bincount(languages[sizes == 0], minlength=len(self.empty))
            kept = np.flatnonzero(sizes)
            texts, contents = [texts[n] for n in kept.tolist()], list(filter(None, contents))
            sizes, records, languages = sizes[kept], records[kept], languages[kept]
        return Documents(texts, hash_contents(contents), sizes, records, languages)

    def _languages(self, batch: Batch) -> np.ndarray:
        if not self._options.language_field:
            return np.zeros(len(batch.texts), np.int64)
        numbers, names = self._language_numbers, batch.languages or [None] * len(batch.texts)
        return np.array([numbers.get(name, -1) if isinstance(name, str) else -1 for name in names], np.int64)

    def _screen_each(self, batch: Batch, languages: np.ndarray) -> tuple[list[Any], list[bytes], np.ndarray]:
        texts, contents, rejected = [], [], np.zeros(len(languages), bool)
        results = list(map(self._convert, batch.texts))
        for n in np.flatnonzero(languages < 0).tolist():
            if not isinstance(results[n], Bad):
                results[n] = self._unknown_language(batch.languages[n] if batch.languages else None)
        for n, result in enumerate(results):
            if self.why_refused and not isinstance(result, Bad) and len(result[1]) > self.check_above:
                results[n] = Bad(reason) if (reason := self.why_refused(languages[n], result[0])) else result
        all_bad = self.records.sum() == len(results) and all(isinstance(result, Bad) for result in results)
        for n, (result, language) in enumerate(zip(results, languages.tolist(), strict=True)):
            if isinstance(result, Bad):
                rejected[n] = True
                member = "member {!r}, record {}: ".format(*batch.members[n]) if batch.members else ""
                self.reject(max(language, 0), batch.records[n], member + result.reason, all_bad)
            else:
                texts.append(result[0])
                contents.append(result[1])
        return texts, contents, rejected

    def _convert(self, value: Any) -> tuple[Any, bytes] | Bad:
        if isinstance(value, Bad):
            return value
        if isinstance(value, Conversation):
            fits = len(value.content) <= self._options.max_document_size
            return (value, value.content) if fits else too_large(self._options)
        if isinstance(value, np.ndarray):
            return self._check_ids(value)
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = "\n\n".join(value)
        try:
            if value is None or isinstance(value, str):
                text, content = value or "", (value or "").encode()
            elif isinstance(value, bytes):
                text, content = value.decode(), value
            else:
                return Bad(f"the text is {type(value).__name__} {str(value)[:40]!r}, not a string. Check `text_field`")
        except UnicodeError as error:
            near = ascii(error.object[max(0, error.start - 12) : error.end + 4]).removeprefix("b")  # type: ignore[attr-defined]
            return Bad(
                f"the text is not valid {self._options.encoding} near {near}. "
                "If the file has another encoding, set `encoding`, for example to cp1252"
            )
        return too_large(self._options) if len(content) > self._options.max_document_size else (text, content)

    def _all_ids(self, values: list[Any]) -> tuple[list[np.ndarray], list[bytes]]:
        """As `_all_text`, for the rows of token arrays."""
        if set(map(type, values)) != {np.ndarray} or self._unknown_ids(np.concatenate(values)):
            return [], []
        rows = [row.astype("<u4") for row in values]
        return rows, list(map(np.ndarray.tobytes, rows))

    def _check_ids(self, ids: np.ndarray) -> tuple[np.ndarray, bytes] | Bad:
        if unknown := self._unknown_ids(ids):
            return Bad(f"the id {unknown[0]} is not in the vocabulary. Load the tokenizer that made the array")
        ids = ids.astype("<u4")
        return ids, ids.tobytes()

    def _unknown_ids(self, ids: np.ndarray) -> list[int]:
        valid = self.valid_ids
        if valid is None or not len(ids) or (ids.min() >= 0 and ids.max() < len(valid) and valid.all()):
            return []
        inside = (ids >= 0) & (ids < len(valid))
        inside[inside] = valid[ids[inside].astype(np.int64)]
        return ids[~inside][:1].tolist()

    def _unknown_language(self, name: Any) -> Bad:
        if isinstance(name, Bad):
            return name
        return Bad(f"its language {str(name)[:40]!r} is not in `languages`. Add it there")

    def reject(self, language: int, record: int, reason: str, all_bad: bool = False) -> None:
        if not self.skip_bad:
            check_unchanged(self.part.file.location, self.part.file.entry, self.part.file.digest)
            raise bad_record(self.part, record, reason, all_bad)
        self.on_reject(language, record, reason)


def _as_array(numbers: Sequence[int]) -> np.ndarray:
    """NumPy would walk through a range."""
    return (
        np.arange(numbers.start, numbers.stop, numbers.step) if isinstance(numbers, range) else np.array(numbers, int)
    )


def _all_text(values: list[Any]) -> tuple[list[str], list[bytes]]:
    """The strings and their bytes, with no Python step for each. Empty if any value needs a closer look."""
    try:
        if isinstance(values[0], Conversation):
            return values, [value.content for value in values]
        if isinstance(values[0], bytes):
            return list(map(bytes.decode, values)), values
        if not all(map(str.isascii, values)) and sum(map(len, values)) < 4 * CHUNK_BYTES:
            # Unlike `str.encode`, this leaves the UTF-8 with each string, so the engine need not make it again.
            msgspec.msgpack.encode(values)
        return values, list(map(str.encode, values))
    except (AttributeError, TypeError, UnicodeError):
        return [], []


def hash_contents(contents: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, contents)), "<u8").reshape(-1, 2)


def place_of(part: Part, record: int | None, unit: str) -> str:
    if record is None:
        return str(part.file.location)
    if part.start and part.file.options.traits.splits_by == "lines":
        record += _lines_before(part)
    return f"{part.file.location}, {unit} {record}"


def bad_record(part: Part, record: int, reason: str, all_bad: bool = False) -> PipelineError:
    """Where a wrong setting fails every record, skipping them is no remedy."""
    advice = (
        ""
        if all_bad and re.search(r"`(text_field|messages_field|language_field|languages|format)\b", reason)
        else SKIP_ADVICE
    )
    place = place_of(part, record, part.file.options.traits.unit)
    return BadData(f"{place}: {reason}.{advice}")


def _lines_before(part: Part) -> int:
    """A range numbers its lines from one. The lines before it are counted only for a message."""
    lines, left = 1, part.start - 1
    with part.file.location.open() as stream:
        for chunk in read_chunks(stream):
            lines += chunk.count(b"\n", 0, left)
            left -= len(chunk)
            if left <= 0:
                break
    return lines
