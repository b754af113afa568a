"""Reading one file, with no tokenizer."""

from typing import NamedTuple

from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.corpus.files import ReadOptions, SourceFile, kind_of
from tokenize_pipeline.store.location import Location


class Found(NamedTuple):
    texts: list
    records: list
    empty: int
    rejected: list
    notes: list


def read(folder, name, content=None, skip=False, format="auto", **options):
    path = folder / name
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    place = Location(str(path))
    file = SourceFile(place, 0, name, place.stat(), ReadOptions(kind_of(name, format), format, **options), "en", None)
    found, lines, empty, records = Found([], [], 0, [], []), 0, 0, 0
    for part in file.parts():
        rejected = []
        reader = PartReader(part, skip, on_reject=lambda *bad, into=rejected: into.append(bad))
        for batch in reader:
            found.texts.extend(batch.texts)
            found.records.extend((batch.records + lines).tolist())
        found.rejected.extend((record + lines, reason) for _, record, reason in rejected)
        found.notes.extend(reader.notes)
        lines, empty, records = lines + reader.lines, empty + reader.empty.sum(), records + reader.records.sum()
    assert records == len(found.texts) + empty + len(found.rejected)
    return found._replace(empty=empty)
