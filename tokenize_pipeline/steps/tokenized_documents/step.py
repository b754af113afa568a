"""A language is stale when its list of parts is. Of those, only the parts that are not cached are built."""

from tokenize_pipeline.chat.spec import chat_spec
from tokenize_pipeline.names import TOKENIZED_DOCUMENTS
from tokenize_pipeline.steps.causes import Causes, Reason
from tokenize_pipeline.steps.outcomes import Outcome, Outcomes, for_each
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.tokenized_documents.documents import (
    Distrust,
    Documents,
    DocumentsManifest,
    EncoderSpec,
    documents_key,
)
from tokenize_pipeline.steps.tokenized_documents.fields import declare_fields
from tokenize_pipeline.steps.trained_tokenizer.fit import check_fit
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.manifests import read_manifest


def plan(
    run: Run, languages: list[str], raw: Outcomes[RawCorpus], tokenizers: Outcomes[ReadyTokenizer]
) -> Outcomes[Documents]:
    return for_each(languages, lambda language: _plan(run, raw[language].known, tokenizers[language].value))


def build(
    run: Run, planned: Outcomes[Documents], raw: Outcomes[RawCorpus], tokenizers: Outcomes[ReadyTokenizer]
) -> Outcomes[Documents]:
    stale = {language: outcome for language, outcome in planned.items() if outcome.causes}
    # Declared first, so that `gc` leaves what an interrupted run has finished.
    run.project.declare("documents", {language: outcome.known.key for language, outcome in planned.items()})
    declare_fields(run, {language: outcome.known for language, outcome in planned.items()})
    if not stale:
        return planned
    from tokenize_pipeline.steps.tokenized_documents.driver import tokenize

    if (built := tokenize(run, stale)) is None:
        # The fast engine has just lost our trust, which cached languages relied on too.
        return build(run, plan(run, list(planned), raw, tokenizers), raw, tokenizers)
    return planned | built


def _plan(run: Run, raw: RawCorpus, tokenizer: ReadyTokenizer | None) -> Outcome[Documents]:
    changes = _changes(run, raw, tokenizer)
    if tokenizer is None:
        return Outcome(None, changes)
    info, parse = tokenizer.info, run.config.tokenizer.parse_special_tokens
    check_fit(run.config, info)
    distrust = read_manifest(Distrust, run.project.manifest("distrusted", info.identity))
    engine, reason = (info.reference, distrust.reason) if distrust else info.engines[parse]
    file, checksum = tokenizer.folder / "tokenizer.json", info.files["tokenizer.json"].xxh3_128
    encoder = EncoderSpec(file, checksum, info.identity, engine, parse, info.largest_id, info.sentencepiece)
    if any(file.options.messages_field for file in raw.files):
        encoder = encoder._replace(chat=chat_spec(run.config, info, engine if distrust else info.engines[True][0]))
    key = documents_key(raw.key, encoder)
    manifest = None if run.force else read_manifest(DocumentsManifest, run.project.manifest("documents", key))
    causes = () if manifest else (Reason.FORCED,) if run.force else changes or (Reason.NOT_CACHED,)
    return Outcome(Documents(key, raw, tokenizer, encoder, reason, changes, manifest), causes)


def _changes(run: Run, raw: RawCorpus, tokenizer: ReadyTokenizer | None) -> Causes:
    published = run.published.manifest(raw.language)
    changes = raw.changes + run.setting_changes(raw.language, TOKENIZED_DOCUMENTS)
    if Reason.FIRST_BUILD in changes:
        return changes
    if tokenizer is None:
        return (*changes, Reason.TOKENIZER_MAY_CHANGE)
    is_new = published and tokenizer.info.identity != published.tokenizer.identity
    return (*changes, Reason.TOKENIZER_CHANGED) if is_new else changes
