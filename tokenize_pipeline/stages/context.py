"""What a stage is given, and what it returns."""

import functools
from dataclasses import dataclass, field
from typing import Any

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import Listing, discover
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import ASSETS, SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.stages.languages import remember_languages
from tokenize_pipeline.stages.project import Project
from tokenize_pipeline.store.manifests import Manifest

SHARED = ""  # The name of the group of languages that share a tokenizer.


@dataclass
class Outcome:
    """An asset for one language: its key and figures, or why there is none."""

    key: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    built: bool = False
    reason: str = ""
    error: str | None = None
    bytes_per_second: float | None = None


Outcomes = dict[str, Outcome]


def failure(error: PipelineError) -> Outcome:
    # A failed check brings the figures that failed it.
    return Outcome(facts=getattr(error, "facts", {}), error=str(error))


def describe_errors(errors: dict[str, str]) -> str:
    """Each message once, after the languages that it stopped."""
    users: dict[str, list[str]] = {}
    for language, message in errors.items():
        users.setdefault(message, []).append(language)
    return "\n".join(f"{first_few(languages)}: {message}" for message, languages in users.items())


@dataclass(frozen=True)
class Request:
    languages: tuple[str, ...] | None = None
    assets: tuple[str, ...] = ASSETS
    force: tuple[str, ...] = ()
    keep_tokenizer: bool = False


def assets_of(config: Config) -> tuple[str, ...]:
    return tuple(name for name in ASSETS if name != SAMPLED_CORPUS or not config.tokenizer.load)


class Context:
    """The state of one run, shared by its stages."""

    def __init__(self, config: Config, request: Request, progress: Progress | None = None) -> None:
        self.config, self.request, self.progress = config, request, progress or Progress()
        self.project = Project(config)
        self.force = set(request.force)
        self.notes: list[str] = []
        self.work = {"files_tokenized": 0, "tokenizers_trained": 0, "languages_packed": 0}
        self.raw: Outcomes = {}
        self.files: dict[str, list[SourceFile]] = {}
        self.tokenized_files: set[str] = set()
        self.published: dict[str, Manifest | None] = {}  # By language, as the run first found it.
        self.changes: dict[str, dict[str, list[str]]] = {}  # By language and asset.
        self.failed_samples: dict[str, PipelineError] = {}  # By key, so that the next stage does not try again.

    @functools.cached_property
    def listing(self) -> Listing:
        listing = discover(self.config)
        remember_languages(self.config, listing.languages)
        for text in listing.notes:
            self.note(text)
        return listing

    @functools.cached_property
    def workers(self) -> Workers:
        one_of_each_source = {file.source: file.location for files in self.listing.files.values() for file in files[:1]}
        storage = [self.project.cache, self.project.output, *one_of_each_source.values()]
        return Workers(self.config.compute, storage, self.progress.note)

    @functools.cached_property
    def languages(self) -> list[str]:
        known = self.listing.languages
        if unknown := sorted(set(self.request.languages or ()) - set(known)):
            raise PipelineError(f"There is no language {first_few(unknown)}. The languages are {first_few(known, 30)}.")
        return sorted(set(self.request.languages or known))

    @property
    def groups(self) -> dict[str, list[str]]:
        """For each tokenizer that the run needs, all the languages that it serves."""
        if self.config.tokenizer.per_language:
            return {language: [language] for language in self.languages}
        return {SHARED: self.listing.languages}

    def group_of(self, language: str) -> str:
        return language if self.config.tokenizer.per_language else SHARED

    @property
    def retrains(self) -> bool:
        """Whether new data may change the vocabulary in this run."""
        if self.request.keep_tokenizer or self.config.tokenizer.training.freeze:
            return False
        assets = self.request.assets
        if TRAINED_TOKENIZER in self.force or assets == (TRAINED_TOKENIZER,):
            return True
        return TRAINED_TOKENIZER in assets and self.languages == self.listing.languages

    def close(self) -> None:
        if "workers" in vars(self):
            self.workers.close()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.progress.note(text)
