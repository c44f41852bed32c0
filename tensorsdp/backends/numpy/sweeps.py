"""The reductions of cells in plain NumPy, a tile at a time. `Backend` says what most of them give."""

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.extended import SAFE
from tensorsdp.model.rules.base import Decided, Rule

_CELL_AXES = (1, 2, 3)


def same_decision(cells: Cells, decided: Decided, spread: bool, workers: Workers) -> Floats:
    sums = np.zeros((3, cells.rows))
    rule = decided.rule
    for tile in cells.tiles():
        mass = tile.masses.sum(axis=0)
        action = decided.action[tile.rows, None, None, None]
        same = rule.choose(tile.masses) == action
        sums[0, tile.rows] += (mass * same).sum(axis=_CELL_AXES)
        sums[1, tile.rows] += (mass * ~same).sum(axis=_CELL_AXES)
        if spread:
            reported = decided.reported[tile.rows, None, None, None]
            sums[2, tile.rows] += rule.spread(tile.masses, action, reported).sum(axis=_CELL_AXES)
        workers.advance(mass.size / cells.count)
    return sums


def histogram(cells: Cells, cutoffs: Floats) -> Floats:
    masses = np.zeros((cells.rows, len(cutoffs) + 1))
    for tile in cells.tiles():
        mass = tile.masses.sum(axis=0)
        bins = np.searchsorted(cutoffs, tile.masses[0] / np.where(mass == 0, 1, mass), side="right")
        np.add.at(masses[tile.rows], (np.arange(len(mass))[:, None, None, None], bins), mass)
    return masses


def nearest(cells: Cells, cutoff: float) -> Floats:
    """`(rows, 2)`: the largest Q that does not reach the cutoff or -inf, and the smallest that does or inf.

    A cell so unlikely that its Q has lost digits is left out.
    """
    ends = np.tile([-np.inf, np.inf], (cells.rows, 1))
    for tile in cells.tiles():
        yes = tile.masses[0]
        mass = tile.masses.sum(axis=0)
        q = yes / np.maximum(mass, SAFE)
        reaches = yes >= cutoff * mass
        below = np.max(q, axis=_CELL_AXES, where=(mass >= SAFE) & ~reaches, initial=-np.inf)
        above = np.min(q, axis=_CELL_AXES, where=(mass >= SAFE) & reaches, initial=np.inf)
        tighten(ends[tile.rows], np.column_stack([below, above]))
    return ends


def tighten(ends: Floats, other: Floats) -> None:
    """Narrow what `nearest` gave, in place, by what it gave for other cells."""
    ends[:, 0], ends[:, 1] = np.maximum(ends[:, 0], other[:, 0]), np.minimum(ends[:, 1], other[:, 1])


def marginals(cells: Cells, groups: Ints, rule: Rule, by_i: Floats, by_j: Floats) -> None:
    for tile in cells.tiles(more=len(rule.actions)):
        chosen = np.equal.outer(range(len(rule.actions)), rule.choose(tile.masses))
        both = np.concatenate([tile.masses, chosen * tile.masses.sum(axis=0)]).swapaxes(0, 1)
        by_i[tile.rows, :, tile.g, tile.i] += both.sum(axis=4)
        for group in np.unique(groups[tile.i]):
            by_j[tile.rows, :, tile.g, group, tile.j] += both[:, :, :, groups[tile.i] == group].sum(axis=3)
