"""Carrying out the decision: find the kept tokenizer, or else train or load one."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import TRAINED_TOKENIZER
from tokenize_pipeline.steps.causes import Reason
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, for_each
from tokenize_pipeline.steps.request import VocabularyChoice
from tokenize_pipeline.steps.run import SHARED, Decision, Run
from tokenize_pipeline.steps.sampled_corpus.step import Sample
from tokenize_pipeline.steps.trained_tokenizer.decision import own_members, refuse_change, refuse_second_vocabulary
from tokenize_pipeline.steps.trained_tokenizer.keys import folder_key, kept_places, origin_of
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, update_manifest, write_manifest
from tokenize_pipeline.store.tokenizer_folders import KeptTokenizer, TokenizerInfo, read_folder
from tokenize_pipeline.tokenizer.excerpts import may_be_excerpted


@dataclass(frozen=True)
class ReadyTokenizer:
    info: TokenizerInfo
    kept: KeptTokenizer
    folder: Location  # In the cache. In a plan it may still be the folder that it is to be made from.


def plan(run: Run, languages: list[str], samples: Outcomes[Sample] | None = None) -> Outcomes[ReadyTokenizer]:
    """Languages that share a tokenizer share one outcome."""
    groups = {run.group_of(language): samples[language].value if samples else None for language in languages}
    planned = for_each(groups, lambda group: _checked(run, group, _plan_group(run, group, groups[group])))
    return {language: planned[run.group_of(language)] for language in languages}


def build(
    run: Run, planned: Outcomes[ReadyTokenizer], samples: Outcomes[Sample] | None = None
) -> Outcomes[ReadyTokenizer]:
    def build_group(group: str) -> Outcome[ReadyTokenizer]:
        outcome = planned[first[group]]
        if outcome.causes:
            sample = samples[first[group]].value if samples else None
            if outcome.value:
                made = _save(run, group, outcome.value)
            else:
                made = _train(run, group, sample) if sample else _load(run, group)
            outcome = _checked(run, group, Outcome(made, outcome.causes, built=True))
        update_manifest(kept_places(run.project, run.decisions[group].ids_key)[0], outcome.known.kept)
        return outcome

    first = {run.group_of(language): language for language in planned}
    built = for_each(first, build_group)
    return {language: built[run.group_of(language)] for language in planned}


def _plan_group(run: Run, group: str, sample: Sample | None) -> Outcome[ReadyTokenizer]:
    decision = run.decisions[group]
    if decision.error:
        raise decision.error
    if decision.kept and (found := _find(run, decision, decision.kept)):
        return found
    if decision.kept and decision.kept.sample:
        raise PipelineError(
            "The tokenizer to keep is gone from both the cache and the output. Restore one of them, or train a new "
            "one with `run --retrain`."
        )
    if sample and sample.facts and run.request.vocabulary is not VocabularyChoice.RETRAIN:
        earlier = read_manifest(KeptTokenizer, _trained_place(run, decision, sample))
        if earlier and (found := _find(run, decision, _with_sample(run, decision, earlier, sample))):
            return found
    return Outcome(None, (Reason.NOT_CACHED,) if decision.kept else decision.causes)


def _checked(run: Run, group: str, outcome: Outcome[ReadyTokenizer]) -> Outcome[ReadyTokenizer]:
    """The guards that need the tokenizer itself."""
    decision, members, foreign = run.decisions[group], run.published.snapshot.members, run.roster.foreign
    if outcome.value is None:
        return outcome
    info, kept = outcome.value.info, outcome.value.kept
    own = own_members(run.published, run.roster, group, decision.languages)
    if decision.is_pinned and own and info.identity not in {members[language].vocabulary for language in own}:
        manifests = filter(None, map(run.published.manifest, own))
        if not any(manifest.tokenizer_origin.model == kept.model for manifest in manifests):
            raise refuse_change(decision.causes)
    if (
        group == SHARED
        and not own
        and any(run.published.snapshot.guarded[name].vocabulary != info.identity for name in foreign)
    ):
        raise refuse_second_vocabulary(run.published, run.roster)
    return outcome


def _find(run: Run, decision: Decision, kept: KeptTokenizer) -> Outcome[ReadyTokenizer] | None:
    """The kept tokenizer in the form that the settings ask for. None if its files are gone."""
    cache, wanted = run.project.tokenizers, folder_key(kept.content, run.config)
    is_dressed = kept.settings_key == decision.settings_key
    if is_dressed and (info := read_folder(cache / wanted)):
        return Outcome(ReadyTokenizer(info, dataclasses.replace(kept, folder=wanted), cache / wanted))
    for folder in _places(run, decision, [wanted, kept.folder]):
        if (source := read_folder(folder)) and source.content == kept.content:
            from tokenize_pipeline.steps.trained_tokenizer.making import remake

            _, info = remake(folder, source, run.config, run.group_of(decision.languages[0]), redress=not is_dressed)
            first = None if info.content == kept.model else kept.model
            kept = dataclasses.replace(
                kept, settings_key=decision.settings_key, content=info.content, folder=info.key, first_content=first
            )
            if cached := read_folder(cache / info.key):
                return Outcome(ReadyTokenizer(cached, kept, cache / info.key))
            changes = run.setting_changes(decision.languages[0], TRAINED_TOKENIZER) or (Reason.OUTDATED,)
            return Outcome(
                ReadyTokenizer(info, kept, folder), (Reason.RECOVERED,) if info.key == source.key else changes
            )
    return None


def _places(run: Run, decision: Decision, keys: list[str]) -> Iterator[Location]:
    yield from (store / key for store in (run.project.tokenizers, run.published.tokenizers) for key in keys)
    own = own_members(run.published, run.roster, run.group_of(decision.languages[0]), decision.languages)
    yield from (run.published.folder(name) / "tokenizer" for name in own)


def _save(run: Run, group: str, planned: ReadyTokenizer) -> ReadyTokenizer:
    from tokenize_pipeline.steps.trained_tokenizer.making import remake, save

    if (source := read_folder(planned.folder)) is None:
        raise PipelineError(f"{planned.folder} was changed during the run. Run again.")
    vocabulary, info = remake(planned.folder, source, run.config, group, redress=source.content != planned.info.content)
    info = save(vocabulary, info, run.config, run.project.tokenizers)
    return ReadyTokenizer(info, planned.kept, run.project.tokenizers / info.key)


def _load(run: Run, group: str) -> ReadyTokenizer:
    from tokenize_pipeline.steps.trained_tokenizer.making import load

    origin = origin_of(run.config, group)
    assert origin
    return _made(run, run.decisions[group], *load(origin, run.config, run.project.tokenizers))


def _train(run: Run, group: str, sample: Sample) -> ReadyTokenizer:
    from tokenize_pipeline.steps.trained_tokenizer.making import run_training, train

    decision = run.decisions[group]
    info, notes = run_training(train, run, group, sample)
    run.journal.tokenizers_trained += 1
    made = _made(run, decision, info, notes)
    kept = write_manifest(_trained_place(run, decision, sample), _with_sample(run, decision, made.kept, sample))
    return dataclasses.replace(made, kept=kept)


def _made(run: Run, decision: Decision, info: TokenizerInfo, notes: list[str]) -> ReadyTokenizer:
    for text in notes:
        run.journal.note(text)
    asked = run.request.id if run.request.vocabulary is VocabularyChoice.RETRAIN else None
    kept = KeptTokenizer(decision.settings_key, info.content, info.key, request_id=asked, replaces=decision.replaces)
    return ReadyTokenizer(info, kept, run.project.tokenizers / info.key)


def _with_sample(run: Run, decision: Decision, kept: KeptTokenizer, sample: Sample) -> KeptTokenizer:
    return dataclasses.replace(
        kept,
        sample_key=sample.key,
        sample=sample.facts,
        raw_keys={raw.language: raw.key for raw in sample.raw},
        is_trial=not run.listing.trials.isdisjoint(decision.languages),
        corpus_bytes=sum(raw.bytes for raw in sample.raw),
        replaces=decision.replaces,
    )


def _trained_place(run: Run, decision: Decision, sample: Sample) -> Location:
    """What these settings gave on this sample's content, whatever files it was drawn from."""
    assert sample.facts
    allows_excerpts = run.config.tokenizer.training.model != "unigram" and run.config.sample.has_default_size
    method = {"excerpts": 1} if allows_excerpts and may_be_excerpted(sample.facts.bytes) else {}
    key = make_key(TRAINED_TOKENIZER, settings=decision.ids_key, sample=sample.facts.content, **method)
    return run.project.manifest("trained", key)
