"""The paper's rule: yes if Pr(d | s) reaches a threshold. Its spread is the variance of Q(H)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import is_number
from tensorsdp.model.network import Network
from tensorsdp.model.rules.base import SLACK, Rule, check_event
from tensorsdp.text import apart, quote

_TOO_SMALL_TO_SQUARE = 1e-140


@dataclass(frozen=True, eq=False)
class ThresholdRule(Rule):
    threshold: float = 0.0

    field = "decision"
    has_variance = True

    def outcomes(self, action: Ints) -> NDArray[Any]:
        return action == 0

    def spread(self, masses: Floats, action: Ints, reported: Floats) -> Floats:
        """The squared division: mass · (Q − p)², as (yes − p · mass)² / mass."""
        mass = masses[0] + masses[1]
        centred = masses[0] - reported * mass
        return centred / np.where(mass == 0, 1, mass) * centred

    def report(self, field: str, reported: Floats, spread: Floats | None = None) -> Floats:
        if field == "variance" and spread is not None:
            return spread
        if field == "chebyshev_bound" and spread is not None:
            return _chebyshev_bound(reported, spread, self.threshold * SLACK)
        return super().report(field, reported)

    def sentence(self, action: int, reported: float) -> str:
        belief, threshold = apart(reported, self.threshold)
        verb = ("reaches", "is below")[action]
        return f"{self.actions[action]}, since {self.label} = {belief} {verb} the threshold {threshold}"

    def in_words(self) -> str:
        return (
            f"The decision is “yes” if the {self.quantity_in_words} is at least {100 * self.threshold:.6g}%, "
            "and otherwise “no”."
        )

    @property
    def thresholds(self) -> tuple[float, ...]:
        return (self.threshold,)

    def require_threshold(self, what: str) -> float:
        return self.threshold


def threshold_rule(network: Network, event: Any, threshold: Any) -> ThresholdRule:
    variable, classes, chosen = check_event(network, event)
    if not is_number(threshold) or not 0 <= threshold <= 1:
        raise QueryError(f"threshold is {quote(threshold)}, but must be a number in [0, 1]")
    cutoff = float(threshold) * SLACK
    return ThresholdRule(
        (variable,),
        classes,
        ("yes", "no"),
        weights=np.array([[1, 0], [cutoff, cutoff]]),
        reported=np.array([[1.0, 0], [1, 0]]),
        event=f"{variable}={' or '.join(chosen)}",
        description=f"Pr({quote(variable)} = {' or '.join(map(quote, chosen))} | s) >= {float(threshold)!r}",
        cutoff=cutoff,
        threshold=float(threshold),
    )


def _chebyshev_bound(probability: Floats, variance: Floats, cutoff: float) -> Floats:
    """The one-sided Chebyshev bound on the SDP: 1 − σ² / (σ² + (p − T′)²), and 1 where that is 0/0."""
    margin = (probability - cutoff) ** 2
    total = variance + margin
    bound = np.divide(margin, total, out=np.ones_like(total), where=total != 0)
    if 0 < cutoff < _TOO_SMALL_TO_SQUARE:  # Then a 0/0 may be underflow, and proves nothing.
        bound[(total < _TOO_SMALL_TO_SQUARE**2) & (probability > 0)] = 0
    return bound
