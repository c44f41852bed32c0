"""A large diagram, grown one layer at a time. Each node asks what tells most about the full decision for its cost.

A tree would double with every layer. So small nodes whose odds are alike are merged. For a score, all the nodes of a
layer ask the same item, and those with the same running total are one.
"""

from typing import Any, NamedTuple

import numpy as np

from tensorsdp.charts.draws import Draws
from tensorsdp.charts.flow import REST, Flow, Menu
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import BLANK
from tensorsdp.contraction.repeats import distinct_rows

_FEWEST_DRAWS = 30  # A node with fewer asks nothing.
_SMALL = 0.004  # The share of the draws below which a node may be merged.
_ODDS_STEP = 0.25  # Odds are alike within this step of their logarithm.
_LEAST_COST = 0.1  # Of the cheapest test. Even a known variable takes a step.
_PANEL_CREDIT = 0.5  # What a panel's other members tell overlaps, so only this share of it counts.
_DEEPEST = 100


class Diagram(NamedTuple):
    """Its targets are nodes of the next layer, or `REST`."""

    flow: Flow
    starts: Ints
    """The first node of each layer; and last, the number of nodes."""


class Shape(NamedTuple):
    """What a diagram must keep to."""

    sizes: Ints
    """The number of each variable's states."""
    same: Ints
    """(variables, branches): the branch that each one goes as."""
    has_blank_branch: Bools
    """For each variable, whether a blank may lead elsewhere than to `REST`."""
    points: Ints | None
    """For a score, (variables, branches): whole points."""
    thrift: float = 1
    """What a variable tells is divided by its cost to this power."""


class _Layer(NamedTuple):
    counts: Floats
    """(nodes, actions): the shares of the draws."""
    asked: Bools
    """(nodes, variables): what any path to the node has asked. It must not be asked again."""
    revealed: Bools
    """Likewise: what every path has paid for."""
    totals: Ints


def grow(draws: Draws, menu: Menu, shape: Shape, weights: Floats) -> Diagram:
    """`weights` say what a miss of each full decision counts for."""
    actions = len(weights)
    width = int(shape.sizes.max()) + 1
    weights = weights / (weights[draws.full] @ draws.shares)
    nothing = np.zeros((1, len(menu.variables)), bool)
    counts: Any = np.bincount(draws.full, draws.shares, actions)
    layer = _Layer(counts[None], nothing, nothing, np.zeros(1, int))
    rows = np.arange(len(draws.full))
    nodes = np.zeros(len(rows), np.intp)
    asks: list[Ints] = []
    targets = []
    starts = [0]
    while len(layer.counts):
        starts.append(starts[-1] + len(layer.counts))
        is_open = (layer.counts.sum(axis=1) * draws.made >= _FEWEST_DRAWS) & (
            (layer.counts > 0).sum(axis=1) > 1
        )
        is_open &= len(asks) < _DEEPEST
        rows, nodes = rows[is_open[nodes]], nodes[is_open[nodes]]
        chosen = _best_variables(draws, rows, nodes, layer, menu, shape, weights)
        chosen[~is_open] = -1
        rows, nodes = rows[chosen[nodes] >= 0], nodes[chosen[nodes] >= 0]
        branches = draws.branches[chosen[nodes], rows].astype(np.intp) % width
        cells = (nodes * width + branches) * actions + draws.full[rows]
        counts = np.bincount(cells, draws.shares[rows], layer.counts.size * width).reshape(-1, width, actions)
        children, layer = _next_layer(layer, chosen, counts, menu, shape, weights, draws.made)
        asks.append(chosen)
        targets.append(np.where(children >= 0, starts[-1] + children, REST))
        nodes = children[nodes, branches]
        rows, nodes = rows[nodes >= 0], nodes[nodes >= 0]
    return Diagram(Flow(np.concatenate(asks), np.concatenate(targets)), np.array(starts))


def _best_variables(
    draws: Draws, rows: Ints, nodes: Ints, layer: _Layer, menu: Menu, shape: Shape, weights: Floats
) -> Ints:
    """For each node, the variable to ask for; or -1 if none tells anything."""
    gains, blanks = _gains(draws, rows, nodes, layer, shape, weights)
    is_paid = layer.revealed | (menu.sources < 0)
    fees = np.where(is_paid, 0, menu.costs[menu.sources])
    costs = fees * (1 - blanks)
    of_the_rest = (fees / np.maximum(menu.reveals.sum(axis=1)[menu.sources], 1)).sum(axis=1, keepdims=True)
    costs += blanks * ~shape.has_blank_branch * of_the_rest
    of_the_panel = (gains * ~is_paid @ menu.reveals.T)[:, menu.sources]
    credited = gains + _PANEL_CREDIT * np.where(is_paid | (gains == 0), 0, of_the_panel - gains)
    costs += _LEAST_COST * menu.costs[menu.costs > 0].min(initial=max(menu.costs.max(), 1))
    costs **= shape.thrift
    if shape.points is None:
        rates = credited / costs
        return np.where(rates.max(axis=1) > 0, rates.argmax(axis=1), -1)
    sizes = layer.counts.sum(axis=1)
    rates = credited.sum(axis=0) / np.maximum(sizes @ costs, 1e-300)
    return np.full(len(sizes), rates.argmax() if rates.max() > 0 else -1)


def _gains(
    draws: Draws, rows: Ints, nodes: Ints, layer: _Layer, shape: Shape, weights: Floats
) -> tuple[Floats, Floats]:
    """`(nodes, variables)`: the information on the full decision, less what luck gives; and the share of blanks."""
    count, actions = layer.counts.shape
    gains, blanks = np.zeros((2, count, len(shape.sizes)))
    cells = nodes * actions + draws.full[rows]
    shares = draws.shares[rows]
    weighed = layer.counts * weights
    before = _entropy(weighed)
    # A split on noise gains about this for each of its branches, as a chi-squared statistic has a mean of 1.
    of_the_others = 1 - weighed / np.maximum(weighed.sum(axis=1, keepdims=True), 1e-300)
    luck = (of_the_others * (weighed > 0)) @ weights / (2 * draws.made)
    is_asked_by_all = layer.asked.sum(axis=0) == count
    for at, size in enumerate(shape.sizes.tolist()):
        if is_asked_by_all[at] or (shape.points is not None and shape.points[at, 0] < 0):
            continue
        lines = draws.branches[at, rows].astype(np.intp) - BLANK
        counts = np.bincount(lines * (count * actions) + cells, shares, (size + 1) * count * actions)
        counts = counts.reshape(size + 1, count, actions)
        sizes = counts.sum(axis=2)
        seen = np.count_nonzero(sizes, axis=0)
        gain = before - _entropy(counts * weights).sum(axis=0)
        # What tells nothing by itself may yet tell with the next, so a trace of the gain stays.
        gains[:, at] = np.where(seen > 1, np.maximum(gain - luck * (seen + 2), 1e-4 * np.abs(gain)), 0)
        blanks[:, at] = sizes[0] / np.maximum(sizes.sum(axis=0), 1e-300)
    return np.where(layer.asked, 0, gains), blanks


def _entropy(masses: Floats) -> Floats:
    """Along the last axis, times the total mass."""
    totals = masses.sum(axis=-1, keepdims=True)
    return -(masses * np.log(np.maximum(masses, 1e-300) / np.maximum(totals, 1e-300))).sum(axis=-1)


def _next_layer(
    layer: _Layer, chosen: Ints, counts: Floats, menu: Menu, shape: Shape, weights: Floats, draws: int
) -> tuple[Ints, _Layer]:
    """Each branch's node in the next layer, or -1; and that layer. `counts` is (nodes, branches, actions)."""
    same = shape.same[chosen]
    is_branch = same == np.arange(counts.shape[1])
    is_branch[:, BLANK] = shape.has_blank_branch[chosen] & (same[:, BLANK] == BLANK)
    parents, branches = np.nonzero(is_branch & (chosen >= 0)[:, None])
    found = counts[parents, branches]
    asked = layer.asked[parents] | np.eye(len(shape.sizes), dtype=bool)[chosen[parents]]
    is_paid = layer.revealed[parents, chosen[parents], None]
    revealed = layer.revealed[parents] | (menu.reveals[menu.sources[chosen[parents]]] & ~is_paid)
    totals = layer.totals[parents]
    if shape.points is None:
        as_the_parent = layer.counts[parents] / layer.counts[parents].sum(axis=1, keepdims=True)
        into = _merged(found.sum(axis=1), (found * draws + as_the_parent + 1e-3) * weights, asked)
    else:
        totals = totals + shape.points[chosen[parents], branches]
        into = np.unique(totals, return_inverse=True)[1]
    children = np.full(is_branch.shape, -1)
    children[parents, branches] = into
    order = np.argsort(into, kind="stable")
    firsts = np.flatnonzero(np.diff(into[order], prepend=-1))
    return np.take_along_axis(children, same, axis=1), _Layer(
        np.add.reduceat(found[order], firsts),
        np.logical_or.reduceat(asked[order], firsts),
        np.logical_and.reduceat(revealed[order], firsts),
        totals[order][firsts],
    )


def _merged(sizes: Floats, odds: Floats, asked: Bools) -> Ints:
    """A node for each branch. Small ones with like odds share it: first if they asked the same, and then any."""
    if not len(sizes):
        return np.zeros(0, np.intp)
    second, first = np.argsort(odds, axis=1)[:, -2:].T
    top = odds.max(axis=1)
    lead = np.log(top / (odds.sum(axis=1) - top)) // _ODDS_STEP
    alike = np.array([first, second, lead - lead.min()], np.int64)
    into = np.arange(len(sizes))
    for key in (np.vstack([alike, np.packbits(asked, axis=1).T]), alike):
        is_small = np.bincount(into, sizes)[into] < _SMALL
        into = np.unique(np.where(is_small, len(into) + distinct_rows(key)[1], into), return_inverse=True)[1]
    return into
