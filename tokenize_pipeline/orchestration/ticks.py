"""Which languages an unattended run should build now. It never asks for a new vocabulary."""

import contextlib
import os
import time
from collections import Counter
from dataclasses import dataclass, field

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.models import Compute
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.graph import Graph, open_graph, steps_of
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.run import TooMuchToRead
from tokenize_pipeline.store.keys import hash_value

# Dagster gives a tick a minute. With more than this to read, the run finds out what changed.
_MOST_READ_BYTES = 2 * 10**9


@dataclass
class StaleLanguages:
    # Each language, with a signature that stays the same until its files or the settings change.
    signatures: dict[str, str] = field(default_factory=dict)
    why_none: str = ""


def find_stale(config: Config) -> StaleLanguages:
    config = config.model_copy(update={"compute": Compute()})  # A tick starts no cluster.
    with open_graph(config, Request(tuple(steps_of(config))), lock=False) as whole:
        run = whole.run
        changed = last_changes(run.listing)
        busy = sorted(name for name, when in changed.items() if time.time() - when < config.schedule.settle_seconds)
        waiting = f"Files are still being written for {first_few(busy)}."
        settled = [name for name in run.languages if name not in busy]
        # A tokenizer that is still to be trained needs all of its languages.
        training = [one.languages for one in run.decisions.values() if one.is_new and config.tokenizer.needs_sample]
        if not settled or any(set(languages) & set(busy) and set(languages) - set(busy) for languages in training):
            return StaleLanguages(why_none=waiting)
        graph = whole.of_languages(settled)
        try:
            plans = [graph.plan(step, _MOST_READ_BYTES) for step in run.request.steps]
            stale = [name for name in settled if any(plan[name].causes or plan[name].error for plan in plans)]
        except TooMuchToRead:
            stale = settled
        stale = stale or (settled[:1] if whole.data_set_changes() else [])
        return StaleLanguages(
            {name: _signature(graph, name) for name in stale}, waiting if busy else "Nothing changed."
        )


def _signature(graph: Graph, language: str) -> str:
    run = graph.run
    files = [(file.slot, file.entry.stamp or file.entry.size) for file in run.listing.files.get(language, ())]
    decision = run.decisions[run.group_of(language)]
    return hash_value([files, run.settings, decision.settings_key, graph.data_set_changes()])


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
