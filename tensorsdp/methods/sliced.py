"""The exact SDP of rows that differ only in what they have read of H.

To read a hidden variable is to keep one slice of the table over H. So the table is written out once, with none of H
read, and each row takes its own part of it.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints, spans
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import HIDE_FEWER
from tensorsdp.methods.columns import Collector, Columns
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.protocols import Inferred, Needs, Plan, Request, Scenarios, ScenarioTask
from tensorsdp.methods.underflow import least_unchecked_log
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import show_count

CELL_BYTES = 48
"""For each class of each cell: the table, and what is made of a row that reads nothing."""


@dataclass(frozen=True)
class WholeTable(ScenarioTask):
    """Its column "masses" is Pr(class, h | s), as `(rows, classes, cells)` in the order of the program's cut."""

    sliced: tuple[str, ...]
    """The variables of H that rows may read. They stay open even if they cannot move Q, since they move Pr(h)."""

    name = "the table over H"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"masses": np.zeros((rows, spec.rule.class_count, 1))}

    def needs(self, request: Request) -> Needs:
        whole = request.graph()
        also = [v for v in whole.hidden if whole.names[v] in self.sliced]
        key = "whole table", request.pattern, self.sliced
        graph = request.cache.get(key, lambda: request.relevant_graph(also).ratios_only())
        return Needs(graph, self.goal(request.spec, graph.cells), self.name, (HIDE_FEWER,))

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        return 1, CELL_BYTES * rule.class_count * graph.cells

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        cells = scenarios.cells
        rows, classes, g, _, i = cells.left.shape
        masses = np.empty((rows, classes, g, i, cells.right.shape[3]))
        for tile in cells.tiles():
            masses[tile.rows, :, tile.g, tile.i, tile.j] = tile.masses.swapaxes(0, 1)
            workers.advance()
        return {"masses": masses.reshape(rows, classes, -1)}


def without_h(evidence: Evidence, sliced: tuple[str, ...]) -> Evidence:
    return evidence.without(evidence.columns_of(sliced)[:, None])


class SlicedPlan(InferredPlan):
    """`table` is the plan for a `WholeTable` with these variables `sliced`."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, table: ExactPlan, sliced: tuple[str, ...]) -> None:
        super().__init__(request, inference)
        self._table = table
        self._sliced = sliced
        self.operations = table.operations
        self.memory = table.memory
        # The table is taken as a matrix, with about as many cells down as across.
        g, i, j, _ = table.compiled.program.cut
        axes = (*g, *i, *j)
        logs = np.cumsum([math.log(table.graph.sizes[v]) for v in axes])
        middle = int(np.searchsorted(logs, math.log(table.graph.cells) / 2))
        self._sides = axes[:middle], axes[middle:]

    def describe(self) -> str:
        return f"The table of {show_count(self._table.graph.cells)} cells is made once, and each row takes its slice."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        count = rows.evidence.rows
        collector = Collector(count, self.request.task.zeros(self.request.spec, count))
        is_deep = rows.log_evidence <= least_unchecked_log(self.request)
        workers.advance(int(is_deep.sum()))
        shared, places = without_h(rows.evidence, self._sliced).distinct()
        for group in grouped(np.flatnonzero(~is_deep), places[~is_deep]):
            masses = self._table.run(shared.take(places[group[:1]]), workers.scaled(0))["masses"][0]
            collector.put(group, self._slices(masses, rows.evidence.take(group), workers))
        return collector.columns | ({"underflowed": is_deep} if is_deep.any() else {})

    def _slices(self, masses: Floats, evidence: Evidence, workers: Workers) -> Columns:
        collector = Collector(evidence.rows)

        def answer(some: slice, workers: Workers) -> None:
            down, across = (self._agreeing(side, evidence.take(some)) for side in self._sides)
            matrix = masses.reshape(len(masses), down.shape[1], across.shape[1])
            for row, lines, columns in zip(range(some.start, some.stop), down, across, strict=True):
                part = matrix.compress(lines, axis=1).compress(columns, axis=2).reshape(len(masses), 1, -1)
                collector.put(slice(row, row + 1), self.request.task.from_masses(self.request, part))
                workers.advance(1)

        workers.map(answer, spans(evidence.rows, tuning.SLICED_ROWS), CELL_BYTES * masses.size)
        return collector.columns

    def _agreeing(self, variables: tuple[int, ...], evidence: Evidence) -> Bools:
        """(rows, joint states of these variables): those that agree with what each row has read."""
        graph = self._table.graph
        agrees = np.ones((evidence.rows, 1), bool)
        for v in variables:
            read: Ints = np.full(evidence.rows, -1)
            if graph.names[v] in self._sliced:
                read = evidence.read(graph.names[v]).astype(np.intp)
            own = (read[:, None] < 0) | (read[:, None] == np.arange(graph.sizes[v]))
            agrees = (agrees[:, :, None] & own[:, None, :]).reshape(evidence.rows, -1)
        return agrees
