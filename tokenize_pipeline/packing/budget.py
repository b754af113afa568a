"""Dividing a mixture's tokens among its components, and each component's among its languages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from tokenize_pipeline.config.mixtures import MOST_EPOCHS, Mixture
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.packing.mixing import language_shares


@dataclass(frozen=True)
class Quota:
    """One component's. Each list has an entry for each of its languages."""

    tokens: int
    weights: list[Fraction]
    caps: list[int]

    def split(self, tokens: int) -> list[Fraction]:
        """What a small language cannot give within its cap goes to the component's other languages."""
        return fill(max(0, tokens), self.weights, self.caps)


def fill(total: int, weights: Sequence[Fraction], caps: Sequence[int]) -> list[Fraction]:
    """Divide by weight, with none above its cap. A larger total gives each at least as much."""
    shares, left, weight_left = [Fraction()] * len(caps), Fraction(total), sum(weights)
    for n in sorted((n for n in range(len(caps)) if weights[n]), key=lambda n: caps[n] / weights[n]):
        shares[n] = min(Fraction(caps[n]), left * weights[n] / weight_left)
        left, weight_left = left - shares[n], weight_left - weights[n]
    return shares


def divide_budget(name: str, mixture: Mixture, available: Sequence[Mapping[str, int]]) -> list[Quota]:
    """`available` has each component's training tokens by language."""
    sizes = [sum(languages.values()) for languages in available]
    if 0 in sizes:
        raise BadData(
            f"`mixtures.{name}`: the component {mixture.labels[sizes.index(0)]} has no training text. Check its "
            "`languages` and `where`, or remove it. A document belongs to the first component that it matches."
        )
    epochs = [_exact(component.max_epochs or mixture.max_epochs) for component in mixture.components]
    caps = [[math.ceil(cap * size) for size in sizes.values()] for cap, sizes in zip(epochs, available, strict=True)]
    weights, most = [_exact(component.weight) for component in mixture.components], list(map(sum, caps))
    weights = [weight / sum(weights) for weight in weights]
    limiting = min(range(len(most)), key=lambda n: most[n] / weights[n])
    redistributes = mixture.shortfall == "redistribute"
    largest = sum(most) if redistributes else math.floor(most[limiting] / weights[limiting])
    if (budget := mixture.tokens or largest) > largest:
        if redistributes:
            limit, needs = "all components are at their caps", {"each": Fraction(budget, sum(sizes))}
        else:
            limit = (
                f"{mixture.labels[limiting]} would have to give {math.ceil(budget * weights[limiting]):,}, and has "
                f"{sizes[limiting]:,} with `max_epochs: {float(epochs[limiting]):g}`"
            )
            every = zip(mixture.labels, weights, sizes, epochs, strict=True)
            needs = {label: need for label, weight, size, cap in every if (need := budget * weight / size) > cap}
        raised = " and ".join(f"`max_epochs: {_up(need)}` for {label}" for label, need in needs.items())
        remedies = [raised] * (max(needs.values()) <= MOST_EPOCHS)
        remedies += ["`shortfall: redistribute`"] * (budget <= sum(most))
        remedy = f"set {', or '.join(remedies)}" if remedies else "add more text"
        raise BadData(
            f"`mixtures.{name}` cannot reach {budget:,} tokens: {limit}. The largest budget that fits is "
            f"`tokens: {largest}`. For this one, {remedy}."
        )
    return [
        Quota(math.ceil(share), _language_weights(languages, component.temperature), own_caps)
        for share, languages, component, own_caps in zip(
            fill(budget, weights, most), available, mixture.components, caps, strict=True
        )
    ]


def _language_weights(sizes: Mapping[str, int], temperature: float) -> list[Fraction]:
    if temperature == 1:
        return list(map(Fraction, sizes.values()))
    shares = language_shares(sizes, None, temperature)
    return [Fraction(max(shares[name], 1e-300) if size else 0) for name, size in sizes.items()]


def _exact(value: float) -> Fraction:
    """As it was written, so that 0.3 is three tenths."""
    return Fraction(str(value))


def _up(epochs: Fraction) -> str:
    return f"{math.ceil(epochs * 100) / 100:.7g}"
