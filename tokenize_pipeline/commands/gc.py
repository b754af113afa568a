"""`gc`: the cache that no config needs any more, and old versions. Tokenizers are never deleted."""

import contextlib
import dataclasses
import os
import re
from dataclasses import dataclass, field

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.retention import OldVersions, delete_versions, freed_bytes, old_versions
from tokenize_pipeline.publishing.snapshots import DataSet, member_name
from tokenize_pipeline.publishing.versions import language_folders
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.graph import open_graph, steps_of
from tokenize_pipeline.steps.locking import own_cache, own_output
from tokenize_pipeline.steps.project import CacheUse, PartList, Project
from tokenize_pipeline.steps.raw_corpus.held_out import union_key
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.tokenized_documents.documents import DocumentsManifest
from tokenize_pipeline.steps.tokenized_documents.fields import cached_beside, fields_list_key
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import read_manifest, update_manifest

_KEY = "[0-9a-f]{32}"
_BY_KEY = re.compile(rf"(?P<key>{_KEY})\.(json|arrow|hashes)|\.{_KEY}\.tmp")
_OURS = {
    **dict.fromkeys(
        ("parts", "fields", "masks", "words"), re.compile(rf"[0-9a-f]{{2}}/(?:(?P<key>{_KEY})|\.{_KEY}\.tmp)")
    ),
    "bundles": re.compile(rf"(?P<key>{_KEY})|\.{_KEY}\.tmp"),
    "checkpoints": re.compile(rf"(?P<key>{_KEY})/.+"),
    "scratch": re.compile(rf"{_KEY}/(?P<key>).+"),
    **dict.fromkeys(("documents", "lists", "samples", "held_out", "matches"), _BY_KEY),
}


@dataclass(frozen=True)
class Garbage:
    cache: dict[Location, int]
    versions: OldVersions
    version_bytes: int
    for_others: dict[str, list[Location]]  # What only other configs need, by their names.
    left: list[str] = field(default_factory=list)  # What may still hold a removed document, and why.
    rescued: dict[Location, set[str]] = field(default_factory=dict)  # The parts to keep of each bundle in `cache`.

    @property
    def cache_bytes(self) -> int:
        return sum(self.cache.values())


@dataclass(frozen=True)
class _Needs:
    use: CacheUse
    parts: set[str]  # Also of documents that are not built yet, and so have no list.
    left: list[str]


def collect_garbage(config: Config, with_versions: bool, keep: int, dry_run: bool, progress: Progress) -> Garbage:
    """It waits for runs on the same cache to end, and they wait for it."""
    project = Project(config)
    with contextlib.ExitStack() as stack:
        if not dry_run:
            stack.enter_context(own_cache(project, progress.note))
        if not dry_run and project.output.exists():
            stack.enter_context(own_output(project.output, progress.note))
        needs = attempt(_present_needs, project, progress)
        if isinstance(needs, PipelineError):
            needs = _Needs(
                project.use(),
                set(),
                [f"The cache of the last run is kept, because the config's present needs cannot be planned: {needs}"],
            )
        garbage = dataclasses.replace(find_garbage(project, needs, keep), left=needs.left)
        if not with_versions:
            garbage = dataclasses.replace(garbage, versions={}, version_bytes=0)
        if not dry_run:
            update_manifest(project.manifest("users", project.id), needs.use)
            _delete(project, garbage, with_versions)
        for name, files in garbage.for_others.items():
            garbage.left.append(
                f"These files stay for {name}, until you run `gc` with that config: {first_few(list(map(str, files)))}."
            )
        if theirs := [str(file) for found in language_folders(project.output).values() for file in found.leftovers()]:
            garbage.left.append(
                "These files lie in deleted versions, but tokenize-pipeline did not write them, so they stay: "
                f"{first_few(theirs, 50)}."
            )
    return garbage


def find_garbage(project: Project, needs: _Needs | None = None, keep: int = 0) -> Garbage:
    needs = needs or _Needs(project.use(), set(), [])
    own = needs.parts | _keys_behind(project, needs.use)
    users: dict[str, str] = {}
    for name in set((project.cache / "users").children()) - {f"{project.id}.json"}:
        use = read_manifest(CacheUse, project.cache / "users" / name) if name.endswith(".json") else None
        if use and (label := _label(project, use)):
            users |= dict.fromkeys(_keys_behind(project, use), label)
    published = DataSet(project.output)
    old = old_versions(published, [published.snapshot], keep)
    garbage = Garbage({}, old, freed_bytes(published.root, old), {})
    for kind, pattern in _OURS.items():
        for name, entry in (project.cache / kind).walk().items():
            if (ours := pattern.fullmatch(name)) is None:
                continue
            is_spent = kind == "checkpoints" and ours["key"] in project.parts
            if ours["key"] in own and not is_spent:
                continue
            place = project.cache / kind / name
            held = project.parts.members(place) if kind == "bundles" else {ours["key"]: not is_spent}
            kept = {key for key, counts in held.items() if counts and (key in own or key in users)}
            for label in {users[key] for key in kept - own}:
                garbage.for_others.setdefault(label, []).append(place)
            if not kept:
                garbage.cache[place] = entry.size
            elif len(kept) < len(held):
                garbage.cache[place], garbage.rescued[place] = entry.size - entry.size * len(kept) // len(held), kept
    return garbage


def _present_needs(project: Project, progress: Progress) -> _Needs:
    """What this config needs as it stands now. A language that cannot be planned keeps what it last needed."""
    last, steps = project.use(), tuple(steps_of(project.config))
    with open_graph(project.config, Request(steps), progress, lock=False) as graph:
        plans, published = {step: graph.plan(step) for step in steps}, graph.run.published
        planned = {name: outcome.known for name, outcome in plans[TOKENIZED_DOCUMENTS].items() if outcome.value}
        documents = {name: found.key for name, found in planned.items()}
        held_out: dict[str, str] = next(
            (outcome.known.held_out for outcome in plans[RAW_CORPUS].values() if outcome.value), {}
        )
        for language in set(graph.run.languages) - set(planned):
            member = published.snapshot.languages.get(language)
            documents[language] = last.documents.get(language) or (member.documents_key if member else "")
        # A run of some languages keeps out of training what the others held out when they were published.
        members = published.snapshot.languages.items()
        held_out = held_out | {f"{n} {m.version}": m.held_out for n, m in members if m.held_out != held_out.get(n, "")}
        samples = {graph.run.group_of(n): o.known.key for n, o in plans.get(SAMPLED_CORPUS, {}).items() if o.value}
        stale = [name for name, found in plans.get(PACKED_SHARDS, {}).items() if found.error or found.causes]
        for mixed in [one.known.by_name for one in plans.get(MIXED_SHARDS, {}).values() if one.value][:1]:
            stale += [member_name(name) for name, found in mixed.items() if found.error or found.causes]
        behind = first_few([name for name in [*stale, *graph.run.roster.removed] if published.manifest(name)])
        left = (
            [f"The current version of {behind} stays, though it is out of date. Run first, and then `gc` again."]
            if behind
            else []
        )
        fields = {name: last.fields.get(name, "") for name in graph.run.languages}
        fields |= {name: fields_list_key(graph.run, found) for name, found in planned.items()}
        keys = [{name: key for name, key in found.items() if key} for found in (documents, samples, held_out, fields)]
        parts = {part.key for found in planned.values() for part in found.parts}
        parts.update(*(cached_beside(graph.run, found) for found in planned.values()))
        return _Needs(CacheUse(last.config, last.output, *keys), parts, left)


def _keys_behind(project: Project, use: CacheUse) -> set[str]:
    keys = {*use.documents.values(), *use.samples.values(), *use.held_out.values(), union_key(use.held_out.values())}
    keys.update(use.fields.values())
    lists = [read_manifest(PartList, project.manifest("lists", key)) for key in keys - {""}]
    return (keys - {""}) | {part for found in lists if found for part in found.parts}


def _label(project: Project, use: CacheUse) -> str | None:
    """None if the config is gone: both its file and its output are. Behind a remote cache we cannot tell."""
    names = [name for name in (use.config, use.output) if name]
    if project.cache.is_local:
        names = [n if "://" in n else os.path.normpath(os.path.join(project.cache.url, n)) for n in names]
        if not any("://" in name or os.path.exists(name) for name in names):
            return None
    return " with the output ".join(names)


def _delete(project: Project, garbage: Garbage, with_versions: bool) -> None:
    manifests = project.cache / "documents"
    if with_versions or any(place.parent == manifests for place in garbage.cache):
        from tokenize_pipeline.orchestration.previews import erase_previews

        kept = {manifests / name for name in manifests.children()} - set(garbage.cache)
        live = {found.inspection.preview for place in kept if (found := read_manifest(DocumentsManifest, place))}
        garbage.left.extend(erase_previews(project, live))
    for place in garbage.cache:
        if place in garbage.rescued:
            from tokenize_pipeline.store.bundles import copy_parts

            copy_parts(place, garbage.rescued[place])
        place.remove()
    for folder in {place.parent for place in garbage.cache if place.parent.parent == project.checkpoints}:
        folder.remove()
    for name in (project.cache / "scratch").children():
        if re.fullmatch(_KEY, name):
            (project.cache / "scratch" / name).remove()
    published = DataSet(project.output)
    delete_versions(published, garbage.versions)
    for versions in language_folders(project.output).values():
        versions.clear_unfinished()
