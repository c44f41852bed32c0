"""The exact distribution of a sum of whole points.

Give each input the likelihood exp(iω · points). Ordinary inference then gives the characteristic function of the total
at ω, and a discrete Fourier transform gives its distribution. The frequency ω is one more variable, which is kept open,
so the program is planned as any other is, and its backward pass serves all candidates. NumPy runs it, in
complex numbers.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction import backward
from tensorsdp.contraction.arrays import Bools, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import SAFE
from tensorsdp.contraction.graph import Factor, FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.marginals import holding
from tensorsdp.methods.outputs import Outputs, OutputsTask
from tensorsdp.methods.protocols import Inferred, Outcomes, Plan, Request
from tensorsdp.model.rules.own import OwnRule
from tensorsdp.model.spec import QuerySpec

_NOISE = 1e-14  # The transform's error is absolute, so a probability below this is taken for 0.


@dataclass(frozen=True)
class Totals(OutputsTask):
    """For a request with no decision. It has a column for each scope, by its position: Pr(outcome, scope | s)."""

    rule: OwnRule
    scopes: tuple[tuple[str, ...], ...]

    name = "the distribution of the total"
    chunk_size = 1

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {}

    def graph(self, request: Request) -> FactorGraph:
        graph, (points, actions) = holding(request.graph(self.rule.inputs), self.scopes), self._points
        length, frequency = _length(actions), len(graph.names)
        turns, phases = np.arange(length // 2 + 1), []
        for name, own in zip(self.rule.inputs, points, strict=True):
            if len(own) > 1:
                table = np.exp(2j * np.pi / length * (np.outer(own, turns) % length))
                phases.append(Factor((graph.names.index(name), frequency), table[None]))
        factors = (
            Factor((frequency + 1,), np.ones((1, 1))),
            *graph.factors[1:],
            *phases,
            Factor((frequency,), np.ones((1, len(turns)))),
        )
        return FactorGraph((*graph.names, "ω"), (*graph.sizes[:-1], len(turns), 1), factors, (frequency,))

    def outputs(self, request: Request, graph: FactorGraph, forward: Halves) -> Outputs:
        wanted = [
            tuple(v for v in map(graph.names.index, scope) if graph.sizes[v] > 1) for scope in self.scopes
        ]
        program, actions = backward.marginals(forward, graph.hidden[0], wanted), self._points[1]
        # The inverse transform and the sum over each band, in one matrix. A frequency also stands for its negative.
        bands = np.fft.rfft(np.equal.outer(range(len(self.rule.actions)), actions), _length(actions))
        bands[:, 1:] *= 2

        def finish(tables: list[Any], evidence: Evidence) -> Columns:
            columns = {"log_evidence": np.zeros(evidence.rows)}
            for at, table in enumerate(tables):
                joint = (bands @ table.reshape(len(table), bands.shape[1], -1)).real
                joint = joint / np.maximum(joint.sum(axis=(1, 2), keepdims=True), 1e-300)
                columns[str(at)] = np.where(joint < _NOISE, 0, joint)
            return columns

        return Outputs(
            program, finish, 8 * program.peak + 16 * sum(program.entries[at] for at in program.outputs)
        )

    @property
    def _points(self) -> tuple[list[Ints], Ints]:
        assert self.rule.whole_points is not None
        return self.rule.whole_points


def _length(actions: Ints) -> int:
    """Of the transform. It is odd, so that no frequency but 0 is its own negative."""
    return max(3, len(actions) | 1)


class TotalsPlan(InferredPlan):
    """`totals` is the plan for `Totals`, whose first scope is empty."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, totals: Plan) -> None:
        super().__init__(request, inference)
        self._totals, self.operations, self.memory = totals, totals.operations, totals.memory

    def describe(self) -> str:
        return "A Fourier transform gives the distribution of the total."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        request, found = self.request, self._totals.run(rows.evidence, workers)
        shares, *joints = (found[str(at)] for at in range(len(found) - 1))
        shares = shares[:, :, 0] * self._within_reach(rows.evidence)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        action = request.spec.rule.choose(shares.T).astype(np.int32)
        columns = request.task.from_outcomes(request, Outcomes(action, shares, joints), rows.evidence)
        # There are no complex numbers with an exponent of their own, so such rows go to the other plans.
        return columns | {"underflowed": rows.log_evidence < math.log(SAFE)}

    def _within_reach(self, evidence: Evidence) -> Bools:
        """`(rows, actions)`: whether an action lies between the row's lowest and highest totals."""
        rule, read = (
            self.request.spec.rule,
            dict(zip(self.request.pattern.observed, evidence.codes, strict=False)),
        )
        assert isinstance(rule, OwnRule) and rule.whole_points is not None
        (points, actions), (lowest, highest) = rule.whole_points, np.zeros((2, evidence.rows), np.int64)
        for name, own in zip(rule.inputs, points, strict=True):
            lowest += np.append(own, 0)[read.get(name, -1)]
            highest += np.append(own, own.max())[read.get(name, -1)]
        below = np.vstack(
            [np.zeros(len(rule.actions)), np.equal.outer(actions, range(len(rule.actions))).cumsum(axis=0)]
        )
        return below[highest + 1] > below[lowest]
