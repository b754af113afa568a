"""Choosing the text that a tokenizer is trained on.

Each training document draws a priority from its hash, and the lowest priorities fill the budget, whichever
file they are in. Reading keeps the candidates below a bound, and measures the bytes at each priority, which shows
afterwards whether the bound was high enough.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.corpus.documents import PartReader, hash_contents
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.corpus.splits import draw, is_held_out
from tokenize_pipeline.store.arrays import strings_to_arrow, to_arrow
from tokenize_pipeline.store.hash_sets import contains, write_set
from tokenize_pipeline.store.keys import checksum, hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts
from tokenize_pipeline.store.tokenizer_folders import LanguageSample, SampleFacts

# A longer document is drawn in passages, so that one huge document is sampled throughout.
PASSAGE_CHARACTERS = 1 << 18
# The trainers need up to 150 bytes of memory for each byte of a distinct word. One document gives no more than this.
DISTINCT_BYTES_PER_DOCUMENT = 4_000_000
_BUCKETS, _BUCKETS_PER_HALVING = 1024, 16
_BETWEEN_WORDS = re.compile(r"(?<=\S) (?=\w)")


@dataclass(frozen=True)
class Rules:
    splits: dict[str, float]
    seed: int
    rate: float
    skip_bad: bool
    held_out: Location | None = None  # The set of texts that any file holds out.
    splits_at_underscores: bool = False  # Whether the trainer does, so that it sees few words in a table of names.


@dataclass
class Passages:
    texts: list[str]
    priorities: np.ndarray
    sizes: np.ndarray
    languages: np.ndarray
    held_out: np.ndarray


def read_passages(part: Part, rules: Rules) -> Iterator[Passages]:
    for batch in PartReader(part, rules.skip_bad):
        texts, hashes, sizes = batch.texts, batch.hashes, batch.sizes
        if part.file.options.messages_field:
            texts = [conversation.text for conversation in texts]
            sizes = np.array([len(text.encode()) for text in texts])
        held_out = is_held_out(hashes, part.file.split, rules.splits)
        if rules.held_out:
            held_out |= contains(rules.held_out, hashes)
        owners = np.arange(len(texts))
        if sizes.max() > PASSAGE_CHARACTERS:
            cut = [list(_passages(text)) for text in texts]
            for n in np.flatnonzero(sizes > DISTINCT_BYTES_PER_DOCUMENT).tolist():
                cut[n] = _thinned(cut[n], b"_" if rules.splits_at_underscores else b" ")
            owners = np.repeat(owners, list(map(len, cut)))
            texts = [passage for passages in cut for passage in passages]
            contents = [text.encode() for text in texts]
            hashes, sizes = hash_contents(contents), np.array(list(map(len, contents)))
        yield Passages(texts, draw(hashes, f"sample {rules.seed}"), sizes, batch.languages[owners], held_out[owners])


def _passages(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        end = start + PASSAGE_CHARACTERS
        gap = _BETWEEN_WORDS.search(text, end - 4096, end)  # Every split pattern cuts there anyway.
        end = gap.start() if gap else end
        yield text[start:end]
        start = end
    yield text[start:]


def _thinned(passages: list[str], separator: bytes) -> list[str]:
    """Those that fit the limit, drawn from throughout the document. Prose repeats its words, so most of it fits."""
    words: set[bytes] = set()
    room, kept = DISTINCT_BYTES_PER_DOCUMENT, []
    for number in sorted(range(len(passages)), key=hash_value):
        new = set(passages[number].encode().replace(separator, b" ").split()) - words
        if (room := room - sum(map(len, new))) < 0:
            break
        words |= new
        kept.append(number)
    return [passages[number] for number in sorted(kept)]


def share_budget(sizes: dict[str, int], max_bytes: int, temperature: float) -> dict[str, int]:
    """Shares follow size ** (1 / temperature). What a small language cannot fill goes to the others."""
    largest = max(sizes.values(), default=0)
    weights = {name: max((size / largest) ** (1 / temperature), 1e-300) for name, size in sizes.items() if size}
    budgets = dict.fromkeys(sizes, 0)
    for name in sorted(weights, key=lambda name: (sizes[name] / weights[name], name)):
        budgets[name] = min(sizes[name], int(max_bytes * (weights[name] / sum(weights.values()))))
        max_bytes -= budgets[name]
        del weights[name]
    return budgets


def weigh_budgets(
    budgets: dict[str, int], weights: dict[str, float], sizes: dict[str, int], max_bytes: float
) -> dict[str, int]:
    """Multiply each share by its weight. No text is repeated, so where a language runs out, the others shrink."""
    shares = {name: budget * weights.get(name, 1) for name, budget in budgets.items() if budget}
    if not shares:
        return budgets
    scale = min(max_bytes / sum(shares.values()), *(sizes[name] / share for name, share in shares.items()))
    return budgets | {name: min(sizes[name], int(share * scale + 1e-6)) for name, share in shares.items()}


def priority_bound(histogram: np.ndarray, budget: int) -> float:
    """A priority below which there are at least `budget` bytes."""
    bucket = int(np.searchsorted(np.cumsum(histogram), budget))
    return 2.0 ** ((bucket + 1 - _BUCKETS) / _BUCKETS_PER_HALVING) * 1.000001


class Draw(NamedTuple):
    parts: list[Part]
    rules: Rules
    bounds: dict[str, float]  # For each language of the sample.
    target: Location


def draw_candidates(task: Draw) -> dict[str, np.ndarray]:
    """Write the passages below their language's bound.

    Returns, for each language, the bytes of all its training text in each bucket of priority, the lowest first.
    """
    import pyarrow as pa

    numbers = {name: n for n, name in enumerate(task.bounds)}
    histograms: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(_BUCKETS))
    schema = pa.schema(
        {"priority": pa.float64(), "language": pa.int64(), "size": pa.int64(), "text": pa.large_string()}
    )
    with task.target.create() as sink, pa.ipc.new_stream(sink, schema) as writer:
        for part in task.parts:
            limits = np.array([min(task.bounds.get(name, 0), task.rules.rate) for name in part.file.languages])
            renumbered = np.array([numbers.get(name, 0) for name in part.file.languages])
            for batch in read_passages(part, task.rules):
                for number, histogram in _histograms(batch, task.rules.rate):
                    histograms[part.file.languages[number]] += histogram
                chosen = np.flatnonzero((batch.priorities < limits[batch.languages]) & ~batch.held_out)
                if texts := [batch.texts[n].encode() for n in chosen.tolist()]:
                    sizes = np.array(list(map(len, texts)))
                    arrays = map(to_arrow, [batch.priorities[chosen], renumbered[batch.languages[chosen]], sizes])
                    writer.write_batch(pa.RecordBatch.from_arrays([*arrays, strings_to_arrow(texts)], schema=schema))
    return dict(histograms)


def _histograms(batch: Passages, rate: float) -> Iterator[tuple[int, np.ndarray]]:
    halvings = -np.log2(np.maximum(batch.priorities, 2.0**-60))
    buckets = _BUCKETS - 1 - (halvings * _BUCKETS_PER_HALVING).astype(np.int64)
    sizes = batch.sizes * (~batch.held_out & (batch.priorities < rate))
    for number in np.flatnonzero(np.bincount(batch.languages)).tolist():
        yield number, np.bincount(buckets, sizes * (batch.languages == number), _BUCKETS)


class Assembly(NamedTuple):
    candidates: list[Location]
    budgets: dict[str, int]
    bounds: dict[str, float]
    target: Location
    drawn_sets: Location


def assemble(task: Assembly) -> tuple[SampleFacts, FileFacts]:
    """Cut the candidates to each language's bound and budget, write the sample, and describe it."""
    import pyarrow as pa

    files, budgets, bounds, target, drawn_sets = task

    def batches() -> Iterator[pa.RecordBatch]:
        """Read twice and not kept, since each map holds a file open and there is one for each part."""
        return (batch for file in files for batch in pa.ipc.open_stream(file.mapped()))

    columns = {"priority": [np.zeros(0)], "language": [np.zeros(0, int)], "size": [np.zeros(0, int)]}
    for batch in batches():
        for name, pieces in columns.items():
            pieces.append(np.from_dlpack(batch[name]).copy())
    priorities, languages, sizes = map(np.concatenate, columns.values())
    taken = np.zeros_like(sizes)
    described = {}
    for number, (language, budget) in enumerate(budgets.items()):
        order = np.flatnonzero((languages == number) & (priorities < bounds[language]))
        order = order[np.argsort(priorities[order], kind="stable")]
        room = budget - (np.cumsum(sizes[order]) - sizes[order])
        taken[order] = np.clip(room, 0, sizes[order])
        order = order[taken[order] > 0]
        key = checksum(priorities[order].tobytes() + taken[order].tobytes())
        last_priority = float(priorities[order].max(initial=0))
        described[language] = LanguageSample(key, len(order), int(taken[order].sum()), last_priority)
    with target.create() as sink, pa.ipc.new_stream(sink, pa.schema([("text", pa.large_string())])) as writer:
        start = 0
        for batch in batches():
            wanted = taken[start : start + batch.num_rows].tolist()
            texts = batch["text"].view(pa.large_binary()).to_pylist()
            kept = [_shorten(text, size) for text, size in zip(texts, wanted, strict=True) if size]
            writer.write_batch(pa.RecordBatch.from_arrays([strings_to_arrow(kept)], ["text"]))
            start += batch.num_rows
    facts = SampleFacts(described)
    write_set(drawn_set(drawn_sets, facts), [priorities[taken > 0].view("<u8")])
    return facts, sink.facts


def drawn_set(folder: Location, facts: SampleFacts) -> Location:
    """The priorities of a sample's texts, which name them as a hash does. It outlives the sample's text."""
    return folder / f"{hash_value(facts.content)}.hashes"


def was_drawn(drawn: Location, priorities: np.ndarray) -> np.ndarray:
    return contains(drawn, priorities.view("<u8")[:, None])


def _shorten(text: bytes, size: int) -> bytes:
    return text if size == len(text) else text[:size].decode(errors="ignore").encode()


def read_sample(file: Location) -> Iterator[str]:
    import pyarrow as pa

    with file.open() as stream:
        for batch in pa.ipc.open_stream(stream):
            yield from batch["text"].to_pylist()
