"""BPE on fastokens."""

import numpy as np
import orjson
from tokenizers import Tokenizer, normalizers

from tokenize_pipeline.store.arrays import group_sums
from tokenize_pipeline.tokenizer.fast_form import FastForm, fast_form
from tokenize_pipeline.tokenizer.pieces import cut_texts
from tokenize_pipeline.tokenizer.reference import Encoded, Unsupported, encode_texts, put_back
from tokenize_pipeline.tokenizer.vocabulary import Spec

# So that one disputed character does not send a whole book to the reference.
PIECE_CHARACTERS = 1000


class FastEngine:
    def __init__(self, spec: Spec, reference: Tokenizer, parse_special_tokens: bool) -> None:
        import fastokens

        self._reference, self._parse_special_tokens = reference, parse_special_tokens
        self._form = fast_form(spec, parse_special_tokens)
        self.cuttable = self._form.cuttable
        try:
            self._fast = fastokens.Tokenizer.from_json_str(orjson.dumps(self._form.spec).decode())
        except ValueError as error:
            raise Unsupported(str(error)) from None
        self._form.spec = {}  # Large, and no longer needed.

    def encode(self, texts: list[str]) -> Encoded:
        form = self._form
        declined = form.declined(texts)
        prepared = list(texts)
        if form.normalizes_texts:
            normalize = getattr(normalizers, form.unicode_form)().normalize_str
            for n in declined:
                prepared[n] = normalize(texts[n])
            declined = [declined[n] for n in FastForm({}, form.disputed).declined([prepared[n] for n in declined])]
        for n in reversed(declined):
            del prepared[n]
        try:
            ids, bounds = self._fast.encode_batch_flat(
                form.with_prefix(prepared),
                add_special_tokens=False,
                split_special_tokens=not self._parse_special_tokens,
            )
        except ValueError:  # Such as a limit of its regular expressions, on one strange text.
            return encode_texts(self._reference, texts)
        encoded = np.frombuffer(ids, "<u4"), np.diff(np.frombuffer(bounds, "<i8"))
        return put_back(encoded, declined, self._in_pieces([texts[n] for n in declined])) if declined else encoded

    def _in_pieces(self, texts: list[str]) -> Encoded:
        if self.cuttable:
            pieces, counts = cut_texts(texts, PIECE_CHARACTERS)
            if len(pieces) > len(texts):
                ids, lengths = self.encode(pieces)
                return ids, group_sums(lengths, counts)
        return encode_texts(self._reference, texts)
