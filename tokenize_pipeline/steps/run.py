"""What a step is given beside its inputs: all that is settled before the first step starts."""

from collections.abc import Callable
from dataclasses import dataclass

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.guards import Roster
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.steps.causes import Causes, setting_changes
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.settings import Settings
from tokenize_pipeline.store.tokenizer_folders import KeptTokenizer

SHARED = ""  # The name of the group of languages that share a tokenizer.


class Journal(Progress):
    """What a run said and did. Each note is passed on once."""

    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.notes: list[str] = []
        self.files_tokenized: set[str] = set()
        self.tokenizers_trained = self.languages_packed = 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.listener.note(text)

    def start(self, activity: str, total_bytes: int | None) -> Callable[[float], None]:
        return self.listener.start(activity, total_bytes)

    @property
    def work(self) -> dict[str, int]:
        return {
            "files_tokenized": len(self.files_tokenized),
            "tokenizers_trained": self.tokenizers_trained,
            "languages_packed": self.languages_packed,
        }


@dataclass(frozen=True)
class Decision:
    """What becomes of the vocabulary of one group of languages."""

    languages: list[str]
    settings_key: str = ""
    ids_key: str = ""
    kept: KeptTokenizer | None = None  # With none, a tokenizer is trained or loaded.
    causes: Causes = ()  # Why that is, or would be.
    is_pinned: bool = False  # No id may change.
    replaces: str | None = None  # The published model, where retraining was asked for.
    notes: tuple[str, ...] = ()
    error: PipelineError | None = None

    @property
    def is_new(self) -> bool:
        return self.kept is None and self.error is None


class TooMuchToRead(Exception):
    """A plan that was to be quick would have to read more than it may."""


@dataclass(frozen=True)
class Run:
    project: Project
    settings: Settings
    request: Request
    listing: Listing
    published: DataSet
    roster: Roster
    languages: list[str]  # Those that were asked for.
    decisions: dict[str, Decision]  # By group.
    workers: Workers
    journal: Journal
    check_lease: Callable[[], None]
    force: bool = False  # For the step at hand.
    read_limit: float = float("inf")

    @property
    def config(self) -> Config:
        return self.project.config

    def group_of(self, language: str) -> str:
        return language if self.config.tokenizer.per_language else SHARED

    def setting_changes(self, language: str, step: str) -> Causes:
        """Since the language's published version."""
        manifest = self.published.manifest(language)
        return tuple(setting_changes(manifest.settings.get(step, {}), self.settings[step])) if manifest else ()

    def may_read(self, size: float) -> None:
        if size > self.read_limit:
            raise TooMuchToRead
