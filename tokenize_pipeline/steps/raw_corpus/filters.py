"""Trying a source's `where` and `keep_fields` on some of its records, before any work is done."""

import contextlib
from collections.abc import Generator, Sequence

from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.corpus.readers.base import Batch
from tokenize_pipeline.errors import BadData, PipelineError
from tokenize_pipeline.filters.conditions import evaluate
from tokenize_pipeline.filters.field_files import FieldCollector, with_types
from tokenize_pipeline.quantities import counted, first_few
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.source_fields import condition_of, field_names, with_fields

_TRIED_PARTS, _TRIED_BYTES = 16, 16 << 20
SEARCHED_BYTES = 256 << 20  # For a field that the records which were tried do not have.


def try_filters(run: Run, source: int, conditions: Sequence[str]) -> None:
    """Raises if a field is missing or a condition cannot be evaluated. Otherwise a note says what each keeps."""
    files = {file.slot: file for listed in run.listing.files.values() for file in listed if file.source == source}
    names, parsed = field_names(run.config, source, conditions), [condition_of(source, text) for text in conditions]
    parts = [with_fields(part, names) for file in files.values() for part in file.parts()]
    if not parts:
        return
    tried = parts[:: -(-len(parts) // _TRIED_PARTS)]
    kept, records, is_all = [0] * len(parsed), 0, len(tried) == len(parts)
    search = _Search(names)
    for part in tried:
        collector, size = FieldCollector(names), 0
        with contextlib.closing(_batches(part)) as batches:
            for batch, length in batches:
                if size >= _TRIED_BYTES // len(tried):
                    is_all = False
                    break
                size += length
                collector.add(batch)
                search.add(batch, length)
        table = with_types(collector.take(), collector.types)
        records += len(table)
        for number, condition in enumerate(parsed):
            try:
                kept[number] += int(evaluate(condition, table).sum())
            except PipelineError as error:
                raise BadData(f"sources[{source}], {part.file.location}: `where` {error}") from None
    if search.missing and records:
        search.go_on(source, [] if is_all else parts)
    for condition, count in zip(parsed, kept, strict=True) if records else ():
        among = f"its {counted(records, 'record')}" if is_all else f"a sample of {counted(records, 'record')}"
        run.journal.note(
            f"sources[{source}]: `where` {condition.text!r} keeps {count:,} of {among} ({count / records:.1%})."
        )


class _Search:
    def __init__(self, names: Sequence[str]) -> None:
        self.missing = set(names)
        self._others: dict[str, None] = {}
        self._bytes = 0

    def add(self, batch: Batch, size: int) -> None:
        self._bytes += size
        for fields in batch.fields or ():
            self.missing -= fields.columns.keys()
            self._others |= dict.fromkeys(fields.others if len(self._others) < 100 else ())

    def go_on(self, source: int, parts: list[Part]) -> None:
        """A field may be rare, or only in the newest files."""
        where = "no record"
        for batch, size in (found for part in reversed(parts) for found in _batches(part)):
            self.add(batch, size)
            if not self.missing:
                return
            if self._bytes > SEARCHED_BYTES:
                where = f"no record in {SEARCHED_BYTES >> 20} MB of its files"
                break
        fields = first_few([repr(name[:40]) for name in self._others], 30) or "none"
        raise BadData(
            f"sources[{source}]: {where} has the field {min(self.missing)!r}. The fields are: {fields}. "
            "Correct it in `where` or `keep_fields`. In SQL, text stands in 'single quotes'."
        )


def _batches(part: Part) -> Generator[tuple[Batch, int]]:
    """Each with about its size. A file that cannot be read fails only its own language, when that is tokenized."""
    with contextlib.suppress(PipelineError, OSError):
        for batch in PartReader(part, skip_bad=True).batches():
            yield batch, sum(64 + (len(text) if isinstance(text, str | bytes) else 1024) for text in batch.texts)
