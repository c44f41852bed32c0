"""The kernel that bounds the tail of a sum of many small independent terms, for many rows.

Each value of a term is rounded to a lattice: once down, and once up. The true sum lies between the two rounded sums,
so its tail lies between theirs. A term's likeliest value is its origin and is not rounded at all. So the bounds are
close where few terms leave that value, as with sensors that seldom fail.
"""

import math

import numpy as np

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.contraction.arrays import Floats, Ints

_ROOM = 8  # The lattice may grow to this many times the points that were asked for.
_NEGLIGIBLE = 5e-5  # All the mass that may be trimmed off a lattice's ends. It is added to the upper bound.
BLUR = 1e-9
"""Far more than the round-off in a sum, or in a probability."""


@kernel
def bound_tails(
    values: Floats, masses: Floats, ends: Ints, levels: Floats, points: Ints, bounds: Floats
) -> None:
    """For each row, `bounds` gets a lower and an upper one on the mass of the sums that reach its level.

    `values` and `masses` are (rows, all the terms' entries), and term t ends before the entry `ends[t]`. An entry whose
    value is not finite counts as one with no mass. A row's lattice has about so many `points`.
    """
    room = _ROOM * points.max() + 2 * len(ends)
    lattice = np.empty(room)
    spare = np.empty(room)
    origins = np.empty(len(ends))
    offsets = np.empty(values.shape[1])
    weights = np.empty(values.shape[1])
    for row in range(len(values)):
        extent = _centred(values[row], masses[row], ends, origins, offsets, weights)
        step = max(extent, BLUR) / points[row]
        offsets /= step
        level = (levels[row] - origins.sum()) / step
        for side in range(2):
            blurred = level + (1 - 2 * side) * BLUR / step
            bounds[row, side] = _tail(offsets, weights, ends, blurred, side, lattice, spare)


@part
def _centred(
    values: Floats, masses: Floats, ends: Ints, origins: Floats, offsets: Floats, weights: Floats
) -> float:
    """Give each term its origin, and each entry its offset from that and its weight. Returns the sum's rough extent."""
    first = 0
    widest = 0.0
    variance = 0.0
    for term in range(len(ends)):
        likeliest = first
        for at in range(first, ends[term]):
            weights[at] = masses[at] if math.isfinite(values[at]) else 0.0
            if weights[at] > weights[likeliest]:
                likeliest = at
        origins[term] = values[likeliest] if weights[likeliest] else 0.0
        for at in range(first, ends[term]):
            offsets[at] = values[at] - origins[term] if weights[at] else 0.0
            variance += weights[at] * offsets[at] ** 2
            if weights[at] > _NEGLIGIBLE / (2 * len(values)):
                widest = max(widest, abs(offsets[at]))
        first = ends[term]
    return widest + 4 * math.sqrt(variance)


@part
def _tail(
    offsets: Floats, weights: Floats, ends: Ints, level: float, upward: int, lattice: Floats, spare: Floats
) -> float:
    """The mass at `level` or above, with each offset rounded down; or rounded `upward`, with what was left out."""
    rare = _NEGLIGIBLE / (2 * len(offsets))
    trim = _NEGLIGIBLE / (4 * len(ends))
    lattice[0] = 1.0
    low, high = 0, 1  # The part of `lattice` that has mass.
    # `lattice[zero]` is the mass of a sum of 0.
    zero = 0
    first = 0
    left_out = 0.0
    for term in range(len(ends)):
        least = most = 0
        for at in range(first, ends[term]):
            if weights[at] > rare:
                place = _rounded(offsets[at], upward)
                least, most = min(least, place), max(most, place)
        length = high - low + most - least
        if length > len(spare):
            return float(upward)
        spare[:length] = 0
        source = lattice[low:high]
        for at in range(first, ends[term]):
            weight = weights[at]
            if weight > rare:
                target = spare[_rounded(offsets[at], upward) - least :]
                for point in range(len(source)):
                    target[point] += weight * source[point]
            else:
                left_out += weight
        lattice, spare = spare, lattice
        first = ends[term]
        zero = zero - low - least
        low = 0
        high = length
        trimmed = 0.0
        while low < high and trimmed + lattice[low] < trim:
            trimmed += lattice[low]
            low += 1
        while low < high and trimmed + lattice[high - 1] < 2 * trim:
            trimmed += lattice[high - 1]
            high -= 1
        left_out += trimmed
    start = int(min(max(np.ceil(level) + zero, low), high))
    return lattice[start:high].sum() + upward * left_out


@part
def _rounded(offset: float, upward: int) -> int:
    return math.ceil(offset) if upward else math.floor(offset)
