"""Byte-level BPE trained by rustbpe, which returns ranked tokens and knows no `min_frequency`."""

import itertools
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import orjson
import rustbpe
from tokenizers import Tokenizer

from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.tokenizer.byte_alphabet import ALPHABET, to_token
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.excerpts import Texts
from tokenize_pipeline.tokenizer.patterns import SPACES, split_for
from tokenize_pipeline.tokenizer.vocabulary import Spec

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Train

Merge = tuple[str, str]
_TEXTS_AT_ONCE = 100_000


def train_fast_bpe(blank: Tokenizer, train: "Train", specials: list[str], vocab_size: int, texts: Texts) -> Spec:
    """The vocabulary and merges of a BPE model."""
    trainer = rustbpe.Tokenizer()
    cleaned = map(_cleaner(blank, train), texts())
    # Grouped, the branches without a look-ahead run as one automaton and not by backtracking.
    pattern = f"(?:{split_for(train.split, train.digits).removesuffix(f'|{SPACES}')})|{SPACES}"
    trainer.train_from_iterator(cleaned, vocab_size - len(specials), _TEXTS_AT_ONCE, pattern)
    ranked = [bytes(token) for token, _ in sorted(trainer.get_mergeable_ranks(), key=lambda item: item[1])]
    merges = recover_merges(list(map(to_token, ranked[256:])))
    if train.min_frequency > 1 and merges:
        last = ranked[-1].decode(errors="ignore")
        merges = merges[: _frequent_merges(blank, _model(specials, merges), train.min_frequency, last, texts)]
    return _model(specials, merges)


def _model(specials: list[str], merges: list[Merge]) -> Spec:
    tokens = dict.fromkeys([*specials, *ALPHABET, *map("".join, merges)])
    return {"vocab": {token: n for n, token in enumerate(tokens)}, "merges": merges}


def _cleaner(blank: Tokenizer, train: "Train") -> Callable[[str], str]:
    """The tokenizer's normalizer, skipped where Python's quicker tests show that it would change nothing."""
    form = train.normalization and train.normalization.upper()

    def clean(text: str) -> str:
        if form and not unicodedata.is_normalized(form, text):  # type: ignore[arg-type]
            text = blank.normalizer.normalize_str(text)
            if not train.splits_as_gpt2:
                return text
        elif train.lowercase:
            text = text.replace("Σ", "σ").lower()  # The normalizer knows no final sigma.
        return " " + text if train.add_prefix_space and not (train.splits_as_gpt2 and text[:1] == " ") else text

    return clean


def recover_merges(tokens: list[str]) -> list[Merge]:
    """A token's merge is the pair left when the merges before it have been applied to its own bytes."""
    ranks: dict[Merge, int] = {}
    known = set(ALPHABET)
    for token in tokens:
        halves = [(token[:n], token[n:]) for n in range(1, len(token)) if token[:n] in known and token[n:] in known]
        ranks[halves[0] if len(halves) == 1 else _replay(token, ranks)] = len(ranks)
        known.add(token)
    return list(ranks)


def _replay(token: str, ranks: dict[Merge, int]) -> Merge:
    pieces, never = list(token), len(ranks)
    pairs = [ranks.get(pair, never) for pair in itertools.pairwise(pieces)]
    while len(pieces) > 2:
        n = pairs.index(min(pairs))
        pieces[n] += pieces.pop(n + 1)
        del pairs[n]
        if n:
            pairs[n - 1] = ranks.get((pieces[n - 1], pieces[n]), never)
        if n < len(pairs):
            pairs[n] = ranks.get((pieces[n], pieces[n + 1]), never)
    return pieces[0], pieces[1]


def _frequent_merges(blank: Tokenizer, model: Spec, least: int, last: str, texts: Texts) -> int:
    """How many merges were made at least `least` times. No merge is more frequent than one before it."""
    spec = orjson.loads(blank.to_str())
    spec["model"] |= model
    vocab, merges, text = model["vocab"], model["merges"], orjson.dumps(spec)
    counts = np.zeros(len(vocab), np.int64)
    # Texts that spell the last token come first, and nearly always settle the matter at once.
    for spells_last in (True, False):
        # The fast engine takes longer to load than the reference does for those few.
        encoder = Encoder(text, REFERENCE_ENGINE if spells_last and last else choose_engine(spec, False)[0], False)
        chosen = (text for text in texts() if text and (last in text) == spells_last)
        while batch := list(itertools.islice(chosen, 8 if spells_last else 256)):
            encoder.encode_in_steps(batch, lambda ids: np.add.at(counts, ids, 1))
            if counts[-1] >= least:
                return len(merges)
    for left, right in reversed(merges):  # Each use of a token was once a use of its halves.
        counts[vocab[left]] += counts[vocab[left + right]]
        counts[vocab[right]] += counts[vocab[left + right]]
    return max((n + 1 for n, merge in enumerate(merges) if counts[vocab["".join(merge)]] >= least), default=0)
