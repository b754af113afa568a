"""packed_shards: a version under `out/`, and `current` pointing to it."""

import time
from concurrent.futures import ThreadPoolExecutor

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.formats.keys import key_inputs
from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.stages.blend import update_blend
from tokenize_pipeline.stages.changes import changes, published
from tokenize_pipeline.stages.context import Context, Outcome, Outcomes, failure
from tokenize_pipeline.stages.settings import settings_by_asset
from tokenize_pipeline.stages.tokenized_documents import input_changes
from tokenize_pipeline.stages.tokenizer_choice import kept_places
from tokenize_pipeline.stages.trained_tokenizer import document_eos
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.manifests import Manifest, damaged_files, update_manifest
from tokenize_pipeline.store.tokenizer_folders import copy_folder, read_folder
from tokenize_pipeline.store.versions import version_name

# While one language's index is being sorted, the workers write another's shards.
_LANGUAGES_AT_ONCE = 4


def shards_key(context: Context, documents_key: str, record: Manifest) -> str:
    settings = settings_by_asset(context.config)[PACKED_SHARDS]
    output, eos = context.config.output, document_eos(context, record)
    root = None if output.tokenizer_name else str(context.project.output)
    settings |= key_inputs(output.formats, output.shard_size, eos[1] if eos else None, root)
    if eos and eos[0] != record["roles"]["eos_token"]:
        settings["end_of_text"] = eos[0]
    return make_key(PACKED_SHARDS, documents=documents_key, tokenizer=record["key"], settings=settings)


def find_version(context: Context, language: str, key: str) -> Manifest | None:
    if PACKED_SHARDS in context.force:
        return None
    return context.project.versions(language).whole_manifest(version_name(key))


def why_pack(context: Context, language: str, key: str | None, record: Manifest | None) -> str:
    if PACKED_SHARDS in context.force:
        return "forced"
    if (before := published(context, language)) is None:
        return "first build"
    if before["key"] == key:
        faults = damaged_files(context.project.output / language / before["version"], before["files"], False)
        return first_few([f"{name} {fault}" for name, fault in faults.items()])
    reasons = input_changes(context, language, before, record) + changes(context, language)[PACKED_SHARDS]
    return "; ".join(reasons) or "the tokenizer's files, the output's path or this package changed"


def packed_shards(context: Context, tokenizers: Outcomes, documents: Outcomes) -> Outcomes:
    outcomes = {language: Outcome(error=found.error) for language, found in documents.items() if found.error}
    ready = [language for language in documents if language not in outcomes]
    if not ready:
        return outcomes
    with context.project.lock_output(context.note):
        for record in {tokenizers[language].key: tokenizers[language].facts for language in ready}.values():
            _publish_tokenizer(context, record)
        stale = {}
        for language in ready:
            key = shards_key(context, documents[language].key, tokenizers[language].facts)
            result = attempt(_reuse, context, language, key)
            if result is None:
                stale[language] = key
            else:
                outcomes[language] = failure(result) if isinstance(result, PipelineError) else result
        if stale:
            outcomes |= _build_all(context, stale, tokenizers, documents)
        update_blend(context)
    strangers = set(context.project.output.children()) - set(context.listing.languages)
    if left := sorted(name for name in strangers if context.project.versions(name).names()):
        context.note(f"The output also holds {first_few(left)}, which this config no longer builds or updates.")
    if others := mixed_vocabularies(context):
        context.note(f"The output holds more than one vocabulary: {others}. Run all languages before you mix them.")
    return dict(sorted(outcomes.items()))


def mixed_vocabularies(context: Context) -> str | None:
    """Names the languages of each vocabulary, if those that should share one do not."""
    users: dict[str, list[str]] = {}
    if not context.config.tokenizer.per_language:
        for language in context.listing.languages:
            manifest = attempt(context.project.versions(language).current_manifest)
            if isinstance(manifest, dict):
                users.setdefault(manifest["tokenizer"]["identity"], []).append(language)
    return " against ".join(map(first_few, users.values())) if len(users) > 1 else None


def _publish_tokenizer(context: Context, record: Manifest) -> None:
    """Outside any version, where neither `gc` nor the loss of the cache can reach it."""
    folder = context.project.published_tokenizers / record["key"]
    if read_folder(folder) is None:
        copy_folder(context.project.tokenizers / record["key"], record, folder)
    update_manifest(kept_places(context, record["pointer"]["settings_key"])[1], record["pointer"])


def _reuse(context: Context, language: str, key: str) -> Outcome | None:
    before, versions = published(context, language), context.project.versions(language)
    manifest = find_version(context, language, key)
    if manifest is None:
        return None
    if versions.current() == manifest["version"]:
        return _outcome(context, language, manifest)
    versions.switch(manifest["version"])
    return _outcome(context, language, manifest, reason="an earlier version is current again" if before else "")


def _outcome(context: Context, language: str, manifest: Manifest, reason: str = "") -> Outcome:
    path = str(context.project.output / language / manifest["version"])
    return Outcome(manifest["key"], manifest | {"path": path}, reason=reason)


def _build_all(context: Context, keys: dict[str, str], tokenizers: Outcomes, documents: Outcomes) -> Outcomes:
    from tokenize_pipeline.stages.building.version import build_version

    sizes = {language: documents[language].facts["counts"]["bytes"] for language in keys}
    advance = context.progress.start("Packing", sum(sizes.values()))

    def build(language: str) -> Outcome:
        started, record = time.monotonic(), tokenizers[language].facts
        reason = why_pack(context, language, keys[language], record)
        manifest = attempt(build_version, context, language, keys[language], record, documents[language].facts, advance)
        if isinstance(manifest, PipelineError):
            return failure(manifest)
        outcome = _outcome(context, language, manifest, reason)
        outcome.built, outcome.bytes_per_second = True, sizes[language] / (time.monotonic() - started)
        return outcome

    largest_first = sorted(keys, key=lambda language: -sizes[language])
    with ThreadPoolExecutor(_LANGUAGES_AT_ONCE) as threads:
        try:
            outcomes = dict(zip(largest_first, threads.map(build, largest_first), strict=True))
        except BaseException:
            context.workers.close()  # Makes the threads stop, before the lock is released.
            raise
    context.work["languages_packed"] += sum(outcome.built for outcome in outcomes.values())
    return outcomes
