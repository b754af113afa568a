"""A bare SentencePiece .model as a `tokenizers` tokenizer, and where that would give other ids."""

from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from sentencepiece import sentencepiece_model_pb2 as schema
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.tokenizer.ranks import all_merges
from tokenize_pipeline.tokenizer.vocabulary import bos_template

_SPACE = "▁"


def convert_sentencepiece(path: Path) -> tuple[Tokenizer, dict[str, str]]:
    proto = schema.ModelProto.FromString(path.read_bytes())
    trainer, kinds = proto.trainer_spec, schema.ModelProto.SentencePiece
    if (
        not proto.pieces
        or trainer.model_type not in (trainer.BPE, trainer.UNIGRAM)
        or trainer.treat_whitespace_as_suffix
    ):
        raise BadData(
            f"{path} is no SentencePiece BPE or Unigram model that marks the start of words. "
            "Set `tokenizer.load` to the model's tokenizer.json."
        )
    pieces = [piece.piece for piece in proto.pieces]
    if trainer.model_type == trainer.BPE:
        scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == kinds.NORMAL}
        ids = {piece: n for n, piece in enumerate(pieces)}
        unknown = pieces[trainer.unk_id]
        model = models.BPE(ids, _merges(scores), unk_token=unknown, fuse_unk=True, byte_fallback=trainer.byte_fallback)
    else:
        scored = [(piece.piece, piece.score) for piece in proto.pieces]
        model = models.Unigram(scored, trainer.unk_id, trainer.byte_fallback)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = _normalizer(proto.normalizer_spec)
    whole = [piece.piece for piece in proto.pieces if piece.type == kinds.USER_DEFINED]
    if whole and trainer.model_type == trainer.BPE:
        # Split off after normalizing, since an added token would put a new space before what follows it.
        pattern = "|".join("".join(f"\\x{{{ord(c):x}}}" for c in piece) for piece in sorted(whole, key=len)[::-1])
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "isolated")
        tokenizer.model.ignore_merges = True
    strip = [decoders.Strip(" ", 1, 0)] if proto.normalizer_spec.add_dummy_prefix else []
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse(), *strip]
    )
    control = [piece.piece for piece in proto.pieces if piece.type in (kinds.CONTROL, kinds.UNKNOWN)]
    tokenizer.add_special_tokens([AddedToken(piece, special=True, normalized=False) for piece in control])
    numbers = {f"{name}_token": getattr(trainer, f"{name}_id") for name in ("bos", "eos", "pad", "unk")}
    roles = {role: pieces[number] for role, number in numbers.items() if number >= 0}
    if "bos_token" in roles:  # As Llama and Mistral frame a text.
        tokenizer.post_processor = bos_template(tokenizer, roles["bos_token"])
    return tokenizer, roles


def differences(model: bytes) -> list[str]:
    """The text for which the converted tokenizer may not give SentencePiece's ids."""
    proto, kinds = schema.ModelProto.FromString(model), schema.ModelProto.SentencePiece
    cleaning, is_unigram = proto.normalizer_spec, proto.trainer_spec.model_type == proto.trainer_spec.UNIGRAM
    present = {piece.type for piece in proto.pieces}
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == kinds.NORMAL}
    merged = [score for piece, score in scores.items() if len(piece) > 1 and piece.strip(_SPACE)]
    found = {
        "characters that are normalized together, such as ｶﾞ or ™ with an accent": cleaning.precompiled_charsmap,
        "text that spells ▁ or a byte, such as <0x41>": cleaning.remove_extra_whitespaces or is_unigram,
        "words with two ways to cut them that score nearly alike": is_unigram or len(set(merged)) < len(merged),
        "user-defined and unused pieces": present & {kinds.USER_DEFINED, kinds.UNUSED},
        "pieces with a character that is no piece": not scores.keys() >= set("".join(scores)),
        "runs of spaces": not cleaning.escape_whitespaces or not (is_unigram or _merges_spaces_alike(model, scores)),
    }
    return [text for text, applies in found.items() if applies]


def _merges(scores: dict[str, float]) -> list[tuple[str, str]]:
    return all_merges(dict.fromkeys(sorted(scores, key=lambda piece: -scores[piece])))


def _merges_spaces_alike(model: bytes, scores: dict[str, float]) -> bool:
    """Llama's pieces of spaces all have one score. SentencePiece then merges from the left, and BPE by rank."""
    runs = {piece: score for piece, score in scores.items() if not piece.strip(_SPACE)}
    if len(set(runs.values())) == len(runs):
        return True
    converted = models.BPE({piece: n for n, piece in enumerate(runs)}, _merges(runs))
    processor = SentencePieceProcessor(model_proto=model)
    found = (processor.encode(" " * size, out_type=str) for size in range(1, 4 * max(map(len, runs))))
    return all(pieces == [token.value for token in converted.tokenize("".join(pieces))] for pieces in found)


def _normalizer(spec: Any) -> normalizers.Sequence:
    steps = [normalizers.Precompiled(spec.precompiled_charsmap)] if spec.precompiled_charsmap else []
    if spec.remove_extra_whitespaces:
        steps += [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Replace(Regex(r"\A | \z"), "")]
    if spec.add_dummy_prefix:
        steps.append(normalizers.Prepend(_SPACE))
    return normalizers.Sequence([*steps, normalizers.Replace(" ", _SPACE)])
