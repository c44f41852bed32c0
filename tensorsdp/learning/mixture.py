"""A mixture of groups within each class, fitted by EM. Within a group the columns are independent.

Rows are held as a sparse matrix with a 1 for each state that was read, so a gap is just no entry, and an iteration is
two matrix products. One run overfits a small table. The average of several runs on reweighted rows does far better,
and is again such a mixture, with all their groups.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from tensorsdp.contraction.arrays import Floats, Ints, spans

# Each group's table of a column is smoothed by so many rows, spread as that column is overall.
_PRIOR_ROWS = 0.5
_ITERATIONS = 60
_SETTLED = 2e-3  # EM ends sooner if an iteration gains less log-likelihood than this for each row.
_BLOCK_ROWS = 2**13


class TrainingRows(NamedTuple):
    ones: Any
    """(rows, the states of all columns in turn)."""
    labels: Ints
    """Each row's class, or -1 for a gap."""
    sizes: Ints
    """The states of each column."""
    classes: int

    @staticmethod
    def of(codes: Ints, sizes: Ints, labels: Ints, classes: int) -> "TrainingRows":
        """From `codes`, shaped (rows, columns) and below 0 for a gap."""
        read = codes >= 0
        places = (codes + (np.cumsum(sizes) - sizes))[read]
        ends = np.append(0, read.sum(axis=1).cumsum())
        ones = csr_array((np.ones(len(places), np.float32), places, ends), shape=(len(codes), sizes.sum()))
        return TrainingRows(ones, labels, sizes, classes)

    def take(self, rows: Ints) -> "TrainingRows":
        return self._replace(ones=self.ones[rows], labels=self.labels[rows])


class Mixture(NamedTuple):
    weights: Floats
    """(classes, groups): Pr(class, group)."""
    tables: Floats
    """(classes, states, groups): Pr(state | class, group)."""

    def log_joint(self, rows: TrainingRows) -> Floats:
        """`(rows, classes)`: ln Pr(class, the row's cells)."""
        logs = (rows.ones @ np.log(table) + np.log(weights) for weights, table in zip(*self, strict=True))
        return np.column_stack([logsumexp(each, axis=1) for each in logs])


def fit(
    rows: TrainingRows,
    groups: int,
    runs: int,
    random: np.random.Generator,
    advance: Callable[[float], None] = lambda share: None,
    iterations: int | None = None,
) -> Mixture:
    """The average of some runs, each with so many groups in each class. `advance` is told shares that add up to 1."""
    order = np.argsort(rows.labels, kind="stable")
    blocks = [
        _Block(rows.ones[own[some]], label, _weights(len(own[some]), runs, random))
        for label in range(-1, rows.classes)
        for own in [order[rows.labels[order] == label]]
        for some in spans(len(own), _BLOCK_ROWS)
    ]
    overall = _in_each_column(rows.ones.sum(axis=0, dtype=float)[None, :, None] + 1, rows.sizes)
    shape = (rows.classes, groups, runs)
    mixture = None
    last = -np.inf
    most = iterations or _ITERATIONS
    for done in range(most):
        counts = np.zeros((rows.classes, rows.ones.shape[1], groups * runs))
        masses = np.zeros(shape)
        likelihood = 0.0
        logs = None if mixture is None else [np.log(each).astype(np.float32) for each in mixture]
        for block in blocks:
            likelihood += block.count(logs, counts, masses, random)
        masses += _PRIOR_ROWS / groups
        weights = (masses / masses.sum(axis=(0, 1))).reshape(rows.classes, -1)
        mixture = Mixture(weights, _in_each_column(counts + _PRIOR_ROWS * overall, rows.sizes))
        advance(1 / most)
        gain = (likelihood - last) / (runs * len(order))
        last = likelihood if done else -np.inf
        is_one_count = groups == 1 and rows.labels.min() >= 0
        if iterations is None and (is_one_count or (done > 8 and gain < _SETTLED)):
            break
    advance(1 - (done + 1) / most)
    assert mixture is not None
    return mixture._replace(weights=mixture.weights / runs)


def _weights(rows: int, runs: int, random: np.random.Generator) -> Floats:
    """`(runs, rows)`. Several runs each get the weights of a Bayesian bootstrap."""
    return np.ones((1, rows)) if runs == 1 else random.exponential(size=(runs, rows))


def _in_each_column(counts: Floats, sizes: Ints) -> Floats:
    """Counts shaped (classes, states, groups), as shares within each column."""
    if not len(sizes):
        return counts
    return counts / np.repeat(np.add.reduceat(counts, np.cumsum(sizes) - sizes, axis=1), sizes, axis=1)


class _Block:
    """Some rows of one class, or of none."""

    def __init__(self, ones: Any, label: int, weights: Floats) -> None:
        self._ones = ones
        self._label = label
        self._weights = weights.astype(np.float32)

    def count(
        self, logs: list[Any] | None, counts: Floats, masses: Floats, random: np.random.Generator
    ) -> float:
        """Share the rows among the groups, and add them up there. Gives their log-likelihood.

        With no `logs` of a mixture yet, they are shared at random.
        """
        own = range(len(counts)) if self._label < 0 else [self._label]
        shape = (
            len(own) * masses.shape[1],
            *self._weights.shape,
        )  # Rows come last, so that all sums are quick.
        if logs is None:
            scores = 3 * random.random(shape, np.float32)
        else:
            scores = np.vstack([(self._ones @ logs[1][c]).T + logs[0][c][:, None] for c in own]).reshape(
                shape
            )
        top = scores.max(axis=0)
        shares = np.exp(
            np.maximum(scores - top, -30, out=scores), out=scores
        )  # Smaller ones would be subnormal.
        total = shares.sum(axis=0)
        shares *= self._weights / total
        for c, some in zip(own, shares.reshape(len(own), -1, shape[-1]), strict=True):
            counts[c] += self._ones.T @ some.T
            masses[c] += some.sum(axis=1).reshape(masses.shape[1:])
        return float((self._weights * (top + np.log(total))).sum(dtype=float))
