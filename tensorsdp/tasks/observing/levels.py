"""The lowest levels of `min_sdp` at which few enough cases are missed.

The order of a case's tests does not depend on the levels. So each case has a *peak*: the highest SDP that any decision
other than its full one reaches along its path. A level above that cannot miss it. For each full decision, the binomial
tail says how many of its cases may lie above the level, as in split conformal prediction.
"""

import math
from dataclasses import replace

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import ends_of
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.model.rules.base import SLACK
from tensorsdp.tasks.evaluate import stopping_task
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.tasks.observing.policy import CoveredCases, Policy

ROUND_OFF = 1e-9  # A level lies this far above a peak, since an exact SDP may differ in its last digits.
_ROUNDS = 10  # Of halving.
_LEAST_DOUBT = 1e-4
_CLOSE_ENOUGH = 0.1  # The halving ends once the level is known to within this share of 1 − level.


def misses_allowed(count: int, share: float, error: float) -> int:
    """How many of so many cases may be missed; or -1 if they are too few to promise this share at all.

    Take the n cases of one full decision, and set the level just above all but k of their peaks. Suppose that a share
    above `miss` of future cases had a peak at that level or higher. Then each of the n had a chance above `miss` of
    lying there too, and yet at most k did. The probability of that is below the binomial tail Pr(Bin(n, miss) ≤ k). So
    k is the largest number for which that tail is at most the chance of error.
    """
    from scipy.special import bdtr

    return int(np.count_nonzero(bdtr(np.arange(count), count, share) <= error)) - 1


def wrong_steps(
    engine: Engine, evidence: Evidence, tests: Candidates, full: Ints, workers: Workers
) -> tuple[Ints, Evidence]:
    """Take every case through all its tests. Gives the case and the reading of each step with another decision."""
    cases = CoveredCases(engine.spec, evidence, tests)
    owners = [np.zeros(0, np.intp)]
    covered = [cases.is_covered[:, :0]]
    left = float(evidence.rows)
    for turn in Policy(tests, stops=False).turns(engine, cases, np.arange(evidence.rows), workers.scaled(0)):
        is_wrong = turn.action != full[turn.tested]
        owners.append(turn.tested[is_wrong])
        covered.append(turn.was_covered[:, is_wrong])
        done = len(turn.tested) / max(len(tests.names), 1)
        workers.advance(done)
        left -= done
    workers.advance(max(left, 0))
    rows = np.concatenate(owners)
    return rows, evidence.take(rows).without(np.hstack(covered))


def level_above(engine: Engine, steps: Evidence, cases: Ints, most: int, workers: Workers) -> float:
    """The lowest level found at which at most so many of the cases could stop at one of these steps.

    Where a verdict is sampled, a step counts with the upper end of its interval: the same draws give the same interval
    at every level, and a verdict is refused as soon as that end is below its level. So the promise holds for the draws
    too.
    """
    _, cases = np.unique(cases, return_inverse=True)
    if cases.max(initial=-1) < most:
        return ROUND_OFF
    task = stopping_task(engine.spec)
    lower, upper = _narrowed(engine, task, steps, cases, most, workers)
    if (lower < upper).any():
        # `evaluate` gives one look the chance of error that `next` shares among all. Its `stable` must hold too.
        upper = np.maximum(upper, _narrowed(engine, replace(task, looks=1), steps, cases, most, workers)[1])
    return _decisive_peak(upper, cases, most) / SLACK + ROUND_OFF


def _decisive_peak(sdps: Floats, cases: Ints, most: int) -> float:
    """From the SDP of each step: the highest peak of a case, but for the `most` that may be missed."""
    peaks = np.zeros(cases.max() + 1)
    np.maximum.at(peaks, cases, sdps)
    return float(np.sort(peaks)[-1 - most])


def _narrowed(
    engine: Engine, task: SameDecision, steps: Evidence, cases: Ints, most: int, workers: Workers
) -> tuple[Floats, Floats]:
    """An interval for each step's SDP. Verdicts at a few levels narrow only those that could hold the decisive peak."""
    lower = np.zeros(steps.rows)
    upper = np.ones(steps.rows)
    level = 0.0
    for _ in range(_ROUNDS):
        low, high = (_decisive_peak(ends, cases, most) for ends in (lower, upper))
        last = level
        level = _level_between(low, high)
        open_steps = np.flatnonzero((lower < level) & (upper > level))
        if high - low <= (1 - high) * _CLOSE_ENOUGH or level == last or not len(open_steps):
            break
        below, above = ends_of(engine.run(replace(task, level=level), steps.take(open_steps), workers))
        if (tolerance := engine.spec.options.tolerance) is not None:
            # An interval that is this narrow ends the draws at every level, so it passes none above its lower end.
            above = np.where(above - below <= 2 * tolerance, below, above)
        lower[open_steps] = np.maximum(lower[open_steps], below)
        upper[open_steps] = np.minimum(upper[open_steps], above)
    return lower, upper


def _level_between(low: float, high: float) -> float:
    """Levels matter by their distance from 1, so this halves that distance on a logarithmic scale.

    That is the geometric mean of 1 − low and 1 − high. The latter has a floor, so that a `high` of 1 still moves.
    """
    floor = min(_LEAST_DOUBT, (1 - low) / 100)
    return 1 - math.sqrt((1 - low) * max(1 - high, floor))
