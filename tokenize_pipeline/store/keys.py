"""Every key comes from `make_key`."""

from typing import Any

import orjson
import xxhash

# Raise a stage's number whenever the same inputs would give it another result.
STAGE_VERSIONS = {
    "raw_corpus": 1,
    "held_out": 1,
    "sampled_corpus": 2,
    "trained_tokenizer": 1,
    "part": 1,
    "fields": 1,
    "decontaminate": 1,
    "chat": 1,
    "tokenized_documents": 1,
    "packed_shards": 1,
    "mixed_shards": 1,
}


def checksum(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def hash_value(value: Any) -> str:
    """Hash canonical JSON. A value with no stable JSON form is a TypeError."""
    return checksum(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def make_key(stage: str, **inputs: Any) -> str:
    return hash_value([stage, STAGE_VERSIONS[stage], inputs])


def cached_path(kind: str, key: str) -> str:
    """Below the cache, for the kinds that have a file for each part."""
    return f"{kind}/{key[:2]}/{key}"
