"""The published split patterns, spelled exactly as their tokenizers spell them."""

from tokenize_pipeline.config.tokenizer import MOST_DIGITS

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s+(?!\S)|\s+"
_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+"

GPT2 = rf"{_GPT2_WORDS}| ?\p{{N}}+|{_SYMBOLS}|{SPACES}"
LLAMA3 = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|\s*[\r\n]+|{SPACES}"
QWEN2 = LLAMA3.replace("{1,3}", "")
# Llama 3's, but the spaces that end a text stay together.
CL100K = LLAMA3.replace(r"|\s*[\r\n]+", r"|\s+\z|\s*[\r\n]+")
O200K = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|\s*[\r\n]+|{SPACES}"
)
QWEN3_5 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
TEKKEN = O200K.replace(f"{_CONTRACTION}?", "").replace("{1,3}", "")
# Applied one after another. The last holds real line ends, not their escapes.
DEEPSEEK3 = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|" + SPACES,
)
# SmolLM2 cuts at every digit and then splits as GPT-2 does, so a digit ends a run of spaces as the end of a text does.
GPT2_SINGLE_DIGITS = rf"{_GPT2_WORDS}|\p{{N}}|{_SYMBOLS}|\s+(?![^\s\p{{N}}])|\s+"

SPLITS = {"gpt2": GPT2, "llama3": LLAMA3, "o200k": O200K}


def split_for(split: str, digits: int | None) -> str:
    """With `digits`, a number is cut from the left into groups of that many."""
    if digits is None:
        return SPLITS[split]
    group = r"\p{N}" if digits == 1 else rf"\p{{N}}{{1,{digits}}}"
    return SPLITS[split].replace(r"\p{N}{1,3}", group).replace(r"\p{N}+", group)


# The tests compare the engines on each of these, and check where each may be cut.
COMPARED: tuple[str, ...] = (GPT2, LLAMA3, CL100K, QWEN2, QWEN3_5, O200K, TEKKEN, GPT2_SINGLE_DIGITS)
COMPARED += tuple(split_for(split, digits) for split in SPLITS for digits in range(1, MOST_DIGITS + 1))
