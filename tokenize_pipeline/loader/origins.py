"""Where a published document came from."""

import functools
import itertools
from typing import Any

from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.names import RAW_CORPUS
from tokenize_pipeline.publishing.manifest import SOURCES, SourceDigests
from tokenize_pipeline.publishing.snapshots import SNAPSHOT, DataSet
from tokenize_pipeline.store.manifests import read_manifest


class Origins:
    """Of the documents of one version."""

    def __init__(self, split: PublishedSplit) -> None:
        self._version, self._manifest = split.version, split.manifest

    def of(self, row: dict[str, Any]) -> dict[str, Any]:
        """Given its row in documents.parquet. A mixture's table has the source and the language."""
        source = row["source"] if "source" in row else self.source_of(row["file"])
        own = {name: value for name, value in row.items() if name != "length"}
        return {"source": source, "language": self._manifest.language} | own

    def source_of(self, file: str) -> str | None:
        """None where no snapshot says, and the config had several sources."""
        return self._sources.get(file, "0" if len(self._manifest.settings[RAW_CORPUS]["sources"]) == 1 else None)

    @functools.cached_property
    def _sources(self) -> dict[str, str]:
        """The names are in the snapshot and not in the version, so that renaming a source builds nothing."""
        root, manifest = self._version.parent.parent, self._manifest
        listed = read_manifest(SourceDigests, self._version / SOURCES)
        if listed is None or not (root / SNAPSHOT).exists():
            return {}
        for snapshot in DataSet(root).history():
            if (member := snapshot.languages.get(manifest.language)) and member.version == manifest.version:
                names = itertools.chain.from_iterable(itertools.starmap(itertools.repeat, member.source_files))
                return dict(zip(listed.files, names, strict=False))
        return {}
