"""The numbers that people want to see of tokenized documents or of a version."""

from tokenize_pipeline.store.counts import ReadCounts, VersionCounts

_INTERNAL = ("records", "room", "text_tokens")


def metrics(counts: ReadCounts) -> dict[str, int | float]:
    found: dict[str, int | float] = {name: value for name, value in vars(counts).items() if name not in _INTERNAL}
    text_tokens = counts.text_tokens if isinstance(counts, VersionCounts) else counts.tokens
    found["bytes_per_token"] = round(counts.bytes / max(1, text_tokens), 3)
    if isinstance(counts, VersionCounts) and counts.room:
        # The share of the rows' room that holds tokens.
        found["packing_efficiency"] = round((counts.tokens - counts.dropped + counts.overlap) / counts.room, 5)
    return found
