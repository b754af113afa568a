"""One reader for each format. A reader takes an `Input` and yields `Batch`es."""

from collections.abc import Iterator

from tokenize_pipeline.corpus.readers import archives, delimited, json_records, plain_text, token_arrays
from tokenize_pipeline.corpus.readers.base import Batch, Input


def read_batches(source: Input) -> Iterator[Batch]:
    return _READERS[str(source.options.kind.format)](source)


def _read_archive(source: Input) -> Iterator[Batch]:
    return archives.read_archive(source, read_batches)


def _read_columnar(source: Input) -> Iterator[Batch]:
    from tokenize_pipeline.corpus.readers import columnar  # Only these formats pay for importing Arrow.

    return columnar.read_parquet(source) if source.options.kind.format == "parquet" else columnar.read_arrow(source)


_READERS: dict[str, archives.Reader] = {
    "jsonl": json_records.read_json_lines,
    "json": json_records.read_json,
    "csv": delimited.read_delimited,
    "tsv": delimited.read_delimited,
    "text": plain_text.read_text,
    "raw_lines": plain_text.read_raw_lines,
    "dat": plain_text.read_length_prefixed,
    "parquet": _read_columnar,
    "arrow": _read_columnar,
    "npy": token_arrays.read_npy,
    "npz": _read_archive,
    "tar": _read_archive,
    "jsonl_zst_tar": _read_archive,
    "zip": _read_archive,
}
