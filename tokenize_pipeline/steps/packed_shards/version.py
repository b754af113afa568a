"""One language's version, as it is planned or built, and its key."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.formats.keys import key_inputs
from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.publishing.manifest import SOURCES, SourceDigests, VersionManifest
from tokenize_pipeline.steps.causes import FileChange
from tokenize_pipeline.steps.raw_corpus.step import raw_key
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.settings import selection_settings, split_rule
from tokenize_pipeline.steps.tokenized_documents.documents import Documents, documents_key
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.manifests import read_manifest
from tokenize_pipeline.tokenizer.end_of_text import end_of_text


@dataclass(frozen=True)
class Version:
    key: str
    documents: Documents
    used: Documents  # Those of the files that have a record in this language.
    batches: list[list[str]]  # The names of each one's files.
    held_out: frozenset[str]  # The sets of texts that must stay out of its training split.
    copies: str  # A digest of those among them that its training files hold.
    matches: str  # A digest of the runs of words that they share with held-out text.
    manifest: VersionManifest | None  # None until it is built.
    is_waiting: bool = False  # Built, but not published until other languages are.


def version_key(run: Run, used: Documents, batches: list[list[str]], copies: str, matches: str) -> str:
    settings = _layout_settings(run, used.tokenizer)
    if copies:
        settings["held_out_copies"] = copies
    if filters := filters_of(run.config, used.raw.files):
        settings["filters"] = filters
    if matches and run.config.decontaminate:
        settings["matches"] = [matches, run.config.decontaminate.action]
    if len(batches) > 1:
        settings["batches"] = batches
    return make_key(PACKED_SHARDS, documents=used.key, tokenizer=used.tokenizer.info.key, settings=settings)


def filters_of(config: Config, files: Iterable[SourceFile]) -> str:
    """A key of the `where` and `keep_fields` of each. It is empty if there are none."""
    found = [(source.where, source.keep_fields) for file in files for source in [config.sources[file.source]]]
    return make_key("fields", filters=found) if any(map(any, found)) else ""


def layout_key(run: Run, documents: Documents) -> str:
    """Of all that shapes a batch, but its files. So turning `append` on keeps what is packed."""
    settings = _layout_settings(run, documents.tokenizer)
    settings["packing"] = settings["packing"] | {"append": None}
    return make_key(PACKED_SHARDS, tokenizer=[documents.tokenizer.info.key, documents.encoder.key], settings=settings)


def used_documents(run: Run, documents: Documents) -> Documents:
    """Without the files that have no record in the language, so that adding such a file makes no new version."""
    raw, member = documents.raw, run.published.snapshot.languages.get(documents.raw.language)
    unused = set(documents.manifest.unused_files if documents.manifest else ())
    if documents.manifest is None and member and member.documents_key == documents.key:  # The cache was lost.
        listed = read_manifest(SourceDigests, run.published.folder(raw.language) / SOURCES)
        unused = {number for number, name in enumerate(raw.names) if listed and name not in listed.files}
    if not unused:
        return documents
    used = [number for number in range(len(raw.files)) if number not in unused]
    files, names = [raw.files[number] for number in used], [raw.names[number] for number in used]
    raw = dataclasses.replace(raw, key=raw_key(run.config, raw.language, files, names), files=files, names=names)
    return dataclasses.replace(documents, key=documents_key(raw.key, documents.encoder), raw=raw)


def plan_batches(run: Run, used: Documents) -> list[list[str]]:
    """With `append`, each file stays in the batch that it was published in, and the new ones make one more."""
    published = appendable(run, used)
    if published is None:
        return [used.raw.names]
    earlier = [batch.files for batch in published.batches]
    if len(earlier) == 1:
        listed = read_manifest(SourceDigests, run.published.folder(published.language) / SOURCES)
        earlier = [list(listed.files) if listed else []]
    numbers = {name: number for number, names in enumerate(earlier) for name in names}
    batches: list[list[str]] = [[] for _ in range(len(earlier) + 1)]
    for name in used.raw.names:
        batches[numbers.get(name, -1)].append(name)
    return list(filter(None, batches))


def repacked_share(run: Run, documents: Documents) -> float:
    """About how much of the text a build packs. With `append`, that is the batches that hold a changed file."""
    if not appendable(run, documents):
        return 1
    raw, changed = documents.raw, {change.name for change in documents.changes if isinstance(change, FileChange)}
    names = {name for batch in plan_batches(run, documents) if not changed.isdisjoint(batch) for name in batch}
    sizes = {name: file.entry.size * file.expansion for name, file in zip(raw.names, raw.files, strict=True)}
    return sum(map(sizes.__getitem__, names)) / max(1, sum(sizes.values()))


def appendable(run: Run, documents: Documents) -> VersionManifest | None:
    """The published version, if its batches are to be kept."""
    published = run.published.manifest(documents.raw.language) if run.config.packing.append and not run.force else None
    return published if published and published.keys.layout == layout_key(run, documents) else None


def _layout_settings(run: Run, tokenizer: ReadyTokenizer) -> dict[str, Any]:
    output, eos = run.config.output, document_eos(run.config, tokenizer)
    root = None if output.tokenizer_name else str(run.project.output)
    settings = run.settings[PACKED_SHARDS] | key_inputs(
        output.formats, output.shard_size, eos[1] if eos else None, root
    )
    for name in selection_settings(run.config):
        del settings[name]
    if eos and eos[0] != tokenizer.info.roles["eos_token"]:
        settings["end_of_text"] = eos[0]
    if run.config.packing.strategy == "best_fit":
        settings["best_fit"] = "in buckets"
    return settings | split_rule(run.config)


def document_eos(config: Config, tokenizer: ReadyTokenizer) -> tuple[str, int] | None:
    """The EOS to write after each document, and its id. One that the config names is taken as it is."""
    info = tokenizer.info
    if not config.packing.add_eos or "eos_token" not in info.roles:
        return None
    own = info.roles["eos_token"], info.role_ids["eos_token"]
    if config.tokenizer.eos_token:
        return own
    return end_of_text(own[0], info.extras.get("chat_template"), (tokenizer.folder / "tokenizer.json").read) or own
