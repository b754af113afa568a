"""Opening an existing tokenizer in any saved form. No code that comes with it is ever run."""

import json
import string
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from tokenize_pipeline.config.tokenizer import ROLES
from tokenize_pipeline.errors import BadData, PipelineError
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.store.tokenizer_folders import INFO, SENTENCEPIECE_MODEL
from tokenize_pipeline.tokenizer.added import add_declared, add_missing, from_json, special
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin
from tokenize_pipeline.tokenizer.ranks import is_rank_file, open_rank_file, open_tekken
from tokenize_pipeline.tokenizer.vocabulary import (
    Vocabulary,
    bos_template,
    check_roles,
    special_tokens,
    template_roles,
    usual_roles,
)

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Tokenizer as Settings

_MODEL_FILES = ("tokenizer.json", "*vocab.json", "encoder.json", "*.model", "tekken.json", "*.tiktoken", "vocab.txt")
_BERT_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def load_vocabulary(origin: TokenizerOrigin, settings: "Settings") -> Vocabulary:
    vocabulary = open_vocabulary(origin, settings.split_pattern)
    tokenizer, model = vocabulary.tokenizer, vocabulary.attachments.get(SENTENCEPIECE_MODEL)
    before = tokenizer.get_vocab_size()
    add_missing(tokenizer, list(map(special, settings.special_tokens)))
    # SentencePiece normalizes for itself, so there a token can only be found in the text as it is.
    add_missing(tokenizer, [AddedToken(token, special=False, normalized=not model) for token in settings.added_tokens])
    set_roles(vocabulary, usual_roles(list(settings.special_tokens)) | vocabulary.roles | settings.roles)
    if model and not settings.extend:
        from tokenize_pipeline.tokenizer.sentencepiece_model import differences

        if differing := differences(model):
            vocabulary.notes.append(
                f"The ids are SentencePiece's, from the published {SENTENCEPIECE_MODEL}. The published tokenizer.json, "
                f"which `AutoTokenizer` opens, may give others for: {'; '.join(differing)}."
            )
    if (after := tokenizer.get_vocab_size()) > before:
        vocabulary.notes.append(
            f"The vocabulary of {origin.name} grew from {before:,} to {after:,} tokens. "
            "Resize the model's embeddings to match."
        )
    return vocabulary


def set_roles(vocabulary: Vocabulary, roles: dict[str, str]) -> None:
    check_roles(vocabulary.tokenizer, roles)
    add_missing(vocabulary.tokenizer, list(map(special, roles.values())))
    vocabulary.roles = roles


def open_vocabulary(origin: TokenizerOrigin, split_pattern: str | None = None) -> Vocabulary:
    path = origin.fetch()
    try:
        return _open(path, split_pattern)
    except PipelineError:
        raise
    except Exception as error:  # `tokenizers` raises plain Exceptions.
        raise BadData(f"The tokenizer {origin.name} cannot be opened: {error}. Check its files.") from None


def _open(path: Path, split_pattern: str | None) -> Vocabulary:
    folder = path if path.is_dir() else path.parent
    # Files beside some other file need not be about it.
    has_companions = path.is_dir() or path.name in ("tokenizer.json", "vocab.json", "vocab.txt")
    settings = {}
    if has_companions:
        settings = _read_json(folder / "special_tokens_map.json") | _read_json(folder / "tokenizer_config.json")
    file = _model_file(folder, settings) if path.is_dir() else path
    if file and is_rank_file(file.read_bytes()):
        bare = Vocabulary(open_rank_file(file, split_pattern), {})
    elif split_pattern:
        raise BadData(f"`tokenizer.split_pattern` is for tiktoken rank files, but {path} is not one. Remove it.")
    else:
        bare = _open_model(file, settings) if file else Vocabulary(*_convert_with_transformers(folder))
    tokenizer, roles = bare.tokenizer, bare.roles
    named = {role: _content(settings.get(role)) for role in ROLES}
    named["bos_token"] = named["bos_token"] or _content(settings.get("cls_token"))
    named["eos_token"] = named["eos_token"] or _content(settings.get("sep_token"))
    if has_companions:
        _add_declared(tokenizer, folder, settings)
        ids = {role: _read_json(folder / "config.json").get(f"{role}_id") for role in ROLES}
        specials = special_tokens(tokenizer)
        found = {role: tokenizer.id_to_token(n) for role, n in ids.items() if isinstance(n, int) and n >= 0}
        roles = {role: token for role, token in found.items() if token in specials} | roles
    roles = usual_roles(special_tokens(tokenizer)) | roles | template_roles(tokenizer)
    roles |= {role: token for role, token in named.items() if token}
    if settings.get("add_bos_token") and "bos_token" in roles and not template_roles(tokenizer):
        tokenizer.post_processor = bos_template(tokenizer, roles["bos_token"])
    extras = {name: settings[name] for name in ("chat_template", "cls_token", "sep_token") if settings.get(name)}
    extras |= {name: _content(extras[name]) for name in ("cls_token", "sep_token") if name in extras}
    if has_companions and (folder / "chat_template.jinja").exists():
        extras["chat_template"] = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    if isinstance(length := settings.get("model_max_length"), int) and length < 2**31:
        extras["model_max_length"] = length
    return Vocabulary(tokenizer, roles, bare.extras | extras, bare.notes, bare.attachments)


def _model_file(folder: Path, settings: dict[str, Any]) -> Path | None:
    """None where only the model's class in `transformers` knows how the files are meant."""
    if not (folder / "tokenizer.json").exists() and (settings.get("tokenizer_class") or _model_type(folder)):
        return None
    found = next((files for pattern in _MODEL_FILES if (files := sorted(folder.glob(pattern)))), [])
    if len(found) != 1:
        raise BadData(
            f"{folder} needs one of {', '.join(_MODEL_FILES)}. "
            f"It holds {first_few(sorted(file.name for file in folder.iterdir())) or 'nothing'}; name the file."
        )
    return found[0]


def _open_model(path: Path, settings: dict[str, Any]) -> Vocabulary:
    if ".model" in path.suffixes[-2:] and path.suffix != ".json":  # Mistral's end in a version, as in .model.v3.
        from tokenize_pipeline.tokenizer.sentencepiece_model import convert_sentencepiece

        converted, roles = convert_sentencepiece(path)
        # Reading JSON rounds Unigram's scores once, which must not look like another vocabulary later.
        return Vocabulary(
            Tokenizer.from_str(converted.to_str()), roles, {}, [], {SENTENCEPIECE_MODEL: path.read_bytes()}
        )
    if path.name == "encoder.json" or path.name.endswith("vocab.json"):
        return Vocabulary(_byte_level_bpe(path), {})
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".txt":
        return _bert_wordpiece(path, text, settings)
    content = orjson.loads(text)
    if "model" not in content and "pattern" in content.get("config", {}):
        return Vocabulary(open_tekken(path, content), {})
    tokenizer, declared = Tokenizer.from_str(text), content.get("added_tokens", [])
    if any(tokenizer.token_to_id(token["content"]) != token["id"] for token in declared):
        tokenizer = Vocabulary.of(content | {"added_tokens": []}).tokenizer
        add_declared(tokenizer, {token["id"]: from_json(token) for token in declared}, str(path))
    # A folder that this package published keeps its reference.
    model = path.with_name(SENTENCEPIECE_MODEL)
    is_ours = path.with_name(INFO).exists() and model.exists()
    return Vocabulary(tokenizer, {}, attachments={SENTENCEPIECE_MODEL: model.read_bytes()} if is_ours else {})


def _bert_wordpiece(path: Path, text: str, settings: dict[str, Any]) -> Vocabulary:
    """A token's id is its line. The file does not say whether text is lowercased, but its tokens show it."""
    tokens = {token: number for number, token in enumerate(text.removesuffix("\n").split("\n"))}
    if missing := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in tokens]:
        raise BadData(f"{path} is not BERT's vocab.txt: it has no line {missing[0]}. Use a tokenizer.json.")
    is_uncased = settings.get("do_lower_case", not any(token in tokens for token in string.ascii_uppercase))
    tokenizer = Tokenizer(models.WordPiece(tokens, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=is_uncased,
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", tokens["[SEP]"]), ("[CLS]", tokens["[CLS]"]))
    tokenizer.add_special_tokens([token for token in _BERT_TOKENS if token in tokens])
    note = (
        f"{path.name} is read as {'an uncased' if is_uncased else 'a cased'} BERT's, going by its tokens. If that is "
        "wrong, set `do_lower_case` in a tokenizer_config.json beside it."
    )
    framing = {"cls_token": "[CLS]", "sep_token": "[SEP]"}
    return Vocabulary(tokenizer, {}, framing, [] if "do_lower_case" in settings else [note])


def _model_type(folder: Path) -> str | None:
    return _read_json(folder / "config.json").get("model_type")


def _byte_level_bpe(vocab: Path) -> Tokenizer:
    merges = vocab.with_name(vocab.name.replace("vocab.json", "merges.txt").replace("encoder.json", "vocab.bpe"))
    if not merges.exists():
        raise BadData(f"{vocab} needs {merges.name} beside it. Copy it there, or use a tokenizer.json.")
    tokenizer = Tokenizer(models.BPE.from_file(str(vocab), str(merges)))
    tokens = tokenizer.get_vocab()
    if "Ġ" not in tokens or any(token.endswith("</w>") for token in tokens):
        raise BadData(f"{vocab} is not GPT-2's byte-level BPE, and does not say what it is. Use a tokenizer.json.")
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(dict.fromkeys(usual_roles(list(tokens)).values())))
    return tokenizer


def _convert_with_transformers(folder: Path) -> tuple[Tokenizer, dict[str, str]]:
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    if not hasattr(loaded, "backend_tokenizer"):
        raise BadData(
            f"{type(loaded).__name__} in {folder} has no `tokenizers` form. "
            "Set `tokenizer.load` to its SentencePiece .model or its rank file, if it has one."
        )
    if not any((folder / name).exists() for name in loaded.vocab_files_names.values()):
        raise BadData(f"{folder} has a config but no vocabulary. Add its tokenizer.json.")
    roles = {role: str(token) for role in ROLES if (token := getattr(loaded, role, None))}
    return Tokenizer.from_str(loaded.backend_tokenizer.to_str()), roles


def _add_declared(tokenizer: Tokenizer, folder: Path, settings: dict[str, Any]) -> None:
    """Tokens that only the companion files list, in the order in which `transformers` adds them."""
    listed = {n: {"content": token} for token, n in _read_json(folder / "added_tokens.json").items()}
    declared = listed | {int(n): token for n, token in settings.get("added_tokens_decoder", {}).items()}
    file = "tokenizer_config.json" if declared.keys() - listed.keys() else "added_tokens.json"
    add_declared(tokenizer, {number: from_json(token) for number, token in declared.items()}, str(folder / file))
    more = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    order = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
    named = [*(settings.get(role) for role in order), *(more.values() if isinstance(more, dict) else more)]
    add_missing(tokenizer, [special(text) for t in named if (text := _content(t))])


def _content(token: Any) -> str | None:
    return token.get("content") if isinstance(token, dict) else token


def _read_json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}
