"""The current versions as one data set, and the file that gives Megatron their shards and weights."""

from tokenize_pipeline.errors import attempt
from tokenize_pipeline.formats import megatron
from tokenize_pipeline.formats.published import PublishedData, describe_published
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.packing.mixing import language_shares
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.stages.context import Context


def check_weights(context: Context) -> None:
    if weights := context.config.output.blend.weights:
        language_shares(dict.fromkeys(context.listing.languages, 1), weights, 1)


def describe_output(context: Context) -> list[PublishedData]:
    """The current versions of all the config's languages, also those that this run left alone."""
    project, blend = context.project, context.config.output.blend
    found = {language: attempt(project.versions(language).current_manifest) for language in context.listing.languages}
    manifests = {language: manifest for language, manifest in found.items() if isinstance(manifest, dict)}
    sizes = {language: m["splits"][TRAIN]["tokens"] for language, m in manifests.items() if TRAIN in m["splits"]}
    weights = blend.weights or language_shares(sizes, None, blend.temperature)
    return describe_published(str(project.output), manifests.values(), weights, len(manifests) == len(found))


def update_blend(context: Context) -> None:
    """The file is absent while it would leave out or misread a language."""
    if not context.config.output.has_blend:
        return
    place, groups = context.project.output / megatron.BLEND, describe_output(context)
    built = {one.name for data in groups for one in data.languages if megatron.NAME in one.formats}
    if missing := sorted(set(context.listing.languages) - built):
        problem = f"until {first_few(missing)} is built"
    elif len(groups) > 1:
        problem = "while the languages have different vocabularies, BOS or EOS"
    else:
        content = megatron.blend(groups[0])
        if not place.exists() or place.read() != content:
            place.write(content, durable=True)
        return
    place.remove()
    context.note(f"There is no {megatron.BLEND} {problem}.")
