"""Building one version of one language."""

import dataclasses
from collections.abc import Callable

import numpy as np
import orjson

from tokenize_pipeline.config import Config
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.packing.order import copy_numbers, shuffled
from tokenize_pipeline.publishing.manifest import REJECTED, SOURCES, Frame, Keys, SourceDigests, VersionManifest
from tokenize_pipeline.publishing.versions import version_name
from tokenize_pipeline.quantities import counted
from tokenize_pipeline.steps.checks import enforce
from tokenize_pipeline.steps.packed_shards.checks import VERSION_CHECKS
from tokenize_pipeline.steps.packed_shards.index import load_index
from tokenize_pipeline.steps.packed_shards.split import SplitWriter
from tokenize_pipeline.steps.packed_shards.version import Version, document_eos
from tokenize_pipeline.steps.raw_corpus.held_out import union_key
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.trained_tokenizer.fit import adds_bos
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.counts import RowCounts, VersionCounts, totals
from tokenize_pipeline.store.hash_sets import contains
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import dump_manifest
from tokenize_pipeline.store.parts import id_type
from tokenize_pipeline.store.tokenizer_folders import share_folder
from tokenize_pipeline.tokenizer.reference import open_reference


def build_version(run: Run, version: Version, advance: Callable[[float], None]) -> VersionManifest:
    versions = run.published.versions(version.documents.raw.language)
    staging = versions.begin(version_name(version.key))
    try:
        manifest = _write(run, version, staging, advance)
        enforce(VERSION_CHECKS, manifest)
        versions.finish(staging, manifest)
    except BaseException:
        versions.clear_unfinished()
        raise
    for text in _notes(run.config, manifest):
        run.journal.note(text)
    return manifest


def _write(run: Run, version: Version, staging: Location, advance: Callable[[float], None]) -> VersionManifest:
    config, documents = run.config, version.documents
    info, read, index = documents.tokenizer.info, documents.counts, load_index(run, documents)
    frame, kind = _frame(config, documents.tokenizer), id_type(info.largest_id)
    kept = np.ones(len(index.splits), bool)
    if version.copies:
        kept = (index.splits > 0) | ~contains(run.project.held_out_file(union_key(version.held_out)), index.hashes)
    copies = int((~kept).sum())
    if config.packing.deduplicate:
        kept &= copy_numbers(index.hashes, later=index.splits == 0) == 0
    framed = int((kept & ~index.part_is_framed[index.bodies.files]).sum())
    tokens = read.tokens - int(index.bodies.lengths[~kept].sum()) + framed * (len(frame.before) + len(frame.after))
    bytes_per_token = read.bytes / max(1, tokens) / len(config.output.formats)
    shared = run.published.tokenizers / info.key
    files = {f"tokenizer/{name}": facts for name, facts in share_folder(shared, info, staging / "tokenizer").items()}
    splits = {}
    for number, name in enumerate(index.split_names):
        order = np.flatnonzero(kept & (index.splits == number))
        if not len(order):
            continue
        if config.packing.shuffle:
            order = order[shuffled(index.hashes[order], config.packing.seed)]
        pad_id = info.role_ids.get("pad_token")
        writer = SplitWriter(
            run, index, order, frame, pad_id, kind, staging / name, shared, lambda n: advance(n * bytes_per_token)
        )
        splits[name] = writer.write()
        files |= {f"{name}/{file}": facts for file, facts in writer.files.items()}
    files[SOURCES] = (staging / SOURCES).write(dump_manifest(SourceDigests(documents.raw.digests)), durable=True)
    if index.rejected:
        lines = b"".join(orjson.dumps(line) + b"\n" for line in index.rejected)
        files[REJECTED] = (staging / REJECTED).write(lines, durable=True)
    counts = VersionCounts(
        records=read.records,
        documents=sum(split.documents for split in splits.values()),
        empty=read.empty,
        rejected=len(index.rejected),
        bytes=read.bytes,
        tokens=tokens,
        text_tokens=read.tokens,
        duplicates=int((~kept).sum()) - copies,
        held_out_copies=copies,
        **totals(RowCounts, list(splits.values())),
    )
    return VersionManifest(
        language=documents.raw.language,
        version=version_name(version.key),
        key=version.key,
        keys=Keys(documents.raw.key, info.key, documents.key, version.copies),
        engine=documents.encoder.engine,
        formats=list(config.output.formats),
        id_type=kind.name,
        tokenizer=info.facts,
        tokenizer_origin=dataclasses.replace(documents.tokenizer.kept, request_id=None, replaces=None),
        settings=run.settings,
        frame=frame,
        counts=counts,
        splits=splits,
        files=files,
    )


def _frame(config: Config, tokenizer: ReadyTokenizer) -> Frame:
    info, eos = tokenizer.info, document_eos(config, tokenizer)
    after = [eos[1]] if eos else []
    if config.packing.suffix:
        reference = open_reference((tokenizer.folder / "tokenizer.json").read(), config.tokenizer.parse_special_tokens)
        after += reference.encode(config.packing.suffix, add_special_tokens=False).ids
    end_of_text = eos[0] if eos and eos[0] != info.roles["eos_token"] else None
    return Frame([info.role_ids["bos_token"]] if adds_bos(config, info) else [], after, end_of_text)


def _notes(config: Config, manifest: VersionManifest) -> list[str]:
    language, counts = manifest.language, manifest.counts
    notes = [
        f"{language} has no {name} split: none of its {counted(counts.documents, 'document')} fell there."
        for name in [TRAIN, *config.splits]
        if name not in manifest.splits
    ]
    notes += [
        f"{language} has no {name} rows: all were short, and `packing.remainder` drops those."
        for name, split in manifest.splits.items()
        if split.dropped == split.tokens
    ]
    if counts.held_out_copies:
        left_out = counted(counts.held_out_copies, "document")
        notes.append(f"{language}: {left_out} left out of training, since a held-out split has the same text.")
    return notes
