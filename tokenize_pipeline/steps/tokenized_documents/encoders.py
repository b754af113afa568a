"""A worker's open encoders. They outlive the task that opened them, so their word caches stay warm."""

import threading

from tokenizers import Tokenizer

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.steps.tokenized_documents.documents import EncoderSpec
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.tokenizer.encode import Encoder

_open: dict[EncoderSpec, Encoder] = {}
_open_lock = threading.Lock()


def open_encoders(specs: set[EncoderSpec]) -> dict[EncoderSpec, Encoder]:
    with _open_lock:
        for unused in set(_open) - specs:
            del _open[unused]
        for spec in specs - set(_open):
            text = spec.file.read()
            if checksum(text) != spec.checksum:
                raise PipelineError(f"{spec.file} was changed during the run. Run again to rebuild it.")
            _open[spec] = Encoder(text, spec.engine, spec.parse_special_tokens)
        return dict(_open)


def open_decoder(spec: EncoderSpec) -> Tokenizer:
    """A worker that has not encoded need not load the fast engine for this."""
    spec = spec if spec in _open else spec._replace(engine=REFERENCE_ENGINE)
    return open_encoders({spec})[spec].reference
