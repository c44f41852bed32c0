"""The literal method: two einsum contractions give Pr(H, d, s) and Pr(H, s) whole.

It takes only the order of its products from the planner. It shares no back end or sweep with the exact method, and so
can check them.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import EXTENDED_BYTES, ExtendedFloat, normalised
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal
from tensorsdp.contraction.planning.search import QUICK, search_graph
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import HIDE_FEWER, Remedy
from tensorsdp.methods.columns import Columns, concatenate
from tensorsdp.methods.protocols import Plan, Request, Task
from tensorsdp.methods.underflow import screen
from tensorsdp.text import show_count


def einsum_expression(graph: FactorGraph, rows: bool = False) -> str:
    """The expression of Pr(H, d, s). The first operand indicates d; with ones in its place, it gives Pr(H, s).

    With `rows`, the operands that readings touch, and the result, get a first axis over rows.
    """
    row = [-1] if rows else []
    scopes = [[*([] if each.constant else row), *each.scope] for each in graph.factors]
    scopes[0].remove(graph.classes)
    present = {v for scope in scopes for v in scope}
    return spelt(scopes, [v for v in (*row, *graph.hidden) if v in present])


def spelt(scopes: Sequence[Sequence[Hashable]], result: Sequence[Hashable]) -> str:
    """An einsum expression, from the axes of its operands and of its result."""
    from opt_einsum import get_symbol

    symbols: dict[Hashable, str] = {}
    terms = ["".join(symbols.setdefault(v, get_symbol(len(symbols))) for v in scope) for scope in scopes]
    return f"{','.join(terms)}->{''.join(symbols[v] for v in result)}"


class DensePlan(Plan):
    method = "dense"

    def __init__(self, request: Request, task: Task) -> None:
        self._request = request
        self._task = task
        self.graph = request.graph()
        options = request.spec.options
        classes = request.spec.rule.class_count
        self._extended = request.effort.arithmetic is Arithmetic.EXTENDED
        cells = self.graph.cells
        entry_bytes = EXTENDED_BYTES if self._extended else 8
        what = f"the dense table of {show_count(cells)} cells{', where Pr(s) underflows,' if self._extended else ''}"
        remedies = [HIDE_FEWER]
        if options.method == "dense" and task.merges:
            remedies.append(Remedy("use {}, which needs no whole table", "method", "exact"))
        tables = classes + 3  # The others are temporaries of the division.
        options.check_limits(what, *remedies, memory=entry_bytes * tables * cells)
        key = "einsum", self.graph, self._extended
        self._expression, operations, largest = request.cache.get(key, self._find_path)
        self.operations = classes * operations + tables * cells
        self.memory = entry_bytes * max(tables * cells, 3 * largest + cells)
        self.nbytes = self.graph.nbytes
        options.check_limits(what, *remedies, operations=self.operations, memory=self.memory)

    def describe(self) -> str:
        return "Two contractions through opt_einsum give the tables Pr(H, d, s) and Pr(H, s) whole."

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        room = min(tuning.DENSE_BYTES, workers.memory / workers.threads)
        rows = max(1, min(tuning.DENSE_ROWS, room // self.memory))

        def run(some: slice, workers: Workers) -> Columns:
            masses, log_evidence = self._masses(evidence.take(some))
            workers.advance(len(log_evidence))
            return self._task.from_masses(self._request, masses) | {"log_evidence": log_evidence}

        columns = concatenate(workers.map(run, spans(evidence.rows, rows), rows * self.memory))
        return screen(columns, self._request, self.graph)

    def _masses(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Pr(class, h | s), from one contraction for each class; and ln Pr(s)."""
        first, *factors = self.graph.factors
        gathered = [factor.gather(evidence, self._extended) for factor in factors]
        operands = [
            table[0] if each.constant else table for table, each in zip(gathered, factors, strict=True)
        ]
        shape = (len(first.tables[0]), evidence.rows, self.graph.cells)
        masses: Any = ExtendedFloat(np.empty(shape), np.empty(shape)) if self._extended else np.empty(shape)
        for at, indicator in enumerate(first.tables[0]):
            # With no reading in it, the expression gives one table, which stands for all rows.
            if self._extended:
                table = self._expression(
                    ExtendedFloat.of(indicator), *operands, backend=ExtendedFloat.__module__
                )
                table = table.reshape((-1, shape[2]))
                masses.mantissa[at] = table.mantissa
                masses.exponent[at] = table.exponent
            else:
                masses[at] = self._expression(indicator, *operands, backend="numpy").reshape(-1, shape[2])
        (by_row,), log_evidence = normalised([masses.transpose((1, 0, 2))], masses.sum(axis=(0, 2)))
        return by_row.transpose(1, 0, 2), log_evidence

    def _find_path(self) -> tuple[Any, float, float]:
        """The expression, and one row's operations and largest table."""
        import opt_einsum

        graph = self.graph
        program = search_graph(graph, Goal(1), QUICK, 1).program
        # A step of the planner names its two slots. opt_einsum counts among the tables that are still left.
        live = list(range(len(graph.factors)))
        path = []
        for slot, step in enumerate([*program.steps, program.outputs], program.inputs):
            if places := sorted(live.index(each) for each in step if each in live):
                path.append(tuple(places))
                live = [each for each in live if each not in step] + [slot]
        scopes = [graph.factors[0].scope[1:], *(factor.scope for factor in graph.factors[1:])]
        shapes = [
            (tuning.DENSE_ROWS,) * (not factor.constant) + tuple(graph.sizes[v] for v in scope)
            for scope, factor in zip(scopes, graph.factors, strict=True)
        ]
        expression = opt_einsum.contract_expression(
            einsum_expression(graph, rows=True), *shapes, optimize=path, use_blas=not self._extended
        )
        return expression, program.multiply_adds + graph.cells * program.extent.k, max(program.entries)
