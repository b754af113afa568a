"""Putting the report together."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from tokenize_pipeline.commands.report.held_out import held_out_text
from tokenize_pipeline.commands.report.measure import Contestant
from tokenize_pipeline.config import Config
from tokenize_pipeline.config.tokenizer import Tokenizer as TokenizerSettings
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats.tables import DOCUMENTS, read_numbers
from tokenize_pipeline.names import RAW_CORPUS
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.steps.graph import open_graph
from tokenize_pipeline.steps.metrics import metrics
from tokenize_pipeline.steps.request import Request
from tokenize_pipeline.steps.trained_tokenizer.making import reopen
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.tokenizer_folders import read_folder
from tokenize_pipeline.tokenizer.load import load_vocabulary
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin

OWN = "This pipeline"


def measure_languages(config: Config, languages: Sequence[str], compare: Sequence[str]) -> list[dict[str, Any]]:
    others = [
        Contestant(name, load_vocabulary(TokenizerOrigin.parse(name, Path.cwd()), TokenizerSettings()))
        for name in compare
    ]
    with open_graph(config, Request((RAW_CORPUS,), allow_shrink=True), lock=False) as graph:
        published = graph.run.published

        @functools.lru_cache(maxsize=1)
        def own(key: str) -> Contestant:
            for folder in (published.tokenizers / key, version / "tokenizer"):
                if info := read_folder(folder):
                    return Contestant(OWN, reopen(folder, info))
            raise PipelineError(
                f"{version / 'tokenizer'} is damaged. `tokenize-pipeline verify` says how to rebuild it."
            )

        sections = []
        chosen = [language for language in published.choose(list(languages)) if language in graph.run.listing.files]
        for language, raw in (graph.of_languages(chosen).plan(RAW_CORPUS) if chosen else {}).items():
            manifest, version = published.required_manifest(language), published.folder(language)
            text = held_out_text(raw.value.files if raw.value else [], manifest, config.on_bad_record == "skip")
            contestants = [own(manifest.keys.trained_tokenizer), *others] if text.texts else []
            sections.append(
                {
                    "language": language,
                    "metrics": metrics(manifest.counts),
                    "text": text,
                    "text_bytes": sum(len(one.encode()) for one in text.texts),
                    "results": [(one, one.measure(text.texts)) for one in contestants],
                    **_lengths(version, manifest),
                }
            )
    if not sections:
        raise PipelineError("None of this config's languages is published. Use `tokenize-pipeline run` first.")
    return sections


def _lengths(version: Location, manifest: VersionManifest) -> dict[str, Any]:
    lengths = np.concatenate([read_numbers(version / split / DOCUMENTS, "length")[0] for split in manifest.splits])
    counts = np.bincount(np.log2(np.maximum(lengths, 1)).astype(np.int64)).tolist()
    first = next(power for power, count in enumerate(counts) if count)
    sequence_length = manifest.packing["sequence_length"]
    return {
        "histogram": [(2**power, count) for power, count in enumerate(counts) if power >= first],
        "median": int(np.median(lengths)),
        "longest": int(lengths.max()),
        "sequence_length": sequence_length,
        "too_long": float((lengths > sequence_length).mean()),
    }


def render_report(sections: list[dict[str, Any]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"bytes": human_bytes, "as": format}
    results = [result for section in sections for _, result in section["results"]]
    best = {
        name: max((getattr(r, name) for r in results), default=1) or 1
        for name in ("bytes_per_token", "tokens_per_word")
    }
    contestants: list[Any] = next((section["results"] for section in sections if section["results"]), [])
    return environment.get_template("report.html.jinja").render(sections=sections, best=best, contestants=contestants)
