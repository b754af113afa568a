"""Text to measure a tokenizer on: text that it was not trained on, wherever there is some."""

from dataclasses import dataclass

from tokenize_pipeline.corpus.sampling import Rules, read_passages
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.raw_corpus import raw_corpus
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.manifests import Manifest

_MEASURED_BYTES = 300_000
_SCANNED_BYTES = 64 << 20
_LONGEST_CHARACTERS = 10_000
_KINDS = ("held-out splits", "text outside the tokenizer's sample", "text that the tokenizer was trained on")


@dataclass(frozen=True)
class HeldOut:
    texts: list[str]
    description: str
    was_seen: bool


def held_out_text(context: Context, language: str, manifest: Manifest) -> HeldOut:
    config = context.config
    raw_corpus(context, [language])
    sample = manifest["tokenizer_origin"].get("sample", {"languages": {}})["languages"].get(language, {})
    seed = manifest["settings"]["sampled_corpus"]["sample"]["seed"]
    rules = Rules(manifest["settings"]["packed_shards"]["splits"], seed, 1.0, config.on_bad_record == "skip")
    files = [file for file in context.files.get(language, []) if not file.options.traits.holds_ids]
    parts = [part for file in files for part in file.parts()]
    parts.sort(key=lambda part: (part.file.split in (None, TRAIN), hash_value([part.file.digest, part.start])))
    found: list[list[tuple[float, str]]] = [[], [], []]
    scanned = 0
    for batch, number in (
        (batch, part.file.languages.index(language)) for part in parts for batch in read_passages(part, rules)
    ):
        for n in (batch.languages == number).nonzero()[0].tolist():
            kind = 0 if batch.held_out[n] else 1 if batch.priorities[n] > sample.get("last_priority", -1) else 2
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
