"""Proven bounds on the tail of a sum of independent terms, by convolution on a lattice.

Each term is rounded to a multiple of the step. The sum of the rounding errors lies between the sums of their
extremes, and, but for a small known probability, within Hoeffding's range about its mean: about √n steps,
not n. Tails that are trimmed, and the round-off of the FFT, widen the bounds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats

POINT_BYTES = 64
"""What a convolution takes for each point of its result."""

_POINT_WORK = 12  # Operations for each point and halving of an FFT convolution.
_DIRECT = 2**14  # Below this product of lengths, a direct convolution is quicker.
_EPSILON = float(np.finfo(np.float64).eps)


class Term(NamedTuple):
    """Finite values, and their probabilities, which may sum to less than 1."""

    values: Floats
    masses: Floats


class Budget:
    """What is left to spend."""

    def __init__(self, operations: float, points: float) -> None:
        self.operations = operations
        self.points = points

    def spend(self, points: float) -> None:
        self.operations -= _POINT_WORK * points * math.log2(points + 1)
        if points > self.points or self.operations < 0:
            raise OverBudget


class OverBudget(Exception):
    """The lattice is too fine for the limits."""


class _Pmf(NamedTuple):
    start: int
    masses: Floats
    terms: int


def tail_bounds(
    terms: Sequence[Term],
    level: float,
    blur: float,
    step: float,
    risk: float,
    budget: Budget,
    workers: Workers,
) -> tuple[float, float]:
    """Bounds on the probability that the terms sum to `level` or more, where that is known to within `blur`.

    `risk` is about how much may be given away to trimming, and to Hoeffding's inequality. The first term is
    not rounded, so it should be the one with the most values.
    """
    first, *rest = terms
    trim = risk / (4 * len(terms))
    stack: list[_Pmf] = []
    origins = []
    least = 0.0
    most = 0.0
    mean = 0.0
    squares = 0.0
    trimmed = 0.0
    noise = 0.0

    def convolve() -> None:
        nonlocal trimmed, noise
        b, a = stack.pop(), stack.pop()
        points = len(a.masses) + len(b.masses) - 1
        budget.spend(points)
        masses = _convolve(a.masses, b.masses)
        # An FFT errs by about eps·log(n) in the 2-norm, and the 1-norm is at most √n times that.
        noise += 16 * _EPSILON * math.sqrt(points) * math.log2(2 * points) + 2 * _EPSILON * min(points, 128)
        rising = np.cumsum(masses)
        falling = np.cumsum(masses[::-1])
        low = min(int(np.searchsorted(rising, trim)), points - 1)
        high = max(points - int(np.searchsorted(falling, trim)), low + 1)
        trimmed += 2 * trim * (high - low < points)
        stack.append(_Pmf(a.start + b.start + low, masses[low:high], a.terms + b.terms))
        workers.advance()

    for values, masses in rest:
        rare = masses < trim / len(masses)
        if rare.any() and not rare.all():
            values = values[~rare]
            masses = masses[~rare]
            trimmed = trimmed + trim
        origin = values[masses.argmax()]
        places = np.rint((values - origin) / step)
        errors = values - origin - places * step
        low = errors.min()
        high = errors.max()
        start = places.min()
        origins.append(origin)
        least = least + low
        most = most + high
        squares = squares + (high - low) ** 2
        mean += errors @ masses / masses.sum()
        budget.spend(places.max() - start + 1)
        stack.append(_Pmf(int(start), np.bincount((places - start).astype(np.intp), masses).view(float), 1))
        while len(stack) > 1 and stack[-1].terms >= stack[-2].terms:
            convolve()
    while len(stack) > 1:
        convolve()
    start, masses, _ = stack[0] if stack else _Pmf(0, np.ones(1), 0)
    tails = np.append(np.cumsum(masses[::-1])[::-1], 0)
    noise += _EPSILON * (len(masses) + sum(len(term.values) for term in terms))
    needed = level - math.fsum(origins) - first.values

    def tail(error: float) -> float:
        places = np.clip(np.ceil((needed - error) / step) - start, 0, len(masses))
        return float(first.masses @ tails[places.astype(np.intp)])

    spread = math.sqrt(squares * math.log(1 / risk) / 2)
    lower = max(tail(least - blur), tail(mean - spread - blur) - risk)
    upper = min(tail(most + blur), tail(mean + spread + blur) + risk)
    return lower - noise, upper + trimmed + noise


def _convolve(a: Floats, b: Floats) -> Floats:
    if len(a) * len(b) <= _DIRECT:
        return np.convolve(a, b)
    from scipy import fft

    points = len(a) + len(b) - 1
    size = fft.next_fast_len(points, real=True)
    return np.maximum(fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)[:points], 0)
