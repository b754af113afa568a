"""One language's version, as it is planned or built, and its key."""

from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.formats.keys import key_inputs
from tokenize_pipeline.names import PACKED_SHARDS
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.settings import split_rule
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.tokenizer.end_of_text import end_of_text


@dataclass(frozen=True)
class Version:
    key: str
    documents: Documents
    held_out: frozenset[str]  # The sets of texts that must stay out of its training split.
    copies: str  # A digest of those among them that its training files hold.
    manifest: VersionManifest | None  # None until it is built.
    is_waiting: bool = False  # Built, but not published until other languages are.


def version_key(run: Run, documents: Documents, copies: str) -> str:
    output, info, eos = run.config.output, documents.tokenizer.info, document_eos(run.config, documents.tokenizer)
    root = None if output.tokenizer_name else str(run.project.output)
    settings = run.settings[PACKED_SHARDS] | key_inputs(
        output.formats, output.shard_size, eos[1] if eos else None, root
    )
    if eos and eos[0] != info.roles["eos_token"]:
        settings["end_of_text"] = eos[0]
    if copies:
        settings["held_out_copies"] = copies
    settings |= split_rule(run.config)
    return make_key(PACKED_SHARDS, documents=documents.key, tokenizer=info.key, settings=settings)


def document_eos(config: Config, tokenizer: ReadyTokenizer) -> tuple[str, int] | None:
    """The EOS to write after each document, and its id. One that the config names is taken as it is."""
    info = tokenizer.info
    if not config.packing.add_eos or "eos_token" not in info.roles:
        return None
    own = info.roles["eos_token"], info.role_ids["eos_token"]
    if config.tokenizer.eos_token:
        return own
    return end_of_text(own[0], info.extras.get("chat_template"), (tokenizer.folder / "tokenizer.json").read) or own
