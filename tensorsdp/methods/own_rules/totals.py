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
from numpy.typing import NDArray

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction import backward
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import SAFE
from tensorsdp.contraction.graph import Factor, FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.marginals import holding
from tensorsdp.methods.outputs import Outputs, OutputsTask
from tensorsdp.methods.own_rules.outcomes import own_rule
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
        graph = holding(request.graph(self.rule.inputs), self.scopes)
        points, actions = self._points
        length = _length(actions)
        frequency = len(graph.names)
        turns = np.arange(length // 2 + 1)
        phases = []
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
        program = backward.marginals(forward, graph.hidden[0], wanted)
        usual = self._bands(0)

        def finish(tables: list[Any], evidence: Evidence) -> Columns:
            columns = {"log_evidence": np.zeros(evidence.rows)}
            extra = _extra_points(self.rule, evidence)
            for at, table in enumerate(tables):
                table = table.reshape(len(table), usual.shape[1], -1)
                joint = (usual @ table).real
                for points in set(extra[extra != 0].tolist()):
                    joint[extra == points] = (self._bands(points) @ table[extra == points]).real
                joint = joint / np.maximum(joint.sum(axis=(1, 2), keepdims=True), 1e-300)
                columns[str(at)] = np.where(joint < _NOISE, 0, joint)
            return columns

        return Outputs(
            program, finish, 8 * program.peak + 16 * sum(program.entries[at] for at in program.outputs)
        )

    def _bands(self, extra: float) -> NDArray[np.complex128]:
        """The inverse transform and the sum over each band, in one matrix. A frequency also stands for its negative."""
        actions = self.rule.actions_of_totals(extra)
        bands = np.fft.rfft(np.equal.outer(range(len(self.rule.actions)), actions), _length(actions))
        bands[:, 1:] *= 2
        return bands

    @property
    def _points(self) -> tuple[list[Ints], Ints]:
        assert self.rule.whole_points is not None
        return self.rule.whole_points


def _extra_points(rule: OwnRule, evidence: Evidence) -> Floats:
    if evidence.verbatim is None:
        return np.zeros(evidence.rows)
    return rule.extra_points(evidence.read_all(rule.inputs), evidence.verbatim)


def _length(actions: Ints) -> int:
    """Of the transform. It is odd, so that no frequency but 0 is its own negative."""
    return max(3, len(actions) | 1)


class TotalsPlan(InferredPlan):
    """`totals` is the plan for `Totals`, whose first scope is empty."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, totals: Plan) -> None:
        super().__init__(request, inference)
        self._totals = totals
        self.operations = totals.operations
        self.memory = totals.memory

    def describe(self) -> str:
        return "A Fourier transform gives the distribution of the total."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        request = self.request
        found = self._totals.run(rows.evidence, workers)
        shares, *joints = (found[str(at)] for at in range(len(found) - 1))
        shares = shares[:, :, 0] * self._within_reach(rows.evidence)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        action = request.spec.rule.choose(shares.T).astype(np.int32)
        columns = request.task.from_outcomes(request, Outcomes(action, shares, joints), rows.evidence)
        # There are no complex numbers with an exponent of their own, so such rows go to the other plans.
        return columns | {"underflowed": rows.log_evidence < math.log(SAFE)}

    def _within_reach(self, evidence: Evidence) -> Bools:
        """`(rows, actions)`: whether an action lies between the row's lowest and highest totals."""
        rule = own_rule(self.request)
        assert rule.whole_points is not None
        lowest, highest = np.zeros((2, evidence.rows), np.int64)
        for codes, points in zip(evidence.read_all(rule.inputs), rule.whole_points[0], strict=True):
            lowest += np.where(codes >= 0, points[codes], 0)
            highest += np.where(codes >= 0, points[codes], points.max())
        extra = _extra_points(rule, evidence)
        within = np.zeros((evidence.rows, len(rule.actions)), bool)
        for each in {0.0, *extra[extra != 0].tolist()}:
            in_band = np.equal.outer(rule.actions_of_totals(each), range(len(rule.actions)))
            below = np.vstack([np.zeros(len(rule.actions)), in_band.cumsum(axis=0)])
            rows = extra == each
            within[rows] = below[highest[rows] + 1] > below[lowest[rows]]
        return within
