"""The fields, masks and matches that are cached beside a language's parts, as `gc` must know them."""

import functools

from tokenize_pipeline.steps.project import PartList
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.source_fields import conditions_on, field_names, fields_key, where_key
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.manifests import write_manifest


def declare_fields(run: Run, documents: dict[str, Documents]) -> None:
    keys = {language: fields_list_key(run, found) for language, found in documents.items()}
    for language, key in keys.items():
        if key and not (place := run.project.manifest("lists", key)).exists():
            write_manifest(place, PartList(cached_beside(run, documents[language])))
    run.project.declare("fields", keys)


def fields_list_key(run: Run, documents: Documents) -> str:
    """Empty if the language needs none."""
    config = run.config
    of_source = [(source.keep_fields, conditions_on(config, number)) for number, source in enumerate(config.sources)]
    needs = [of_source[file.source] for file in documents.raw.files]
    search = documents.raw.search and documents.raw.search.key
    return (
        make_key("fields", documents=documents.key, needs=needs, search=search)
        if search or any(map(any, needs))
        else ""
    )


def cached_beside(run: Run, documents: Documents) -> list[str]:
    config, keys = run.config, []
    names_of = functools.cache(functools.partial(field_names, config))
    for one in documents.parts:
        conditions = conditions_on(config, source := one.part.file.source)
        if conditions or names_of(source):
            keys += [fields_key(one.part, names_of(source)), *(where_key(one.key, text) for text in conditions)]
    if search := documents.raw.search:
        keys += [*search.cached_keys, *(search.mask_key(one.key) for one in documents.parts)]
    return keys
