"""Text to measure a tokenizer on: text that it was not trained on, wherever there is some."""

from dataclasses import dataclass

from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.corpus.sampling import Rules, read_passages
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.store.keys import hash_value

_MEASURED_BYTES = 300_000
_SCANNED_BYTES = 64 << 20
_LONGEST_CHARACTERS = 10_000
_KINDS = ("held-out splits", "text outside the tokenizer's sample", "text that the tokenizer was trained on")


@dataclass(frozen=True)
class HeldOut:
    texts: list[str]
    description: str
    was_seen: bool


def held_out_text(files: list[SourceFile], manifest: VersionManifest, skip_bad: bool) -> HeldOut:
    language, trained_on = manifest.language, manifest.tokenizer_origin.sample
    sample = trained_on.languages.get(language) if trained_on else None
    seed = manifest.settings["sampled_corpus"]["sample"]["seed"]
    rules = Rules(manifest.settings["packed_shards"]["splits"], seed, 1.0, skip_bad)
    files = [file for file in files if not file.options.traits.holds_ids]
    parts = [part for file in files for part in file.parts()]
    parts.sort(key=lambda part: (part.file.split in (None, TRAIN), hash_value([part.file.digest, part.start])))
    found: list[list[tuple[float, str]]] = [[], [], []]
    scanned = 0
    for batch, number in (
        (batch, part.file.languages.index(language)) for part in parts for batch in read_passages(part, rules)
    ):
        for n in (batch.languages == number).nonzero()[0].tolist():
            kind = (
                0 if batch.held_out[n] else 1 if batch.priorities[n] > (sample.last_priority if sample else -1) else 2
            )
            found[kind].append((batch.priorities[n], batch.texts[n][:_LONGEST_CHARACTERS]))
        scanned += int(batch.sizes.sum())
        if scanned > _SCANNED_BYTES:
            break
    kind = next((n for n, candidates in enumerate(found) if candidates), 1)
    texts, size = [], 0
    for _, text in sorted(found[kind]):
        if size < _MEASURED_BYTES:
            texts.append(text)
            size += len(text.encode())
    return HeldOut(texts, _KINDS[kind] if sample or not kind else "the corpus", kind == 2)
