"""Each family of tokenizer, against a script that only encodes and writes."""

from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

from benchmarks.against_peers import MEGATRON, TOKENIZERS, compare
from benchmarks.corpora import size_of, write_corpus
from benchmarks.inputs import Inputs, hub_tokenizer
from benchmarks.timing import agreement, clear, listed_documents, our_documents, ours, peer, peer_python, race
from tokenize_pipeline.names import WORD_ENGINE
from tokenize_pipeline.tokenizer.encode import Encoder

_OLD = TOKENIZERS, "with_tokenizers.py"
_NEW = ("tokenizers-1", "tokenizers==1.0.1", "orjson", "numpy"), "with_tokenizers_1.py"


def families(inputs: Inputs) -> Iterator[str]:
    """Kinds of BPE, against `tokenizers` 0.23 on the slice."""
    tokenizers = {
        "Llama 2 style": inputs.llama_style(),
        "SmolLM2": hub_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct"),
        "add_prefix_space": inputs.trained(split="gpt2", add_prefix_space=True),
        "end-of-word suffix": inputs.trained(split="gpt2", end_of_word_suffix="</w>"),
    }
    for name, file in tokenizers.items():
        yield f"{name}: {_against(_OLD, inputs.work, file, inputs.corpus, inputs.slice)}"


def loaded_by_word(inputs: Inputs) -> Iterator[str]:
    """Against `tokenizers` 1.x. Word caches gain with the size of the corpus, so both sides get the same text."""
    bert, t5 = map(hub_tokenizer, ("google-bert/bert-base-multilingual-cased", "google-t5/t5-small"))
    corpus = _without_refused(inputs, bert, t5)
    yield f"WordPiece, multilingual BERT: {_against(_NEW, inputs.work, bert, corpus, corpus)}"
    # Unigram finds `</s>` in a text, where we keep it ordinary.
    yield f"Unigram, T5: {_against(_NEW, inputs.work, t5, corpus, corpus, must_agree=False)}"
    clear(corpus)


def trained_by_word(inputs: Inputs) -> Iterator[str]:
    """Against `tokenizers` 0.23 on a tenth of the text, since 1.x refuses any byte-level model but BPE."""
    wordpiece, unigram = inputs.trained(model="wordpiece"), inputs.trained(model="unigram")
    corpus = _without_refused(inputs, wordpiece, unigram)
    yield f"WordPiece: {_against(_OLD, inputs.work, wordpiece, corpus, inputs.small)}"
    yield f"Unigram: {_against(_OLD, inputs.work, unigram, corpus, inputs.small, must_agree=False)}"
    clear(corpus)


def _without_refused(inputs: Inputs, *tokenizers: Path) -> Path:
    """The mixed corpus, less any document that runs on for too long with no exact cut."""
    specs = (Tokenizer.from_file(str(file)).to_str() for file in tokenizers)
    refusals = [Encoder(spec, WORD_ENGINE, False).why_refused for spec in specs]
    texts = {
        name: [text for text in some if len(text) < 100_000 or not any(refused(text) for refused in refusals)]
        for name, some in inputs.mixed_texts().items()
    }
    return write_corpus(inputs.work / "encodable", texts)


def _against(
    script: tuple[tuple[str, ...], str], work: Path, file: Path, corpus: Path, part: Path, must_agree: bool = True
) -> str:
    """We build `corpus`. The script encodes `part`, on which the ids are compared."""
    settings = {"tokenizer": {"load": str(file)}, "output": MEGATRON, "packing": {"add_bos": False}}
    mine = ours(work / "whole", corpus, **settings)
    race(mine, theirs := peer(peer_python(*script[0]), script[1], part, file, work / "plain"))
    if part != corpus:
        race(ours(work / "whole", part, **settings), repeats=1)
    same = agreement(our_documents(work / "whole"), listed_documents(work / "plain"), must_agree)
    return f"{compare(mine, size_of(corpus), theirs, size_of(part))}; {same}"
