"""A snapshot: the one file that says which versions are the data set.

dataset.json                 the current snapshot; replacing it is the commit
.snapshots/<number>.json     each snapshot that was committed
.snapshots/waiting.json      versions that are built, and wait for other languages
"""

import dataclasses
import functools
import re
from dataclasses import dataclass, field

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import MIXTURES
from tokenize_pipeline.publishing.manifest import MANIFEST, VersionManifest
from tokenize_pipeline.publishing.versions import Versions, language_folders, sync_folder
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, update_manifest

SNAPSHOT = "dataset.json"
_HISTORY = ".snapshots"
_WAITING = f"{_HISTORY}/waiting.json"


def member_name(mixture: str) -> str:
    """What a mixture is called beside the languages, which is also its folder."""
    return f"{MIXTURES}/{mixture}"


@dataclass(frozen=True)
class LanguageInput:
    """What a mixture was drawn from, in one language."""

    raw_key: str
    bytes: int
    is_trial: bool


@dataclass(frozen=True)
class Member:
    """One language or mixture of a snapshot."""

    version: str
    vocabulary: str
    tokenizer: str  # Its folder in `.tokenizers`.
    documents: int
    tokens: int
    # The keys that it was last found up to date with. They also cover files that gave it no record.
    raw_key: str = ""
    documents_key: str = ""
    config: str | None = None  # The file that published it, from the output folder.
    sources: list[str] = field(default_factory=list)
    input_bytes: int | None = None
    source_files: list[tuple[str, int]] = field(default_factory=list)  # Whose the files in sources.json are, in order.
    is_trial: bool = False  # `max_files` left files out.
    # Keys of the cached hashes of its own held-out texts, and of all those that its training split was searched for.
    held_out: str = ""
    searched_for: str = ""
    inputs: dict[str, LanguageInput] = field(default_factory=dict)  # A mixture's, by language.

    @classmethod
    def of(cls, manifest: VersionManifest) -> "Member":
        names = manifest.version, manifest.tokenizer.identity, manifest.keys.trained_tokenizer
        keys = manifest.keys.raw_corpus, manifest.keys.tokenized_documents
        return cls(*names, manifest.counts.documents, manifest.counts.tokens, *keys, is_trial=manifest.has_max_files)


@dataclass(frozen=True)
class Snapshot:
    id: str
    number: int  # From 1. With 0, it is in no history: nothing is published yet, or it was read from the links.
    time: str | None
    vocabulary: str | None  # None if the languages have tokenizers of their own.
    languages: dict[str, Member]
    missing: dict[str, str | None]  # Languages that are expected but not built, with the config that expects each.
    changes: list[str]
    mixtures: dict[str, Member] = field(default_factory=dict)

    @classmethod
    def of(cls, members: dict[str, Member], missing: dict[str, str | None]) -> "Snapshot":
        """Its id follows from the content, so that it is the same in any copy or rebuild."""
        identifier = hash_value([{name: member.version for name, member in members.items()}, sorted(missing)])
        vocabularies = {member.vocabulary for member in members.values()}
        vocabulary = vocabularies.pop() if len(vocabularies) == 1 else None
        return cls(f"s-{identifier[:12]}", 0, None, vocabulary, {}, missing, []).with_members(members)

    def with_members(self, members: dict[str, Member]) -> "Snapshot":
        ordered = sorted(members.items())
        mixtures = {name.partition("/")[2]: member for name, member in ordered if "/" in name}
        return dataclasses.replace(
            self, languages={n: member for n, member in ordered if "/" not in n}, mixtures=mixtures
        )

    @functools.cached_property
    def members(self) -> dict[str, Member]:
        return self.languages | {member_name(name): member for name, member in self.mixtures.items()}

    @functools.cached_property
    def guarded(self) -> dict[str, Member]:
        """Each language whose text is published, as itself or else in a mixture."""
        mixed = {
            language: dataclasses.replace(member, input_bytes=found.bytes, is_trial=found.is_trial)
            for member in self.mixtures.values()
            for language, found in member.inputs.items()
        }
        return mixed | self.languages

    @property
    def tokens(self) -> int:
        """Of the languages, since a mixture repeats their text. With no languages, of the mixtures."""
        return sum(member.tokens for member in (self.languages or self.mixtures).values())


@dataclass(frozen=True)
class _Waiting:
    members: dict[str, Member]
    causes: dict[str, str]  # Why each was built.


class DataSet:
    """An output folder as it was when this was opened."""

    def __init__(self, root: Location, snapshot_id: str | None = None) -> None:
        self.root, self.tokenizers = root, root / ".tokenizers"
        self.snapshot = read_manifest(Snapshot, root / SNAPSHOT) or self._recover()
        self._manifests: dict[str, VersionManifest | None] = {}
        if snapshot_id not in (None, self.snapshot.id):
            found = next((snapshot for snapshot in self.history() if snapshot.id == snapshot_id), None)
            if found is None:
                raise PipelineError(
                    f"{root} has no snapshot {snapshot_id}. It may have been deleted by `gc --old-versions` or "
                    "`output.keep_versions`. `tokenize-pipeline history` lists the snapshots that are left."
                )
            self.snapshot = found

    def versions(self, language: str) -> Versions:
        return Versions(self.root / language)

    def folder(self, language: str) -> Location:
        return self.root / language / self.snapshot.members[language].version

    def manifest(self, language: str) -> VersionManifest | None:
        """None if the language is not published, or its manifest is damaged."""
        if language not in self._manifests:
            member = self.snapshot.members.get(language)
            self._manifests[language] = self.versions(language).manifest(member.version) if member else None
        return self._manifests[language]

    def required_manifest(self, language: str) -> VersionManifest:
        if manifest := self.manifest(language):
            return manifest
        raise PipelineError(f"{self.folder(language) / MANIFEST} is missing or damaged. Run the pipeline again.")

    def knows(self, language: str) -> bool:
        """Whether it is or was part of this data set, or is expected in it."""
        now = {*self.snapshot.members, *self.snapshot.missing}
        return language in now or any(language in snapshot.members for snapshot in self.history())

    def choose(self, wanted: list[str]) -> list[str]:
        """The wanted languages and mixtures, by default all that are published."""
        published = list(self.snapshot.members)
        if not published:
            raise PipelineError(f"Nothing is published in {self.root}. Use `tokenize-pipeline run` first.")
        if absent := sorted(set(wanted) - set(published)):
            raise PipelineError(f"{self.root} has no language {absent[0]!r}. It has {', '.join(published)}.")
        return [language for language in published if not wanted or language in wanted]

    @functools.cached_property
    def _waiting(self) -> _Waiting:
        return read_manifest(_Waiting, self.root / _WAITING) or _Waiting({}, {})

    @property
    def waiting(self) -> dict[str, Member]:
        return self._waiting.members

    @property
    def waiting_causes(self) -> dict[str, str]:
        return self._waiting.causes

    def history(self) -> list[Snapshot]:
        """The newest first. A later number than the current one was never committed."""
        earlier = (self.earlier(n) for n in self._numbers() if n < self.snapshot.number)
        return [self.snapshot, *filter(None, earlier)] if self.snapshot.members else []

    def earlier(self, number: int) -> Snapshot | None:
        return read_manifest(Snapshot, self._place(number))

    def commit(self, snapshot: Snapshot) -> None:
        if snapshot.number:
            update_manifest(self._place(snapshot.number), snapshot)
        update_manifest(self.root / SNAPSHOT, snapshot)
        sync_folder(self.root)

    def set_waiting(self, members: dict[str, Member], causes: dict[str, str]) -> None:
        waiting = _Waiting(members, {name: (self.waiting_causes | causes).get(name, "") for name in members})
        if members:
            update_manifest(self.root / _WAITING, waiting)
        elif self.waiting:
            (self.root / _WAITING).remove()
        self._waiting = waiting

    def forget(self, snapshot: Snapshot) -> None:
        self._place(snapshot.number).remove()

    def _place(self, number: int) -> Location:
        return self.root / f"{_HISTORY}/{number:08d}.json"

    def _numbers(self) -> list[int]:
        names = (self.root / _HISTORY).children()
        return [int(name[:8]) for name in reversed(names) if re.fullmatch(r"\d{8}\.json", name)]

    def _recover(self) -> Snapshot:
        """Without a readable dataset.json: the newest in the history, or else what the links say."""
        for number in self._numbers():
            if snapshot := self.earlier(number):
                return snapshot
        if (self.root / SNAPSHOT).exists():
            raise PipelineError(
                f"{self.root / SNAPSHOT} was not written by tokenize-pipeline. Move it, or change `output.path`."
            )
        return Snapshot.of(_linked_members(self.root), {})


def _linked_members(root: Location) -> dict[str, Member]:
    """Of an output from before snapshots. In a copy that has lost all its links, a language's only version counts."""
    folders = language_folders(root)
    linked = {language: name for language, versions in folders.items() if (name := versions.current())}
    if not linked:
        whole = {language: list(filter(found.manifest, found.names())) for language, found in folders.items()}
        if several := next((language for language, names in whole.items() if len(names) > 1), None):
            raise PipelineError(
                f"{root / several} has several versions, and no `current` that says which is meant. "
                "Write that version's name into a file `current` there, and likewise for each language."
            )
        linked = {language: names[0] for language, names in whole.items() if names}
    manifests = {language: folders[language].manifest(name) for language, name in linked.items()}
    return {
        name: Member.of(found) if found else Member(linked[name], "", "", 0, 0) for name, found in manifests.items()
    }
