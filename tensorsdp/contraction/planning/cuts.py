"""Cuts: ways to part the factors in two, so that the table over H is a product of low rank.

The variables on both sides are the cut. Its hidden ones are the axis g of the cells, and the rest the rank k.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence

from tensorsdp.contraction.planning.tree import Forest, TreeNode

Side = tuple[bool, ...]
"""For each factor, whether it has crossed over."""

_G, _HOME, _CROSSED, _K, _INSIDE = range(5)
_HOT, _COLD = 0.35, 0.02  # Temperatures, in natural logs of the cost.


class _Cut:
    """A cut whose cost is kept up to date as factors cross it."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self.side = [False] * len(forest.scopes)
        self.crossed = 0
        self._uses = Counter(v for scope in forest.scopes for v in scope)
        self._over = dict.fromkeys(self._uses, 0)
        self._bits = {v: math.log2(forest.sizes[v]) for v in self._uses}
        # The axis that a variable adds to: while it is all at home, on the cut, and all across.
        self._axes = {
            v: (_HOME, _G, _CROSSED) if forest.hidden >> v & 1 else (_INSIDE, _K, _INSIDE) for v in self._uses
        }
        self._lengths = [0.0] * 5
        for v, axes in self._axes.items():
            self._lengths[axes[0]] += self._bits[v]

    def flip(self, factor: int) -> None:
        step = -1 if self.side[factor] else 1
        self.side[factor] = step > 0
        self.crossed += step
        for v in self._forest.scopes[factor]:
            before = self._over[v]
            uses = self._uses[v]
            axes = self._axes[v]
            self._over[v] = after = before + step
            self._lengths[axes[(before > 0) + (before == uses)]] -= self._bits[v]
            self._lengths[axes[(after > 0) + (after == uses)]] += self._bits[v]

    def cost(self) -> float:
        if not 0 < self.crossed < len(self.side):
            return math.inf
        g, i, j, k = (round(2 ** min(length, 200)) for length in self._lengths[:4])
        return self._forest.goal.sweep_cost(g, *((j, i) if self.side[0] else (i, j)), k)[0]


def tree_cuts(forest: Forest, tree: TreeNode, count: int) -> list[Side]:
    """The best cuts along the leaves of a tree of ordinary inference, whose narrow waists are good cuts."""
    found: dict[float, Side] = {}
    leaves = [node.factor for node in tree.walk() if not node.children]
    for order in (leaves, _heavy_first(tree)):
        cut = _Cut(forest)
        costs = {}
        for taken, factor in enumerate(order[:-1], 1):
            cut.flip(factor)
            costs[cut.cost()] = taken
        for cost in sorted(costs)[:count]:
            crossed = set(order[: costs[cost]])
            found[cost] = tuple(at in crossed for at in range(len(order)))
    return [found[cost] for cost in sorted(found)[:count]]


def annealed(forest: Forest, start: Side, moves: int, seed: int) -> Side:
    """The best cut that simulated annealing meets. A move takes one factor across, or all of a variable's."""
    draw = random.Random(seed)
    cut = _Cut(forest)
    touching: dict[int, list[int]] = {}
    for at, scope in enumerate(forest.scopes):
        for v in scope:
            touching.setdefault(v, []).append(at)
        if start[at]:
            cut.flip(at)
    groups: list[Sequence[int]] = [[at] for at in range(len(start))]
    groups += [group for group in touching.values() if 1 < len(group) <= 12]
    best = cost = cut.cost()
    for move in range(moves):
        group = draw.choice(groups)
        leaving = cut.side[draw.choice(group)]
        flipped = [at for at in group if cut.side[at] == leaving]
        for at in flipped:
            cut.flip(at)
        new = cut.cost()
        temperature = _HOT * (_COLD / _HOT) ** (move / moves)
        if new <= cost * (1 - draw.random()) ** -temperature:
            cost = new
            if cost < best:
                best = cost
                start = tuple(cut.side)
        else:
            for at in flipped:
                cut.flip(at)
    return start


def _heavy_first(tree: TreeNode) -> list[int]:
    """The leaves, with each node's larger child first, so that prefixes follow the tree's spine."""
    weight: dict[TreeNode, int] = {}
    for node in tree.walk():
        weight[node] = sum(weight[child] for child in node.children) or 1
    order = []
    todo = [tree]
    while todo:
        node = todo.pop()
        todo.extend(sorted(node.children, key=weight.__getitem__))
        if not node.children:
            order.append(node.factor)
    return order
