"""Extending a tokenizer, and comparing sizes in a report."""

from collections.abc import Iterator

from benchmarks.inputs import Inputs, hub_tokenizer
from benchmarks.own_costs import cost
from benchmarks.timing import PIPELINE, Entrant, ours, race
from tokenize_pipeline import load_config
from tokenize_pipeline.commands.report.sections import measure_languages

_BASES = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
_UNTIL_TOKENIZER = ("--until", "trained_tokenizer")


def extending(inputs: Inputs) -> Iterator[str]:
    """It needs the languages `ru` and `en`."""
    russian = {"languages": ["ru"], "splits": {"validation": 0.05}}
    training = ours(inputs.work / "whole", inputs.corpus, *_UNTIL_TOKENIZER, **russian)
    for name, hub_id in _BASES.items():
        base, folder = hub_tokenizer(hub_id).parent, inputs.work / name
        tokenizer = {"load": str(base), "extend": {"tokens": 8000}}
        race(training, extension := ours(folder, inputs.corpus, *_UNTIL_TOKENIZER, tokenizer=tokenizer, **russian))
        yield f"{name} by 8,000 on Russian: {cost(extension)}; training 32,000: {cost(training)}"
        config = load_config(folder, ["languages=[en, ru]"])
        for section in measure_languages(config, compare=[str(base)]):
            new, old = section.results
            yield f"  held-out {section.language}: {new.tokens / old.tokens:.3f} of the tokens"


def extending_on_more(inputs: Inputs) -> Iterator[str]:
    sample = {"max_bytes": "60MB"}
    training = ours(inputs.work / "whole", inputs.corpus, *_UNTIL_TOKENIZER, sample=sample)
    tokenizer = {"load": str(inputs.gpt2), "extend": {"tokens": 8000}}
    race(
        training,
        extension := ours(inputs.work / "more", inputs.corpus, *_UNTIL_TOKENIZER, sample=sample, tokenizer=tokenizer),
    )
    yield f"GPT-2 by 8,000 on 60 MB of all languages: {cost(extension)}; training 32,000: {cost(training)}"


def report_sizes(inputs: Inputs) -> Iterator[str]:
    folder = inputs.work / "whole"
    first = ours(folder, inputs.corpus, sample={"max_bytes": "60MB"}, splits={"validation": 0.05})
    command = [PIPELINE, "report", folder, "--output", folder / "report.html", "--vocab-sizes", "64000"]
    one, five = (
        Entrant([command], first.prepare),
        Entrant([[*command, "8000", "16000", "32000", "48000"]], first.prepare),
    )
    race(one, five)
    yield f"five sizes: {cost(five)}; the largest alone: {cost(one)}; {five.seconds / one.seconds:.2f} times"
