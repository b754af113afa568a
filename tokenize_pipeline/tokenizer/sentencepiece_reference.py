"""SentencePiece itself, as the reference of a tokenizer that was loaded from its .model."""

import functools

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, models

from tokenize_pipeline.names import SENTENCEPIECE_ENGINE
from tokenize_pipeline.tokenizer.pieces import Cutter, Encoded
from tokenize_pipeline.tokenizer.reference import Reference, flatten, in_batches

_LONGEST_UNCUT = 4_000_000  # At up to 60 bytes of memory for each.


class SentencePieceReference(Reference):
    name = SENTENCEPIECE_ENGINE

    def __init__(self, text: str | bytes, parse_special_tokens: bool, model: bytes) -> None:
        super().__init__(text, parse_special_tokens)
        self._processor = SentencePieceProcessor(model_proto=model)
        added = self.tokenizer.get_added_tokens_decoder()
        self._matched = {token.content: n for n, token in added.items() if parse_special_tokens or not token.special}
        # SentencePiece knows no added tokens. This finds them, and makes each stretch between them one unknown token.
        self._finder = Tokenizer(models.WordLevel({"": 0}, ""))
        self._finder.add_tokens([token for token in added.values() if token.content in self._matched])
        if not self._matched:
            self.longest_uncut = _LONGEST_UNCUT

    @functools.cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.tokenizer, is_sentencepiece=True)

    def encode(self, texts: list[str]) -> Encoded:
        if self._matched:
            return in_batches(texts, lambda batch: flatten(list(map(self._around_added_tokens, batch))))
        return in_batches(texts, lambda batch: flatten(self._processor.encode(batch, num_threads=1)))

    def _around_added_tokens(self, text: str) -> list[int]:
        found = self._finder.encode(text)
        ids: list[int] = []
        for number, (start, end) in zip(found.ids, found.offsets, strict=True):
            ids += (
                [self._matched[self._finder.id_to_token(number)]] if number else self._processor.encode(text[start:end])
            )
        return ids
