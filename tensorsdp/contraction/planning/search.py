"""The search for a program. It is reproducible, and looks harder only where the job is long enough to pay."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensorsdp import tuning
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal, Sweep
from tensorsdp.contraction.planning.cuts import annealed, tree_cuts
from tensorsdp.contraction.planning.tree import Forest, TreeNode
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.tensors import Scope

QUICK, TUNED, THOROUGH = range(3)
"""The levels of level."""


class Found(NamedTuple):
    """A program, how its cells are best reduced, and the cost of both for one row."""

    program: Halves
    sweep: Sweep
    cost: float


def level_for(operations: float, factors: int) -> int:
    """How hard to search for a job of this many operations."""
    if factors > tuning.MOST_SEARCHED_FACTORS:
        return QUICK
    seconds = operations * tuning.SECONDS / factors
    return (seconds > tuning.TUNED_SECONDS) + (seconds > tuning.THOROUGH_SECONDS)


def search_graph(graph: FactorGraph, goal: Goal, level: int, rows: int) -> Found:
    codes = [math.inf if each.soft is not None else float(len(each.tables)) for each in graph.factors]
    return search([each.scope for each in graph.factors], graph.sizes, graph.hidden, codes, goal, level, rows)


def search(
    scopes: Sequence[Scope],
    sizes: Sequence[int],
    hidden: Sequence[int],
    codes: Sequence[float],
    goal: Goal,
    level: int,
    rows: int = 1,
) -> Found:
    """The cheapest program among those that this level meets. The arguments are those of `Forest`."""
    forest = Forest(scopes, sizes, hidden, codes, goal, rows)
    roots = [forest.whole(by_fill=False)]
    expensive = roots[0].cost > tuning.WORTH_A_CUT
    if level > QUICK or (expensive and len(scopes) <= tuning.MOST_SEARCHED_FACTORS):
        roots.append(forest.whole(by_fill=True))
    if len(hidden) > 1 and (level > QUICK or expensive):
        roots += _cut_roots(forest, level)
    if level > QUICK:
        roots = [forest.improved(root, 5) for root in _best(roots, 4 if level == TUNED else 12)]
        roots = [forest.improved(root, 7) for root in _best(roots, 1 if level == TUNED else 4)]
    if level == THOROUGH:
        roots = [forest.improved(root, 9) for root in _best(roots, 1)]
    (root,) = _best(roots, 1)
    program = forest.program(root)
    lengths = (float(min(length, 1e70)) for length in program.extent[:4])
    return Found(program, goal.sweep_cost(*lengths)[1], root.cost)


def _cut_roots(forest: Forest, level: int) -> list[TreeNode]:
    factors = range(len(forest.scopes))
    fills = (False,) if level == QUICK else (False, True)
    sides = []
    for by_fill in fills:
        sides += tree_cuts(forest, forest.grow(factors, forest.classes, by_fill), 1 + level)
    if level > QUICK:
        moves, runs = (20, 1) if level == TUNED else (120, 8)
        sides += [annealed(forest, sides[run % len(sides)], moves * len(factors), run) for run in range(runs)]
    return [
        forest.halved(side, by_fill) for side in dict.fromkeys(sides) for by_fill in fills[:level] or fills
    ]


def _best(roots: list[TreeNode], count: int) -> list[TreeNode]:
    distinct = {root.cost: root for root in roots}
    return [distinct[cost] for cost in sorted(distinct)[:count]]
