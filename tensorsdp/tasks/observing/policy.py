"""How we test and when we stop; and past cases, taken through that one test at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.evaluate import may_stop
from tensorsdp.tasks.observing.candidates import Candidates, members
from tensorsdp.tasks.observing.ranking import Rank
from tensorsdp.tasks.result import Result, action_of


class CoveredCases:
    """Past cases, whose tests are covered at first."""

    def __init__(self, spec: QuerySpec, cases: Evidence, tests: Candidates) -> None:
        self._spec = spec
        self._whole = cases
        self._tests = tests
        columns = (cases.columns_of(spec.as_read(members(test))) for test in tests.names)
        self._reveals = np.array(list(columns), bool).reshape(len(tests.names), len(cases.codes))
        """(tests, columns)."""
        self.is_covered = cases.answered & self._reveals.any(axis=0, keepdims=True).T
        """(columns, cases): the cells that a case has, but does not show yet."""

    def shown(self, rows: Ints) -> Evidence:
        """What is known of these cases so far."""
        return self._whole.take(rows).without(self.is_covered[:, rows])

    def held(self, rows: Ints) -> Bools:
        """`(rows, tests)`: those of which a case still covers something."""
        return self.is_covered[:, rows].T.astype(np.float32) @ self._reveals.T > 0

    def available(self, rows: Ints, shown: Evidence) -> Bools:
        """The same, but a sensor's health is no candidate until the sensor is read."""
        return self.held(rows) & (self._tests.open(self._spec, shown) if self._spec.inspections else True)

    def uncover(self, rows: Ints, tests: Ints) -> None:
        """One test for each of these cases, by its position."""
        self.is_covered[:, rows] &= ~self._reveals[tests].T


class Turn(NamedTuple):
    """One look at the cases that are still being tested, and the tests that follow it."""

    rows: Ints
    verdict: Result | None
    """On each of those; None under a policy that never stops."""
    tested: Ints
    """The rows among them that take another test. The other fields have an entry for each of these."""
    was_covered: Bools
    """(columns, tested): `is_covered`, at the look."""
    action: Ints
    """The decision at the look."""
    test: Ints
    """The position of the test that is taken."""


class Following(Protocol):
    """A way of saying how we test and when we stop, as a replay needs it: a `Policy`, or a chart."""

    @property
    def tests(self) -> Candidates: ...

    @property
    def budget(self) -> float: ...

    def zeros(self, rows: int) -> Columns:
        """Any columns that `follow` gives beside the usual ones."""

    def follow(self, engine: Engine, cases: Evidence, full: Ints, workers: Workers) -> Columns:
        """Take some possible cases through their tests. `full` is their full action.

        The column "taken" lists each case's tests, counted from 1 and filled up with 0. "first_action" is that before
        any test, and "cost", "action" and "stable" are at the stop. A case is "exhausted" if it took all that it holds.
        """


@dataclass(frozen=True)
class Policy:
    """While a case is not stable, take the best test for its cost that the budget allows."""

    tests: Candidates
    """With their costs, and the measure to choose by."""
    stops: bool = True
    """Whether a case stops once it is stable, by the levels of the engine's spec."""
    budget: float = math.inf

    @property
    def costs(self) -> Floats:
        return np.array(self.tests.costs)

    def best(self, engine: Engine, shown: Evidence, allowed: Bools, workers: Workers) -> tuple[Ints, Ints]:
        """Each row's action so far; and the position of its best test among the allowed, or -1."""
        ranking = Rank(self.tests, self.tests.by == "expected_sdp").run(engine, shown, workers, allowed)
        return ranking["action"], ranking["best"] - 1

    def turns(self, engine: Engine, cases: CoveredCases, rows: Ints, workers: Workers) -> Iterator[Turn]:
        """Take some possible cases through their tests, until each is stable or has no test left."""
        spent = np.zeros(len(rows))
        while len(rows):
            shown = cases.shown(rows)
            allowed = cases.available(rows, shown) & (spent[:, None] + self.costs <= self.budget)
            goes_on = np.asarray(allowed.any(axis=1))
            verdict = None
            if self.stops:
                verdict = may_stop(engine, shown, workers)
                goes_on &= ~verdict.stable
            tested = rows[goes_on]
            action: Ints = np.zeros(0, np.intp)
            test = action
            if len(tested):
                action, test = self.best(engine, shown.take(goes_on), allowed[goes_on], workers)
            yield Turn(rows, verdict, tested, cases.is_covered[:, tested], action, test)
            cases.uncover(tested, test)
            spent = spent[goes_on] + self.costs[test]
            rows = tested

    def zeros(self, rows: int) -> Columns:
        """ "sdp" is the lower end, at the stop."""
        return {"sdp": np.zeros(rows)}

    def follow(self, engine: Engine, cases: Evidence, full: Ints, workers: Workers) -> Columns:
        count = len(self.tests.names)
        covered = CoveredCases(engine.spec, cases, self.tests)
        taken = np.zeros((cases.rows, count), np.min_scalar_type(count))
        cost, sdp = np.zeros((2, cases.rows))
        first_action, action = np.zeros((2, cases.rows), np.int32)
        stable = np.zeros(cases.rows, bool)
        for number, turn in enumerate(self.turns(engine, covered, np.arange(cases.rows), workers.scaled(0))):
            assert turn.verdict is not None
            action[turn.rows] = action_of(turn.verdict)
            sdp[turn.rows] = turn.verdict.sdp_lower
            stable[turn.rows] = turn.verdict.stable
            if number == 0:
                first_action[:] = action
            if len(turn.tested):
                taken[turn.tested, number] = turn.test + 1
                cost[turn.tested] += self.costs[turn.test]
            workers.advance(len(turn.rows) - len(turn.tested))
        return {
            "taken": taken,
            "cost": cost,
            "first_action": first_action,
            "action": action,
            "sdp": sdp,
            "stable": stable,
            "exhausted": covered.is_covered.sum(axis=0) == 0,
        }
