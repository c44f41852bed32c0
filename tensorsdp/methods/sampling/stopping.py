"""How many draws to make, so that the interval is valid whenever drawing stops.

Every interval is Clopper and Pearson's, at a number of draws that was fixed without looking at those draws.
With a level to reach, there is a fixed list of *looks*, which share the chance of error between them. Without
one, a pilot sample chooses the number, and is then thrown away.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Floats, Ints

Count = Callable[[Ints, Ints, Ints], Ints]
"""From some rows, and the numbers at which each one's draws start and stop, to its successes: `(rows, entries)`."""

_PILOT_START = 2**60  # The pilot's draws have numbers of their own.
_PILOT_ERROR = 1e-4  # Too few draws would miss the tolerance, though not the confidence.
_MOST_DRAWS = 1e15


class Estimate(NamedTuple):
    """Shares of successes and their intervals, each `(rows, entries)`, and each row's draws."""

    share: Floats
    lower: Floats
    upper: Floats
    draws: Ints


def clopper_pearson(successes: Any, draws: Any, error: Any) -> tuple[Floats, Floats]:
    """The exact two-sided interval for a binomial probability, which misses it at most this often."""
    from scipy.special import betaincinv

    failures = draws - successes
    lower = np.where(successes > 0, betaincinv(np.maximum(successes, 1e-9), failures + 1, error / 2), 0)
    upper = np.where(failures > 0, 1 - betaincinv(np.maximum(failures, 1e-9), successes + 1, error / 2), 1)
    return lower, upper


def draws_for(share: Any, tolerance: float, error: float) -> Ints:
    """Enough draws for a half-width of `tolerance`, if this share of them succeed."""
    draws = np.full(np.shape(share), 4.0)
    while True:
        lower, upper = clopper_pearson(share * draws, draws, error)
        excess = (upper - lower) / (2 * tolerance)
        if not (short := (excess > 1) & (draws < _MOST_DRAWS)).any():
            return np.minimum(draws, _MOST_DRAWS).astype(np.int64)
        draws = np.where(short, np.ceil(draws * np.clip(excess**1.5, 1.005, 100)), draws)


@functools.lru_cache(256)
def most_draws(tolerance: float, error: float) -> int:
    """The draws that reach `tolerance` whatever the share."""
    return int(draws_for(0.5, tolerance, error))


def to_tolerance(count: Count, rows: Ints, tolerance: float, error: float, affordable: int) -> Estimate:
    """Draw until each entry's interval is as narrow as `tolerance`, or until no more draws are affordable."""
    draws = np.full(len(rows), min(most_draws(tolerance, error), affordable))
    pilot, start = min(tuning.PILOT, int(draws[0]) // 16), np.zeros_like(draws)
    if pilot >= 100:
        successes = count(rows, start + _PILOT_START, start + _PILOT_START + pilot)
        hardest = np.minimum(successes, pilot - successes).max(axis=1, initial=0)
        share = np.minimum(clopper_pearson(hardest, pilot, _PILOT_ERROR)[1], 0.5)
        draws = np.minimum(draws_for(share, tolerance, error), affordable - pilot)
    successes = count(rows, start, draws)
    lower, upper = clopper_pearson(successes, draws[:, None], error)
    return Estimate(successes / draws[:, None], lower, upper, draws + pilot * (pilot >= 100))


class Looks(NamedTuple):
    """The numbers of draws at which a row is looked at, and each look's share of the chance of error."""

    draws: Ints
    errors: Floats


@functools.lru_cache(256)
def looks_for(level: float, tolerance: float, error: float) -> Looks:
    """At the last look, an interval that still holds the level is as narrow as `tolerance`."""
    hardest = min(max(0.5, level - tolerance), level + tolerance)
    last = int(draws_for(hardest, tolerance, tuning.LAST_LOOK * error))
    steps = max(0, round(math.log(last / tuning.FIRST_LOOK, tuning.LOOK_GROWTH)))
    # Whole vectors of draws cost no more than a part of one.
    draws = np.unique(
        np.ceil(np.geomspace(tuning.FIRST_LOOK, last, steps + 1)[:-1] / 16).astype(np.int64) * 16
    )
    draws = draws[draws < last]
    weights = draws**tuning.LOOK_WEIGHT
    errors = np.append(weights / weights.sum() * (1 - tuning.LAST_LOOK), tuning.LAST_LOOK) * error
    return Looks(np.append(draws, last), errors)


def to_verdict(
    count: Count, rows: Ints, level: float, tolerance: float, error: float, affordable: int, most: Ints
) -> Estimate:
    """Draw until each row's interval lies on one side of the level, or is as narrow as `tolerance`.

    A row that cannot afford its next look takes that look early. One that has had its `most` draws stops at that
    look.
    """
    successes, draws = np.zeros((2, len(rows)), np.int64)
    lower, upper, going = np.zeros(len(rows)), np.ones(len(rows)), np.arange(len(rows))
    for look, share in zip(*looks_for(level, tolerance, error), strict=True):
        stops = np.full(len(going), min(look, affordable))
        successes[going] += count(rows[going], draws[going], stops)[:, 0]
        draws[going] = stops
        lower[going], upper[going] = low, high = clopper_pearson(successes[going], stops, share)
        going = going[~settled(low, high, level, tolerance) & (stops < np.minimum(affordable, most[going]))]
        if not len(going):
            break
    return Estimate((successes / draws)[:, None], lower[:, None], upper[:, None], draws)


def settled(lower: Any, upper: Any, level: Any, tolerance: Any) -> Any:
    """Whether an interval needs no more work. A level of NaN is none."""
    return (lower >= level) | (upper < level) | (upper - lower <= 2 * tolerance)
