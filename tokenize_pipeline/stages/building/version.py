"""Building and publishing one version of one language."""

from collections.abc import Callable

import numpy as np
import orjson

from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.packing.order import copy_numbers, shuffled
from tokenize_pipeline.quantities import counted
from tokenize_pipeline.stages.building.index import DocumentIndex, load_index
from tokenize_pipeline.stages.building.parts import plan_parts
from tokenize_pipeline.stages.building.split import ROW_COUNTS, SplitWriter
from tokenize_pipeline.stages.changes import SOURCES
from tokenize_pipeline.stages.checks import enforce
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.settings import settings_by_asset
from tokenize_pipeline.stages.trained_tokenizer import adds_bos, document_eos
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest, dump_manifest
from tokenize_pipeline.store.parts import id_type
from tokenize_pipeline.store.tokenizer_folders import copy_folder
from tokenize_pipeline.store.versions import version_name
from tokenize_pipeline.tokenizer.reference import open_reference
from tokenize_pipeline.work.shards import Frame


def build_version(
    context: Context, language: str, key: str, record: Manifest, documents: Manifest, advance: Callable[[float], None]
) -> Manifest:
    config, versions, version = context.config, context.project.versions(language), version_name(key)
    index = load_index(context, language, plan_parts(context, language, record))
    manifest: Manifest = {
        "language": language,
        "version": version,
        "key": key,
        "keys": {
            RAW_CORPUS: context.raw[language].key,
            TRAINED_TOKENIZER: record["key"],
            TOKENIZED_DOCUMENTS: documents["key"],
        },
        "engine": documents["engine"],
        "formats": list(config.output.formats),
        "id_type": id_type(record["largest_id"]).name,
        "tokenizer": {name: record[name] for name in ("identity", "vocab_size", "largest_id", "roles", "role_ids")},
        "tokenizer_origin": record["pointer"],
        "settings": settings_by_asset(config),
    }
    staging = versions.begin(version)
    try:
        manifest |= _write(context, language, index, record, documents["counts"], staging, advance)
        enforce(PACKED_SHARDS, manifest)
        versions.commit(version, staging, manifest)
    except BaseException:
        versions.clear_unfinished()
        raise
    versions.switch(version)
    _note_empty_splits(context, language, manifest)
    return manifest


def _write(
    context: Context,
    language: str,
    index: DocumentIndex,
    record: Manifest,
    read: dict[str, int],
    staging: Location,
    advance: Callable[[float], None],
) -> Manifest:
    config, frame = context.config, _frame(context, record)
    # Of equal texts, a held-out copy is the one to keep: it must not also be trained on.
    kept = np.ones(len(index.splits), bool)
    if config.packing.deduplicate:
        kept = copy_numbers(index.hashes, later=index.splits == 0) == 0
    framed = int((kept & ~index.part_is_framed[index.bodies.files]).sum())
    tokens = read["tokens"] - int(index.bodies.lengths[~kept].sum()) + framed * (len(frame.before) + len(frame.after))
    bytes_per_written_token = read["bytes"] / max(1, tokens) / len(config.output.formats)
    shared = context.project.published_tokenizers / record["key"]
    files = {f"tokenizer/{n}": facts for n, facts in copy_folder(shared, record, staging / "tokenizer").items()}
    splits = {}
    for number, name in enumerate(index.split_names):
        order = np.flatnonzero(kept & (index.splits == number))
        if not len(order):
            continue
        if config.packing.shuffle:
            order = order[shuffled(index.hashes[order], config.packing.seed)]
        kind = id_type(record["largest_id"])
        writer = SplitWriter(
            context, index, order, frame, kind, staging / name, shared, lambda n: advance(n * bytes_per_written_token)
        )
        splits[name] = writer.write()
        files |= {f"{name}/{file}": facts for file, facts in writer.files.items()}
    digests = {name: file.digest for name, file in zip(index.file_names, context.files[language], strict=True)}
    files[SOURCES] = (staging / SOURCES).write(dump_manifest({"files": digests}), durable=True)
    if index.rejected:
        lines = b"".join(orjson.dumps(line) + b"\n" for line in index.rejected)
        files["rejected.jsonl"] = (staging / "rejected.jsonl").write(lines, durable=True)
    counts = read | {"tokens": tokens, "duplicates": int((~kept).sum()), "rejected": len(index.rejected)}
    counts |= {name: sum(split[name] for split in splits.values()) for name in ("documents", *ROW_COUNTS)}
    counts["text_tokens"] = read["tokens"]
    written: Manifest = {"before": frame.before, "after": frame.after}
    if (eos := document_eos(context, record)) and eos[0] != record["roles"]["eos_token"]:
        written["end_of_text"] = eos[0]
    return {"frame": written, "counts": counts, "splits": splits, "files": files}


def _frame(context: Context, record: Manifest) -> Frame:
    config, ids = context.config, record["role_ids"]
    after = [eos[1]] if (eos := document_eos(context, record)) else []
    if config.packing.suffix:
        text = (context.project.tokenizers / record["key"] / "tokenizer.json").read()
        reference = open_reference(text, config.tokenizer.parse_special_tokens)
        after += reference.encode(config.packing.suffix, add_special_tokens=False).ids
    return Frame([ids["bos_token"]] if adds_bos(config, record) else [], after, ids.get("pad_token"))


def _note_empty_splits(context: Context, language: str, manifest: Manifest) -> None:
    counts = manifest["counts"]
    for name in ["train", *context.config.splits]:
        if name not in manifest["splits"]:
            context.note(
                f"{language} has no {name} split: none of its {counted(counts['documents'], 'document')} fell there."
            )
    for name, split in manifest["splits"].items():
        if split["dropped"] == split["tokens"]:
            context.note(f"{language} has no {name} rows: all were short, and `packing.remainder` drops those.")
