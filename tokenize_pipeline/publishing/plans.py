"""A mixture's plan as people read it: what each component and language has, and what is taken."""

from collections.abc import Mapping, Sequence
from typing import Any

from tokenize_pipeline.config.mixtures import Mixture
from tokenize_pipeline.packing.budget import Quota
from tokenize_pipeline.publishing.manifest import Stratum


def planned_strata(mixture: Mixture, available: Sequence[Mapping[str, int]], quotas: Sequence[Quota]) -> list[Stratum]:
    return [
        Stratum(label, component.source, language, size, round(taken))
        for label, component, sizes, quota in zip(mixture.labels, mixture.components, available, quotas, strict=True)
        for (language, size), taken in zip(sizes.items(), quota.split(quota.tokens), strict=True)
    ]


def plan_rows(strata: Sequence[Stratum]) -> list[dict[str, Any]]:
    total = max(1, sum(one.taken for one in strata))
    return [
        {**vars(one), "share": round(one.taken / total, 6), "epochs": round(one.taken / max(1, one.available), 4)}
        for one in strata
    ]


def plan_text(name: str, rows: Sequence[Mapping[str, Any]], is_estimate: bool = False) -> str:
    """A plain table, which also reads well in a log."""
    header = ["component", "language", "available", "taken", "share", "epochs"]
    cells = [header] + [
        [
            row["component"],
            row["language"],
            f"{row['available']:,}",
            f"{row['taken']:,}",
            f"{row['share']:.1%}",
            f"{row['epochs']:.2f}",
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            (cell.ljust if n < 2 else cell.rjust)(width)
            for n, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        for line in cells
    ]
    how = ", estimated from the files' sizes" if is_estimate else ""
    return "\n".join([f"The mixture {name} has {sum(row['taken'] for row in rows):,} tokens{how}:", *lines])
