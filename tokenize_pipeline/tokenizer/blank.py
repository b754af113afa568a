"""An untrained tokenizer for the settings. Every model works on bytes, so no text is unknown to it."""

import re
from typing import TYPE_CHECKING

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from tokenize_pipeline.config.tokenizer import DEFAULT_SPECIAL_TOKENS
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.tokenizer.patterns import split_for
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary, check_roles, usual_roles

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Tokenizer as Settings
    from tokenize_pipeline.config.tokenizer import Train

_LONGEST_WORDPIECE_WORD = 100


def subword_prefix(train: "Train") -> str:
    # Where decoding must be exact, the mark is one that no text can spell in the byte alphabet.
    return "##" if train.split == "whitespace" else "▸"


def blank_vocabulary(settings: "Settings") -> Vocabulary:
    """Also checks all that can be checked before training."""
    train = settings.training
    specials = list(settings.special_tokens or DEFAULT_SPECIAL_TOKENS)
    roles = usual_roles(specials) | settings.roles
    tokenizer = Tokenizer(_model(train, specials, roles))
    tokenizer.add_special_tokens(specials)
    check_roles(tokenizer, roles)
    if short := [token for token in specials if token in pre_tokenizers.ByteLevel.alphabet()]:
        raise BadData(f"`tokenizer.special_tokens`: {short[0]!r} is a byte of ordinary text. Spell it longer.")
    cleaning = [getattr(normalizers, train.normalization.upper())()] if train.normalization else []
    if train.lowercase:
        cleaning.append(normalizers.Lowercase())
    # ByteLevel's own option would put a space before every piece of another split.
    prepends = train.add_prefix_space and not train.splits_as_gpt2
    if prepends:
        cleaning.append(normalizers.Prepend(" "))
    if cleaning:
        tokenizer.normalizer = normalizers.Sequence(cleaning) if len(cleaning) > 1 else cleaning[0]
    tokenizer.pre_tokenizer = _pre_tokenizer(train)
    tokenizer.decoder = _decoder(train, strips=prepends or (train.split == "whitespace" and train.model == "wordpiece"))
    tokenizer.post_processor = _post_processor(train, tokenizer, roles)
    framing = {"cls_token": roles["bos_token"], "sep_token": roles["eos_token"]} if train.template else {}
    return Vocabulary(tokenizer, roles, framing)


def _model(train: "Train", specials: list[str], roles: dict[str, str]) -> models.Model:
    if train.model == "unigram":
        return models.Unigram([(token, 0.0) for token in specials])  # An empty one would give <unk> the id 0.
    if train.model == "bpe":
        return models.BPE(**({"end_of_word_suffix": train.end_of_word_suffix} if train.end_of_word_suffix else {}))
    if "unk_token" not in roles:
        raise BadData("A wordpiece model needs `tokenizer.unk_token`. Set it to one of the `special_tokens`.")
    return models.WordPiece(
        unk_token=roles["unk_token"],
        continuing_subword_prefix=subword_prefix(train),
        max_input_chars_per_word=_LONGEST_WORDPIECE_WORD,
    )


def _pre_tokenizer(train: "Train") -> pre_tokenizers.PreTokenizer:
    as_gpt2 = train.splits_as_gpt2
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=as_gpt2 and train.add_prefix_space, use_regex=as_gpt2)]
    if train.split == "whitespace":
        numbers = [pre_tokenizers.Split(Regex(rf"\p{{N}}{{1,{train.digits}}}"), "isolated")] if train.digits else []
        steps = [pre_tokenizers.Whitespace(), *numbers, *steps]
    elif not as_gpt2:
        steps.insert(0, pre_tokenizers.Split(Regex(split_for(train.split, train.digits)), "isolated"))
    if train.model == "wordpiece":  # A longer word would become the unknown token.
        steps.append(pre_tokenizers.FixedLength(_LONGEST_WORDPIECE_WORD))
    return pre_tokenizers.Sequence(steps) if len(steps) > 1 else steps[0]


def _decoder(train: "Train", strips: bool) -> decoders.Decoder:
    space = "Ġ" if train.split == "whitespace" else ""
    steps = []
    if train.end_of_word_suffix:
        steps.append(decoders.Replace(Regex(rf"(?<=.){re.escape(train.end_of_word_suffix)}\z"), space))
    if train.model == "wordpiece":
        prefix = subword_prefix(train)
        if space:
            steps.append(decoders.Replace(Regex(rf"\A(?!{prefix}.)"), space))
        steps.append(decoders.Replace(Regex(rf"\A{prefix}"), ""))
    steps.append(decoders.ByteLevel())
    if strips:
        steps.append(decoders.Strip(" ", 1, 0))
    return decoders.Sequence(steps) if len(steps) > 1 else steps[0]


def _post_processor(train: "Train", tokenizer: Tokenizer, roles: dict[str, str]) -> processors.PostProcessor:
    offsets = {"trim_offsets": train.trim_offsets, "add_prefix_space": train.add_prefix_space}
    if train.template is None:
        return processors.ByteLevel(**offsets)
    if not {"bos_token", "eos_token"} <= set(roles):
        raise BadData("`tokenizer.train.template` needs `tokenizer.bos_token` and `tokenizer.eos_token`.")
    sep, cls = ((roles[role], tokenizer.token_to_id(roles[role])) for role in ("eos_token", "bos_token"))
    if train.template == "roberta":
        return processors.RobertaProcessing(sep, cls, **offsets)
    return processors.Sequence([processors.ByteLevel(**offsets), processors.BertProcessing(sep, cls)])
