"""Reading a group's documents from their parts, and dropping those that each alone can tell are not wanted."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tokenize_pipeline.corpus.splits import assign_splits, scramble
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.filters.masks import read_mask
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding.columns import EXTRAS, SEGMENTS, Columns
from tokenize_pipeline.sharding.job import CONTAMINATED, WHERE, Job
from tokenize_pipeline.sharding.strata import assign_strata
from tokenize_pipeline.sharding.survey import Group
from tokenize_pipeline.store.arrays import lists_to_arrow, offsets
from tokenize_pipeline.store.hash_sets import contains
from tokenize_pipeline.store.parts import DOCUMENT, LABELLED_TYPE

_FIRST_TRAINED = "first_trained"  # The position of that token in a conversation, and 0 for any other document.


@dataclass
class Dropped:
    documents: Counter[str] = field(default_factory=Counter)  # By the name of the count.
    tokens: int = 0  # Without their frames.
    digest: int = 0  # Of which they are. A sum, so that it does not depend on the groups.

    def drop(self, columns: Columns, unwanted: np.ndarray, reason: str) -> Columns:
        if not unwanted.any():
            return columns
        places = columns["record"][unwanted].astype(np.uint64) + (
            columns["file"][unwanted].astype(np.uint64) << np.uint64(40)
        )
        digest = int(scramble(places[:, None], reason).sum())
        self.add(Dropped(Counter({reason: len(places)}), int(columns["length"][unwanted].sum()), digest))
        return cols.take(columns, np.flatnonzero(~unwanted))

    def add(self, other: "Dropped") -> None:
        self.documents += other.documents
        self.tokens += other.tokens
        self.digest = (self.digest + other.digest) % 2**64


def screen(job: Job, group: Group) -> tuple[Columns, Dropped]:
    columns, dropped = _read(job, group), Dropped()
    columns |= {name: group_mask(job, group, name, name == WHERE) for name in (WHERE, CONTAMINATED)}
    if job.catalog.is_mixture:
        columns["stratum"] = assign_strata(job.catalog, columns["file"], lambda n: group_mask(job, group, n, True))
        columns[WHERE] = columns[WHERE] & (columns["stratum"] >= 0)
    columns = dropped.drop(columns, ~columns.pop(WHERE), "filtered")
    if job.held_out:
        is_copy = (columns["split"] == 0) & contains(job.held_out, columns["hash"][:, None])
        columns = dropped.drop(columns, is_copy, "held_out_copies")
    columns = dropped.drop(columns, columns.pop(CONTAMINATED) & (columns["split"] == 0), "contaminated")
    return _fit_conversations(job, columns, dropped) if job.has_labels else columns, dropped


def _fit_conversations(job: Job, columns: Columns, dropped: Dropped) -> Columns:
    """Afterwards each fits a row, so that no strategy has to cut one, and has a token to learn."""
    limit = job.packing.sequence_length
    is_long = (columns[_FIRST_TRAINED] > 0) & (columns["length"] > limit)
    if job.too_long == "fail" and is_long.any():
        file, record, length = (columns[name][is_long][0] for name in ("file", "record", "length"))
        raise BadData(
            f"{job.catalog.files[file].name}, {job.catalog.files[file].unit} {record}: the conversation has "
            f"{length:,} tokens, and a row holds {limit:,}. Raise `packing.sequence_length`, or set `chat.too_long` "
            "to drop or truncate."
        )
    if job.too_long == "truncate":
        is_cut = is_long & (columns[_FIRST_TRAINED] < limit)
        dropped.add(Dropped(Counter(truncated=int(is_cut.sum())), int((columns["length"][is_cut] - limit).sum())))
        columns["length"][is_cut], is_long = limit, is_long & ~is_cut
    del columns[_FIRST_TRAINED]
    return dropped.drop(columns, is_long, "too_long")


def group_mask(job: Job, group: Group, name: str, default: bool) -> np.ndarray:
    """For each document of the group, before any is dropped. `default` is for a part that has no such mask."""
    bounds, parts = offsets(_counts(group)).tolist(), job.catalog.parts
    mask = np.full(bounds[-1], default)
    for number, span in enumerate(group):
        if path := parts[span.part].masks.get(name):
            mask[bounds[number] : bounds[number + 1]] = read_mask(
                job.cache / path, span.start.document, span.end.document
            )
    return mask


def _counts(group: Group) -> np.ndarray:
    return np.array([span.end.document - span.start.document for span in group])


def _read(job: Job, group: Group) -> Columns:
    catalog, width = job.catalog, DOCUMENT.itemsize
    tables = [
        job.part(span.part).read(*(span.table_start + width * at.document for at in (span.start, span.end)))
        for span in group
    ]
    table = np.frombuffer(b"".join(tables), DOCUMENT)
    counts = _counts(group)
    files = [catalog.parts[span.part].file for span in group]

    def of_span(values: list[int], kind: type) -> np.ndarray:
        return np.repeat(np.array(values, kind), counts)

    # The parts of one bundle are one source of ids, so that they can be read together.
    sources, starts, firsts = [], [], dict[tuple[str, bool], int]()
    for span, file in zip(group, files, strict=True):
        part, is_chat = catalog.parts[span.part], catalog.files[file].is_chat
        sources.append(firsts.setdefault((part.path, is_chat), span.part))
        starts.append(span.start.token + part.start // (LABELLED_TYPE if is_chat else job.id_type).itemsize)
    lengths, splits = table["length"].copy(), [catalog.files[file].split for file in files]
    bounds = offsets(lengths)
    fixed = of_span([job.split_names.index(split) if split else -1 for split in splits], np.int16)
    columns = {
        "hash": table["hash"][:, 0].copy(),
        "hash_rest": table["hash"][:, 1].copy(),
        "split": np.where(fixed < 0, assign_splits(table["hash"], job.splits).astype(np.int16), fixed),
        "source": of_span(sources, np.uint32),
        "start": bounds[:-1] + np.repeat(starts - bounds[offsets(counts)[:-1]], counts),
        "length": lengths,
        "is_bare": of_span([not catalog.files[file].is_framed for file in files], np.bool_),
        "file": of_span(files, np.uint32),
        "record": table["record"] + of_span([span.lines_before for span in group], np.int64),
    }
    if job.has_labels:
        columns[_FIRST_TRAINED] = table["segments"] * of_span([catalog.files[file].is_chat for file in files], np.bool_)
    if job.packing.strategy == "sentences":
        columns[EXTRAS] = _segments(job, group, table["segments"])
    if catalog.kept_types:
        from tokenize_pipeline.sharding.kept_fields import with_kept_fields

        columns[EXTRAS] = with_kept_fields(
            job, group, np.split(table["record"], offsets(counts)[1:-1]), columns.get(EXTRAS)
        )
    return columns


def _segments(job: Job, group: Group, counts: np.ndarray) -> object:
    import pyarrow as pa

    found = [
        job.part(span.part).read(
            *(span.table_start + DOCUMENT.itemsize * span.documents + 4 * at.segment for at in (span.start, span.end))
        )
        for span in group
    ]
    return pa.Table.from_arrays([lists_to_arrow(np.frombuffer(b"".join(found), "<u4"), offsets(counts))], [SEGMENTS])
