"""Adding tokens to a loaded tokenizer. `tokenizers` numbers them in turn, whatever ids its files declare."""

from typing import Any

from tokenizers import AddedToken, Tokenizer

from tokenize_pipeline.errors import BadData

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
LARGEST_GAP = 100_000


def special(content: str) -> AddedToken:
    return AddedToken(content, special=True, normalized=False)


def from_json(token: dict[str, Any]) -> AddedToken:
    return AddedToken(token["content"], **{flag: token[flag] for flag in _FLAGS if flag in token})


def placeholder(number: int) -> str:
    """Stands at an id that no token has, so that the vocabulary's size is that of the model's embeddings."""
    return f"<|unused_id_{number}|>"


def add_missing(tokenizer: Tokenizer, tokens: list[AddedToken]) -> None:
    """Adding a token again would reset its flags, so that is done only to make it special."""
    present = {token.content: token.special for token in tokenizer.get_added_tokens_decoder().values()}
    if new := [token for token in tokens if token.content not in present or token.special > present[token.content]]:
        unknown = [token.content for token in new if tokenizer.token_to_id(token.content) is None]
        if unknown and max(tokenizer.get_vocab().values(), default=-1) >= tokenizer.get_vocab_size():
            raise BadData(
                f"The token {unknown[0]!r} cannot be added: the vocabulary's ids have gaps, so it might get one that "
                "is taken. Put it into the vocabulary's own file, with its id."
            )
        tokenizer.add_tokens(new)


def add_declared(tokenizer: Tokenizer, declared: dict[int, AddedToken], file: str) -> None:
    """Each token gets the id that `file` declares for it, or is refused."""
    tokens, size = [], tokenizer.get_vocab_size()
    for number, token in sorted(declared.items()):
        if tokenizer.token_to_id(token.content) is None and size <= number <= size + LARGEST_GAP:
            tokens += [special(placeholder(unused)) for unused in range(size, number)]
            size = number + 1
        tokens.append(token)
    owners = {number: tokenizer.id_to_token(number) for number in declared if 0 <= number < 2**31}
    add_missing(tokenizer, tokens)
    for number, token in declared.items():
        if (found := tokenizer.token_to_id(token.content)) != number:
            why = f"that is the id of {owners[number]!r}" if owners.get(number) else f"it can only have the id {found}"
            raise BadData(f"{file} declares {token.content!r} as id {number}, but {why}. Correct that entry.")
