"""Looking at a file or folder to propose its `sources`, for `init`."""

import contextlib
import csv
import itertools
import json
import re
from collections import Counter
from typing import Any

from tokenize_pipeline.corpus.files import ReadOptions, SourceFile
from tokenize_pipeline.corpus.patterns import compile_pattern
from tokenize_pipeline.corpus.readers.base import Input, read_batches
from tokenize_pipeline.corpus.readers.delimited import MAX_TITLE_LINES, headers
from tokenize_pipeline.corpus.readers.json_records import field_names
from tokenize_pipeline.corpus.streams import Unreadable, peek
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import HELD_OUT_NAMES, TRAIN

_ISO_639_1 = """aa ab af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz ee el
en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io is it iu ja jv ka
kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn
no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te
tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu"""
_LANGUAGE = re.compile(rf"({'|'.join(_ISO_639_1.split())})([-_][A-Za-z]{{2,4}})?|[a-z]{{3}}_[A-Z][a-z]{{3}}")
_SPLIT = re.compile(rf"({'|'.join((TRAIN, *HELD_OUT_NAMES))})(?![A-Za-z])")
_LONG_TEXT_FILE = 1 << 20


def guess_pattern(names: list[str]) -> str:
    """What to put after a folder's path so that its language and split folders count. It matches every file."""
    rows = [name.split("/") for name in names]
    segments: list[str] = []
    for level in range(min(map(len, rows))):
        found = {row[level] for row in rows}
        folders, files = all(len(row) > level + 1 for row in rows), all(len(row) == level + 1 for row in rows)
        stems = {name.partition(".")[0] for name in found} if files else found
        used = "/".join(segments)
        if "{split}" not in used and all((_SPLIT.match if files else _SPLIT.fullmatch)(name) for name in stems):
            segments.append("{split}" if folders else "{split}*")
        elif (
            "{language}" not in used
            and (folders or files)
            and 2 * sum(bool(_LANGUAGE.fullmatch(n)) for n in stems) > len(stems)
        ):
            segments.append("{language}" if folders else "{language}.*")
        else:
            segments.append("*")
    while segments and segments[-1] == "*":
        segments.pop()
    pattern = compile_pattern(tuple(segments))
    return "/".join(segments) if all(pattern.match(name) is not None for name in names) else ""


def guess_reading(files: list[SourceFile]) -> dict[str, Any]:
    """The settings that files of one format need, judged by the largest."""
    file = max(files, key=lambda file: file.entry.size)
    format = file.options.kind.format
    try:
        if format == "text" and file.entry.size * file.expansion > _LONG_TEXT_FILE:
            return {"documents": "paragraph" if re.search(rb"\n\r?\n", _head(file)) else "line"}
        if "text_field" not in file.options.traits.settings:
            return {}
        names = _field_names(file)
    except Unreadable as error:
        raise PipelineError(f"{file.location}: {error.reason}.") from None
    sizes = Counter({name: _text_size(file, name) for name in ["text", *names]})
    best = "text" if sizes["text"] else sizes.most_common(1)[0][0]
    if not sizes[best]:
        raise PipelineError(f"{file.location} has no field of text. Its fields are: {', '.join(names[:20]) or 'none'}.")
    return {} if best == "text" else {"text_field": best}


def _head(file: SourceFile) -> bytes:
    with file.location.open() as stream:
        return peek(Input(stream, file.options).utf8(by_line=False), 1 << 20)


def _field_names(file: SourceFile) -> list[str]:
    format = file.options.kind.format
    if format in ("csv", "tsv"):
        with contextlib.suppress(csv.Error):
            found = [
                header for line in _head(file).split(b"\n")[:MAX_TITLE_LINES] for header in headers(line, file.options)
            ]
            rows = [header.names for header in found if any(header.names)]
            widths = Counter(len(names) for names in rows if len(names) > 1)
            width = widths.most_common(1)[0][0] if len(rows) and len(rows[0]) + len(widths) > 1 and widths else 1
            return next((names for names in rows if sum(map(bool, names)) >= width - 1 and len(names) == width), [])
        return []
    if format in ("jsonl", "json"):
        with contextlib.suppress(ValueError, RecursionError):
            record = json.JSONDecoder().raw_decode(_head(file).decode(errors="replace").lstrip("[ \t\r\n"))[0]
            return field_names(record) if isinstance(record, dict) else []
        return []
    from tokenize_pipeline.corpus.readers.columnar import read_column_names

    with file.location.open() as stream:
        return read_column_names(Input(stream, file.options))


def _text_size(file: SourceFile, field: str) -> int:
    with file.location.open() as stream, contextlib.suppress(Unreadable):
        batches = read_batches(Input(stream, ReadOptions(file.options.kind, text_field=field)))
        values = itertools.islice((value for batch in batches for value in batch.texts), 200)
        texts = [text for value in values for text in (value if isinstance(value, list) else [value])]
        return sum(len(text) for text in texts if isinstance(text, str | bytes))
    return 0
