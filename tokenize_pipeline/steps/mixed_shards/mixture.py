"""One mixture as it is planned or built: what it draws on, and its key."""

from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.mixtures import Mixture, chain_to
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
class Sources:
    """What the mixtures need to know of the listing."""

    languages: dict[str, set[str]]  # By source.
    held_out: set[str]  # The sources that have no training file. Each mixture has them, since no component could.

    @classmethod
    def of(cls, config: Config, listing: Listing) -> "Sources":
        names = config.source_names
        found = cls({name: set() for name in names}, set(names))
        for language, files in listing.files.items():
            for number, split in {(file.source, file.split) for file in files}:
                found.languages[names[number]].add(language)
                if split in (None, TRAIN):
                    found.held_out.discard(names[number])
        return found

    @property
    def held_out_languages(self) -> set[str]:
        return {language for source in self.held_out for language in self.languages[source]}

    def strata_of(self, mixture: Mixture) -> list[list[str]]:
        """The languages of each component."""
        return [sorted(set(one.languages or self.languages[one.source])) for one in mixture.components]


@dataclass(frozen=True)
class MixedVersion:
    name: str
    key: str
    sources: Sources
    documents: dict[str, Documents]  # Of each language that it, or a mixture before it, draws on.
    held_out: frozenset[str]
    manifest: VersionManifest | None  # None until it is built.


def languages_of(run: Run, name: str, sources: Sources) -> list[str]:
    mixtures = [run.config.mixtures[other] for other in chain_to(run.config.mixtures, name)]
    found = {language for one in mixtures for strata in sources.strata_of(one) for language in strata}
    found |= sources.held_out_languages
    # One that it was published with and that has since vanished must stop it, by that language's guard.
    member = run.published.snapshot.members.get(member_name(name))
    vanished = {language for language in run.roster.expected if not run.listing.files.get(language)}
    return sorted(found | vanished.intersection(member.inputs if member else ()))


def check_languages(config: Config, expected: list[str]) -> None:
    if config.mixtures and MIXTURES in expected:
        raise PipelineError(
            f"A language cannot be called {MIXTURES}, because the mixtures are published in a folder of that name. "
            "Rename the language."
        )
    for name, mixture in config.mixtures.items():
        for label, component in zip(mixture.labels, mixture.components, strict=True):
            if unknown := sorted(set(component.languages or ()) - set(expected)):
                raise PipelineError(
                    f"`mixtures.{name}`: {label} names the language {unknown[0]}, "
                    f"but the languages are {', '.join(expected)}."
                )


def mixture_key(run: Run, name: str, listed: Sources, documents: dict[str, Documents], held_out: frozenset[str]) -> str:
    """Only the files of its own sources count, so that a change to another source leaves it as it is."""
    config, chain = run.config, chain_to(run.config.mixtures, name)
    sources = {component.source for other in chain for component in config.mixtures[other].components}
    sources |= listed.held_out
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
