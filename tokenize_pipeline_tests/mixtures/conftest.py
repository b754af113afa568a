from collections import Counter

import pytest

from tokenize_pipeline_tests.lab import prose

MIX = "mixtures/mix"
SIZES = {("web", "en"): 120, ("web", "de"): 30, ("wiki", "en"): 25, ("wiki", "de"): 40, ("code", "en"): 12}
TEXTS = {key: prose(count, seed) for seed, (key, count) in enumerate(SIZES.items())}


@pytest.fixture
def sourced(lab):
    """Three sources in two languages. A record's score is its line number modulo 5."""
    for (source, language), texts in TEXTS.items():
        records = [{"text": text, "score": n % 5, "url": f"{source}/{language}/{n}"} for n, text in enumerate(texts, 1)]
        lab.write(f"{source}/{language}/a.jsonl", records)
    sources = [{"name": name, "path": f"{name}/{{language}}"} for name in ("web", "wiki", "code")]
    return lab.set(sources=sources, packing={"sequence_length": 64})


def mix(lab, *components, name="mix", **settings):
    listed = [{"source": one} if isinstance(one, str) else one for one in components]
    return lab.set(mixtures={name: {"components": listed, **settings}})


def uses(lab, folder=MIX, split="train"):
    return Counter((row["source"], row["language"], row["record"]) for row in lab.table(folder, split))


def tokens(lab, *columns, folder=MIX):
    found = Counter()
    for row in lab.table(folder):
        found[tuple(row[name] for name in columns) if columns[1:] else row[columns[0]]] += row["length"]
    return found
