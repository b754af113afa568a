"""A digest of each input file. Only a file that is new to the digest memory is read."""

from typing import NamedTuple

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.digests import DigestMemory, compute_digest
from tokenize_pipeline.store.entries import Entry
from tokenize_pipeline.store.location import Location

# Hashing is this much quicker than the other work on the same bytes.
_HASHING_SPEEDUP = 30
_OPENING_BYTES = 8192  # Opening a file costs as much as hashing so many.

Digests = dict[str, str | PipelineError]  # By the file's slot.


class _Unknown(NamedTuple):
    slot: str
    location: Location
    entry: Entry


def digest_files(run: Run, files: dict[str, SourceFile]) -> Digests:
    memory = DigestMemory(run.project.remembered("digests"))
    digests: Digests = {}
    if not run.force:
        digests = {s: known for s, file in files.items() if (known := memory.recall(s, file.location, file.entry))}
    unknown = [_Unknown(slot, file.location, file.entry) for slot, file in files.items() if slot not in digests]
    if not unknown:
        return digests
    total = sum(file.entry.size for file in unknown)
    run.may_read(work := total + _OPENING_BYTES * len(unknown))
    advance = run.journal.start("Hashing", total)
    tasks = batches(unknown, lambda file: file.entry.size // 8)
    try:
        for file, digest in run.workers.map_batches(_hash_file, tasks, work / _HASHING_SPEEDUP):
            digests[file.slot] = digest
            if isinstance(digest, str):
                memory.remember(file.slot, file.entry, digest)
            advance(file.entry.size)
    finally:
        memory.save({file.slot for listed in run.listing.files.values() for file in listed})
    return digests


def with_digests(files: list[SourceFile], digests: Digests) -> list[SourceFile]:
    found = [digests[file.slot] for file in files]
    if error := next((digest for digest in found if isinstance(digest, PipelineError)), None):
        raise error
    return [SourceFile(*file[:-1], str(digest)) for file, digest in zip(files, found, strict=True)]


def _hash_file(file: _Unknown) -> str:
    return compute_digest(file.location, file.entry)
