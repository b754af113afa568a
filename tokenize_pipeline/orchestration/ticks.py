"""Which languages an unattended run should build now. It never asks for a new vocabulary."""

import contextlib
import os
import time
from collections import Counter
from dataclasses import dataclass, field

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.orchestration.failures import Failures
from tokenize_pipeline.orchestration.survey import is_stale, open_survey, plan_quickly
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import Reason
from tokenize_pipeline.store.keys import hash_value


@dataclass
class Work:
    languages: list[str] = field(default_factory=list)
    signature: str = ""  # It stays the same until their files or the settings change.
    why_none: str = ""


def find_work(config: Config) -> Work:
    with open_survey(config) as graph:
        run, failures = graph.run, Failures(graph)
        changed = last_changes(run.listing)
        busy = sorted(name for name, when in changed.items() if time.time() - when < config.schedule.settle_seconds)
        reasons = [f"Files are still being written for {first_few(busy)}."] if busy else []
        # A tokenizer that is still to be trained needs all of its languages.
        training = [one.languages for one in run.decisions.values() if one.is_new and config.tokenizer.needs_sample]
        if any(set(languages) & set(busy) and set(languages) - set(busy) for languages in training):
            return Work(why_none=reasons[0])
        settled = [name for name in run.languages if name not in busy]
        plans = plan_quickly(graph, settled)
        bad = [name for name in settled if (failure := failures.standing(name, plans)) and failure.is_bad_data]
        reasons += (
            [
                "These languages failed on their data, and wait until their files or the settings change: "
                f"{first_few(bad)}."
            ]
            if bad
            else []
        )
        free = [name for name in settled if name not in bad]
        stale = [name for name in free if is_stale(plans, name)]
        waiting, last = run.published.waiting, run.request.steps[-1]
        if reasons and all(n in waiting and Reason.UNPUBLISHED in plans[last][n].causes for n in stale):
            stale = []  # They are built, and wait for the others.
        stale = stale or (free[:1] if graph.data_set_changes() else [])
        signature = hash_value({name: failures.signature(last, name) for name in stale})
        return Work(stale, signature, " ".join(reasons) or "Nothing changed.")


def last_changes(listing: Listing) -> dict[str, float]:
    """When each language was last written to. A folder of its own also shows removals and unfinished downloads."""
    folders = {
        language: {file.location.parent.url for file in files if file.location.is_local}
        for language, files in listing.files.items()
    }
    users = Counter(folder for own in folders.values() for folder in own)
    changed = {}
    for language, files in listing.files.items():
        times = [file.entry.modified for file in files]
        for folder in (folder for folder in folders[language] if users[folder] == 1):
            with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
                partial = (".part", ".partial", ".tmp", ".incomplete", ".crdownload")
                times += [entry.stat().st_mtime for entry in entries if entry.name.endswith(partial)]
                times.append(os.stat(folder).st_mtime)
        changed[language] = max(times, default=0)
    return changed
