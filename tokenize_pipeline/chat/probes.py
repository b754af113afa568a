"""Messages with words of their own, from which we learn how a template writes a conversation."""

from typing import Any

from tokenize_pipeline.corpus.conversations import Message


def _said(role: str, word: str, **more: Any) -> Message:
    return {"role": role, "content": word, **more}


ARGUMENT, THOUGHT = "Zqargument", "Xqthought"
_CALL_ID = "a1b2c3d4e"  # Mistral's templates insist on nine letters and digits.

RULES = _said("system", "Wqrules")
QUESTION, NEXT_QUESTION = _said("user", "Vqquestion"), _said("user", "Uqagain")
ANSWER, NEXT_ANSWER = _said("assistant", "Kqanswer"), _said("assistant", "Jqreply")
REASONED = _said("assistant", "Yqconclusion", reasoning_content=THOUGHT, thinking=THOUGHT)
CALL: Message = {
    "role": "assistant",
    "tool_calls": [{"id": _CALL_ID, "type": "function", "function": {"name": "look", "arguments": {"at": ARGUMENT}}}],
}
RESULT = _said("tool", "Qqresult", name="look", tool_call_id=_CALL_ID)
_PARAMETERS = {"type": "object", "properties": {"at": {"type": "string", "description": "Where."}}, "required": ["at"]}
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Hqdescription", "parameters": _PARAMETERS}}]
