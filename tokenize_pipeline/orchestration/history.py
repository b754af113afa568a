"""The materializations that Dagster's history lacks. So it grows with what changed, and not with the languages."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import dagster as dg

from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.metadata import code_version, data_version, describe
from tokenize_pipeline.steps.outcomes import Outcomes
from tokenize_pipeline.steps.project import Project


class History:
    """Give it the steps in their order, and store each step's events before the next."""

    def __init__(self, catalog: Catalog, instance: dg.DagsterInstance, project: Project) -> None:
        self._catalog, self._instance, self._project = catalog, instance, project
        # Once a language has a new event, its later steps need one too, or Dagster calls them unsynced.
        self._changed: set[str] = set()

    def knows(self, step: str) -> bool:
        return bool(self._recorded(step))

    def unanswered(self, step: str) -> set[internals.Partition]:
        """The partitions that a run planned, and did not materialize."""
        return {partition for partition, versions in self._recorded(step).items() if versions is None}

    def missing(
        self, step: str, outcomes: Outcomes[Any], planned: Collection[internals.Partition] = ()
    ) -> Iterator[dg.AssetMaterialization]:
        """For the outcomes with no error. A partition that is `planned` gets one even if nothing changed."""
        catalog, recorded, code = self._catalog, self._recorded(step), code_version(self._project.config, step)
        due = {}
        for language, outcome in outcomes.items():
            if outcome.error:
                continue
            partition = catalog.partition(step, language)
            versions = internals.version_tags(data_version(outcome.value, language), code)
            if (
                outcome.built
                or language in self._changed
                or partition in planned
                or recorded.get(partition) != versions
            ):
                due[partition] = language, versions
        parents = [catalog.keys[parent] for parent in catalog.steps[step].inputs]
        tags = internals.provenance(self._instance, parents) if due else {}
        for partition, (language, versions) in due.items():
            self._changed.update([partition] if partition else ())
            metadata = describe(outcomes[language], partition, self._project)
            yield dg.AssetMaterialization(catalog.keys[step], None, metadata, partition, tags | versions)

    def _recorded(self, step: str) -> dict[internals.Partition, Mapping[str, str] | None]:
        is_partitioned = not self._catalog.steps[step].is_shared
        return internals.recorded_versions(self._instance, self._catalog.keys[step], is_partitioned)
