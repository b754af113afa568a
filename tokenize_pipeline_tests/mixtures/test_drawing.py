"""What a mixture takes."""

import itertools
import math
import random
import re

import pytest

from tokenize_pipeline import PipelineError, RunFailed
from tokenize_pipeline.sharding import job
from tokenize_pipeline_tests.mixtures.conftest import MIX, SIZES, TEXTS, mix, tokens, uses


def lengths(lab):
    """By source and language, from the tokenizer alone."""
    tokenizer = lab.tokenizer(MIX)
    return {key: [len(found.ids) + 1 for found in tokenizer.encode_batch(texts)] for key, texts in TEXTS.items()}


def repeats(found, key):
    return [found[*key, record] for record in range(1, SIZES[key] + 1)]


@pytest.mark.parametrize("seed", range(12))
def test_shares_caps_and_repeats(sourced, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(job, "BUCKET_COST", rng.choice([1500, 1 << 23]))
    weights = {name: rng.choice([0.2, 0.5, 1, 3]) for name in rng.sample(["web", "wiki", "code"], rng.randint(1, 3))}
    cap = rng.choice([1, 1.5, 4])
    components = [{"source": n, "weight": w, "temperature": rng.choice([1, 3, 100])} for n, w in weights.items()]
    sourced.set(output={"per_language": False}, packing={"seed": seed})
    mix(sourced, *components, max_epochs=cap).build()
    sizes, larger, total = lengths(sourced), uses(sourced), sum(weights.values())
    own = {name: [n for (source, _), some in sizes.items() if source == name for n in some] for name in weights}
    largest = min(sum(own[name]) * cap * total / weight for name, weight in weights.items())
    for budget in (None, int(largest * rng.uniform(0.6, 1)), int(largest * rng.uniform(0.01, 0.6))):
        mix(sourced, *components, max_epochs=cap, tokens=budget).build()
        found, taken = uses(sourced), tokens(sourced, "source")
        for name, weight in weights.items():
            assert abs(taken[name] - (budget or largest) * weight / total) <= max(own[name])
        for key in (key for key in SIZES if key[0] in weights):
            assert max(repeats(found, key)) <= min(math.ceil(cap), min(repeats(found, key)) + 1)
        assert not found - larger
        larger = found
        planned = {(one["source"], one["language"]): one["taken"] for one in sourced.manifest(MIX)["strata"]}
        assert {key: count for key, count in planned.items() if count} == tokens(sourced, "source", "language")
        table = sourced.table(MIX)
        assert sourced.texts(MIX) == [TEXTS[row["source"], row["language"]][row["record"] - 1] for row in table]


@pytest.mark.parametrize("temperature", [1, 2, 1000])
def test_temperature_evens_out_a_components_languages(sourced, temperature):
    mix(sourced, {"source": "web", "temperature": temperature}, tokens=9000, max_epochs=20).build()
    sizes = {language: lengths(sourced)["web", language] for language in ("en", "de")}
    weights = {language: sum(own) ** (1 / temperature) for language, own in sizes.items()}
    for language, taken in tokens(sourced, "language").items():
        assert abs(taken - 9000 * weights[language] / sum(weights.values())) <= 2 * max(sizes["en"] + sizes["de"])


def test_a_budget_that_cannot_be_met_is_refused_with_remedies_that_work(sourced):
    components = [{"source": "web", "weight": 3}, {"source": "code"}]
    with pytest.raises(RunFailed, match="cannot reach 8,000 tokens: code would have to give 2,000") as refusal:
        mix(sourced, *components, tokens="8k").build()
    assert not sourced.current(MIX).exists() and sourced.current("en").exists()
    largest = int(re.search(r"`tokens: (\d+)`", str(refusal.value))[1])
    cap = float(re.search(r"set `max_epochs: ([\d.]+)` for code", str(refusal.value))[1])
    for settings in ({"tokens": largest + 1}, {"tokens": 8000, "max_epochs": cap - 0.01}):
        with pytest.raises(RunFailed, match="cannot reach"):
            mix(sourced, *components, **settings).build()
    mix(sourced, *components, tokens=largest).build()
    assert repeats(uses(sourced), ("code", "en")) == [1] * 12
    mix(sourced, *components, tokens=8000, max_epochs=cap).build()
    assert tokens(sourced, "source")["code"] >= 2000


def test_redistribution_gives_a_capped_share_to_the_others_by_weight(sourced):
    components = [{"source": "web", "weight": 2}, "wiki", {"source": "code", "weight": 5, "max_epochs": 2}]
    mix(sourced, *components, tokens=9000, shortfall="redistribute").build()
    sizes, taken = lengths(sourced), tokens(sourced, "source")
    left, longest = 9000 - 2 * sum(sizes["code", "en"]), max(map(max, sizes.values()))
    assert repeats(uses(sourced), ("code", "en")) == [2] * 12
    assert 0 <= taken["web"] - left * 2 / 3 <= longest and 0 <= taken["wiki"] - left / 3 <= longest


def test_the_smallest_weight_still_gets_a_document(sourced):
    mix(sourced, "web", {"source": "code", "weight": 1e-9}, tokens=2000).build()
    assert sum(count for (source, *_), count in uses(sourced).items() if source == "code") == 1


@pytest.mark.parametrize("cost", [1500, 1 << 23])
@pytest.mark.parametrize(("first", "second"), [(0.4, 0.4), (0.7, 0.7), (1.5, 0.3)])
def test_after_reuses_nothing_until_it_must(sourced, first, second, cost, monkeypatch):
    monkeypatch.setattr(job, "BUCKET_COST", cost)
    english = {"source": "web", "languages": ["en"]}
    mix(sourced, english | {"max_epochs": first})
    mix(sourced, english | {"max_epochs": second}, name="next", after="mix")
    mix(sourced, english | {"max_epochs": second}, name="last", after="next").build()
    together = uses(sourced)
    for name in ("next", "last"):
        together += uses(sourced, f"mixtures/{name}")
        counts = repeats(together, ("web", "en"))
        assert max(counts) - min(counts) == 1


def test_conditions_of_sources_and_components_and_the_first_claim(sourced):
    sourced.settings["sources"][0] |= {"where": "score > 0", "keep_fields": ["score"]}
    best = {"source": "web", "where": "score = 4", "max_epochs": 3}
    mix(sourced, best, {"source": "web", "where": "score <> 2"}, shortfall="redistribute").build()
    times = {0: 0, 1: 1, 2: 0, 3: 1, 4: 3}
    for language in ("en", "de"):
        assert repeats(uses(sourced), ("web", language)) == [times[n % 5] for n in range(1, SIZES["web", language] + 1)]
    assert all(row["score"] == row["record"] % 5 for row in sourced.table(MIX))
    assert len(sourced.table("en")) == 96 + 25 + 12


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"source": "web", "where": "stars > 1"}, "stars"),
        ({"source": "web", "where": "score > 9"}, "the component web has no training text"),
        ({"source": "web", "languages": ["fr"]}, "names the language fr, but the languages are de, en"),
        ({"source": "books"}, "the sources are web, wiki, code"),
    ],
)
def test_a_component_that_cannot_work_is_named(sourced, component, message):
    with pytest.raises(PipelineError, match=message):
        mix(sourced, component, "wiki").build()
    assert not sourced.current(MIX).exists()


def test_deduplication_reaches_across_sources_and_languages(sourced):
    sourced.write("wiki/de/copies.jsonl", TEXTS["web", "en"][:10])
    mix(sourced.set(packing={"deduplicate": True}), "web", "wiki", shortfall="redistribute").build()
    assert sorted(sourced.texts(MIX)) == sorted(t for key, own in TEXTS.items() if key[0] != "code" for t in own)


def test_sources_and_repeats_are_shuffled_together(sourced):
    mix(sourced, "web", "wiki", tokens=30000, max_epochs=9).build()
    table = sourced.table(MIX)
    for start in range(0, len(table) - 100, 100):
        assert 25 < sum(row["source"] == "web" for row in table[start : start + 100]) < 75
    places = [(row["file"], row["record"]) for row in table]
    assert sum(a == b for a, b in itertools.pairwise(places)) < len(table) / 40


def test_more_epochs_than_the_config_allows_are_no_remedy(sourced):
    with pytest.raises(RunFailed, match=r"For this one, add more text\."):
        mix(sourced, {"source": "code", "weight": 1}, tokens=10**12).build()
