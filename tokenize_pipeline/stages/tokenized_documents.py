"""tokenized_documents: each language's cached parts."""

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import RAW_CORPUS, TOKENIZED_DOCUMENTS
from tokenize_pipeline.stages.changes import changes, published
from tokenize_pipeline.stages.context import Context, Outcome, Outcomes
from tokenize_pipeline.stages.raw_corpus import raw_corpus
from tokenize_pipeline.stages.trained_tokenizer import check_fit, engine_for
from tokenize_pipeline.store.keys import make_key
from tokenize_pipeline.store.manifests import Manifest, read_manifest


def encoding_identity(context: Context, record: Manifest) -> list[object]:
    return [record["identity"], context.config.tokenizer.parse_special_tokens, engine_for(context, record)[0]]


def documents_key(context: Context, language: str, record: Manifest) -> str:
    return make_key(TOKENIZED_DOCUMENTS, raw=context.raw[language].key, tokenizer=encoding_identity(context, record))


def find_documents(context: Context, key: str) -> Manifest | None:
    return None if TOKENIZED_DOCUMENTS in context.force else read_manifest(context.project.record("documents", key))


def why_tokenize(context: Context, language: str, record: Manifest | None) -> str:
    """`record` is None while the tokenizer is still to be built."""
    if TOKENIZED_DOCUMENTS in context.force:
        return "forced"
    if (before := published(context, language)) is None:
        return "first build"
    return "; ".join(input_changes(context, language, before, record)) or "it is not in the cache"


def input_changes(context: Context, language: str, before: Manifest, record: Manifest | None) -> list[str]:
    """What gives a language other ids than its published version has."""
    found = changes(context, language)
    reasons = found[RAW_CORPUS] + found[TOKENIZED_DOCUMENTS]
    if record is None:
        reasons.append("the tokenizer may change")
    elif record["identity"] != before["tokenizer"]["identity"]:
        reasons.append("the tokenizer changed")
    return reasons


def tokenized_documents(context: Context, tokenizers: Outcomes) -> Outcomes:
    outcomes, stale = {}, {}
    for language, raw in raw_corpus(context, context.languages).items():
        record = tokenizers[language].facts
        if error := raw.error or tokenizers[language].error or attempt(check_fit, context.config, record):
            outcomes[language] = Outcome(error=str(error))
        elif manifest := find_documents(context, documents_key(context, language, record)):
            outcomes[language] = Outcome(manifest["key"], manifest)
        else:
            stale[language] = record
    context.project.declare_needs("documents", {name: found.key for name, found in outcomes.items() if found.key})
    if stale:
        from tokenize_pipeline.stages.building.documents import build_documents

        built = attempt(build_documents, context, stale)
        outcomes |= {name: Outcome(error=str(built)) for name in stale} if isinstance(built, PipelineError) else built
        if any(o.key and o.key != documents_key(context, name, tokenizers[name].facts) for name, o in outcomes.items()):
            # The fast engine has just lost our trust, which cached languages relied on too.
            return tokenized_documents(context, tokenizers) | {n: o for n, o in outcomes.items() if n in stale}
    return dict(sorted(outcomes.items()))
