"""Vocabularies of several sizes from one training: a smaller one is the start of a larger one."""

from collections.abc import Sequence

from tokenize_pipeline.commands.report.measure import Contestant
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.sampled_corpus.step import Sample
from tokenize_pipeline.steps.trained_tokenizer.keys import origin_of
from tokenize_pipeline.steps.trained_tokenizer.making import learn, run_training, smallest_size
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary


def check_sizes(run: Run, sizes: Sequence[int]) -> None:
    settings = run.config.tokenizer
    if not settings.needs_sample:
        raise PipelineError(
            "`--vocab-sizes` needs a tokenizer that is learned from the corpus, but this one is only loaded. Add "
            "`tokenizer.extend`, or remove `tokenizer.load`."
        )
    if settings.training.model == "unigram":
        raise PipelineError(
            "`--vocab-sizes` cannot cut a unigram model to a smaller one. "
            "Write a report for each size, with `--set tokenizer.train.vocab_size=N`."
        )
    for group in run.decisions:
        if min(sizes) < (smallest := smallest_size(run.config, origin_of(run.config, group))):
            raise PipelineError(
                f"`--vocab-sizes` has {min(sizes):,}, but the tokenizer has {smallest:,} tokens before it learns any. "
                "Give the sizes of whole vocabularies."
            )


def train_sizes(run: Run, group: str, sample: Sample, sizes: Sequence[int]) -> list[Contestant]:
    largest = run_training(learn, run, group, sample, max(sizes))
    for note in largest.notes:
        run.journal.note(note)
    return [Contestant(f"{size:,} tokens", cut_to_size(largest, size), size) for size in sorted(set(sizes))]


def cut_to_size(vocabulary: Vocabulary, size: int) -> Vocabulary:
    """What training would have given, had it stopped there."""
    model = dict(vocabulary.spec["model"])
    vocab = model["vocab"] = {token: number for token, number in model["vocab"].items() if number < size}
    if "merges" in model:
        model["merges"] = [merge for merge in model["merges"] if merge[0] + merge[1] in vocab]
    return Vocabulary(Vocabulary.of(vocabulary.spec | {"model": model}).tokenizer, vocabulary.roles)
