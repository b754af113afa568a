"""Which of a rendered conversation's text the assistant writes.

A turn is what the template writes while its loop is at the assistant's message. The model is given the start of that,
the generation prompt, and writes the rest. Every rule is first proved on conversations whose words we know.
"""

import contextlib
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tokenize_pipeline.chat.dialect import Dialect
from tokenize_pipeline.chat.probes import (
    ANSWER,
    ARGUMENT,
    CALL,
    NEXT_ANSWER,
    NEXT_QUESTION,
    QUESTION,
    REASONED,
    RESULT,
    RULES,
    TOOLS,
)
from tokenize_pipeline.chat.template import (
    ASSISTANT,
    NESTED,
    OUTSIDE,
    RESUMED,
    SYSTEM,
    TOOL,
    UNTRAINED,
    USER,
    Stretch,
    Template,
    by_generation,
    by_writer,
    plain,
)
from tokenize_pipeline.corpus.conversations import Malformed, Message, Untrained

Pieces = list[str]  # A text cut into untrained and trained pieces in turn. The first is untrained, and may be empty.
Cut = Callable[[list[str]], Pieces]

_BEFORE = {
    USER: [QUESTION],
    TOOL: [QUESTION, CALL, RESULT],
    ASSISTANT: [QUESTION, NEXT_ANSWER],
    SYSTEM: [RULES],
    OUTSIDE: [],
}
_TWO_ROUNDS = [QUESTION, ANSWER, NEXT_QUESTION, NEXT_ANSWER]
_WITH_UNTRAINED = [QUESTION, Untrained(ANSWER), NEXT_QUESTION, NEXT_ANSWER]
_THINK = "<think>"
_OPEN_TAG = re.compile(r"(<[^<>]*|\[[^\[\]]*)\Z")
_TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")


class Unproven(Exception):
    """Says why a template's spans cannot be established."""


class _Opening(NamedTuple):
    header: str  # Every turn starts with it.
    prompt: str  # The header, and what the generation prompt fills in beyond it, such as <think>.
    writes_empty_block: bool = False  # Of reasoning, where a reply has none.
    comes_first: bool = True

    def length_in(self, turn: str) -> int:
        """How much of the turn the model is given."""
        header, prompt, writes_empty_block, comes_first = self
        start = turn.find(header)
        if start < 0 or (start and comes_first):
            raise Malformed(f"the chat template starts a reply with {turn[:40]!r}, and not with {header!r}")
        if prompt == header or not turn.startswith(prompt, start):
            return start + len(header)
        end = start + len(prompt)
        # The empty block's second line break joins the prompt's last token, so the model cannot write it.
        return end + (writes_empty_block and turn.startswith("\n</think>", end))


class Spans:
    """For one template with one set of variables. Raises `Unproven` if no rule holds."""

    def __init__(self, template: Template, dialect: Dialect, variables: dict[str, Any] | None, eos: str | None) -> None:
        self._template, self._dialect, self._variables, self._eos = template, dialect, variables or {}, eos
        self._openings: dict[str, _Opening] = {}
        self._trailer = ""
        self.cut: Cut = by_generation
        if not template.has_generation_marks or _fault(self._prove_turns):
            self.cut = self._by_turns
            self._trailer = self._learn_trailer()
            self._prove_turns()
        # These fail only the conversations that need them.
        with_tools = [RULES, QUESTION, CALL, RESULT, ANSWER], [QUESTION, CALL, RESULT, ANSWER], [QUESTION, CALL]
        self.fault_with_tools = _fault(lambda: self._prove_all(with_tools, TOOLS))
        self._fault_with_untrained = _fault(lambda: self._prove_all((_WITH_UNTRAINED,)))
        self._turn_is_one_piece = not _fault(self._prove_one_piece)

    def trained(self, messages: list[Message], rendered: list[str]) -> Pieces:
        pieces = self.cut(rendered)
        if not self._fault_with_untrained or Untrained not in map(type, messages):
            return pieces
        # The template copies its messages, as Mistral's do, and so loses which are only context.
        replies = [n for n, one in enumerate(messages) if one["role"] == "assistant"]
        wanted = [n for n in replies if type(messages[n]) is not Untrained]
        if not self._turn_is_one_piece or wanted != replies[-1:] or wanted[0] - 1 in replies or len(pieces) < 2:
            raise Unproven(self._fault_with_untrained)
        last = len(pieces) // 2 * 2 - 1
        return ["".join(pieces[:last]), *pieces[last:]]

    def _prove_one_piece(self) -> None:
        for messages in ([QUESTION, REASONED], [QUESTION, REASONED | CALL]):
            with contextlib.suppress(Malformed):
                if len(self.cut(self._render(messages))) // 2 != 1:
                    raise Unproven("a turn is in several pieces")

    def _by_turns(self, rendered: list[str]) -> Pieces:
        pieces, before, last = [""], OUTSIDE, OUTSIDE
        for writer, text in by_writer(rendered):
            if writer == ASSISTANT and text:
                start = self._opening(before).length_in(text)
                pieces[-1] += text[:start]
                pieces += text[start:], ""
            elif writer == RESUMED and text:
                pieces += text, ""
            elif writer == NESTED and last == ASSISTANT and (tag := _TAG.match(text)):
                pieces += tag[0], text[tag.end() :]  # The token by which the model hands over to a tool.
            elif writer == OUTSIDE and last == ASSISTANT and self._eos and text.strip() == self._eos:
                pieces += text, ""
            else:
                pieces[-1] += text
            if self._trailer and writer == ASSISTANT and text.endswith(self._trailer):
                pieces[-2:] = pieces[-2].removesuffix(self._trailer), self._trailer
            if writer not in (NESTED, RESUMED):
                before = ASSISTANT if writer == UNTRAINED else writer
            if text and writer != RESUMED:
                last = writer
        return pieces

    def _learn_opening(self, before: str) -> _Opening:
        """What the turns that follow this writer have in common with the generation prompt there."""
        context = _BEFORE[before]
        replies = [ANSWER], [REASONED], [CALL], _TWO_ROUNDS[1:], [REASONED, *_TWO_ROUNDS[2:]]
        number = len(self._turns(context))
        turns = [found[number] for reply in replies if len(found := self._turns([*context, *reply])) > number]
        if not turns or ANSWER["content"] not in turns[0]:
            raise Malformed("the chat template does not show where the assistant's turn starts")
        lead, prompt = turns[0].partition(ANSWER["content"])[0], self._generation_prompt(context)
        usual = None if before == USER else self._opening(USER)
        if usual and usual.header.strip() and usual.header in lead:
            # The turn may start with more, such as a default system prompt.
            return usual._replace(comes_first=False)
        if not prompt or before not in (USER, TOOL):
            # With no generation prompt to go by, the header is what comes before the words in every turn.
            header = _header(_common_start([lead, *turns])).rstrip(" ")
            return _Opening(header, header)
        shared = _common_start([*turns, prompt])
        header = shared if shared == prompt and _THINK not in prompt else _header(shared)
        filled = prompt[len(header) :].lstrip()
        if filled and (not _TAG.match(filled) or (not header and _header(lead.removeprefix(prompt)).strip())):
            raise Malformed(f"the generation prompt is {prompt!r}, but a reply is written as {turns[0]!r}")
        return _Opening(header, prompt, lead.startswith(f"{prompt}\n</think>") and prompt.endswith("\n"))

    def _opening(self, before: str) -> _Opening:
        if before not in self._openings:
            self._openings[before] = self._learn_opening(before)
        return self._openings[before]

    def _generation_prompt(self, context: list[Message]) -> str:
        """From where the assistant's turn would start."""
        prompted, answered = self._stretches(context, True), self._stretches([*context, ANSWER])
        turn = max((n for n, (writer, text) in enumerate(answered) if writer == ASSISTANT and text), default=0)
        text, earlier = ("".join(text for _, text in some) for some in (prompted, answered[:turn]))
        if text.startswith(earlier):
            return text[len(earlier) :]
        return prompted[-1][1] if prompted else ""

    def _learn_trailer(self) -> str:
        """The start of the user's next turn, if the template writes it along with the assistant's."""
        turns = self._turns(_TWO_ROUNDS)
        if len(turns) != 2:
            return ""
        earlier, last = turns[0].partition(ANSWER["content"])[2], turns[1].partition(NEXT_ANSWER["content"])[2]
        if self._eos and self._eos in earlier:
            trailer = earlier.partition(self._eos)[2]
            if self._eos not in self._template.literals or "\n" not in trailer:
                return trailer  # A line break belongs to the turn only where the template spells both together.
        else:
            trailer = earlier[len(last) :] if last.strip() and earlier.startswith(last) else ""
        return trailer if trailer.strip() else ""

    def _prove_turns(self) -> None:
        try:
            self._render(_TWO_ROUNDS[:2])
            prompt = plain(self._render([QUESTION], add_generation_prompt=True))
        except Malformed as error:
            raise Unproven(f"given one question and its answer, {error}") from None
        self._prove_all((_TWO_ROUNDS[:2], _TWO_ROUNDS, [RULES, *_TWO_ROUNDS], [QUESTION, REASONED, *_TWO_ROUNDS[2:]]))
        for reply in (ANSWER, REASONED):
            pieces = self.cut(self._render([QUESTION, reply]))
            given = prompt.rpartition(QUESTION["content"])[2]
            text, untrained = (one.partition(QUESTION["content"])[2] for one in ("".join(pieces), pieces[0]))
            if not text.startswith(given):
                given = _header(_common_start([given, text])) if reply is ANSWER else ""
            if not untrained.startswith(given.rstrip()):
                raise Unproven("the generation prompt would be trained")

    def _prove_all(self, conversations: tuple[list[Message], ...], tools: Any = None) -> None:
        for messages in conversations:
            try:
                rendered = self._render(messages, tools)
            except Malformed:
                continue  # It will refuse real ones of this kind too.
            try:
                _prove(messages, self.cut(rendered))
            except Malformed as error:
                raise Unproven(str(error)) from None

    def _turns(self, messages: list[Message]) -> list[str]:
        return [text for writer, text in self._stretches(messages) if writer == ASSISTANT and text]

    def _stretches(self, messages: list[Message], add_generation_prompt: bool = False) -> list[Stretch]:
        with contextlib.suppress(Malformed):
            return by_writer(self._render(messages, None, add_generation_prompt))
        return []

    def _render(self, messages: list[Message], tools: Any = None, add_generation_prompt: bool = False) -> list[str]:
        variables = self._variables | {"add_generation_prompt": add_generation_prompt}
        return self._template.render(self._dialect.adapt(messages), tools, variables)


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071


def _header(shared: str) -> str:
    """Text that several turns start with, less half a tag and less the reasoning, which only some turns have."""
    return _OPEN_TAG.sub("", shared.partition(_THINK)[0])


def _prove(messages: list[Message], pieces: Pieces) -> None:
    trained, untrained = "\0".join(pieces[1::2]), "\0".join(pieces[::2])
    if TOOLS[0]["function"]["description"] in trained:  # type: ignore[index]
        raise Unproven("the list of tools would be trained")
    for message in messages:
        words = message.get("content", ARGUMENT)
        if message["role"] != "assistant" or type(message) is Untrained:
            if words in trained:
                raise Unproven(f"a turn of the {message['role']} that is only context would be trained")
        elif words in untrained or (words not in trained and message is not CALL):
            raise Unproven("the assistant's words are not written by a loop over the messages")
        elif message is not CALL:
            _prove_ending(words, pieces)


def _prove_ending(words: str, pieces: Pieces) -> None:
    number = next(n for n in range(1, len(pieces), 2) if words in pieces[n])
    ending = pieces[number].partition(words)[2]
    following = [*pieces[number + 1 :], ""]
    while len(following) > 2 and not following[0]:
        ending, following = ending + following[1], following[2:]
    if not ending or (not ending.strip() and _TAG.match(following[0])):
        raise Unproven("it writes nothing that ends the assistant's turn, so a model would not learn to stop")


def _fault(prove: Callable[[], None]) -> str | None:
    try:
        prove()
    except Unproven as error:
        return str(error)
    return None
