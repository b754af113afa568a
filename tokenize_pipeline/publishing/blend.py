"""One file that gives Megatron every language's shards with their weights."""

from collections.abc import Callable

from tokenize_pipeline.config.models import Output
from tokenize_pipeline.formats import megatron
from tokenize_pipeline.publishing.description import describe_data_set
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.quantities import first_few


def update_blend(published: DataSet, settings: Output, note: Callable[[str], None]) -> None:
    """The file is absent while it would leave out or misread a language."""
    place, snapshot = published.root / megatron.BLEND, published.snapshot
    if not (settings.has_blend and settings.per_language) and not place.exists():
        return
    groups = describe_data_set(published, settings.blend)
    built = {one.name for data in groups for one in data.languages if megatron.NAME in one.formats}
    if missing := sorted({*snapshot.languages, *snapshot.missing} - built):
        problem = f"until {first_few(missing)} is built"
    elif len(groups) != 1:
        problem = "while the languages have different vocabularies, BOS or EOS"
    else:
        content = megatron.blend(groups[0])
        if not place.exists() or place.read() != content:
            place.write(content, durable=True)
        return
    place.remove()
    if settings.has_blend and settings.per_language:
        note(f"{megatron.BLEND} is not written {problem}.")
