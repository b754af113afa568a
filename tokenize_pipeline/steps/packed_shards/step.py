"""Each stale language gets a version. One commit then publishes them all."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.publishing.manifest import MANIFEST
from tokenize_pipeline.publishing.versions import version_name
from tokenize_pipeline.steps.causes import Causes, FileChange, Reason, describe
from tokenize_pipeline.steps.masks.matches import known_matches
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, for_each
from tokenize_pipeline.steps.packed_shards.commit import commit, held_out_sets, language_member, prepare_output
from tokenize_pipeline.steps.packed_shards.version import (
    Version,
    plan_batches,
    repacked_share,
    used_documents,
    version_key,
)
from tokenize_pipeline.steps.raw_corpus.held_out import union_key
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.store.manifests import damaged_files

# While one language waits for its last shard, or for the disk, the others go on.
_LANGUAGES_AT_ONCE = 8


def plan(run: Run, languages: list[str], documents: Outcomes[Documents]) -> Outcomes[Version]:
    held_out = held_out_sets(run, {name: found for name in languages if (found := documents[name].value)})

    def plan_language(language: str) -> Outcome[Version]:
        run.published.versions(language).current()  # Refuses a `current` that is someone else's.
        found = documents[language].value
        matches = known_matches(run, found.raw) if found else None
        if found and matches is not None and (copies := _known_copies(run, found, held_out)) is not None:
            return _plan(run, found, held_out, copies, matches)
        changes = found.changes if found else documents[language].causes
        changes += run.setting_changes(language, PACKED_SHARDS)
        if found and matches is None and Reason.FIRST_BUILD not in changes:
            changes += (Reason.NOT_SEARCHED,)
        return Outcome(None, changes or (Reason.HELD_OUT_CHANGED,))

    return for_each(languages, plan_language)


def build(run: Run, planned: Outcomes[Version], documents: Outcomes[Documents]) -> Outcomes[Version]:
    def settle(language: str) -> Outcome[Version]:
        """The search for held-out words is still to do, or a damaged part kept the plan from finding the copies."""
        from tokenize_pipeline.steps.masks.decontaminate import ensure_matches
        from tokenize_pipeline.steps.packed_shards.copies import find_copies_repairing

        found, held_out = documents[language].known, held_out_sets(run, {n: documents[n].known for n in planned})
        matches = ensure_matches(run, found.raw.search).digest if found.raw.search else ""
        copies = _known_copies(run, found, held_out)
        copies = find_copies_repairing(run, found.parts, held_out) if copies is None else copies
        return _plan(run, found, held_out, copies, matches)

    outcomes = planned | for_each([language for language, outcome in planned.items() if not outcome.value], settle)
    prepare_output(run, {language: documents[language].known.tokenizer for language in planned})
    if stale := {name: outcome for name, outcome in outcomes.items() if outcome.value and not outcome.value.manifest}:
        outcomes |= _build_all(run, stale)
    ready = {language: outcome for language, outcome in outcomes.items() if not outcome.error}
    members = {language: language_member(run, outcome.known) for language, outcome in ready.items()}
    causes = {language: describe(outcome.causes) for language, outcome in ready.items()}
    for language in commit(run, members, causes, {language: documents[language].known for language in ready}):
        waiting = dataclasses.replace(ready[language].known, is_waiting=True)
        outcomes[language] = dataclasses.replace(ready[language], value=waiting)
    return outcomes


def _known_copies(run: Run, documents: Documents, held_out: frozenset[str]) -> str | None:
    """None if the parts that would tell are not in the cache."""
    language = documents.raw.language
    if not held_out:
        return ""
    published, member = run.published.manifest(language), run.published.snapshot.languages.get(language)
    if published and member and not run.force and member.documents_key == documents.key:
        same_splits = published.settings[PACKED_SHARDS]["splits"] == run.config.splits
        if same_splits and member.searched_for == union_key(held_out):
            return published.keys.held_out_copies
    if documents.manifest is None:
        return None
    from tokenize_pipeline.steps.packed_shards.copies import find_copies

    return find_copies(run, documents.part_list, held_out)


def _plan(run: Run, documents: Documents, held_out: frozenset[str], copies: str, matches: str) -> Outcome[Version]:
    language, used = documents.raw.language, used_documents(run, documents)
    batches = plan_batches(run, used)
    key = version_key(run, used, batches, copies, matches)
    versions, name = run.published.versions(language), version_name(key)
    manifest = None if run.force else versions.whole_manifest(name)
    version = Version(key, documents, used, batches, held_out, copies, matches, manifest)
    member = run.published.snapshot.languages.get(language)
    if run.force:
        return Outcome(version, (Reason.FORCED,))
    if member is None or member.version != name:
        return Outcome(version, _changes(run, version) + ((Reason.UNPUBLISHED,) if version.manifest else ()))
    if version.manifest:
        return Outcome(version, () if versions.current() == name else (Reason.LINK_BEHIND,))
    published = run.published.manifest(language)
    faults = damaged_files(versions.folder / name, published.files, False) if published else {MANIFEST: "is damaged"}
    return Outcome(version, tuple(FileChange(*fault) for fault in faults.items()))


def _changes(run: Run, version: Version) -> Causes:
    documents = version.documents
    published = run.published.manifest(documents.raw.language)
    changes = documents.changes + run.setting_changes(documents.raw.language, PACKED_SHARDS)
    if changes or published is None:
        return changes or (Reason.OUTDATED,)
    if (published.keys.held_out_copies, published.keys.matches) != (version.copies, version.matches):
        return (Reason.HELD_OUT_CHANGED,)
    is_same_tokenizer = published.keys.trained_tokenizer == documents.tokenizer.info.key
    return (Reason.OUTDATED,) if is_same_tokenizer else (Reason.TOKENIZER_FILES_CHANGED,)


def _build_all(run: Run, stale: Outcomes[Version]) -> Outcomes[Version]:
    from tokenize_pipeline.steps.packed_shards.driver import build_version

    documents = {language: outcome.known.documents for language, outcome in stale.items()}
    sizes = {language: round(one.counts.bytes * repacked_share(run, one)) for language, one in documents.items()}
    advance = run.journal.start("Packing", sum(sizes.values()))

    def build_language(language: str) -> Outcome[Version]:
        started, planned = time.monotonic(), stale[language]
        manifest = attempt(build_version, run, planned.known, advance)
        if isinstance(manifest, PipelineError):
            return Outcome(error=manifest)
        speed = sizes[language] / (time.monotonic() - started)
        return Outcome(dataclasses.replace(planned.known, manifest=manifest), planned.causes, True, speed)

    largest_first = sorted(stale, key=lambda language: -sizes[language])
    with ThreadPoolExecutor(_LANGUAGES_AT_ONCE) as threads:
        try:
            outcomes = dict(zip(largest_first, threads.map(build_language, largest_first), strict=True))
        except BaseException:
            run.workers.close()  # Makes the threads stop, before the lock is released.
            raise
    run.journal.languages_packed += sum(outcome.built for outcome in outcomes.values())
    return outcomes
