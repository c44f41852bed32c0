"""The one place where plans are chosen.

The more that is known about some rows, the cheaper their plan can be, but each plan takes time to make. So the
scheduler tries the widest plan first, and goes down only as far as pays:

    1. one plan for any rows of these columns, whatever their blanks
    2. one plan for the rows at hand
    3. a plan for each pattern of blanks
    4. a plan for each row, which may look at the row's numbers

A query's first few calls skip all this, if each has one small row.

After step 1, a method may *claim* rows that it has a better way to group, as sampling does. A row leaves the exact
methods only by such a claim or in step 4, and both go by that row alone.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.steps import Arithmetic
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.cache import PlanCache
from tensorsdp.methods.columns import Collector, Columns, take
from tensorsdp.methods.protocols import (
    Assignment,
    Claim,
    Demand,
    Plan,
    Request,
    ScenarioTask,
    Task,
    blank_rows,
)
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec


class Refusal(Plan):
    """Stands for a plan that could not be made. It can still answer rows that are impossible."""

    method, operations, memory = "none", math.inf, math.inf

    def __init__(self, request: Request, reason: str) -> None:
        self._request, self._reason = request, reason

    def describe(self) -> str:
        return f"Refused: {self._reason}."

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        scheduler, spec, task, pattern, _, arithmetic = self._request
        if arithmetic is not Arithmetic.SUPPORT:
            try:
                found = scheduler.run(Inference(), pattern, evidence, workers, arithmetic=Arithmetic.SUPPORT)
            except TooLargeError:
                pass
            else:
                if np.isnan(found["log_evidence"]).all():
                    return blank_rows(task, spec, evidence.rows)
        raise TooLargeError(self._reason)


@dataclass(slots=True)
class _Usage:
    """How much has been asked of one kind of task on one pattern."""

    rows: int = 0
    longest: int = 0
    calls: int = 0


class Scheduler:
    """Pairs tasks with methods for the rows of one query."""

    def __init__(self, spec: QuerySpec) -> None:
        self.spec, self.cache = spec, PlanCache(spec.options.cache_memory)

    def run(
        self,
        task: Task,
        pattern: EvidencePattern,
        evidence: Evidence,
        workers: Workers,
        plan: Plan | None = None,
        arithmetic: Arithmetic = Arithmetic.PLAIN,
    ) -> Columns:
        """The task's columns for any rows. `plan` is one that is already known to serve them all."""
        if plan is None and arithmetic is Arithmetic.PLAIN:
            plan = self.shared_plan(task, pattern, evidence.rows)
        if plan is not None:
            columns = plan.run(evidence, workers)
            if (underflowed := columns.pop("underflowed", None)) is not None:
                again = evidence.take(underflowed)
                redone = self.run(task, pattern, again, workers.scaled(0), arithmetic=Arithmetic.EXTENDED)
                Collector(evidence.rows, columns).put(underflowed, redone)
            return columns
        if evidence.rows == 1:
            (only,) = self.assign(task, pattern, evidence, workers, arithmetic)
            return self.run(task, pattern, evidence, workers, only.plan)
        distinct, places = evidence.distinct()
        if distinct.rows == evidence.rows:
            distinct = evidence
        collector, workers = Collector(distinct.rows), workers.scaled(evidence.rows / distinct.rows)
        for rows, plan, _ in self.assign(task, pattern, distinct, workers, arithmetic):
            if np.array_equal(rows, np.arange(evidence.rows)):
                return self.run(task, pattern, evidence, workers, plan)
            collector.put(rows, self.run(task, pattern, distinct.take(rows), workers, plan))
        return collector.columns if distinct is evidence else take(collector.columns, places)

    def shared_plan(self, task: Task, pattern: EvidencePattern, rows: int) -> Plan | None:
        """Step 1: a plan for any rows of a pattern, if it is so cheap that sorting the rows would not pay."""
        if task.own_pattern:
            return None
        ceiling = max(tuning.CHEAP_ROW, tuning.QUICK_CALL / _rounded(rows))
        plan = self.batch_plan(task, pattern, self.record(task, pattern, rows, ceiling))
        return plan if plan.operations <= ceiling and plan.complete else None

    def assign(
        self,
        task: Task,
        pattern: EvidencePattern,
        evidence: Evidence,
        workers: Workers,
        arithmetic: Arithmetic = Arithmetic.PLAIN,
    ) -> Iterator[Assignment]:
        """A plan for every row. Each is made only when it is asked for, as there may be many."""
        request, rest = (
            Request(self, self.spec, task, pattern, arithmetic=arithmetic),
            np.arange(evidence.rows),
        )
        last: Claim = functools.partial(self._assign_by_blanks, workers=workers)
        for claim in (*task.methods(self.spec).claims, last):
            left = np.ones(len(rest), bool)
            for assignment in claim(request, evidence):
                left[assignment.rows] = False
                yield assignment._replace(rows=rest[assignment.rows])
            if not left.any():
                return
            rest, evidence = rest[left], evidence.take(left)

    def _assign_by_blanks(
        self, request: Request, evidence: Evidence, workers: Workers
    ) -> Iterator[Assignment]:
        """Steps 2 to 4."""
        _, _, task, pattern, _, arithmetic = request
        patterns, shared = evidence.patterns(), None
        sharing = np.zeros(evidence.rows, bool)
        if patterns.max() > 0 and not task.own_pattern:
            fitted = pattern.fitted(evidence)
            demand = self.record(task, fitted, evidence.rows, tuning.PLANNING)
            shared = self.batch_plan(task, fitted, demand, arithmetic)
            # A group keeps the shared plan if running that costs less than making its own.
            sharing = np.bincount(patterns)[patterns] * shared.probe(evidence, workers) <= tuning.PLANNING
        # If the shared plan skips the variance, each group is checked for whether it is owed one.
        (unsettled,) = np.nonzero(~sharing if shared is None or shared.complete else np.ones_like(sharing))
        for rows in grouped(unsettled, patterns[unsettled]):
            alike = evidence.take(rows)
            request = Request(self, self.spec, task, pattern.fitted(alike), arithmetic=arithmetic)
            if not sharing[rows[0]] or (isinstance(task, ScenarioTask) and task.needs(request).complete):
                sharing[rows] = False
                yield from self._assign_alike(request, alike, rows, workers)
        if shared is not None and sharing.any():
            yield Assignment(np.flatnonzero(sharing), shared)

    def batch_plan(
        self, task: Task, pattern: EvidencePattern, demand: Demand, arithmetic: Arithmetic = Arithmetic.PLAIN
    ) -> Plan:
        """The plan of the task's batch method, or its refusal."""

        def make() -> Plan:
            request = Request(self, self.spec, task, pattern, demand, arithmetic)
            method = task.methods(self.spec).batch
            try:
                return Refusal(request, "it plans row by row") if method is None else method(request)
            except TooLargeError as refusal:
                return Refusal(request, str(refusal))

        return self.cache.get((task, pattern, demand, arithmetic), make)

    def record(
        self, task: Task, pattern: EvidencePattern, rows: int, ceiling: float = math.inf, reach: float = 0
    ) -> Demand:
        """Count a call for so many rows, and give the demand so far. This is the only use of the query's past."""
        # Step 1 has a count of its own, or the rows that it passes on would count twice.
        usage = self.cache.get((type(task), pattern, ceiling < tuning.PLANNING), _Usage)
        usage.rows, usage.calls = usage.rows + rows, usage.calls + 1
        if rows > usage.longest:
            usage.longest = _rounded(rows)
        if usage.calls < tuning.REPEATED_CALLS:
            calls = 1 << (usage.calls.bit_length() - 1)
            return Demand(_rounded(usage.rows), usage.longest, calls, ceiling, reach)
        rows = _rounded(max(usage.rows, tuning.MANY_ROWS))
        return Demand(rows, usage.longest, tuning.REPEATED_CALLS, ceiling, reach)

    def _assign_alike(
        self, request: Request, evidence: Evidence, rows: Ints, workers: Workers
    ) -> Iterator[Assignment]:
        """Steps 3 and 4, for rows that all read the same columns."""
        _, spec, task, pattern, _, arithmetic = request
        methods = task.methods(spec)
        if not methods.row:
            demand = self.record(task, pattern, evidence.rows, reach=tuning.FAR_REACH)
            yield Assignment(rows, self.batch_plan(task, pattern, demand, arithmetic))
            return
        plan = self.batch_plan(task, pattern, Demand(ceiling=0), arithmetic)  # Only a quick search.
        if evidence.rows > 1 or plan.operations <= tuning.PLANNING:
            plan = self.batch_plan(task, pattern, self.record(task, pattern, evidence.rows), arithmetic)
            if self._beats_row_plans(plan, request, evidence, workers):
                yield Assignment(rows, plan)
                return
        for at in range(evidence.rows):
            yield self._assign_row(request, evidence.take(slice(at, at + 1)), rows[at : at + 1])

    def _beats_row_plans(self, plan: Plan, request: Request, evidence: Evidence, workers: Workers) -> bool:
        if plan.memory > max(self.spec.options.working_memory, tuning.WORTH_SLICING):
            return False
        operations = plan.probe(evidence, workers)
        if operations <= tuning.PLANNING:
            return True
        try:  # The first row shows whether merging scenarios pays on this network.
            first = request.task.methods(self.spec).row[0](request, evidence.take(slice(1)))
        except TooLargeError:
            return True
        return operations <= first.operations + tuning.PLANNING

    def _assign_row(self, request: Request, row: Evidence, rows: Ints) -> Assignment:
        refusals: list[str] = []
        for method in request.task.methods(self.spec).row:
            try:
                return Assignment(rows, method(request, row), tuple(refusals))
            except TooLargeError as refusal:
                refusals.append(str(refusal))
        return Assignment(rows, Refusal(request, refusals[-1]), tuple(refusals[:-1]))


@functools.lru_cache(64)
def _rounded(rows: int) -> int:
    """Rounded up to four binary digits, so that similar calls share their plans."""
    dropped = max(0, rows.bit_length() - 4)
    return -(-rows >> dropped) << dropped
