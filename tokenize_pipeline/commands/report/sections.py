"""What the report says of each language. It builds no step beyond the tokenizer, and publishes nothing."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenize_pipeline.commands.report.held_out import HeldOut, Seen, held_out_text
from tokenize_pipeline.commands.report.measure import Contestant, Measurement
from tokenize_pipeline.commands.report.sizes import check_sizes, train_sizes
from tokenize_pipeline.config import Config
from tokenize_pipeline.config.tokenizer import Tokenizer as TokenizerSettings
from tokenize_pipeline.corpus.sampling import Rules, drawn_set
from tokenize_pipeline.formats.tables import number_chunks
from tokenize_pipeline.names import RAW_CORPUS, SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.manifest import DOCUMENTS
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.steps.graph import Graph, open_graph
from tokenize_pipeline.steps.metrics import metrics
from tokenize_pipeline.steps.outcomes import Outcome, Value
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.trained_tokenizer.making import reopen
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.hash_sets import is_whole
from tokenize_pipeline.store.tokenizer_folders import SampleFacts
from tokenize_pipeline.tokenizer.load import load_vocabulary
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin

OWN = "This pipeline"


@dataclass(frozen=True)
class Output:
    """A language's published version."""

    metrics: dict[str, int | float]
    histogram: list[tuple[int, int]]  # The documents from each power of two up to the next, by their tokens.
    median: int
    longest: int
    sequence_length: int
    too_long: float


@dataclass(frozen=True)
class Section:
    language: str
    text: HeldOut
    results: list[Measurement]  # Empty if there is no text. The pipeline's own tokenizer is first, if it has one.
    output: Output | None  # None unless the language is published with that tokenizer.


def measure_languages(
    config: Config,
    languages: Sequence[str] = (),
    compare: Sequence[str] = (),
    vocab_sizes: Sequence[int] = (),
    progress: Progress | None = None,
) -> list[Section]:
    others = [
        Contestant(name, load_vocabulary(TokenizerOrigin.parse(name, Path.cwd()), TokenizerSettings()))
        for name in compare
    ]
    steps = (RAW_CORPUS, TRAINED_TOKENIZER)
    request = Request(steps, tuple(languages) or None, allow_shrink=True, wants_sample=bool(vocab_sizes))
    with open_graph(config, request, progress) as whole:
        run = whole.run
        graph = whole.of_languages([name for name in run.languages if languages or run.listing.files.get(name)])
        if vocab_sizes:
            check_sizes(run, vocab_sizes)
        samples = graph.build(SAMPLED_CORPUS) if vocab_sizes else {}
        # The sizes take one training, so beside them the config's own tokenizer is shown only if it exists.
        tokenizers = graph.plan(TRAINED_TOKENIZER) if vocab_sizes else graph.build(TRAINED_TOKENIZER)

        @functools.lru_cache(maxsize=1)
        def contestants(group: str) -> tuple[list[Contestant], list[SampleFacts | None], ReadyTokenizer | None]:
            language = next(name for name in graph.run.languages if run.group_of(name) == group)
            own = tokenizers[language].value if vocab_sizes else _known(tokenizers[language])
            found = [Contestant(OWN, reopen(own.folder))] if own else []
            seen = [own.kept.sample] if own else []
            if vocab_sizes:
                sample = _known(samples[language])
                found += train_sizes(run, group, sample, vocab_sizes)
                seen.append(sample.facts)
            return [*found, *others], seen, own

        return [_section(graph, name, *contestants(run.group_of(name))) for name in graph.run.languages]


def _known(outcome: Outcome[Value]) -> Value:
    if outcome.error:
        raise outcome.error
    return outcome.known


def _section(
    graph: Graph,
    language: str,
    contestants: list[Contestant],
    samples: list[SampleFacts | None],
    own: ReadyTokenizer | None,
) -> Section:
    config, sets = graph.run.config, graph.run.project.drawn_sets
    rules = Rules(config.splits, config.sample.seed, 1.0, config.on_bad_record == "skip")
    places = [(facts, drawn_set(sets, facts)) for facts in samples if facts]
    seen = [Seen(facts, place if is_whole(place) else None) for facts, place in places]
    text = held_out_text(_known(graph.plan(RAW_CORPUS)[language]).files, language, rules, seen)
    results = [one.measure(text.texts) for one in contestants] if text.texts else []
    return Section(language, text, results, _output(graph.run.published, language, own.info.identity) if own else None)


def _output(published: DataSet, language: str, identity: str) -> Output | None:
    manifest = published.manifest(language)
    if manifest is None or manifest.tokenizer.identity != identity:
        return None
    version = published.folder(language)
    tally: Counter[int] = Counter()  # A table of the distinct lengths stays small, whatever the corpus.
    for split in manifest.splits:
        for [chunk] in number_chunks(version / split / DOCUMENTS, "length"):
            tally.update(dict(zip(*(found.tolist() for found in np.unique(chunk, return_counts=True)), strict=True)))
    lengths, uses = np.array(sorted(tally.items())).T
    counts = np.bincount(np.log2(np.maximum(lengths, 1)).astype(np.int64), uses).astype(np.int64).tolist()
    first = next(power for power, count in enumerate(counts) if count)
    sequence_length = manifest.packing["sequence_length"]
    return Output(
        metrics(manifest.counts, manifest.chat),
        [(2**power, count) for power, count in enumerate(counts) if power >= first],
        int(lengths[np.cumsum(uses).searchsorted(uses.sum() / 2)]),
        int(lengths[-1]),
        sequence_length,
        float(uses[lengths > sequence_length].sum() / uses.sum()),
    )
