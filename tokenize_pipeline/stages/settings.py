"""The settings that each asset depends on. Keys, Dagster's code versions and `status` all read them here."""

from typing import Any

from tokenize_pipeline.config import Config
from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER


def settings_by_asset(config: Config) -> dict[str, dict[str, Any]]:
    """A source's path is left out: what counts is the files that it finds, and it may hold a credential."""
    dump = config.model_dump(mode="json", exclude={"storage_options": True, "sources": {"__all__": {"path"}}})
    tokenizer = dump["tokenizer"]
    parse_special_tokens = tokenizer.pop("parse_special_tokens")
    if not config.tokenizer.load:
        tokenizer["train"] = config.tokenizer.training.model_dump(mode="json", exclude={"freeze"})
    output = {name: dump["output"][name] for name in ("formats", "shard_size")}
    if config.output.tokenizer_name:  # At its default it changes no key.
        output["tokenizer_name"] = config.output.tokenizer_name
    return {
        RAW_CORPUS: {name: dump[name] for name in ("sources", "on_bad_record")},
        SAMPLED_CORPUS: {name: dump[name] for name in ("sample", "splits")},
        TRAINED_TOKENIZER: {"tokenizer": tokenizer},
        TOKENIZED_DOCUMENTS: {"tokenizer": {"parse_special_tokens": parse_special_tokens}},
        PACKED_SHARDS: {
            "splits": dump["splits"],
            "packing": dump["packing"],
            "output": output,
        },
    }
