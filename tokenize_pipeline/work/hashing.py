"""Hashing an input file."""

from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.store.digests import compute_digest


def hash_file(file: SourceFile) -> str:
    return compute_digest(file.location, file.entry)
