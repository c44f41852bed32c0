"""When to stop drawing.

Each draw gives a term in [0, 1], and the terms' mean is wanted. The interval is an empirical Bernstein confidence
sequence (Waudby-Smith and Ramdas, 2024), which holds at every number of draws at once. So drawing may stop at any time
and for any reason. It weighs each batch of terms by a *bet*, which may depend only on the earlier batches.

Each end of the interval has bets of its own. For x ≥ −1 and 0 ≤ λ < 1, exp(λx − ψ(λ)x²) ≤ 1 + λx, where
ψ(λ) = −ln(1 − λ) − λ (Fan, Grama and Liu, 2015). Here x is a term's distance from a guess at the mean, over the *room*:
how far a term can lie from that guess on the side that loses the bet. Where terms are rare, the lower end has little
room, and so can bet far more.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Bools, Floats, Ints

Count = Callable[[Ints, Ints, Ints], Floats]
"""From some rows, and the numbers at which each one's draws start and stop, to its sums: `(rows, entries)`."""

_LEAST_VARIANCE = 1e-12
# An estimate this many times less than a half-width below the level is about two deviations below it.
_HASTE = 3


class Estimate(NamedTuple):
    """Probabilities and their intervals, each `(rows, entries)`, and each row's draws."""

    share: Floats
    lower: Floats
    upper: Floats
    draws: Ints


class ConfidenceSequence:
    """For each row and entry, an interval for the mean of its terms. Later intervals lie within earlier ones.

    What differs between the lower end and the upper one has a first axis of two.
    """

    def __init__(self, rows: int, entries: int, error: float, largest: Any = 1) -> None:
        """`largest` is the most that each mean can be."""
        self.draws = np.zeros(rows, np.int64)
        self.lower = np.zeros((rows, entries))
        self.upper = np.ones((rows, entries)) * largest
        self._sums, self._squares = np.zeros((2, rows, entries))
        self._weighted, self._bets, self._penalties = np.zeros((3, 2, rows, entries))
        self.log_odds = math.log(2 / error)

    def mean(self, rows: Ints) -> Floats:
        return np.clip(
            self._sums[rows] / np.maximum(self.draws[rows, None], 1), self.lower[rows], self.upper[rows]
        )

    def variance(self, rows: Ints) -> Floats:
        """Of the terms so far, with one imagined term that keeps a few draws from making it too small."""
        draws = self.draws[rows, None] + 1
        return np.maximum(
            (self._squares[rows] + 0.25) / draws - (self._sums[rows] / draws) ** 2, _LEAST_VARIANCE
        )

    def room(self, rows: Ints) -> Floats:
        """Below and above the guess at the mean. A bet times its room must be less than 1."""
        guess = (self._sums[rows] + 0.25) / (self.draws[rows, None] + 1)
        return np.array([guess, 1 - guess])

    def add(self, rows: Ints, stops: Ints, bets: Floats, sums: Floats, squares: Floats) -> None:
        """Take in the draws up to `stops`, by the sums of their terms and of their squares."""
        draws = (stops - self.draws[rows])[:, None]
        room = self.room(rows)
        deviations = np.maximum(squares - 2 * room[0] * sums + draws * room[0] ** 2, 0)
        self._penalties[:, rows] += _penalty(bets, room) * deviations
        self._weighted[:, rows] += bets * sums
        self._bets[:, rows] += bets * draws
        self._sums[rows] += sums
        self._squares[rows] += squares
        self.draws[rows] = stops
        middle = self._weighted[:, rows] / self._bets[:, rows]
        half = (self.log_odds + self._penalties[:, rows]) / self._bets[:, rows]
        self.lower[rows] = np.clip(middle[0] - half[0], self.lower[rows], self.upper[rows])
        self.upper[rows] = np.clip(middle[1] + half[1], self.lower[rows], self.upper[rows])


def _penalty(bets: Floats, room: Floats) -> Floats:
    """What a bet pays for each squared distance of a term from the guess."""
    stakes = bets * room
    return (-np.log1p(-stakes) - stakes) / room**2


class Aim(NamedTuple):
    """What is wanted of each row's SDP, which is 1 − `scale` × the mean of its terms."""

    scale: Floats
    """(rows, 1). It may be above 1."""
    tolerance: Callable[[Floats], Floats]
    """The half-width that is enough, given the estimates."""
    level: float | None = None
    """That of a verdict."""
    gives_up: bool = False
    """Whether only a proof that the level is reached matters. Drawing then ends once that looks unlikely."""


def next_look(draws: Any) -> Ints:
    """Whole vectors of draws cost no more than a part of one."""
    return (np.ceil((draws * tuning.LOOK_GROWTH + tuning.FIRST_LOOK) / 16) * 16).astype(np.int64)


def bets_for_any_level(sequence: ConfidenceSequence, rows: Ints, stops: Ints) -> Floats:
    """These shrink as the draws grow. They do not depend on the level, so neither do the intervals of a verdict.

    That is what lets `calibrate` tell from one interval what a verdict would be at every level above it.
    """
    horizon = stops[:, None] + tuning.BET_HORIZON
    bets = tuning.BOLDNESS * np.sqrt(2 * sequence.log_odds / (sequence.variance(rows) * horizon))
    return np.where(sequence.draws[rows, None] == 0, tuning.FIRST_BET, np.minimum(bets, tuning.LARGEST_BET))


def draw_until_enough(count: Count, rows: Ints, entries: int, aim: Aim, error: float, most: Ints) -> Estimate:
    """Draw until each interval lies on one side of the level or is narrow enough, or its row has had its `most` draws.

    `count` gives the sums of the terms and then of their squares, or the first alone if every term is 0 or 1.
    """
    sequence = ConfidenceSequence(len(rows), entries, error, 1 / np.maximum(aim.scale, 1))
    going = np.arange(len(rows))

    def estimate(some: Ints) -> tuple[Floats, Floats, Floats]:
        scale = aim.scale[some]
        means = np.array([sequence.mean(some), sequence.upper[some], sequence.lower[some]])
        share, lower, upper = np.maximum(1 - scale * means, 0)
        return share, lower, upper

    while len(going):
        draws = sequence.draws[going]
        if aim.level is None:
            wanted = aim.tolerance(estimate(going)[0]) / aim.scale[going]
            affordable = np.sqrt(2 * sequence.log_odds * sequence.variance(going) / most[going, None])
            stops, bets = _toward_tolerance(sequence, going, np.maximum(wanted, affordable))
            stops = np.minimum(stops, most[going])
        else:
            stops = np.minimum(next_look(draws), most[going])
            bets = bets_for_any_level(sequence, going, stops)
        sums = count(rows[going], draws, stops)
        sequence.add(going, stops, bets, sums[:, :entries], sums[:, -entries:])
        share, lower, upper = estimate(going)
        level = math.nan if aim.level is None else aim.level
        tolerance = aim.tolerance(share)
        if aim.gives_up and aim.level is not None:
            is_provable = (1 - level) * most[going, None] > sequence.log_odds * aim.scale[going]
            tolerance = np.where(is_provable, np.maximum(tolerance, _HASTE * (level - share)), 1)
        is_done = settled(lower, upper, level, tolerance)
        going = going[~is_done.all(axis=1) & (stops < most[going])]
    return Estimate(*estimate(np.arange(len(rows))), sequence.draws)


def _toward_tolerance(sequence: ConfidenceSequence, rows: Ints, half_width: Floats) -> tuple[Ints, Floats]:
    """The next look, and the bets that reach this half-width with the fewest draws."""
    variance = sequence.variance(rows)
    draws = sequence.draws[rows]
    room = sequence.room(rows)

    def bets_and_draws(reach: Floats) -> tuple[Floats, Floats]:
        """For each end to come within so much of the mean."""
        bets = np.minimum(reach / (variance + room * reach), tuning.LARGEST_PLANNED_BET / room)
        return bets, sequence.log_odds / (bets * reach - _penalty(bets, room) * variance)

    # The end that has more room to lose in gets more of the width. And the lower end is never below 0.
    excess = (room[1] - room[0]) * half_width / (variance + half_width) / 4
    below = np.minimum(half_width * (1 - excess), room[0])
    bets, each_end = bets_and_draws(np.array([below, 2 * half_width - below]))
    needed = each_end[1].max(axis=1).clip(max=1e15)
    stops = np.clip(
        needed, draws * tuning.LEAST_GROWTH, np.maximum(draws, tuning.FIRST_LOOK) * tuning.MOST_GROWTH
    )
    return (stops // 16 * 16 + 16).astype(np.int64), bets


def settled(lower: Any, upper: Any, level: Any, tolerance: Any) -> Bools:
    """Whether an interval needs no more work. A level of NaN is none."""
    return (lower >= level) | (upper < level) | (upper - lower <= 2 * tolerance)


def most_draws(tolerance: float, error: float) -> int:
    """About how many draws reach `tolerance` at the largest variance."""
    return int(min(math.log(2 / error) / (2 * tolerance**2) + tuning.FIRST_LOOK, 1e15))


def clopper_pearson(successes: Any, draws: Any, error: Any) -> tuple[Floats, Floats]:
    """The exact interval for a binomial probability, where the number of draws was fixed beforehand."""
    from scipy.special import betaincinv

    failures = draws - successes
    lower = np.where(successes > 0, betaincinv(np.maximum(successes, 1e-9), failures + 1, error / 2), 0)
    upper = np.where(failures > 0, 1 - betaincinv(np.maximum(failures, 1e-9), successes + 1, error / 2), 1)
    return lower, upper
