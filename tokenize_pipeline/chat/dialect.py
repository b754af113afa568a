"""The shape of messages that a template can read. Given another, many print nothing and raise no error."""

import contextlib
import itertools
import json
from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.chat import probes
from tokenize_pipeline.chat.template import Template, plain
from tokenize_pipeline.corpus.conversations import Conversation, Malformed, Message, text_of


@dataclass(frozen=True)
class Dialect:
    takes_strings: bool = True
    takes_parts: bool = False  # Content as a list of {"type": "text", "text": ...}.
    needs_content: bool = False  # Even beside tool calls.
    arguments_as_text: bool = False

    def messages_of(self, conversation: Conversation) -> list[Message]:
        is_ready = conversation.is_plain and self.takes_strings
        return conversation.messages if is_ready else self.adapt(conversation.messages)

    def adapt(self, messages: list[Message]) -> list[Message]:
        return list(map(self._adapt, messages))

    def _adapt(self, given: Message) -> Message:
        message = type(given)(given)
        if self.needs_content or "tool_calls" not in message:
            message.setdefault("content", "")
        content = message.get("content")
        if isinstance(content, str) and not self.takes_strings:
            message["content"] = [{"type": "text", "text": content}]
        elif isinstance(content, list) and not self.takes_parts:
            message["content"] = text_of(message)
        if self.arguments_as_text and "tool_calls" in message:
            message["tool_calls"] = [call | {"function": _as_text(call["function"])} for call in message["tool_calls"]]
        return message


def dialect_of(template: Template) -> Dialect:
    def text(dialect: Dialect, messages: list[Message]) -> str:
        with contextlib.suppress(Malformed):
            return plain(template.render(dialect.adapt(messages), None))
        return ""

    exchange = [probes.QUESTION, probes.ANSWER]
    with_strings, with_parts = text(Dialect(), exchange), text(Dialect(False, True), exchange)
    takes_parts = all(message["content"] in with_parts for message in exchange) and "'type'" not in with_parts
    takes_strings = not takes_parts or all(message["content"] in with_strings for message in exchange)
    takes_parts &= with_parts == with_strings or not takes_strings
    for as_text, needs_content in itertools.product((False, True), repeat=2):
        dialect = Dialect(takes_strings, takes_parts, needs_content, as_text)
        if probes.ARGUMENT in text(dialect, [probes.QUESTION, probes.CALL]):
            return dialect
    return Dialect(takes_strings, takes_parts, needs_content=True)


def _as_text(function: dict[str, Any]) -> dict[str, Any]:
    return function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}
