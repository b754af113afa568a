"""The token that ends a plain document. Importing this loads no tokenizer library."""

from collections.abc import Callable

import orjson

# The likeliest first.
_END_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "<｜end▁of▁sentence｜>", "</s>")
_END_OF_TURN = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>", "<|return|>", "<|END_OF_TURN_TOKEN|>")


def end_of_text(eos: str, chat_template: object, read_tokenizer: Callable[[], bytes]) -> tuple[str, int] | None:
    """A chat model's EOS often ends a turn. If its tokenizer.json also has an end-of-text token: that, and its id."""
    template = str(chat_template or "")
    if eos in _END_OF_TEXT or not (eos in _END_OF_TURN or eos in template or "eos_token" in template):
        return None
    added = orjson.loads(read_tokenizer())["added_tokens"]
    ids = {token["content"]: token["id"] for token in added if token["special"]}
    return next(((token, ids[token]) for token in _END_OF_TEXT if token in ids), None)
