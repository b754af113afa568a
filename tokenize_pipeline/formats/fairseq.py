"""Token strings for fairseq-preprocess, and a dict.txt that gives them the tokenizer's ids.

fairseq appends EOS to every line. An EOS that it will so supply is written as a tab, which it skips as whitespace.
"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote
from typing import TYPE_CHECKING

from tokenize_pipeline.formats.base import AllShards, Block, Format, Shard
from tokenize_pipeline.formats.instructions import Instructions, join_files, work_name
from tokenize_pipeline.formats.published import PackingFacts, PublishedData
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    import numpy as np

NAME = "fairseq"
IMPLICIT_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
_EOS_ID = IMPLICIT_TOKENS.index("</s>")
# What follows a token: inside a line, at its end, and at the end of a document.
_ENDINGS = (" ", "\n", "\n\n")
_STEP = 1 << 20


def why_unfit(ids: dict[str, int]) -> str | None:
    """Why fairseq would give these tokens other ids."""
    tokens = sorted(ids, key=ids.__getitem__)
    if tokens[:4] != IMPLICIT_TOKENS:
        return f"its first four tokens are {' '.join(tokens[:4])}, and fairseq's are {' '.join(IMPLICIT_TOKENS)}"
    if max(ids.values()) != len(ids) - 1:
        return "its ids have gaps"
    spaced = next((token for token in tokens if token.split() != [token]), None)
    return None if spaced is None else f"its token {spaced!r} holds whitespace, where fairseq would cut it"


def _ids(tokenizer: Location) -> dict[str, int]:
    from tokenizers import Tokenizer

    ids = Tokenizer.from_buffer((tokenizer / "tokenizer.json").read()).get_vocab()
    return dict(sorted(ids.items(), key=lambda item: item[1]))


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    import numpy as np

    from tokenize_pipeline.store.arrays import strings_to_arrow, to_arrow

    tokens = list(_ids(shard.tokenizer))
    spellings = strings_to_arrow([(word + ending).encode() for word in [*tokens, "\t"] for ending in _ENDINGS])
    shard.token_counts = np.zeros(len(tokens), np.int64)
    name = f"{shard.stem}.txt"
    with shard.create(name) as sink:
        for block in blocks:
            choices = _choose_spellings(shard, block, tab=len(tokens))
            for start in range(0, len(choices), _STEP):
                shard.token_counts += np.bincount(block.ids[start : start + _STEP], minlength=len(tokens))
                sink.write(spellings.take(to_arrow(choices[start : start + _STEP])).buffers()[2])
    return name


def _choose_spellings(shard: Shard, block: Block, tab: int) -> np.ndarray:
    """For each id, its place in the list of every word with every ending."""
    import numpy as np

    words, endings = block.ids.astype(np.int32), np.zeros(len(block.ids), np.int8)
    firsts, lasts = block.row_bounds[:-1], block.row_bounds[1:] - 1
    if shard.eos_id == _EOS_ID and shard.is_continuous:
        # A line that ended where a row is cut would put an EOS inside a document, so each line is a document.
        ends = words == _EOS_ID
        words[ends], endings[ends] = tab, 1
        return words * len(_ENDINGS) + endings
    endings[lasts] = 1 if block.ends_document is None else 1 + block.ends_document
    if shard.eos_id == _EOS_ID:
        # An EOS that starts a row is supplied by the line before. Alone in its row, it gets no line of its own.
        for edge in (firsts, lasts):
            words[edge[words[edge] == _EOS_ID]] = tab
        endings[firsts[(firsts == lasts) & (words[firsts] == tab)]] -= 1
    return words * len(_ENDINGS) + endings


def finish(shards: AllShards) -> dict[str, bytes]:
    assert shards.token_counts is not None
    counts = shards.token_counts.tolist()
    lines = [f"{token} {count}\n" for token, count in zip(_ids(shards.tokenizer), counts, strict=True)]
    return {"dict.txt": "".join(lines[len(IMPLICIT_TOKENS) :]).encode()}


def read(file: Location, id_type: np.dtype, tokenizer: Location) -> list[np.ndarray]:
    import numpy as np

    ids = {token.encode(): number for token, number in _ids(tokenizer).items()}
    with file.open() as lines:
        return [np.fromiter((ids[word] for line in lines for word in line.replace(b"\t", b" </s> ").split()), id_type)]


def instructions(data: PublishedData) -> list[Instructions]:
    splits = {"train": data.folders(NAME), "valid": data.validation_folders(NAME)}
    if any(folder.padding for folders in splits.values() for folder in folders):
        reason = "it pads rows itself and would append EOS to our padding, so set `packing.remainder: keep`"
        return [Instructions(NAME, NAME, why_not=[reason])]
    work, present = work_name(data), [split for split, folders in splits.items() if folders]
    texts = " ".join(f"--{split}pref {work}/{split}.txt" for split in present)
    mode = _break_mode(data.packing)
    length = data.packing.sequence_length + (mode != "none")  # A line that ends inside a document gains an EOS.
    dictionary = quote(f"{splits['train'][0].path}/dict.txt")
    lines = [
        f"mkdir -p {work}",
        *(join_files(splits[split], ".txt", f"{work}/{split}.txt") for split in present),
        f"fairseq-preprocess --only-source --srcdict {dictionary} {texts} --destdir {work}/bin",
        f"fairseq-train {work}/bin --task language_modeling --arch transformer_lm --optimizer adam --lr 0.0005 "
        f"--tokens-per-sample {length} --max-tokens {length} --sample-break-mode {mode} --max-epoch 1"
        + ("" if splits["valid"] else " --disable-validation"),
    ]
    return [Instructions(NAME, NAME, "sh", lines)]


def _break_mode(packing: PackingFacts) -> str:
    """How fairseq is to make samples of the lines. Only complete_doc skips the empty line after a document."""
    has_eos = packing.eos is not None and packing.eos.id == _EOS_ID
    if packing.strategy == "concat" or (packing.strategy == "documents" and has_eos):
        return "none"
    return "eos" if packing.strategy == "best_fit" else "complete_doc"


FORMAT = Format(
    NAME,
    128_000_000,
    write,
    read,
    instructions,
    finish,
    holds_rows=True,
    text_bytes_per_token=6,
    appended_eos=_EOS_ID,
    why_unfit=why_unfit,
)
