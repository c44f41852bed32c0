"""The NumPy back end, which also defines what a back end is. The others override what they do faster."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numpy import draws, sweeps
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction import steps
from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.drawing import Posteriors, Recipe
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import EXTENDED_BYTES
from tensorsdp.contraction.planning.cost import Sweep
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.model.rules.base import Decided, Rule

ENTRY_BYTES = 16
"""For each entry of `Program.peak`: the tables themselves, and a sweep's copies and sort keys."""


def entry_bytes(arithmetic: Arithmetic) -> int:
    return EXTENDED_BYTES if arithmetic is Arithmetic.EXTENDED else ENTRY_BYTES


class Fused(NamedTuple):
    """A kernel that goes straight from rows to their SDP, without writing their halves."""

    run: Callable[[Evidence], tuple[Floats, Ints]]
    """Gives the probability, ln Pr(s), the SDP and the spread, as `(4, rows)`; and each row's action."""
    rows: float
    """The most rows to give it at once."""
    memory: float


class Runner:
    """Runs one program on chunks of rows, a step at a time."""

    lanes = 1
    """A chunk's rows are best a multiple of this."""
    memory = 0
    """Bytes that a chunk needs apart from its rows."""

    def __init__(
        self, compiled: CompiledProgram[Any], arithmetic: Arithmetic, tabulates: bool = False
    ) -> None:
        self.compiled = compiled
        self.arithmetic = arithmetic
        self._tabulates = tabulates
        self.program = compiled.program.shortened if tabulates else compiled.program
        self.row_bytes = entry_bytes(arithmetic) * self.program.peak

    def chunk_rows(self, extra_bytes: float, workers: Workers, times: float = 1) -> int:
        """The rows to take at a time, if each needs so many bytes more. `times` asks for larger chunks."""
        cached, most_work = self._chunk_limits()
        row_bytes = self.row_bytes + extra_bytes
        room = workers.memory / (2 * workers.threads)
        rows = min(room / row_bytes, times * cached / self.row_bytes, most_work / self.compiled.cost)
        rows = max(1, int(rows))
        whole_lanes = -(-rows // self.lanes) * self.lanes
        return whole_lanes if whole_lanes * row_bytes <= workers.memory / 2 else rows

    def cells(self, evidence: Evidence) -> Cells:
        """The cells of these rows, for a program whose outputs are halves."""
        left, right = self.outputs(evidence)
        return Cells.of(*steps.halves(self.program, left, right, evidence.rows))

    def tables(self, evidence: Evidence) -> list[Any]:
        """The program's outputs on the host, each shaped `(rows, *scope)`."""
        return [steps.for_each_row(table, evidence.rows) for table in self.outputs(evidence)]

    def outputs(self, evidence: Evidence) -> list[Any]:
        """The same, wherever they are made. One that no reading touches may have a single row."""
        return steps.run_steps(self.program, self._factors(), evidence, self.program.outputs, self.arithmetic)

    def _factors(self) -> Any:
        return self.compiled.tabulated if self._tabulates else self.compiled.factors

    def _chunk_limits(self) -> tuple[float, float]:
        """Bytes and operations. NumPy needs larger chunks than a kernel, to spend less on the interpreter."""
        return 4 * tuning.CHUNK_BYTES, tuning.CHUNK_WORK


class Backend:
    """Runs programs, and reduces their cells. In each reduction, the progress adds up to 1."""

    def active(self) -> contextlib.AbstractContextManager[Any]:
        """The context in which a thread uses this back end."""
        return contextlib.nullcontext()

    def place(self, array: Floats) -> Any:
        """An array of the host, where this back end computes."""
        return array

    def runner(
        self, compiled: CompiledProgram[Any], arithmetic: Arithmetic, rows: int, memory: float
    ) -> Runner:
        """The best way to run a program on so many rows, in so many bytes."""
        return Runner(compiled, arithmetic)

    def fused(
        self, compiled: CompiledProgram[Halves], rule: Rule, spread: bool, rows: int, memory: float
    ) -> Fused | None:
        """The kernel that needs no cells, if there is one that suits these rows."""
        return None

    def sweep(self, kind: Sweep, cells: Cells, decided: Decided, spread: bool, workers: Workers) -> Floats:
        """For each row, the mass of the same decision, the mass of other decisions, and the spread: `(3, rows)`.

        The spread is the sum of `Rule.spread`, and may be left at 0 unless it is asked for. Kernels have their own
        code for it: the variance under a rule with a cutoff, and the regret under any other.
        """
        return sweeps.same_decision(cells, decided, spread, workers)

    def draw(self, recipe: Recipe, posteriors: Posteriors, rows: Ints, numbers: Ints) -> Codes:
        """A table of draws on the host, `(lines, draws)`: for each of these rows, its draw with that number."""
        return draws.draw(recipe, posteriors, rows, numbers)

    def cells_after_merging(self, cells: Cells) -> int:
        """How many of these cells the tiled sweep would visit."""
        return cells.count

    def histogram(self, cells: Cells, cutoffs: Floats) -> Floats:
        """`(rows, cutoffs + 1)`: the mass of the cells whose Q reaches just so many of the ascending cutoffs."""
        return sweeps.histogram(cells, cutoffs)

    def marginals(self, cells: Cells, groups: Ints, rule: Rule, by_i: Floats, by_j: Floats) -> None:
        """Add up the mass of each class, and then the mass of the cells that choose each action.

        `by_i` gets the sums over j, `(rows, classes + actions, g, i)`. `by_j` gets the sums over each group of
        i, `(rows, classes + actions, g, groups, j)`. Both start as zeros.
        """
        sweeps.marginals(cells, groups, rule, by_i, by_j)


def packed(rule: Rule) -> Floats:
    """A rule as kernels take it: its cutoff, slack and margin, then its `scoring` and `reported` matrices."""
    matrices = () if rule.scores_are_masses else (rule.scoring.ravel(), rule.reported.ravel())
    return np.concatenate([[rule.cutoff or 0, rule.slack, rule.margin], *matrices])
