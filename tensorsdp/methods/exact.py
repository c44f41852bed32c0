"""The exact method for batches: one program makes the cells of all rows, and the task reduces them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import Backend, Fused
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import spans
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.planning.cost import Sweep
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.methods.columns import Columns, concatenate
from tensorsdp.methods.programs import BackendChoice, plan_program
from tensorsdp.methods.protocols import Plan, Request, Scenarios, ScenarioTask
from tensorsdp.methods.underflow import least_unchecked_log, screen, trusted_log
from tensorsdp.text import listing, show_count

Outcome = TypeVar("Outcome")

_SWEEPS: dict[Sweep, str] = {
    "fused": "They are few, so each row's cells are reduced in the kernel that makes its halves",
    "whole": "They are written out, a tile at a time",
    "tiled": "The tiled sweep visits them without writing them out",
    "sorted": "At rank 2 and with no variance, the sorted sweep need not visit them",
}


def describe_cut(program: Halves, names: tuple[str, ...], kind: Sweep) -> str:
    g, i, j, k, _ = program.extent
    cut = program.cut
    shape = " × ".join(map(show_count, (g, i, j) if g > 1 else (i, j)))
    through = listing(names[v] for v in cut.g + cut.k)
    return f"The cut through {through} has rank {show_count(k)}, and leaves {shape} cells. {_SWEEPS[kind]}."


class ExactPlan(Plan):
    method = "exact"

    def __init__(self, request: Request, task: ScenarioTask) -> None:
        self._request = request
        self._task = task
        options = request.spec.options
        effort = request.effort
        self.graph, self.goal, what, remedies, self.skips_variance = task.needs(request)
        # However well the network is cut, a half has the square root of the cells, and only the sorted sweep
        # takes less than an operation for each. Refusing now saves a search.
        cells = self.graph.cells
        least = tuning.HALF_ENTRY * math.isqrt(self.graph.cells)
        if cells > max(options.memory_limit, 2**40) ** 2:
            options.check_limits(what, *remedies, memory=least)
        if least > effort.ceiling:
            replace(options, max_work=effort.ceiling).check_limits(what, *remedies, operations=least)
        if not self.goal.sortable:
            options.check_limits(what, *remedies, operations=cells)
        planned = plan_program(request, self.graph, self.goal)
        self.compiled = planned.compiled
        self._sweep = planned.sweep
        self.nbytes = planned.nbytes
        program = self.compiled.program
        sweeps, self._extra_bytes = task.extra_cost(self.graph, program, request.spec.rule)
        self.operations = sweeps * planned.operations
        self.work = sweeps * self.compiled.work
        self.memory = planned.memory(effort.arithmetic) + self._extra_bytes
        options.check_limits(what, *remedies, operations=self.work, memory=self.memory)
        self._unchecked = least_unchecked_log(request)
        self.backend = BackendChoice(request, program, self.goal.classes * cells)
        self.fuses = task.fuses and planned.sweep == "fused" and effort.arithmetic is Arithmetic.PLAIN

    def describe(self) -> str:
        program = self.compiled.program
        cut = describe_cut(program, self.graph.names, self._sweep)
        return f"One program of {len(program.steps)} steps serves all rows. {cut}"

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        backend = self.backend()
        rule = self._request.spec.rule
        rows = evidence.rows
        fused = self.fuses and backend.fused(self.compiled, rule, self.goal.spread, rows, workers.memory)
        if fused and rows == 1:  # A monitor's calls are this short, so they skip what they can.
            columns = self._task.from_kernel(*fused.run(evidence))
            workers.advance(1)
            if columns["log_evidence"][0] > self._unchecked:
                return columns
        elif not fused:
            columns = concatenate(self._map(self._reduce, backend, evidence, workers))
        elif rows < fused.rows * (1 if workers.threads == 1 else tuning.THREAD_SHARE):
            columns = self._run_fused(fused, evidence, workers)
        else:
            chunks = spans(rows, min(fused.rows, -(-rows // workers.threads)))
            columns = concatenate(
                workers.map(
                    lambda some, w: self._run_fused(fused, evidence.take(some), w), chunks, fused.memory
                )
            )
        return screen(columns, self._request, self.graph)

    def operations_as_run(self) -> float:
        return self.operations * self.compiled.share_left

    def probe(self, evidence: Evidence) -> float:
        program = self.compiled.program
        if program.peak > tuning.UNCACHED_PEAK:
            return self._after_merging(evidence) + tuning.TABULATING * program.shortened.multiply_adds
        return self._after_merging(evidence)

    def _after_merging(self, evidence: Evidence) -> float:
        """The tiled sweep meets only the vectors that are left after merging, which may be far fewer."""
        rows = tuning.PROBED_ROWS
        tiled = self._task.fuses and self._sweep == "tiled"
        if not (tiled and evidence.rows >= 4 * rows and self.operations > tuning.WORTH_A_PROBE):
            return self.operations
        backend = self.backend()
        program = self.compiled.program
        workers = Workers(1, self._request.spec.options.working_memory)
        some = evidence.take(np.arange(rows) * (evidence.rows // rows))
        left = self._map(lambda cells, backend, _: backend.cells_after_merging(cells), backend, some, workers)
        building = program.shortened.multiply_adds + tuning.MERGED_ENTRY * program.extent.entries
        return min(self.operations, sum(left) / (rows * program.extent.cells) * self.operations + building)

    def _run_fused(self, fused: Fused, evidence: Evidence, workers: Workers) -> Columns:
        columns = self._task.from_kernel(*fused.run(evidence))
        workers.advance(evidence.rows)
        return columns

    def _reduce(self, cells: Cells, backend: Backend, workers: Workers) -> Columns:
        scenarios = Scenarios(cells, self.graph, self.compiled, self._sweep, self.goal, self._request)
        columns = self._task.finish([self._task.reduce(scenarios, backend, workers)])
        return columns | {"log_evidence": cells.log_evidence}

    def _map(
        self,
        reduce: Callable[[Cells, Backend, Workers], Outcome],
        backend: Backend,
        evidence: Evidence,
        workers: Workers,
    ) -> list[Outcome]:
        """Apply `reduce` to the cells of each chunk of rows."""
        arithmetic = self._request.effort.arithmetic
        runner = backend.runner(self.compiled, arithmetic, evidence.rows, workers.memory)
        row_bytes = runner.row_bytes + self._extra_bytes
        rows = runner.chunk_rows(self._extra_bytes, workers)

        def run(start: int, workers: Workers) -> Outcome:
            with backend.active():
                cells = runner.cells(evidence.take(slice(start, start + rows)))
                # Rows that may have underflowed are redone later. Zeros make their sweep cheap.
                if arithmetic is Arithmetic.PLAIN:
                    for row in np.flatnonzero(~(cells.log_evidence > trusted_log(self._request))).tolist():
                        cells.left[row] = 0
                return reduce(cells, backend, workers.scaled(cells.rows))

        memory = self.memory + runner.memory + rows * row_bytes
        return workers.map(run, range(0, evidence.rows, rows), memory)
