"""`gc`: the cache that no config needs any more, and old versions. Tokenizers are never deleted."""

import contextlib
import os
import re
from dataclasses import dataclass, field

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.stages.context import Context, Request, assets_of
from tokenize_pipeline.stages.plan import make_plan
from tokenize_pipeline.stages.project import Project
from tokenize_pipeline.stages.tokenized_documents import documents_key
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import MANIFEST, Manifest, read_manifest
from tokenize_pipeline.store.tokenizer_folders import copy_folder, read_folder

_KEY = "[0-9a-f]{32}"
_OURS = {
    "parts": re.compile(rf"[0-9a-f]{{2}}/(?:(?P<key>{_KEY})|\.{_KEY}\.tmp)"),
    "scratch": re.compile(rf"{_KEY}/(?P<key>).+"),
    **dict.fromkeys(("documents", "lists", "samples"), re.compile(rf"(?P<key>{_KEY})\.(json|arrow)|\.{_KEY}\.tmp")),
}


@dataclass
class Garbage:
    cache: dict[Location, int] = field(default_factory=dict)
    versions: dict[tuple[str, str], Manifest] = field(default_factory=dict)  # By language and name.

    @property
    def cache_bytes(self) -> int:
        return sum(self.cache.values())

    @property
    def version_bytes(self) -> int:
        return sum(facts["bytes"] for manifest in self.versions.values() for facts in manifest["files"].values())


def collect_garbage(config: Config, old_versions: bool, keep: int, dry_run: bool, progress: Progress) -> Garbage:
    """It waits for runs on the same cache to end, and they wait for it."""
    context = Context(config, Request(assets=assets_of(config), keep_tokenizer=True), progress)
    project = context.project
    with contextlib.ExitStack() as stack:
        stack.callback(context.close)
        if not dry_run:
            stack.enter_context(project.lock_cache(context.note, shared=False))
        if not dry_run and project.output.exists():
            stack.enter_context(project.lock_output(context.note))
        present = attempt(_present_needs, context)
        # Where the sources are out of reach, what the last run needed stays.
        garbage = find_garbage(project, None if isinstance(present, PipelineError) else present, keep)
        if not old_versions:
            garbage.versions = {}
        if not dry_run:
            _delete(project, garbage)
    return garbage


def find_garbage(project: Project, own_needs: set[str] | None = None, keep: int = 0) -> Garbage:
    needed = set(own_needs or ())
    for name in (project.cache / "users").children():
        if name.endswith(".json") and (own_needs is None or name != f"{hash_value(project.user)}.json"):
            user = read_manifest(project.cache / "users" / name)
            if user and _still_exists(project, user):
                needed |= _keys_behind(project, [*user["documents"].values(), *user["samples"].values()])
    garbage = Garbage()
    for kind, pattern in _OURS.items():
        for name, entry in (project.cache / kind).walk().items():
            if (ours := pattern.fullmatch(name)) and ours["key"] not in needed:
                garbage.cache[project.cache / kind / name] = entry.size
    for language in project.output.children():
        versions = project.versions(language)
        current = attempt(versions.current) if versions.names() else None
        if isinstance(current, str):
            found = {name: (versions.folder / name / MANIFEST).stat() for name in versions.names() if name != current}
            newest_first = sorted(((entry.modified, name) for name, entry in found.items() if entry), reverse=True)
            old = {(language, name): versions.manifest(name) for _, name in newest_first[keep:]}
            garbage.versions |= {place: manifest for place, manifest in old.items() if manifest}
    return garbage


def _present_needs(context: Context) -> set[str]:
    """What this config needs as it stands now, which may not be what it last ran with."""
    from tokenize_pipeline.stages.building.parts import plan_parts

    last = context.project.needs()
    needed = {
        key for group, key in last["samples"].items() if group in context.groups and not context.config.tokenizer.load
    }
    for language, step in make_plan(context).items():
        if step.tokenizer:
            needed.add(documents_key(context, language, step.tokenizer))
            needed.update(planned.key for planned in plan_parts(context, language, step.tokenizer))
        elif language in last["documents"]:
            needed |= _keys_behind(context.project, [last["documents"][language]])
    return needed


def _keys_behind(project: Project, keys: list[str]) -> set[str]:
    lists = [read_manifest(project.record("lists", key)) for key in keys]
    return {*keys, *(part for found in lists if found for part in found["parts"])}


def _still_exists(project: Project, user: Manifest) -> bool:
    """A config is gone only when its file and its output both are. Behind a remote cache we cannot tell."""
    if not project.cache.is_local or "://" in user["output"]:
        return True
    paths = [
        os.path.normpath(os.path.join(project.cache.url, user[name])) for name in ("config", "output") if user[name]
    ]
    return any(map(os.path.exists, paths))


def _delete(project: Project, garbage: Garbage) -> None:
    for place in garbage.cache:
        place.remove()
    for name in (project.cache / "scratch").children():
        if re.fullmatch(_KEY, name):
            (project.cache / "scratch" / name).remove()
    for (language, name), manifest in garbage.versions.items():
        own = project.output / language / name / "tokenizer"
        shared = project.published_tokenizers / manifest["keys"]["trained_tokenizer"]
        if read_folder(shared) is None and (record := read_folder(own)):
            copy_folder(own, record, shared)
        project.versions(language).delete(name, manifest)
    for language in project.output.children():
        project.versions(language).clear_unfinished()
