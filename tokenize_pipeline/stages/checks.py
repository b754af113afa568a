"""What must hold of an artifact. A stage refuses one that fails, and Dagster shows the same checks."""

from collections.abc import Callable

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.names import PACKED_SHARDS, TOKENIZED_DOCUMENTS
from tokenize_pipeline.store.manifests import Manifest


def ids_within_vocabulary(facts: Manifest) -> str | None:
    """No id is above the tokenizer's largest."""
    found, limit = facts["largest_id"], facts["largest_valid_id"]
    return f"the id {found} is above the vocabulary's largest, {limit}" if found > limit else None


def decode_round_trip(facts: Manifest) -> str | None:
    """Where the tokenizer is lossless, cached documents decode to the text that was read."""
    failed = facts["inspection"]["round_trips_failed"]
    return f"{failed} documents do not decode to their text" if failed else None


def records_add_up(facts: Manifest) -> str | None:
    """Records read = documents + empty + rejected + duplicates."""
    counts = facts["counts"]
    found = sum(counts[name] for name in ("documents", "empty", "rejected", "duplicates"))
    return (
        f"{counts['records']} records were read, but {found} are accounted for" if found != counts["records"] else None
    )


def tokens_add_up(facts: Manifest) -> str | None:
    """Tokens in = tokens written + dropped, with padding and overlap counted apart."""
    if (found := sum(split["tokens"] for split in facts["splits"].values())) != facts["counts"]["tokens"]:
        return f"{facts['counts']['tokens']} tokens came in, but the splits hold {found}"
    for name, split in facts["splits"].items():
        for format, shards in split["formats"].items():
            found = sum(shard["tokens"] for shard in shards)
            found += split["dropped"] - split["padding"] - split["overlap"] if get_format(format).holds_rows else 0
            if found != split["tokens"]:
                return f"{split['tokens']} tokens came into {name}, but {format} accounts for {found}"
    return None


CHECKS: dict[str, list[Callable[[Manifest], str | None]]] = {
    TOKENIZED_DOCUMENTS: [ids_within_vocabulary, decode_round_trip],
    PACKED_SHARDS: [records_add_up, tokens_add_up],
}


class FailedCheck(PipelineError):
    def __init__(self, message: str, facts: Manifest) -> None:
        super().__init__(message)
        self.facts = facts


def enforce(asset: str, facts: Manifest) -> None:
    for check in CHECKS[asset]:
        if problem := check(facts):
            raise FailedCheck(
                f"The check {check.__name__} failed: {problem}. Nothing was published. "
                "Run with `--force tokenized_documents`; if it fails again, report it as a bug.",
                facts,
            )
