"""What a conversation holds and its template leaves out."""

from tokenize_pipeline.chat.samples import Sample
from tokenize_pipeline.corpus.conversations import Message, Untrained, text_of

_COMPARED_CHARACTERS = 60


def omissions(sample: Sample) -> set[str]:
    """The names of the counts in `ChatCounts` that this sample adds to."""
    found, trained = set(), "".join(sample.pieces[1::2])
    for message in sample.messages:
        if message["role"] == "assistant" and type(message) is not Untrained:
            if _reasoning(message).strip()[:_COMPARED_CHARACTERS].partition("\n")[0] not in trained:
                found.add("lost_reasoning")
            if any(call["function"]["name"] not in trained for call in message.get("tool_calls", ())):
                found.add("lost_tool_calls")
    return found


def _reasoning(message: Message) -> str:
    before, tag, _ = text_of(message).partition("</think>")
    return message.get("reasoning_content") or (before.rpartition("<think>")[2] if tag else "")
