"""From a run's versions to the next snapshot.

A snapshot has one vocabulary, and no held-out text in a training split. Versions that would break either, beside
the languages that the run left as they are, wait until those are built too.
"""

import dataclasses
from collections import Counter

from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.publishing.card import describe_sources
from tokenize_pipeline.publishing.commit import adopt, publish
from tokenize_pipeline.publishing.guards import config_name, other_config
from tokenize_pipeline.publishing.snapshots import Member, Snapshot, member_name
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import Reason
from tokenize_pipeline.steps.masks.matches import may_be_contaminated
from tokenize_pipeline.steps.outcomes import by_language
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
    snapshot = run.published.snapshot
    missing = _missing(run, {*snapshot.languages, *(run.languages if PACKED_SHARDS in run.request.steps else ())})
    changes = dict.fromkeys(_removed(run), "removed")
    if snapshot.members:
        changes |= {language: "expected, but not built" for language in missing if language not in snapshot.missing}
        changes |= dict.fromkeys(sorted(set(snapshot.missing) - {*missing, *run.languages}), "no longer expected")
    return by_language(changes)


def held_out_sets(run: Run, moving: dict[str, Documents]) -> frozenset[str]:
    """What the sources hold out now, and what the languages that stay as they are held out when they were built."""
    if not moving:
        return frozenset()
    present = set(next(iter(moving.values())).raw.held_out.values())
    earlier = {one.held_out for name, one in _latest(run, moving).items() if name not in moving} - present - {""}
    return frozenset(present | {key for key in earlier if is_whole(run.project.held_out_file(key))})


def prepare_output(run: Run, tokenizers: dict[str, ReadyTokenizer]) -> None:
    """Tokenizers are stored outside any version, where neither `gc` nor the loss of the cache can reach them."""
    adopt(run.published)
    for group, tokenizer in {run.group_of(language): found for language, found in tokenizers.items()}.items():
        folder = run.published.tokenizers / tokenizer.info.key
        if read_folder(folder) is None:
            copy_folder(tokenizer.folder, tokenizer.info, folder)
        update_manifest(kept_places(run.project, run.decisions[group].ids_key)[1], tokenizer.kept)


def defer(run: Run, built: dict[str, Member], causes: dict[str, str]) -> None:
    """Leave them for the commit of a later step."""
    published, others = run.published, {n: member for n, member in run.published.waiting.items() if n not in built}
    published.set_waiting(
        others | {n: one for n, one in built.items() if one != published.snapshot.members.get(n)}, causes
    )


def commit(run: Run, built: dict[str, Member], causes: dict[str, str], moving: dict[str, Documents]) -> list[str]:
    """`moving` has the documents of the run's languages. Returns the names whose new versions have to wait."""
    if not moving:
        return []
    published, before = run.published, run.published.snapshot.members
    members = {name: member for name, member in _latest(run, moving).items() if name not in built} | built
    new = {name: one for name, one in members.items() if name not in before or before[name].version != one.version}
    others = {name: member for name, member in published.waiting.items() if _is_foreign(run, member)}
    if orphans := first_few(run.roster.orphans):
        run.journal.note(f"The output also holds {orphans}, which no config builds. `run --allow-shrink` removes it.")
    run.check_lease()
    if obstacle := _obstacle(run, moving, members, set(built)):
        published.set_waiting(others | new, causes)
        run.journal.note(f"Nothing is published yet, since {obstacle}. The new versions wait until then.")
        return [name for name in built if name in new]
    causes = published.waiting_causes | causes
    changes = by_language({name: causes.get(name) or Reason.UNPUBLISHED for name in sorted(new)}) + data_set_changes(
        run
    )
    if members:
        snapshot = dataclasses.replace(Snapshot.of(members, _missing(run, set(members))), changes=changes)
        publish(published.root, snapshot, run.config.output, run.journal.note)
    published.set_waiting({name: member for name, member in others.items() if name not in new}, {})
    return []


def _is_foreign(run: Run, member: Member) -> bool:
    return bool(other_config(member.config, run.config, run.published.root))


def _is_wanted(run: Run, name: str) -> bool:
    config = run.config
    return name in map(member_name, config.mixtures) or (config.output.per_language and name in run.roster.expected)


def _removed(run: Run) -> list[str]:
    """What this config published, and no longer builds."""
    members = run.published.snapshot.members
    unwanted = [name for name in members if not _is_wanted(run, name) and name not in run.roster.orphans]
    return [name for name in unwanted if not _is_foreign(run, members[name])]


def _vocabulary(run: Run, moving: dict[str, Documents]) -> str | None:
    """The one that all languages must have."""
    return None if run.config.tokenizer.per_language else next(iter(moving.values())).encoder.identity


def _latest(run: Run, moving: dict[str, Documents]) -> dict[str, Member]:
    """Each language and mixture that stays in the data set: as it is published, or as it waits to be."""
    published, vocabulary, removed = run.published, _vocabulary(run, moving), _removed(run)
    members = {name: member for name, member in published.snapshot.members.items() if name not in removed}
    for name, member in published.waiting.items():
        fits = member.vocabulary == (vocabulary or members.get(name, member).vocabulary)
        is_wanted = _is_wanted(run, name) or _is_foreign(run, member)
        if fits and is_wanted and published.versions(name).whole_manifest(member.version):
            members[name] = member
    return members


def language_member(run: Run, version: Version) -> Member:
    assert version.manifest
    raw = version.documents.raw
    return dataclasses.replace(
        Member.of(version.manifest),
        raw_key=raw.key,
        documents_key=version.documents.key,
        config=config_name(run.config, run.published.root),
        sources=describe_sources(run.config, raw.files),
        input_bytes=raw.bytes,
        source_files=[
            (run.config.source_names[n], count)
            for n, count in Counter(file.source for file in version.used.raw.files).items()
        ],
        is_trial=raw.language in run.listing.trials,
        held_out=raw.held_out.get(raw.language, ""),
        searched_for=union_key(version.held_out),
    )


def _missing(run: Run, built: set[str]) -> dict[str, str | None]:
    config, root = run.config, run.published.root
    expected = {
        name: owner for name, owner in run.published.snapshot.missing.items() if other_config(owner, config, root)
    }
    expected |= dict.fromkeys(run.roster.expected if config.output.per_language else (), config_name(config, root))
    return {language: owner for language, owner in sorted(expected.items()) if language not in built}


def _obstacle(run: Run, moving: dict[str, Documents], members: dict[str, Member], built: set[str]) -> str | None:
    vocabulary, before = _vocabulary(run, moving), run.published.snapshot.members
    if behind := [name for name, member in members.items() if vocabulary not in (None, member.vocabulary)]:
        return f"all languages switch to a new vocabulary together, and {first_few(behind)} must be built with it"
    held_out = held_out_sets(run, moving)
    unsearched = [n for n, one in members.items() if _is_wanted(run, n) and one.searched_for != union_key(held_out)]
    new = [name for name, member in members.items() if member.version != getattr(before.get(name), "version", "")]
    # A mixture keeps no list of its parts to search, so it counts as leaking whenever the held-out text differs.
    leaking = [name for name in unsearched if members[name].inputs and new]
    has_new = any(one.held_out and one.held_out != getattr(before.get(n), "held_out", "") for n, one in members.items())
    if held_out and (has_new or not built.isdisjoint(unsearched) or any(members[name].inputs for name in new)):
        search = next(iter(moving.values())).raw.search
        leaking += [
            name
            for name in unsearched
            if not (one := members[name]).inputs
            and (_may_leak(run, name, one, held_out) or may_be_contaminated(run, search, name, one))
        ]
    return f"the held-out text changed, and {first_few(leaking)} must be built without it" if leaking else None


def _may_leak(run: Run, language: str, member: Member, held_out: frozenset[str]) -> bool:
    from tokenize_pipeline.steps.packed_shards.copies import find_copies

    manifest = run.published.versions(language).manifest(member.version)
    if manifest is None:
        return True
    parts = read_manifest(PartList, run.project.manifest("lists", member.documents_key))
    return parts is None or find_copies(run, parts, held_out) != manifest.keys.held_out_copies
