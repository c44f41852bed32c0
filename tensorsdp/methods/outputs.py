"""The plan for tasks that read their answer off the outputs of one program, and never visit the scenarios."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numpy.backend import entry_bytes
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal
from tensorsdp.contraction.program import Halves, Program
from tensorsdp.errors import Remedies
from tensorsdp.methods.columns import Collector, Columns
from tensorsdp.methods.programs import BackendChoice, plan_program, program_cost
from tensorsdp.methods.protocols import Plan, Request, Task
from tensorsdp.methods.same_decision import READ_MORE
from tensorsdp.methods.underflow import screen
from tensorsdp.model.spec import QuerySpec


class Outputs(NamedTuple):
    program: Program
    finish: Callable[[list[Any], Evidence], Columns]
    """From the program's outputs, each `(rows, *scope)` in plain or extended arithmetic, to the task's columns."""
    row_bytes: float
    """What that takes for each row."""


class OutputsTask(Task):
    """A task that adds steps to an ordinary inference, such as those of the backward pass."""

    fusable = True
    """As in `Goal`."""
    chunk_size: float = 4
    """Its chunks of rows, against the usual ones. Each output costs some NumPy calls, so they are larger."""

    @abstractmethod
    def graph(self, request: Request) -> FactorGraph: ...

    @abstractmethod
    def outputs(self, request: Request, graph: FactorGraph, forward: Halves) -> Outputs:
        """Extend the program that was planned for the graph."""

    def remedies(self, spec: QuerySpec) -> Remedies:
        return (READ_MORE,)


class _Extended(NamedTuple):
    outputs: Outputs
    compiled: CompiledProgram[Program]

    @property
    def nbytes(self) -> int:
        return self.compiled.nbytes


class OutputsPlan(Plan):
    method = "exact"

    def __init__(self, request: Request, task: OutputsTask) -> None:
        self._request = request
        self._task = task
        self._graph = request.cache.get(("graph of", task, request.pattern), lambda: task.graph(request))
        forward = plan_program(request, self._graph, Goal(self._graph.sizes[-1], task.fusable, spread=False))

        def extend() -> _Extended:
            outputs = task.outputs(request, self._graph, forward.compiled.program)
            cost = program_cost(outputs.program.shortened)
            return _Extended(
                outputs, CompiledProgram(outputs.program, self._graph.factors, cost, forward.rows)
            )

        # Calls of many different efforts come to the same program, and so can share its kernel.
        extended = request.cache.get(("outputs", task, request.pattern, forward.compiled), extend)
        (program, self._finish, self._row_bytes), self._compiled = extended
        self.operations = self._compiled.cost if forward.rows > 1 else self._compiled.work
        self.memory = entry_bytes(request.effort.arithmetic) * program.peak + self._row_bytes
        self.nbytes = self._compiled.nbytes
        request.spec.options.check_limits(
            task.name, *task.remedies(request.spec), operations=self._compiled.work, memory=self.memory
        )
        self._backend = BackendChoice(request, program)

    def describe(self) -> str:
        return f"One program of {len(self._compiled.program.steps)} steps serves all rows."

    def operations_as_run(self) -> float:
        return self.operations * self._compiled.share_left

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        backend = self._backend()
        collector = Collector(evidence.rows)
        runner = backend.runner(
            self._compiled, self._request.effort.arithmetic, evidence.rows, workers.memory
        )
        rows = runner.chunk_rows(self._row_bytes, workers, self._task.chunk_size)

        def run(some: slice, workers: Workers) -> None:
            chunk = evidence.take(some)
            with backend.active():
                tables = runner.tables(chunk)
            if chunk.rows == evidence.rows:
                collector.columns = self._finish(tables, chunk)
            else:
                collector.put(some, self._finish(tables, chunk))
            workers.advance(chunk.rows)

        workers.map(
            run, spans(evidence.rows, rows), runner.memory + rows * (runner.row_bytes + self._row_bytes)
        )
        return screen(collector.columns, self._request, self._graph)
