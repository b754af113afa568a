"""`history`: the snapshots of an output."""

from typing import Any

from tokenize_pipeline.publishing.snapshots import DataSet


def history(published: DataSet) -> list[dict[str, Any]]:
    """The newest first."""
    published.choose([])
    return [
        {
            "id": snapshot.id,
            "time": snapshot.time,
            "tokens": snapshot.tokens,
            "changes": snapshot.changes,
            "versions": {language: member.version for language, member in snapshot.members.items()},
            "missing": list(snapshot.missing),
        }
        for snapshot in published.history()
    ]
