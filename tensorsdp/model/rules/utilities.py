"""The rule that chooses the action with the best expected utility. Its spread is the regret."""

import copy
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import check_names, is_number
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decision, Rule, check_actions, check_size, states_of
from tensorsdp.model.states import state_named
from tensorsdp.text import listing, quote, unknown

UTILITY_TIE = 1e-12
"""Expected utilities tie if they differ by no more than this share of the range of all utilities."""
MOST_OUTCOMES = 2**11
"""Joint states of the variables that utilities are given for. The engine's work grows with their square."""


@dataclass(frozen=True, eq=False)
class UtilityRule(Rule):
    """Its scores are utilities divided by their range, and so is its spread."""

    utility_range: float = 0.0

    more_fields = ("expected_utility", "regret")
    quantity = "expected_utility"
    measures: ClassVar[tuple[str, ...]] = ("value", *Rule.measures)
    estimates_spread = True

    def spread(self, masses: Floats, action: Ints, reported: Floats) -> Floats:
        return self._regret(masses, action)

    def report(self, field: str, reported: Floats, spread: Floats | None = None) -> Floats:
        if field == "regret" and spread is not None:
            return self.utility_range * spread
        return super().report(field, reported)

    def value(self, joint: Floats, action: Ints) -> Floats:
        return self.utility_range * self._regret(joint, action).sum(axis=0)

    def sentence(self, action: int, reported: float) -> str:
        return f"{self.actions[action]}, which has the best expected utility, {reported:.6g}"

    @property
    def label(self) -> str:
        return "expected utility"

    @property
    def scale(self) -> tuple[float, float]:
        least = float(self.reported.min())
        return least, least + (self.utility_range or 1)

    def _regret(self, masses: Floats, action: Ints) -> Floats:
        """The best score less that of `action`, from masses shaped `(classes, ...)`.

        It is 0 where that action would be chosen, so that round-off leaves no trace.
        """
        own = np.broadcast_to(action, masses.shape[1:]).ravel()
        lost = np.empty(len(own))
        for some, part in self._in_pieces(masses):
            scores = self.scores(part)
            behind = scores.max(axis=0) - np.take_along_axis(scores, own[None, some], axis=0)[0]
            lost[some] = behind * (self._first_best(scores, part) != own[some])
        return lost.reshape(masses.shape[1:])


@dataclass(frozen=True, eq=False)
class _TableRule(UtilityRule):
    """Its utilities are a table over the joint states of its variables."""

    copies: dict[str, Any] = dataclasses.field(default_factory=dict)
    originals: tuple[str, ...] = ()

    @property
    def added(self) -> Mapping[str, Any]:
        return self.copies

    @property
    def contested(self) -> tuple[str, ...]:
        return self.originals if len(self.originals) > 1 else ()

    def on_copies(self, network: Network) -> Rule:
        copies = {}
        for name in self.originals:
            states = network.states(name)
            copied = f"{name} (in truth)"
            while copied in network or copied in copies:
                copied += "'"
            copies[copied] = (states, (name,), np.eye(len(states)))
        return dataclasses.replace(self, variables=tuple(copies), copies=copies)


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
        return _TableRule(
            self.variables,
            np.arange(math.prod(shape)).reshape(shape),
            tuple(self.utilities),
            # Less each state's best, they have lost any constant, and no bad action blurs the good ones.
            weights=(table - table.max(axis=0)) / (span or 1),
            reported=table,
            event=f"best action for {', '.join(self.variables)}",
            description=f"the best of {listing(self.utilities)}, by the utility of {listing(self.variables)}",
            margin=UTILITY_TIE,
            utility_range=span,
            originals=self.variables,
        )

    def _row(self, action: str, states: list[tuple[str, ...]]) -> Floats:
        given = self.utilities[action]
        where = f"best_action: the utilities of {quote(action)}"
        if hasattr(given, "keys") and len(states) == 1:
            named = {state_named(state, states[0]): given[state] for state in given.keys()}  # noqa: SIM118
            if len(named) < len(given):
                raise QueryError(f"{where} name a state twice")
            given = named
            for state in set(given) - set(states[0]):
                raise QueryError(
                    f"{where}: {unknown(state, f'a state of {quote(self.variables[0])}', states[0])}"
                )
            if missing := [state for state in states[0] if state not in given]:
                raise QueryError(f"{where} have none for {listing(missing)}; every state needs one")
            given = [given[state] for state in states[0]]
        cells = np.array(given, object)
        shape = tuple(map(len, states))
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
        variables, copy.deepcopy(dict(check_actions("best_action", utilities, "{state: utility}")))
    )


def check_range(where: str, utilities: Floats) -> float:
    """The largest utility less the smallest."""
    span = float(utilities.max()) - float(utilities.min())
    if not span < math.inf:
        raise QueryError(f"{where}: the utilities lie too far apart for float64; scale them down")
    return span
