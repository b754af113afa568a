"""The step holds no copy of the text, so its plan is all the work that there is."""

import dataclasses
import functools
from collections import Counter
from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS
from tokenize_pipeline.publishing.guards import why_refused
from tokenize_pipeline.publishing.manifest import SOURCES, SourceDigests
from tokenize_pipeline.publishing.snapshots import member_name
from tokenize_pipeline.steps.causes import Causes, Reason, file_changes
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, for_each
from tokenize_pipeline.steps.raw_corpus.digests import digest_files, with_digests
from tokenize_pipeline.steps.raw_corpus.held_out import ensure_held_out, held_out_files
from tokenize_pipeline.steps.raw_corpus.search import Against, Search, files_against
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.settings import selection_settings
from tokenize_pipeline.steps.source_fields import conditions_on
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.manifests import read_manifest


@dataclass(frozen=True)
class RawCorpus:
    language: str
    key: str
    files: list[SourceFile]
    names: list[str]  # As the output records the files.
    held_out: dict[str, str]  # For every language of the config that holds text out: the key of those texts' hashes.
    changes: Causes = ()  # Since the published version.
    search: Search | None = None  # With `decontaminate`.

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        return {name: file.digest for name, file in zip(self.names, self.files, strict=True)}

    @functools.cached_property
    def bytes(self) -> int:
        return sum(file.entry.size for file in self.files)


def plan(run: Run, languages: list[str]) -> Outcomes[RawCorpus]:
    """Also for the other languages that a sample is to be drawn from."""
    config, listing, request = run.config, run.listing, run.request
    wanted = set(languages)
    for decision in run.decisions.values() if config.tokenizer.needs_sample else ():
        if decision.is_new or request.wants_sample or SAMPLED_CORPUS in request.force:
            wanted.update(decision.languages)
    refusals = {
        name: why_refused(name, config, listing, run.published, run.roster, request.allow_shrink) for name in wanted
    }
    holding = held_out_files(listing, config.splits)
    evaluation = files_against(config, listing)
    needed = [listing.files[name] for name in wanted if not refusals[name]]
    digests = digest_files(
        run, {file.slot: file for files in [*needed, *holding.values(), evaluation] for file in files}
    )
    against = config.decontaminate and Against(config.decontaminate, config.splits, with_digests(evaluation, digests))
    held_out = ensure_held_out(run, holding, digests)
    held_out_keys = {language: key for language, key in held_out.items() if isinstance(key, str)}

    tried = functools.cache(lambda source: attempt(_try_filters, run, source))

    def describe(language: str) -> Outcome[RawCorpus]:
        if refusal := refusals[language]:
            raise PipelineError(refusal)
        files = with_digests(listing.files[language], digests)
        if isinstance(error := held_out.get(language), PipelineError):
            raise error
        for source in _newly_filtered(run, language, files):
            if error := tried(source):
                raise error
        names = _file_names(files)
        raw = RawCorpus(language, raw_key(config, language, files, names), files, names, held_out_keys)
        search = Search(against.search_key(raw.key), against, language, files) if against else None
        raw = dataclasses.replace(raw, changes=_changes(run, raw), search=search)
        # It is only a listing, but when it is asked for alone, Dagster learns of changed files from it.
        alone = (raw.changes or (Reason.ASKED_FOR,)) if request.steps == (RAW_CORPUS,) else ()
        return Outcome(raw, (Reason.FORCED,) if run.force else alone)

    return for_each(sorted(wanted), describe)


def build(run: Run, planned: Outcomes[RawCorpus]) -> Outcomes[RawCorpus]:
    held_out = next(iter(planned.values())).known.held_out
    run.project.declare("held_out", dict.fromkeys(planned, "") | held_out)
    return {
        language: Outcome(found.value, causes, built=bool(causes))
        for language, found in planned.items()
        for causes in [found.causes or found.known.changes]
    }


def raw_key(config: Config, language: str, files: list[SourceFile], names: list[str]) -> str:
    described = [
        (name, file.digest, file.split, file.options.key, None if file.language else language)
        for name, file in zip(names, files, strict=True)
    ]
    return make_key(RAW_CORPUS, files=described, on_bad_record=config.on_bad_record)


def _newly_filtered(run: Run, language: str, files: list[SourceFile]) -> list[int]:
    """The sources whose `where` or `keep_fields` what is published was not built with."""
    manifest, settings = run.published.manifest(language), selection_settings(run.config)
    before = manifest.settings[PACKED_SHARDS] if manifest else {}
    new = {name.partition(".")[0] for name, value in settings.items() if value not in before.values()}
    for name, mixture in run.config.mixtures.items():
        manifest = run.published.manifest(member_name(name))
        old = manifest.settings[MIXED_SHARDS]["mixtures"][name]["components"] if manifest else []
        known = {(one["source"], one["where"]) for one in old}
        changed = (one for one in mixture.components if one.where and (one.source, one.where) not in known)
        new |= {f"sources[{run.config.source_names.index(one.source)}]" for one in changed}
    return sorted({file.source for file in files if f"sources[{file.source}]" in new}) if new else []


def _try_filters(run: Run, source: int) -> None:
    from tokenize_pipeline.steps.raw_corpus.filters import try_filters

    try_filters(run, source, conditions_on(run.config, source))


def _file_names(files: list[SourceFile]) -> list[str]:
    """Only a name that two sources share says which source it is in."""
    uses = Counter(file.name for file in files)
    return [file.name if uses[file.name] == 1 else f"sources[{file.source}]/{file.name}" for file in files]


def _changes(run: Run, raw: RawCorpus) -> Causes:
    manifest = run.published.manifest(raw.language)
    if manifest is None:
        return () if raw.language in run.published.snapshot.languages else (Reason.FIRST_BUILD,)
    if run.published.snapshot.languages[raw.language].raw_key == raw.key:
        return ()
    listed = read_manifest(SourceDigests, run.published.folder(raw.language) / SOURCES)
    files = file_changes(listed.files, raw.digests) if listed else ()
    return (*files, *run.setting_changes(raw.language, RAW_CORPUS)) or (Reason.FILES_CHANGED,)
