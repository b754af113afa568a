"""A part's conversations as samples: the ids that are stored, and the counts that go with them."""

from collections.abc import Callable

import numpy as np

from tokenize_pipeline.chat.encode import ChatEncoder, first_trained
from tokenize_pipeline.corpus.conversations import Conversation
from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.store.arrays import cut_points, offsets
from tokenize_pipeline.store.counts import ChatCounts
from tokenize_pipeline.store.parts import UNTRAINED

# About a million tokens. Where a mask needs the reference's offsets, those take a hundred times a text's size.
LARGEST_CONVERSATION = 4_000_000
_STEP_BYTES = 1 << 20


def too_large(*_: object) -> str:
    return f"the conversation is larger than the limit of {human_bytes(LARGEST_CONVERSATION)}. Split it"


class SampleWriter:
    """For one language of one part."""

    def __init__(self, encoder: ChatEncoder, reader: PartReader, language: int) -> None:
        self._encoder, self._reader, self._language = encoder, reader, language
        self.counts = ChatCounts()

    def write(
        self, conversations: list[Conversation], table: np.ndarray, write: Callable[[np.ndarray], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Given a row for each conversation, returns one for each sample, and the position of its conversation."""
        cuts = cut_points(offsets(np.array([len(one.content) for one in conversations])), _STEP_BYTES)
        found = [self._write(conversations[some], table[some], write) for some in map(slice, cuts, cuts[1:])]
        owners = [first + own for first, (_, own) in zip(cuts, found, strict=False)]
        return np.concatenate([rows for rows, _ in found]), np.concatenate(owners)

    def _write(
        self, conversations: list[Conversation], table: np.ndarray, write: Callable[[np.ndarray], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        samples, owners, refused, noted = self._encoder.encode(conversations)
        for number, reason in refused.items():
            self._reader.reject(self._language, int(table["record"][number]), reason)
        write(samples.ids | ~samples.trained * np.uint32(UNTRAINED))
        rows, turns = table[owners], np.arange(len(owners)) - owners.searchsorted(owners)
        rows["length"], rows["segments"] = samples.lengths, first_trained(samples)
        # The first half of the hash decides the split, so one conversation's samples stay together.
        rows["hash"][:, 1] += turns.astype(np.uint64)
        more = int(np.count_nonzero(turns))
        unlearnable = len(conversations) - len(refused) - (len(owners) - more)
        self._reader.records[self._language] += more
        self._reader.empty[self._language] += unlearnable
        self.counts += ChatCounts(
            samples=len(owners),
            tokens=len(samples.ids),
            trained=int(np.count_nonzero(samples.trained)),
            longest=int(samples.lengths.max(initial=0)),
            unlearnable=unlearnable,
            unended=0 if self._encoder.ends_turns_with_token else len(owners),
            **noted,
        )
        return rows, owners
