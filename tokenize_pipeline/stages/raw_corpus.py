"""raw_corpus: each language's files, with a digest of each. It holds no copy of the text."""

import time
from collections import Counter

from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import RAW_CORPUS
from tokenize_pipeline.quantities import counted
from tokenize_pipeline.stages.batching import batches
from tokenize_pipeline.stages.context import Context, Outcome, Outcomes
from tokenize_pipeline.store.digests import DigestMemory
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.work.hashing import hash_file

# Hashing is this much quicker than the other work on the same bytes.
_HASHING_SPEEDUP = 30


def raw_corpus(context: Context, languages: list[str]) -> Outcomes:
    """Also fills `context.files`. Only a file that is new to the digest memory is read."""
    wanted = [language for language in languages if language not in context.raw]
    if wanted:
        started = time.monotonic()
        digests, read = _digests(context, {file.slot: file for name in wanted for file in context.listing.files[name]})
        speed = sum(file.entry.size for file in read.values()) / max(time.monotonic() - started, 1e-6)
        for language in wanted:
            outcome = context.raw[language] = _describe(context, language, digests)
            if count := sum(file.slot in read for file in context.listing.files[language]):
                outcome.built, outcome.bytes_per_second = True, speed
                outcome.reason = f"{counted(count, 'file')} hashed"
    return {language: context.raw[language] for language in languages}


def file_names(files: list[SourceFile]) -> list[str]:
    """The names under which the output records the files. Only a name that two sources share says which."""
    uses = Counter(file.name for file in files)
    return [file.name if uses[file.name] == 1 else f"sources[{file.source}]/{file.name}" for file in files]


def unhashed_bytes(context: Context) -> int:
    memory = DigestMemory(context.project.remembered("digests"))
    files = {file.slot: file for language in context.languages for file in context.listing.files[language]}
    return sum(f.entry.size for f in files.values() if not memory.recall(f.slot, f.location, f.entry))


def _describe(context: Context, language: str, digests: dict[str, str | PipelineError]) -> Outcome:
    listed = context.listing.files[language]
    if error := context.listing.errors.get(language):
        return Outcome(error=error)
    if not listed:
        return Outcome(error=f"No source has a file for {language!r}. Add its data, or take it out of `languages`.")
    if errors := [digests[file.slot] for file in listed if isinstance(digests[file.slot], PipelineError)]:
        return Outcome(error=str(errors[0]))
    files = context.files[language] = [SourceFile(*file[:-1], str(digests[file.slot])) for file in listed]
    described = [
        (name, file.digest, file.split, file.options.key, None if file.language else language)
        for name, file in zip(file_names(files), files, strict=True)
    ]
    key = make_key(RAW_CORPUS, files=described, on_bad_record=context.config.on_bad_record)
    return Outcome(key, {"files": len(files), "bytes": sum(file.entry.size for file in files)})


def _digests(
    context: Context, files: dict[str, SourceFile]
) -> tuple[dict[str, str | PipelineError], dict[str, SourceFile]]:
    memory = DigestMemory(context.project.remembered("digests"))
    digests: dict[str, str | PipelineError] = {}
    if RAW_CORPUS not in context.force:
        digests = {s: known for s, file in files.items() if (known := memory.recall(s, file.location, file.entry))}
    unknown = {slot: file for slot, file in files.items() if slot not in digests}
    if not unknown:
        return digests, {}
    total = sum(file.entry.size for file in unknown.values())
    advance = context.progress.start("Hashing", total)
    tasks = batches(unknown.values(), lambda file: file.entry.size // 8)
    try:
        for file, digest in context.workers.map_batches(
            hash_file, tasks, total / _HASHING_SPEEDUP + 256 * len(unknown)
        ):
            digests[file.slot] = digest
            if isinstance(digest, str):
                memory.remember(file.slot, file.entry, digest)
            advance(file.entry.size)
    finally:
        memory.save({file.slot for files in context.listing.files.values() for file in files})
    return digests, unknown
