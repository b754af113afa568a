"""The lines to paste into one trainer, and the parts that several trainers' lines share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Literal

from tokenize_pipeline.formats.published import PublishedData, ShardFolder
from tokenize_pipeline.store.keys import hash_value

ADD_VALIDATION = "add `splits: {validation: 0.01}`"


@dataclass(frozen=True)
class Instructions:
    """Either lines, or the reasons why the trainer cannot take the output."""

    trainer: str
    format: str
    syntax: Literal["python", "sh", "yaml"] = "sh"
    lines: Sequence[str] = ()
    why_not: Sequence[str] = ()


def that_hold(reasons: Mapping[str, object]) -> list[str]:
    return [reason for reason, holds in reasons.items() if holds]


def work_name(data: PublishedData) -> str:
    """A name for what the lines make of these versions, so that files left from other versions never mix in."""
    return f"shards-{hash_value([language.folder for language in data.languages])[:8]}"


def join_files(folders: Sequence[ShardFolder], suffix: str, target: str) -> str:
    return f"cat {' '.join(f'{quote(folder.path)}/shard_*{suffix}' for folder in folders)} > {target}"


def smallest_shard(folders: Sequence[ShardFolder]) -> int:
    """In tokens."""
    return min(shard.tokens for folder in folders for shard in folder.shards)
