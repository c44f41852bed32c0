"""Where to cut a column of numbers into bins."""

import math

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints

MOST_BINS = 8
_QUANTILE_BINS = 6
_LEAST_BINS = 3  # Even where they tell nothing of the target, since they may tell of other columns.
_PLACES_TRIED = 256
_CHOICE = 1.0  # About what the best of many places gains by luck alone.


def choose_edges(numbers: Floats, labels: Ints | None) -> list[float]:
    """The inner edges: where they tell most about the labels, or at quantiles. A label below 0 is a gap."""
    values, places = np.unique(numbers[np.isfinite(numbers)], return_inverse=True)
    below = np.cumsum(np.bincount(places))  # A cut is named by the value that it follows.

    def quantiles(count: int) -> Ints:
        wanted = np.arange(1, count) * len(places) / count
        return (
            np.unique(np.minimum(np.searchsorted(below, wanted), len(values) - 2))
            if len(values) > 1
            else below[:0]
        )

    if labels is None:
        cuts = quantiles(_QUANTILE_BINS).tolist()
    else:
        own = labels[np.isfinite(numbers)]
        classes = int(labels.max()) + 1
        tried = np.arange(len(values) - 1) if len(values) <= _PLACES_TRIED else quantiles(_PLACES_TRIED)
        pieces = np.searchsorted(tried, places[own >= 0])
        counts = np.bincount(pieces * classes + own[own >= 0], minlength=(len(tried) + 1) * classes)
        cuts = tried[_informative_cuts(counts.reshape(-1, classes))].tolist()
        if not cuts:
            cuts = quantiles(_LEAST_BINS).tolist()
    return [shortest_between(values[at], values[at + 1]) for at in sorted(cuts)]


def _informative_cuts(counts: Ints) -> list[int]:
    """From the labels' counts in each piece: the best cut again and again, while it pays for its parameters."""
    sums = np.vstack([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
    price = 0.5 * (np.count_nonzero(sums[-1]) - 1) * math.log(max(sums[-1].sum(), 1)) + _CHOICE
    ends = [0, len(counts)]
    while len(ends) <= MOST_BINS:
        inner = np.setdiff1d(np.arange(1, len(counts)), ends)
        after = np.searchsorted(ends, inner)
        starts = sums[np.take(ends, after - 1)]
        stops = sums[np.take(ends, after)]
        gains = _surprise(stops - starts) - _surprise(sums[inner] - starts) - _surprise(stops - sums[inner])
        if not len(inner) or gains.max() <= price:
            break
        ends = sorted([*ends, int(inner[gains.argmax()])])
    return [end - 1 for end in ends[1:-1]]


def _surprise(counts: Ints) -> Floats:
    """The negative log-likelihood of each line of counts under its own shares."""
    totals = counts.sum(axis=1, keepdims=True)
    return -(counts * np.log(np.maximum(counts, 1) / np.maximum(totals, 1))).sum(axis=1)


def shortest_between(low: float, high: float) -> float:
    """The number with the fewest digits in (low, high].

    >>> shortest_between(1.23, 1.78), shortest_between(96, 130), shortest_between(-3, 2), shortest_between(4, 5)
    (1.5, 100.0, 0.0, 5.0)
    """
    middle = low / 2 + high / 2
    rounded = (0.0, *(float(f"{each:.{digits}g}") for digits in range(1, 18) for each in (middle, high)))
    # An edge within a float32's round-off of `low` would take that number for itself.
    return next(
        (
            each
            for each in rounded
            if low < each <= high and float(np.float32(np.clip(each, -1e38, 1e38))) != low
        ),
        float(high),
    )
