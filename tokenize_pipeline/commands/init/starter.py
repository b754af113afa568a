"""A commented pipeline.yaml, and the lines that say what it will read."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenize_pipeline.commands.init.grouping import Draft
from tokenize_pipeline.commands.init.proposal import Proposal, propose, reasons
from tokenize_pipeline.config import parse_config
from tokenize_pipeline.config.models import Origin
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.quantities import counted, first_few, human_bytes
from tokenize_pipeline.store.credentials import redact

_TRAINING = """\
  train:                     # or, for an existing one: load: openai-community/gpt2
    vocab_size: 32000
"""
_TEMPLATE = """\
# Paths start at this file's folder. `tokenize-pipeline status` says what a run would do.
sources:
{sources}{languages}
on_bad_record: fail          # or skip: list each bad record and go on

# splits:                    # held out by a hash of the text; the rest is train
#   validation: 0.01

tokenizer:
{tokenizer}{chat}
packing:
  sequence_length: 2048
  strategy: {strategy}
  append: false              # true: new files become new shards, and the old ones are shared

output:
  path: {output}
  formats: [huggingface]     # also {formats}
"""
_FOR_TEXT = {
    "chat": "",
    "strategy": "concat           # or chunk, best_fit, sentences, documents",
    "formats": "parquet, fairseq, megatron, nanotron, llmc, raw",
}
_FOR_CHAT = {
    "chat": """
chat:
  # template: chat.jinja     # default: the tokenizer's own
  train_on: assistant        # or last, each, all
  too_long: drop             # or truncate, fail
""",
    "strategy": "best_fit         # or documents",
    "formats": "parquet, raw",
}
_NEEDS_TEMPLATE = (
    "Conversations need a chat template. Set `tokenizer.load` to the model that you will train, as `--tokenizer` does; "
    "or, for a new tokenizer, set `chat.template` and list its control tokens in `tokenizer.special_tokens`."
)
_SHOWN_CHARACTERS = 100


def starter_config(path: str, root: Path, tokenizer: str | None, text_field: str | None = None) -> tuple[str, Proposal]:
    """The file's text, and what it will read."""
    if redact(path) != path:
        raise PipelineError(
            "The URL holds a credential, which would be written into the config. Remove it from the URL, and give it "
            "through the environment or `storage_options`."
        )
    if "://" not in path:
        absolute = Path(path).expanduser().absolute()
        path = os.path.relpath(absolute, root) if absolute.is_relative_to(root.parent) else str(absolute)
    # A folder of the user's that is called `out` stays input.
    output = "shards" if Path(path).parts[:1] == ("out",) else "out"
    proposal = propose(
        parse_config({"sources": [{"path": path}], "output": {"path": output}}, Origin(root)), text_field
    )
    if not tokenizer and any(
        file.options.traits.holds_ids for files in proposal.listing.files.values() for file in files
    ):
        raise PipelineError(f"{path} holds token arrays. Name the tokenizer that made them with `--tokenizer`.")
    has_chat = any("messages_field" in draft.settings for draft in proposal.drafts)
    if has_chat and not tokenizer:
        proposal.warnings.append(_NEEDS_TEMPLATE)
    text = _TEMPLATE.format(
        **(_FOR_CHAT if has_chat else _FOR_TEXT),
        sources="".join(f"{line}\n" for draft in proposal.drafts for line in _source_lines(draft)),
        languages=f"languages: {_quoted(proposal.languages)}\n" if proposal.languages else "",
        tokenizer=f"  load: {_quoted(tokenizer)}\n" if tokenizer else _TRAINING,
        output=output,
    )
    return text, proposal


def describe(proposal: Proposal, with_text: bool = True) -> Iterator[str]:
    for number, draft in enumerate(proposal.drafts):
        files = proposal.files_of(number)
        size = human_bytes(sum(file.entry.size for file in files))
        yield f"Source {draft.name}: {counted(len(files), 'file')}, {size}, from {redact(draft.path)}"
        has_fields = any(not member.reading.is_plain and member.reading.texts for member in draft.members)
        is_table = any("text_field" in file.options.traits.settings for file in files)
        is_table &= "messages_field" not in draft.settings
        settings = ({"text_field": "text"} if has_fields and is_table else {}) | draft.settings
        if settings:
            yield "  " + "; ".join(f"{name}: {_quoted(value)}" for name, value in settings.items())
        splits = Counter(file.split or TRAIN for file in files)
        counts = [f"{split} ({counted(count, 'file')})" for split, count in sorted(splits.items())]
        yield f"  Languages: {first_few(draft.languages, 30)}. Splits: {', '.join(counts)}."
        if with_text and (start := _first_document(draft)):
            yield f"  Starts: {_quoted(start[:_SHOWN_CHARACTERS])}{'…' * (len(start) > _SHOWN_CHARACTERS)}"
    if proposal.left_out:
        yield "Left out:"
        yield from reasons(proposal.left_out)
    yield from proposal.warnings


def _first_document(draft: Draft) -> str:
    members = sorted(draft.members, key=lambda member: bool(member.split))
    text = next((text for member in members for text in member.reading.texts), "")
    end = {"line": "\n", "paragraph": "\n\n"}.get(draft.settings.get("documents", ""))
    return text.lstrip().partition(end)[0] if end else text


def _source_lines(draft: Draft) -> Iterator[str]:
    yield f"  - name: {_quoted(draft.name)}"
    yield from (f"    {name}: {_quoted(value)}" for name, value in {"path": draft.path, **draft.settings}.items())
    if draft.excludes:
        yield "    exclude:"
        yield from (f"      - {_quoted(glob):<20} # {_quoted(why)[1:-1]}" for glob, why in draft.excludes.items())


def _quoted(value: Any) -> str:
    """JSON is YAML, once the characters that YAML takes for line ends or refuses are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(
        r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text
    )
