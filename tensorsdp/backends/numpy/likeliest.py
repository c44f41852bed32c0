"""The likeliest cells of one row."""

from typing import NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.contraction.cells import Cells
from tensorsdp.model.rules.base import Rule

_ROUND_OFF = 1 + 1e-13


class Likeliest(NamedTuple):
    places: Ints
    """Positions among the cells, which run over (g, i, j)."""
    masses: Floats
    """(classes, places)."""


def likeliest(cells: Cells, top: int, unless: int | None, rule: Rule, workers: Workers) -> Likeliest:
    """The `top` possible cells, in no order, among those that do not choose the action `unless`.

    Both halves are taken heaviest first, and a block whose bound is below the lightest kept is never opened.
    """
    left, right = cells.left[0], cells.right[0]
    classes, n_g, _, n_i = left.shape
    n_j = right.shape[2]
    found = [Likeliest(np.empty(0, np.int64), np.empty((classes, 0)))]
    held = 0
    floor = 0.0
    for gs in spans(n_g, tuning.LIKELIEST_SIDE**2 / (n_i * n_j)):
        weights = left[:, gs].sum(axis=0)
        downs = _heavy_first(weights, right[gs])
        acrosses = _heavy_first(right[gs], weights)
        most = np.array([right[gs][:, :, across].max(axis=2) for across in acrosses])
        for down in downs:
            bounds = (most * weights[:, :, down].max(axis=2)).sum(axis=2).max(axis=1) * _ROUND_OFF
            for at in np.flatnonzero(bounds > floor):
                if bounds[at] <= floor:
                    continue
                across = acrosses[at]
                masses = left[:, gs][..., down].swapaxes(2, 3) @ right[gs][:, :, across]
                wanted = masses.sum(axis=0) > floor
                if unless is not None:
                    wanted &= rule.choose(masses) != unless
                g, i, j = wanted.nonzero()
                found.append(Likeliest(((gs.start + g) * n_i + down[i]) * n_j + across[j], masses[:, wanted]))
                held += len(g)
                if held >= 2 * top:
                    found = [_best(found, top)]
                    held = top
                    floor = float(found[0].masses.sum(axis=0).min())
                workers.advance()
    return _best(found, top)


def _heavy_first(half: Floats, other: Floats) -> list[Ints]:
    """A half's vectors in blocks, by a bound on their heaviest cell."""
    order = np.argsort(-np.einsum("gki,gk->i", half, other.max(axis=2)), kind="stable")
    return [
        order[some]
        for some in spans(len(order), max(tuning.LIKELIEST_SIDE, tuning.LIKELIEST_SIDE**2 / other.shape[2]))
    ]


def _best(found: list[Likeliest], top: int) -> Likeliest:
    places, masses = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
    kept = np.argsort(-masses.sum(axis=0), kind="stable")[:top]
    return Likeliest(places[kept], masses[:, kept])
