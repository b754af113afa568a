"""The data card: a README that says what a snapshot holds and how to load it, wherever the output is copied.

It names no credential and no place on the machine that built it.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import orjson
import yaml

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import describe_source
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.corpus.patterns import split_path
from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.formats.lines import all_instructions, describe_frame
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.publishing.description import describe_data_set, describe_mixtures
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.publishing.plans import plan_rows, plan_text
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.quantities import counted, first_few
from tokenize_pipeline.store.keys import checksum

CARD = "README.md"
# The last line tells our card, unedited, from a README that a person wrote.
_SIGNATURE = re.compile(rb"(?P<text>.*)<!-- tokenize-pipeline (?P<id>\S+) (?P<checksum>\w+) -->\n", re.DOTALL)


def describe_sources(config: Config, files: list[SourceFile]) -> list[str]:
    counts = Counter(file.source for file in files)
    return [f"{_public(describe_source(config.sources[n]))} ({counted(count, 'file')})" for n, count in counts.items()]


def update_card(published: DataSet, note: Callable[[str], None]) -> None:
    place, snapshot = published.root / CARD, published.snapshot
    if place.exists():
        signed = _SIGNATURE.fullmatch(place.read())
        if signed is None or signed["checksum"].decode() != checksum(signed["text"]):
            note(f"{place} was written or edited by a person, so it is left as it is. Delete it to get a data card.")
            return
        if signed["id"].decode() == snapshot.id:
            return
    text = ("\n".join(_lines(published)) + "\n\n").encode()
    place.write(text + f"<!-- tokenize-pipeline {snapshot.id} {checksum(text)} -->\n".encode(), durable=True)


def _lines(published: DataSet) -> Iterator[str]:
    snapshot = published.snapshot
    manifests = list(filter(None, map(published.manifest, snapshot.members)))
    front = {"tags": ["tokenize-pipeline"], "task_categories": ["text-generation"]}
    configs = _hub_configs(manifests, is_whole=bool(snapshot.vocabulary) and not snapshot.missing)
    yield f"---\n{yaml.safe_dump(front | ({'configs': configs} if configs else {}), allow_unicode=True)}---\n"
    yield "# Tokenized data set\n"
    yield f"This is snapshot `{snapshot.id}`, with {counted(snapshot.tokens, 'token')}. See `dataset.json`.\n"
    if snapshot.missing:
        yield f"**It is not complete:** {_code(first_few(list(snapshot.missing), 30))} is expected, but not built.\n"
    yield "| Part | Split | Documents | Tokens | Folder |\n|---|---|--:|--:|---|"
    for manifest in manifests:
        for name, split in manifest.splits.items():
            folder = f"{manifest.language}/{manifest.version}/{name}"
            yield f"| `{manifest.language}` | `{name}` | {split.documents:,} | {split.tokens:,} | `{folder}` |"
    for manifest in (manifest for manifest in manifests if manifest.strata):
        plan = plan_text(manifest.language.partition("/")[2], plan_rows(manifest.strata))
        yield f"\n## `{manifest.language}`\n\n{_block(plan, 'text')}"
    yield "\n## Sources\n"
    for language, member in snapshot.members.items():
        yield f"- `{language}`: {', '.join(map(_code, member.sources)) or 'not recorded'}"
    yield "\nIn each version, `sources.json` has each file's digest, and `documents.parquet` each text's origin."
    yield "\n## Settings"
    users: dict[bytes, list[str]] = {}  # By settings, as JSON, which is far quicker to write than YAML.
    for manifest in manifests:
        users.setdefault(orjson.dumps(_settings(manifest), option=orjson.OPT_SORT_KEYS), []).append(manifest.language)
    for settings, languages in users.items():
        shown = yaml.safe_dump(orjson.loads(settings), allow_unicode=True)
        yield f"\nFor {_code(first_few(languages, 30))}:\n\n{_block(shown, 'yaml')}"
    yield "\n## Loading\n\nRun these in this folder. `tokenize-pipeline verify .` checks every file of a copy."
    for data in [*describe_data_set(published, root="."), *describe_mixtures(published, ".")]:
        size, names = counted(data.tokenizer.vocab_size, "id"), first_few([one.name for one in data.languages], 30)
        yield f"\nThe tokenizer of {_code(names)} is in `{data.tokenizer_path}`, and has {size}."
        yield f"\n{_block(describe_frame(data), 'text')}"
        if any(format.has_blend or format.rename_tokenizer for format in get_formats(data.formats)):
            yield "\nMegatron and nanotron need absolute paths, so in a copy first run `tokenize-pipeline relocate .`."
        for found in all_instructions(data):
            if found.lines:
                yield f"\n### {found.trainer} ({found.format})\n\n{_block(chr(10).join(found.lines), found.syntax)}"


def _hub_configs(manifests: list[VersionManifest], is_whole: bool) -> list[dict[str, Any]]:
    """What `datasets.load_dataset` and the Hub read: all the languages by default, and each by its name."""

    def config(name: str, chosen: list[VersionManifest]) -> dict[str, Any]:
        paths: dict[str, list[str]] = {}
        for manifest in chosen:
            for split, facts in manifest.splits.items():
                for format in get_formats(facts.formats):
                    if format.hub_files and facts.formats[format.name]:
                        path = f"{manifest.language}/{manifest.version}/{split}/{format.name}/{format.hub_files}"
                        paths.setdefault(re.sub(r"\W", "_", split), []).append(path)
        return {"config_name": name, "data_files": [{"split": split, "path": found} for split, found in paths.items()]}

    languages = [manifest for manifest in manifests if not manifest.strata]
    configs, names = [config(one.language, [one]) for one in languages], [one.language for one in languages]
    if is_whole and names != ["default"] and all(found["data_files"] for found in configs):
        configs.insert(0, config("all" if "default" in names else "default", languages))
    configs += [config(one.language.replace("/", "-"), [one]) for one in manifests if one.strata]
    return [found for found in configs if found["data_files"]]


def _settings(manifest: VersionManifest) -> dict[str, Any]:
    settings = manifest.settings
    tokenizer = settings[TRAINED_TOKENIZER]["tokenizer"] | settings[TOKENIZED_DOCUMENTS]["tokenizer"]
    sample = {} if tokenizer["load"] and "extend" not in tokenizer else settings[SAMPLED_CORPUS]
    name = manifest.language.partition("/")[2]
    mixture = {"mixtures": {name: settings[MIXED_SHARDS]["mixtures"][name]}} if manifest.strata else {}
    return _shown({**sample, "tokenizer": tokenizer, **settings[PACKED_SHARDS], **mixture})


def _shown(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _shown(inner, key) for key, inner in value.items() if inner not in (None, [], {}, "")}
    if isinstance(value, list):
        return list(map(_shown, value))
    return _public(value) if name in ("load", "vocab_size", "tokenizer_name") and isinstance(value, str) else value


def _public(path: str) -> str:
    """Of a path outside the project, only its last fixed name and what follows."""
    path = path.removeprefix("file://")
    if "://" in path or not os.path.normpath(path).startswith(("/", "~", "..")):
        return path
    start, rest = split_path(path)
    return "/".join(["…", start.rpartition("/")[2], *rest])


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    """Users' text, so that it is never read as Markdown."""
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{' '.join(text.splitlines())}{gap}{fence}"


def _block(text: str, syntax: str) -> str:
    return f"{_fence(text, 3)}{syntax}\n{text.rstrip()}\n{_fence(text, 3)}"
