"""The settings that each step depends on. Keys, Dagster's code versions and `status` all read them here."""

from typing import Any

from pydantic import BaseModel

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.traits import FILTER_SETTINGS
from tokenize_pipeline.names import (
    MIXED_SHARDS,
    PACKED_SHARDS,
    RAW_CORPUS,
    SAMPLED_CORPUS,
    TOKENIZED_DOCUMENTS,
    TRAINED_TOKENIZER,
)
from tokenize_pipeline.store.keys import checksum

Settings = dict[str, dict[str, Any]]

# These count even at their defaults, as they did in the first keys. Any other setting counts only when it is changed,
# so that adding one to the config rebuilds nothing and orphans no tokenizer.
_ALWAYS_COUNTED = frozenset(
    """hub name config split revision language language_field text_field format documents segments encoding delimiter
    quotes max_document_size exclude max_files max_bytes rate temperature seed train model vocab_size min_frequency
    normalization lowercase add_prefix_space trim_offsets dropout end_of_word_suffix template per_language load
    special_tokens added_tokens bos_token eos_token pad_token unk_token mask_token save forms name_prefix model_type
    model_max_length strategy sequence_length stride remainder add_bos add_eos suffix deduplicate shuffle formats
    shard_size""".split()  # noqa: SIM905
)


def settings_by_step(config: Config) -> Settings:
    """A source's path is left out: what counts is the files that it finds, and it may hold a credential."""
    tokenizer = _dump(config.tokenizer, "parse_special_tokens")
    if not config.tokenizer.load:
        tokenizer["train"] = _dump(config.tokenizer.training, "freeze")
    if config.tokenizer.extend:
        tokenizer["extend"] = _dump(config.tokenizer.extend, "freeze")
    sources = [_dump(source, "path", "name", *FILTER_SETTINGS) for source in config.sources]
    output = _dump(config.output, "path", "blend", "per_language", "max_shrink", "keep_versions")
    chat = _dump(config.chat, "template", "too_long")
    if config.chat_template:
        chat["template"] = checksum(config.chat_template.encode())
    encoding = {"chat": chat} if chat else {}
    packing = {"chat": {"too_long": config.chat.too_long}} if config.has_chat else {}
    mixtures = {name: mixture.model_dump(mode="json") for name, mixture in config.mixtures.items()}
    return ({MIXED_SHARDS: {"mixtures": mixtures}} if mixtures else {}) | {
        RAW_CORPUS: {"sources": sources, "on_bad_record": config.on_bad_record},
        SAMPLED_CORPUS: {"sample": _dump(config.sample), "splits": config.splits},
        TRAINED_TOKENIZER: {"tokenizer": tokenizer},
        TOKENIZED_DOCUMENTS: {"tokenizer": {"parse_special_tokens": config.tokenizer.parse_special_tokens}} | encoding,
        PACKED_SHARDS: {
            "splits": config.splits,
            "packing": _dump(config.packing),
            "output": output,
            **selection_settings(config),
        }
        | packing,
    }


def selection_settings(config: Config) -> dict[str, Any]:
    """Those of `packed_shards` that enter a version's key only through their effect on its own files."""
    search = {"decontaminate": config.decontaminate.model_dump(mode="json")} if config.decontaminate else {}
    return search | {
        f"sources[{number}].{name}": value
        for number, source in enumerate(config.sources)
        for name, value in source.model_dump(mode="json", include=set(FILTER_SETTINGS)).items()
        if value
    }


def has_sample(settings: Settings) -> bool:
    """As `needs_sample` in the config, for settings that a manifest recorded."""
    tokenizer = settings[TRAINED_TOKENIZER]["tokenizer"]
    return not tokenizer["load"] or "extend" in tokenizer


def split_rule(config: Config) -> dict[str, int]:
    """For the keys that depend on `splits`. The first rule assigned documents differently only among several."""
    return {"split_rule": 2} if len(config.splits) > 1 else {}


def _dump(section: BaseModel, *left_out: str) -> dict[str, Any]:
    values = section.model_dump(mode="json", exclude=set(left_out))
    for name in list(values):
        value, default = getattr(section, name), type(section).model_fields[name].get_default(call_default_factory=True)
        if name not in _ALWAYS_COUNTED and value == default:
            del values[name]
        elif isinstance(value, BaseModel):
            values[name] = _dump(value)
    return values
