"""Names that every layer shares."""

import re

TRAIN = "train"
DEFAULT_LANGUAGE = "default"
VALIDATION_NAMES = ("validation", "valid", "val", "dev", "eval")
HELD_OUT_NAMES = (*VALIDATION_NAMES, "test")

RAW_CORPUS = "raw_corpus"
SAMPLED_CORPUS = "sampled_corpus"
TRAINED_TOKENIZER = "trained_tokenizer"
TOKENIZED_DOCUMENTS = "tokenized_documents"
PACKED_SHARDS = "packed_shards"
MIXED_SHARDS = "mixed_shards"
ASSETS = (RAW_CORPUS, SAMPLED_CORPUS, TRAINED_TOKENIZER, TOKENIZED_DOCUMENTS, MIXED_SHARDS, PACKED_SHARDS)
MIXTURES = "mixtures"  # Their folder in the output.

FAST_ENGINE = "fastokens"
WORD_ENGINE = "tokenizers by word"
REFERENCE_ENGINE = "tokenizers"
SENTENCEPIECE_ENGINE = "sentencepiece"

_SPLIT_WORD = re.compile(
    r"(?i)(?<![^\W\d_])(?:(?P<train>train(?:ing|set)?)|(?P<test>test(?:s|ing|set)?)|(?P<eval>eval(?:uation|set)?)"
    r"|(?P<validation>validation|held[-_]?out|hold[-_]?out)|(?P<valid>valid(?:set)?)|(?P<val>val(?:set)?)"
    r"|(?P<dev>dev(?:set|test)?))(?![^\W\d_])"
)


def split_named_in(path: str, whole: bool = False) -> str | None:
    """The split that a word of the path names, or with `whole` the path itself. The first held-out one wins."""
    lower = path.lower()
    # Plain searches are many times quicker than the pattern, and mostly find nothing.
    if not ("train" in lower or "test" in lower or "val" in lower or "dev" in lower or "out" in lower):
        return None
    words = [found.lastgroup for found in _SPLIT_WORD.finditer(path) if not whole or found[0] == path]
    return next((word for word in words if word != TRAIN), TRAIN if words else None)


def held_out_named_in(path: str, whole: bool = False) -> str | None:
    return None if (split := split_named_in(path, whole)) == TRAIN else split


def as_train(path: str) -> str:
    return _SPLIT_WORD.sub(TRAIN, path)


def kept_column(field: str) -> str:
    """A kept field's column in documents.parquet, which has columns of its own."""
    is_taken = field.removeprefix("field.") in ("file", "record", "length", "source", "language")
    return f"field.{field}" if is_taken else field


def check_name(name: str) -> str:
    """Languages and splits become folders and Dagster partitions, so only plain names pass."""
    if not re.fullmatch(r"[^\W_][\w+@.-]{0,62}", name) or ".." in name:
        raise ValueError(
            f"{name!r} cannot name a language or split. A name starts with a letter or digit, and has at most 63 "
            "letters, digits and the characters `_-+@.`"
        )
    return name
