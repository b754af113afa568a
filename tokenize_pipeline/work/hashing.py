"""Hashing input files."""

from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.store.digests import compute_digest


def hash_files(files: list[SourceFile]) -> list[str | PipelineError]:
    return [attempt(compute_digest, file.location, file.entry) for file in files]
