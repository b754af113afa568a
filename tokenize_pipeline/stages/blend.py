"""One file that gives Megatron every language's shards with their weights."""

import orjson

from tokenize_pipeline.errors import attempt
from tokenize_pipeline.names import TRAIN, VALIDATION_NAMES
from tokenize_pipeline.packing.mixing import language_shares
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.store.manifests import Manifest

BLEND = "megatron_blend.json"
_MEGATRON_SPLITS = {"train": (TRAIN,), "valid": VALIDATION_NAMES, "test": ("test",)}


def check_weights(context: Context) -> None:
    if weights := context.config.output.blend.weights:
        language_shares(dict.fromkeys(context.listing.languages, 1), weights, 1)


def update_blend(context: Context) -> None:
    """The file is for `--per-split-data-args-path`. It is absent while it would leave out or misread a language."""
    project, place = context.project, context.project.output / BLEND
    if "megatron" not in context.config.output.formats:
        return
    found = {language: attempt(project.versions(language).current_manifest) for language in context.listing.languages}
    manifests = {name: m for name, m in found.items() if isinstance(m, dict) and "megatron" in m["formats"]}
    if missing := sorted(set(found) - set(manifests)):
        problem = f"until {first_few(missing)} is built"
    elif len({manifest["tokenizer"]["identity"] for manifest in manifests.values()}) > 1:
        problem = "while the languages have different vocabularies"
    else:
        blend = {name: _weighted(context, manifests, splits) for name, splits in _MEGATRON_SPLITS.items()}
        content = orjson.dumps(blend, option=orjson.OPT_INDENT_2) + b"\n"
        if not place.exists() or place.read() != content:
            place.write(content, durable=True)
        return
    place.remove()
    context.note(f"There is no {BLEND} {problem}.")


def _weighted(context: Context, manifests: dict[str, Manifest], splits: tuple[str, ...]) -> list[str] | None:
    tokens: dict[str, dict[str, int]] = {}
    for language, manifest in manifests.items():
        folder = context.project.output / language / manifest["version"]
        for split in sorted(set(splits) & set(manifest["splits"])):
            for shard in manifest["splits"][split]["formats"]["megatron"]:
                prefix = folder / f"{split}/megatron/{shard['file'].removesuffix('.bin')}"
                tokens.setdefault(language, {})[str(prefix)] = shard["tokens"]
    if not tokens:
        return None
    sizes = {language: sum(shards.values()) for language, shards in tokens.items()}
    blend = context.config.output.blend
    shares = language_shares(sizes, blend.weights and {name: blend.weights[name] for name in sizes}, blend.temperature)
    return [
        item
        for language, shards in tokens.items()
        for prefix, count in shards.items()
        for item in (f"{shares[language] * count / sizes[language]:.9g}", prefix)
    ]
