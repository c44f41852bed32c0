"""`expected_sdp`: the SDP to expect once a part G of H is observed and the decision is made anew.

For each outcome g, take the mass of the scenarios h that agree with g and decide as g alone does. The expected
SDP is the sum of those masses. One sweep gives them for every candidate G.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.tensors import Scope
from tensorsdp.errors import QueryError, TooLargeError, quote, show_count
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns, take
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.exact_row.plan import EXACT, ExactRowPlan, RowPlan
from tensorsdp.methods.protocols import Demand, Methods, Needs, Plan, Request, Scenarios, ScenarioTask, Task
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.fallback import ESTIMATE_INSTEAD, or_sampled, warn_of_estimates
from tensorsdp.methods.scheduler import Scheduler
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules import Decided, Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.decided_masses import bytes_needed, decided_masses, expected_of, passes
from tensorsdp.tasks.observing.estimates import SampledCandidates, SampledTrimming
from tensorsdp.tasks.observing.trimming import best_threshold, trimmed
from tensorsdp.tasks.table import warn_of_rows

Candidates = tuple[tuple[str, ...], ...]


def expected_sdp(scheduler: Scheduler, reader: EvidenceReader, candidates: Any) -> Floats:
    if not isinstance(candidates, Iterable):
        raise QueryError(
            f"candidates is {quote(candidates)}, but must list variables of H, or tuples of them"
        )
    listed = [candidates] if isinstance(candidates, str) else candidates
    task = ExpectedSdp(tuple(scheduler.spec.check_hidden("candidates", each) for each in listed))
    columns = warn_of_rows(answer(scheduler, task, reader))
    return warn_of_estimates(scheduler.spec, "expected SDP", columns)["expected_sdp"]


@dataclass(frozen=True)
class ExpectedSdp(Task):
    """Its column "expected_sdp" is shaped `(rows, candidates)`. `max_work` holds for all candidates together."""

    candidates: Candidates
    what: str = "the expected SDP of these candidates"
    ways_out: str = f"hide fewer variables, ask about fewer candidates, {ESTIMATE_INSTEAD}"

    rethreshold: bool = False
    """Whether each candidate gets the threshold that suits it best. That adds a column "threshold"."""
    name = "expected_sdp"

    def methods(self, spec: QuerySpec) -> Methods:
        if spec.options.method != "sampled":
            return EXACT_CANDIDATES
        return or_sampled(EXACT_CANDIDATES, SampledTrimming if self.rethreshold else SampledCandidates)

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {name: np.zeros((rows, len(self.candidates))) for name in self.fields}

    @property
    def fields(self) -> tuple[str, ...]:
        return ("expected_sdp", "threshold")[: 1 + self.rethreshold]


@dataclass(frozen=True)
class _OneProgram(ExpectedSdp, ScenarioTask):
    """The candidates that one program keeps open together."""

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph(v for scope in self._scopes(request.graph()) for v in scope)
        what = f"{self.what}, over {show_count(graph.cells)} cells,"
        return Needs(graph, self.goal(request.spec, graph.cells), what, self.ways_out)

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        scopes = self._scopes(graph)
        return max(1, len(passes(program, scopes))), bytes_needed(program, scopes, rule)

    def reduce(self, block: Scenarios, backend: Backend, workers: Workers) -> Columns:
        assert block.compiled is not None
        program, rule = block.compiled.program, block.rule
        scopes = self._scopes(block.graph)
        tables = decided_masses(block.cells, program, scopes, rule, backend, workers)
        if self.rethreshold:
            return dict(
                zip(self.fields, np.stack([trimmed(table, rule) for table in tables], 2), strict=True)
            )
        expected = np.array([expected_of(table, rule) for table in tables])
        return {"expected_sdp": expected.reshape(len(scopes), block.cells.rows).T}

    def _scopes(self, graph: FactorGraph) -> list[Scope]:
        return list(map(graph.open_scope, self.candidates))


class _SweepsPlan(Plan):
    """Sweeps the cells with the candidates open.

    A candidate that cannot change Q must be kept open too. Many of those are cheaper in programs of their own.
    """

    method = "exact"

    def __init__(self, request: Request) -> None:
        task = request.task
        assert isinstance(task, ExpectedSdp)
        whole, options = request.graph(), request.spec.options
        scopes, relevant = list(map(whole.open_scope, task.candidates)), set(whole.relevant)

        def cells(*more: Iterable[int]) -> int:
            return math.prod(whole.sizes[v] for v in relevant.union(*more))

        together = cells(*scopes) <= max(tuning.OPEN_TOGETHER, len(scopes) * cells())
        groups: dict[frozenset[int], list[int]] = {} if scopes else {frozenset(): []}
        for at, scope in enumerate(scopes):
            groups.setdefault(frozenset(() if together else set(scope) - relevant), []).append(at)
        planning = tuning.PLANNING_A_FACTOR * len(whole.factors) * (len(groups) - 1)
        options.check_limits(
            task.what, task.ways_out, operations=min(sum(map(cells, groups)), 10**100) + planning
        )
        parts = [tuple(task.candidates[at] for at in group) for group in groups.values()]
        self._plans = [
            ExactPlan(request._replace(task=_OneProgram(each, task.what, task.ways_out, task.rethreshold)))
            for each in parts
        ]
        self._fields = task.fields
        self._order = np.argsort([at for group in groups.values() for at in group]).astype(int)
        self.operations = sum(plan.operations for plan in self._plans)
        self.memory, self.nbytes = (
            max(plan.memory for plan in self._plans),
            sum(p.nbytes for p in self._plans),
        )
        options.check_limits(task.what, task.ways_out, operations=sum(plan.work for plan in self._plans))

    def describe(self) -> str:
        return " ".join(plan.describe() for plan in self._plans)

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        parts = [plan.run(evidence, workers.scaled(1 / len(self._plans))) for plan in self._plans]
        if len(parts) == 1:
            return parts[0]
        columns = {name: np.hstack([part[name] for part in parts])[:, self._order] for name in self._fields}
        if marks := [part["underflowed"] for part in parts if "underflowed" in part]:
            columns["underflowed"] = np.logical_or.reduce(marks)
        return columns | {"log_evidence": parts[0]["log_evidence"]}


class _OutcomesPlan(RowPlan):
    """Takes each outcome of each candidate as a reading, and averages their SDPs.

    This reaches as far as the SDP itself does, since the scenarios of each outcome may be merged and sorted.
    """

    method = "exact"
    _SDP = SameDecision(EXACT)

    def __init__(self, request: Request, row: Evidence) -> None:
        super().__init__(request)
        task = request.task
        assert isinstance(task, ExpectedSdp)
        self._task, self._row, self._graph = task, row, request.graph()
        self._scopes = list(map(self._graph.open_scope, task.candidates))
        whole = ExactRowPlan(request._replace(task=self._SDP), row)
        planning = 3 * tuning.PLANNING_A_FACTOR * len(self._graph.factors)
        outcomes = [min(math.prod(self._graph.sizes[v] for v in scope), 1e100) for scope in set(self._scopes)]
        # With n outcomes, each has an nth of the cells, which saves at least the square root of n.
        self.operations = sum(whole.operations * math.sqrt(count) + planning * count for count in outcomes)
        self.memory = whole.memory
        request.spec.options.check_limits(task.what, task.ways_out, operations=self.operations)

    def describe(self) -> str:
        return "Each outcome of each candidate gets its own exact SDP."

    def answer(self, decided: Decided, log_evidence: Floats, workers: Workers) -> Columns:
        share = workers.scaled(1 / max(1, len(set(self._scopes))))
        values = {scope: self._average(scope, share) for scope in dict.fromkeys(self._scopes)}
        table = np.array([values[scope] for scope in self._scopes], float).reshape(
            1, -1, len(self._task.fields)
        )
        return {name: table[..., at] for at, name in enumerate(self._task.fields)}

    def _average(self, scope: Scope, workers: Workers) -> tuple[float, ...]:
        (observed, soft, *_), graph = self.request.pattern, self._graph
        sizes = [graph.sizes[v] for v in scope]
        outcomes = np.indices(sizes, np.int32).reshape(len(scope), math.prod(sizes))
        names, row = [graph.names[v] for v in scope], self._row.take(np.zeros(outcomes.shape[1], int))
        # Reading a sensor would add its health to H. So its outcome is given as a likelihood, which does not.
        sensors = {sensor.name for sensor in self.request.spec.sensors}
        hard, softly = (
            [at for at, name in enumerate(names) if (name in sensors) == kind] for kind in (False, True)
        )
        kept = [at for at, name in enumerate((*observed, *soft)) if name not in names or at >= len(observed)]
        logs = (np.where(np.equal.outer(outcomes[at], range(sizes[at])), 0, -np.inf) for at in softly)
        evidence = Evidence(
            np.vstack([outcomes[hard], row.codes[kept], 0 * outcomes[softly]]), (*row.logs, *logs)
        )
        pattern = EvidencePattern.general(
            (*(names[at] for at in hard), *(name for name in observed if name not in names)),
            (*soft, *(names[at] for at in softly)),
        )
        columns = self.request.scheduler.run(
            self._SDP, pattern.fitted(evidence), evidence, workers.scaled(1 / evidence.rows)
        )
        columns = take(columns, columns["action"] >= 0)
        masses = np.exp(columns["log_evidence"] - columns["log_evidence"].max())
        if not self._task.rethreshold:
            return (float(np.average(columns["sdp"], weights=masses)),)
        yes = masses * np.where(columns["action"] == 0, columns["sdp"], 1 - columns["sdp"])
        return best_threshold(self.request.spec.rule, columns["probability"], yes, masses - yes)


def _cheaper_for_one_row(request: Request, row: Evidence) -> Plan:
    plans: list[Plan] = []
    refusals = []
    harder = request._replace(demand=Demand(reach=tuning.NEAR_REACH))
    for make in (lambda: _SweepsPlan(harder), lambda: _OutcomesPlan(request, row)):
        try:
            plans.append(make())
        except TooLargeError as refusal:
            refusals.append(refusal)
    if not plans:
        raise refusals[0]
    return min(plans, key=lambda plan: plan.operations)


EXACT_CANDIDATES = Methods(_SweepsPlan, (_cheaper_for_one_row,))
