"""The keys under which a tokenizer is kept."""

from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.tokenizer import DEFAULT_SPECIAL_TOKENS, ROLES
from tokenize_pipeline.names import SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.settings import Settings, has_sample
from tokenize_pipeline.store.keys import hash_value, make_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin

# The settings of training that `redress` applies afterwards, at their defaults.
_WITHOUT_EFFECT_ON_IDS = {"template": None, "trim_offsets": False, "dropout": None}


@dataclass(frozen=True)
class TokenizerKeys:
    settings: str  # Of all the settings that shape it, but for the saved forms.
    ids: str  # Of those that decide which tokens it learns.


def origin_of(config: Config, group: str) -> TokenizerOrigin | None:
    """The tokenizer to load, or the one whose size to copy."""
    settings = config.tokenizer
    name = settings.load or settings.training.vocab_size
    if isinstance(name, int):
        return None
    return TokenizerOrigin.parse(name.replace("{language}", group), config.origin.root, settings.revision)


def tokenizer_keys(settings: Settings, fingerprint: object, group: str) -> TokenizerKeys:
    """`fingerprint` is that of the origin, if there is one."""
    own = settings[TRAINED_TOKENIZER]["tokenizer"]
    inputs = {"sample": settings[SAMPLED_CORPUS]["sample"], "origin": fingerprint, "group": group}
    shaping = own | {"save": None, "load": None}
    if not has_sample(settings):
        # Local files are read again whenever loading is corrected. A Hub id is not, since its branch may have moved.
        is_local = isinstance(fingerprint, list) and any(isinstance(file, list) for file in fingerprint)
        key = make_key(TRAINED_TOKENIZER, settings=shaping, **inputs, **({"loader": 2} if is_local else {}))
        return TokenizerKeys(key, key)

    def lasting_key(values: dict[str, Any]) -> str:
        # As `make_key`, but at the first stage version for good: a better trainer is no reason to change a vocabulary.
        return hash_value([TRAINED_TOKENIZER, 1, {"settings": values, **inputs}])

    deciding = shaping | dict.fromkeys(ROLES)
    if own["train"]:
        deciding["train"] = own["train"] | _WITHOUT_EFFECT_ON_IDS
    if own["train"] and tuple(own["special_tokens"]) == DEFAULT_SPECIAL_TOKENS:
        deciding["special_tokens"] = []
    return TokenizerKeys(lasting_key(shaping), lasting_key(deciding))


def folder_key(content: str, config: Config) -> str:
    template = {"chat_template": config.chat_template} if config.chat_template else {}
    return make_key(TRAINED_TOKENIZER, content=content, save=config.tokenizer.save.model_dump(), **template)


def kept_places(project: Project, key: str) -> tuple[Location, Location]:
    """In the cache, and in the output, where the loss of the cache cannot reach it."""
    return project.manifest("kept", f"{project.output_id}-{key}"), project.output / f".tokenizers/kept-{key}.json"
