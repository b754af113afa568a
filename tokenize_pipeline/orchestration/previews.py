"""Erasing previews of documents that are gone from Dagster's history."""

import os
import sqlite3
from pathlib import Path

from tokenize_pipeline.steps.project import Project

_ERASED = "(erased by gc)"


def as_shown(preview: str) -> str:
    return preview.replace("\0", "\ufffd")  # PostgreSQL stores no NUL.


def erase_previews(project: Project, live: set[str]) -> list[str]:
    """Erase this project's previews but the `live` ones. Returns a sentence on each place that it had to leave."""
    own, named = project.dagster_home, os.environ.get("DAGSTER_HOME")
    homes = [home for home in [own, *([Path(named).expanduser()] if named else [])] if home.is_dir()]
    shown, places, left = set(map(as_shown, live)), (f"{project.cache}/", f"{project.output}/"), []
    for home in homes:
        from tokenize_pipeline.orchestration.internals.databases import edit_previews

        def edit(preview: str, path: str, is_own: bool = home == own) -> str:
            return _ERASED if preview not in shown and (is_own or path.startswith(places)) else preview

        try:
            problem = None if edit_previews(home, edit) or home == own else "its event log is not in SQLite"
        except sqlite3.Error as error:
            problem = str(error)
        if problem:
            left.append(f"Previews stay in the Dagster instance at {home} ({problem}). Delete its old runs there.")
    return left
