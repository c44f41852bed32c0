"""Making a chart whose promise holds on real cases.

The draws give a sequence of charts, from safe to cheap. Each is tested on the real cases in turn, and the last before
the first failure is taken. That is *fixed-sequence testing*. A chart that breaks the promise is taken only if the first
such chart of the sequence passes, and so only if it passes the test of a decision that it misses too often. One test
decides that, so each may have the whole chance of error.

With two decisions, a second leg spends what is left of the share of the one that did not fail. It only adds stops on
the one that failed, which cannot add to its misses. Each decision then meets one sequence, which depends only on the
other's cases. Either test may now err, so each has half of the chance.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.charts.draws import as_branches, draw, rough_gaps, same_branches
from tensorsdp.charts.flow import REST, Flow, Menu, deciding
from tensorsdp.charts.growing import Diagram, Shape, grow
from tensorsdp.charts.pruning import GO, Pruned, Pruner, as_flow
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import BLANK
from tensorsdp.errors import QueryError, Remedy
from tensorsdp.methods.engine import Engine
from tensorsdp.model.rules.own import OwnRule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.calibration import Wish
from tensorsdp.tasks.observing.cases import FitCases
from tensorsdp.tasks.observing.levels import misses_allowed
from tensorsdp.text import counted

_DRAWS = 100_000
_FEWEST_DRAWS = 2000
_THRIFTS = (1, 1, 0.6, 1.6)  # Of the diagrams that are tried where costs are unequal.
_MOST_TOTALS = 500  # A score with more gets the chart of any other rule.

Failing = Callable[[Ints], Ints]
"""From a chart's choices to the full decisions of which it misses too many real cases."""


def build(engine: Engine, menu: Menu, cases: FitCases, wish: Wish, most_steps: int, workers: Workers) -> Flow:
    """`workers` is told of the share of the work that is done."""
    spec = engine.spec
    counts = np.bincount(cases.full, minlength=len(wish.shares))
    has_two_legs = len(wish.shares) == len(wish.promised) == 2
    error = wish.error() if has_two_legs else 1 - wish.confidence
    allowed = counts.copy()
    for action in sorted(wish.promised, key=counts.__getitem__):
        if misses_allowed(int(counts[action]), wish.shares[action], wish.error()) < 0:
            raise wish.too_few(spec.rule, action, int(counts[action]))
        allowed[action] = misses_allowed(int(counts[action]), wish.shares[action], error)
    if not menu.costs.any():
        raise QueryError("no test costs anything, so a chart has nothing to save")
    if len(wish.promised) < 2:
        raise QueryError(
            "with a promise for fewer than two decisions, a chart could say the same for every case, with no test",
            Remedy("give at least two decisions a {} below 1", "miss"),
        )
    wanted = np.where(np.array(wish.shares) < 1, (allowed + 0.5) / (counts + 1), 1)
    gaps = rough_gaps(spec, menu, cases.evidence)
    shape = _shape(spec, menu, has_blank_branch=(gaps > 0) & (wish.gaps == "unavailable"))
    pruner, sequence = _best_sequence(engine, menu, shape, gaps, wanted, most_steps, workers)
    branches = as_branches(spec.readable, spec.as_read(menu.variables), cases.evidence)
    failing = partial(_failing, _paths(pruner.diagram, branches), cases.full, allowed)
    choices = _last_that_passes(pruner, sequence, failing, has_two_legs)
    if choices is None or choices[0] != GO:
        raise no_saving(most_steps)
    return as_flow(pruner.diagram, choices)


def no_saving(most_steps: int) -> QueryError:
    return QueryError(
        f"no chart of up to {counted(most_steps, 'step')} was found that keeps the promise and saves any cost",
        Remedy("raise {}", "steps"),
        Remedy("raise {}", "miss"),
        Remedy("give more cases"),
    )


def _shape(spec: QuerySpec, menu: Menu, has_blank_branch: Bools) -> Shape:
    rule = spec.rule
    sizes = np.array([len(spec.readable.states(name)) for name in spec.as_read(menu.variables)])
    same = np.full((len(sizes), sizes.max() + 1), BLANK)
    for line, name in zip(same, spec.as_read(menu.variables), strict=True):
        *of_states, line[BLANK] = same_branches(spec.readable, name)
        line[: len(of_states)] = of_states
    whole = rule.whole_points if isinstance(rule, OwnRule) else None
    if whole is None or len(whole[1]) > _MOST_TOTALS:
        return Shape(sizes, same, has_blank_branch, None)
    # A table of totals has no place for a blank, or for a variable that is no item. The latter has negative points.
    points = np.full((len(sizes), sizes.max() + 1), -1)
    for name, own in zip(rule.inputs, whole[0], strict=True):
        if name in menu.variables:
            points[menu.variables.index(name), : len(own)] = own
    return Shape(sizes, same, np.zeros(len(sizes), bool), points)


def _best_sequence(
    engine: Engine,
    menu: Menu,
    shape: Shape,
    gaps: Floats,
    wanted: Floats,
    most_steps: int,
    workers: Workers,
) -> tuple[Pruner, Pruned]:
    """Each diagram is grown with the prices that the one before shows. The draws choose among them all."""
    spec = engine.spec
    draw_bytes = 200 + 24 * len(menu.variables)
    spec.options.check_limits(
        f"a chart on {counted(len(menu.variables), 'variable')}", memory=2 * _FEWEST_DRAWS * draw_bytes
    )
    count = int(np.clip(workers.memory / (2 * draw_bytes), _FEWEST_DRAWS, _DRAWS))
    to_grow, to_prune = (draw(engine, menu, gaps, count, stream, workers.scaled(0.25)) for stream in (0, 1))
    weights = 1 / (wanted * (np.bincount(to_grow.full, to_grow.shares, len(wanted)) + 1 / count))
    found = []
    costs = []
    thrifts = (1, 1) if len(set(menu.tests.costs)) == 1 else _THRIFTS
    for thrift in thrifts:
        diagram = grow(to_grow, menu, shape._replace(thrift=thrift), weights)
        pruner = Pruner(diagram, to_prune, menu, len(wanted), workers.memory / 2)
        sequence = pruner.sequence(wanted, most_steps)
        risks = (sequence.misses / wanted).max(axis=1)
        # A real world is harder than its network, so the charts that matter miss somewhat less than they may.
        costs.append(np.interp([0.4, 0.6, 0.8, 1], [0, *risks], [pruner.full_cost, *sequence.costs]).sum())
        found.append((pruner, sequence))
        if len(risks):
            weights = sequence.prices[np.abs(risks - 0.6).argmin()]
        workers.advance(0.5 / len(thrifts))
    return found[int(np.argmin(costs))]


def _paths(diagram: Diagram, branches: Ints) -> Ints:
    """`(layers + 1, cases)`: each case's node in each layer, and `REST` once it has left the diagram."""
    paths = np.full((len(diagram.starts), branches.shape[1]), REST, np.int32)
    for line, (rows, nodes, _) in zip(paths, diagram.flow.walk(branches), strict=False):
        line[rows] = nodes
    return paths


def _failing(paths: Ints, full: Ints, allowed: Ints, choices: Ints) -> Ints:
    met = np.append(choices, REST)[paths]
    ends = met[(met != GO).argmax(axis=0), np.arange(len(full))]
    is_missed = (ends != REST) & (ends != deciding(full))
    return np.flatnonzero(np.bincount(full[is_missed], minlength=len(allowed)) > allowed)


def _last_that_passes(pruner: Pruner, sequence: Pruned, failing: Failing, has_two_legs: bool) -> Ints | None:
    passed = 0
    failed: Ints = np.zeros(0, np.intp)
    while passed < len(sequence.costs) and not len(failed := failing(sequence.choices[passed])):
        passed += 1
    if not passed:
        return None
    chosen: Ints = sequence.choices[passed - 1]
    if has_two_legs and len(failed) == 1:
        for choices in pruner.with_more_stops(sequence.take(np.array([passed - 1])), int(failed[0])):
            if len(failing(choices)):
                break
            chosen = choices
    return chosen
