"""How much work and disk a plan needs."""

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS
from tokenize_pipeline.steps.outcomes import Outcomes
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.store.location import Location

# Until a language has been built once. It errs high: English prose takes about half of this.
_TOKENS_PER_BYTE = 0.45


@dataclass(frozen=True)
class Estimate:
    files_to_tokenize: int
    cache_bytes: int
    output_bytes: int
    cache_free_bytes: int | None
    output_free_bytes: int | None


def estimate(run: Run, plans: dict[str, Outcomes[Any]]) -> Estimate:
    """`plans` has the planned outcomes of each step."""
    config, project = run.config, run.project
    cache = output = sample = 0.0
    files: set[str] = set()
    cached = functools.cache(lambda: {name.rpartition("/")[2] for name in (project.cache / "parts").walk()})
    for language in run.languages:
        outcomes = {step: plan[language] for step, plan in plans.items()}
        stale = {step for step, outcome in outcomes.items() if outcome.causes}
        if not stale or any(outcome.error for outcome in outcomes.values()):
            continue
        raw: RawCorpus = outcomes[RAW_CORPUS].known
        documents: Documents | None = outcomes[TOKENIZED_DOCUMENTS].value if TOKENIZED_DOCUMENTS in outcomes else None
        sizes = {file.slot: file.entry.size * file.expansion / len(file.languages) for file in raw.files}
        total, before = sum(sizes.values()), run.published.manifest(language)
        tokens_per_byte = before.counts.tokens / before.counts.bytes if before else _TOKENS_PER_BYTE
        vocab_size = documents.encoder.largest_id + 1 if documents else config.tokenizer.training.vocab_size
        width = 4 if isinstance(vocab_size, int) and vocab_size > 2**16 else 2
        sample += total * config.sample.rate * (SAMPLED_CORPUS in stale)
        if TOKENIZED_DOCUMENTS in stale:
            missing = {p.part.file.slot for p in documents.parts if p.key not in cached()} if documents else set(sizes)
            files |= missing
            cache += sum(sizes[slot] for slot in missing) * tokens_per_byte * width
        if PACKED_SHARDS in stale and not (outcomes[PACKED_SHARDS].value and outcomes[PACKED_SHARDS].known.manifest):
            overlap = config.packing.sequence_length / (config.packing.stride or config.packing.sequence_length)
            for format in get_formats(config.output.formats):
                token_bytes = format.text_bytes_per_token or width
                output += total * tokens_per_byte * token_bytes * (overlap if format.holds_rows else 1)
    cache += min(sample, config.sample.max_bytes or sample)
    return Estimate(len(files), int(cache), int(output), _free(project.cache), _free(project.output))


def _free(place: Location) -> int | None:
    if not place.is_local:
        return None
    path = Path(place.url)
    return shutil.disk_usage(next(folder for folder in [path, *path.parents] if folder.exists())).free
