"""What keeps a run from replacing published data by mistake. Each guard needs only a listing of the files."""

import os
from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.publishing.manifest import SOURCES, SourceDigests
from tokenize_pipeline.publishing.snapshots import DataSet, Member
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.store.location import Location, as_text
from tokenize_pipeline.store.manifests import read_manifest


@dataclass(frozen=True)
class Roster:
    """The languages of a config and of its output, by what becomes of them."""

    expected: list[str]  # In the sources, or published by this config and since vanished.
    removed: list[str]
    foreign: dict[str, str]  # Published by another config that still exists, with its path.
    orphans: list[str]  # Outside `languages`, and published by a config that is gone or unknown.


def config_name(config: Config, root: Location) -> str | None:
    """As a snapshot names it: from the output folder, so that the project can move."""
    if (file := config.origin.file) is None:
        return None
    return as_text(os.path.relpath(file, os.path.realpath(root.url)) if root.is_local else str(file))


def other_config(name: str | None, config: Config, root: Location) -> str | None:
    """The path of a config that a snapshot names, if it still exists and is not this one."""
    if name is None or name == config_name(config, root):
        return None
    path = os.path.normpath(os.path.join(os.path.realpath(root.url) if root.is_local else "/", name))
    is_same = config.origin.file and os.path.realpath(path) == os.path.realpath(config.origin.file)
    return path if os.path.isfile(path) and not is_same else None


def make_roster(config: Config, listing: Listing, published: DataSet, allow_shrink: bool) -> Roster:
    members, root = published.snapshot.guarded, published.root
    others = {name: other_config(name, config, root) for name in {member.config for member in members.values()}}
    foreign = {language: path for language, member in members.items() if (path := others[member.config])}
    gone = [language for language in members if language not in listing.files and language not in foreign]
    if allow_shrink:
        return Roster(listing.languages, gone, foreign, [])
    if not config.languages:
        return Roster(sorted([*listing.languages, *gone]), [], foreign, [])
    own = config_name(config, root)
    removed = [language for language in gone if members[language].config == own and members[language].sources]
    return Roster(listing.languages, removed, foreign, [language for language in gone if language not in removed])


def why_refused(
    language: str, config: Config, listing: Listing, published: DataSet, roster: Roster, allow_shrink: bool
) -> str | None:
    member, place = published.snapshot.guarded.get(language), published.root / language
    if language in roster.foreign:
        return (
            f"{place} was published by {roster.foreign[language]}. Give this config its own `output.path`, "
            "or delete that config if this one replaces it."
        )
    if language in listing.errors:
        return listing.errors[language]
    if language not in listing.files:
        return (
            f"{language} is published, but the sources have no file for it any more, so it stays as it is. "
            "Restore or mount its files, or run with `--allow-shrink` to remove it from the data set."
        )
    if not listing.files[language]:
        return f"No source has a file for {language!r}. Add its data, or take it out of `languages`."
    if member is None or allow_shrink:
        return None
    if language in listing.trials and not member.is_trial:
        return (
            f"A trial with `max_files` would replace the whole of {language} in {published.root}. Try it elsewhere "
            "with `--set output.path=trial`, or run with `--allow-shrink` to publish it here."
        )
    lost, how = _loss(language, member, listing, published)
    if lost > config.output.max_shrink:
        return (
            f"The input of {language} fell by {lost:.0%}, {how}. That is more than `output.max_shrink`, so it stays "
            "as it is. Restore or mount the missing files, or run with `--allow-shrink` to publish what is left."
        )
    return None


def input_bytes(listing: Listing, language: str) -> int:
    return sum(file.entry.size for file in listing.files.get(language, ()))


def _loss(language: str, member: Member, listing: Listing, published: DataSet) -> tuple[float, str]:
    if member.input_bytes:
        size = input_bytes(listing, language)
        return 1 - size / member.input_bytes, f"from {human_bytes(member.input_bytes)} to {human_bytes(size)}"
    # An output from before snapshots lists its files, but not their sizes.
    listed = read_manifest(SourceDigests, published.folder(language) / SOURCES)
    before, now = len(listed.files) if listed else 1, len(listing.files[language])
    return 1 - now / before, f"from {before:,} files to {now:,}"
