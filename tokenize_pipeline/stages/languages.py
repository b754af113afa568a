"""The list of languages for Dagster's definitions, which must load with no network."""

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import discover
from tokenize_pipeline.names import DEFAULT_LANGUAGE
from tokenize_pipeline.stages.project import Project
from tokenize_pipeline.store.manifests import read_manifest, update_manifest


def known_languages(config: Config) -> list[str]:
    """Languages that only a remote listing shows are those that the last run or tick saw."""
    if config.languages:
        return list(config.languages)
    by_path = tuple(source for source in config.sources if "{language}" in source.template)
    fixed = {source.language or DEFAULT_LANGUAGE for source in config.sources if source not in by_path}
    if _lists_remotely(config) and (seen := read_manifest(Project(config).remembered("languages"))):
        return sorted({*seen["languages"], *fixed})
    found = discover(config.model_copy(update={"sources": by_path})).languages
    remember_languages(config, sorted({*found, *fixed}))
    return sorted({*found, *fixed})


def remember_languages(config: Config, languages: list[str]) -> None:
    if _lists_remotely(config):
        update_manifest(Project(config).remembered("languages"), {"languages": languages})


def _lists_remotely(config: Config) -> bool:
    return any("://" in source.template and "{language}" in source.template for source in config.sources)
