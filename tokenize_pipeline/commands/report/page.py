"""Putting the page together."""

from typing import Any

import jinja2

from tokenize_pipeline.commands.report.held_out import MEASURED_BYTES
from tokenize_pipeline.commands.report.sections import Section
from tokenize_pipeline.config import Config
from tokenize_pipeline.publishing.plans import plan_rows
from tokenize_pipeline.publishing.snapshots import DataSet, member_name
from tokenize_pipeline.quantities import human_bytes
from tokenize_pipeline.steps.project import Project

Plans = dict[str, list[dict[str, Any]]]  # By mixture.


def published_mixtures(config: Config) -> Plans:
    published = DataSet(Project(config).output)
    manifests = {name: published.manifest(member_name(name)) for name in config.mixtures}
    return {name: plan_rows(manifest.strata) for name, manifest in manifests.items() if manifest}


def render_report(sections: list[Section], mixtures: Plans | None = None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {"bytes": human_bytes, "as": format, "short": _short}
    measured = [section for section in sections if section.results]
    return environment.get_template("report.html.jinja").render(
        sections=sections,
        measured=measured,
        mixtures=mixtures or {},
        # Each tokenizer keeps its colour, also where a language lacks one of them.
        names=list(dict.fromkeys(result.name for section in measured for result in section.results)),
        costs=costs_against_cheapest(measured),
        enough_bytes=MEASURED_BYTES,
    )


def costs_against_cheapest(sections: list[Section]) -> dict[str, dict[str, float]]:
    """By language and tokenizer: the tokens for a byte, over those in that tokenizer's cheapest language."""
    best: dict[str, float] = {}
    for result in (result for section in sections for result in section.results):
        best[result.name] = max(best.get(result.name, 0), result.bytes_per_token)
    return {one.language: {r.name: best[r.name] / r.bytes_per_token for r in one.results} for one in sections}


def _short(number: int, thousand: int = 1000) -> str:
    for power, unit in ((2, "M"), (1, "k")):
        if number >= thousand**power:
            return f"{number / thousand**power:.3g}{unit}"
    return str(number)
