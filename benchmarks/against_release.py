"""Side by side with the last release, on corpora of many small pieces."""

import random
from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks.against_peers import MEGATRON
from benchmarks.corpora import size_of, write_corpus
from benchmarks.inputs import Inputs
from benchmarks.own_costs import cost
from benchmarks.released import released
from benchmarks.timing import Entrant, agreement, clear, our_documents, ours, race


def _race(inputs: Inputs, corpus: Path, **settings: object) -> str:
    folders = inputs.work / "whole", inputs.work / "released"
    settings |= {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON}
    mine, old = ours(folders[0], corpus, **settings), released(folders[1], corpus, **settings)
    race(old, mine, again := Entrant(mine.commands))
    same, size = agreement(*map(our_documents, folders)), size_of(corpus) / 1e6
    clear(corpus, *folders)
    times = f"{old.seconds / mine.seconds:.2f} times: {cost(mine)} against {cost(old)}"
    return f"{size:.0f} MB, {times}; unchanged {again.seconds:.2f} s; {same}"


def small_files(inputs: Inputs) -> Iterator[str]:
    texts = [text for found in inputs.mixed_texts().values() for text in found][::40][:5000]
    corpus = write_corpus(inputs.work / "shape", {"en": [f"{n} {text[:2000]}" for n in range(10) for text in texts]}, 1)
    yield f"{10 * len(texts):,} files: {_race(inputs, corpus)}"


def many_languages(inputs: Inputs) -> Iterator[str]:
    """Every file has every language, which is the worst case."""
    texts = [text for found in inputs.mixed_texts(120).values() for text in found]
    names, rng, corpus = [f"l{number:03d}" for number in range(300)], random.Random(0), inputs.work / "shape"
    corpus.mkdir()
    for number in range(100):
        records = ({"text": text, "language": rng.choice(names)} for text in texts[number::100])
        (corpus / f"{number:03d}.jsonl").write_bytes(b"".join(orjson.dumps(record) + b"\n" for record in records))
    sources = [{"path": str(corpus), "language_field": "language"}]
    yield f"100 files, 300 languages: {_race(inputs, corpus, sources=sources, languages=names)}"
