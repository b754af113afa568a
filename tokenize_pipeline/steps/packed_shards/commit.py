"""From a run's versions to the next snapshot.

A snapshot has one vocabulary, and no held-out text in a training split. Versions that would break either, beside
the languages that the run left as they are, wait until those are built too.
"""

import dataclasses

from tokenize_pipeline.publishing.card import describe_sources
from tokenize_pipeline.publishing.commit import adopt, publish
from tokenize_pipeline.publishing.guards import config_name, other_config
from tokenize_pipeline.publishing.snapshots import Member, Snapshot
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import Reason, describe
from tokenize_pipeline.steps.masks.matches import may_be_contaminated
from tokenize_pipeline.steps.outcomes import Outcomes, by_language
from tokenize_pipeline.steps.packed_shards.version import Version
from tokenize_pipeline.steps.project import PartList
from tokenize_pipeline.steps.raw_corpus.held_out import union_key
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.steps.trained_tokenizer.keys import kept_places
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.hash_sets import is_whole
from tokenize_pipeline.store.manifests import read_manifest, update_manifest
from tokenize_pipeline.store.tokenizer_folders import copy_folder, read_folder


def data_set_changes(run: Run) -> list[str]:
    snapshot, missing = run.published.snapshot, _missing(run, {*run.published.snapshot.languages, *run.languages})
    changes = dict.fromkeys(run.roster.removed, "removed")
    if snapshot.languages:
        changes |= {language: "expected, but not built" for language in missing if language not in snapshot.missing}
        changes |= dict.fromkeys(sorted(set(snapshot.missing) - {*missing, *run.languages}), "no longer expected")
    return by_language(changes)


def held_out_sets(run: Run, moving: dict[str, Documents]) -> frozenset[str]:
    """What the sources hold out now, and what the languages that stay as they are held out when they were built."""
    if not moving:
        return frozenset()
    present = set(next(iter(moving.values())).raw.held_out.values())
    earlier = {member.held_out for member in _staying(run, moving).values()} - present - {""}
    return frozenset(present | {key for key in earlier if is_whole(run.project.held_out_file(key))})


def prepare_output(run: Run, tokenizers: dict[str, ReadyTokenizer]) -> None:
    """Tokenizers are stored outside any version, where neither `gc` nor the loss of the cache can reach them."""
    adopt(run.published)
    for group, tokenizer in {run.group_of(language): found for language, found in tokenizers.items()}.items():
        folder = run.published.tokenizers / tokenizer.info.key
        if read_folder(folder) is None:
            copy_folder(tokenizer.folder, tokenizer.info, folder)
        update_manifest(kept_places(run.project, run.decisions[group].ids_key)[1], tokenizer.kept)


def commit(run: Run, versions: Outcomes[Version]) -> list[str]:
    """Returns the languages whose new versions have to wait."""
    if not versions:
        return []
    published, before = run.published, run.published.snapshot.languages
    moving = {language: outcome.known.documents for language, outcome in versions.items()}
    members = _staying(run, moving) | {language: _member(run, outcome.known) for language, outcome in versions.items()}
    new = {
        name: member for name, member in members.items() if name not in before or before[name].version != member.version
    }
    others = {name: member for name, member in published.waiting.items() if name in run.roster.foreign}
    if orphans := first_few(run.roster.orphans):
        run.journal.note(f"The output also holds {orphans}, which no config builds. `run --allow-shrink` removes it.")
    run.check_lease()
    if obstacle := _obstacle(run, moving, members):
        published.set_waiting(others | new)
        run.journal.note(f"Nothing is published yet, since {obstacle}. The new versions wait until then.")
        return [language for language in versions if language in new]
    causes = {name: describe(versions[name].causes) if name in versions else Reason.UNPUBLISHED for name in new}
    snapshot = Snapshot.of(members, _missing(run, set(members)))
    changes = by_language(dict(sorted(causes.items()))) + data_set_changes(run)
    publish(published.root, dataclasses.replace(snapshot, changes=changes), run.config.output, run.journal.note)
    published.set_waiting({name: member for name, member in others.items() if name not in new})
    return []


def _vocabulary(run: Run, moving: dict[str, Documents]) -> str | None:
    """The one that all languages must have."""
    return None if run.config.tokenizer.per_language else next(iter(moving.values())).encoder.identity


def _staying(run: Run, moving: dict[str, Documents]) -> dict[str, Member]:
    """The languages that the run does not build: as they are published, or as they wait to be."""
    published, vocabulary = run.published, _vocabulary(run, moving)
    members = dict(published.snapshot.languages)
    for language, member in published.waiting.items():
        is_wanted = language in run.roster.expected or language in run.roster.foreign
        fits = member.vocabulary == (vocabulary or members.get(language, member).vocabulary)
        if (
            is_wanted
            and fits
            and language not in moving
            and published.versions(language).whole_manifest(member.version)
        ):
            members[language] = member
    return {name: member for name, member in members.items() if name not in moving and name not in run.roster.removed}


def _member(run: Run, version: Version) -> Member:
    assert version.manifest
    raw = version.documents.raw
    return dataclasses.replace(
        Member.of(version.manifest),
        raw_key=raw.key,
        documents_key=version.documents.key,
        config=config_name(run.config, run.published.root),
        sources=describe_sources(run.config, raw.files),
        input_bytes=raw.bytes,
        is_trial=raw.language in run.listing.trials,
        held_out=raw.held_out.get(raw.language, ""),
        searched_for=union_key(version.held_out),
    )


def _missing(run: Run, built: set[str]) -> dict[str, str | None]:
    config, root = run.config, run.published.root
    expected = {
        name: owner for name, owner in run.published.snapshot.missing.items() if other_config(owner, config, root)
    }
    expected |= dict.fromkeys(run.roster.expected, config_name(config, root))
    return {language: owner for language, owner in sorted(expected.items()) if language not in built}


def _obstacle(run: Run, moving: dict[str, Documents], members: dict[str, Member]) -> str | None:
    vocabulary, before = _vocabulary(run, moving), run.published.snapshot.languages
    if behind := [name for name, member in members.items() if vocabulary not in (None, member.vocabulary)]:
        return f"all languages switch to a new vocabulary together, and {first_few(behind)} must be built with it"
    held_out = held_out_sets(run, moving)
    unsearched = [
        n for n, member in members.items() if n in run.roster.expected and member.searched_for != union_key(held_out)
    ]
    has_new = any(
        member.held_out and member.held_out != getattr(before.get(n), "held_out", "") for n, member in members.items()
    )
    if not held_out or (not has_new and moving.keys().isdisjoint(unsearched)):
        return None
    leaking = [name for name in unsearched if _may_leak(run, name, members[name], held_out)]
    search = next(iter(moving.values())).raw.search
    leaking += [n for n in unsearched if n not in leaking and may_be_contaminated(run, search, n, members[n])]
    return f"the held-out text changed, and {first_few(leaking)} must be built without it" if leaking else None


def _may_leak(run: Run, language: str, member: Member, held_out: frozenset[str]) -> bool:
    from tokenize_pipeline.steps.packed_shards.copies import find_copies

    manifest = run.published.versions(language).manifest(member.version)
    if manifest is None:
        return True
    parts = read_manifest(PartList, run.project.manifest("lists", member.documents_key))
    return parts is None or find_copies(run, parts, held_out) != manifest.keys.held_out_copies
