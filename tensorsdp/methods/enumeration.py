"""The naive baseline: one run of variable elimination for each h.

It shares no planner, back end or sweep with the exact method, and so can check them.
"""

import itertools

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.elimination import eliminate, elimination_order
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import EXTENDED_BYTES, ExtendedFloat
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import HIDE_FEWER, Remedy
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.protocols import Plan, Request
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.underflow import screen
from tensorsdp.text import show_count


class EnumerationPlan(Plan):
    method = "enumerate"

    def __init__(self, request: Request) -> None:
        self._request = request
        self._graph = request.graph()
        hidden = set(self._graph.hidden)
        factors = self._graph.factors
        self._scopes = [tuple(v for v in factor.scope if v not in hidden) for factor in factors]
        self._order = elimination_order(self._scopes, self._graph.sizes, [self._graph.classes])
        cells = min(self._graph.cells, 10**100)
        self.operations = cells * (min(self._order.work, 1e100) + tuning.NUMPY_STEP * len(factors))
        self.memory = EXTENDED_BYTES * (2 * self._order.largest + request.spec.rule.class_count * cells)
        request.spec.options.check_limits(
            f"enumerating {show_count(self._graph.cells)} cells",
            HIDE_FEWER,
            Remedy("use {}", "method", "exact"),
            operations=self.operations,
            memory=self.memory,
        )

    def describe(self) -> str:
        return "One run of variable elimination for each h."

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        task = self._request.task
        assert isinstance(task, SameDecision)
        joint = self._enumerate(evidence, workers)
        columns = task.from_masses(self._request, (joint / joint.sum()).scaled()[:, None])
        return screen(columns | {"log_evidence": joint.sum().log().reshape(1)}, self._request, self._graph)

    def _enumerate(self, row: Evidence, workers: Workers) -> ExtendedFloat:
        """Pr(class, h, s), shaped `(classes, cells)`."""
        graph = self._graph
        extended = self._request.effort.arithmetic is Arithmetic.EXTENDED
        tables = [factor.gather(row, extended) for factor in graph.factors]
        joint = ExtendedFloat(*np.empty((2, graph.sizes[graph.classes], graph.cells)))
        for at, h in enumerate(itertools.product(*(range(graph.sizes[v]) for v in graph.hidden))):
            state = dict(zip(graph.hidden, h, strict=True))
            given = [
                (scope, table[(0, *(state.get(v, slice(None)) for v in factor.scope), ...)])
                for scope, table, factor in zip(self._scopes, tables, graph.factors, strict=True)
            ]
            masses = eliminate(given, self._order.variables, (graph.classes,))
            masses = masses if extended else ExtendedFloat.of(masses)
            joint.mantissa[:, at] = masses.mantissa
            joint.exponent[:, at] = masses.exponent
            workers.advance(1 / graph.cells)
        return joint
