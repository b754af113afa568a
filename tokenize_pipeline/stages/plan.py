"""What a run would do, and why. It hashes changed files, and builds nothing."""

from dataclasses import dataclass, field

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.stages.changes import changes
from tokenize_pipeline.stages.context import Context
from tokenize_pipeline.stages.packed_shards import find_version, shards_key, why_pack
from tokenize_pipeline.stages.raw_corpus import raw_corpus
from tokenize_pipeline.stages.sampled_corpus import needs_drawing
from tokenize_pipeline.stages.tokenized_documents import documents_key, find_documents, why_tokenize
from tokenize_pipeline.stages.tokenizer_choice import choose_tokenizer
from tokenize_pipeline.stages.trained_tokenizer import check_fit
from tokenize_pipeline.store.manifests import Manifest


@dataclass
class LanguagePlan:
    stale: dict[str, str] = field(default_factory=dict)  # Each asset that would be built, with the cause.
    error: str | None = None
    tokenizer: Manifest | None = None  # None while it is still to be built.


Plan = dict[str, LanguagePlan]


def make_plan(context: Context) -> Plan:
    raw = raw_corpus(context, context.languages)
    groups = {group: attempt(_plan_tokenizer, context, group) for group in context.groups}
    plan = {}
    for language in context.languages:
        found = raw[language].error or groups[context.group_of(language)]
        if isinstance(found, LanguagePlan):
            found = attempt(_plan_language, context, language, found)
        plan[language] = LanguagePlan(error=str(found)) if isinstance(found, PipelineError | str) else found
    return plan


def is_fresh(plan: Plan) -> bool:
    return not any(language.stale or language.error for language in plan.values())


def _plan_tokenizer(context: Context, group: str) -> LanguagePlan:
    assets, plan = context.request.assets, LanguagePlan()
    if SAMPLED_CORPUS in assets and (reason := needs_drawing(context, group)):
        plan.stale[SAMPLED_CORPUS] = reason
    if TRAINED_TOKENIZER in assets:
        choice = choose_tokenizer(context, group)
        plan.tokenizer = choice.record
        if choice.record is None:
            plan.stale[TRAINED_TOKENIZER] = choice.reason
    return plan


def _plan_language(context: Context, language: str, upstream: LanguagePlan) -> LanguagePlan:
    assets, record = context.request.assets, upstream.tokenizer
    plan = LanguagePlan(dict(upstream.stale), tokenizer=record)
    if assets == (RAW_CORPUS,):  # It is only a listing, but Dagster learns of changed files from it.
        plan.stale[RAW_CORPUS] = "; ".join(changes(context, language)[RAW_CORPUS]) or "asked for"
    if TOKENIZED_DOCUMENTS not in assets:
        return plan
    if record:
        check_fit(context.config, record)
    key = record and documents_key(context, language, record)
    if not key or find_documents(context, key) is None:
        plan.stale[TOKENIZED_DOCUMENTS] = why_tokenize(context, language, record)
    if PACKED_SHARDS in assets:
        key = record and key and shards_key(context, key, record)
        version = find_version(context, language, key) if key else None
        if version is None or context.project.versions(language).current() != version["version"]:
            plan.stale[PACKED_SHARDS] = why_pack(context, language, key or None, record) or "`current` is missing"
    return plan
