"""A worker's open encoders. They outlive the task that opened them, so their word caches stay warm."""

import threading

from tokenizers import Tokenizer

from tokenize_pipeline.chat.encode import ChatEncoder
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.steps.tokenized_documents.documents import EncoderSpec
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.tokenizer_folders import SENTENCEPIECE_MODEL
from tokenize_pipeline.tokenizer.encode import Encoder

_open: dict[EncoderSpec, Encoder] = {}
_open_for_chat: dict[EncoderSpec, ChatEncoder] = {}
_open_lock = threading.Lock()


def open_encoders(specs: set[EncoderSpec]) -> dict[EncoderSpec, Encoder]:
    with _open_lock:
        for unused in set(_open) - specs:
            del _open[unused]
        for spec in specs - set(_open):
            model = _read(spec.file.parent / SENTENCEPIECE_MODEL, spec.sentencepiece) if spec.sentencepiece else None
            _open[spec] = Encoder(_read(spec.file, spec.checksum), spec.engine, spec.parse_special_tokens, model)
        return dict(_open)


def open_chat_encoders(specs: set[EncoderSpec]) -> dict[EncoderSpec, ChatEncoder]:
    with _open_lock:
        for unused in set(_open_for_chat) - specs:
            del _open_for_chat[unused]
        for spec in specs - set(_open_for_chat):
            assert spec.chat
            _open_for_chat[spec] = ChatEncoder(_read(spec.file, spec.checksum), spec.chat, spec.parse_special_tokens)
        return dict(_open_for_chat)


def encode_by_reference(tokenizer: ReadyTokenizer, text: str, parse_special_tokens: bool) -> list[int]:
    """For one short text, in the driver."""
    folder, info = tokenizer.folder, tokenizer.info
    model = (folder / SENTENCEPIECE_MODEL).read() if info.sentencepiece else None
    encoder = Encoder((folder / "tokenizer.json").read(), info.reference, parse_special_tokens, model)
    return encoder.encode([text])[0].tolist()


def _read(file: Location, expected: str) -> bytes:
    content = file.read()
    if checksum(content) != expected:
        raise PipelineError(f"{file} was changed during the run. Run again to rebuild it.")
    return content


def open_decoder(spec: EncoderSpec) -> Tokenizer:
    """A worker that has not encoded need not load the fast engine for this."""
    if spec in _open_for_chat:
        return _open_for_chat[spec].reference
    spec = spec if spec in _open else spec._replace(chat=None, engine=REFERENCE_ENGINE)
    return open_encoders({spec})[spec].reference
