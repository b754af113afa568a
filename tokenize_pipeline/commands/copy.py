"""`copy` and `relocate`: copying an output, and correcting the absolute paths inside a copy."""

import dataclasses
import os
import shutil
from pathlib import Path

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.megatron import BLEND, moved_blend
from tokenize_pipeline.names import MIXTURES
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.card import update_card
from tokenize_pipeline.publishing.commit import adopt, commit_snapshot
from tokenize_pipeline.publishing.description import describe_versions
from tokenize_pipeline.publishing.manifest import MANIFEST, VersionManifest
from tokenize_pipeline.publishing.retention import keep_tokenizer
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.steps.locking import own_output
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, write_manifest
from tokenize_pipeline.store.sink import FileFacts

_COPY_BYTES = 16 << 20


def copy_output(source: Location, target: Location, progress: Progress) -> list[str]:
    """Copy the current snapshot to a folder. Versions that are there already are skipped. Returns the languages."""
    if not target.is_local or os.path.realpath(target.url) == os.path.realpath(source.url):
        raise PipelineError(
            f"The output cannot be copied to {target}. Give a folder on this machine, other than the output itself."
        )
    original = DataSet(source)
    manifests = list(map(original.required_manifest, original.choose([])))
    with own_output(target, progress.note):
        copy = DataSet(target)
        adopt(copy)
        for manifest in manifests:
            _copy_version(original.folder(manifest.language), manifest, copy)
        members = {name: dataclasses.replace(one, config=None) for name, one in original.snapshot.members.items()}
        update_card(commit_snapshot(target, original.snapshot.with_members(members)), progress.note)
        if (source / BLEND).exists():
            (target / BLEND).write((source / BLEND).read(), durable=True)
        else:
            (target / BLEND).remove()
        relocate(target)
    return list(members)


def relocate(root: Location, tokenizer_name: str | None = None) -> int:
    """Make the blend and the shards of a copy name its own files. Returns how many files changed.

    A tokenizer that was given a name, here or by `output.tokenizer_name`, is called that instead.
    """
    # A copy made without links has `current` as a second folder.
    patterns = [f"{above}[!.]*/[!.]*/{MANIFEST}" for above in ("", f"{MIXTURES}/")] if root.is_local else []
    places = sorted(place for pattern in patterns for place in Path(root.url).glob(pattern))
    folders = [Location(str(place.parent)) for place in places if not place.parent.is_symlink()]
    versions = [(folder, found) for folder in folders if (found := read_manifest(VersionManifest, folder / MANIFEST))]
    if not versions:
        raise PipelineError(f"Nothing is published in {root}. Give a copy of the output folder, on this machine.")
    changed = 0
    for folder, manifest in versions:
        [data] = describe_versions(str(root), [manifest], {})
        # `cp out/*` leaves out the hidden folder that the languages share.
        keep_tokenizer(folder, root / data.languages[0].tokenizer_folder)
        changed += _rename_tokenizer(folder, manifest, tokenizer_name or data.tokenizer.name or data.tokenizer_path)
    if (root / BLEND).exists():
        changed += _update(root / BLEND, moved_blend((root / BLEND).read(), str(root)))
    return changed


def _rename_tokenizer(folder: Location, manifest: VersionManifest, name: str) -> int:
    changed, files = 0, dict(manifest.files)
    for split_name, split in manifest.splits.items():
        for format, shards in split.formats.items():
            if (rename := get_format(format).rename_tokenizer) is None:
                continue
            for shard in shards:
                file, content = rename(folder / split_name / format, shard.file, name)
                changed += _update(folder / split_name / format / file, content)
                files[f"{split_name}/{format}/{file}"] = FileFacts.of(content)
    if files != manifest.files:  # So that `verify` passes on the copy.
        write_manifest(folder / MANIFEST, dataclasses.replace(manifest, files=files), durable=True)
    return changed


def _update(file: Location, content: bytes) -> bool:
    if differs := file.read() != content:
        file.write(content, durable=True)
    return differs


def _copy_version(source: Location, manifest: VersionManifest, copy: DataSet) -> None:
    versions = copy.versions(manifest.language)
    if any(".." in name.split("/") for name in [manifest.language, manifest.version, *manifest.files]):
        raise PipelineError(
            f"{source / MANIFEST} names a file outside its version, so it is not copied. tokenize-pipeline never "
            "writes such a manifest."
        )
    if versions.whole_manifest(manifest.version):
        return
    staging, shared = versions.begin(manifest.version), copy.tokenizers / manifest.keys.trained_tokenizer
    keep_tokenizer(source, shared)
    for name, facts in manifest.files.items():
        same = shared / name.removeprefix("tokenizer/")
        if name.startswith("tokenizer/") and same.exists() and same.checksum() == facts.xxh3_128:
            same.share(staging / name)
            continue
        with (source / name).open() as file, (staging / name).create(durable=True) as sink:
            shutil.copyfileobj(file, sink, _COPY_BYTES)
        if sink.facts != facts:
            raise PipelineError(f"{source / name} is damaged. `tokenize-pipeline verify` says how to rebuild it.")
    versions.finish(staging, manifest)
