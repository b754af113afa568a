"""Building one version of one language."""

import functools
from collections.abc import Callable

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.publishing.manifest import REJECTED, SOURCES, Batch, Keys, SourceDigests, VersionManifest
from tokenize_pipeline.publishing.versions import version_name
from tokenize_pipeline.quantities import counted, human_bytes
from tokenize_pipeline.sharding.order import split_runs
from tokenize_pipeline.sharding.provenance import write_rejected
from tokenize_pipeline.sharding.version import VersionWriter, shared_names
from tokenize_pipeline.steps.causes import FileChange
from tokenize_pipeline.steps.masks.kept_fields import kept_fields
from tokenize_pipeline.steps.packed_shards.checks import VERSION_CHECKS
from tokenize_pipeline.steps.packed_shards.sources import Inputs, inputs_by_name, select_documents
from tokenize_pipeline.steps.packed_shards.survey import survey
from tokenize_pipeline.steps.packed_shards.version import Version, appendable, filters_of, layout_key
from tokenize_pipeline.steps.packed_shards.writing import begin_writing, describe_version, write_version
from tokenize_pipeline.steps.raw_corpus.held_out import ensure_union
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.store.counts import VersionCounts, totals
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import damaged_files, dump_manifest
from tokenize_pipeline.store.parts import id_type
from tokenize_pipeline.store.sink import FileFacts

# `append` is suggested when a language of this size is packed again for new files of at most this share.
LARGE_BYTES, _SMALL_SHARE = 10**7, 0.2


def build_version(run: Run, version: Version, advance: Callable[[float], None]) -> VersionManifest:
    versions, write = (
        run.published.versions(version.used.raw.language),
        functools.partial(_write, run, version, advance),
    )
    manifest = write_version(versions, version_name(version.key), write, VERSION_CHECKS)
    for text in _notes(run.config, manifest):
        run.journal.note(text)
    _suggest_append(run, version, manifest)
    return manifest


def _write(run: Run, version: Version, advance: Callable[[float], None], staging: Location) -> VersionManifest:
    config, used, info = run.config, version.used, version.used.tokenizer.info
    layout, inputs = layout_key(run, used), inputs_by_name(used)
    writer = begin_writing(run, used.tokenizer, staging, config.packing.append)
    packer = _BatchPacker(run, version, writer, layout, advance)
    for names in version.batches:
        packer.add([inputs[name] for name in names])
    if not writer.splits and (filtered := sum(batch.counts.filtered for batch in packer.batches if batch.counts)):
        raise BadData(
            f"No document is left, because `where` is false or null for {filtered:,} of them. "
            "Widen it, or leave the language out of `languages`."
        )
    writer.finish(id_type(info.largest_id), config.has_chat)
    writer.write(SOURCES, dump_manifest(SourceDigests(used.raw.digests)))
    if used.counts.rejected:
        writer.files[REJECTED] = _write_rejected(run, list(inputs.values()), staging / REJECTED)
    if used.raw.search:
        from tokenize_pipeline.steps.packed_shards.contamination import write_contamination

        writer.files |= write_contamination(run, list(inputs.values()), staging)
    # The records come from the step before, so that the check notices a batch that was lost.
    counts = totals(VersionCounts, [batch.counts for batch in packer.batches if batch.counts]) | {
        "records": used.counts.records
    }
    keys = Keys(used.raw.key, info.key, used.key, version.copies, layout, version.matches)
    chat = used.manifest.chat if used.manifest else None
    return describe_version(
        run, used.raw.language, version.key, keys, used, VersionCounts(**counts), writer, packer.batches, chat, []
    )


class _BatchPacker:
    """Shares each batch that the published version has, with the same documents dropped, and packs the others."""

    def __init__(
        self, run: Run, version: Version, writer: VersionWriter, layout: str, advance: Callable[[float], None]
    ) -> None:
        self._run, self._version, self._writer, self._layout, self._advance = run, version, writer, layout, advance
        self._held_out = ensure_union(run, version.held_out) if version.copies else None
        self._old = appendable(run, version.used)
        self._kept_types = kept_fields(run, version.used.parts)[1]  # All batches' tables must have the same columns.
        self._earlier: Inputs = []
        self.batches: list[Batch] = []
        if self._old:
            self._source = run.published.folder(self._old.language)
            self._faults = damaged_files(self._source, self._old.files, read_all=False)
            self._splits = {split: self._old.batches_of(split) for split in self._old.splits}

    def add(self, inputs: Inputs) -> None:
        run, number, deduplicates = self._run, len(self.batches), self._run.config.packing.deduplicate
        key = hash_value(
            [self._layout, [(file.name, file.split, [one.key for one in parts]) for file, parts in inputs]]
        )
        if self._kept_types:
            kept = [run.config.sources[parts[0].part.file.source].keep_fields for _, parts in inputs]
            key = hash_value([key, kept, self._kept_types.hex()])
        context = hash_value([self._version.copies, [one.key for one in self.batches] if deduplicates else None])
        if filters := filters_of(run.config, [parts[0].part.file for _, parts in [*self._earlier, *inputs]]):
            context = hash_value([context, filters])
        if self._version.matches and run.config.decontaminate:
            context = hash_value([context, self._version.matches, run.config.decontaminate.action])
        names = [file.name for file, _ in inputs] if len(self._version.batches) > 1 else []
        old_number, old = self._find(key)
        with run.project.scratch() as scratch:
            if old is None or old.context != context:
                selected = select_documents(
                    run, self._version.used.tokenizer, inputs, self._earlier, self._held_out, scratch, self._kept_types
                )
                dropped = f"{selected.selection.dropped.digest:016x}"
                old = old if old and old.dropped == dropped else None
            if old and old.counts and self._old:
                share = functools.partial(self._writer.share, number, source=self._source, manifest=self._old)
                splits = {split: share(split, old=self._splits[split][old_number]) for split in old.splits}
                dropped, counts = old.dropped, old.counts
            else:
                job, formats = selected.job, len(run.config.output.formats)
                bytes_per_token = selected.read.bytes / max(1, selected.counts([], 0).tokens) / formats
                splits = {
                    split: self._writer.pack(number, split, job, runs, lambda n: self._advance(n * bytes_per_token))
                    for position, split in enumerate(job.split_names)
                    if (runs := split_runs(selected.selection, position))
                }
                counts = selected.counts(list(splits.values()), sum(split.documents for split in splits.values()))
        self.batches.append(Batch(key, context, dropped, names, counts, splits))
        self._earlier += inputs if deduplicates else []

    def _find(self, key: str) -> tuple[int, Batch | None]:
        """The published batch of the same files, if none of its own is missing or cut short."""
        for number, batch in enumerate(self._old.batches) if self._old else ():
            if batch.key == key and self._old:
                own = [(split, self._splits[split][number]) for split in batch.splits]
                files = [name for split, one in own for name in shared_names(self._old, split, one, one.names)[0]]
                return number, batch if self._faults.keys().isdisjoint(files) else None
        return 0, None


def _write_rejected(run: Run, inputs: Inputs, target: Location) -> FileFacts:
    surveys, found = iter(survey(run, [planned for _, parts in inputs for planned in parts], check_ids=False)), []
    for file, parts in inputs:
        lines = 0
        for planned, (summary, _) in zip(parts, surveys, strict=False):
            found += [(run.project.parts[planned.key], file, lines)] * bool(summary.rejected)
            lines += summary.lines
    return run.workers.all(write_rejected, [(found, target)], 0)[0]


def _suggest_append(run: Run, version: Version, manifest: VersionManifest) -> None:
    before, changes = run.published.manifest(manifest.language), version.documents.changes
    only_added = changes and all(isinstance(one, FileChange) and one.how == "was added" for one in changes)
    if before and only_added and before.keys.layout == manifest.keys.layout and not run.config.packing.append:
        size, added = manifest.counts.bytes, manifest.counts.bytes - before.counts.bytes
        if size >= LARGE_BYTES and added <= _SMALL_SHARE * size:
            run.journal.note(
                f"{manifest.language}: all {human_bytes(size)} were packed again for {human_bytes(added)} of new text. "
                "With `packing.append: true`, only new files are packed, and the old shards are shared."
            )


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
    if manifest.chat and (counts.too_long or counts.truncated):
        fates = {"dropped": counts.too_long, "truncated": counts.truncated}
        listed = ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
        notes.append(
            f"{language}: {counted(sum(fates.values()), 'conversation')} too long for a row of "
            f"{config.packing.sequence_length:,} tokens: {listed}. "
            f"The longest has {manifest.chat.longest:,}. See `packing.sequence_length` and `chat.too_long`."
        )
    return notes
