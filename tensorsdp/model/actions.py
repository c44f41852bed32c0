"""Rules that choose among several actions: by bands of probability, or by expected utility."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError, listing, quote, unknown
from tensorsdp.model.arguments import check_names, is_number
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.rules import SLACK, Decision, Rule, check_event, check_size, states_of

UTILITY_TIE = 1e-12
"""Expected utilities tie if they differ by no more than this share of the range of all utilities."""
MOST_OUTCOMES = 2**11
"""Joint states of the variables that utilities are given for. The engine's work grows with their square."""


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
        return Rule(
            (variable,),
            classes,
            actions,
            weights=np.ascontiguousarray(steps[::-1].cumsum(axis=0)[::-1]),
            reported=np.tile([1.0, 0], (len(actions), 1)),
            event=f"{variable}={' or '.join(chosen)}",
            description=f"by the band of {given}: "
            + ", ".join(f"{quote(a)} from {b!r}" for a, b in self.bounds),
            cutoff=float(cutoffs[0]) if len(actions) == 2 else None,
            field="action",
        )


def bands(event: tuple[str, str | Sequence[str]], bounds: Mapping[str, float]) -> Bands:
    """A `decision` for `compile`: take the action with the highest bound that Pr(d | s) reaches.

    `event` is d, as `(variable, state)`. `bounds` is `{action: lowest probability}`, and the lowest is 0.
    """
    if not (isinstance(event, tuple | list) and len(event) == 2):
        raise QueryError(f"bands: the event is {quote(event)}, but must be (variable, state)")
    for action, bound in _by_action("bands", bounds, "lowest probability").items():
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
    return Bands((event[0], check_names("bands", event[1]) or event[1]), tuple(falling))


@dataclass(frozen=True, eq=False)
class BestAction(Decision):
    """The decision that `best_action` returns."""

    variables: tuple[str, ...]
    utilities: dict[str, Any]

    def rule(self, network: Network, options: Options) -> Rule:
        states = [states_of(network, name) for name in self.variables]
        shape = tuple(map(len, states))
        if math.prod(shape) > MOST_OUTCOMES:
            raise QueryError(
                f"best_action: {listing(self.variables)} have {math.prod(shape):,} joint states, past the limit of "
                f"{MOST_OUTCOMES:,}. Give the utilities for fewer variables, or use an influence diagram"
            )
        check_size(options, len(self.utilities), math.prod(shape))
        table = np.array([self._row(action, states) for action in self.utilities])
        span = check_range("best_action", table)
        return Rule(
            self.variables,
            np.arange(math.prod(shape)).reshape(shape),
            tuple(self.utilities),
            # Less each state's best, they have lost any constant, and no bad action blurs the good ones.
            weights=(table - table.max(axis=0)) / (span or 1),
            reported=table,
            event=f"best action for {', '.join(self.variables)}",
            description=f"the best of {listing(self.utilities)}, by the utility of {listing(self.variables)}",
            margin=UTILITY_TIE,
            field="action",
            utility_range=span,
        )

    def _row(self, action: str, states: list[tuple[str, ...]]) -> Floats:
        given, where = self.utilities[action], f"best_action: the utilities of {quote(action)}"
        if hasattr(given, "keys") and len(states) == 1:
            for state in set(given.keys()) - set(states[0]):
                raise QueryError(
                    f"{where}: {unknown(state, f'a state of {quote(self.variables[0])}', states[0])}"
                )
            if missing := [state for state in states[0] if state not in given]:
                raise QueryError(f"{where} have none for {listing(missing)}; every state needs one")
            given = [given[state] for state in states[0]]
        cells, shape = np.array(given, object), tuple(map(len, states))
        if cells.shape != shape:
            form = (
                "{state: utility}"
                if len(states) == 1
                else f"an array of shape {shape}, with an axis for each variable"
            )
            raise QueryError(f"{where} are {quote(given)}, but must be {form}")
        for outcome, cell in zip(itertools.product(*states), cells.flat, strict=True):
            if not is_number(cell) or not abs(cell) <= np.finfo(float).max:
                raise QueryError(
                    f"{where}: that for {listing(outcome)} is {quote(cell)}, but must be a finite number"
                )
        return cells.astype(float).ravel()


def best_action(variable: str | Sequence[str], utilities: Mapping[str, Any]) -> BestAction:
    """A `decision` for `compile`: take the action with the best expected utility, the first one among ties.

    `utilities` is `{action: {state: utility}}`. For a list of variables, each action has an array with an axis
    for each of them.
    """
    variables = check_names("best_action", variable)
    if not variables:
        raise QueryError("best_action needs a variable that the utilities depend on")
    return BestAction(
        variables, copy.deepcopy(dict(_by_action("best_action", utilities, "{state: utility}")))
    )


def check_range(where: str, utilities: Floats) -> float:
    """The largest utility less the smallest."""
    span = float(utilities.max()) - float(utilities.min())
    if not span < math.inf:
        raise QueryError(f"{where}: the utilities lie too far apart for float64; scale them down")
    return span


def _by_action(where: str, given: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not given:
        raise QueryError(f"{where} takes {{action: {what}}}, with at least one action, not {quote(given)}")
    for action in given:
        if not isinstance(action, str) or not action:
            raise QueryError(
                f"{where}: the action {quote(action)} must be a name, which is a non-empty string"
            )
    return given
