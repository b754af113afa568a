"""What each materialization shows in the UI. A label means the same on every asset."""

from typing import Any

import dagster as dg

from tokenize_pipeline.config import Config
from tokenize_pipeline.corpus.discover import describe_source
from tokenize_pipeline.names import MIXTURES, RAW_CORPUS
from tokenize_pipeline.orchestration.previews import as_shown
from tokenize_pipeline.publishing.plans import plan_rows
from tokenize_pipeline.steps.causes import describe as describe_causes
from tokenize_pipeline.steps.metrics import metrics
from tokenize_pipeline.steps.mixed_shards.step import Mixtures
from tokenize_pipeline.steps.outcomes import Outcome
from tokenize_pipeline.steps.packed_shards.version import Version
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.sampled_corpus.step import Sample
from tokenize_pipeline.steps.settings import settings_by_step
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer
from tokenize_pipeline.store.keys import make_key

# The counts of what was read and of what was written have the same names, so each gets a label of its own.
_READ_LABELS = {"documents": "documents_read", "bytes": "text_bytes", "tokens": "text_tokens"}
_WRITTEN_LABELS = {"documents": "documents_written", "tokens": "tokens_written"}
# Over time, Dagster draws one line for each label, through all partitions. These get a label for each language too.
_TRENDS = ("input_bytes", "documents_written", "tokens_written", "bytes_per_token", "vocabulary_use")


def code_version(config: Config, step: str) -> str:
    """Dagster's own labels see a change of settings only through this."""
    settings: list[Any] = [settings_by_step(config).get(step)]
    if step == RAW_CORPUS:
        settings.append([describe_source(source) for source in config.sources])
    return make_key(step, settings=settings)[:16]


def data_version(value: Any, language: str) -> str:
    match value:
        case Sample(facts=facts):
            return facts.languages[language].key if facts and language in facts.languages else "none"
        case ReadyTokenizer(info=info):
            return info.key
    return f"{value.key}-waiting" if is_waiting(value) else value.key


def is_waiting(value: object) -> bool:
    return isinstance(value, Version) and value.is_waiting


def describe(outcome: Outcome[Any], language: str | None, project: Project) -> dict[str, Any]:
    """Strings become text values, which the UI shows as they are and never as Markdown."""
    shown: dict[str, Any] = {
        "status": "built" if outcome.built else "cached",
        "why": describe_causes(outcome.causes) or "nothing changed",
    }
    shown |= _facts(outcome.value, language or "", project)
    shown |= {"mb_per_second": round(outcome.bytes_per_second / 1e6, 2)} if outcome.bytes_per_second else {}
    shown |= {"path": dg.MetadataValue.path(str(shown["path"]))} if "path" in shown else {}
    trends = [label for label in _TRENDS if language and label in shown]
    return shown | {f"trend/{language}/{label}": shown[label] for label in trends}


def _facts(value: object, language: str, project: Project) -> dict[str, Any]:
    match value:
        case RawCorpus():
            return {"input_files": len(value.files), "input_bytes": value.bytes}
        case Sample(facts=facts) if facts and language in facts.languages:
            own, place = facts.languages[language], {"path": value.file} if value.file else {}
            sizes = {"sample_documents": own.documents, "sample_bytes": own.bytes}
            return {**sizes, "sample_share": own.bytes / facts.bytes, **place}
        case ReadyTokenizer(info=info):
            names = ("vocab_size", "largest_id", "identity", "lossless")
            return {name: getattr(info, name) for name in names} | {"path": value.folder}
        case Documents(manifest=manifest) if manifest:
            read = metrics(manifest.counts, manifest.chat)
            found: dict[str, Any] = {_READ_LABELS.get(name, name): n for name, n in read.items()}
            rates = ("tokens_per_word", "unknown_rate", "vocabulary_use")
            found |= {name: round(getattr(manifest.inspection, name), 5) for name in rates}
            found |= {"preview": as_shown(manifest.inspection.preview), "engine": manifest.engine}
            return found | {"path": project.cache / "parts"}
        case Mixtures(manifests=manifests):
            found = {"path": project.output / MIXTURES}
            for name, mixture in manifests.items():
                found |= {f"{name}/version": mixture.version, f"{name}/tokens_written": mixture.counts.tokens}
                if share := metrics(mixture.counts, mixture.chat).get("trained_share"):
                    found |= {f"{name}/trained_share": share, f"{name}/too_long": mixture.counts.too_long}
                found[f"{name}/plan"] = _table(plan_rows(mixture.strata))
            return found
        case Version(manifest=version) if version:
            found = {_WRITTEN_LABELS.get(name, name): n for name, n in metrics(version.counts, version.chat).items()}
            del found["bytes"], found["bytes_per_token"]  # They are shown as they were read.
            found |= {"version": version.version, "published": not value.is_waiting}
            place = {"path": project.output / language / version.version}
            return _facts(value.documents, language, project) | found | place
    return {}


def _table(rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    schema = dg.TableSchema([dg.TableColumn(name, type(value).__name__) for name, value in rows[0].items()])
    return dg.MetadataValue.table(list(map(dg.TableRecord, rows)), schema)
