"""What a person should know about a language's conversations."""

from collections.abc import Iterator

from tokenize_pipeline.quantities import counted
from tokenize_pipeline.store.counts import ChatCounts


def chat_notes(language: str, counts: ChatCounts, train_on: str) -> Iterator[str]:
    for_reasoning = "If it drops only earlier turns' reasoning, `chat.train_on: each` makes a sample for each turn."
    said = {
        "unlearnable": "{} with no reply to learn from, counted as empty.",
        "spelled_controls": "{} with a control token spelled in a message. It stays ordinary text, unless "
        "`tokenizer.parse_special_tokens` is set.",
        "lost_reasoning": "the chat template leaves out reasoning in {}. "
        + ("Set `chat.template` to one that writes it." if train_on in ("each", "last") else for_reasoning),
        "lost_tool_calls": "the chat template leaves out the tool calls in {}, so the model would learn to answer "
        "without them. Set `chat.template` to one that writes them.",
    }
    for name, text in said.items():
        if count := getattr(counts, name):
            yield f"{language}: {text.format(counted(count, 'conversation'))}"
    if counts.unended:
        yield (
            f"{language}: the chat template ends a reply with plain text, and with no token that a model could stop "
            "at. If it is meant to be one, list the template's control tokens in `tokenizer.special_tokens`."
        )
