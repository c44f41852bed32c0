"""Running a task: `choose` gives the plans, and rows that a plan could not finish go to it again."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends import rehearsal
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import TensorSDPError
from tensorsdp.methods import effort
from tensorsdp.methods.cache import PlanCache
from tensorsdp.methods.choose import choose, plan_for_a_search, shared_plan
from tensorsdp.methods.columns import Columns, redo, take
from tensorsdp.methods.combined import run_choices
from tensorsdp.methods.effort import Effort, rounded
from tensorsdp.methods.protocols import Job, Plan, Request, Task
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec


@dataclass(slots=True)
class _Usage:
    """How much has been asked of one kind of task on one pattern, and the effort that this has earned."""

    rows: int = 0
    calls: int = 0
    earned_rows: int = 1
    earned_calls: int = 1
    short_calls: list[tuple[Task, Evidence]] = field(default_factory=list)
    """Those that are kept for a rehearsal."""
    rehearsed_in: int | None = None
    """The process. One that fails is not tried again, but the child of a fork has lost any that was going on."""


class Engine:
    """Answers the tasks of one query. Its only state is its cache."""

    def __init__(self, spec: QuerySpec) -> None:
        self.spec = spec
        self.cache = PlanCache(spec.options.cache_memory)

    def request(self, task: Task, pattern: EvidencePattern, rows: int) -> Request:
        """The request for a call on so many rows. Its effort is the only place where the query's past counts.

        A long call pays at once for what the calls so far have earned. For short ones, see `remember`.
        """
        usage = self.cache.get((type(task), pattern), _Usage)
        usage.rows = usage.rows + rows
        usage.calls = usage.calls + 1
        if rows > tuning.SHORT_CALL:
            is_repeated = usage.calls >= tuning.REPEATED_CALLS
            usage.earned_rows = max(usage.rows, tuning.MANY_ROWS * is_repeated)
            usage.earned_calls = tuning.REPEATED_CALLS if is_repeated else 1 << (usage.calls.bit_length() - 1)
        earned = effort.USUAL._replace(
            rows=rounded(max(rows, usage.earned_rows)), call_rows=rounded(rows), calls=usage.earned_calls
        )
        return Request(self.spec, self.cache, task, pattern, earned)

    def remember(self, request: Request, evidence: Evidence) -> None:
        """Keep a short call. Once there are many, they are rehearsed with the effort for a long stream of them.

        Until that is over, calls go on with the plans that they have.
        """
        if request.effort.calls >= tuning.REPEATED_CALLS or request.effort.call_rows > tuning.SHORT_CALL:
            return
        if self.spec.rule.inputs:  # The user's model must not be called behind their back.
            return
        usage = self.cache.get((type(request.task), request.pattern), _Usage)
        if len(usage.short_calls) < tuning.REPEATED_CALLS:
            usage.short_calls.append((request.task, evidence.take(np.arange(evidence.rows))))  # A copy.
            return

        def rehearse(stop: threading.Event) -> None:
            rows = max(usage.rows, tuning.MANY_ROWS)
            workers = Workers(1, self.spec.options.working_memory, stops=(stop,))
            for task, kept in usage.short_calls:
                again = request._replace(
                    task=task, effort=Effort(rounded(rows), rounded(kept.rows), tuning.REPEATED_CALLS)
                )
                with suppress(TensorSDPError):  # The call itself has reported it.
                    run(again, shared_plan(again), kept, workers)
            usage.earned_rows = rows
            usage.earned_calls = tuning.REPEATED_CALLS
            usage.short_calls = []

        if usage.rehearsed_in != os.getpid() and rehearsal.start(rehearse):
            usage.rehearsed_in = os.getpid()

    def run(
        self, task: Task, evidence: Evidence, workers: Workers, pattern: EvidencePattern | None = None
    ) -> Columns:
        """The task's columns for some rows. A `pattern` may say more of their blanks than that any could be one."""
        evidence = evidence.bare
        request = self.request(task, pattern or EvidencePattern.of(evidence), evidence.rows)
        self.remember(request, evidence)
        return run(request, shared_plan(request), evidence, workers)

    def run_in_a_search(self, task: Task, total: int, evidence: Evidence, workers: Workers) -> Columns:
        """As `run`, for one step of a search that asks about `total` rows in all. Every step gets the same plan."""
        request = Request(
            self.spec, self.cache, task, EvidencePattern.of(evidence), effort.USUAL.for_rows(total)
        )
        return run(request, plan_for_a_search(request), evidence, workers)


class Procedure(Job):
    """A job that has the engine run other tasks, as a replay does. Each is held to the limits by itself."""

    @abstractmethod
    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        """As `Plan.run`, for distinct rows. Rows that are not ok must come back blank."""


def run(request: Request, shared: Plan | None, evidence: Evidence, workers: Workers) -> Columns:
    """The columns for some rows. `shared` is what `shared_plan` gives for the request."""
    if shared is not None:
        return _finished(request, shared.run(evidence, workers), evidence, workers)

    def run_chosen(rows: Evidence, workers: Workers) -> Columns:
        choices = choose(request, rows, evidence.rows / request.effort.call_rows)
        return _finished(request, run_choices(choices, rows, workers), rows, workers)

    return once_each(run_chosen, evidence, workers)


def once_each(work: Callable[[Evidence, Workers], Columns], evidence: Evidence, workers: Workers) -> Columns:
    """Do some work only for the distinct rows."""
    distinct, places = evidence.distinct()
    if distinct.rows == evidence.rows:
        return work(evidence, workers)
    return take(work(distinct, workers.scaled(evidence.rows / distinct.rows)), places)


def _finished(request: Request, columns: Columns, evidence: Evidence, workers: Workers) -> Columns:
    if "underflowed" not in columns and "unsettled" not in columns:
        return columns

    def again(task: Task, arithmetic: Arithmetic) -> Callable[[Evidence], Columns]:
        def rerun(rows: Evidence) -> Columns:
            changed = request._replace(
                task=task, effort=request.effort.for_rows(rows.rows)._replace(arithmetic=arithmetic)
            )
            return run(changed, shared_plan(changed), rows, workers.scaled(0))

        return rerun

    if isinstance(task := request.task, SameDecision):
        redo(columns, "unsettled", evidence, again(replace(task, method="auto"), request.effort.arithmetic))
    return redo(columns, "underflowed", evidence, again(task, Arithmetic.EXTENDED))
