"""What each materialization shows in the UI."""

from typing import Any

import dagster as dg

from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.stages.context import Outcome, Outcomes
from tokenize_pipeline.stages.figures import figures

_PLAIN_FACTS = {
    RAW_CORPUS: ("files", "bytes"),
    SAMPLED_CORPUS: ("documents", "bytes", "share"),
    TRAINED_TOKENIZER: ("vocab_size", "largest_id", "identity", "lossless"),
    TOKENIZED_DOCUMENTS: ("engine",),
    PACKED_SHARDS: ("engine", "version"),
}


def describe(asset: str, language: str, done: dict[str, Outcomes], cache: str) -> dict[str, Any]:
    """Strings become text values, which the UI shows as they are and never as Markdown."""
    outcome: Outcome = done[asset][language]
    if outcome.error:
        return {"status": "failed", "why": outcome.error}
    facts = outcome.facts
    shown: dict[str, Any] = {
        "status": "built" if outcome.built else "cached",
        "why": outcome.reason or "nothing changed",
    }
    if "counts" in facts:
        shown |= figures(facts)
        inspection = done[TOKENIZED_DOCUMENTS][language].facts["inspection"]
        shown |= {name: round(inspection[name], 5) for name in ("tokens_per_word", "unknown_rate", "vocabulary_use")}
        shown["preview"] = inspection["preview"].replace("\0", "\ufffd")  # PostgreSQL stores no NUL.
    shown |= {name: facts[name] for name in _PLAIN_FACTS[asset]}
    if outcome.bytes_per_second:
        shown["mb_per_second"] = round(outcome.bytes_per_second / 1e6, 2)
    if path := f"{cache}/parts" if asset == TOKENIZED_DOCUMENTS else facts.get("path"):
        shown["path"] = dg.MetadataValue.path(path)
    return shown
