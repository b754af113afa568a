"""A conversation as the samples that are trained on: its text, cut into untrained and trained pieces."""

import contextlib
import datetime
import functools
from typing import Any, NamedTuple

import orjson

from tokenize_pipeline.chat import probes
from tokenize_pipeline.chat.dialect import dialect_of
from tokenize_pipeline.chat.spans import Pieces, Spans, Unproven
from tokenize_pipeline.chat.template import Template, plain
from tokenize_pipeline.config.chat import TrainOn
from tokenize_pipeline.corpus.conversations import Conversation, Malformed, Message, Untrained
from tokenize_pipeline.errors import BadData

_REMEDY = (
    "Set `chat.template` to a template with {% generation %} marks around what the assistant writes and the token that "
    "ends its turn, or set `chat.train_on: all`"
)


class Sample(NamedTuple):
    messages: list[Message]  # As the template was given them.
    pieces: Pieces  # An even number.


class Renderer:
    """One template. A template whose spans cannot be established is refused here, before any conversation."""

    def __init__(self, source: str, tokens: dict[str, str], train_on: TrainOn, date: datetime.date) -> None:
        self.template = Template(source, tokens, date)
        self._dialect, self._train_on, self._eos = dialect_of(self.template), train_on, tokens.get("eos_token")
        self._spans_with = functools.lru_cache(64)(self._learn_spans)
        try:
            self._spans = None if train_on == "all" else self._learn_spans(b"null")
        except Unproven as error:
            raise BadData(f"The chat template's loss mask cannot be established: {error}. {_REMEDY}.") from None

    @property
    def frame(self) -> str:
        """What the template writes around a plain exchange."""
        texts = []
        for start in ([], [probes.RULES]):
            with contextlib.suppress(Malformed):
                messages = self._dialect.adapt([*start, probes.QUESTION, probes.ANSWER])
                texts.append(plain(self.template.render(messages, None)))
        return "".join(texts)

    @property
    def ending(self) -> str | None:
        """What is trained after a reply's words. None if all is trained."""
        if self._spans is None:
            return None
        rendered = self.template.render(self._dialect.adapt([probes.QUESTION, probes.ANSWER]), None)
        return "".join(self._spans.cut(rendered)[1::2]).partition(probes.ANSWER["content"])[2]

    def samples(self, conversation: Conversation) -> list[Sample]:
        """One, or with `train_on: each` one for each reply. Raises `Malformed`."""
        messages = self._dialect.messages_of(conversation)
        if self._train_on in ("assistant", "all"):
            return [self._sample(conversation, messages)]
        replies = [n for n, one in enumerate(messages) if one["role"] == "assistant" and type(one) is not Untrained]
        if not replies:
            return [self._sample(conversation, messages)]
        context = [Untrained(one) if one["role"] == "assistant" else one for one in messages]
        if self._train_on == "last":
            context[replies[-1]] = messages[replies[-1]]
            return [self._sample(conversation, context)]
        return [self._sample(conversation, [*context[:n], messages[n]]) for n in replies]

    def _sample(self, conversation: Conversation, messages: list[Message]) -> Sample:
        rendered = self.template.render(messages, conversation.tools, conversation.variables)
        if (spans := self._spans) is None:
            return Sample(messages, ["", plain(rendered)])
        try:
            if conversation.variables:
                spans = self._spans_with(orjson.dumps(conversation.variables))
            if spans.fault_with_tools and (conversation.tools or any(map(_is_about_tools, messages))):
                raise Unproven(spans.fault_with_tools)
            pieces = spans.trained(messages, rendered)
        except Unproven as error:
            raise Malformed(f"its loss mask cannot be established: {error}. {_REMEDY}") from None
        if len(pieces) % 2:
            pieces.append("")
        return Sample(messages, pieces)

    def _learn_spans(self, variables: bytes) -> Spans:
        return Spans(self.template, self._dialect, orjson.loads(variables), self._eos)


def _is_about_tools(message: dict[str, Any]) -> bool:
    return "tool_calls" in message or message["role"] not in ("user", "assistant", "system")
