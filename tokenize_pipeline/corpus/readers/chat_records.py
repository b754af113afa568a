"""Whole records as conversations."""

from typing import Any

from tokenize_pipeline.corpus.conversations import Conversation, Malformed, read_conversation
from tokenize_pipeline.corpus.files import ReadOptions
from tokenize_pipeline.corpus.readers.base import Bad, Batch
from tokenize_pipeline.corpus.readers.json_records import field_of


def as_conversations(batch: Batch, options: ReadOptions) -> Batch:
    """Each text is then a `Conversation`, None for an empty one, or `Bad`."""
    languages = None
    if name := options.language_field:
        found = [field_of(record, "language_field", name) for record in batch.texts]
        languages = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in found]
    records = batch.texts
    if options.kind.format in ("parquet", "arrow"):
        records = [{name: _without_nulls(value) for name, value in record.items()} for record in records]
    conversations = [_conversation(record, options.messages_field) for record in records]
    return batch._replace(texts=conversations, languages=languages)


def _without_nulls(value: Any) -> Any:
    """A table gives each tool, and each call's arguments, the fields of all the others."""
    if type(value) is list:
        return list(map(_without_nulls, value))
    if type(value) is dict:
        return {
            key: item if type(item) is str else _without_nulls(item) for key, item in value.items() if item is not None
        }
    return value


def _conversation(record: Any, names: tuple[str, ...]) -> Conversation | Bad | None:
    if isinstance(record, bytes):
        return Bad("the record is plain text, or is not valid UTF-8. Add the file to `exclude`, or set `encoding`")
    if isinstance(record, list) and len(names) == 1:
        record = {names[0]: record}  # Some files hold the messages alone on each line.
    for name in names:
        if type(record) is not dict or name not in record:
            if isinstance(value := field_of(record, "messages_field", name), Bad):
                return value
            record = record | {name: value}
    try:
        return read_conversation(record, names)
    except Malformed as error:
        return Bad(str(error))
