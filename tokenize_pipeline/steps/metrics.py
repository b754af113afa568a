"""The numbers that people want to see of tokenized documents or of a version."""

from tokenize_pipeline.store.counts import ChatCounts, ReadCounts, VersionCounts

_INTERNAL = ("records", "room", "text_tokens", "trained", "too_long", "truncated")


def metrics(counts: ReadCounts, chat: ChatCounts | None = None) -> dict[str, int | float]:
    found: dict[str, int | float] = {name: value for name, value in vars(counts).items() if name not in _INTERNAL}
    text_tokens = counts.text_tokens if isinstance(counts, VersionCounts) else counts.tokens
    found["bytes_per_token"] = round(counts.bytes / max(1, text_tokens), 3)
    if isinstance(counts, VersionCounts) and counts.room:
        # The share of the rows' room that holds tokens.
        found["packing_efficiency"] = round((counts.tokens - counts.dropped + counts.overlap) / counts.room, 5)
    if chat and chat.samples:
        found |= {"conversations": chat.samples, "longest_conversation": chat.longest}
        found["tokens_per_conversation"] = round(chat.tokens / chat.samples, 1)
        if isinstance(counts, VersionCounts):
            found |= {"too_long": counts.too_long, "truncated": counts.truncated, "trained_tokens": counts.trained}
            found["trained_share"] = round(counts.trained / max(1, counts.tokens - counts.dropped), 4)
        else:
            found["conversations_trained_share"] = round(chat.trained / chat.tokens, 4)
    return found
