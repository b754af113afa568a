"""Training a tokenizer by default, extending one, and comparing sizes in a report."""

from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks.inputs import Inputs, hub_tokenizer
from benchmarks.own_costs import cost
from benchmarks.released import released
from benchmarks.timing import PIPELINE, Entrant, clear, ours, race
from tokenize_pipeline import load_config
from tokenize_pipeline.commands.report.sections import measure_languages
from tokenize_pipeline.names import FAST_ENGINE
from tokenize_pipeline.tokenizer.encode import Encoder

_BASES = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
_UNTIL_TOKENIZER = ("--until", "trained_tokenizer")


def default_build(inputs: Inputs) -> Iterator[str]:
    """Sample, train and build with no setting but the source, beside the release. Every 20th document is held out."""
    seen, held_out = inputs.work / "seen", {}
    for file in sorted(inputs.corpus.glob("*/*.jsonl")):
        lines = file.read_bytes().splitlines(keepends=True)
        held_out.setdefault(file.parent.name, []).extend(orjson.loads(line)["text"] for line in lines[::20])
        del lines[::20]
        (seen / file.parent.name).mkdir(parents=True, exist_ok=True)
        (seen / file.parent.name / file.name).write_bytes(b"".join(lines))
    folders = inputs.work / "default", inputs.work / "default-released"
    race(new := ours(folders[0], seen), old := released(folders[1], seen))
    yield f"{old.seconds / new.seconds:.2f} times the release: {cost(new)} against {cost(old)}"
    mine, theirs = (_tokens(folder, held_out) for folder in folders)
    each = ", ".join(f"{name} {mine[name] / theirs[name] - 1:+.2%}" for name in held_out)
    yield f"held-out tokens: {sum(mine.values()) / sum(theirs.values()) - 1:+.3%} ({each})"
    clear(seen, *folders)


def _tokens(folder: Path, texts: dict[str, list[str]]) -> dict[str, int]:
    encoder = Encoder(next(folder.glob("out/.tokenizers/*/tokenizer.json")).read_bytes(), FAST_ENGINE, False)
    return {name: int(encoder.encode_in_steps(list(filter(None, some)), len).sum()) for name, some in texts.items()}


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
