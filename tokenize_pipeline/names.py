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
ASSETS = (RAW_CORPUS, SAMPLED_CORPUS, TRAINED_TOKENIZER, TOKENIZED_DOCUMENTS, PACKED_SHARDS)

FAST_ENGINE = "fastokens"
WORD_ENGINE = "tokenizers by word"
REFERENCE_ENGINE = "tokenizers"

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(test(s|ing|set)?|val(id(ation)?)?|dev(set)?|eval|held_?out|holdout)(?![a-z])")


def held_out_paths(paths: list[str]) -> list[str]:
    """Those that are named like validation or test data."""
    joined = "\n".join(paths).lower()
    # A plain search of them all is many times quicker than the pattern, and mostly finds nothing.
    likely = any(word in joined for word in ("test", "val", "dev", "held", "hold"))
    return list(filter(_HELD_OUT.search, paths)) if likely else []


def check_name(name: str) -> str:
    """Languages and splits become folders and Dagster partitions, so only plain names pass."""
    if not re.fullmatch(r"[^\W_][\w+@.-]{0,62}", name) or ".." in name:
        raise ValueError(
            f"{name!r} cannot name a language or split: start with a letter or digit, "
            "and use at most 63 letters, digits and _ - + @ ."
        )
    return name
