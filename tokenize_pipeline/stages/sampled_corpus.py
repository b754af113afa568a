"""sampled_corpus: the training text that the tokenizer learns from."""

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import SAMPLED_CORPUS, TRAINED_TOKENIZER
from tokenize_pipeline.stages.context import Context, Outcome, Outcomes
from tokenize_pipeline.stages.tokenizer_choice import choose_tokenizer, sample_key
from tokenize_pipeline.store.manifests import Manifest, read_manifest


def sampled_corpus(context: Context) -> Outcomes:
    outcomes = {}
    for group, members in context.groups.items():
        result = attempt(_sample_for, context, group)
        for language in set(members) & set(context.languages):
            if isinstance(result, PipelineError):
                outcomes[language] = Outcome(error=str(result))
                continue
            sample, built, reason = result
            facts = sample["languages"].get(language, {"key": "none", "documents": 0, "bytes": 0})
            share = facts["bytes"] / max(1, sum(other["bytes"] for other in sample["languages"].values()))
            place = {"path": str(context.project.sample_file(sample["key"]))} if "key" in sample else {}
            outcomes[language] = Outcome(facts["key"], facts | {"share": share} | place, built, reason)
    return dict(sorted(outcomes.items()))


def needs_drawing(context: Context, group: str) -> str | None:
    """Why the sample must be drawn. None when it is there, or when the tokenizer is settled without it."""
    request = context.request
    if SAMPLED_CORPUS in context.force:
        return "forced"
    choice = choose_tokenizer(context, group)
    keeps = request.keep_tokenizer or context.config.tokenizer.training.freeze
    if choice.pointer and (TRAINED_TOKENIZER in request.assets or keeps):
        return None
    if read_manifest(context.project.record("samples", sample_key(context, group))):
        return None
    return "asked for" if choice.pointer else choice.reason


def ensure_sample(context: Context, group: str, force: bool = False) -> Manifest:
    from tokenize_pipeline.stages.building.sample import draw_sample

    key, project = sample_key(context, group), context.project
    if key in context.failed_samples:
        raise context.failed_samples[key]
    project.declare_needs("samples", {group: key})
    sample, file = read_manifest(project.record("samples", key)), project.sample_file(key)
    if sample and not force and file.exists() and file.checksum() == sample["file"]["xxh3_128"]:
        return sample
    result = attempt(draw_sample, context, context.groups[group], key)
    if isinstance(result, PipelineError):
        context.failed_samples[key] = result
        raise result
    return result


def _sample_for(context: Context, group: str) -> tuple[Manifest, bool, str]:
    reason = needs_drawing(context, group)
    choice = choose_tokenizer(context, group)
    if reason:
        from tokenize_pipeline.stages.building.tokenizer import announce_training

        announce_training(context, group, choice)
        return ensure_sample(context, group, force=True), True, reason
    if choice.pointer and (TRAINED_TOKENIZER in context.request.assets or context.request.keep_tokenizer):
        return choice.pointer["sample"], False, choice.reason
    sample = read_manifest(context.project.record("samples", sample_key(context, group)))
    return sample or (choice.pointer or {})["sample"], False, ""
