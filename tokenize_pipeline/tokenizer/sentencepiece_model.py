"""A bare SentencePiece .model as a `tokenizers` tokenizer with the same ids."""

from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2 as schema
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tokenize_pipeline.errors import PipelineError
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
        raise PipelineError(f"{path} is no SentencePiece BPE or Unigram model that marks the start of words.")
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


def _merges(scores: dict[str, float]) -> list[tuple[str, str]]:
    """SentencePiece joins any two neighbours that spell a piece, the best-scored piece first."""
    return [
        (piece[:cut], piece[cut:])
        for piece in sorted(scores, key=lambda piece: -scores[piece])
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    ]


def _normalizer(spec: Any) -> normalizers.Sequence:
    steps = [normalizers.Precompiled(spec.precompiled_charsmap)] if spec.precompiled_charsmap else []
    if spec.remove_extra_whitespaces:
        steps += [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Replace(Regex(r"\A | \z"), "")]
    if spec.add_dummy_prefix:
        steps.append(normalizers.Prepend(_SPACE))
    return normalizers.Sequence([*steps, normalizers.Replace(" ", _SPACE)])
