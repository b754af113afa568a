"""What kept fields and a filter add to a first build, and decontamination against datatrove's."""

import random
import re
import sys
from collections.abc import Iterator

import orjson
import pyarrow.parquet as pq

from benchmarks.against_peers import DATATROVE, MEGATRON, compare
from benchmarks.corpora import read_texts, size_of, write_corpus
from benchmarks.inputs import Inputs
from benchmarks.own_costs import cost
from benchmarks.timing import HERE, Entrant, clear, ours, peer_python, race

_PLANTED, _OTHERS = 20, 300  # Held-out documents in each language.


def kept_fields(inputs: Inputs) -> Iterator[str]:
    corpus, settings = inputs.work / "scored", {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON}
    for file in inputs.corpus.glob("*/*.jsonl"):
        (corpus / file.parent.name).mkdir(parents=True, exist_ok=True)
        with file.open("rb") as lines, (corpus / file.parent.name / file.name).open("wb") as out:
            for n, line in enumerate(lines):
                fields = {"id": f"{file.stem}-{n}", "url": f"https://example.org/{n}", "score": n % 500 / 100}
                out.write(orjson.dumps(fields)[:-1] + b"," + re.sub(rb'^\{("id": ?"[^"]*",)?', b"", line))
    # It keeps nearly all, so that less packing does not hide its cost.
    source = {"path": f"{corpus}/{{language}}", "keep_fields": ["id", "url", "score"], "where": "score > 0"}
    plain = ours(inputs.work / "whole", corpus, **settings)
    filtered = ours(inputs.work / "filtered", corpus, sources=[source], **settings)
    race(plain, filtered)
    added = filtered.seconds / plain.seconds - 1
    yield f"three fields and a filter add {added:.0%}: {cost(filtered)} against {cost(plain)}"
    clear(corpus, inputs.work / "whole", inputs.work / "filtered")


def decontamination(inputs: Inputs) -> Iterator[str]:
    """Held-out documents are the corpus's own words in random order. Some are planted, in capitals and with commas."""
    work, rng, texts = inputs.work, random.Random(0), read_texts(inputs.corpus, 60)
    held_out, planted = [], set()
    for language, documents in texts.items():
        words = sorted({word for text in documents[:50] for word in re.findall(r"\w{2,12}", text)})
        for number in range(_PLANTED + _OTHERS):
            held_out.append(" ".join(passage := rng.choices(words, k=60)))
            if number < _PLANTED:
                chosen, start = rng.randrange(len(documents)), rng.randrange(45)
                documents[chosen] += "\n" + ", ".join(passage[start : start + 15]).upper()
                planted.add((language, len(held_out)))
    corpus, exam = write_corpus(work / "planted", texts, 1 << 20), write_corpus(work / "exam", {"en": held_out})
    sources = [{"path": f"{corpus}/{{language}}"}, {"path": f"{exam}/{{language}}", "split": "test"}]
    settings = {"tokenizer": {"load": str(inputs.gpt2)}, "output": MEGATRON, "sources": sources}
    mine, plain = ours(work / "clean", corpus, decontaminate={}, **settings), ours(work / "plain", corpus, **settings)
    python = peer_python("datatrove-words", *DATATROVE[1:], "spacy", "xxhash<4")  # It passes strings, which 4 refuses.
    command = [python, HERE / "peers/decontaminate_with_datatrove.py", corpus, exam, work / "trove"]
    theirs = Entrant([command], lambda: clear(work / "trove"))
    race(mine, plain, theirs)
    tables = (pq.read_table(file) for file in (work / "clean/out").glob("*/current/contamination.parquet"))
    found = {(row["language"], row["held_out_record"]) for table in tables for row in table.to_pylist()}
    if planted - found:
        sys.exit(f"{len(planted - found)} of {len(planted)} planted passages were missed")
    yield f"all {len(planted)} planted passages were found, and {len(found - planted)} others"
    yield f"our whole build against datatrove's filter: {compare(mine, size_of(corpus), theirs, size_of(corpus))}"
    yield f"the time that it adds to a build: {theirs.seconds / (mine.seconds - plain.seconds):.1f} times less"
    yield f"the build without `decontaminate`: {cost(plain)}"
