"""Which fields and masks a config needs, and their keys in the cache."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.keys import make_key

if TYPE_CHECKING:
    from tokenize_pipeline.filters.conditions import Condition


def conditions_on(config: Config, source: int) -> list[str]:
    """Every condition in the config that is evaluated on a source's records."""
    components = (one for mixture in config.mixtures.values() for one in mixture.components)
    claims = [one.where for one in components if one.source == config.source_names[source]]
    return list(filter(None, dict.fromkeys([config.sources[source].where, *claims])))


def condition_of(source: int, text: str) -> "Condition":
    from tokenize_pipeline.filters.conditions import parse_condition

    try:
        return parse_condition(text)
    except PipelineError as error:
        raise PipelineError(f"sources[{source}]: `where` {error}") from None


def field_names(config: Config, source: int, more: Iterable[str] = ()) -> tuple[str, ...]:
    """Those that are kept, and those that the config's conditions and some `more` use. One reading gets them all."""
    used = (condition_of(source, text).fields for text in [*conditions_on(config, source), *more])
    return tuple(sorted(set(config.sources[source].keep_fields).union(*used)))


def with_fields(part: Part, names: tuple[str, ...]) -> Part:
    """The same part, whose reader also gives these fields."""
    return part._replace(file=part.file._replace(options=_asking_for(part.file.options, fields=names)))


_asking_for = functools.lru_cache(dataclasses.replace)


def fields_key(part: Part, names: tuple[str, ...]) -> str:
    content = [part.file.digest, part.start, part.end]
    return make_key("fields", content=content, reader=part.file.options.key, names=names)


def where_key(documents_key: str, condition: str) -> str:
    """Of a part's mask, given the part's key. Given any other key of documents, it changes when their masks may."""
    return make_key("fields", documents=documents_key, where=condition)
