"""What a person or a schedule asks of a run."""

import uuid
from dataclasses import dataclass, field
from enum import Enum

from tokenize_pipeline.names import MIXED_SHARDS, PACKED_SHARDS


class VocabularyChoice(Enum):
    DEFAULT = "default"  # Keep it unless the settings changed, and say so if the corpus has outgrown it.
    ASK = "ask"  # The same, but an outgrown vocabulary stops the run, since a person is there to choose.
    KEEP = "keep"  # No id may change.
    RETRAIN = "retrain"


@dataclass(frozen=True)
class Request:
    steps: tuple[str, ...]
    languages: tuple[str, ...] | None = None
    force: tuple[str, ...] = ()  # Steps to build even if they are cached. For the tokenizer, see `vocabulary`.
    vocabulary: VocabularyChoice = VocabularyChoice.DEFAULT
    allow_shrink: bool = False
    wants_sample: bool = False  # Even if no tokenizer is to be trained on it.
    # Another process or a retry that serves the same request does not retrain a second time.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def publishes(self) -> bool:
        return PACKED_SHARDS in self.steps or MIXED_SHARDS in self.steps
