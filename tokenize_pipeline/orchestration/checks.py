"""The stages' checks, as Dagster asset checks over all the languages of a run."""

from collections.abc import Iterator

import dagster as dg

from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.stages.build import Build
from tokenize_pipeline.stages.checks import CHECKS, decode_round_trip
from tokenize_pipeline.stages.packed_shards import mixed_vocabularies

_ONE_VOCABULARY = "one_vocabulary"


def check_specs(asset: str, key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    described = {check.__name__: check.__doc__ for check in CHECKS.get(asset, [])}
    if asset == PACKED_SHARDS:
        described[_ONE_VOCABULARY] = "The current versions of languages that share a tokenizer have the same one."
    return [dg.AssetCheckSpec(name, asset=key, description=text) for name, text in described.items()]


def check_results(asset: str, build: Build) -> Iterator[dg.AssetCheckResult]:
    measured = {language: outcome.facts for language, outcome in build.done[asset].items() if outcome.facts}
    if not measured:
        return
    for check in CHECKS.get(asset, []):
        problems = {language: problem for language, facts in measured.items() if (problem := check(facts))}
        counts = {"languages_checked": len(measured)}
        if check is decode_round_trip:
            counts["documents_checked"] = sum(facts["inspection"]["round_trips_checked"] for facts in measured.values())
        yield dg.AssetCheckResult(check_name=check.__name__, passed=not problems, metadata={**counts, **problems})
    if asset == PACKED_SHARDS:
        mixed = mixed_vocabularies(build.context)
        yield dg.AssetCheckResult(
            check_name=_ONE_VOCABULARY, passed=not mixed, metadata={"vocabularies": mixed or "one"}
        )
