"""The steps of a program in NumPy, where large ones go to BLAS. The same code runs on CuPy's arrays."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.graph import Factor
from tensorsdp.contraction.program import Halves, Program
from tensorsdp.contraction.tensors import marginal, multiply


class Arithmetic(Enum):
    """The numbers that a program computes with."""

    PLAIN = "float64"
    EXTENDED = "an exponent for each entry, so that nothing underflows"
    SUPPORT = "1 for any positive number, which tells exactly and cheaply whether a row is possible"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every call looks up its plan by this.


def operations(program: Program, rows: float) -> float:
    """About what NumPy takes for the steps of so many rows."""
    each = min(2 * program.multiply_adds + 60 * sum(program.entries), 1e100)
    return tuning.NUMPY_STEP * len(program.steps) + rows * each


def run_steps(
    program: Program,
    factors: Sequence[Factor],
    evidence: Evidence,
    wanted: Sequence[int],
    arithmetic: Arithmetic = Arithmetic.PLAIN,
    only: Sequence[int] | None = None,
) -> list[Any]:
    """The tables of the wanted slots, `(rows, *scope)`. One that no reading touches has a single row.

    `only` limits the run to these slots. A factor is gathered when a step needs it, and dropped after its last.
    """
    tables: dict[int, Any] = {}
    scopes = program.scopes
    inputs = program.inputs
    last_uses = program.last_uses
    kept = set(wanted)
    extended = arithmetic is Arithmetic.EXTENDED
    support = arithmetic is Arithmetic.SUPPORT

    def fetch(slot: int) -> Any:
        if slot not in tables:
            table = factors[slot].gather(evidence, extended or (support and factors[slot].soft is not None))
            tables[slot] = np.sign(getattr(table, "mantissa", table)) if support else table
        return tables[slot]

    for slot in range(inputs, len(scopes)) if only is None else (at for at in only if at >= inputs):
        a, b = program.steps[slot - inputs]
        table = multiply(fetch(a), scopes[a], fetch(b), scopes[b], scopes[slot])
        tables[slot] = np.sign(table, out=table) if support else table
        for each in (a, b):
            if (only is not None or last_uses[each] == slot) and each not in kept:
                tables.pop(each, None)
    return list(map(fetch, wanted))


def halves(program: Halves, left: Any, right: Any, rows: int) -> tuple[Any, Any]:
    """From a program's outputs to fresh halves, as `Cells.of` takes them."""
    g, i, j, k = program.cut
    extent = program.extent
    left = marginal(left, program.scopes[program.left], (program.classes, *g, *k, *i))
    left = for_each_row(left, rows).reshape((rows, extent.classes, extent.g, extent.k, extent.i))
    right = marginal(right, program.scopes[program.right], (*g, *k, *j))
    return left, for_each_row(right, rows).reshape((rows, extent.g, extent.k, extent.j))


def for_each_row(table: Any, rows: int) -> Any:
    """A contiguous copy of a table, in which a single row is repeated."""
    if isinstance(table, ExtendedFloat):
        return ExtendedFloat(for_each_row(table.mantissa, rows), for_each_row(table.exponent, rows))
    fresh = np.empty_like(table, shape=(rows, *table.shape[1:]), order="C")
    fresh[...] = table
    return fresh
