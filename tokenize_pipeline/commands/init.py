"""`init`: a commented pipeline.yaml for the data at a path."""

import json
import os
from pathlib import Path
from typing import Any

from tokenize_pipeline.config import parse_config
from tokenize_pipeline.config.models import Origin
from tokenize_pipeline.corpus.discover import Listing, discover, locate
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.corpus.guess import guess_pattern, guess_reading
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import redact

_TRAINING = """\
  train:                     # or, for an existing one: load: openai-community/gpt2
    vocab_size: 32000
"""
_TEMPLATE = """\
# Paths start at this file's folder. `tokenize-pipeline status` says what a run would do.
sources:
{sources}
on_bad_record: fail          # or skip: list each bad record and go on

# splits:                    # held out by a hash of the text; the rest is train
#   validation: 0.01

tokenizer:
{tokenizer}
packing:
  sequence_length: 2048
  strategy: concat           # or chunk, best_fit, sentences, documents

output:
  path: {output}
  formats: [huggingface]     # also parquet, fairseq, megatron, nanotron, llmc, raw
"""


def starter_config(path: str, root: Path, tokenizer: str | None) -> tuple[str, Listing]:
    """The file's text, and what it will read."""
    if redact(path) != path:
        raise PipelineError("The URL holds a credential, which would be written into the file. Use the environment.")
    if "://" not in path:
        absolute = Path(path).expanduser().absolute()
        path = os.path.relpath(absolute, root) if absolute.is_relative_to(root.parent) else str(absolute)
    # A folder of the user's that is called `out` stays input.
    output = "shards" if Path(path).parts[:1] == ("out",) else "out"

    def listing(sources: list[dict[str, Any]]) -> Listing:
        return discover(parse_config({"sources": sources, "output": {"path": output}}, Origin(root)))

    files = [file for found in listing([{"path": path}]).files.values() for file in found]
    if not tokenizer and any(file.options.traits.holds_ids for file in files):
        raise PipelineError(f"{path} holds token arrays. Name the tokenizer that made them with `--tokenizer`.")
    is_folder = locate(parse_config({"sources": [{"path": path}]}, Origin(root)), path).stat() is None
    if is_folder and not any(mark in path for mark in "{*?[") and not any(file.split for file in files):
        path = "/".join(filter(None, [path.rstrip("/"), guess_pattern([file.name for file in files])]))
    sources = _sources(path, files)
    lines = [
        f"  {'-' if number == 0 else ' '} {name}: {json.dumps(value, ensure_ascii=False)}\n"
        for source in sources
        for number, (name, value) in enumerate(source.items())
    ]
    chosen = f"  load: {json.dumps(tokenizer, ensure_ascii=False)}\n" if tokenizer else _TRAINING
    return _TEMPLATE.format(sources="".join(lines), tokenizer=chosen, output=output), listing(sources)


def _sources(path: str, files: list[SourceFile]) -> list[dict[str, Any]]:
    """One source, unless formats need different settings."""
    by_format: dict[str | None, list[SourceFile]] = {}
    for file in files:
        by_format.setdefault(file.options.kind.format, []).append(file)
    groups: dict[str, list[SourceFile]] = {}
    for members in by_format.values():
        groups.setdefault(json.dumps(guess_reading(members)), []).extend(members)
    sources = []
    for settings, members in groups.items():
        others = sorted({_suffix_glob(file) for file in files} - {_suffix_glob(file) for file in members})
        sources.append({"path": path, **json.loads(settings), **({"exclude": others} if others else {})})
    return sources


def _suffix_glob(file: SourceFile) -> str:
    return "*." + ".".join(file.name.split(".")[-2 if file.options.kind.compression else -1 :])
