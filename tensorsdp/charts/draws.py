"""Cases that are drawn from the network, each with its full decision. Nothing that is made from them knows the rule."""

from typing import NamedTuple

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.charts.flow import Menu
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.contraction.drawing import mixed
from tensorsdp.contraction.evidence import BLANK, Evidence
from tensorsdp.contraction.repeats import distinct_rows
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.learned import OTHER
from tensorsdp.model.network import Network, nodes_of
from tensorsdp.model.nodes import Node
from tensorsdp.model.rules.own import OwnRule
from tensorsdp.model.sample import sample
from tensorsdp.model.spec import QuerySpec

_AT_ONCE = 2**15
_ROUGH_SHARES = np.array([0.02, 0.1, 0.3, 0.6, 1])


class Draws(NamedTuple):
    """Distinct ones."""

    branches: Ints
    """(the menu's variables, draws)."""
    full: Ints
    shares: Floats
    """Of all the draws that were made."""
    made: int


def rough_gaps(spec: QuerySpec, menu: Menu, cases: Evidence) -> Floats:
    """For each variable, about what share of the real cases lacks it.

    The charts that are tested on those cases must not have been fitted to them. So this is all that they learn from
    them, and it is rounded to one of a few shares.
    """
    shares = 1 - cases.has_answered(spec.as_read(menu.variables)).mean(axis=1)
    distances = np.abs(np.log(np.maximum(shares, 1e-9)[:, None] / _ROUGH_SHARES))
    return np.where(shares < _ROUGH_SHARES[0] / 4, 0, _ROUGH_SHARES[distances.argmin(axis=1)])


def same_branches(network: Network, name: str) -> Ints:
    """For each state, and last for a blank: the branch that it takes.

    Whoever walks the JSON cannot tell a rare category from any other cell that fits no answer, so that goes as a blank
    does. And where a gap is an answer, a blank goes as that answer.
    """
    states = network.states(name)
    branches = np.array([*range(len(states)), BLANK])
    if (column := network.column(name)) is not None:
        if column.unanswered:
            branches[BLANK] = len(states) - 1
        if column.has_other:
            branches[states.index(OTHER)] = branches[BLANK]
    return branches


def as_branches(network: Network, names: tuple[str, ...], evidence: Evidence) -> Ints:
    """`(names, rows)`. A whole number that the network takes for its nearest state fits no answer, so it is blank."""
    branches = evidence.read_all(names)
    branches[evidence.was_moved(names)] = BLANK
    for line, name in zip(branches, names, strict=True):
        if network.column(name) is not None:
            line[:] = same_branches(network, name)[line]
    return branches


def draw(engine: Engine, menu: Menu, gaps: Floats, count: int, stream: int, workers: Workers) -> Draws:
    """Each `stream` gives other draws. `workers` is told of the share that is done."""
    spec = engine.spec
    names = spec.as_read(menu.variables)
    columns = tuple(dict.fromkeys((*names, *spec.rule.inputs)))
    nodes = _with_ancestors(spec.readable, columns)
    random = np.random.default_rng([spec.options.seed, stream])
    kind = np.min_scalar_type(-max(len(spec.readable.states(name)) for name in names))
    table = np.empty(
        (len(names) + 1, count), np.result_type(kind, np.min_scalar_type(-len(spec.rule.actions)))
    )
    for some in spans(count, min(_AT_ONCE, workers.memory / (64 * len(nodes)))):
        rows = some.stop - some.start
        drawn = sample(nodes, rows, {}, int(random.integers(2**63)))._codes
        whole = Evidence(np.array([drawn[name] for name in columns], np.int32), observed=columns)
        # The variables of one test are lacking together.
        chances = (
            random.random((len(menu.costs) + len(names), rows), np.float32) if gaps.any() else np.ones((1, 1))
        )
        lines = np.where(menu.sources >= 0, menu.sources, len(menu.costs) + np.arange(len(names)))
        is_gap = chances[lines % len(chances)] < gaps[:, None]
        with_gaps = whole.in_columns(names).without(is_gap)
        table[:-1, some] = as_branches(spec.readable, names, with_gaps)
        table[-1, some] = _full_decisions(engine, whole, with_gaps, random, workers.scaled(0))
        workers.advance(rows / count)
    firsts, places = distinct_rows(table - BLANK)
    return Draws(table[:-1, firsts], table[-1, firsts].astype(np.intp), np.bincount(places) / count, count)


def _full_decisions(
    engine: Engine, whole: Evidence, with_gaps: Evidence, random: np.random.Generator, workers: Workers
) -> Ints:
    """An own rule is asked once about each whole draw. To weigh its gaps would take thousands of answers."""
    rule = engine.spec.rule
    if isinstance(rule, OwnRule):
        keys = mixed(random.integers(2**63, size=whole.rows))
        return rule.apply(whole.read_all(rule.inputs), whole.as_read(rule.inputs), keys)
    return engine.run(Inference(), with_gaps, workers)["action"]


def _with_ancestors(network: Network, names: tuple[str, ...]) -> dict[str, Node]:
    wanted = set(names)
    todo = list(names)
    while todo:
        new = set(network.parents(todo.pop())) - wanted
        wanted |= new
        todo += new
    return {name: node for name, node in nodes_of(network).items() if name in wanted}
