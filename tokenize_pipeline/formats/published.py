"""What a trainer must know about published shards. The printed lines and the blend are functions of this alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokenize_pipeline.names import TRAIN, VALIDATION_NAMES


@dataclass(frozen=True)
class Token:
    id: int
    text: str


@dataclass(frozen=True)
class ShardFacts:
    file: str
    rows: int
    tokens: int


@dataclass(frozen=True)
class Split:
    documents: int
    tokens: int
    rows: int
    padding: int
    shards: Mapping[str, Sequence[ShardFacts]]  # By format.


@dataclass(frozen=True)
class Language:
    name: str
    folder: str  # Its version, below the root.
    tokenizer_folder: str  # Below the root. Languages that share a tokenizer share it.
    formats: tuple[str, ...]
    splits: Mapping[str, Split]
    weight: float  # In the blend, relative to the other languages.


@dataclass(frozen=True)
class TokenizerTraits:
    vocab_size: int  # The largest id plus one: the rows that an embedding needs.
    has_gaps: bool
    id_type: str
    bos: Token | None
    eos: Token | None
    pad: Token | None
    name: str | None  # What the shards call it, if not its folder.


@dataclass(frozen=True)
class PackingFacts:
    strategy: str
    sequence_length: int
    bos: Token | None  # Written before each document.
    eos: Token | None  # Written after each document. It need not be the tokenizer's own EOS.
    suffix: tuple[int, ...]


@dataclass(frozen=True)
class ShardFolder:
    """One language's shards of one split, in one format."""

    language: Language
    split: str
    path: str  # With the root.
    shards: Sequence[ShardFacts]

    @property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)

    @property
    def padding(self) -> int:
        return self.language.splits[self.split].padding


@dataclass(frozen=True)
class PublishedData:
    """Languages that one model can be trained on, since they have one vocabulary, BOS and EOS."""

    root: str  # Absolute, relative or a URL.
    languages: tuple[Language, ...]
    tokenizer: TokenizerTraits
    packing: PackingFacts
    is_whole: bool  # Whether these are all of the output's languages.
    snapshot: str | None
    has_labels: bool = False
    has_text: bool = True  # Documents that are no conversations.
    mixture: str | None = None  # If this is one, it stands in `languages` as the only entry.

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    @property
    def formats(self) -> list[str]:
        """Those that all the languages have."""
        return [name for name in self.languages[0].formats if all(name in other.formats for other in self.languages)]

    @property
    def tokenizer_path(self) -> str:
        return self.path(self.languages[0].tokenizer_folder)

    def folders(self, format: str, splits: Sequence[str] = (TRAIN,)) -> list[ShardFolder]:
        """Those that hold a shard."""
        return [
            ShardFolder(language, name, self.path(f"{language.folder}/{name}/{format}"), shards)
            for language in self.languages
            for name in splits
            if name in language.splits and (shards := language.splits[name].shards[format])
        ]

    def validation_folders(self, format: str) -> list[ShardFolder]:
        return self.folders(format, VALIDATION_NAMES)
