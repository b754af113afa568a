"""Which versions a path means: those of an output's snapshot, of one language in it, or one version."""

import os
from collections.abc import Sequence

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import MIXTURES
from tokenize_pipeline.publishing.manifest import MANIFEST, VersionManifest
from tokenize_pipeline.publishing.snapshots import SNAPSHOT, DataSet, member_name
from tokenize_pipeline.publishing.versions import Versions
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest

Found = list[tuple[Location, VersionManifest]]


def find_versions(
    path: str | os.PathLike[str], snapshot: str | None, split: str, languages: Sequence[str] | None, mixture: str | None
) -> tuple[str | None, Found]:
    """The snapshot's id, if there is one, and the versions that have the split."""
    if "://" in str(path):
        raise PipelineError(
            "TokenDataset maps local files, so it cannot open a URL. Mount the store, or run `tokenize-pipeline copy "
            "URL DIR` and open that folder."
        )
    root = Location(os.path.realpath(os.path.expanduser(path)))
    wanted = [languages] if isinstance(languages, str) else list(languages or ())
    if mixture and wanted:
        raise PipelineError("Give `mixture` or `languages`, not both.")
    is_version, is_language = (root / MANIFEST).exists(), bool(Versions(root).names())
    if is_version or (is_language and not snapshot and not _is_in_snapshot(root)):
        if snapshot or mixture:
            raise PipelineError(f"{root} is one version. To open a snapshot or a mixture, give the output folder.")
        found = [_open_version(root if is_version else _only_version(Versions(root)))]
        if absent := set(wanted) - {found[0][1].language}:
            raise PipelineError(f"{root} has no language {min(absent)!r}. It has {found[0][1].language}.")
    else:
        top, name = _in_output(root)
        published = DataSet(top if is_language else root, snapshot)
        wanted = [name, *wanted] if is_language else _mixtures(published, mixture, wanted) or wanted
        if missing := [name for name in published.snapshot.missing if name in wanted or not wanted]:
            raise PipelineError(
                f"{published.root} is not complete: {first_few(missing)} is expected, but not built. "
                "Run the pipeline again, or choose the other languages with `languages=`."
            )
        found = [
            (published.folder(name), published.required_manifest(name))
            for name in published.choose(wanted or list(published.snapshot.languages))
        ]
        snapshot = published.snapshot.id
    return snapshot, _with_split(root, found, split)


def _is_in_snapshot(folder: Location) -> bool:
    """A language's folder can also be copied alone."""
    top, name = _in_output(folder)
    return (top / SNAPSHOT).exists() and DataSet(top).knows(name)


def _in_output(folder: Location) -> tuple[Location, str]:
    """The output that a language's or a mixture's folder would be in, and its name there."""
    is_mixture = folder.parent.name == MIXTURES and not (folder.parent / SNAPSHOT).exists()
    return (folder.parent.parent, member_name(folder.name)) if is_mixture else (folder.parent, folder.name)


def _mixtures(published: DataSet, mixture: str | None, languages: list[str]) -> list[str]:
    """The one that is named. An output that holds nothing but one mixture needs no name."""
    snapshot = published.snapshot
    if mixture is None and (snapshot.languages or snapshot.missing or languages or len(snapshot.mixtures) < 2):
        return []
    if mixture not in snapshot.mixtures:
        problem = f"has no mixture {mixture!r}" if mixture else "holds only mixtures"
        raise PipelineError(
            f"{published.root} {problem}. Name one with `mixture=`. The mixtures that it has are: "
            f"{', '.join(snapshot.mixtures) or 'none'}."
        )
    return [member_name(mixture)]


def _only_version(versions: Versions) -> Location:
    names = [name] if (name := versions.current()) else list(filter(versions.manifest, versions.names()))
    if len(names) != 1:
        raise PipelineError(f"{versions.folder} has no `current`. Give the folder of one of its versions.")
    return versions.folder / names[0]


def _open_version(folder: Location) -> tuple[Location, VersionManifest]:
    if (manifest := read_manifest(VersionManifest, folder / MANIFEST)) is None:
        raise PipelineError(f"{folder / MANIFEST} is missing or damaged. Run the pipeline again.")
    return folder, manifest


def _with_split(root: Location, found: Found, split: str) -> Found:
    first = found[0][1]
    for _, manifest in found:
        if manifest.tokenizer.identity != first.tokenizer.identity:
            raise PipelineError(
                f"{first.language} and {manifest.language} in {root} have different vocabularies, so their ids "
                "cannot be mixed. Run all languages again, or choose some with `languages=`."
            )
    if with_split := [(folder, manifest) for folder, manifest in found if split in manifest.splits]:
        return with_split
    splits = sorted({name for _, manifest in found for name in manifest.splits})
    raise PipelineError(f"{root} has no split {split!r}. It has {', '.join(splits)}.")
