"""The SDP to expect once a part G of H is observed and the decision is made anew.

For each outcome g, take the mass of the scenarios h that agree with g and decide as g alone does. The expected
SDP is the sum of those masses. One sweep gives them for every candidate G.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.tensors import Scope
from tensorsdp.errors import HIDE_FEWER, Remedies, Remedy
from tensorsdp.methods.candidates.decided_masses import bytes_needed, decided_masses, expected_of, passes
from tensorsdp.methods.candidates.trimming import trimmed
from tensorsdp.methods.columns import Columns, with_interval
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.protocols import (
    Method,
    Needs,
    Outcomes,
    Plan,
    Request,
    Scenarios,
    ScenarioTask,
    Task,
    estimate_instead,
)
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import show_count


@dataclass(frozen=True)
class ExpectedSdp(Task):
    """Its column "sdp" is shaped `(rows, candidates)`. `max_work` holds for all candidates together."""

    candidates: tuple[tuple[str, ...], ...]
    method: Method = "exact"
    rethreshold: bool = False
    """Whether each candidate gets the threshold that suits it best. That adds a column "threshold"."""
    what: str = "the expected SDP of these candidates"
    remedies: Remedies = (HIDE_FEWER, Remedy("ask about fewer candidates"))

    name = "expected_sdp"

    def joint_with(self, spec: QuerySpec, pattern: EvidencePattern) -> Sequence[tuple[str, ...]]:
        return self.candidates

    def from_outcomes(self, request: Request, outcomes: Outcomes, evidence: Evidence) -> Columns:
        sdp = (
            np.array([joint.max(axis=1).sum(axis=1) for joint in outcomes.joints])
            .reshape(-1, evidence.rows)
            .T
        )
        if not outcomes.draws:
            return {"sdp": sdp}
        # McDiarmid's inequality. The best action for each x is chosen on the same draws, so luck can only add.
        error = 1 - request.spec.options.confidence
        chance = math.sqrt(math.log(2 / error) / (2 * outcomes.draws))
        luck = np.sqrt([np.prod(joint.shape[1:]) / outcomes.draws for joint in outcomes.joints]) / 2
        columns = {"sdp": sdp, "draws": np.full(evidence.rows, outcomes.draws)}
        return with_interval(
            columns, np.maximum(sdp - chance - luck, 0), np.minimum(sdp + chance, 1), "sampled"
        )

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {name: np.zeros((rows, len(self.candidates))) for name in self.fields}

    @property
    def fields(self) -> tuple[str, ...]:
        return ("sdp", "threshold") if self.rethreshold else ("sdp",)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.candidates)))

    def check_work(self, spec: QuerySpec, operations: float) -> None:
        spec.options.check_limits(self.what, *self.remedies, *estimate_instead(spec), operations=operations)


@dataclass(frozen=True)
class _OneProgram(ExpectedSdp, ScenarioTask):
    """The candidates that one program keeps open together."""

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph(v for scope in self._scopes(request.graph()) for v in scope)
        what = f"{self.what}, over {show_count(graph.cells)} cells,"
        return Needs(
            graph,
            self.goal(request.spec, graph.cells),
            what,
            (*self.remedies, *estimate_instead(request.spec)),
        )

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        scopes = self._scopes(graph)
        return max(1, len(passes(program, scopes))), bytes_needed(program, scopes, rule)

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        assert scenarios.compiled is not None
        program = scenarios.compiled.program
        rule = scenarios.rule
        scopes = self._scopes(scenarios.graph)
        tables = decided_masses(scenarios.cells, program, scopes, rule, backend, workers)
        if self.rethreshold:
            return dict(
                zip(self.fields, np.stack([trimmed(table, rule) for table in tables], 2), strict=True)
            )
        expected = np.array([expected_of(table, rule) for table in tables])
        return {"sdp": expected.reshape(len(scopes), scenarios.cells.rows).T}

    def _scopes(self, graph: FactorGraph) -> list[Scope]:
        return list(map(graph.open_scope, self.candidates))


class SweepsPlan(Plan):
    """Sweeps the cells with the candidates open.

    A candidate that cannot change Q must be kept open too. Many of those are cheaper in programs of their own.
    """

    method = "exact"

    def __init__(self, request: Request, task: ExpectedSdp) -> None:
        whole = request.graph()
        scopes = list(map(whole.open_scope, task.candidates))
        relevant = set(whole.relevant)

        def cells(*more: Iterable[int]) -> int:
            return math.prod(whole.sizes[v] for v in relevant.union(*more))

        together = cells(*scopes) <= max(tuning.OPEN_TOGETHER, len(scopes) * cells())
        groups: dict[frozenset[int], list[int]] = {} if scopes else {frozenset(): []}
        for at, scope in enumerate(scopes):
            groups.setdefault(frozenset(() if together else set(scope) - relevant), []).append(at)
        planning = tuning.PLANNING_A_FACTOR * len(whole.factors) * (len(groups) - 1)
        task.check_work(request.spec, min(sum(map(cells, groups)), 10**100) + planning)
        self._plans = []
        for group in groups.values():
            candidates = tuple(task.candidates[at] for at in group)
            part = _OneProgram(candidates, "exact", task.rethreshold, task.what, task.remedies)
            self._plans.append(ExactPlan(request._replace(task=part), part))
        self._fields = task.fields
        self._order = np.argsort([at for group in groups.values() for at in group]).astype(int)
        self.operations = sum(plan.operations for plan in self._plans)
        self.memory = max(plan.memory for plan in self._plans)
        self.nbytes = sum(plan.nbytes for plan in self._plans)
        task.check_work(request.spec, sum(plan.work for plan in self._plans))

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
