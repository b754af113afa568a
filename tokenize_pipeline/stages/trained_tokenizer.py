"""trained_tokenizer: a folder that `AutoTokenizer.from_pretrained` opens, trained here or loaded."""

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.stages.context import Context, Outcome, Outcomes
from tokenize_pipeline.stages.tokenizer_choice import choose_tokenizer, kept_places
from tokenize_pipeline.store.manifests import Manifest, read_manifest, update_manifest
from tokenize_pipeline.tokenizer.end_of_text import end_of_text


def trained_tokenizer(context: Context) -> Outcomes:
    """Languages that share a tokenizer share one outcome."""
    results = {group: attempt(_ensure, context, group) for group in context.groups}
    outcomes = {g: Outcome(error=str(r)) if isinstance(r, PipelineError) else r for g, r in results.items()}
    return {language: outcomes[context.group_of(language)] for language in context.languages}


def _ensure(context: Context, group: str) -> Outcome:
    choice = choose_tokenizer(context, group)
    built = choice.record is None
    if built:
        from tokenize_pipeline.stages.building.tokenizer import build_tokenizer

        choice = build_tokenizer(context, group, choice)
    assert choice.pointer and choice.record
    pointer = choice.pointer | {"folder": choice.record["key"]}
    update_manifest(kept_places(context, choice.settings_key)[0], pointer)
    path = str(context.project.tokenizers / choice.record["key"])
    return Outcome(choice.record["key"], choice.record | {"pointer": pointer, "path": path}, built, choice.reason)


def engine_for(context: Context, record: Manifest) -> tuple[str, str]:
    """The engine that encodes with this tokenizer, and for the reference the reason."""
    if distrust := read_manifest(context.project.record("distrusted", record["identity"])):
        return REFERENCE_ENGINE, distrust["reason"]
    engine, reason = record["engines"][context.config.tokenizer.parse_special_tokens]
    return engine, reason


def adds_bos(config: Config, record: Manifest) -> bool:
    return record["template_adds_bos"] if config.packing.add_bos == "auto" else bool(config.packing.add_bos)


def document_eos(context: Context, record: Manifest) -> tuple[str, int] | None:
    """The EOS to write after each document, and its id. One that the config names is taken as it is."""
    if not context.config.packing.add_eos or "eos_token" not in record["roles"]:
        return None
    own = record["roles"]["eos_token"], record["role_ids"]["eos_token"]
    if context.config.tokenizer.eos_token:
        return own
    file = context.project.tokenizers / record["key"] / "tokenizer.json"
    return end_of_text(own[0], record["extras"].get("chat_template"), file.read) or own


def check_fit(config: Config, record: Manifest) -> None:
    """Refuse, before any text is encoded, a tokenizer that the packing or the formats cannot use."""
    wanted = {
        "bos_token": (adds_bos(config, record), "`packing.add_bos: false`"),
        "eos_token": (config.packing.add_eos, "`packing.add_eos: false`"),
        "pad_token": (config.packing.remainder == "pad", "`packing.remainder: keep`"),
    }
    for role, (needed, otherwise) in wanted.items():
        if needed and role not in record["roles"]:
            raise PipelineError(
                f"The packing needs a {role.removesuffix('_token').upper()} token, but the tokenizer names none. "
                f"Set `tokenizer.{role}` (a new token also goes in `tokenizer.special_tokens`), or {otherwise}."
            )
    for name in config.output.formats:
        if reason := record.get(f"unfit_for_{name}"):
            raise PipelineError(
                f"The format {name} cannot hold this vocabulary: {reason}. "
                "Use another tokenizer, or another of `output.formats`."
            )
