"""The kept fields of parts, and the one type that each has in a version."""

from collections.abc import Sequence

from tokenize_pipeline.sharding.job import KeptFields
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart


def kept_fields(run: Run, parts: Sequence[PlannedPart]) -> tuple[list[KeptFields | None], bytes]:
    """Where each part's are; and an Arrow schema of them all, which is empty if there are none."""
    names = [run.config.sources[one.part.file.source].keep_fields for one in parts]
    found: list[KeptFields | None] = [None] * len(parts)
    if not (keeping := [number for number, own in enumerate(names) if own]):
        return found, b""
    from tokenize_pipeline.filters.field_files import dump_types, load_types
    from tokenize_pipeline.filters.types import common_type
    from tokenize_pipeline.steps.masks.where import ensure_fields

    schemas: dict[tuple[bytes, tuple[str, ...]], None] = {}
    for number, (path, summary) in zip(keeping, ensure_fields(run, [parts[n] for n in keeping]), strict=True):
        found[number], schemas[summary.schema, names[number]] = KeptFields(path, names[number]), None
    kinds: dict[str, list[object]] = {}
    for schema, own in schemas:
        for name in own:
            kinds.setdefault(name, []).append(load_types(schema)[name])
    return found, dump_types({name: common_type(listed) for name, listed in kinds.items()})
