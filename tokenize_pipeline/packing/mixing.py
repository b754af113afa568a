"""Each language's share of training."""

from collections.abc import Mapping

from tokenize_pipeline.errors import PipelineError


def language_shares(
    sizes: Mapping[str, int], weights: Mapping[str, float] | None, temperature: float
) -> dict[str, float]:
    """By the given weights, or else by size ** (1 / temperature). The shares add up to one."""
    if weights is None:
        if temperature <= 0:
            raise PipelineError("The temperature must be above zero.")
        weights = {name: (size / max(sizes.values())) ** (1 / temperature) for name, size in sizes.items()}
    elif set(weights) != set(sizes) or min(weights.values()) < 0 or not any(weights.values()):
        raise PipelineError(f"Give a weight, not below zero, for exactly these languages: {', '.join(sizes)}.")
    return {name: weights[name] / sum(weights.values()) for name in sizes}
