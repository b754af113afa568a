"""Whether a run keeps the vocabulary. It follows from the request and the settings, and needs only a listing."""

import dataclasses
from dataclasses import dataclass

from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.publishing.guards import Roster, input_bytes
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.publishing.snapshots import DataSet, member_name
from tokenize_pipeline.quantities import first_few, human_bytes
from tokenize_pipeline.steps.causes import Causes, Reason, describe, setting_changes
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.request import Request, VocabularyChoice
from tokenize_pipeline.steps.run import SHARED, Decision
from tokenize_pipeline.steps.settings import Settings
from tokenize_pipeline.steps.trained_tokenizer.keys import kept_places, origin_of, tokenizer_keys
from tokenize_pipeline.store.manifests import read_manifest
from tokenize_pipeline.store.tokenizer_folders import KeptTokenizer

_OUTGROWN_FACTOR = 10


@dataclass(frozen=True)
class Situation:
    project: Project
    settings: Settings
    listing: Listing
    published: DataSet
    roster: Roster


def decide(request: Request, situation: Situation, group: str, languages: list[str]) -> Decision:
    found = attempt(_decide, request, situation, group, languages)
    return Decision(languages, error=found) if isinstance(found, PipelineError) else found


def own_members(published: DataSet, roster: Roster, group: str, languages: list[str]) -> list[str]:
    """The published languages and mixtures that have a group's tokenizer."""
    snapshot = published.snapshot
    mixtures = [
        member_name(name) for name, member in snapshot.mixtures.items() if member.inputs.keys() - roster.foreign
    ]
    own = [name for name in languages if name in snapshot.languages and name not in roster.foreign]
    return own + (mixtures if group == SHARED else [])


def refuse_change(causes: Causes) -> PipelineError:
    return PipelineError(
        f"The ids would change ({describe(causes)}), but `freeze: true` or `--keep-tokenizer` keeps the vocabulary. "
        "Undo the change, or run once without that to move all languages to a new vocabulary."
    )


def refuse_second_vocabulary(published: DataSet, roster: Roster) -> PipelineError:
    language, config = next(iter(roster.foreign.items()))
    return PipelineError(
        f"{published.root} holds {language} in another vocabulary, published by {config}. Give this config its own "
        "`output.path`, or load that tokenizer."
    )


def _decide(request: Request, situation: Situation, group: str, languages: list[str]) -> Decision:
    config, choice, roster = situation.project.config, request.vocabulary, situation.roster
    fingerprint = origin.fingerprint() if (origin := origin_of(config, group)) else None
    keys = tokenizer_keys(situation.settings, fingerprint, group)
    manifests = _one_of_each_tokenizer(situation.published, own_members(situation.published, roster, group, languages))
    matching = [
        manifest
        for manifest in manifests
        if manifest.tokenizer_origin.settings_key == keys.settings
        or (config.tokenizer.needs_sample and _ids_key(manifest, fingerprint, group) == keys.ids)
    ]
    is_pinned = choice is VocabularyChoice.KEEP or config.tokenizer.is_frozen
    places = [
        place for key in dict.fromkeys([keys.ids, keys.settings]) for place in kept_places(situation.project, key)
    ]
    pointers = [pointer for place in places if (pointer := read_manifest(KeptTokenizer, place))]
    kept, notes = _find_kept(pointers, [manifest.tokenizer_origin for manifest in matching], is_pinned)
    is_trial = not situation.listing.trials.isdisjoint(languages)
    if kept and kept.sample and kept.corpus_bytes is None:  # It is from before these were recorded.
        had_limit = any(manifest.has_max_files for manifest in matching)
        was_trial = had_limit and (is_trial or not any(source.max_files for source in config.sources))
        kept = dataclasses.replace(kept, is_trial=was_trial, corpus_bytes=_size(situation.listing, languages))
    causes = _why_new(situation.settings, manifests, config.tokenizer.needs_sample)
    decision = Decision(languages, keys.settings, keys.ids, kept, causes, is_pinned, notes=notes)

    if choice is VocabularyChoice.RETRAIN and (kept is None or kept.request_id != request.id):
        decision = dataclasses.replace(decision, kept=None, causes=(Reason.ASKED_FOR,))
    elif kept and kept.is_trial and not is_trial:
        if choice is VocabularyChoice.KEEP:
            raise PipelineError(
                "The tokenizer was trained under `max_files`, so it is not kept for the whole corpus. "
                "Run without `--keep-tokenizer`."
            )
        decision = dataclasses.replace(decision, kept=None, causes=(Reason.TRIAL_TOKENIZER,), is_pinned=False)
    elif kept:
        return _keep(decision, kept, choice, situation)
    decision = dataclasses.replace(decision, replaces=matching[0].tokenizer_origin.model if matching else None)
    if not config.tokenizer.needs_sample:  # Only once it is loaded does it show whether any id changes.
        return decision
    if decision.is_pinned and manifests:
        raise refuse_change(causes)
    if group == SHARED and roster.foreign and not manifests:
        raise refuse_second_vocabulary(situation.published, roster)

    from tokenize_pipeline.steps.trained_tokenizer.making import check_training

    files = [file for language in languages for file in situation.listing.files.get(language, ())]
    check_training(config, origin, files, packs=request.publishes)
    warning = (
        f"The tokenizer is trained anew ({describe(decision.causes)}). If the vocabulary changes, all its text is "
        "tokenized again, and earlier ids no longer apply."
    )
    return dataclasses.replace(decision, notes=(warning,) if manifests else ())


def _ids_key(manifest: VersionManifest, fingerprint: object, group: str) -> str | None:
    """None if it extends another tokenizer than the one with this fingerprint."""
    keys = tokenizer_keys(manifest.settings, fingerprint, group)
    was_loaded = manifest.settings[TRAINED_TOKENIZER]["tokenizer"]["load"]
    return None if was_loaded and keys.settings != manifest.tokenizer_origin.settings_key else keys.ids


def _one_of_each_tokenizer(published: DataSet, languages: list[str]) -> list[VersionManifest]:
    found: dict[str, VersionManifest] = {}
    for language in languages:
        member = published.snapshot.members.get(language)
        if member and member.tokenizer not in found and (manifest := published.manifest(language)):
            found[member.tokenizer] = manifest
    return list(found.values())


def _find_kept(
    pointers: list[KeptTokenizer], published: list[KeptTokenizer], is_pinned: bool
) -> tuple[KeptTokenizer | None, tuple[str, ...]]:
    """What is published wins over a pointer, which may be behind, unless the pointer was made to replace it."""
    if not published:
        return next(iter(pointers), None), ()
    models = {origin.model for origin in published}
    pending = next((one for one in pointers if one.replaces in models and one.model not in models), None)
    if pending and not is_pinned:
        return pending, ()
    kept = next(one for one in [*pointers, *published] if one.model in models)
    given_up = ("The published vocabulary is kept, and the retrained one that was waiting is given up.",)
    return dataclasses.replace(kept, replaces=None), given_up if pending else ()


def _why_new(settings: Settings, manifests: list[VersionManifest], needs_sample: bool) -> Causes:
    if not manifests:
        return (Reason.FIRST_BUILD,)
    old = manifests[0].settings
    changes = [*setting_changes(old[TRAINED_TOKENIZER], settings[TRAINED_TOKENIZER])]
    if needs_sample:
        changes += setting_changes(old[SAMPLED_CORPUS]["sample"], settings[SAMPLED_CORPUS]["sample"], "sample")
    return tuple(changes) or (Reason.TOKENIZER_FILES_CHANGED,)


def _keep(decision: Decision, kept: KeptTokenizer, choice: VocabularyChoice, situation: Situation) -> Decision:
    """Keep it, unless the corpus has outgrown it and a person is there to choose."""
    if kept.sample is None:
        return decision
    config, listing = situation.project.config, situation.listing
    seen = {*kept.sample.languages, *kept.accepted_languages}
    unseen = [language for language in decision.languages if listing.files.get(language) and language not in seen]
    size, before = _size(listing, decision.languages), kept.corpus_bytes or 0
    # Rounding leaves a full sample a few bytes short of its cap.
    was_under_cap = kept.sample.bytes < 0.99 * (config.sample.max_bytes or float("inf"))
    if unseen:
        problem = f"The tokenizer was trained without {first_few(unseen)}"
    elif was_under_cap and size >= _OUTGROWN_FACTOR * before:
        problem = (
            f"The corpus has grown from {human_bytes(before)} to {human_bytes(size)} since the tokenizer was chosen"
        )
    else:
        return decision
    if choice is VocabularyChoice.KEEP:
        accepted = sorted({*kept.accepted_languages, *unseen})
        return dataclasses.replace(
            decision, kept=dataclasses.replace(kept, corpus_bytes=size, accepted_languages=accepted)
        )
    if choice is VocabularyChoice.ASK and not decision.is_pinned:
        raise PipelineError(
            f"{problem}, so it may suit the text badly. Run with `--retrain` to give all languages a new vocabulary, "
            "or with `--keep-tokenizer` to keep this one. Your answer is remembered."
        )
    note = f"{problem}. The vocabulary is kept; `run --retrain` trains a new one."
    return dataclasses.replace(decision, notes=(*decision.notes, note))


def _size(listing: Listing, languages: list[str]) -> int:
    return sum(input_bytes(listing, language) for language in languages)
