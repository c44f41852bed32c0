"""Finding the program for a graph, with as much effort as its rows repay, and the back end to run it."""

import math
from typing import NamedTuple

from tensorsdp import tuning
from tensorsdp.backends.choice import choose_backend
from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numpy.backend import Backend, entry_bytes
from tensorsdp.contraction import steps
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning import search
from tensorsdp.contraction.planning.cost import Goal, Sweep
from tensorsdp.contraction.program import Halves, Program
from tensorsdp.methods.protocols import Request

_TILE_BYTES = 40  # For each entry of a tile that NumPy sweeps.


class Planned(NamedTuple):
    compiled: CompiledProgram[Halves]
    sweep: Sweep
    rows: int
    """The number of rows that share the cost of its look-up tables."""

    @property
    def operations(self) -> float:
        return self.compiled.cost if self.rows > 1 else self.compiled.work

    @property
    def nbytes(self) -> int:
        return self.compiled.nbytes

    def memory(self, arithmetic: steps.Arithmetic) -> float:
        program = self.compiled.program
        tile = min(tuning.NUMPY_TILE, program.extent.classes * program.extent.cells)
        return entry_bytes(arithmetic) * program.peak + _TILE_BYTES * tile


def plan_program(request: Request, graph: FactorGraph, goal: Goal) -> Planned:
    """The best program that the request's effort justifies searching for. It may be past the limits."""
    effort = request.effort
    options = request.spec.options
    factors = len(graph.factors)

    def found(level: int, rows: int) -> Planned:
        def make() -> Planned:
            program, sweep, cost = search.search_graph(graph, goal, level, rows)
            return Planned(CompiledProgram(program, graph.factors, cost, rows), sweep, rows)

        return request.cache.get(("program", graph, goal, level, rows), make)

    def fits(planned: Planned) -> bool:
        memory = planned.memory(effort.arithmetic)
        return memory <= options.memory_limit and planned.compiled.work <= options.max_work

    def better(old: Planned, new: Planned) -> Planned:
        # Costs compare only where the look-up tables are shared among as many rows.
        cheaper = old.rows == new.rows and old.compiled.cost < new.compiled.cost
        return old if fits(old) > fits(new) or (fits(old) == fits(new) and cheaper) else new

    def level_for(rows: int) -> int:
        return search.level_for(rows * min(best.compiled.cost, effort.ceiling), factors)

    # Look-up tables are sized for a power of 8, so that a growing number of rows seldom plans again.
    rows = 1 if effort.rows <= 32 else min(8 ** math.ceil(math.log(effort.rows, 8) - 0.4), tuning.MANY_ROWS)
    best = found(search.QUICK, 1)
    if effort.search is not None:
        best = found(effort.search, 1)
    elif best.compiled.cost <= tuning.SEARCH_GAIN * min(effort.ceiling, options.max_work):
        level = min(search.TUNED, level_for(effort.rows))
        is_worth_look_ups = (
            rows > 1 and rows * min(best.compiled.cost, effort.ceiling) > tuning.PLANNING_A_FACTOR * factors
        )
        if level > search.QUICK or is_worth_look_ups:
            best = better(best, found(level, rows))
        if fits(best) and level_for(effort.call_rows) == search.THOROUGH:
            best = better(best, found(search.THOROUGH, rows))
    if not fits(best) and best.compiled.work < effort.reach * options.max_work:
        level = search.level_for(min(100 * best.compiled.work, tuning.LONGEST_SEARCH), factors)
        best = better(best, found(level, 1))
    return best


class BackendChoice:
    """The back end for a program. It is asked for each call, since Numba may load meanwhile."""

    def __init__(self, request: Request, program: Program, cells: float = 0) -> None:
        self._options = request.spec.options
        self._effort = request.effort
        self._steps = len(program.steps)
        rows = request.effort.rows
        calls = request.effort.calls
        self._work = calls * steps.operations(program, rows / calls) + tuning.NUMPY_CELL * rows * min(
            cells, 1e100
        )
        if calls >= tuning.REPEATED_CALLS:
            self._work = math.inf

    def __call__(self) -> Backend:
        return choose_backend(self._options, self._work, self._steps, self._effort.compiled)


def program_cost(program: Program) -> float:
    """The operations for one row of a program that the planner did not make."""
    fetched = sum(program.entries[: program.inputs])
    written = sum(program.entries[program.inputs :])
    each = program.multiply_adds + tuning.GATHER * fetched + tuning.WRITE * written
    return float(min(each, 1e100)) + tuning.STEP * len(program.scopes)
