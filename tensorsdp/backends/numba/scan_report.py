"""The part of the scan that turns one row's posterior into its results."""

import functools
import math
from typing import Any, NamedTuple

from numba import types
from numba.extending import overload

from tensorsdp.backends.numba.jit import part, section
from tensorsdp.backends.numba.lane_sweeps import add_square, kept_mass
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    fma,
    if_at_least,
    larger,
    load,
    splat,
    store,
    total,
)
from tensorsdp.backends.numba.wide import plus
from tensorsdp.contraction.arrays import Floats, Ints

SUMMED, OPEN, DECIDED = -1, -2, -3
"""The roles of axes. That of a folded axis is its position among those: it is open if its sensor is read."""

RESULTS = 4
"""The numbers that come before the marginals: the action, the reported number, the SDP and the spread."""


class PosteriorAxes(NamedTuple):
    """The axes of a row's posterior, and the rule."""

    sizes: Ints
    roles: Ints
    classes: Ints
    """Of each entry of the axis that is `DECIDED`."""
    weights: Floats
    reported: Floats
    slack: float
    margin: float
    variance: bool
    """Whether the spread is the variance, and not the regret."""
    scratch: int
    """The floats that `report` needs, beyond twice those of the posterior."""


@section
def report(
    axes: PosteriorAxes, read: Any, basis: Any, faults: int, shares: Any, count: int, scratch: Any, out: Any
) -> None:
    """Write the `RESULTS`, and then each axis's marginal. `shares` is overwritten."""
    _marginals(axes, basis, faults, shares, count, scratch, advance(out, RESULTS))
    outer = 1
    inner = count
    before = 1
    states = 1
    for axis in range(len(axes.sizes)):
        size = axes.sizes[axis]
        role = axes.roles[axis]
        inner //= size
        if role == SUMMED or (role >= 0 and read[2 * role] < 0):
            for block in range(outer):
                _fold(advance(shares, block * size * inner), size, inner, advance(shares, block * inner))
            continue
        if role == DECIDED:
            before = outer
            states = size
        outer *= size
    cells = outer // states
    classes = axes.weights.shape[1]
    after = cells // before
    stride = -(-cells // WIDTH) * WIDTH
    for at in range(classes * stride):
        scratch[at] = 0
    for block in range(before):
        for state in range(states):
            into = advance(scratch, axes.classes[state] * stride + block * after)
            add_into(into, into, advance(shares, (block * states + state) * after), after)
    _sweep(axes, scratch, stride, out)


@section
def _marginals(
    axes: PosteriorAxes, basis: Any, faults: int, shares: Any, count: int, scratch: Any, out: Any
) -> None:
    """A folded axis gets the shares of truthful and of stuck."""
    for axis in range(len(axes.sizes)):
        size = axes.sizes[axis]
        role = axes.roles[axis]
        count //= size
        for state in range(size):
            out[state] = total_of(advance(shares, state * count), count)
        if role >= 0:
            first = advance(basis, 2 * role * faults)
            second = advance(basis, (2 * role + 1) * faults)
            truthful = out[0] * first[0] + out[1] * second[0]
            stuck = 0.0
            for fault in range(1, faults):
                stuck += out[0] * first[fault] + out[1] * second[fault]
            out[0] = truthful
            out[1] = stuck
        _fold(shares, size, count, scratch)
        shares = scratch
        out = advance(out, size)


@part
def _sweep(axes: PosteriorAxes, masses: Any, stride: int, out: Any) -> None:
    """`masses` has a line of cells for each class."""
    actions, classes = axes.weights.shape
    zero = splat(0.0)
    lowest = splat(-math.inf)
    posterior = advance(masses, classes * stride)
    scores = advance(masses, classes * (stride + 1))
    whole = 0.0
    best = -math.inf
    chosen = 0
    reported = 0.0
    for c in range(classes):
        posterior[c] = total_of(advance(masses, c * stride), stride)
        whole += posterior[c]
    for action in range(actions):
        scores[action] = 0
        for c in range(classes):
            scores[action] += axes.weights[action, c] * posterior[c]
        best = max(best, scores[action])
    while scores[chosen] < best * axes.slack - axes.margin * whole:
        chosen += 1
    for c in range(classes):
        reported += axes.reported[chosen, c] * posterior[c] / whole
    same = other = spread = zero
    for at in range(0, stride, WIDTH):
        mass = zero
        top = lowest
        own = lowest
        earlier = lowest
        for c in range(classes):
            mass = mass + load(masses, c * stride + at)
        for action in range(actions):
            score = zero
            for c in range(classes):
                score = fma(splat(axes.weights[action, c]), load(masses, c * stride + at), score)
            if action == chosen:
                earlier = top
                own = score
            top = larger(top, score)
        kept = kept_mass(mass, own, earlier, top, splat(axes.slack), splat(-axes.margin))
        same = same + kept
        other = other + (mass - kept)
        if axes.variance:
            spread = add_square(load(masses, at), mass, splat(-reported), spread)
        else:
            spread = spread + if_at_least(kept, mass, zero, top - own)
    out[0] = chosen
    out[1] = reported
    out[2] = total(same) / total(same + other)
    out[3] = total(spread)


@part
def _fold(table: Any, size: int, inner: int, into: Any) -> None:
    """Sum out the first axis of a table. `into` may be the table, or start before it."""
    if size == 1:
        for i in range(inner):
            into[i] = table[i]
    for state in range(1, size):
        add_into(into, table if state == 1 else into, advance(table, state * inner), inner)


@part
def add_into(into: Any, a: Any, b: Any, count: int) -> None:
    whole = count - count % WIDTH
    for at in range(0, whole, WIDTH):
        store(into, at, load(a, at) + load(b, at))
    for at in range(whole, count):
        into[at] = a[at] + b[at]


def total_of(numbers: Any, count: int) -> Any:
    """The sum of so many floats or wide numbers. This body runs only where Numba is switched off."""
    return functools.reduce(plus, (numbers[at] for at in range(count)))


@overload(total_of, jit_options={"forceinline": True})
def _(numbers, count):  # type: ignore[no-untyped-def]
    def of_floats(numbers, count):  # type: ignore[no-untyped-def]
        whole = count - count % WIDTH
        sums = splat(0.0)
        for at in range(0, whole, WIDTH):
            sums = sums + load(numbers, at)
        found = total(sums)
        for at in range(whole, count):
            found += numbers[at]
        return found

    def of_wide_numbers(numbers, count):  # type: ignore[no-untyped-def]
        found = numbers[0]
        for at in range(1, count):
            found = plus(found, numbers[at])
        return found

    return of_wide_numbers if isinstance(numbers.dtype, types.Complex) else of_floats
