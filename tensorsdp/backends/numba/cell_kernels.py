"""The kernels of `Backend.histogram`, `nearest` and `marginals`. They visit the cells a vector at a time."""

import math
from typing import Any

import numpy as np

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.backends.numba.lane_sweeps import LEAST
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    fma,
    if_at_least,
    keep_alive,
    larger,
    load,
    pointer,
    splat,
    store,
    total,
)
from tensorsdp.contraction.arrays import Floats, Ints

_TILE = 256
_COPIES = 4  # Of a histogram, so that neighbouring cells in one bin do not wait for each other.


@part
def _fetch(right: Floats, row: int, g: int, start: int, tile: Any) -> int:
    """Copy a tile of the right half, `(k, _TILE)`, filling its last vector with zeros. Gives its length."""
    length = min(_TILE, right.shape[3] - start)
    for k in range(right.shape[2]):
        store(tile, k * _TILE + (length - 1) // WIDTH * WIDTH, splat(0.0))
        for j in range(length):
            tile[k * _TILE + j] = right[row, g, k, start + j]
    return length


@part
def _masses(left: Floats, row: int, c: int, g: int, i: int, columns: Any) -> Any:
    """Pr(class c, h | s) for a vector of cells."""
    masses = splat(left[row, c, g, 0, i]) * load(columns, 0)
    for k in range(1, left.shape[3]):
        masses = fma(splat(left[row, c, g, k, i]), load(columns, k * _TILE), masses)
    return masses


@kernel
def histogram(left: Floats, right: Floats, cutoffs: Floats, guide: Ints, out: Floats) -> None:
    """`cutoffs` end in inf. `guide[n]` is the bin of Q = n / (len(guide) − 1)."""
    scratch = np.empty((right.shape[2] + 2) * _TILE)
    sums = np.empty((out.shape[1], _COPIES))
    qs = pointer(scratch)
    masses = advance(pointer(scratch), _TILE)
    tile = advance(pointer(scratch), 2 * _TILE)
    limits = pointer(cutoffs)
    first = pointer(guide)
    copies = pointer(sums)
    steps = len(guide) - 1
    for row in range(len(left)):
        sums[:] = 0
        for g in range(left.shape[2]):
            for start in range(0, right.shape[3], _TILE):
                length = _fetch(right, row, g, start, tile)
                for i in range(left.shape[4]):
                    for j in range(0, length, WIDTH):
                        yes = _masses(left, row, 0, g, i, advance(tile, j))
                        mass = yes + _masses(left, row, 1, g, i, advance(tile, j))
                        store(qs, j, yes / larger(mass, splat(LEAST)))
                        store(masses, j, mass)
                    for j in range(length):
                        at = first[int(qs[j] * steps)]
                        while qs[j] >= limits[at]:
                            at += 1
                        copies[at * _COPIES + (j & (_COPIES - 1))] += masses[j]
        for at in range(out.shape[1]):
            out[row, at] = (sums[at, 0] + sums[at, 1]) + (sums[at, 2] + sums[at, 3])
    keep_alive(scratch)


@kernel
def marginals(
    left: Floats,
    scores: Floats,
    right: Floats,
    groups: Ints,
    cutoff: float,
    slack: float,
    margin: float,
    by_i: Floats,
    by_j: Floats,
) -> None:
    """`cutoff` is NaN for a rule that has none. Then `scores` is the rule's `scoring` of the left half."""
    _, classes, n_g, n_k, n_i = left.shape
    actions = by_i.shape[1] - classes
    weights = np.empty((classes, n_k))
    scratch = np.empty((n_k + actions) * _TILE + 2 * actions * WIDTH)
    tile = pointer(scratch)
    zero = splat(0.0)
    order = np.argsort(groups, kind="mergesort")
    columns = advance(tile, n_k * _TILE)
    sums = advance(columns, actions * _TILE)
    for row in range(len(left)):
        for g in range(n_g):
            for start in range(0, right.shape[3], _TILE):
                length = _fetch(right, row, g, start, tile)
                fresh = True
                for place in range(n_i):
                    i = order[place]
                    if fresh:
                        weights[:] = 0
                        for action in range(actions):
                            for j in range(0, length, WIDTH):
                                store(columns, action * _TILE + j, zero)
                    for c in range(classes):
                        for k in range(n_k):
                            weights[c, k] += left[row, c, g, k, i]
                            if start == 0:  # The right half sums to 1.
                                by_i[row, c, g, i] += left[row, c, g, k, i]
                    if cutoff >= 0:
                        above = below = zero
                        for j in range(0, length, WIDTH):
                            yes = _masses(left, row, 0, g, i, advance(tile, j))
                            mass = yes + _masses(left, row, 1, g, i, advance(tile, j))
                            taken = if_at_least(yes, splat(cutoff) * mass, mass, zero)
                            above = above + taken
                            below = below + (mass - taken)
                            store(columns, j, load(columns, j) + taken)
                            store(columns, _TILE + j, load(columns, _TILE + j) + (mass - taken))
                        store(sums, 0, above)
                        store(sums, WIDTH, below)
                    else:
                        _choose(scores, row, g, i, tile, length, actions, slack, margin, sums, columns)
                    for action in range(actions):
                        by_i[row, classes + action, g, i] += total(load(sums, action * WIDTH))
                    fresh = place + 1 == n_i or groups[order[place + 1]] != groups[i]
                    for action in range(actions if fresh else 0):
                        decided = by_j[row, classes + action, g, groups[i]]
                        for j in range(length):
                            decided[start + j] = columns[action * _TILE + j]
                    for c in range(classes if fresh else 0):
                        joint = by_j[row, c, g, groups[i]]
                        for k in range(n_k):
                            for j in range(length):
                                joint[start + j] += weights[c, k] * tile[k * _TILE + j]
    keep_alive(scratch)


@part
def _choose(
    scores: Floats,
    row: int,
    g: int,
    i: int,
    tile: Any,
    length: int,
    actions: int,
    slack: float,
    margin: float,
    sums: Any,
    columns: Any,
) -> None:
    """Give each cell's mass to the action that it chooses: in `sums` for this i, and in `columns` for each j."""
    zero = splat(0.0)
    held = advance(sums, actions * WIDTH)
    for action in range(actions):
        store(sums, action * WIDTH, zero)
    for j in range(0, length, WIDTH):
        mass = zero
        top = splat(-math.inf)
        for line in range(scores.shape[1]):
            score = _masses(scores, row, line, g, i, advance(tile, j))
            mass = mass + score
            if line < actions:
                store(held, line * WIDTH, score)
                top = larger(top, score)
        needed = fma(splat(-margin), mass, top * splat(slack))
        for action in range(actions):
            taken = if_at_least(load(held, action * WIDTH), needed, mass, zero)
            mass = mass - taken
            store(sums, action * WIDTH, load(sums, action * WIDTH) + taken)
            store(columns, action * _TILE + j, load(columns, action * _TILE + j) + taken)
