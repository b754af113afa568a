"""The list of languages for Dagster's definitions, which must load with no network."""

from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import Listing, discover
from tokenize_pipeline.names import DEFAULT_LANGUAGE
from tokenize_pipeline.publishing.guards import make_roster
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.store.manifests import read_manifest, update_manifest


@dataclass(frozen=True)
class _Seen:
    languages: list[str]


def known_languages(config: Config) -> list[str]:
    """Those in the sources, and those that are published. What only a store can tell is as the last run saw it."""
    if config.languages:
        return list(config.languages)
    project = Project(config)
    by_path = tuple(source for source in config.sources if "{language}" in source.template)
    found = {source.language or DEFAULT_LANGUAGE for source in config.sources if source not in by_path}
    seen = read_manifest(_Seen, project.remembered("languages")) if _needs_network(project) else None
    if seen is None or not _lists_remotely(config):
        found |= set(discover(config.model_copy(update={"sources": by_path})).languages)
    if project.output.is_local:
        listing = Listing({language: [] for language in found})
        found |= set(make_roster(config, listing, DataSet(project.output), allow_shrink=False).expected)
    if seen is None:
        remember_languages(project, sorted(found))
    return sorted(found | set(seen.languages if seen else ()))


def remember_languages(project: Project, languages: list[str]) -> None:
    if _needs_network(project):
        update_manifest(project.remembered("languages"), _Seen(languages))


def _needs_network(project: Project) -> bool:
    return _lists_remotely(project.config) or not project.output.is_local


def _lists_remotely(config: Config) -> bool:
    return any("://" in source.template and "{language}" in source.template for source in config.sources)
