"""Records as conversations, in the form that chat templates read. Nothing here depends on a tokenizer or template."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

Message = dict[str, Any]

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
PAIR = ("prompt", "completion")
_BESIDE = ("system", "tools", "chat_template_kwargs")
_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython", "environment")}
_ROLES |= dict.fromkeys(("human", "prompter"), "user")
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "bot", "model", "function_call"), "assistant")
_ROLES |= dict.fromkeys(("observation", "function", "function_response"), "tool")
_PLAIN_ROLES = ("user", "assistant", "system")
_RESERVED = {"messages", "tools", "documents", "add_generation_prompt"}


class Malformed(Exception):
    """Says why a record is no conversation, or why a template cannot take it."""


class Untrained(dict[str, Any]):
    """A message of the assistant's that is only context."""


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None
    variables: dict[str, Any] | None  # For the template, such as `enable_thinking`.
    is_plain: bool  # Each message is a role and a string, and no more.
    content: bytes  # All of it as canonical JSON: the same in every layout and file format.

    @property
    def text(self) -> str:
        """What was said, for a tokenizer to learn from."""
        said = (text for message in self.messages for text in (message.get("reasoning_content"), text_of(message)))
        return "\n".join(filter(None, said))


def text_of(message: Message) -> str:
    content = message.get("content", "")
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def fields_read(names: tuple[str, ...]) -> tuple[str, ...]:
    """The fields of a record that a `messages_field` may make use of."""
    return tuple(dict.fromkeys((*names, *(PAIR if names[0] in PAIR else ()), *_BESIDE)))


def read_conversation(record: Mapping[str, Any], names: tuple[str, ...]) -> Conversation | None:
    """`names` is the field of the messages, or those of a prompt and its completion. None if there are no messages."""
    if len(names) == 1 and names[0] in PAIR and all(record.get(name) is not None for name in PAIR):
        names = PAIR
    turns = _turns(record, names)
    if not turns:
        return None
    messages, is_plain = [], True
    for turn in turns:
        if (
            type(turn) is dict
            and len(turn) == 2
            and turn.get("role") in _PLAIN_ROLES
            and type(turn.get("content")) is str
        ):
            messages.append(turn)
            continue
        try:
            message = _message(turn)
        except Malformed as error:
            raise Malformed(f"turn {len(messages) + 1} {error}") from None
        messages.append(message)
        is_plain &= len(message) == 2 and type(message) is dict and type(message.get("content")) is str
    if (system := record.get("system")) and isinstance(system, str | bytes) and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": _decoded(system, "system")})
    tools, variables = _tools(record.get("tools")), _variables(record.get("chat_template_kwargs"))
    untrained = [] if is_plain else [n for n, message in enumerate(messages) if type(message) is Untrained]
    try:
        content = orjson.dumps([messages, tools, variables, untrained], option=orjson.OPT_SORT_KEYS)
    except TypeError as error:
        raise Malformed(f"{_not_json(messages)} holds a value that is not valid text or JSON ({error})") from None
    return Conversation(messages, tools, variables, is_plain, content)


def _turns(record: Mapping[str, Any], names: tuple[str, ...]) -> list[Any]:
    if len(names) == 1:
        return _list(record.get(names[0]), f"`{names[0]}`")
    sides = []
    for name, role in zip(names, ("user", "assistant"), strict=True):
        value = _decoded(record.get(name), name)
        if value is None:
            raise Malformed(f"it has no `{name}`")
        sides.append([{"role": role, "content": value}] if isinstance(value, str) else _list(value, f"`{name}`"))
    # Only the completion is trained, even if the prompt holds earlier replies.
    prompt = [turn | {"weight": 0} if isinstance(turn, dict) else turn for turn in sides[0]]
    return prompt + sides[1]


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise Malformed(f"is {_shown(turn)}, not an object with `role` and `content`")
    message = {key: value for key, value in turn.items() if value is not None}
    if "role" not in message and "from" in message:
        message["role"] = message.pop("from")
        if "value" in message:
            message["content"] = message.pop("value")
    if "role" not in message:
        raise Malformed("has no `role` or `from`")
    given = str(message["role"]).lower()
    if given not in _ROLES:
        raise Malformed(f"has the role {given[:40]!r}. Use system, user, assistant or tool")
    role = message["role"] = _ROLES[given]
    if "tool_responses" in message:
        raise Malformed("has `tool_responses`. Give each as a turn with the role tool")
    calls = message.pop("content", None) if given == "function_call" else message.pop("function_call", None)
    if calls := _list(message.pop("tool_calls", None) or calls, "has `tool_calls` that", one_will_do=True):
        if role != "assistant":
            raise Malformed("has `tool_calls`, but is not the assistant's")
        message["tool_calls"] = list(map(_tool_call, calls))
    if reasoning := [message.pop(name) for name in REASONING_FIELDS if name in message]:
        if not isinstance(reasoning[0], str):
            raise Malformed(f"has reasoning that is {_shown(reasoning[0])}, not a string")
        message["reasoning_content"] = message["thinking"] = reasoning[0]  # Templates read one or the other.
    if "content" in message:
        message["content"] = _content(message["content"], role)
    elif not calls and not reasoning:
        raise Malformed("has no `content` or `value`")
    weights = [message.pop(name, 1) for name in ("weight", "train")]
    if role == "assistant" and any(weight not in (0, 1) for weight in weights):
        raise Malformed("has a `weight` or `train` that is not 0 or 1")
    return Untrained(message) if role == "assistant" and not all(weights) else message


def _content(content: Any, role: str) -> str | list[dict[str, str]]:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        if all(part["type"] == "text" and isinstance(part.get("text"), str) for part in content):
            return [{"type": "text", "text": part["text"]} for part in content] or ""
        if role != "tool":
            raise Malformed("has a part that is not text. Images and sound cannot be tokenized")
    if role != "tool":
        raise Malformed(f"has content that is {_shown(content)}, not a string")
    return json.dumps(content, ensure_ascii=False, default=str)


def _tool_call(call: Any) -> dict[str, Any]:
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise Malformed("has a tool call with no `name`")
    # An API gives them as JSON in a string, which most templates would quote a second time.
    arguments = _parsed(function.get("arguments") or {}, "has a tool call whose `arguments`")
    if not isinstance(arguments, dict):
        raise Malformed(f"has a tool call whose `arguments` is {_shown(arguments)}, not an object")
    identified = {"id": call["id"]} if call.get("id") is not None else {}
    return {**identified, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _tools(value: Any) -> list[dict[str, Any]] | None:
    """An empty list is None: some templates would explain how to call no tools."""
    if not value:
        return None
    tools = [_parsed(tool, "a tool in `tools`") for tool in _list(value, "`tools`", one_will_do=True)]
    if not all(isinstance(tool, dict) for tool in tools):
        raise Malformed("each of `tools` must be an object, with a function's JSON schema")
    return tools or None


def _variables(value: Any) -> dict[str, Any] | None:
    if not value:
        return None
    variables = _parsed(value, "`chat_template_kwargs`")
    if not isinstance(variables, dict) or _RESERVED & set(variables):
        raise Malformed("`chat_template_kwargs` must be an object of the template's own variables")
    return {name: value for name, value in variables.items() if value is not None} or None


def _list(value: Any, what: str, one_will_do: bool = False) -> list[Any]:
    value = _parsed(value, what) if value not in ("", b"") else None
    if one_will_do and isinstance(value, dict):
        return [value]
    if value is not None and not isinstance(value, list):
        raise Malformed(f"{what} is {_shown(value)}, not a list")
    return value or []


def _parsed(value: Any, what: str) -> Any:
    try:
        return orjson.loads(value) if isinstance(value, str | bytes) else value
    except orjson.JSONDecodeError:
        raise Malformed(f"{what} is the text {repr(value[:40]).removeprefix('b')}, which is not JSON") from None


def _decoded(value: Any, name: str) -> Any:
    """Tables give their strings as bytes."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise Malformed(f"`{name}` is not valid UTF-8. If the file has another encoding, set `encoding`") from None


def _not_json(messages: list[Message]) -> str:
    for number, message in enumerate(messages, 1):
        try:
            orjson.dumps(message)
        except TypeError:
            return f"turn {number}"
    return "`tools` or `chat_template_kwargs`"


def _shown(value: Any) -> str:
    return f"{type(value).__name__} {str(value)[:40]!r}"
