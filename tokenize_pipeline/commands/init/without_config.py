"""The config of `run --input`: the sources that `init` would write."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.config import Config, parse_config
from tokenize_pipeline.config.models import Origin
from tokenize_pipeline.corpus.matching import reach_of
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.manifests import read_manifest, write_manifest

_ON_SOURCES = re.compile(r"\s*sources\b")
_LIMIT = re.compile(r"\s*sources\W+\d+\W+max_files\b")


@dataclass(frozen=True)
class _Choice:
    """Kept while the files stay the same, so that a run with nothing to do opens none of them."""

    files: str
    chosen: str  # The settings and their description, as JSON that can also spell a name that is not UTF-8.


def config_for_input(path: str, tokenizer: str | None, overrides: Sequence[str], say: Callable[[str], None]) -> Config:
    """An override that says how to read the source leaves nothing to choose."""

    def config(settings: dict[str, Any], overrides: Sequence[str]) -> Config:
        return parse_config(settings | {"tokenizer": {"load": tokenizer}}, Origin(overrides=tuple(overrides)))

    if any(_ON_SOURCES.match(text) and not _LIMIT.match(text) for text in overrides):
        return config({"sources": [{"path": path}]}, overrides)
    plain = config({"sources": [{"path": path}]}, [text for text in overrides if not _ON_SOURCES.match(text)])
    reach, place = reach_of(plain, plain.sources[0]), Project(plain).remembered("inputs")
    stamps = [(match.name, match.entry.stamp) for match in reach.matches]
    files = hash_value(ascii([path, stamps, sorted(reach.left_out)]))
    if (choice := read_manifest(_Choice, place)) and choice.files == files:
        settings, lines = json.loads(choice.chosen)
        say("\n".join(lines))
        return config(settings, overrides)
    from tokenize_pipeline.commands.init.proposal import propose
    from tokenize_pipeline.commands.init.starter import describe

    proposal = propose(plain)
    say("\n".join(describe(proposal)))
    # Neither a credential nor a document's text is written down.
    if all(stamp for _, stamp in stamps) and redact(path) == path:
        write_manifest(place, _Choice(files, json.dumps([proposal.settings, [*describe(proposal, with_text=False)]])))
    return config(proposal.settings, overrides)
