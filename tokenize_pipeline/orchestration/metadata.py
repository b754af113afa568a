"""What each materialization shows in the UI."""

from typing import Any

import dagster as dg

from tokenize_pipeline.orchestration.previews import as_shown
from tokenize_pipeline.steps.causes import describe as describe_causes
from tokenize_pipeline.steps.graph import Graph
from tokenize_pipeline.steps.metrics import metrics
from tokenize_pipeline.steps.packed_shards.version import Version
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.raw_corpus.step import RawCorpus
from tokenize_pipeline.steps.sampled_corpus.step import Sample
from tokenize_pipeline.steps.tokenized_documents.documents import Documents
from tokenize_pipeline.steps.trained_tokenizer.step import ReadyTokenizer


def data_version(graph: Graph, step: str, language: str) -> str:
    match graph.built[step][language].value:
        case None:
            return "failed"
        case Sample(facts=facts):
            return facts.languages[language].key if facts and language in facts.languages else "none"
        case ReadyTokenizer(info=info):
            return info.key
        case other:
            return other.key


def describe(graph: Graph, step: str, language: str) -> dict[str, Any]:
    """Strings become text values, which the UI shows as they are and never as Markdown."""
    outcome = graph.built[step][language]
    if outcome.error:
        return {"status": "failed", "why": str(outcome.error)}
    shown = {
        "status": "built" if outcome.built else "cached",
        "why": describe_causes(outcome.causes) or "nothing changed",
    }
    shown |= _facts(outcome.value, language, graph.run.project)
    speed = {"mb_per_second": round(outcome.bytes_per_second / 1e6, 2)} if outcome.bytes_per_second else {}
    return shown | speed | ({"path": dg.MetadataValue.path(str(shown["path"]))} if "path" in shown else {})


def _facts(value: object, language: str, project: Project) -> dict[str, Any]:
    match value:
        case RawCorpus():
            return {"files": len(value.files), "bytes": value.bytes}
        case Sample(facts=facts) if facts and language in facts.languages:
            own, place = facts.languages[language], {"path": value.file} if value.file else {}
            return {"documents": own.documents, "bytes": own.bytes, "share": own.bytes / facts.bytes, **place}
        case ReadyTokenizer(info=info):
            names = ("vocab_size", "largest_id", "identity", "lossless")
            return {name: getattr(info, name) for name in names} | {"path": value.folder}
        case Documents(manifest=manifest) if manifest:
            rates = ("tokens_per_word", "unknown_rate", "vocabulary_use")
            found: dict[str, Any] = {name: round(getattr(manifest.inspection, name), 5) for name in rates}
            found |= {"preview": as_shown(manifest.inspection.preview), "engine": manifest.engine}
            return metrics(manifest.counts) | found | {"path": project.cache / "parts"}
        case Version(manifest=version) if version:
            found = {"version": version.version, "path": project.output / language / version.version}
            found["published"] = not value.is_waiting
            return _facts(value.documents, language, project) | metrics(version.counts) | found
    return {}
