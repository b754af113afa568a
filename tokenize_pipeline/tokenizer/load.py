"""Opening an existing tokenizer in any saved form. No code that comes with it is ever run."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from tokenize_pipeline.config.tokenizer import ROLES
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin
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

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def load_vocabulary(origin: TokenizerOrigin, settings: "Settings") -> Vocabulary:
    vocabulary = open_vocabulary(origin)
    tokenizer = vocabulary.tokenizer
    before = tokenizer.get_vocab_size()
    vocabulary.roles = usual_roles(list(settings.special_tokens)) | vocabulary.roles | settings.roles
    _add_missing(tokenizer, [AddedToken(token, special=True, normalized=False) for token in settings.special_tokens])
    _add_missing(tokenizer, [AddedToken(token, special=False, normalized=True) for token in settings.added_tokens])
    check_roles(tokenizer, vocabulary.roles)
    _add_missing(tokenizer, [AddedToken(token, special=True, normalized=False) for token in vocabulary.roles.values()])
    if (after := tokenizer.get_vocab_size()) > before:
        vocabulary.notes.append(
            f"The vocabulary of {origin.name} grew from {before:,} to {after:,} tokens. "
            "Resize the model's embeddings to match."
        )
    return vocabulary


def open_vocabulary(origin: TokenizerOrigin) -> Vocabulary:
    path = origin.fetch()
    try:
        return _open(path)
    except PipelineError:
        raise
    except Exception as error:  # `tokenizers` raises plain Exceptions.
        raise PipelineError(f"The tokenizer {origin.name} cannot be opened: {error}. Check its files.") from None


def _open(path: Path) -> Vocabulary:
    folder = path if path.is_dir() else path.parent
    # Files beside some other file need not be about it.
    has_companions = path.is_dir() or path.name in ("tokenizer.json", "vocab.json")
    settings = {}
    if has_companions:
        settings = _read_json(folder / "special_tokens_map.json") | _read_json(folder / "tokenizer_config.json")
    tokenizer, roles = _open_model(path, folder, settings)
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
    return Vocabulary(tokenizer, roles, extras)


def _open_model(path: Path, folder: Path, settings: dict[str, Any]) -> tuple[Tokenizer, dict[str, str]]:
    if path.is_dir():
        if not (folder / "tokenizer.json").exists() and (settings.get("tokenizer_class") or _model_type(folder)):
            return _convert_with_transformers(folder)
        patterns = ("tokenizer.json", "*vocab.json", "encoder.json", "*.model")
        found = next((files for pattern in patterns if (files := sorted(folder.glob(pattern)))), [])
        if len(found) != 1:
            raise PipelineError(
                f"{folder} needs one tokenizer.json, vocab.json with merges.txt, or SentencePiece .model. "
                f"It holds {first_few(sorted(file.name for file in folder.iterdir())) or 'nothing'}; name the file."
            )
        path = found[0]
    if path.suffix == ".model":
        from tokenize_pipeline.tokenizer.sentencepiece_model import convert_sentencepiece

        return convert_sentencepiece(path)
    if path.name == "encoder.json" or path.name.endswith("vocab.json"):
        return _byte_level_bpe(path), {}
    return Tokenizer.from_str(path.read_text(encoding="utf-8-sig")), {}


def _model_type(folder: Path) -> str | None:
    return _read_json(folder / "config.json").get("model_type")


def _byte_level_bpe(vocab: Path) -> Tokenizer:
    merges = vocab.with_name(vocab.name.replace("vocab.json", "merges.txt").replace("encoder.json", "vocab.bpe"))
    if not merges.exists():
        raise PipelineError(f"{vocab} needs {merges.name} beside it.")
    tokenizer = Tokenizer(models.BPE.from_file(str(vocab), str(merges)))
    tokens = tokenizer.get_vocab()
    if "Ġ" not in tokens or any(token.endswith("</w>") for token in tokens):
        raise PipelineError(
            f"{vocab} is not GPT-2's byte-level BPE, and does not say what it is. Use a tokenizer.json."
        )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(dict.fromkeys(usual_roles(list(tokens)).values())))
    return tokenizer


def _convert_with_transformers(folder: Path) -> tuple[Tokenizer, dict[str, str]]:
    """Without a tokenizer.json, only the model's class knows how the files are meant."""
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    if not hasattr(loaded, "backend_tokenizer"):
        raise PipelineError(f"{type(loaded).__name__} in {folder} has no `tokenizers` form, so it cannot be used.")
    if not any((folder / name).exists() for name in loaded.vocab_files_names.values()):
        raise PipelineError(f"{folder} has a config but no vocabulary. Add its tokenizer.json.")
    roles = {role: str(token) for role in ROLES if (token := getattr(loaded, role, None))}
    return Tokenizer.from_str(loaded.backend_tokenizer.to_str()), roles


def _add_declared(tokenizer: Tokenizer, folder: Path, settings: dict[str, Any]) -> None:
    """Tokens that only the companion files list, in the order in which `transformers` adds them."""
    declared = {n: {"content": token} for token, n in _read_json(folder / "added_tokens.json").items()}
    declared |= {int(n): token for n, token in settings.get("added_tokens_decoder", {}).items()}
    _add_missing(
        tokenizer,
        [
            AddedToken(token["content"], **{flag: token[flag] for flag in _FLAGS if flag in token})
            for _, token in sorted(declared.items())
        ],
    )
    more = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    order = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
    named = [*(settings.get(role) for role in order), *(more.values() if isinstance(more, dict) else more)]
    _add_missing(tokenizer, [AddedToken(text, special=True, normalized=False) for t in named if (text := _content(t))])


def _add_missing(tokenizer: Tokenizer, tokens: list[AddedToken]) -> None:
    """Adding a token again would reset its flags, so that is done only to make it special."""
    present = {token.content: token.special for token in tokenizer.get_added_tokens_decoder().values()}
    if new := [token for token in tokens if token.content not in present or token.special > present[token.content]]:
        tokenizer.add_tokens(new)


def _content(token: Any) -> str | None:
    return token.get("content") if isinstance(token, dict) else token


def _read_json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}
