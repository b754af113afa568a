"""Tokens ranked as tiktoken ranks them: its own files, and Mistral's tekken.json."""

import base64
import re
from collections.abc import Collection
from pathlib import Path

import orjson
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.tokenizer import patterns
from tokenize_pipeline.tokenizer.added import LARGEST_GAP, add_declared, placeholder, special
from tokenize_pipeline.tokenizer.byte_alphabet import to_token
from tokenize_pipeline.tokenizer.vocabulary import Spec, bos_template

# Beside a rank file: the other arguments of `tiktoken.Encoding`.
TIKTOKEN_SETTINGS = "tiktoken.json"

_RANK_LINE = re.compile(rb"([A-Za-z0-9+/]+=*)[ \t]+(\d+)[ \t\r]*$", re.MULTILINE)
_BOM = b"\xef\xbb\xbf"
_NAMED = patterns.SPLITS | {"cl100k": patterns.CL100K, "qwen2": patterns.QWEN2, "tekken": patterns.TEKKEN}
_AS_TIKTOKEN_SPELLS_THEM = {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": patterns.GPT2,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]"
    r"|\s+(?!\S)|\s": patterns.CL100K,
}
# The first ids of a tekken.json from before it listed its special tokens.
_FIRST_TEKKEN_TOKENS = """<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT]
[/SYSTEM_PROMPT] [TOOL_CONTENT]""".split()  # noqa: SIM905


def is_rank_file(content: bytes) -> bool:
    return bool(_RANK_LINE.match(content[:1000].removeprefix(_BOM)))


def open_rank_file(path: Path, split_pattern: str | None) -> Tokenizer:
    beside = path.with_name(TIKTOKEN_SETTINGS)
    settings = orjson.loads(beside.read_bytes().removeprefix(_BOM)) if beside.exists() else {}
    if not (pattern := split_pattern or settings.get("pat_str")):
        raise BadData(
            f"{path} is a tiktoken rank file, which does not say how text is split into words. Set "
            f"`tokenizer.split_pattern` to one of {', '.join(_NAMED)}, or to the model's regular expression."
        )
    ranks = {}
    for number, line in enumerate(path.read_bytes().removeprefix(_BOM).splitlines(), 1):
        if found := _RANK_LINE.match(line):
            ranks[to_token(base64.b64decode(found[1]))] = int(found[2])
        elif line.strip():
            raise BadData(f"{path}, line {number}: this is not a token in base64 and its rank. Fetch it again.")
    return _from_ranks(path, ranks, settings.get("special_tokens", {}), pattern)


def open_tekken(path: Path, content: Spec) -> Tokenizer:
    """The special tokens come first, and the file lists more ranks than the model uses."""
    config = content["config"]
    first = config["default_num_special_tokens"]
    listed = {token["rank"]: token["token_str"] for token in content.get("special_tokens") or ()}
    names = listed or dict(enumerate(_FIRST_TEKKEN_TOKENS))
    specials = {names.get(number, f"<SPECIAL_{number}>"): number for number in range(first)}
    used = content["vocab"][: config["default_vocab_size"] - first]
    ranks = {to_token(base64.b64decode(token["token_bytes"])): first + token["rank"] for token in used}
    tokenizer = _from_ranks(path, ranks, specials, config["pattern"])
    if "<s>" in specials:
        tokenizer.post_processor = bos_template(tokenizer, "<s>")
    return tokenizer


def all_merges(tokens: Collection[str]) -> list[tuple[str, str]]:
    """For a model that joins any two neighbours that spell a token, the earliest of these tokens first."""
    return [
        (token[:cut], token[cut:])
        for token in tokens
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in tokens and token[cut:] in tokens
    ]


def _from_ranks(path: Path, ranks: dict[str, int], specials: dict[str, int], pattern: str) -> Tokenizer:
    ranks = dict(sorted(ranks.items(), key=lambda item: item[1]))
    taken, names = set(ranks.values()), {number: token for token, number in specials.items()}
    if len(taken) < len(ranks) or len(names) < len(specials) or max(taken) > len(taken) + LARGEST_GAP:
        raise BadData(f"{path} gives one id to two tokens, or leaves most ids unused. Fetch it again.")
    gaps = {names.get(number, placeholder(number)): number for number in range(max(taken)) if number not in taken}
    # A word that is a token is taken whole, even if no merge leads to it.
    tokenizer = Tokenizer(models.BPE(gaps | ranks, all_merges(ranks), ignore_merges=True))
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([_splitter(pattern), bytes_only])
    tokenizer.decoder = decoders.ByteLevel()
    add_declared(tokenizer, {number: special(token) for token, number in (gaps | specials).items()}, str(path))
    return tokenizer


def _splitter(pattern: str) -> pre_tokenizers.Split:
    pattern = (_NAMED | _AS_TIKTOKEN_SPELLS_THEM).get(pattern, pattern)
    if pattern in patterns.COMPARED:
        return pre_tokenizers.Split(Regex(pattern), "isolated")
    advice = f"Set `tokenizer.split_pattern` to one of {', '.join(_NAMED)}, or correct the expression."
    syntax = re.sub(r"\[(\\.|[^\]\\])*\]|\\[pP]\{\w+\}|\\.", "", pattern)
    if found := re.search(r"\}\+|[$^]", syntax):
        raise BadData(
            rf"`{found[0]}` in the split pattern means something else to `tokenizers` than to tiktoken: "
            rf"write \A for ^, \z for $, and (?>x{{1,3}}) for x{{1,3}}+. {advice}"
        )
    if lost := pre_tokenizers.Split(Regex(pattern), "removed").pre_tokenize_str("Words, 12 слов.\n"):
        raise BadData(f"The split pattern {pattern!r} would drop text such as {lost[0][0]!r}. {advice}")
    return pre_tokenizers.Split(Regex(pattern), "removed", invert=True)  # As tiktoken does, it keeps only the matches.
