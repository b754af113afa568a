"""Keeping a control token that a message spells apart from one that the template writes."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import orjson

from tokenize_pipeline.corpus.conversations import Conversation, Message, text_of
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.tokenizer.vocabulary import Spec

# Data sets hold reasoning between these, in the assistant's content, and templates look for them there.
_THINK_TAGS = {"<think>", "</think>"}


class ControlTokens:
    """The special tokens, and the other added tokens that the template spells, such as DeepSeek's <｜User｜>.

    The assistant may write the latter, as it does <tool_call>, unless they are in the `frame` of a plain exchange.
    """

    def __init__(self, spec: Spec, literals: str, frame: str) -> None:
        added = [token for token in spec["added_tokens"] if token["content"].strip()]
        framing = {token["content"] for token in added if token["special"] or token["content"] in frame}
        self.spellings = framing | {token["content"] for token in added if token["content"] in literals}
        self.pattern = re.compile(_any_of(self.spellings))
        self._starts = re.compile(f"(?=(?:{_any_of(self.spellings)})).", re.DOTALL)
        self._starts_in_reply = re.compile(f"(?=(?:{_any_of(framing - _THINK_TAGS)})).", re.DOTALL)
        # One search for each first byte: `re` finds a literal start many times faster than a choice of starts.
        in_json = sorted(orjson.dumps(token)[1:-1].decode("latin-1") for token in self.spellings)
        self._in_json = [
            re.compile(_any_of(tokens).encode("latin-1")) for _, tokens in itertools.groupby(in_json, lambda t: t[0])
        ]

    def hide(self, conversation: Conversation) -> tuple[Conversation, str] | None:
        """A copy in which a key breaks up each spelling, and that key. None if it spells no control token."""
        if conversation.is_plain and not any(pattern.search(conversation.content) for pattern in self._in_json):
            return None
        key = checksum(conversation.content)  # No text holds its own hash.
        messages = [self._hide_message(message, key) for message in conversation.messages]
        tools, variables = (_broken_up(value, self._starts, key) for value in conversation[1:3])
        hidden = conversation._replace(messages=messages, tools=tools, variables=variables)
        return None if hidden == conversation else (hidden, key)

    def _hide_message(self, message: Message, key: str) -> Message:
        starts = self._starts_in_reply if message["role"] == "assistant" else self._starts
        if isinstance(message.get("content"), list) and starts.search(text_of(message)):
            message = type(message)(message, content=text_of(message))  # A spelling may span two parts.
        return _broken_up(message, starts, key) if self._may_spell(message) else message

    def _may_spell(self, message: Message) -> bool:
        content = orjson.dumps(message)
        return any(pattern.search(content) for pattern in self._in_json)


def _broken_up(value: Any, starts: re.Pattern[str], key: str) -> Any:
    if isinstance(value, str):
        return starts.sub(rf"\g<0>{key}", value)
    if isinstance(value, list):
        return [_broken_up(item, starts, key) for item in value]
    if isinstance(value, dict):
        return type(value)({_broken_up(k, starts, key): _broken_up(v, starts, key) for k, v in value.items()})
    return value


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of the words, as a tree: Gemma has thousands of special tokens."""
    words = sorted(words)
    branches = [
        re.escape(first) + _any_of(word[1:] for word in group)
        for first, group in itertools.groupby(filter(None, words), lambda word: word[0])
    ]
    if not branches:
        return "" if words else "(?!)"
    if "" in words:
        branches.append("")
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"
