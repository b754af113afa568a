"""Whether a tokenizer has what the packing and the formats need."""

from tokenize_pipeline.chat.spec import chat_spec
from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.tokenizer_folders import TokenizerInfo


def adds_bos(config: Config, info: TokenizerInfo) -> bool:
    return info.template_adds_bos if config.packing.add_bos == "auto" else bool(config.packing.add_bos)


def check_fit(config: Config, info: TokenizerInfo) -> None:
    """Refuse it before any text is encoded."""
    if config.has_chat and not config.tokenizer.per_language:
        chat_spec(config, info, "")
    has_text = not all(source.messages_field for source in config.sources)
    wanted = {
        "bos_token": (has_text and adds_bos(config, info), "`packing.add_bos: false`"),
        "eos_token": (has_text and config.packing.add_eos, "`packing.add_eos: false`"),
        "pad_token": (config.packing.remainder == "pad", "`packing.remainder: keep`"),
    }
    for role, (needed, otherwise) in wanted.items():
        if needed and role not in info.roles:
            raise PipelineError(
                f"The packing needs a {role.removesuffix('_token').upper()} token, but the tokenizer names none. "
                f"Set `tokenizer.{role}` (a new token also goes in `tokenizer.special_tokens`), or {otherwise}."
            )
    for name in config.output.formats:
        if reason := getattr(info, f"unfit_for_{name}", None):
            raise PipelineError(
                f"The format {name} cannot hold this vocabulary: {reason}. "
                "Use another tokenizer, or another of `output.formats`."
            )
