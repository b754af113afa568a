"""The saved forms of a tokenizer. A form that would lose a setting is refused."""

from typing import TYPE_CHECKING

import orjson

from tokenize_pipeline.errors import BadData
from tokenize_pipeline.tokenizer.tiktoken_form import split_pattern, tiktoken_files
from tokenize_pipeline.tokenizer.vocabulary import Spec, Vocabulary, pretty_json, steps

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Save
    from tokenize_pipeline.config.tokenizer import Tokenizer as Settings


def saved_files(vocabulary: Vocabulary, save: "Save", chat_template: str | None) -> dict[str, bytes]:
    files = vocabulary.files()
    settings = {"model_max_length": save.model_max_length, "chat_template": chat_template}
    if given := {name: value for name, value in settings.items() if value}:
        files["tokenizer_config.json"] = pretty_json(orjson.loads(files["tokenizer_config.json"]) | given)
    if "model_config" in save.forms:
        files["config.json"] = _model_config(vocabulary, save)
    if "tiktoken" in save.forms:
        files |= tiktoken_files(vocabulary)
    if "vocab_merges" in save.forms or "gpt2" in save.forms:
        tokens = dict(sorted(vocabulary.tokenizer.get_vocab().items(), key=lambda item: item[1]))
        merges = "".join(f"{left} {right}\n" for left, right in vocabulary.spec["model"]["merges"])
        pair = orjson.dumps(tokens), f"#version: 0.2\n{merges}".encode()
        if "vocab_merges" in save.forms:
            prefix = f"{save.name_prefix}-" if save.name_prefix else ""
            files[f"{prefix}vocab.json"], files[f"{prefix}merges.txt"] = pair
        if "gpt2" in save.forms:
            files["encoder.json"], files["vocab.bpe"] = pair
            # The shape of the smallest GPT-2, which users then edit.
            shape = {"n_ctx": save.model_max_length or 1024, "n_embd": 768, "n_head": 12, "n_layer": 12}
            files["hparams.json"] = pretty_json({"n_vocab": vocabulary.id_count, **shape})
    return files


def check_forms(spec: Spec, settings: "Settings") -> None:
    """Works on an untrained tokenizer too, so that the refusal comes before the work."""
    if "model_config" in settings.save.forms:
        from transformers import CONFIG_MAPPING

        if settings.save.model_type not in CONFIG_MAPPING:
            raise BadData(
                f"`tokenizer.save.model_type`: transformers has no {settings.save.model_type!r}. Try gpt2 or llama."
            )
    for form in settings.save.forms:
        if form != "model_config" and (lost := _lost_in(form, spec, settings)):
            raise BadData(
                f"The saved form {form} holds little more than tokens, so it would lose {', '.join(lost)}. "
                "Change that, or drop the form from `tokenizer.save.forms`: tokenizer.json holds everything."
            )


def _lost_in(form: str, spec: Spec, settings: "Settings") -> list[str]:
    is_tiktoken = form == "tiktoken"
    model, splitting = spec["model"], steps(spec["pre_tokenizer"])
    cleaning = {step["type"] for step in steps(spec["normalizer"])}
    splits_as_gpt2 = [(step["type"], step.get("use_regex")) for step in splitting] == [("ByteLevel", True)]
    lost = {
        "`model`": model["type"] != "BPE"
        or (model.get("ignore_merges") and not is_tiktoken)
        or model.get("byte_fallback"),
        "`digits`": settings.training.digits and not is_tiktoken,
        "`split` (it must be gpt2)": not is_tiktoken and not splits_as_gpt2,
        "`split` (it must be one pattern)": is_tiktoken and not split_pattern(spec),
        "`lowercase`": "Lowercase" in cleaning,
        "`normalization`": cleaning - {"Lowercase", "Prepend"},
        "`add_prefix_space`": "Prepend" in cleaning or any(step.get("add_prefix_space") for step in splitting),
        "`end_of_word_suffix`": model.get("end_of_word_suffix"),
        "`dropout`": model.get("dropout") or settings.training.dropout,
        "`template`": settings.training.template,
        "`trim_offsets`": settings.training.trim_offsets,
        "`added_tokens`": settings.added_tokens or any(not token["special"] for token in spec["added_tokens"]),
    }
    return [name for name, is_lost in lost.items() if is_lost]


def _model_config(vocabulary: Vocabulary, save: "Save") -> bytes:
    from transformers import AutoConfig

    roles = vocabulary.role_ids()
    values = {f"{role}_id": roles.get(role) for role in ("bos_token", "eos_token", "pad_token")}
    values["vocab_size"] = vocabulary.id_count
    if save.model_max_length:
        # RoBERTa numbers its positions from after the padding id.
        skipped = roles.get("pad_token", 0) + 1 if "roberta" in save.model_type else 0
        values["max_position_embeddings"] = save.model_max_length + skipped
    return AutoConfig.for_model(save.model_type, **values).to_json_string().encode()
