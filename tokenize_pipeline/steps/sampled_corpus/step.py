"""A sample is drawn only when a tokenizer is to be trained, or when it is asked for."""

import dataclasses
from dataclasses import dataclass

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import SAMPLED_CORPUS
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import Reason
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, for_each
from tokenize_pipeline.steps.raw_corpus.held_out import ensure_union, union_key
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.settings import split_rule
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, write_manifest
from tokenize_pipeline.store.sink import FileFacts
from tokenize_pipeline.store.tokenizer_folders import SampleFacts


@dataclass(frozen=True)
class SampleManifest(SampleFacts):
    key: str
    file: FileFacts


@dataclass(frozen=True)
class Sample:
    key: str  # Empty if the data has changed since a kept tokenizer's sample was drawn.
    facts: SampleFacts | None  # None until it is drawn.
    raw: list[RawCorpus]  # Of all the languages that share it. Empty for a kept tokenizer's.
    file: Location | None


def plan(run: Run, languages: list[str], raw: Outcomes[RawCorpus]) -> Outcomes[Sample]:
    groups = for_each(set(map(run.group_of, languages)), lambda group: _plan_group(run, group, raw))
    return {language: groups[run.group_of(language)] for language in languages}


def build(run: Run, planned: Outcomes[Sample], _: Outcomes[RawCorpus]) -> Outcomes[Sample]:
    groups = {run.group_of(language): outcome for language, outcome in planned.items()}
    run.project.declare("samples", {group: outcome.known.key for group, outcome in groups.items()})
    built = for_each(groups, lambda group: _draw(run, groups[group]) if groups[group].causes else groups[group])
    return {language: built[run.group_of(language)] for language in planned}


def sample_key(run: Run, raw: list[RawCorpus]) -> str:
    held_out = {"held_out": key} if (key := union_key(raw[0].held_out.values())) else {}
    keys = {corpus.language: corpus.key for corpus in raw}
    words = {"splits_at_underscores": True} if _splits_at_underscores(run) else {}
    settings = run.settings[SAMPLED_CORPUS]
    return make_key(SAMPLED_CORPUS, raw=keys, settings=settings, **held_out, **words, **split_rule(run.config))


def _splits_at_underscores(run: Run) -> bool:
    """Every split pattern does. A tokenizer that is extended may have none."""
    return not run.config.tokenizer.load and run.config.tokenizer.training.split != "whitespace"


def _plan_group(run: Run, group: str, raw: Outcomes[RawCorpus]) -> Outcome[Sample]:
    decision = run.decisions[group]
    if not (decision.is_new or run.request.wants_sample or run.force):
        kept = decision.kept
        keys = {name: raw[name].known.key for name in decision.languages if name in raw and raw[name].value}
        is_present = kept and keys.items() <= kept.raw_keys.items() and set(kept.raw_keys) <= set(decision.languages)
        key = kept.sample_key if kept and is_present else None
        return Outcome(Sample(key or "", kept.sample if kept else None, [], None))
    if unknown := sorted(set(run.config.sample.weights or ()) - set(decision.languages)):
        known = first_few(decision.languages, 30)
        raise PipelineError(
            f"`sample.weights` names {first_few(unknown)}, but the languages are {known}. "
            "Correct the name, or remove its weight."
        )
    for language in decision.languages:  # A shared sample depends on every language, so a bad one blocks it.
        if error := raw[language].error:
            raise error
    members = [raw[language].known for language in decision.languages]
    key = sample_key(run, members)
    manifest, file = read_manifest(SampleManifest, run.project.manifest("samples", key)), run.project.sample_file(key)
    if manifest and not run.force and file.exists() and file.checksum() == manifest.file.xxh3_128:
        return Outcome(Sample(key, SampleFacts(manifest.languages), members, file))
    causes = (Reason.FORCED,) if run.force else decision.causes if decision.is_new else (Reason.ASKED_FOR,)
    return Outcome(Sample(key, None, members, file), causes)


def _draw(run: Run, planned: Outcome[Sample]) -> Outcome[Sample]:
    from tokenize_pipeline.steps.sampled_corpus.driver import draw_sample

    sample = planned.known
    held_out = ensure_union(run, sample.raw[0].held_out.values())
    target = run.project.sample_file(sample.key)
    facts, file = draw_sample(run, sample.raw, held_out, _splits_at_underscores(run), target)
    write_manifest(run.project.manifest("samples", sample.key), SampleManifest(facts.languages, sample.key, file))
    return Outcome(dataclasses.replace(sample, facts=facts), planned.causes, built=True)
