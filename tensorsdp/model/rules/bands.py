"""The rule that chooses an action by the band in which Pr(d | s) lies."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import is_number
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import SLACK, Decision, Rule, check_actions, check_event
from tensorsdp.text import quote


@dataclass(frozen=True, eq=False)
class _BandRule(Rule):
    bounds: tuple[float, ...] = ()

    def in_words(self) -> str:
        pairs = zip(self.actions[::-1], self.bounds[::-1], strict=True)
        bands = ", ".join(f"“{name}” from {100 * bound:.6g}%" for name, bound in pairs)
        return f"The decision goes by the {self.quantity_in_words}: {bands}."

    def sentence(self, action: int, reported: float) -> str:
        return f"{self.actions[action]}, since {self.label} = {reported:.6g} lies in its band"


@dataclass(frozen=True)
class Bands(Decision):
    """The decision that `bands` returns. Its bounds fall."""

    event: tuple[Any, Any]
    bounds: tuple[tuple[str, float], ...]

    def rule(self, network: Network, options: Options) -> Rule:
        variable, classes, chosen = check_event(network, self.event)
        actions, bounds = zip(*self.bounds, strict=True)
        cutoffs = SLACK * np.array(bounds[:-1])
        # An action's score is that of the one below it, plus Pr(d) less its bound. So the scores rise for as
        # long as Pr(d) reaches the bounds, and then fall.
        steps = np.vstack([np.column_stack([1 - cutoffs, -cutoffs]), [0, 0]])
        given = f"Pr({quote(variable)} = {' or '.join(map(quote, chosen))} | s)"
        return _BandRule(
            (variable,),
            classes,
            actions,
            weights=np.ascontiguousarray(steps[::-1].cumsum(axis=0)[::-1]),
            reported=np.tile([1.0, 0], (len(actions), 1)),
            event=f"{variable}={' or '.join(chosen)}",
            description=f"by the band of {given}: "
            + ", ".join(f"{quote(a)} from {b!r}" for a, b in self.bounds),
            cutoff=float(cutoffs[0]) if len(actions) == 2 else None,
            bounds=bounds,
        )


def bands(event: tuple[str, str | Sequence[str]], bounds: Mapping[str, float]) -> Bands:
    """A `decision` for `compile`: take the action with the highest bound that Pr(d | s) reaches.

    `event` is d, as `(variable, state)`. `bounds` is `{action: lowest probability}`, and the lowest is 0.
    """
    if not (isinstance(event, tuple | list) and len(event) == 2):
        raise QueryError(f"bands: the event is {quote(event)}, but must be (variable, state)")
    for action, bound in check_actions("bands", bounds, "lowest probability").items():
        if not is_number(bound) or not 0 <= bound <= 1:
            raise QueryError(f"bands: the bound of {quote(action)} is {quote(bound)}, but must be in [0, 1]")
    falling = sorted(
        ((str(action), float(bound)) for action, bound in bounds.items()), key=lambda each: -each[1]
    )
    for (one, bound), (other, below) in itertools.pairwise(falling):
        if bound == below:
            raise QueryError(
                f"bands: {quote(one)} and {quote(other)} both start at {bound!r}; bounds must differ"
            )
    if falling[-1][1] != 0:
        raise QueryError(
            f"bands: the lowest bound is {falling[-1][1]!r}, but must be 0, or no action is taken below it"
        )
    states = (
        tuple(event[1]) if isinstance(event[1], Iterable) and not isinstance(event[1], str) else (event[1],)
    )
    return Bands((event[0], states), tuple(falling))
