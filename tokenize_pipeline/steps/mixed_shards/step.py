"""All languages share this step's one outcome, which holds an outcome for each mixture."""

import dataclasses
import time
from dataclasses import dataclass

from tokenize_pipeline.errors import BadData, PipelineError
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS
from tokenize_pipeline.publishing.card import describe_sources
from tokenize_pipeline.publishing.guards import config_name, other_config
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.publishing.snapshots import LanguageInput, Member, member_name
from tokenize_pipeline.publishing.versions import version_name
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import Causes, FileChange, MixtureChange, Reason, describe, setting_changes
from tokenize_pipeline.steps.mixed_shards.mixture import MixedVersion, Sources, languages_of, mixture_key
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, by_language, for_each
from tokenize_pipeline.steps.packed_shards.commit import commit, defer, held_out_sets, prepare_output
from tokenize_pipeline.steps.raw_corpus.held_out import union_key
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.store.keys import hash_value


@dataclass(frozen=True)
class Mixtures:
    by_name: Outcomes[MixedVersion]

    @property
    def manifests(self) -> dict[str, VersionManifest]:
        return {name: one.value.manifest for name, one in self.by_name.items() if one.value and one.value.manifest}

    @property
    def key(self) -> str:
        return hash_value({name: manifest.key for name, manifest in self.manifests.items()})


def plan(run: Run, languages: list[str], documents: Outcomes[Documents]) -> Outcomes[Mixtures]:
    """`documents` also has the plans of the languages that the run does not build."""
    ready = {language: found for language in languages if (found := documents[language].value)}
    held_out, sources = held_out_sets(run, ready), Sources.of(run.config, run.listing)
    mixtures = for_each(run.config.mixtures, lambda name: _plan(run, name, sources, documents, held_out))
    return dict.fromkeys(languages, Outcome(Mixtures(mixtures), _causes(mixtures)))


def build(run: Run, planned: Outcomes[Mixtures], documents: Outcomes[Documents]) -> Outcomes[Mixtures]:
    own = {language: documents[language].known for language in planned}
    mixtures = next(iter(planned.values())).known.by_name
    prepare_output(run, {language: found.tokenizer for language, found in own.items()})
    stale = [name for name, outcome in mixtures.items() if outcome.value and not outcome.value.manifest]
    mixtures = mixtures | for_each(stale, lambda name: _build(run, mixtures[name]))
    ready = {name: outcome for name, outcome in mixtures.items() if outcome.value}
    members = {member_name(name): _member(run, outcome.known) for name, outcome in ready.items()}
    causes = {member_name(name): describe(outcome.causes) for name, outcome in ready.items()}
    # The languages come next, and one commit publishes both.
    if PACKED_SHARDS in run.request.steps:
        defer(run, members, causes)
    else:
        commit(run, members, causes, own)
    built = any(outcome.built for outcome in mixtures.values())
    return dict.fromkeys(planned, Outcome(Mixtures(mixtures), _causes(mixtures), built, error=_error(mixtures)))


def _error(mixtures: Outcomes[MixedVersion]) -> PipelineError | None:
    errors = {member_name(name): one.error for name, one in mixtures.items() if one.error}
    if not errors:
        return None
    kind = BadData if all(isinstance(error, BadData) for error in errors.values()) else PipelineError
    return kind("\n".join(by_language(errors)))


def _causes(mixtures: Outcomes[MixedVersion]) -> Causes:
    return tuple(
        MixtureChange(name, str(outcome.error or describe(outcome.causes)))
        for name, outcome in mixtures.items()
        if outcome.causes or outcome.error
    )


def _plan(
    run: Run, name: str, sources: Sources, documents: Outcomes[Documents], held_out: frozenset[str]
) -> Outcome[MixedVersion]:
    published, folder = run.published, member_name(name)
    member, versions = published.snapshot.members.get(folder), published.versions(folder)
    if member and (owner := other_config(member.config, run.config, published.root)):
        raise PipelineError(f"{versions.folder} was published by {owner}. Give this mixture another name.")
    versions.current()  # Refuses a `current` that is someone else's.
    own = {language: documents[language] for language in languages_of(run, name, sources)}
    if failed := [language for language, outcome in own.items() if outcome.error]:
        raise PipelineError(
            f"This mixture stays as it is, since it draws on {first_few(failed)}, which failed: {own[failed[0]].error}"
        )
    if behind := [language for language, outcome in own.items() if outcome.causes and language not in run.languages]:
        run.journal.note(f"The mixture {name} is left as it is until {first_few(behind)} is tokenized too.")
        return Outcome()
    if not own:
        raise PipelineError(
            f"The sources of this mixture have no files in any of the `languages`. Check `mixtures.{name}.components`."
        )
    if any(outcome.value is None for outcome in own.values()):
        return Outcome(None, _changes(run, name, own) if member else (Reason.FIRST_BUILD,))
    known = {language: outcome.known for language, outcome in own.items()}
    key = mixture_key(run, name, sources, known, held_out)
    version = MixedVersion(
        name, key, sources, known, held_out, None if run.force else versions.whole_manifest(version_name(key))
    )
    if run.force:
        return Outcome(version, (Reason.FORCED,))
    if member and member.version == version_name(key):
        is_linked = versions.current() == member.version
        return Outcome(
            version, (Reason.DAMAGED,) if not version.manifest else () if is_linked else (Reason.LINK_BEHIND,)
        )
    causes = _changes(run, name, own) if member else (Reason.FIRST_BUILD,)
    return Outcome(version, causes + ((Reason.UNPUBLISHED,) if version.manifest else ()))


def _changes(run: Run, name: str, documents: Outcomes[Documents]) -> Causes:
    folder = member_name(name)
    member, manifest = run.published.snapshot.members[folder], run.published.manifest(folder)
    old = manifest.settings[MIXED_SHARDS]["mixtures"].get(name) if manifest else None
    changes: Causes = tuple(setting_changes(old, run.settings[MIXED_SHARDS]["mixtures"][name], f"mixtures.{name}"))
    changes += run.setting_changes(folder, PACKED_SHARDS)
    values = {language: outcome.value for language, outcome in documents.items()}
    if any(found is None or found.encoder.identity != member.vocabulary for found in values.values()):
        return (*changes, Reason.TOKENIZER_CHANGED if all(values.values()) else Reason.TOKENIZER_MAY_CHANGE)
    moved = [
        n for n, found in values.items() if found and found.raw.key != getattr(member.inputs.get(n), "raw_key", "")
    ]
    changes += (FileChange(f"the files of {first_few(moved)}", "changed"),) if moved else ()
    return changes or (Reason.MIXTURE_INPUTS_CHANGED,)


def _build(run: Run, planned: Outcome[MixedVersion]) -> Outcome[MixedVersion]:
    from tokenize_pipeline.steps.mixed_shards.driver import build_mixture

    started = time.monotonic()
    manifest = build_mixture(run, planned.known)
    speed = manifest.counts.bytes / (time.monotonic() - started)
    return Outcome(dataclasses.replace(planned.known, manifest=manifest), planned.causes, True, speed)


def _member(run: Run, version: MixedVersion) -> Member:
    assert version.manifest
    raws = {language: documents.raw for language, documents in version.documents.items()}
    sources = {component.source for component in run.config.mixtures[version.name].components}
    labels = run.config.source_names
    files = {file.slot: file for raw in raws.values() for file in raw.files if labels[file.source] in sources}
    return dataclasses.replace(
        Member.of(version.manifest),
        config=config_name(run.config, run.published.root),
        sources=describe_sources(run.config, list(files.values())),
        searched_for=union_key(version.held_out),
        inputs={name: LanguageInput(raw.key, raw.bytes, name in run.listing.trials) for name, raw in raws.items()},
    )
