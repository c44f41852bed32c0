"""The candidates for observation with their costs, and the choice of the best one."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, Remedy
from tensorsdp.forking import cached_property
from tensorsdp.methods.candidates.trimming import TIE
from tensorsdp.model.arguments import check_choice, is_number
from tensorsdp.model.promise import Promise
from tensorsdp.model.rules.base import Rule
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

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for test in self.names for name in members(test)))

    def open(self, spec: QuerySpec, evidence: Evidence) -> Bools:
        """`(rows, candidates)`: which a row leaves open, and has not tried in vain.

        A sensor's health is open once the sensor is read.
        """
        names = tuple(name for test in self.names for name in members(test))
        is_open = ~evidence.has_answered(spec.as_read(names)) & ~evidence.tried_in_vain(spec.as_read(names))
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
    if spec.promise is not None:
        return _as_promised(spec, spec.promise, candidates, None if costs is None else priced, by)
    names: tuple[Test, ...]
    if candidates is None:
        names = spec.all_hidden if costs is None else tuple(priced)
    else:
        names = _check_tests(spec, "candidates", candidates)
    by = spec.rule.measures[0] if by is None else by
    check_measure(spec.rule, "by", by)
    cost_of = _by_members(priced)
    return Candidates(names, tuple(cost_of.get(frozenset(members(name)), 1.0) for name in names), by)


def check_measure(rule: Rule, keyword: str, measure: Any) -> None:
    check_choice(keyword, measure, MEASURES)
    if measure not in rule.measures:
        raise QueryError(
            f"the decision is {rule.description}, so candidates cannot be ranked by {quote(measure)}; "
            f"use one of {listing(rule.measures)}"
        )


def check_tests(spec: QuerySpec, costs: Any, by: Any) -> Candidates:
    """Those of a stopping rule: a promise's, or the keys of `costs`, or else `hidden`."""
    return check_candidates(spec, spec.hidden if costs is None and spec.promise is None else None, costs, by)


def _as_promised(spec: QuerySpec, promise: Promise, candidates: Any, costs: Any, by: Any) -> Candidates:
    """Other costs, or another measure, would order the tests in another way, for which nothing is promised."""
    cost_of = _by_members(promise.costs)
    names = tuple(promise.costs) if candidates is None else _check_tests(spec, "candidates", candidates)
    listed = listing(f"{title(test)}={cost:g}" for test, cost in promise.costs.items())
    faults = {
        f"the costs {listed}": costs is not None and _by_members(costs) != cost_of,
        f"the tests {listed}": any(frozenset(members(name)) not in cost_of for name in names),
        f"choosing by {quote(promise.by)}": by not in (None, promise.by),
    }
    for promised in filter(faults.__getitem__, faults):
        raise QueryError(
            f"this rule's promise is for {promised}, and would not hold with others",
            Remedy("leave them out"),
            Remedy("calibrate again"),
            Remedy("give up the promise by giving {} anew", "min_sdp"),
        )
    return Candidates(names, tuple(cost_of[frozenset(members(name))] for name in names), promise.by)


def _by_members(costs: Mapping[Test, float]) -> dict[frozenset[str], float]:
    """A panel is the same in any order."""
    return {frozenset(members(test)): cost for test, cost in costs.items()}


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
        raise QueryError(f"costs is {quote(costs)}, but must be {{hidden variable: cost}}")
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
