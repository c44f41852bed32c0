"""The sorted sweep: at rank 2, the SDP in about √cells · log(cells) steps.

With m = yes − T′·mass for a vector of the left half, a cell reaches T when m₀·b₀ + m₁·b₁ ≥ 0. If the signs of
m differ, that holds for the vectors b on one side of a crossing in the order of b₀/b₁. The ratio is the key,
not the share b₀/(b₀ + b₁), which cannot tell 1e20 from 1e30.
"""

from typing import NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.backends.numba.listing import listed
from tensorsdp.backends.numba.vectors import pointer
from tensorsdp.backends.workers import Workers, interruptibly
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.contraction.cells import Cells

_STRIP = 256  # Searches that advance in step, so that their cache misses overlap.


class _Ranked(NamedTuple):
    """For each (row, g), the vectors of the right half that are not zero, by their ratio."""

    counts: Ints
    ratios: Floats
    before: Floats
    """(blocks, j + 1, 2): the sum of the vectors before each one."""


def sorted_sweep(cells: Cells, cutoff: float, workers: Workers) -> Floats:
    """The masses above and below the threshold, and zeros: `(3, rows)`."""
    if "ranked" not in cells.of_right:
        cells.of_right["ranked"] = _rank(*listed(cells.right[:, None], merge=True))
    ranked = cells.of_right["ranked"]
    tasks = spans(cells.left.shape[4], tuning.SEARCH_TASK)

    def run(some: slice, workers: Workers) -> Floats:
        sums = np.zeros((3, cells.rows))
        _search(cells.left, some.start, some.stop, cutoff, *ranked, sums)
        workers.advance(1 / len(tasks))
        return sums

    return np.sum(workers.map(run, tasks), axis=0)


def _rank(right: Floats, counts: Ints) -> _Ranked:
    blocks = len(right)
    j = int(counts.max())
    b0 = right[:, :j, 0]
    b1 = right[:, :j, 1]
    with np.errstate(divide="ignore", over="ignore"):
        ratios = np.abs(np.divide(b0, b1, out=np.zeros((blocks, j)), where=b0 > 0))  # A table may hold -0.
    order = (
        interruptibly(lambda: np.argsort(ratios)) if ratios.size > tuning.LONG_SORT else np.argsort(ratios)
    )
    ranked = _Ranked(counts, ratios, np.empty((blocks, j + 1, 2)))
    _accumulate(right, order, ranked.ratios, ranked.before)
    return ranked


@part
def _add(total: float, lost: float, term: float) -> tuple[float, float]:
    """Kahan's sum: ten million plain additions would lose 1e-10."""
    term -= lost
    new = total + term
    return new, (new - total) - term


@kernel
def _accumulate(right: Floats, order: Ints, ratios: Floats, before: Floats) -> None:
    for block in range(len(right)):
        for j in range(order.shape[1]):  # A loop of its own, so that the cache misses overlap.
            at = order[block, j]
            before[block, j, 0] = right[block, at, 0]
            before[block, j, 1] = right[block, at, 1]
        count = 0
        sum0 = 0.0
        sum1 = 0.0
        lost0 = 0.0
        lost1 = 0.0
        for j in range(order.shape[1]):
            b0 = before[block, j, 0]
            b1 = before[block, j, 1]
            if b0 + b1 > 0:
                before[block, count, 0] = sum0
                before[block, count, 1] = sum1
                ratios[block, count] = abs(b0 / b1)
                sum0, lost0 = _add(sum0, lost0, b0)
                sum1, lost1 = _add(sum1, lost1, b1)
                count += 1
        before[block, count, 0] = sum0
        before[block, count, 1] = sum1


@kernel
def _search(
    left: Floats,
    start: int,
    stop: int,
    cutoff: float,
    counts: Ints,
    ratios: Floats,
    before: Floats,
    sums: Floats,
) -> None:
    strip = np.empty((_STRIP, 3))
    crossings = np.empty(_STRIP)
    places = np.empty(_STRIP, np.uint64)
    # Floats of one sign are ordered as their bits are. Comparing them would take a branch, often guessed wrong.
    sought = pointer(crossings.view(np.int64))
    bits = ratios.view(np.int64)
    for block in range(len(counts)):
        row, g = divmod(block, left.shape[2])
        keys = pointer(bits[block])
        count = counts[block]
        for first in range(start, stop if count else start, _STRIP):
            n = 0
            for i in range(first, min(first + _STRIP, stop)):
                yes0 = left[row, 0, g, 0, i]
                yes1 = left[row, 0, g, 1, i]
                mass0 = yes0 + left[row, 1, g, 0, i]
                mass1 = yes1 + left[row, 1, g, 1, i]
                m0 = yes0 - cutoff * mass0
                m1 = yes1 - cutoff * mass1
                # Where m₀ ≥ 0 the ratios from the crossing up reach T, and otherwise those below it.
                crossings[n] = abs(m1 / m0) if (m0 >= 0) != (m1 >= 0) else 0.0
                places[n] = 0
                strip[n, 0] = mass0
                strip[n, 1] = mass1
                strip[n, 2] = m0
                n += mass0 + mass1 > 0
            length = count
            while length > 1:
                # A little under half, since steps that are powers of two would all land in one cache set.
                step = length // 2 - length // 97
                half = np.uint64(step)
                for i in range(n):
                    places[i] += half & np.uint64((keys[places[i] + half] - sought[i]) >> 63)
                length -= step
            above = below = 0.0
            for i in range(n):
                j = places[i] + np.uint64(keys[places[i]] < sought[i])
                b0 = before[block, j, 0]
                b1 = before[block, j, 1]
                lower = strip[i, 0] * b0 + strip[i, 1] * b1
                upper = max(
                    0.0,
                    strip[i, 0] * (before[block, count, 0] - b0)
                    + strip[i, 1] * (before[block, count, 1] - b1),
                )
                above += upper if strip[i, 2] >= 0 else lower
                below += lower if strip[i, 2] >= 0 else upper
            sums[0, row] += above
            sums[1, row] += below
