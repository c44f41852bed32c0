"""A chart as the policy of a replay, and of `next`."""

from dataclasses import dataclass

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.charts.contents import Key
from tensorsdp.charts.draws import as_branches
from tensorsdp.charts.flow import REST, Bill, Flow, Menu, deciding
from tensorsdp.contraction.arrays import Bools, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine, Procedure, once_each
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.advice import are_as_calibrated
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.tasks.observing.full_cost import cheapest_way


@dataclass(frozen=True, eq=False)
class ChartPolicy:
    """A `Following`, for a replay."""

    flow: Flow
    menu: Menu
    budget = np.inf

    @property
    def tests(self) -> Candidates:
        return self.menu.tests

    def zeros(self, rows: int) -> Columns:
        return {}

    def follow(self, engine: Engine, cases: Evidence, full: Ints, workers: Workers) -> Columns:
        spec = engine.spec
        menu = self.menu
        names = spec.as_read(menu.variables)
        count = len(self.tests.names)
        bill = Bill(menu, cases.has_answered(names))
        taken = np.zeros((cases.rows, count + 1), np.min_scalar_type(count))
        lengths = np.zeros(cases.rows, np.intp)
        ends = np.empty(cases.rows, np.intp)
        for rows, steps, targets in self.flow.walk(as_branches(spec.readable, names, cases)):
            tests = bill.ask(rows, self.flow.asks[steps])
            taken[rows, lengths[rows]] = tests + 1
            lengths[rows] += tests >= 0
            ends[rows] = targets
        if len(rest := np.flatnonzero(ends == REST)):
            remaining = cheapest_way(self.tests, bill.is_covered[: len(self.tests.variables), rest])
            places = lengths[rest, None] + remaining.cumsum(axis=1) - 1
            owners, tests = np.nonzero(remaining)
            taken[rest[owners], places[owners, tests]] = tests + 1
        workers.advance(cases.rows)
        return {
            "taken": taken[:, :count],
            "cost": np.roll(menu.costs, 1)[taken].sum(axis=1),
            "first_action": self._untested(engine, cases, workers.scaled(0)),
            "action": np.where(ends == REST, full, deciding(ends)),
            "stable": np.ones(cases.rows, bool),
            "exhausted": (ends == REST) | ~bill.is_covered.any(axis=0),
        }

    def _untested(self, engine: Engine, cases: Evidence, workers: Workers) -> Ints:
        """The rule's decision before any test, for the accuracy. An own rule has no labels to hold it against."""
        spec = engine.spec
        if spec.rule.inputs:
            return np.zeros(cases.rows, np.int32)
        known = cases.bare.in_columns(spec.as_read(self.menu.variables[len(self.tests.variables) :]))
        return once_each(lambda rows, some: engine.run(Inference(), rows, some), known, workers)["action"]


@dataclass(frozen=True, eq=False)
class ChartNext(Procedure):
    """Its columns are those of an `Advice`. The "action" is -1 until the chart has decided."""

    policy: ChartPolicy
    has_the_rule: bool
    """Whether the engine's rule is the full one. If not, the spec only says how to read the cells."""
    key: Key | None
    name = "next"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        numbers = {name: np.zeros(rows, np.int32) for name in ("test", "action")}
        return numbers | {name: np.zeros(rows, bool) for name in ("stable", "covered")}

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        spec = engine.spec
        assert spec.promise is not None
        flow = self.policy.flow
        menu = self.policy.menu
        names = spec.as_read(menu.variables)
        is_test = (menu.sources >= 0)[:, None]
        answered = evidence.has_answered(names)
        waits = is_test & ~answered & ~evidence.tried_in_vain(names)
        branches = as_branches(spec.readable, names, evidence)
        bill = Bill(menu, answered)
        ends = np.empty(evidence.rows, np.intp)
        for rows, steps, targets in flow.walk(branches, waits):
            has_answered = ~waits[flow.asks[steps], rows]
            bill.ask(rows[has_answered], flow.asks[steps[has_answered]])
            ends[rows] = targets
        tests = np.where(ends >= 0, menu.sources[flow.asks[np.maximum(ends, 0)]], -1)
        action = np.where(ends < REST, deciding(ends), -1).astype(np.int32)
        if len(rest := np.flatnonzero(ends == REST)):
            remaining = cheapest_way(menu.tests, waits[: len(menu.tests.variables), rest])
            tests[rest] = np.where(remaining.any(axis=1), remaining.argmax(axis=1), -1)
            if len(whole := rest[tests[rest] < 0]):
                action[whole] = self._by_the_rule(engine, evidence.take(whole), workers.scaled(0))
        follows: Bools = (ends == REST) | (bill.is_covered.sum(axis=0) == 0)
        workers.advance(evidence.rows)
        return {
            "log_evidence": np.zeros(evidence.rows),
            "test": tests.astype(np.int32) + 1,
            "action": action,
            "stable": action >= 0,
            "covered": follows & are_as_calibrated(spec, spec.promise, menu.tests, evidence),
        }

    def _by_the_rule(self, engine: Engine, evidence: Evidence, workers: Workers) -> Ints:
        if self.has_the_rule:
            known = evidence.in_columns(engine.spec.as_read(self.policy.menu.variables))
            return engine.run(Inference(), known, workers)["action"]
        if self.key is None:
            return np.full(evidence.rows, -1)
        items = tuple(self.key.points)
        codes = evidence.read_all(items)
        # The key has no points for a cell that fits no answer.
        is_beyond = evidence.was_moved(items) | (evidence.has_answered(items) & (codes < 0))
        return np.where(is_beyond.any(axis=0), -1, self.key.actions(codes))
