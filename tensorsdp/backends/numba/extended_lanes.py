"""Running a program in extended arithmetic, with one row in each lane. Each entry is two vectors here: the
mantissas, and then the exponents.

In sampling thousands of informative tests, every draw underflows. NumPy takes ten times as long over those.
"""

import math
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.backends.numba.lane_kernels import write_lines
from tensorsdp.backends.numba.lane_sweeps import LEAST
from tensorsdp.backends.numba.lowering import END, EXPORT, LIKELIHOOD, PRODUCT, lower
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    exponent_of,
    fma,
    gather,
    if_at_least,
    keep_alive,
    larger,
    load,
    pointer,
    splat,
    store,
    two_to_the,
)
from tensorsdp.backends.numpy.backend import Runner
from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.graph import SoftColumns
from tensorsdp.contraction.program import Program
from tensorsdp.contraction.steps import Arithmetic

_LOWEST = -np.finfo(np.float64).max


def suit(compiled: CompiledProgram[Any], rows: int, memory: float) -> bool:
    """Whether the rows fill a vector, and its tables fit in so many bytes."""
    return rows >= WIDTH and 2 * compiled.made("extended bytes", lambda: _bytes(compiled.program)) <= memory


def _bytes(program: Program) -> int:
    """For a thread's workspace, the offsets, and a copy of the tables."""
    return 8 * (4 * WIDTH * program.peak + 10 * sum(program.entries))


class ExtendedLaneRunner(Runner):
    lanes = WIDTH

    def __init__(self, compiled: CompiledProgram[Any]) -> None:
        super().__init__(compiled, Arithmetic.EXTENDED)
        self.memory = compiled.made("extended bytes", lambda: _bytes(self.program))

    def outputs(self, evidence: Evidence) -> list[Any]:
        program = self.program
        factors = self.compiled.factors
        rows = evidence.rows

        def prepare() -> Any:
            soft = SoftColumns.of(factors)
            lowered = lower(program, factors, soft.starts, 2 * WIDTH, None)
            return soft, lowered, ExtendedFloat.of(lowered.tables)

        soft, lowered, tables = self.compiled.made("extended", prepare)
        likelihoods = ExtendedFloat.exp(
            np.hstack([np.empty((rows, 0)), *(evidence.logs[at] for at in soft.starts)])
        )
        out = np.empty((lowered.exported, 2, rows))
        _run_rows(
            lowered.instructions, tables.mantissa, tables.exponent, evidence.codes,
            np.ascontiguousarray(likelihoods.mantissa), np.ascontiguousarray(likelihoods.exponent),
            lowered.workspace, out,
        )  # fmt: skip
        whole = ExtendedFloat(out[:, 0].T, out[:, 1].T)
        return [
            whole[:, start : start + program.entries[slot]].reshape((rows, *program.shape(slot)))
            for slot, start in zip(program.outputs, lowered.outputs, strict=True)
        ]

    def _chunk_limits(self) -> tuple[float, float]:
        return tuning.CHUNK_BYTES, tuning.CHUNK_WORK


@part
def _product(at: Any, work: Any, mantissas: Any, exponents: Any) -> Any:
    """out[g, i, j] = Σ_k a[g, i, k] · b[g, j, k], where b may be a constant. Gives the next instruction."""
    constant = at[0] != PRODUCT
    n_g = at[1]
    n_i = at[2]
    n_j = at[3]
    n_k = at[4]
    gs = advance(at, 5)
    rows = advance(gs, 3 * n_g)
    columns = advance(rows, 2 * n_i)
    ks = advance(columns, 2 * n_j)
    for g in range(0, 3 * n_g, 3):
        for i in range(0, 2 * n_i, 2):
            for j in range(0, 2 * n_j, 2):
                a, b = advance(work, gs[g] + rows[i]), gs[g + 1] + columns[j]
                top = splat(_LOWEST)
                total = splat(0.0)
                for k in range(0, 2 * n_k, 2):
                    other = splat(exponents[b + ks[k + 1]]) if constant else load(work, b + ks[k + 1] + WIDTH)
                    top = larger(load(a, ks[k] + WIDTH) + other, top)
                for k in range(0, 2 * n_k, 2):
                    place = b + ks[k + 1]
                    mantissa = splat(mantissas[place]) if constant else load(work, place)
                    other = splat(exponents[place]) if constant else load(work, place + WIDTH)
                    scale = two_to_the(larger(load(a, ks[k] + WIDTH) + other - top, splat(-1023.0)))
                    total = fma(load(a, ks[k]) * mantissa, scale, total)
                shift = exponent_of(total)
                out = advance(work, gs[g + 2] + rows[i + 1] + columns[j + 1])
                store(out, 0, total * two_to_the(splat(0.0) - shift))
                store(out, WIDTH, if_at_least(total, splat(LEAST), top + shift, splat(-math.inf)))
    return advance(ks, 2 * n_k)


@kernel
def _run_rows(
    instructions: Ints,
    mantissas: Floats,
    exponents: Floats,
    codes: Codes,
    soft_mantissas: Floats,
    soft_exponents: Floats,
    floats: int,
    out: Floats,
) -> None:
    """Lanes past the last row repeat that row."""
    workspace = np.empty(floats)
    places = np.empty(WIDTH, np.int64)
    rows = codes.shape[1]
    work = pointer(workspace)
    for first in range(0, rows, WIDTH):
        at = pointer(instructions)
        lanes = min(WIDTH, rows - first)
        while at[0] != END:
            if at[0] == EXPORT:
                into = advance(pointer(out), 2 * at[3] * rows + first)
                write_lines(advance(work, at[1]), 2 * at[2], into, rows, lanes)
                at = advance(at, 4)
            elif at[0] >= PRODUCT:
                at = _product(at, work, pointer(mantissas), pointer(exponents))
            else:
                soft = at[0] == LIKELIHOOD
                keys = 0 if soft else at[4]
                for lane in range(WIDTH):
                    row = first + min(lane, lanes - 1)
                    places[lane] = at[3] + soft * row * soft_mantissas.shape[1]
                    for key in range(keys):
                        places[lane] += at[6 + 2 * key] * pointer(codes)[at[5 + 2 * key] * rows + row]
                from_mantissas = pointer(soft_mantissas) if soft else pointer(mantissas)
                from_exponents = pointer(soft_exponents) if soft else pointer(exponents)
                for entry in range(at[2]):
                    place = at[1] + 2 * entry * WIDTH
                    store(work, place, gather(advance(from_mantissas, entry), pointer(places)))
                    store(work, place + WIDTH, gather(advance(from_exponents, entry), pointer(places)))
                at = advance(at, 4 if soft else 5 + 2 * keys)
    keep_alive(workspace)
    keep_alive(places)
