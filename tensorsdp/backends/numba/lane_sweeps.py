"""The parts of the lane kernels that sum over a row's cells, for each kind of rule.

`left` and `right` point to the halves, and `n_g`, `n_i`, `n_j` and `n_k` are their `Extent`.
"""

import math
from typing import Any

from tensorsdp.backends.numba.jit import part, section
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    fma,
    if_at_least,
    larger,
    load,
    pointer,
    splat,
    store,
)
from tensorsdp.contraction.arrays import Floats

LEAST = 1e-300
"""Divisors are raised to this, which makes 0/0 = 0."""

LEFT, RIGHT, SCRATCH, HAS_HALVES, EXTENT, CLASSES, SPREAD, ACTIONS, SCORES, SHAPE = (
    0,
    1,
    2,
    3,
    4,
    8,
    9,
    10,
    11,
    12,
)
"""The entries of a kernel's `shape`, and its length. The first three are places in the workspace."""

NO_SPREAD, REGRET, VARIANCE = range(3)


@part
def extent(shape: Any) -> tuple[int, int, int, int]:
    return shape[EXTENT], shape[EXTENT + 1], shape[EXTENT + 2], shape[EXTENT + 3]


@part
def tally(yes: Any, mass: Any, cutoff: Any, above: Any, below: Any) -> tuple[Any, Any]:
    """Add a cell's mass to the side of the threshold that its Q = yes / mass falls on."""
    needed = cutoff * mass
    return if_at_least(yes, needed, above + mass, above), if_at_least(yes, needed, below, below + mass)


@part
def add_square(yes: Any, mass: Any, less_mean: Any, squares: Any) -> Any:
    """The squared division: add mass · (Q − p)², as (yes − p · mass)² / mass."""
    centred = fma(less_mean, mass, yes)
    return fma(centred, centred / larger(mass, splat(LEAST)), squares)


@part
def kept_mass(mass: Any, own: Any, earlier: Any, top: Any, slack: Any, less_margin: Any) -> Any:
    """A cell's mass if it chooses the row's action, and else 0.

    The scores are that action's own, the best of the actions before it, and the best of all.
    """
    needed = fma(less_margin, mass, top * slack)
    zero = splat(0.0)
    return if_at_least(earlier, needed, zero, if_at_least(own, needed, mass, zero))


@section
def normalise(left: Any, right: Any, n_g: int, n_i: int, n_j: int, n_k: int) -> tuple[Any, Any]:
    """Pr(s) and Pr(d | s). The classes (d, not-d) of `left` become (d, either), over Pr(s)."""
    yes = no = splat(0.0)
    for g in range(n_g):
        for k in range(n_k):
            weight = some_yes = some_no = splat(0.0)
            for j in range(n_j):
                weight = weight + load(right, ((g * n_j + j) * n_k + k) * WIDTH)
            for i in range(n_i):
                pair = ((g * n_i + i) * n_k + k) * 2 * WIDTH
                some_yes = some_yes + load(left, pair)
                some_no = some_no + load(left, pair + WIDTH)
            yes = fma(some_yes, weight, yes)
            no = fma(some_no, weight, no)
    evidence = larger(yes + no, splat(LEAST))
    scale = splat(1.0) / evidence
    for pair in range(0, n_g * n_i * n_k * 2 * WIDTH, 2 * WIDTH):
        some_yes = load(left, pair) * scale
        store(left, pair, some_yes)
        store(left, pair + WIDTH, fma(load(left, pair + WIDTH), scale, some_yes))
    return evidence, yes / evidence


@part
def _two_cells(a: Any, b0: Any, n_k: int, has_second: bool) -> tuple[Any, Any, Any, Any]:
    """Pr(d, h | s) and Pr(h | s) of two neighbouring cells. Without a second, the first comes twice."""
    b1 = advance(b0, n_k * WIDTH if has_second else 0)
    x0 = load(a, 0)
    x1 = load(a, WIDTH)
    y0 = load(b0, 0)
    y1 = load(b1, 0)
    yes0 = x0 * y0
    mass0 = x1 * y0
    yes1 = x0 * y1
    mass1 = x1 * y1
    for k in range(WIDTH, n_k * WIDTH, WIDTH):
        x0 = load(a, 2 * k)
        x1 = load(a, 2 * k + WIDTH)
        y0 = load(b0, k)
        y1 = load(b1, k)
        yes0 = fma(x0, y0, yes0)
        mass0 = fma(x1, y0, mass0)
        yes1 = fma(x0, y1, yes1)
        mass1 = fma(x1, y1, mass1)
    return yes0, mass0, yes1, mass1


@part
def choose_range(ranges: Floats, mean: Any, own: Any) -> None:
    """Under a rule with `ranges`: write to `own` the line of each row's action."""
    for line in range(len(ranges)):  # They rise, so each lane's last update is at its own.
        for at in range(ranges.shape[1]):
            store(
                own,
                at * WIDTH,
                if_at_least(mean, splat(ranges[line, 0]), splat(ranges[line, at]), load(own, at * WIDTH)),
            )


@part
def sweep_ranges(
    left: Any, right: Any, shape: Any, ranges: Floats, own: Any, mean: Any, spread: int
) -> tuple[Any, Any, Any]:
    """The mass whose Q lies in the range of each row's action, all the mass, and the spread."""
    n_g, n_i, n_j, n_k = extent(shape)
    zero = splat(0.0)
    low = load(own, 0)
    high = load(own, WIDTH)
    leads = advance(own, 7 * WIDTH)
    others = len(ranges) - 1 if spread == REGRET else 0
    less_mean = zero - mean
    for line in range(others):  # What each other action's score exceeds the row's own by.
        for at in range(2):
            other = if_at_least(
                splat(ranges[line, 0]), low, splat(ranges[line + 1, 3 + at]), splat(ranges[line, 3 + at])
            )
            store(leads, (2 * line + at) * WIDTH, other - load(own, (3 + at) * WIDTH))
    all_same = all_mass = all_lost = zero
    for g in range(n_g):
        for i in range(n_i):
            a = advance(left, (g * n_i + i) * n_k * 2 * WIDTH)
            same = total = lost = zero
            for j in range(0, n_j, 2):
                yes0, mass0, yes1, mass1 = _two_cells(
                    a, advance(right, (g * n_j + j) * n_k * WIDTH), n_k, j + 1 < n_j
                )
                if j + 1 == n_j:
                    yes1 = mass1 = zero
                same = same + (_within(yes0, mass0, low, high) + _within(yes1, mass1, low, high))
                total = total + (mass0 + mass1)
                if spread == VARIANCE:
                    lost = add_square(yes0, mass0, less_mean, lost)
                    if j + 1 < n_j:
                        lost = add_square(yes1, mass1, less_mean, lost)
                if spread == REGRET:
                    lead0 = lead1 = zero
                    for line in range(others):
                        base = load(leads, 2 * line * WIDTH)
                        slope = load(leads, (2 * line + 1) * WIDTH)
                        lead0 = larger(lead0, fma(slope, yes0, base * mass0))
                        lead1 = larger(lead1, fma(slope, yes1, base * mass1))
                    lost = lost + (lead0 + lead1)
            all_same = all_same + same
            all_mass = all_mass + total
            all_lost = all_lost + lost
    return all_same, all_mass, all_lost


@part
def _within(yes: Any, mass: Any, low: Any, high: Any) -> Any:
    zero = splat(0.0)
    return if_at_least(yes, high * mass, zero, if_at_least(yes, low * mass, mass, zero))


@part
def _weigh(matrix: Any, height: int, classes: int, masses: Any, out: Any) -> None:
    """out = matrix · masses, for a matrix that all rows share."""
    for line in range(height):
        score = splat(0.0)
        for c in range(classes):
            score = fma(splat(matrix[line * classes + c]), load(masses, c * WIDTH), score)
        store(out, line * WIDTH, score)


@part
def decide(left: Any, right: Any, shape: Any, rule: Floats, scratch: Any) -> tuple[Any, Any, Any]:
    """Under any rule: Pr(s), the action chosen, and the number that is reported beside it."""
    n_g, n_i, n_j, n_k = extent(shape)
    classes = shape[CLASSES]
    actions = shape[ACTIONS]
    zero = splat(0.0)
    masses = scratch
    weighted = len(rule) > 3
    for c in range(classes):
        store(masses, c * WIDTH, zero)
    for g in range(n_g):
        for k in range(n_k):
            weight = zero
            for j in range(n_j):
                weight = weight + load(right, ((g * n_j + j) * n_k + k) * WIDTH)
            for i in range(n_i):
                some = advance(left, ((g * n_i + i) * n_k + k) * classes * WIDTH)
                for c in range(0, classes * WIDTH, WIDTH):
                    store(masses, c, fma(load(some, c), weight, load(masses, c)))
    evidence = zero
    for c in range(classes):
        evidence = evidence + load(masses, c * WIDTH)
    scores = advance(masses, classes * WIDTH if weighted else 0)
    if weighted:
        _weigh(advance(pointer(rule), 3), actions, classes, masses, scores)
    top = load(scores, 0)
    for action in range(1, actions):
        top = larger(top, load(scores, action * WIDTH))
    needed = fma(splat(-rule[2]), evidence, top * splat(rule[1]))
    chosen = zero
    for action in range(actions - 1, -1, -1):
        chosen = if_at_least(load(scores, action * WIDTH), needed, splat(action), chosen)
    if weighted:
        _weigh(advance(pointer(rule), 3 + shape[SCORES] * classes), actions, classes, masses, scores)
    reported = zero
    for action in range(actions):
        reported = if_at_least(chosen, splat(action), load(scores, action * WIDTH), reported)
    evidence = larger(evidence, splat(LEAST))
    return evidence, chosen, reported / evidence


@part
def sweep_scores(
    left: Any, right: Any, shape: Any, rule: Floats, chosen: Any, scratch: Any
) -> tuple[Any, Any, Any]:
    """Under any rule: the mass that keeps each row's action, the mass that changes it, and the regret."""
    n_g, n_i, n_j, n_k = extent(shape)
    classes = shape[CLASSES]
    actions = shape[ACTIONS]
    height = shape[SCORES]
    zero = splat(0.0)
    lowest = splat(-math.inf)
    slack = splat(rule[1])
    less_margin = splat(-rule[2])
    all_same = all_other = all_regret = zero
    for g in range(n_g):
        for i in range(n_i):
            a = advance(left, (g * n_i + i) * n_k * classes * WIDTH)
            if len(rule) > 3:
                for k in range(n_k):
                    masses = advance(a, k * classes * WIDTH)
                    scores = advance(scratch, k * height * WIDTH)
                    _weigh(advance(pointer(rule), 3), height, classes, masses, scores)
                a = scratch
            same = other = regret = zero
            for j in range(n_j):
                b = advance(right, (g * n_j + j) * n_k * WIDTH)
                mass = zero
                top = lowest
                own = lowest
                earlier = lowest
                for line in range(height):
                    score = load(a, line * WIDTH) * load(b, 0)
                    for k in range(1, n_k):
                        score = fma(load(a, (k * height + line) * WIDTH), load(b, k * WIDTH), score)
                    mass = mass + score
                    if line < actions:  # Each lane's last update is at its own action.
                        earlier = if_at_least(chosen, splat(line), top, earlier)
                        own = if_at_least(chosen, splat(line), score, own)
                        top = larger(top, score)
                kept = kept_mass(mass, own, earlier, top, slack, less_margin)
                same = same + kept
                other = other + (mass - kept)
                regret = regret + (top - own)
            all_same = all_same + same
            all_other = all_other + other
            all_regret = all_regret + regret
    return all_same, all_other, all_regret
