"""Training, loading or recovering a tokenizer."""

import dataclasses

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import PACKED_SHARDS, TRAINED_TOKENIZER
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.sampled_corpus import ensure_sample
from tokenize_pipeline.stages.tokenizer_choice import Choice, choose_tokenizer, origin_of, sample_facts, trained_place
from tokenize_pipeline.stages.trained_tokenizer import check_fit
from tokenize_pipeline.store.manifests import Manifest, write_manifest
from tokenize_pipeline.tokenizer.load import load_vocabulary, open_vocabulary
from tokenize_pipeline.work import tokenizers

# Training takes about this many times as long as encoding the same bytes.
_TRAINING_COST = 4


def build_tokenizer(context: Context, group: str, choice: Choice) -> Choice:
    settings, shelf = context.config.tokenizer, context.project.tokenizers
    if choice.copy:
        record = tokenizers.save(tokenizers.reopen(*choice.copy), settings, shelf, choice.copy[1]["content"])
        return dataclasses.replace(choice, record=record)
    origin = origin_of(context, group)
    if origin and settings.load:
        before = origin.fingerprint()
        vocabulary = load_vocabulary(origin, settings)
        if origin.fingerprint() != before:
            raise PipelineError(f"The tokenizer {origin.name} changed while it was being read. Run again.")
        return _made(context, choice, tokenizers.save(vocabulary, settings, shelf), vocabulary.notes, {})
    vocab_size = announce_training(context, group, choice)
    sample = ensure_sample(context, group)
    if (same := choose_tokenizer(context, group)).pointer:  # Other files, but the same sample.
        return same if same.record else build_tokenizer(context, group, same)
    size = sum(language["bytes"] for language in sample["languages"].values())
    advance = context.progress.start(f"Training {group}".strip(), None)
    task = settings, vocab_size, context.project.sample_file(sample["key"]), sample, shelf
    [(record, notes)] = context.workers.all(tokenizers.train, [task], size * _TRAINING_COST, wide=True)
    advance(1)
    context.work["tokenizers_trained"] += 1
    made = _made(context, choice, record, notes, sample_facts(context, group, sample))
    write_manifest(trained_place(context, choice.settings_key, sample), made.pointer or {})
    return made


def announce_training(context: Context, group: str, choice: Choice) -> int:
    """Refuse settings that could not work, and say if the vocabulary may change. Returns the size to train to."""
    from tokenize_pipeline.tokenizer.blank import blank_vocabulary
    from tokenize_pipeline.tokenizer.export import check_forms
    from tokenize_pipeline.tokenizer.train import smallest_vocabulary

    settings = context.config.tokenizer
    for file in (file for language in context.groups[group] for file in context.listing.files[language]):
        if file.options.traits.holds_ids:
            raise PipelineError(
                f"{file.location} holds ids, which a newly trained vocabulary would misread. "
                "Set `tokenizer.load` to the tokenizer that made them."
            )
    blank = blank_vocabulary(settings)
    origin = origin_of(context, group)
    size = open_vocabulary(origin).tokenizer.get_vocab_size() if origin else int(settings.training.vocab_size)
    if size < (smallest := smallest_vocabulary(settings, blank.tokenizer.get_vocab_size())):
        raise PipelineError(
            f"`tokenizer.train.vocab_size` is {size}, but the bytes and special tokens take {smallest}."
        )
    blank.tokenizer.add_tokens(list(settings.added_tokens))
    check_forms(blank.spec, settings)
    if PACKED_SHARDS in context.request.assets:
        check_fit(context.config, tokenizers.describe(blank))
    if choice.replaces_kept and TRAINED_TOKENIZER in context.request.assets:
        context.note(
            f"Retraining the tokenizer, since {choice.reason}. If the vocabulary changes, all its text is tokenized "
            "again and earlier ids no longer apply. To keep it, use `--keep-tokenizer` or `freeze: true`."
        )
    return size


def _made(context: Context, choice: Choice, record: Manifest, notes: list[str], sample: Manifest) -> Choice:
    for text in notes:
        context.note(text)
    pointer = {"settings_key": choice.settings_key, "content": record["content"], "folder": record["key"], **sample}
    return dataclasses.replace(choice, pointer=pointer, record=record)
