"""The options of `run` and `status`, checked and made into a request."""

import os
from collections.abc import Sequence

from tokenize_pipeline.config import Config, load_config
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.steps.graph import steps_of, upstream_of
from tokenize_pipeline.steps.request import Request, VocabularyChoice

ConfigLike = Config | str | os.PathLike[str] | None
Names = str | Sequence[str] | None


def make_config(config: ConfigLike, workers: int | None = None) -> Config:
    config = config if isinstance(config, Config) else load_config(config)
    if workers is not None:
        if workers < 1:
            raise PipelineError("`--workers` must be at least 1.")
        config = config.model_copy(update={"compute": config.compute.model_copy(update={"workers": workers})})
    if config.compute.workers and config.compute.cluster:
        raise PipelineError(
            "`compute.workers` and `--workers` have no effect on a cluster. Remove them, and set the size of the "
            "cluster instead."
        )
    return config


def make_request(
    config: Config, languages: Names, until: str | None, force: Names, keep: bool, retrain: bool, allow_shrink: bool
) -> Request:
    steps, forced = tuple(steps_of(config)), set(_names(force)) | ({TRAINED_TOKENIZER} if retrain else set())
    for name in filter(None, [until, *sorted(forced)]):
        if name not in steps:
            raise PipelineError(f"This run has no asset {name!r}. Its assets are {', '.join(steps)}.")
        steps = (*upstream_of(steps_of(config), name), name) if name == until else steps
    if TRAINED_TOKENIZER in forced and (keep or config.tokenizer.is_frozen):
        raise PipelineError(
            "`--retrain` and `--force trained_tokenizer` go against `--keep-tokenizer` and `freeze: true`, which "
            "forbid a new vocabulary. Drop one of the two."
        )
    if TOKENIZED_DOCUMENTS in forced:  # The later keys stay the same, so ids that are doubted would stay published.
        forced |= {MIXED_SHARDS, PACKED_SHARDS}
    if TRAINED_TOKENIZER in forced:
        choice = VocabularyChoice.RETRAIN
    else:
        choice = VocabularyChoice.KEEP if keep else VocabularyChoice.DEFAULT if languages else VocabularyChoice.ASK
    force = tuple(sorted(forced - {TRAINED_TOKENIZER}))
    return Request(steps, _names(languages) or None, force, choice, allow_shrink, until == SAMPLED_CORPUS)


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
