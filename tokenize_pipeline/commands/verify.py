"""`verify`: published files against their manifests. It needs only the output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tokenize_pipeline.publishing.manifest import MANIFEST
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.store.manifests import damaged_files


@dataclass(frozen=True)
class Verdict:
    language: str
    version: str
    is_current: bool
    files: int = 0
    bytes: int = 0
    faults: dict[str, str] = field(default_factory=dict)


def verify(published: DataSet, languages: Sequence[str] = (), all_versions: bool = False) -> list[Verdict]:
    verdicts = []
    for language in published.choose(list(languages)):
        versions, current = published.versions(language), published.snapshot.members[language].version
        # The folder of a deleted version can live on for a trainer's files.
        others = [name for name in versions.names() if all_versions and (versions.folder / name / MANIFEST).exists()]
        for name in sorted({current, *others}):
            if manifest := versions.manifest(name):
                faults = damaged_files(versions.folder / name, manifest.files, read_all=True)
                verdicts.append(Verdict(language, name, name == current, len(manifest.files), manifest.bytes, faults))
            else:
                verdicts.append(Verdict(language, name, name == current, faults={MANIFEST: "is missing or damaged"}))
    return verdicts
