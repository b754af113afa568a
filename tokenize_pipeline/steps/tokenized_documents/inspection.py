"""A look at some cached documents, for the checks and the metadata."""

from typing import NamedTuple

import numpy as np

from tokenize_pipeline.corpus.documents import hash_contents
from tokenize_pipeline.steps.tokenized_documents.documents import EncoderSpec, Inspection
from tokenize_pipeline.steps.tokenized_documents.encoders import open_decoder
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import id_type, read_index
from tokenize_pipeline.tokenizer.quality import count_words

_COUNTED_TOKENS = 1_000_000
_DECODED_TOKENS = 10_000
_LONGEST_DECODED = 500_000
_PREVIEW_CHARACTERS = 400


class InspectionTask(NamedTuple):
    place: Location
    encoder: EncoderSpec
    unknown_id: int | None
    expect_round_trip: bool


def inspect_part(task: InspectionTask) -> Inspection | None:
    """Measures the first documents of a part. None if it is damaged."""
    place, spec, unknown_id, expect_round_trip = task
    index = read_index(place)
    if index is None:
        return None
    documents = index.documents
    bounds, kind = offsets(documents["length"]), id_type(spec.largest_id)
    ids = np.frombuffer(place.read(0, int(min(bounds[-1], _COUNTED_TOKENS)) * kind.itemsize), kind)
    count = max(1, int(np.searchsorted(bounds[1:], _DECODED_TOKENS)))
    whole = bool(bounds[count] <= _LONGEST_DECODED)
    pieces = np.split(ids[: bounds[count] if whole else _DECODED_TOKENS], bounds[1:count])
    decode = open_decoder(spec).decode
    texts = [decode(piece.tolist(), skip_special_tokens=False) for piece in pieces]
    checked = len(texts) if expect_round_trip and whole else 0
    hashes = hash_contents([text.encode() for text in texts[:checked]])
    uses = np.bincount(ids, minlength=spec.largest_id + 1)
    return Inspection(
        preview=texts[0][:_PREVIEW_CHARACTERS],
        round_trips_checked=checked,
        round_trips_failed=int((hashes != documents["hash"][:checked]).any(axis=1).sum()),
        tokens_per_word=sum(map(len, pieces)) / max(1, sum(map(count_words, texts))),
        unknown_rate=0.0 if unknown_id is None else float(uses[unknown_id] / max(1, len(ids))),
        vocabulary_use=float(np.count_nonzero(uses) / len(uses)),
    )
