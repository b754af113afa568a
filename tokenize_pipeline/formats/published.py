"""What a trainer must know about published shards. The printed lines and the blend are functions of this alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tokenize_pipeline.names import PACKED_SHARDS, TRAIN, TRAINED_TOKENIZER, VALIDATION_NAMES
from tokenize_pipeline.store.manifests import Manifest


@dataclass(frozen=True)
class Token:
    id: int
    text: str


@dataclass(frozen=True)
class ShardFile:
    name: str
    rows: int
    tokens: int


@dataclass(frozen=True)
class Split:
    documents: int
    tokens: int
    rows: int
    padding: int
    shards: Mapping[str, tuple[ShardFile, ...]]  # By format.


@dataclass(frozen=True)
class Language:
    name: str
    folder: str  # Its version, below the root.
    tokenizer_folder: str  # Below the root. Languages that share a tokenizer share it.
    formats: tuple[str, ...]
    splits: Mapping[str, Split]
    weight: float  # In the blend, relative to the other languages.


@dataclass(frozen=True)
class TokenizerFacts:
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
    shards: tuple[ShardFile, ...]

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
    tokenizer: TokenizerFacts
    packing: PackingFacts
    is_whole: bool  # Whether these are all of the output's languages.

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


def describe_published(
    root: str, manifests: Collection[Manifest], weights: Mapping[str, float] | None = None, is_complete: bool = True
) -> list[PublishedData]:
    """One description for each vocabulary. Without `weights`, a language weighs as much as its training tokens.

    `is_complete` says that no language of the output lacks a manifest.
    """
    groups: dict[tuple[TokenizerFacts, str, str], list[Manifest]] = {}
    for manifest in sorted(manifests, key=lambda manifest: manifest["language"]):
        key = _tokenizer(manifest), manifest["tokenizer"]["identity"], repr(manifest["frame"])
        groups.setdefault(key, []).append(manifest)
    return [
        PublishedData(
            root,
            tuple(_language(manifest, weights) for manifest in group),
            tokenizer,
            max(map(_packing, group), key=lambda packing: packing.sequence_length),
            is_complete and len(groups) == 1,
        )
        for (tokenizer, _, _), group in groups.items()
    ]


def _language(manifest: Manifest, weights: Mapping[str, float] | None) -> Language:
    splits = {
        name: Split(
            split["documents"],
            split["tokens"],
            split["rows"],
            split["padding"],
            {
                format: tuple(ShardFile(shard["file"], shard["rows"], shard["tokens"]) for shard in shards)
                for format, shards in split["formats"].items()
            },
        )
        for name, split in manifest["splits"].items()
    }
    name, tokenizer = manifest["language"], f".tokenizers/{manifest['keys'][TRAINED_TOKENIZER]}"
    weight = 0 if TRAIN not in splits else weights[name] if weights else splits[TRAIN].tokens
    return Language(name, f"{name}/{manifest['version']}", tokenizer, tuple(manifest["formats"]), splits, weight)


def _token(manifest: Manifest, role: str) -> Token | None:
    facts = manifest["tokenizer"]
    return Token(facts["role_ids"][role], facts["roles"][role]) if role in facts["roles"] else None


def _tokenizer(manifest: Manifest) -> TokenizerFacts:
    size = manifest["tokenizer"]["largest_id"] + 1
    return TokenizerFacts(
        size,
        manifest["tokenizer"]["vocab_size"] != size,
        manifest["id_type"],
        _token(manifest, "bos_token"),
        _token(manifest, "eos_token"),
        _token(manifest, "pad_token"),
        manifest["settings"][PACKED_SHARDS]["output"].get("tokenizer_name"),
    )


def _packing(manifest: Manifest) -> PackingFacts:
    settings, frame = manifest["settings"][PACKED_SHARDS]["packing"], manifest["frame"]
    bos = _token(manifest, "bos_token") if frame["before"] else None
    eos = _token(manifest, "eos_token") if settings["add_eos"] else None
    if "end_of_text" in frame:
        eos = Token(frame["after"][0], frame["end_of_text"])
    suffix = tuple(frame["after"][1 if eos else 0 :])
    return PackingFacts(settings["strategy"], settings["sequence_length"], bos, eos, suffix)
