"""How many groups to fit. More of them make every later query slower, so it is the fewest that are about as good."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.learning.mixture import Mixture, TrainingRows, fit

_TRIED = (1, 2, 4, 8, 16)  # Groups in each class, in one run.
_ALL_GROUPS, _LEAST_A_CLASS, _MOST_RUNS = 64, 6, 6  # About how many a network has at most, over all runs.
_CHOOSING_ROWS, _HELD_OUT_ROWS, _FOLDS = 4000, 1000, 4
_ABOUT_AS_GOOD = 0.005  # As a share of the best log loss, most of which no model could take away.


def folds_of(rows: int, most_rows: int, wanted: int, random: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """Pairs of rows to fit and rows to hold out: as many folds as it takes to hold out the `wanted` number."""
    parts = np.array_split(random.permutation(rows)[:most_rows], min(_FOLDS, rows))
    count = min(len(parts), -(-wanted // len(parts[0])))
    return [(np.concatenate(parts[:at] + parts[at + 1 :]), parts[at]) for at in range(count)]


def best_mixture(
    rows: TrainingRows, random: np.random.Generator, advance: Callable[[float], None]
) -> Mixture:
    """`advance` is told shares that add up to 1."""
    budget = max(_ALL_GROUPS // rows.classes, _LEAST_A_CLASS)
    tried = [
        (groups, 1 if groups == 1 else min(_MOST_RUNS, budget // groups))
        for groups in _TRIED
        if 2 * groups <= budget
    ]
    if len(rows.labels) < 2 * _FOLDS:
        return fit(rows, 1, 1, random, advance)
    folds = [
        (rows.take(fitted), rows.take(held))
        for fitted, held in folds_of(len(rows.labels), _CHOOSING_ROWS, _HELD_OUT_ROWS, random)
    ]
    losses: list[Floats] = []
    for groups, runs in tried:
        losses.append(
            np.mean([_losses(fit(fitted, groups, runs, random), held) for fitted, held in folds], axis=0)
        )
        advance(0.5 / len(tried))
        if len(losses) > 1 and (losses[-1] > losses[-2] * (1 - _ABOUT_AS_GOOD)).all():
            break
    advance(0.5 - 0.5 * len(losses) / len(tried))
    # How far each is behind the best, on the target and on the other columns together.
    behind = (np.array(losses) / np.maximum(np.min(losses, axis=0), 1e-9)).sum(axis=1)
    groups, runs = tried[int(np.argmax(behind <= behind.min() + _ABOUT_AS_GOOD))]
    return fit(rows, groups, runs, random, lambda share: advance(share / 2))


def _losses(mixture: Mixture, rows: TrainingRows) -> tuple[float, float]:
    """The log loss of the target given the other columns, and that of those columns.

    The SDP rests on both. The first gets a floor, since a gain on a loss that is already tiny is worth nothing.
    """
    joint = mixture.log_joint(rows)
    cells = logsumexp(joint, axis=1)
    labelled = np.flatnonzero(rows.labels >= 0)
    target = (cells[labelled] - joint[labelled, rows.labels[labelled]]).sum() / max(len(labelled), 1)
    return float(target) + 0.05, float(-cells.mean())
