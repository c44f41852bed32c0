"""The rule that adds up points, as a questionnaire does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.contraction.evidence import Verbatim
from tensorsdp.errors import QueryError, Remedy
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import is_number
from tensorsdp.model.network import Network
from tensorsdp.model.notation import number_in
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decision, Rule, check_actions
from tensorsdp.model.rules.own import OwnRule, ReadColumn
from tensorsdp.model.states import matching_states
from tensorsdp.text import counted, listing, quote, unknown

LONGEST_RANGE = 10_000
"""The most steps from the lowest total to the highest, for an exact answer."""

_FINEST_STEP = 1000  # Points are whole after scaling if each is a multiple of one over at most this.
_TIE = 1e-12  # As a share of the points' range. A sum of decimals that should equal a bound reaches it.


@dataclass(frozen=True, eq=False)
class ScoreRule(OwnRule):
    points: tuple[Floats, ...] = ()
    bounds: tuple[float, ...] = ()
    beyond: tuple[float | dict[float, float], ...] = ()
    """For each input, the points of a whole number that has no state: a weight, or those that the key lists."""

    def as_read(self, at: int, column: ReadColumn) -> tuple[NDArray[Any], Ints] | None:
        """The points of the numbers that the network took for their nearest state."""
        if column.moved is None or not column.moved.any():
            return None
        numbers = column.numbers()[column.moved].round()
        beyond = self.beyond[at]
        if isinstance(beyond, dict):
            nearest = self.points[at][column.codes[column.moved]]
            points = np.array(list(map(beyond.get, numbers.tolist(), nearest.tolist())))
        else:
            points = beyond * numbers
        places = np.full(len(column.codes), -1)
        values, places[column.moved] = np.unique(points, return_inverse=True)
        return values, places

    def apply(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Ints:
        totals = sum(each[line] for each, line in zip(self.points, codes, strict=True))
        return self.band_of(totals + self.extra_points(codes, verbatim))

    def extra_points(self, codes: Codes, verbatim: Verbatim) -> Floats:
        extra = np.zeros(codes.shape[1])
        for points, line, values, places in zip(
            self.points, codes, verbatim.values, verbatim.places, strict=True
        ):
            if len(values):
                extra += np.where(places >= 0, values[places] - points[line], 0)
        return extra

    def actions_of_totals(self, extra: float) -> Ints:
        assert self._steps is not None and self.whole_points is not None
        return self.band_of(self._steps[1] + extra) if extra else self.whole_points[1]

    def in_words(self) -> str:
        bands = ", ".join(
            f"“{name}” from {bound:g}" for bound, name in sorted(zip(self.bounds, self.actions, strict=True))
        )
        return f"The decision goes by {self.description}: {bands}. With items missing, it is the likeliest outcome."

    def band_of(self, totals: Any) -> Ints:
        order = np.argsort(self.bounds)
        margin = _TIE * sum(np.abs(each).max() for each in self.points)
        return order[np.searchsorted(np.take(self.bounds, order), totals + margin, side="right") - 1]

    def possible_totals(self) -> Floats | None:
        """None unless the points are whole."""
        if self._steps is None:
            return None
        steps, totals = self._steps
        is_possible = np.arange(len(totals)) == 0
        for each in steps:
            is_possible = np.any([np.roll(is_possible, step) for step in np.unique(each)], axis=0)
        return totals[is_possible]

    @cached_property
    def whole_points(self) -> tuple[list[Ints], Ints] | None:
        return None if self._steps is None else (self._steps[0], self.band_of(self._steps[1]))

    @cached_property
    def _steps(self) -> tuple[list[Ints], Floats] | None:
        """Each input's points as whole steps above its lowest, and the total for each number of steps."""
        above = [each - each.min() for each in self.points]
        values = np.unique(np.concatenate(above)).tolist()
        fractions = [Fraction(each).limit_denominator(_FINEST_STEP) for each in values]
        if any(abs(one - other) > _TIE * values[-1] for one, other in zip(values, fractions, strict=True)):
            return None
        scale = math.lcm(*(each.denominator for each in fractions))
        step = (math.gcd(*(int(each * scale) for each in fractions)) or 1) / scale
        if (steps := round(sum(each.max() for each in above) / step)) > LONGEST_RANGE:
            return None
        totals = sum(each.min() for each in self.points) + step * np.arange(steps + 1)
        return [np.round(each / step).astype(np.int64) for each in above], totals


@dataclass(frozen=True)
class Score(Decision):
    """The decision that `score` returns."""

    points: dict[str, Any]
    bands: dict[str, float]

    def rule(self, network: Network, options: Options) -> Rule:
        for name in self.points:
            if name not in network:
                raise QueryError(f"score: {unknown(name, 'a variable of the network', network.variables)}")
        points, beyond = zip(
            *(_by_state(network, name, each) for name, each in self.points.items()), strict=True
        )
        lowest = sum(each.min() for each in points)
        span = sum(np.abs(each).max() for each in points)
        if not math.isfinite(span):
            raise QueryError("score: the total of these points is not a finite number")
        if min(self.bands.values()) > lowest + _TIE * span:
            raise QueryError(
                f"score: a total can be as low as {lowest:g}, which no band covers; "
                "lower the lowest bound, or make it -inf"
            )
        fields = OwnRule.fields(tuple(self.bands), f"a score of {counted(len(points), 'item')}")
        rule = ScoreRule(
            **fields,
            inputs=tuple(self.points),
            points=points,
            bounds=tuple(self.bands.values()),
            beyond=beyond,
        )
        # The key may list answers that nobody gave in training. A row can still have those.
        listed = (list(each.values()) if isinstance(each, dict) else [] for each in beyond)
        _check_bands(replace(rule, points=tuple(map(np.append, points, listed))))
        return rule


def points_of(rule: Rule, network: Network) -> dict[str, Any]:
    """The points of a score's rule, as `score` takes them."""
    assert isinstance(rule, ScoreRule)
    found: dict[str, Any] = dict(zip(rule.inputs, rule.beyond, strict=True))
    for name, points, beyond in zip(rule.inputs, rule.points, rule.beyond, strict=True):
        if isinstance(beyond, dict):
            others = {str(int(number)): value for number, value in beyond.items()}
            found[name] = dict(zip(network.states(name), points.tolist(), strict=True)) | others
    return found


def _check_bands(rule: ScoreRule) -> None:
    """A band that no total can reach shows that the points or the bounds are not what was meant."""
    lowest, highest = (sum(map(end, rule.points)) for end in (min, max))
    totals = rule.possible_totals()
    reached = rule.band_of(np.clip(rule.bounds, lowest, highest) if totals is None else totals).tolist()
    for action, bound in enumerate(rule.bounds):
        if action in reached or bound == -math.inf:  # Such a band only says that there is no lowest total.
            continue
        raise QueryError(
            f"score: no total can reach the band {quote(rule.actions[action])}, from {bound:g}. "
            f"The totals run from {lowest:g} to {highest:g}",
            Remedy("correct the points or the bands"),
            Remedy("learn again with all of the answers under {}, if the table lacked some", "states"),
        )


def _by_state(network: Network, name: str, given: Any) -> tuple[Floats, float | dict[float, float]]:
    """The points of each state, and the input's entry of `beyond`."""
    states = network.states(name)
    column = network.column(name)
    where = f"score: the points of {quote(name)}"
    points = np.full(len(states), np.nan)
    beyond = {}
    declare = [Remedy("learn again with its answers under {}", "states")] if column is not None else []
    if not isinstance(given, Mapping):
        numbers = list(map(number_in, states))
        if not all(each is not None and math.isfinite(each) for each in numbers):
            raise QueryError(
                f"{where} are a weight, but its states {listing(states)} are not all numbers",
                Remedy("give {state: points}"),
                *declare,
            )
        return given * np.array(numbers), float(given)
    for state, value in given.items():
        found = matching_states(state, states)
        number = number_in(str(state))
        takes_others = column is not None and column.kind == "whole numbers"
        if not found and takes_others and number is not None and number.is_integer():
            beyond[number] = float(value)
            continue
        if len(found) != 1 or found[0] < 0:
            raise QueryError(f"{where}: {unknown(state, 'one of its states', states)}", *declare)
        if not np.isnan(points[found[0]]):
            raise QueryError(f"{where} give the state {quote(states[found[0]])} twice")
        points[found[0]] = value
    if lacking := [state for state, value in zip(states, points, strict=True) if np.isnan(value)]:
        raise QueryError(f"{where} leave out {listing(lacking)}; every state needs points")
    return points, beyond


def score(points: Mapping[str, float | Mapping[Any, float]], bands: Mapping[str, float]) -> Score:
    """A `decision` for `compile`: add up points, and take the action with the highest bound that the total reaches.

    Args:
        points: `{variable: {state: points}}`, or `{variable: weight}` where the states are named by numbers.
        bands: `{action: lowest total}`. The lowest bound may be `-inf`, and must cover the lowest total.
    """
    if not isinstance(points, Mapping) or not points:
        raise QueryError(
            f"score takes {{variable: {{state: points}}}} or {{variable: weight}}, not {quote(points)}"
        )
    for name, given in points.items():
        for value in given.values() if isinstance(given, Mapping) else [given]:
            if not is_number(value) or not math.isfinite(value):
                raise QueryError(
                    f"score: {quote(name)} has {quote(value)} for points, but they must be finite numbers"
                )
    for action, bound in check_actions("score", bands, "lowest total").items():
        if not is_number(bound) or not bound < math.inf:
            raise QueryError(
                f"score: the bound of {quote(action)} is {quote(bound)}, but must be a number or -inf"
            )
    if len(set(bands.values())) < len(bands):
        raise QueryError("score: two bands have the same bound, so one could never be chosen")
    copied = {name: dict(each) if isinstance(each, Mapping) else each for name, each in points.items()}
    return Score(copied, {action: float(bound) for action, bound in bands.items()})
