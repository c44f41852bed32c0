"""The kernel that carries beliefs from row to row. `model/beliefs.py` explains the axes and the moves.

It is compiled for floats, and for wide numbers if a belief ever needs those.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from tensorsdp.backends.numba.jit import kernel, part, section
from tensorsdp.backends.numba.scan_report import PosteriorAxes, report, total_of
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    lanes_above,
    load,
    pointer,
    splat,
)
from tensorsdp.backends.numba.wide import as_float, inverse, like, logarithm, plus, times
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.extended import SAFE

_NORMAL = 1e-290  # A product above this has lost no digits.


class Moves(NamedTuple):
    """What stays the same for all the rows of a step."""

    fresh: int
    linked: int
    earlier: int
    lasting: int
    """The entries of each kind of axes in a row's table."""
    carried: int
    """Those of the belief."""
    faults: Ints
    """For each lasting axis, the length of its prior."""
    priors: Floats
    durations: Floats
    first_folded: int
    """The lasting axes from this one on are folded."""


class Transitions(NamedTuple):
    """The transitions that a row's table does not hold, one after another.

    Each entry of a transition's result is a sum of terms. A term multiplies an entry of the table before it by
    one of `weights`, and finds the two by adding a line of `entries` to a line of `terms`.
    """

    entries: Ints
    terms: Ints
    ends: Ints
    """For each transition, where its lines of `entries` and of `terms` end."""
    weights: Floats
    least: float
    """The product of each transition's smallest positive weight."""
    largest: int
    """The entries of the largest result."""


class ScannedRows(NamedTuple):
    """Some rows, in the order in which they came."""

    units: Ints
    gaps: Floats
    """The time since the unit's last row; infinite for its first."""
    steps: Ints
    """The steps in that gap. In all but the last, nothing is read."""
    kept: Ints
    """The line of `aged` that is to get the logarithms of the belief before the row, or -1."""
    aged: Floats
    readings: Ints
    """Each row's place among the tables. The first table is that of a row with nothing read."""
    folded: Codes
    """For each folded axis, the code of its sensor and that of its inspection. An extra last row is blank."""


class ScanWorkspace(NamedTuple):
    """One thread's arrays. The first five are in the arithmetic of the beliefs."""

    aged: Any
    spare: Any
    moved: Any
    moved_spare: Any
    joint: Any
    shares: Floats
    scratch: Floats
    basis: Floats

    @staticmethod
    def of(
        moves: Moves, transitions: Transitions, axes: PosteriorAxes, beliefs: Any, bases: Floats
    ) -> "ScanWorkspace":
        def aligned(count: int, dtype: Any = float) -> Any:
            array = np.empty(count + 8, dtype)
            return array[-array.ctypes.data % 64 // array.itemsize :][:count]

        size = moves.carried
        moved = transitions.largest
        joint = moves.fresh * moves.linked * moves.lasting
        numbers = (aligned(count, beliefs.dtype) for count in (size, size, moved, moved, joint))
        return ScanWorkspace(
            *numbers, aligned(joint), aligned(2 * joint + axes.scratch), np.empty(bases.shape[1:])
        )  # type: ignore[call-arg]


@kernel
def scan(
    moves: Moves,
    transitions: Transitions,
    axes: PosteriorAxes,
    rows: ScannedRows,
    todo: Ints,
    tables: Any,
    beliefs: Any,
    bases: Floats,
    out: Floats,
    unsafe: Bools,
    work: ScanWorkspace,
) -> None:
    """Take the rows `todo` in turn, and update their units' `beliefs` and `bases`.

    `bases` is (units, folded axes, 2, faults): the distribution that each entry of a folded axis stands for.
    A line of `out` gets ln Pr(row | earlier ones), or NaN, and then what `report` gives. With floats, a unit
    whose numbers may have underflowed is marked `unsafe`, and its results mean nothing.
    """
    joint = pointer(work.joint)
    basis = pointer(work.basis)
    count = len(work.joint)
    faults = bases.shape[3]
    shares = pointer(work.shares)
    aged = pointer(work.aged)
    spare = pointer(work.spare)
    for row in todo:
        unit = rows.units[row]
        steps_left = rows.steps[row]
        is_impossible = False
        belief = _line(beliefs, unit)
        line = _line(out, row)
        gap = rows.gaps[row] / steps_left
        own = advance(pointer(bases), unit * work.basis.size)
        while steps_left and not unsafe[unit]:
            is_blank = steps_left > 1 or is_impossible  # An impossible row counts as one with nothing read.
            table = _line(tables, 0 if is_blank else rows.readings[row])
            read = _line(rows.folded, len(rows.folded) - 1 if is_blank else row)
            for at in range(work.basis.size):
                basis[at] = own[at]
            old, least = _age(moves, gap, read, basis, faults, belief, aged, spare)
            if rows.kept[row] >= 0 and not is_blank:
                for at in range(moves.carried):
                    rows.aged[rows.kept[row], at] = logarithm(old[at])
            old, size = _move(transitions, old, moves.carried, pointer(work.moved), pointer(work.moved_spare))
            _multiply(moves, table, old, size, joint)
            least *= transitions.least
            if not _is_safe(joint, count, belief, moves.carried, old, size, least, table, tables.shape[1]):
                unsafe[unit] = True
                break
            total = total_of(joint, count)
            if not total.real > 0:
                steps_left = 0 if is_blank else steps_left
                is_impossible = True
                continue
            _keep(joint, inverse(total), moves.fresh, count // moves.fresh, belief, shares)
            for at in range(work.basis.size):
                own[at] = basis[at]
            steps_left -= 1
            if not steps_left:
                line[0] = math.nan if is_impossible else logarithm(total)
                report(axes, read, basis, faults, shares, count, pointer(work.scratch), advance(line, 1))


@part
def _line(table: Any, at: int) -> Any:
    return advance(pointer(table), at * table.shape[1])


@section
def _age(
    moves: Moves, gap: float, read: Any, basis: Any, width: int, belief: Any, one: Any, other: Any
) -> tuple[Any, float]:
    """Age each lasting axis. Gives the result, and the product of the smallest positive weights that were used.

    Each pass takes the first axis and writes it as the last, so that all passes run over long stretches.
    """
    least = 1.0
    size = moves.lasting
    zero = like(0.0, belief[0])
    for axis in range(len(moves.faults)):
        count = moves.faults[axis]
        prior = _line(moves.priors, axis)
        duration = moves.durations[axis]
        turns = math.inf if gap == math.inf or duration == 0 else gap / duration
        keep = math.exp(-turns)
        redraw = -math.expm1(-turns)
        if axis >= moves.first_folded:
            at = 2 * (axis - moves.first_folded)
            a, b = _project(
                advance(basis, at * width), False, count, keep, redraw, prior, read[at], read[at + 1]
            )
            c, d = _project(
                advance(basis, (at + 1) * width), True, count, keep, redraw, prior, read[at], read[at + 1]
            )
            count = 2
        else:
            a, b = keep + redraw * prior[0], redraw * prior[count - 1]
            c = redraw * prior[0]
            d = keep + redraw * prior[count - 1]
        smallest = min(min(a or 1.0, b or 1.0), min(c or 1.0, d or 1.0))
        for block in range(0, moves.carried, size):
            source = advance(belief, block)
            into = advance(one, block)
            inner = size // count
            if count == 2:
                _mix_two(source, into, inner, like(a, zero), like(b, zero), like(c, zero), like(d, zero))
                continue
            for state in range(count):
                smallest = min(min(smallest, keep or 1.0), redraw * prior[state] or 1.0)
            for i in range(inner):
                total = zero
                for state in range(count):
                    total = plus(total, source[state * inner + i])
                for state in range(count):
                    stays = times(like(keep, zero), source[state * inner + i])
                    into[i * count + state] = plus(stays, times(like(redraw * prior[state], zero), total))
        belief = one
        one, other = other, one
        least *= smallest
    return belief, least


@part
def _mix_two(source: Any, into: Any, half: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """The first entry passes to the two with the weights a and b, and the second with c and d."""
    second = advance(source, half)
    for i in range(half):
        x, y = source[i], second[i]
        into[2 * i] = plus(times(a, x), times(c, y))
        into[2 * i + 1] = plus(times(b, x), times(d, y))


@part
def _project(
    faults: Any,
    entry: bool,
    count: int,
    keep: float,
    redraw: float,
    prior: Any,
    reading: int,
    inspection: int,
) -> tuple[float, float]:
    """Age the distribution of one entry of a folded axis. Gives the weights with which it passes to the two."""
    total = 0.0
    for fault in range(count):
        ruled_out = inspection >= 0 and inspection != (fault > 0)
        faults[fault] = 0.0 if ruled_out else keep * faults[fault] + redraw * prior[fault]
        total += faults[fault]
    if reading < 0:
        for fault in range(count):
            faults[fault] = faults[fault] / total if total else prior[fault]
        return (0.0, total) if entry else (total, 0.0)
    # The row's table has a stuck sensor give each reading alike, but this one is stuck at its reading.
    weights = faults[0], faults[1 + reading] * (count - 1)
    for fault in range(count):
        faults[fault] = fault == entry * (1 + reading)
    return weights


@section
def _move(transitions: Transitions, table: Any, size: int, one: Any, other: Any) -> tuple[Any, int]:
    """Apply the transitions to an aged belief of so many entries. Gives the result, and its entries."""
    entries = transitions.entries
    terms = transitions.terms
    weights = transitions.weights
    first_entry = 0
    first_term = 0
    zero = like(0.0, table[0])
    for at in range(len(transitions.ends)):
        last_entry = transitions.ends[at, 0]
        last_term = transitions.ends[at, 1]
        for entry in range(first_entry, last_entry):
            source = advance(table, entries[entry, 0])
            weight = advance(pointer(weights), entries[entry, 1])
            total = zero
            for term in range(first_term, last_term):
                total = plus(total, times(like(weight[terms[term, 1]], zero), source[terms[term, 0]]))
            one[entry - first_entry] = total
        table = one
        one, other = other, one
        size = last_entry - first_entry
        first_entry = last_entry
        first_term = last_term
    return table, size


@section
def _multiply(moves: Moves, table: Any, prior: Any, entries: int, joint: Any) -> None:
    """`prior` has so many entries, and runs over the last axes of the table."""
    size = moves.lasting
    start = 0
    for line in range(moves.fresh * moves.linked):
        into = advance(joint, line * size)
        factor = advance(table, line * moves.earlier * size)
        old = advance(prior, start)
        for i in range(size):
            into[i] = times(factor[i], old[i])
        for block in range(size, moves.earlier * size, size):
            for i in range(size):
                into[i] = plus(into[i], times(factor[block + i], old[block + i]))
        start += moves.earlier * size
        start = 0 if start == entries else start


@section
def _keep(joint: Any, scale: Any, fresh: int, kept: int, belief: Any, shares: Any) -> None:
    """Divide by Pr(row), into the new belief and into floats for the report."""
    for i in range(kept):
        belief[i] = times(joint[i], scale)
        shares[i] = as_float(belief[i])
    for block in range(kept, fresh * kept, kept):
        for i in range(kept):
            share = times(joint[block + i], scale)
            belief[i] = plus(belief[i], share)
            shares[block + i] = as_float(share)


def _is_safe(
    joint: Any,
    count: int,
    belief: Any,
    carried: int,
    old: Any,
    size: int,
    least: float,
    table: Any,
    entries: int,
) -> Any:
    """Whether no entry of `joint` can have lost digits to underflow. This body runs only with Numba switched off."""
    return np.iscomplexobj(joint[0]) or _floats_are_safe(
        joint, count, belief, carried, old, size, least, table, entries
    )


@overload(_is_safe, jit_options={"forceinline": True})
def _(joint, count, belief, carried, old, size, least, table, entries):  # type: ignore[no-untyped-def]
    if isinstance(joint.dtype, types.Complex):
        return lambda joint, count, belief, carried, old, size, least, table, entries: True
    return _floats_are_safe


def _floats_are_safe(joint, count, belief, carried, old, size, least, table, entries):  # type: ignore[no-untyped-def]
    if _all_above(joint, count, SAFE):
        return True
    aged_well = _all_above(old, size, SAFE) or _least_positive(belief, carried) * least > _NORMAL
    return aged_well and _least_positive(old, size) * _least_positive(table, entries) > _NORMAL


@part
def _all_above(numbers: Any, count: int, floor: float) -> bool:
    whole = count - count % WIDTH
    low = 0
    for at in range(0, whole, WIDTH):
        low |= lanes_above(splat(floor), load(numbers, at))
    for at in range(whole, count):
        low |= floor > numbers[at]
    return low == 0


@part
def _least_positive(numbers: Any, count: int) -> float:
    least = 1.0
    for at in range(count):
        if 0 < numbers[at] < least:
            least = numbers[at]
    return least
