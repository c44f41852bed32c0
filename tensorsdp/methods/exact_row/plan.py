"""The exact plan for one expensive row."""

from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.choice import choose_backend
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.exact import describe_cut
from tensorsdp.methods.exact_row.slices import Slices
from tensorsdp.methods.protocols import Inferred, Plan, Request, Scenarios, ScenarioTask
from tensorsdp.methods.underflow import trusted_log
from tensorsdp.model.rules.base import Decided
from tensorsdp.text import show_count


class ExactRowPlan(InferredPlan):
    """For a task that does not need to know which h each cell is."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, row: Evidence) -> None:
        super().__init__(request, inference)
        assert isinstance(request.task, ScenarioTask)
        self._task = request.task
        needs = request.task.needs(request)
        self._graph = needs.graph
        self._slices = Slices(request, self._task, needs, row)
        self.operations = self._slices.operations
        self.memory = self._slices.memory

    def describe(self) -> str:
        slices = self._slices
        graph = self._graph
        parts = [
            describe_cut(slices.program, graph.names, "whole" if slices.sweep == "fused" else slices.sweep)
        ]
        if slices.merged_cells < graph.cells:
            parts.insert(0, f"Merging leaves {show_count(slices.merged_cells)} cells.")
        if slices.count > 1:
            parts.append(f"To fit memory_limit, it works in {show_count(slices.count)} slices.")
        return " ".join(parts)

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        slices = self._slices
        spec = self.request.spec
        _, decided, log_evidence = rows
        if not slices.extended and -abs(slices.scaled_log(log_evidence)) <= trusted_log(self.request):
            workers.advance(1)
            return {"underflowed": np.ones(1, bool)}
        cells = min(slices.goal.classes * slices.merged_cells, 1e100)
        backend = choose_backend(
            spec.options, tuning.NUMPY_CELL * cells, compiles=self.request.effort.compiled
        )
        with backend.active():
            return self._task.finish(self._sums(decided, log_evidence, backend, workers))

    def _sums(
        self, decided: Decided, log_evidence: Floats, backend: Backend, workers: Workers
    ) -> Iterator[Columns]:
        slices = self._slices
        for cells in slices.cells(log_evidence, backend.place, workers):
            _, _, g, k, i = cells.left.shape
            # The halves may have come out smaller than planned, so the sweep is chosen again.
            _, sweep = slices.goal.sweep_cost(g, i, cells.right.shape[3], k)
            scenarios = Scenarios(cells, self._graph, None, sweep, slices.goal, self.request, decided)
            sums = self._task.reduce(scenarios, backend, workers.scaled(1 / slices.count))
            del cells, scenarios  # Before the next slice is made.
            yield sums
