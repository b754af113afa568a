"""BPE on fastokens."""

import numpy as np
import orjson
from tokenizers import normalizers

from tokenize_pipeline.store.arrays import group_sums
from tokenize_pipeline.tokenizer.fast_form import FastForm, fast_form
from tokenize_pipeline.tokenizer.pieces import Encoded, encode_pieces
from tokenize_pipeline.tokenizer.reference import Reference, Unsupported, put_back
from tokenize_pipeline.tokenizer.vocabulary import Spec, matched_tokens

# So that one disputed character does not send a whole book to the reference.
PIECE_CHARACTERS = 1000
_LONGEST_UNCUT = 4_000_000  # At up to 60 bytes of memory for each.


class FastEngine:
    step_characters = 1 << 21

    def __init__(self, spec: Spec, reference: Reference, parse_special_tokens: bool) -> None:
        import fastokens

        self._reference, self._parse_special_tokens = reference, parse_special_tokens
        self._form = fast_form(spec, parse_special_tokens)
        if not matched_tokens(self._form.spec, parse_special_tokens):
            self._form.spec["added_tokens"] = []  # fastokens would search for them, only to pass them by.
        try:
            self._fast = fastokens.Tokenizer.from_json_str(orjson.dumps(self._form.spec).decode())
        except ValueError as error:
            raise Unsupported(str(error)) from None
        self._form.spec = {}  # Large, and no longer needed.

    def encode(self, texts: list[str]) -> Encoded:
        form = self._form
        declined = form.declined(texts)
        prepared = list(texts) if declined else texts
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
            return self._reference.encode(texts)
        ends = np.frombuffer(bounds, "<i8")
        encoded = form.restored((np.frombuffer(ids, "<u4"), ends[1:] - ends[:-1]), self._reference)
        return put_back(encoded, declined, self._in_pieces([texts[n] for n in declined])) if declined else encoded

    def longest_uncut(self, text: str) -> int:
        return self._reference.longest_uncut if self._form.declined([text]) else _LONGEST_UNCUT

    def _in_pieces(self, texts: list[str]) -> Encoded:
        cut = [list(self._reference.cutter.cut(text, PIECE_CHARACTERS)) for text in texts]
        if max(map(len, cut)) == 1:
            return self._reference.encode(texts)
        ids, lengths = encode_pieces([piece for pieces in cut for piece in pieces], self.encode)
        return ids, group_sums(lengths, np.array(list(map(len, cut))))
