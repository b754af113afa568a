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
from tokenize_pipeline.stages.context import Context, Request, assets_of
from tokenize_pipeline.stages.plan import make_plan
from tokenize_pipeline.stages.raw_corpus import unhashed_bytes
from tokenize_pipeline.stages.settings import settings_by_asset
from tokenize_pipeline.stages.tokenizer_choice import choose_tokenizer, settings_key
from tokenize_pipeline.store.keys import hash_value

# Dagster gives a tick a minute. With more than this to hash, the run finds out what changed.
_MOST_HASHED_BYTES = 2 * 10**9


@dataclass
class Due:
    # Each language, with a signature that stays the same until its files or the settings change.
    languages: dict[str, str] = field(default_factory=dict)
    why_none: str = ""


def find_due(config: Config) -> Due:
    config = config.model_copy(update={"compute": Compute()})  # A tick starts no cluster.

    def context_for(languages: tuple[str, ...] | None) -> Context:
        return Context(config, Request(languages, assets_of(config), keep_tokenizer=True))

    everything = context_for(None)
    changed = last_changes(everything.listing)
    busy = sorted(name for name, when in changed.items() if time.time() - when < config.schedule.settle_seconds)
    waiting = f"Files are still being written for {first_few(busy)}."
    settled = tuple(name for name in everything.languages if name not in busy)
    shares = not config.tokenizer.per_language and not config.tokenizer.load
    if not settled or (busy and shares and choose_tokenizer(everything, "").pointer is None):
        return Due(why_none=waiting)
    with contextlib.closing(context_for(settled)) as context:
        context.listing = everything.listing
        stale = list(settled)
        if unhashed_bytes(context) <= _MOST_HASHED_BYTES:
            stale = [name for name, step in make_plan(context).items() if step.stale or step.error]
        return Due({name: _signature(context, name) for name in stale}, waiting if busy else "Nothing changed.")


def _signature(context: Context, language: str) -> str:
    files = [
        (file.slot, file.entry.stamp or file.digest)
        for file in context.files.get(language, context.listing.files[language])
    ]
    return hash_value([files, settings_by_asset(context.config), settings_key(context, context.group_of(language))])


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
