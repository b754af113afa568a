"""The figures that people want to see of an artifact."""

from tokenize_pipeline.store.manifests import Manifest

PUBLIC_COUNTS = (
    "documents",
    "empty",
    "rejected",
    "duplicates",
    "tokens",
    "bytes",
    "rows",
    "padding",
    "overlap",
    "dropped",
)


def figures(facts: Manifest) -> dict[str, int | float]:
    """Of tokenized documents or of a version."""
    counts = facts["counts"]
    found = {name: counts[name] for name in PUBLIC_COUNTS if name in counts}
    found["bytes_per_token"] = round(counts["bytes"] / max(1, counts.get("text_tokens", counts["tokens"])), 3)
    if counts.get("room"):
        # The share of the rows' room that holds tokens.
        found["packing_efficiency"] = round(
            (counts["tokens"] - counts["dropped"] + counts["overlap"]) / counts["room"], 5
        )
    return found
