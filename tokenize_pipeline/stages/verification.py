"""`verify`: published files against their manifests. It needs neither the sources nor the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.stages.project import Project
from tokenize_pipeline.store.manifests import MANIFEST, damaged_files


@dataclass
class Verdict:
    language: str
    version: str
    is_current: bool
    files: int = 0
    bytes: int = 0
    faults: dict[str, str] = field(default_factory=dict)


def published_languages(project: Project, wanted: Sequence[str] = ()) -> list[str]:
    folders = [project.versions(name) for name in project.output.children() if not name.startswith(".")]
    found = [
        versions.folder.name for versions in folders if versions.names() or "current" in versions.folder.children()
    ]
    if not found:
        raise PipelineError(f"Nothing is published in {project.output}. Use `tokenize-pipeline run` first.")
    if missing := sorted(set(wanted) - set(found)):
        raise PipelineError(f"{missing[0]} is not published in {project.output}, which has {', '.join(found)}.")
    return sorted(wanted) or found


def verify(config: Config, languages: Sequence[str] = (), all_versions: bool = False) -> list[Verdict]:
    project = Project(config)
    verdicts = []
    for language in published_languages(project, languages):
        versions = project.versions(language)
        current = versions.current()
        if current is None:
            verdicts.append(Verdict(language, "current", True, faults={"": "is missing"}))
        for name in sorted({*filter(None, [current]), *(versions.names() if all_versions else ())}):
            verdict = Verdict(language, name, name == current, faults={MANIFEST: "is missing or damaged"})
            if manifest := versions.manifest(name):
                files = manifest["files"]
                verdict.files, verdict.bytes = len(files), sum(facts["bytes"] for facts in files.values())
                verdict.faults = damaged_files(versions.folder / name, files, read_all=True)
            verdicts.append(verdict)
    return verdicts
