"""What `run`, `status` and `verify` print for people."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenize_pipeline.cli.terminal import print_table, say
from tokenize_pipeline.commands.run import RunResult
from tokenize_pipeline.commands.verify import Verdict
from tokenize_pipeline.config import Config
from tokenize_pipeline.config.file import may_hold_secret
from tokenize_pipeline.formats.lines import all_instructions, describe_frame
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS
from tokenize_pipeline.publishing.plans import plan_text
from tokenize_pipeline.publishing.snapshots import member_name
from tokenize_pipeline.quantities import counted, first_few, human_bytes

_LEFT_OUT = ("empty", "rejected", "filtered", "duplicates", "held_out_copies", "contaminated", "too_long")
_SHOWN_IF_ANY = (*_LEFT_OUT, "truncated", "rows", "padding", "overlap", "dropped")


def print_run(config: Config, result: RunResult) -> None:
    measured = {language: found for language, found in result.languages.items() if "tokens" in found}
    if measured:
        columns = ["documents", "tokens", *(n for n in _SHOWN_IF_ANY if any(f.get(n) for f in measured.values()))]
        rows = [
            [
                language,
                "waiting" if found.get("waiting") else "built" if found["built"] else "cached",
                *(found.get(n, 0) for n in columns),
                f"{found['bytes_per_token']:.2f}",
            ]
            for language, found in measured.items()
        ]
        if len(rows) > 1:
            rows.append(
                ["total", "", *(sum(found.get(name, 0) for found in measured.values()) for name in columns), ""]
            )
        print_table(["language", "", *columns, "bytes/token"], rows, left=2)
        for language, found in measured.items():
            if "conversations" in found:
                say(f"{language}: {_describe_chat(found)}")
        for engine, reason in dict.fromkeys((found["engine"], found["engine_reason"]) for found in measured.values()):
            how = f"because {reason}" if reason else "and its ids were spot-checked against the `tokenizers` library"
            say(f"The engine is {engine}, {how}.")
    if not measured:
        for path in dict.fromkeys(found["path"] for found in result.languages.values() if "path" in found):
            say(f"The result is in {path}")
    for name, mixture in result.mixtures.items():
        if not mixture["built"]:  # A build has printed its plan already.
            say(plan_text(name, mixture["plan"]))
        if "conversations" in mixture:
            say(f"The mixture {name} draws on {_describe_chat(mixture)}")
    work = result.work
    count = sum(mixture["built"] for mixture in result.mixtures.values())
    mixed = f", {counted(count, 'mixture')} mixed" if count else ""
    if result.dagster_run_id is None:
        say("Nothing changed.")
    elif result.languages:
        say(
            f"In {result.seconds:.1f} s: {counted(work['tokenizers_trained'], 'tokenizer')} trained, "
            f"{counted(work['files_tokenized'], 'file')} tokenized, "
            f"{counted(work['languages_packed'], 'language')} packed{mixed}."
        )
    if result.snapshot:
        say(f"The current snapshot is {result.snapshot}.")
    freeable = {"gc": result.unused_cache_bytes, "gc --old-versions": result.old_version_bytes}
    if offers := [f"`{command}` frees {human_bytes(size)}" for command, size in freeable.items() if size]:
        say(f"To free disk: {', and '.join(offers)}{' more' * (len(offers) - 1)}.")
    print_instructions(config, result.published)


def _describe_chat(found: dict[str, Any]) -> str:
    text = (
        f"{counted(found['conversations'], 'conversation')} of {found['tokens_per_conversation']:,.0f} tokens on "
        f"average, and {found['longest_conversation']:,} at most."
    )
    if "trained_share" not in found:
        return f"{text} {found['conversations_trained_share']:.1%} of their tokens are trained."
    return f"{text} {found['trained_share']:.1%} of the tokens in the shards are trained."


def print_instructions(config: Config, published: Sequence[PublishedData]) -> None:
    """The lines are not indented, so that they can be pasted as they are."""
    if published and "://" in published[0].root:
        published = _print_copy_command(config, published)
    for data in published:
        languages = "all languages" if data.is_whole else first_few([one.name for one in data.languages], 8)
        languages = f"the mixture {data.mixture}" if data.mixture else languages
        say(f"\n{describe_frame(data)}" if data.is_whole else f"\nFor {languages}: {describe_frame(data)}")
        if missing := sorted(set(config.output.formats) - set(data.formats)):
            say(f"Some of these languages are not built as {' and '.join(missing)} yet. Run all of them first.")
        instructions = all_instructions(data)
        for found in instructions:
            if found.why_not:
                say(f"{found.trainer} cannot take this output ({found.format}): {'; '.join(found.why_not)}.")
        for found in instructions:
            if found.lines:
                say(f"\nTo train on {languages} with {found.trainer} ({found.format}):")
                say("\n".join(found.lines))


def _print_copy_command(config: Config, published: Sequence[PublishedData]) -> list[PublishedData]:
    """Returns the data as it will be in the copy."""
    url = published[0].root
    folder = str(Path.cwd() / "shards" / url.partition("://")[2].replace("/", "-"))
    words = ["tokenize-pipeline", "copy", url, folder]
    if config.storage_options and config.origin.file:
        words += ["--config", str(config.origin.file)]
    say("\nThe trainers read local files, so first copy the output:")
    # These may hold a credential, so they are not printed.
    if any(override.startswith("storage_options") for override in config.origin.overrides):
        say("# Add your --set storage_options arguments.")
    say(shlex.join(words))
    return [dataclasses.replace(data, root=folder) for data in published]


def print_status(found: dict[str, Any]) -> None:
    for name, mixture in found["mixtures"].items():
        if mixture["plan"]:
            say(plan_text(name, mixture["plan"], mixture["is_estimate"]) + "\n")
    if found["up_to_date"]:
        say(f"Up to date: {first_few(list(found['languages']), 30)}. A run would build nothing.")
        return
    # Languages that are in the same state share their rows.
    states: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for language, step in found["languages"].items():
        state = {"cannot build": step["error"]} if step["error"] else step["stale"] or {"nothing": "up to date"}
        states.setdefault(tuple(state.items()), []).append(language)
    rows = [
        [first_few(languages, 8) if number == 0 else "", asset, why]
        for state, languages in states.items()
        for number, (asset, why) in enumerate(state)
    ]
    for name, mixture in found["mixtures"].items():
        if why := mixture["error"] or mixture["stale"]:
            rows.append([member_name(name), "cannot build" if mixture["error"] else MIXED_SHARDS, why])
    print_table(["language", "a run would build", "why"], rows, left=3)
    for change in found["data_set"]:
        say(f"The data set would change. {change}.")
    estimate = found["estimate"]
    files = estimate["files_to_tokenize"]
    say(f"A run would tokenize {counted(files, 'file')}." if files else "A run would not have to tokenize anything.")
    for place in ("cache", "output"):
        needed, free = estimate[f"{place}_bytes"], estimate[f"{place}_free_bytes"]
        room = "" if free is None else f", and {'only ' * (free < needed)}{human_bytes(free)} is free"
        if needed:
            say(f"The {place} would grow by about {human_bytes(needed)}{room}.")


def print_history(snapshots: list[dict[str, Any]]) -> None:
    rows = [[one["id"], one["time"] or "", f"{one['tokens']:,}", "\n".join(one["changes"])] for one in snapshots]
    print_table(["snapshot", "time", "tokens", "what changed"], rows, left=4)


def print_verdicts(config: Config | None, verdicts: list[Verdict]) -> None:
    for verdict in verdicts:
        name = f"{verdict.language}/{verdict.version}"
        if not verdict.faults:
            say(f"{name}: ok, {counted(verdict.files, 'file')}, {human_bytes(verdict.bytes)}")
        for file, fault in verdict.faults.items():
            say(f"{name}/{file}".rstrip("/") + f" {fault}")
    broken = [verdict.language for verdict in verdicts if verdict.faults and verdict.is_current]
    steps = sorted({MIXED_SHARDS if "/" in name else PACKED_SHARDS for name in broken})
    forcing = [word for step in steps for word in ("--force", step)]
    if broken and config is None:
        say(f"If this is a copy, copy those files again. Otherwise, run its config with `{' '.join(forcing)}`.")
    elif broken and config:
        overrides = [text for text in config.origin.overrides if not may_hold_secret(text, config)]
        words = ["tokenize-pipeline", "run", str(config.origin.file), *forcing]
        words += [word for override in overrides for word in ("--set", override)]
        words += [word for language in broken if MIXED_SHARDS not in steps for word in ("--language", language)]
        say(f"To rebuild: {shlex.join(words)}")
        if len(overrides) < len(config.origin.overrides):
            say("Add your other `--set` options. They are not printed, because they may hold a secret.")
