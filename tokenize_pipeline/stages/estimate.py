"""How much work and disk a plan needs."""

import functools
import shutil
from pathlib import Path

from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.names import PACKED_SHARDS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS
from tokenize_pipeline.stages.changes import published
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.plan import Plan
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest

# Until a language has been built once. It errs high: English prose takes about half of this.
_TOKENS_PER_BYTE = 0.45


def estimate(context: Context, plan: Plan) -> dict[str, int | None]:
    config, project = context.config, context.project
    cache = output = sample = 0.0
    files: set[str] = set()
    cached = functools.cache(lambda: {name.rpartition("/")[2] for name in (project.cache / "parts").walk()})
    for language, step in plan.items():
        if not step.stale:
            continue
        sizes = {file.slot: file.entry.size * file.expansion / len(file.languages) for file in context.files[language]}
        total, before = sum(sizes.values()), published(context, language)
        tokens_per_byte = before["counts"]["tokens"] / before["counts"]["bytes"] if before else _TOKENS_PER_BYTE
        vocab_size = step.tokenizer["largest_id"] + 1 if step.tokenizer else config.tokenizer.training.vocab_size
        width = 4 if isinstance(vocab_size, int) and vocab_size > 2**16 else 2
        sample += total * config.sample.rate * (SAMPLED_CORPUS in step.stale)
        if TOKENIZED_DOCUMENTS in step.stale:
            missing = _uncached(context, language, step.tokenizer, cached()) if step.tokenizer else set(sizes)
            files |= missing
            cache += sum(sizes[slot] for slot in missing) * tokens_per_byte * width
        if PACKED_SHARDS in step.stale:
            overlap = config.packing.sequence_length / (config.packing.stride or config.packing.sequence_length)
            for format in get_formats(config.output.formats):
                token_bytes = format.text_bytes_per_token or width
                output += total * tokens_per_byte * token_bytes * (overlap if format.holds_rows else 1)
    return {
        "files_to_tokenize": len(files),
        "cache_bytes": int(cache + min(sample, config.sample.max_bytes or sample)),
        "output_bytes": int(output),
        "cache_free_bytes": _free(project.cache),
        "output_free_bytes": _free(project.output),
    }


def _uncached(context: Context, language: str, record: Manifest, cached: set[str]) -> set[str]:
    from tokenize_pipeline.stages.building.parts import plan_parts

    return {planned.part.file.slot for planned in plan_parts(context, language, record) if planned.key not in cached}


def _free(place: Location) -> int | None:
    if not place.is_local:
        return None
    path = Path(place.url)
    return shutil.disk_usage(next(folder for folder in [path, *path.parents] if folder.exists())).free
