"""Reading parts back: their indexes for packing, and a look at some documents for the checks and the metadata."""

from typing import Any

import numpy as np

from tokenize_pipeline.corpus.documents import hash_contents
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartIndex, id_type, join_tables, read_index
from tokenize_pipeline.tokenizer.quality import count_words
from tokenize_pipeline.work.tokenizers import EncoderSpec, open_decoder

_COUNTED_TOKENS = 1_000_000
_DECODED_TOKENS = 10_000
_LONGEST_DECODED = 500_000
_PREVIEW_CHARACTERS = 400


def read_indexes(places: list[Location]) -> list[PartIndex | None]:
    return [read_index(place) for place in places]


def inspect_part(task: tuple[Location, EncoderSpec, int | None, bool]) -> dict[str, Any] | None:
    """Figures on the first documents of a part. None if it is damaged."""
    place, spec, unknown_id, expect_round_trip = task
    index = read_index(place)
    if index is None:
        return None
    documents = join_tables([index])[0]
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
    return {
        "preview": texts[0][:_PREVIEW_CHARACTERS],
        "round_trips_checked": checked,
        "round_trips_failed": int((hashes != documents["hash"][:checked]).any(axis=1).sum()),
        "tokens_per_word": sum(map(len, pieces)) / max(1, sum(map(count_words, texts))),
        "unknown_rate": 0.0 if unknown_id is None else float(uses[unknown_id] / max(1, len(ids))),
        "vocabulary_use": float(np.count_nonzero(uses) / len(uses)),
    }
