"""A new mixture against a plain repack of as many tokens."""

import itertools
import json
from collections.abc import Iterator

from benchmarks.corpora import size_of
from benchmarks.inputs import Inputs
from benchmarks.own_costs import cost
from benchmarks.timing import Entrant, clear, ours, race


def mixture(inputs: Inputs) -> Iterator[str]:
    """Each language is a source. The mixture gives them equal weights, so it repeats the small ones."""
    folder, corpus, seeds = inputs.work / "mixture", inputs.corpus, itertools.count(1)
    languages = sorted(one.name for one in corpus.iterdir() if one.is_dir())
    sources = [{"name": name, "path": str(corpus / name), "language": name} for name in languages]
    settings = {"sources": sources, "tokenizer": {"load": str(inputs.gpt2)}}
    race(first := ours(folder, corpus, **settings), repeats=1)
    tokens = sum(json.loads(one.read_text())["counts"]["tokens"] for one in folder.glob("out/*/current/manifest.json"))
    components = [{"source": name} for name in languages]
    mixtures = {"even": {"tokens": tokens, "max_epochs": 8, "shortfall": "redistribute", "components": components}}

    def configure(**more: object) -> None:
        clear(folder / "out")
        ours(folder, corpus, **settings, packing={"seed": next(seeds)}, **more)

    repack = Entrant(first.commands, configure)
    mix = Entrant(first.commands, lambda: configure(mixtures=mixtures, output={"per_language": False}))
    race(repack, mix)
    yield f"{size_of(corpus) / 1e6:,.0f} MB, {tokens:,} tokens. A repack: {cost(repack)}; a mixture: {cost(mix)}"
    yield f"the mixture takes {mix.seconds / repack.seconds:.2f} times as long"
    clear(folder)
