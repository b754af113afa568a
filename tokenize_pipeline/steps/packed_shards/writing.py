"""What a language's version and a mixture's have in common: the folder, the tokenizer in it, and the manifest."""

import dataclasses
from collections.abc import Callable, Sequence

from tokenize_pipeline.names import MIXED_SHARDS
from tokenize_pipeline.publishing.manifest import Batch, Keys, Stratum, VersionManifest
from tokenize_pipeline.publishing.versions import Versions, version_name
from tokenize_pipeline.sharding.version import VersionWriter
from tokenize_pipeline.steps.checks import Check, enforce
from tokenize_pipeline.steps.packed_shards.sources import make_frame
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.counts import ChatCounts, VersionCounts
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import id_type
from tokenize_pipeline.store.tokenizer_folders import share_folder


def write_version(
    versions: Versions,
    name: str,
    write: Callable[[Location], VersionManifest],
    checks: Sequence[Check[VersionManifest]],
) -> VersionManifest:
    staging = versions.begin(name)
    try:
        manifest = write(staging)
        enforce(checks, manifest)
        versions.finish(staging, manifest)
    except BaseException:
        versions.clear_unfinished()
        raise
    return manifest


def begin_writing(run: Run, tokenizer: ReadyTokenizer, staging: Location, is_open_ended: bool) -> VersionWriter:
    shared = run.published.tokenizers / tokenizer.info.key
    writer = VersionWriter(run.workers, staging, run.config.output, shared, is_open_ended)
    files = share_folder(shared, tokenizer.info, staging / "tokenizer")
    writer.files |= {f"tokenizer/{name}": facts for name, facts in files.items()}
    return writer


def describe_version(
    run: Run,
    name: str,
    key: str,
    keys: Keys,
    documents: Documents,
    counts: VersionCounts,
    writer: VersionWriter,
    batches: list[Batch],
    chat: ChatCounts | None,
    strata: list[Stratum],
) -> VersionManifest:
    """Only a mixture has `strata`."""
    tokenizer = documents.tokenizer
    return VersionManifest(
        language=name,
        version=version_name(key),
        key=key,
        keys=keys,
        engine=documents.encoder.engine,
        formats=list(run.config.output.formats),
        id_type=id_type(tokenizer.info.largest_id).name,
        tokenizer=tokenizer.info.facts,
        tokenizer_origin=dataclasses.replace(tokenizer.kept, request_id=None, replaces=None),
        settings={step: settings for step, settings in run.settings.items() if strata or step != MIXED_SHARDS},
        frame=make_frame(run.config, tokenizer),
        counts=counts,
        splits=writer.splits,
        files=writer.files,
        batches=batches,
        chat=chat,
        strata=strata,
    )
