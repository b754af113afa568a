"""Training a tokenizer on a sample."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import orjson
from tokenizers import AddedToken, Tokenizer, pre_tokenizers, trainers

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.tokenizer.blank import blank_vocabulary, subword_prefix
from tokenize_pipeline.tokenizer.excerpts import Texts, attempts
from tokenize_pipeline.tokenizer.fast_bpe import train_fast_bpe
from tokenize_pipeline.tokenizer.vocabulary import Spec, Vocabulary

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Tokenizer as Settings
    from tokenize_pipeline.config.tokenizer import Train

# Below this, `tokenizers` trains as soon as the fast trainer and its conversion do.
FAST_TRAINING_BYTES = 1 << 20
# Training is quadratic in the length of a word, so a run this long with no word break is cut.
_LONGEST_WORD = 2048


def smallest_vocabulary(settings: "Settings", specials: int) -> int:
    return specials + 256 + len(_marked_bytes(settings.training))


def train_vocabulary(
    settings: "Settings", vocab_size: int, texts: Texts, sample_bytes: int, whole: bool = False
) -> Vocabulary:
    train = settings.training
    vocabulary = blank_vocabulary(settings)
    spec = orjson.loads(vocabulary.tokenizer.to_str())
    specials = [token["content"] for token in spec["added_tokens"]]
    plain_bpe = train.model == "bpe" and train.split != "whitespace" and not train.end_of_word_suffix
    learn = train_fast_bpe if plain_bpe and sample_bytes >= FAST_TRAINING_BYTES else _train_reference
    is_whole = whole or train.model == "unigram"
    for some, least in attempts(texts, sample_bytes, vocab_size, train.min_frequency, is_whole):
        attempt = train.model_copy(update={"min_frequency": least})
        spec["model"] |= learn(vocabulary.tokenizer, attempt, specials, vocab_size, functools.partial(pieces_of, some))
        if len(spec["model"]["vocab"]) >= vocab_size:
            break
    if train.model == "bpe":
        spec["model"]["dropout"] = train.dropout
    _refuse_learned_specials(spec["model"], specials)
    tokenizer = vocabulary.tokenizer = Tokenizer.from_buffer(orjson.dumps(spec))
    if (reached := tokenizer.get_vocab_size()) < vocab_size:
        vocabulary.notes.append(
            f"The sample of {human_bytes(sample_bytes)} is too small for a `vocab_size` of {vocab_size:,}: "
            f"the vocabulary reached {reached:,} tokens."
        )
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in settings.added_tokens])
    if (grown := tokenizer.get_vocab_size()) > reached:
        vocabulary.notes.append(f"With `added_tokens`, the vocabulary grew from {reached:,} to {grown:,} tokens.")
    return vocabulary


def _marked_bytes(train: "Train") -> list[str]:
    """Each byte as the end or the inside of a word. The trainer would add only those it sees, in a random order."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    if train.model == "wordpiece":
        return [subword_prefix(train) + byte for byte in alphabet]
    return [byte + train.end_of_word_suffix for byte in alphabet] if train.end_of_word_suffix else []


def _train_reference(tokenizer: Tokenizer, train: "Train", specials: list[str], size: int, texts: Texts) -> Spec:
    common: dict[str, Any] = {
        "vocab_size": size,
        "special_tokens": specials + _marked_bytes(train),
        "initial_alphabet": pre_tokenizers.ByteLevel.alphabet(),
        "show_progress": False,
    }
    if train.model == "unigram":
        trainer = trainers.UnigramTrainer(**common)
    elif train.model == "wordpiece":
        prefix = subword_prefix(train)
        trainer = trainers.WordPieceTrainer(
            min_frequency=train.min_frequency, continuing_subword_prefix=prefix, **common
        )
    else:
        suffix = {"end_of_word_suffix": train.end_of_word_suffix} if train.end_of_word_suffix else {}
        trainer = trainers.BpeTrainer(min_frequency=train.min_frequency, **suffix, **common)
    # A copy without the special tokens, whose spellings in the sample are ordinary text.
    learner = Tokenizer.from_buffer(orjson.dumps(orjson.loads(tokenizer.to_str()) | {"added_tokens": []}))
    learner.train_from_iterator(texts(), trainer)
    return orjson.loads(learner.to_str())["model"]


def _refuse_learned_specials(model: Spec, specials: list[str]) -> None:
    for left, right in model.get("merges", []):
        if left + right in specials:
            raise BadData(
                f"The special token {left + right!r} is also a frequent word of the corpus, so text would get its id. "
                "Spell it so that no word does, for example <|end|>."
            )


def pieces_of(texts: Texts) -> Iterator[str]:
    return (piece for text in texts() for piece in cut_long_words(text))


def cut_long_words(text: str) -> Iterator[str]:
    start = 0
    for end in range(_LONGEST_WORD, len(text), _LONGEST_WORD):
        window = text[end - _LONGEST_WORD : end]
        if (" " not in window and "\n" not in window) or not window.replace("/", "").strip():
            yield text[start:end]
            start = end
    yield text[start:]
