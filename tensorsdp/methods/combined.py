"""Plans that are made of other plans."""

import math
from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.columns import GUARANTEES, Collector, Columns, blank, redo
from tensorsdp.methods.protocols import Choice, Inferred, Plan, Request
from tensorsdp.model.rules.base import Decided

_FAR_FROM_UNDERFLOW = math.log(1e-100)
_WEIGHTLESS = math.log(1e-100)  # As a share of its row.


class Refusal(Plan):
    """Stands for a plan that could not be made. It becomes an error only if it is run.

    An impossible row has an answer whatever its size. `support` is a plan that tells which rows are impossible.
    """

    method = "none"
    operations = math.inf
    memory = math.inf

    def __init__(self, request: Request, error: TooLargeError, support: Plan | None = None) -> None:
        self._request = request
        self._support = support
        self.error = error.with_traceback(None)  # Its frames would keep whatever was made for the plan.

    def describe(self) -> str:
        return f"Refused: {self.error}."

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        if self._support is not None and np.isnan(self._support.run(evidence, workers)["log_evidence"]).all():
            return self._request.task.blank_rows(self._request.spec, evidence.rows)
        raise TooLargeError(*self.error.args)


class Wrapper(Plan):
    """A plan that adds something to another, and has its costs."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.method = plan.method
        self.operations = plan.operations
        self.memory = plan.memory

    def describe(self) -> str:
        return self.plan.describe()

    def operations_as_run(self) -> float:
        return self.plan.operations_as_run()


class Retried(Wrapper):
    """A plan, and the same in extended arithmetic for the rows that underflow. Other plans are given these."""

    def __init__(self, plan: Plan, extended: Plan) -> None:
        super().__init__(plan)
        self._extended = extended

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        return self.mended(self.plan.run(evidence, workers), evidence, workers)

    def mended(self, columns: Columns, evidence: Evidence, workers: Workers) -> Columns:
        return redo(
            columns, "underflowed", evidence, lambda rows: self._extended.run(rows, workers.scaled(0))
        )


def weighed(plan: Plan, copies: Evidence, log_wholes: Floats, workers: Workers) -> Columns:
    """Run a helper plan on copies of rows that were filled in. `log_wholes` is ln Pr(s) of the row of each.

    A copy whose probability comes out as 0 may only have underflowed. But if its row is far likelier than anything that
    underflows, the copy has no weight either way. It is then taken to be impossible, and is not done again.
    """
    if not isinstance(plan, Retried) or log_wholes.min(initial=0) < _FAR_FROM_UNDERFLOW:
        return plan.run(copies, workers)
    columns = plan.plan.run(copies, workers)
    if "underflowed" in columns:
        blank(columns, columns["underflowed"] & ~(columns["log_evidence"] > log_wholes + _WEIGHTLESS))
    return plan.mended(columns, copies, workers)


class WithVariance(Wrapper):
    """An interval for the SDP, with the variance from an exact plan. Chebyshev's bound may narrow a proven interval."""

    def __init__(self, request: Request, interval: Plan, variance: list[Choice]) -> None:
        super().__init__(interval)
        self._rule = request.spec.rule
        self._variance = variance

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        exact = run_choices(self._variance, evidence, workers.scaled(0))
        columns = self.plan.run(evidence, workers) | {"spread": exact["spread"]}
        if "underflowed" in exact:
            columns["underflowed"] = exact["underflowed"]
        elif "guarantee" in columns and columns["guarantee"].max() == GUARANTEES.index("certified"):
            bound = self._rule.report("chebyshev_bound", columns["reported"], columns["spread"])
            columns["lower"] = np.minimum(np.fmax(columns["lower"], bound), columns["upper"])
            columns["sdp"] = (columns["lower"] + columns["upper"]) / 2
        return columns


class InferredPlan(Plan):
    """A plan that starts from each row's decision on its reading alone, which the plan `inference` gives."""

    def __init__(self, request: Request, inference: Plan) -> None:
        self.request = request
        self._inference = inference

    @abstractmethod
    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        """The columns of some possible rows, but for "log_evidence". Progress adds up to their number."""

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        spec = self.request.spec
        found = self._inference.run(evidence, workers.scaled(0))
        rows = Inferred(
            evidence, Decided(spec.rule, found["action"], found["reported"]), found["log_evidence"]
        )
        collector = Collector(evidence.rows, self.request.task.blank_rows(spec, evidence.rows))
        possible = np.flatnonzero(found["action"] >= 0)
        workers.advance(evidence.rows - len(possible))
        if len(possible):
            collector.put(possible, self.answer(rows.take(possible), workers))
        return collector.columns | {"log_evidence": rows.log_evidence}


def run_choices(choices: Iterable[Choice], evidence: Evidence, workers: Workers) -> Columns:
    """Run each plan on its rows. Together they must cover all the rows."""
    collector = Collector(evidence.rows)
    for rows, plan, *_ in choices:
        if np.array_equal(rows, np.arange(evidence.rows)):
            return plan.run(evidence, workers)
        collector.put(rows, plan.run(evidence.take(rows), workers))
    return collector.columns
