"""One mixture as it is planned or built: what it draws on, and its key."""

from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.mixtures import Mixture, predecessors
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import MIXED_SHARDS, MIXTURES, RAW_CORPUS, TOKENIZED_DOCUMENTS, TRAIN
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.publishing.snapshots import member_name
from tokenize_pipeline.steps.packed_shards.version import layout_key, used_documents
from tokenize_pipeline.steps.raw_corpus.held_out import union_key
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.store.keys import STAGE_VERSIONS, make_key


@dataclass(frozen=True)
class MixedVersion:
    name: str
    key: str
    documents: dict[str, Documents]  # Of each language that it, or a mixture before it, draws on.
    held_out: frozenset[str]
    manifest: VersionManifest | None  # None until it is built.


def strata_of(config: Config, listing: Listing, mixture: Mixture) -> list[list[str]]:
    """The languages of each component."""
    by_source: dict[str, set[str]] = {name: set() for name in config.source_names}
    names = config.source_names
    for language, files in listing.files.items():
        for number in {file.source for file in files}:
            by_source[names[number]].add(language)
    return [sorted(set(one.languages or by_source[one.source])) for one in mixture.components]


def eval_sources(config: Config, listing: Listing) -> set[str]:
    """Those that are all held out. Each mixture has them, since no component could."""
    trained = {file.source for files in listing.files.values() for file in files if file.split in (None, TRAIN)}
    return {name for number, name in enumerate(config.source_names) if number not in trained}


def eval_languages(config: Config, listing: Listing) -> set[str]:
    evals, names = eval_sources(config, listing), config.source_names
    return {language for language, files in listing.files.items() if any(names[f.source] in evals for f in files)}


def languages_of(run: Run, name: str) -> list[str]:
    config = run.config
    mixtures = [config.mixtures[other] for other in [*predecessors(config.mixtures, name), name]]
    found = {language for one in mixtures for strata in strata_of(config, run.listing, one) for language in strata}
    found |= eval_languages(config, run.listing)
    # One that it was published with and that has since vanished must stop it, by that language's guard.
    member = run.published.snapshot.members.get(member_name(name))
    vanished = {language for language in run.roster.expected if not run.listing.files.get(language)}
    return sorted(found | vanished.intersection(member.inputs if member else ()))


def check_languages(config: Config, expected: list[str]) -> None:
    if config.mixtures and MIXTURES in expected:
        raise PipelineError(
            f"A language cannot be called {MIXTURES} beside `mixtures`, whose folder that is. Rename it."
        )
    for name, mixture in config.mixtures.items():
        for label, component in zip(mixture.labels, mixture.components, strict=True):
            if unknown := sorted(set(component.languages or ()) - set(expected)):
                raise PipelineError(
                    f"`mixtures.{name}`: {label} names the language {unknown[0]}, "
                    f"but the languages are {', '.join(expected)}."
                )


def mixture_key(run: Run, name: str, documents: dict[str, Documents], held_out: frozenset[str]) -> str:
    """Only the files of its own sources count, so that a change to another source leaves it as it is."""
    config, chain = run.config, [*predecessors(run.config.mixtures, name), name]
    sources = {component.source for other in chain for component in config.mixtures[other].components}
    sources |= eval_sources(config, run.listing)
    labels, files = config.source_names, {}
    named, searches = zip(labels, config.sources, strict=True), [found.raw.search for found in documents.values()]
    for language, found in documents.items():
        raw = used_documents(run, found).raw
        files[language] = [
            (labels[file.source], name, file.digest, file.split, file.options.key)
            for name, file in zip(raw.names, raw.files, strict=True)
            if labels[file.source] in sources
        ]
    return make_key(
        MIXED_SHARDS,
        layout=layout_key(run, next(iter(documents.values()))),
        mixtures=[run.settings[MIXED_SHARDS]["mixtures"][other] for other in chain],
        files=files,
        filters={label: (one.where, one.keep_fields) for label, one in named if label in sources},
        # Which runs of words are common depends on all of a language's text.
        searches=[(search.key, search.against.settings.action) for search in searches if search],
        held_out=union_key(held_out),
        stages=[STAGE_VERSIONS[stage] for stage in (RAW_CORPUS, "part", TOKENIZED_DOCUMENTS)],
    )
