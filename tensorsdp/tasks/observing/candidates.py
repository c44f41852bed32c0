"""The candidates for observation with their costs, and the choice of the best one."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError
from tensorsdp.methods.candidates.trimming import TIE
from tensorsdp.model.arguments import check_choice, is_number
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import listing, quote

MEASURES = ("information", "flip_probability", "value", "expected_sdp")
MOST_PANEL_OUTCOMES = 100_000

Test = str | tuple[str, ...]
"""A variable; or a *panel* of variables, which one test reveals together."""


def members(test: Test) -> tuple[str, ...]:
    return (test,) if isinstance(test, str) else test


def title(test: Test) -> str:
    """As the command spells it."""
    return "+".join(members(test))


@dataclass(frozen=True)
class Candidates:
    """Variables of H that may be observed, what each costs, and the measure to choose by."""

    names: tuple[Test, ...]
    costs: tuple[float, ...]
    by: str

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(name for test in self.names for name in members(test))

    def open(self, spec: QuerySpec, evidence: Evidence) -> Bools:
        """`(rows, candidates)`: which a row leaves open. A sensor's health is open once the sensor is read."""
        names = tuple(name for test in self.names for name in members(test))
        is_open = ~evidence.has_answered(spec.as_read(names))
        sensor_of = {sensor.health: sensor.name for sensor in spec.sensors}
        healths = [at for at, name in enumerate(names) if name in sensor_of]
        is_open[healths] &= evidence.has_answered([sensor_of[names[at]] for at in healths])
        if len(names) > len(self.names):  # A panel is open if any of its members is.
            sizes = np.array([len(members(test)) for test in self.names])
            is_open = np.logical_or.reduceat(is_open, np.cumsum(sizes) - sizes)
        return is_open.T

    def best(self, gains: Floats, information: Floats, allowed: Bools) -> Ints:
        """For each row, the allowed candidate with the most gain for its cost, or -1 if none is allowed.

        Ties go to the most information for the cost, then to the cheapest, then to the first.
        """
        costs = np.array(self.costs)
        for measure in (gains,) if gains is information else (gains, information):
            gain = np.where(allowed & (measure >= TIE), measure, 0)
            free = (gain > 0) & (costs == 0)
            rate = np.divide(gain, costs, out=np.zeros_like(gain), where=costs > 0)
            needed = rate.max(axis=1, keepdims=True, initial=0) * costs
            level = (gain * (1 + TIE) + TIE >= needed) & ((gain > 0) | ~gain.any(axis=1, keepdims=True))
            allowed = np.where(free.any(axis=1, keepdims=True), free, allowed & level)
        if not self.names:
            return np.full(len(allowed), -1)
        return np.where(allowed.any(axis=1), np.where(allowed, costs, np.inf).argmin(axis=1), -1)


def check_candidates(spec: QuerySpec, candidates: Any, costs: Any, by: Any) -> Candidates:
    priced = {} if costs is None else check_costs(spec, costs)
    names: tuple[Test, ...]
    if candidates is None:
        names = spec.all_hidden if costs is None else tuple(priced)
    else:
        names = _check_tests(spec, "candidates", candidates)
    by = spec.rule.measures[0] if by is None else by
    check_choice("by", by, MEASURES)
    if by not in spec.rule.measures:
        raise QueryError(
            f"the decision is {spec.rule.description}, so candidates cannot be ranked by {quote(by)}; "
            f"use one of {listing(spec.rule.measures)}"
        )
    return Candidates(names, tuple(priced.get(name, 1.0) for name in names), by)


def _check_tests(spec: QuerySpec, keyword: str, given: Any) -> tuple[Test, ...]:
    tests = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Set) else given
    if not isinstance(tests, list) or not any(isinstance(each, tuple) for each in tests):
        return spec.check_hidden(keyword, given)
    for panel in (spec.check_hidden(keyword, each) for each in tests):
        if len(panel) != 1 and not (panel and set(panel) <= set(spec.hidden)):
            raise QueryError(
                f"{keyword}: the panel {quote(panel)} must list one or more hidden variables, and no health"
            )
        if (
            len(panel) > 1
            and math.prod(len(spec.network.states(name)) for name in panel) > MOST_PANEL_OUTCOMES
        ):
            raise QueryError(
                f"{keyword}: the panel {quote(title(panel))} has more joint states than the limit of "
                f"{MOST_PANEL_OUTCOMES:,}; divide it, or give its variables fewer states"
            )
    if len(set(map(frozenset, map(members, tests)))) < len(tests):
        raise QueryError(f"{keyword} lists the same variables twice")
    return tuple(tests)


def check_costs(spec: QuerySpec, costs: Any) -> dict[Any, float]:
    if not isinstance(costs, Mapping):
        raise QueryError(f"costs is {quote(costs)}, but must be {{variable of H: cost}}")
    _check_tests(spec, "costs", list(costs))
    for name, cost in costs.items():
        if not is_number(cost) or not 0 <= cost < math.inf:
            raise QueryError(f"costs[{quote(name)}] is {quote(cost)}, but must be a finite number, 0 or more")
    return {name: float(cost) for name, cost in costs.items()}


def check_budget(budget: Any) -> float:
    """The budget, widened so that round-off in a sum of costs cannot pass it."""
    if not is_number(budget) or not budget >= 0:
        raise QueryError(f"budget is {quote(budget)}, but must be a number, 0 or more")
    return float(budget) * (1 + TIE)
