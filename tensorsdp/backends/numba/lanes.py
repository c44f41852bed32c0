"""Running a program on many rows at once, with one row in each lane of a vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numba import lane_kernels
from tensorsdp.backends.numba.circuit_lowering import lower_circuit
from tensorsdp.backends.numba.lane_sweeps import EXTENT, NO_SPREAD, REGRET, SHAPE, VARIANCE
from tensorsdp.backends.numba.lowering import lower
from tensorsdp.backends.numba.ranges import ranges_of
from tensorsdp.backends.numba.vectors import WIDTH
from tensorsdp.backends.numpy.backend import ENTRY_BYTES, Fused, Runner, packed
from tensorsdp.contraction import steps
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.circuit import Circuit, circuit_of
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Factor, SoftColumns
from tensorsdp.contraction.program import Halves, Program
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.model.rules.base import Rule

_NO_TABLE = np.empty((0, 0))


def suit(compiled: CompiledProgram[Any], rows: int, memory: float) -> bool:
    """Whether lanes fit in so many bytes, and are quicker for so many rows than NumPy's matrix products."""
    if _bytes(compiled) > memory:
        return False
    if compiled.cost < tuning.ALWAYS_LANES:
        return True
    program = compiled.program.shortened
    slowdown = (
        1 if program.peak < tuning.CACHED_PEAK else 3 if program.peak < 4 * tuning.UNCACHED_PEAK else 10
    )
    work = WIDTH * (program.multiply_adds + tuning.WRITE * sum(program.entries)) * slowdown
    return work < steps.operations(program, min(rows, WIDTH))


def fused(compiled: CompiledProgram[Halves], rule: Rule, spread: bool) -> Fused:
    """The kernel that runs a program and sweeps its cells."""
    program = compiled.program.shortened
    factors = compiled.tabulated
    if program.extent.cells == 1 and program.extent.k > 2:
        # As one more step, the product of the halves can lose its zeros too.
        program = program.multiplied()
        factors = [*factors, Factor((), np.ones(1))]
    g, i, j, k = program.cut
    extent = program.extent
    scores = len(rule.scoring)
    kernel = _Kernel(
        program,
        factors,
        compiled,
        (g + i + k + (program.classes,), g + j + k),
        (
            *extent,
            (VARIANCE if rule.has_variance else REGRET) if spread else NO_SPREAD,
            len(rule.actions),
            scores,
        ),
        scratch=2 + extent.classes + scores * (extent.k + 1),
    )
    ranges = ranges_of(rule)
    numbers = packed(rule) if ranges is None else None

    def run(evidence: Evidence) -> tuple[Floats, Ints]:
        out = np.empty((5, evidence.rows))
        kernel.run(evidence, out, ranges, numbers)
        logs = out[1]
        np.log(logs, out=logs)
        if not spread:
            out[3] = np.nan
        return out, out[4].astype(np.int32)

    return Fused(run, tuning.CHUNK_WORK / compiled.cost, _bytes(compiled))


class LaneRunner(Runner):
    lanes = WIDTH

    def __init__(self, compiled: CompiledProgram[Any]) -> None:
        super().__init__(compiled, Arithmetic.PLAIN, tabulates=True)
        self.memory = _bytes(compiled)
        program = self.program
        if not isinstance(program, Halves):  # All but the outputs stay in the lanes.
            self.row_bytes = ENTRY_BYTES * sum(program.entries[slot] for slot in program.outputs)

    def cells(self, evidence: Evidence) -> Cells:
        program = self.program
        rows = evidence.rows
        g, i, j, k = program.cut
        extent = program.extent
        orders = (program.classes, *g, *k, *i), g + k + j
        kernel = self.compiled.made("cells", lambda: self._kernel(orders, extent))
        left = np.empty((rows, extent.classes, extent.g, extent.k, extent.i))
        right = np.empty((rows, extent.g, extent.k, extent.j))
        total = np.empty((1, rows))
        kernel.run(evidence, total, halves=(left.reshape(rows, -1), right.reshape(rows, -1)))
        return Cells(left, right, np.log(total[0]))

    def tables(self, evidence: Evidence) -> list[Any]:
        program = self.program
        rows = evidence.rows
        kernel = self.compiled.made("tables", lambda: self._kernel(None, ()))
        out = np.empty((kernel.lowered.exported, rows))
        kernel.run(evidence, out)
        return [
            out[start : start + program.entries[slot]].T.reshape(rows, *program.shape(slot))
            for slot, start in zip(program.outputs, kernel.lowered.outputs, strict=True)
        ]

    def _kernel(self, orders: Any, shape: tuple[int, ...]) -> "_Kernel":
        return _Kernel(self.program, self.compiled.tabulated, self.compiled, orders, shape)

    def _chunk_limits(self) -> tuple[float, float]:
        return 2 * tuning.CHUNK_BYTES, tuning.CHUNK_WORK


class _Kernel:
    """A lowered program, and the arguments of `run_rows` that stay the same."""

    def __init__(
        self,
        program: Program,
        factors: Sequence[Factor],
        compiled: CompiledProgram[Any],
        orders: Any,
        shape: tuple[int, ...],
        scratch: int = 0,
    ) -> None:
        self._soft = SoftColumns.of(factors)
        if (circuit := _worthwhile_circuit(program, factors, compiled.rows)) is None:
            lowered = lower(program, factors, self._soft.starts, WIDTH, orders)
        else:
            lowered = lower_circuit(program, circuit, factors, self._soft.starts, WIDTH, orders)
            terms = sum(each.size for each in circuit.recipes[program.inputs :])
            compiled.share_left = terms / max(program.multiply_adds, 1)
        self.lowered = lowered
        halves = (0, 0) if orders is None else lowered.outputs
        self._shape = np.zeros(SHAPE, np.int64)
        self._shape[: EXTENT + len(shape)] = (*halves, lowered.workspace, orders is not None, *shape)
        self._floats = lowered.workspace + (scratch + 5) * WIDTH + lane_kernels.SPARE

    def run(
        self,
        evidence: Evidence,
        out: Floats,
        ranges: Floats | None = None,
        rule: Floats | None = None,
        halves: tuple[Floats, Floats] | None = None,
    ) -> None:
        soft = self._soft.likelihoods(evidence) if self._soft.width else _NO_TABLE
        lowered = self.lowered
        workspace = np.empty(self._floats)
        places = np.empty(WIDTH, np.int64)
        lane_kernels.run_rows(
            lowered.instructions, lowered.tables, evidence.codes, soft, workspace, places, self._shape, out,
            ranges, rule, halves,
        )  # fmt: skip


def _worthwhile_circuit(program: Program, factors: Sequence[Factor], rows: int) -> Circuit | None:
    terms = program.multiply_adds
    finding = tuning.CIRCUIT_TERM * terms + tuning.CIRCUIT_STEP * len(program.scopes)
    if terms > tuning.MOST_CIRCUIT_TERMS or rows * terms < finding:
        return None
    return circuit_of(program, factors, tuning.CIRCUIT_SHARE * terms)


def _bytes(compiled: CompiledProgram[Any]) -> int:
    """For a thread's workspace and outputs, the offsets, and a copy of the tables."""

    def count() -> int:
        program = compiled.program.shortened
        whole = compiled.program
        constant = [factor.constant for factor in compiled.factors]
        for a, b in whole.steps:
            constant.append(constant[a] and constant[b])
        constants = frozenset(at for at, slot in enumerate(whole.starts) if constant[slot])
        # Constants take no room in the workspace.
        in_lanes = program.peak_without(constants) + sum(program.entries[at] for at in program.outputs)
        return 8 * (2 * WIDTH * in_lanes + 6 * sum(program.entries))

    return compiled.made("lane bytes", count)
