import json

import pytest

from tokenize_pipeline.corpus.conversations import Malformed, Untrained, read_conversation
from tokenize_pipeline_tests.chat.talk import TOOLS, assistant, call, conversation, user

SYSTEM = {"role": "system", "content": "S"}


@pytest.mark.parametrize(
    ("record", "names"),
    [
        (
            {"c": [{"from": "system", "value": "S"}, {"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]},
            "c",
        ),
        ({"c": [{"content": "Q", "role": "User", "name": None}, assistant("A", tool_calls=[])], "system": "S"}, "c"),
        ({"c": json.dumps([SYSTEM, user("Q"), assistant("A", weight=1)]).encode(), "tools": []}, "c"),
        ({"prompt": "Q", "completion": "A", "system": "S"}, "prompt"),
        ({"q": [SYSTEM, user("Q")], "a": [assistant("A")]}, "q a"),
    ],
)
def test_every_layout_gives_the_same_conversation(record, names):
    assert read_conversation(record, tuple(names.split())) == conversation(SYSTEM, user("Q"), assistant("A"))


def test_only_a_pairs_completion_is_trained():
    record = {"prompt": [user("Q1"), assistant("A1"), user("Q2")], "completion": "A2"}
    found = read_conversation(record, ("prompt", "completion"))
    assert [type(message) for message in found.messages] == [dict, Untrained, dict, dict]
    assert found.content != conversation(*record["prompt"], assistant("A2")).content


def test_sharegpts_function_calls_are_tool_calls():
    turns = [
        ("human", "Q"),
        ("function_call", '{"name": "weather", "arguments": {"city": "Oslo"}}'),
        ("observation", "4"),
    ]
    record = {"c": [{"from": role, "value": text} for role, text in turns], "tools": json.dumps(TOOLS)}
    found = read_conversation(record, ("c",))
    calls = [{"type": "function", "function": call("Oslo")["function"]}]
    assert found.messages[1:] == [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": "4"}]
    assert found.tools == TOOLS


@pytest.mark.parametrize(
    ("turn", "reason"),
    [
        ("hello", "is str 'hello'"),
        ({"content": "A"}, "has no `role`"),
        ({"role": "narrator", "content": "A"}, "has the role 'narrator'"),
        ({"role": ["user"], "content": "A"}, "has the role"),
        ({"role": "assistant", "content": None}, "has no `content`"),
        (assistant(4), "has content that is int"),
        (assistant("\ud800"), "holds a value that is not valid text"),
        (assistant([{"type": "image"}]), "has a part that is not text"),
        (assistant("", tool_calls=[{"function": {}}]), "has a tool call with no `name`"),
        (assistant("", tool_calls=[{"name": "f", "arguments": "{"}]), "has a tool call whose `arguments`"),
        (assistant("A", weight=0.5), "has a `weight`"),
        (user("Q") | {"tool_calls": [call("Oslo")]}, "has `tool_calls`, but"),
    ],
)
def test_a_malformed_conversation_names_its_turn(turn, reason):
    with pytest.raises(Malformed, match=f"^turn 2 {reason}"):
        conversation(user("Q"), turn)
