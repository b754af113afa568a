"""The asset `mixed_shards`, in runs and ticks on a real instance."""

import pytest

from tokenize_pipeline import status
from tokenize_pipeline.orchestration.instance import NO_CAPTURE, open_instance
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline_tests.lab import prose
from tokenize_pipeline_tests.mixtures.conftest import MIX, mix, tokens
from tokenize_pipeline_tests.orchestration.driving import Ticks, events, materialize


@pytest.fixture
def instance(sourced):
    with open_instance(Project(sourced.set(schedule={"settle_seconds": 0}).config), NO_CAPTURE) as opened:
        yield opened


@pytest.mark.parametrize("per_language", [True, False])
def test_the_schedule_follows_files_and_weights(sourced, instance, per_language):
    ticks = Ticks(mix(sourced.set(output={"per_language": per_language}), "web", "wiki"), instance)
    assert ticks.schedule() == ["de", "en"] and ticks.look() == {}
    sourced.write("wiki/de/b.jsonl", prose(5, 60))
    assert "mixed_shards" in ticks.look()
    ticks.schedule()
    assert set(prose(5, 60)) < set(sourced.texts(MIX))
    mix(sourced, "web", "wiki", tokens=1000)
    assert list(ticks.look()) == ["mixed_shards"]
    ticks.schedule()
    assert tokens(sourced, "source").total() < 1200
    assert ticks.schedule() == "Nothing changed." and ticks.look() == {} and status(sourced.config)["up_to_date"]


def test_materialized_alone_it_builds_what_it_needs(sourced, instance):
    result = materialize(mix(sourced, "web", "wiki"), instance, first=None, assets=["mixed_shards"])
    assert result.success and sourced.faults() == [{}]
    assert (
        events(result, "mixed_shards")[None].metadata["mix/tokens_written"].value == tokens(sourced, "source").total()
    )


def test_a_budget_that_fails_leaves_the_languages_published_and_is_not_tried_again(sourced, instance):
    ticks = Ticks(mix(sourced, "web", tokens="1M"), instance)
    assert ticks.schedule() == ["de", "en"]
    assert sourced.current("en").exists() and "cannot reach" in str(ticks.look()["mixed_shards"])
    assert "failed on their data" in ticks.schedule()
    mix(sourced, "web", tokens="1k")
    ticks.schedule()
    assert sourced.current(MIX).exists() and ticks.look() == {}
