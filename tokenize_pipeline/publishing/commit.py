"""The commit, and all that follows from a snapshot: the links, the blend and the card."""

import dataclasses
from collections.abc import Callable
from datetime import UTC, datetime

from tokenize_pipeline.config.models import Output
from tokenize_pipeline.publishing.blend import update_blend
from tokenize_pipeline.publishing.card import update_card
from tokenize_pipeline.publishing.retention import keep_newest
from tokenize_pipeline.publishing.snapshots import SNAPSHOT, DataSet, Snapshot
from tokenize_pipeline.store.location import Location


def adopt(published: DataSet) -> None:
    """Write down what is published before any version is added, since versions alone could pass for a data set."""
    snapshot = published.snapshot
    if snapshot.members and not snapshot.number:
        published.commit(_numbered(dataclasses.replace(snapshot, changes=["published before there were snapshots"]), 1))
    elif not (published.root / SNAPSHOT).exists():
        published.commit(snapshot)


def publish(root: Location, snapshot: Snapshot, settings: Output, note: Callable[[str], None]) -> None:
    is_new = snapshot.id != DataSet(root).snapshot.id
    published = commit_snapshot(root, snapshot)
    update_blend(published, settings, note)
    update_card(published, note)
    if settings.keep_versions and is_new:
        keep_newest(published, settings.keep_versions)


def commit_snapshot(root: Location, snapshot: Snapshot) -> DataSet:
    """Content that is published already adds nothing to the history. Links that a kill left behind catch up."""
    published = DataSet(root)
    before, members = published.snapshot, snapshot.members
    if snapshot.id == before.id:
        published.commit(dataclasses.replace(before.with_members(members), missing=snapshot.missing))
    else:
        published.commit(_numbered(snapshot, before.number + 1))
    earlier = [before, *filter(None, [published.earlier(before.number - 1)])]
    for language in sorted({*members, *(name for one in earlier for name in one.members)}):
        published.versions(language).set_current(members[language].version if language in members else None)
    return DataSet(root)


def _numbered(snapshot: Snapshot, number: int) -> Snapshot:
    return dataclasses.replace(snapshot, number=number, time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
