"""The charts within a diagram, from safe to cheap.

Give the miss of each full decision a *price*, and each step a *toll*. Going backward, each node then does what costs
least: it decides, takes the rest, or goes on. The *choices* of all the nodes are a chart. Lower prices give cheaper
charts.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tensorsdp.charts.draws import Draws
from tensorsdp.charts.flow import REST, Bill, Flow, Menu, deciding
from tensorsdp.charts.growing import Diagram
from tensorsdp.contraction.arrays import Bools, Floats, Ints, spans

GO = 0
"""The choice to ask. The others are targets."""
_TOLL = 2e-3  # What a step must save, as a share of one mean test for every case.
_AIMS = 40  # Shares of misses that prices are sought for.
_ROUNDS = 12
_CHEAPER = 0.995  # A chart joins the sequence if it costs at most this share of the one before.
_LOWER = 1 / 1.08  # From one price to the next, in `with_more_stops`.


class Pruned(NamedTuple):
    """Some charts. The first axis of each field goes through them."""

    prices: Floats
    tolls: Floats
    choices: Ints
    """(charts, nodes)."""
    costs: Floats
    misses: Floats
    """(charts, actions): on the draws, the share of each full decision."""
    steps: Ints

    def take(self, charts: Ints | Bools) -> "Pruned":
        return Pruned._make(field[charts] for field in self)


class Pruner:
    """A diagram with the draws that flow through it. They must not be those that it was grown on."""

    def __init__(self, diagram: Diagram, draws: Draws, menu: Menu, actions: int, memory: float) -> None:
        self.diagram = diagram
        flow = diagram.flow
        nodes, width = flow.targets.shape
        holds = draws.branches >= 0
        bill = Bill(menu, holds)
        sources = np.unique(menu.sources)
        left = menu.costs[sources] @ (menu.reveals[sources].astype(np.float32) @ holds > 0)
        self.full_cost = float(left @ draws.shares)
        # For each node and full decision: the share of the draws, their fees there, and what the rest would cost them.
        self._shares, self._fees, self._rests = np.zeros((3, nodes, actions))
        self._edges = np.zeros((nodes, width, actions))
        for rows, steps, _ in flow.walk(draws.branches):
            shares = draws.shares[rows]
            variables = flow.asks[steps]
            asks = variables >= 0
            fees = np.zeros(len(rows))
            fees[asks] = menu.costs[bill.ask(rows[asks], variables[asks])]
            cells = steps * actions + draws.full[rows]
            for total, amounts in ((self._shares, 1), (self._fees, fees), (self._rests, left[rows])):
                total += np.bincount(cells, shares * amounts, total.size).reshape(total.shape)
            cells = (steps * width + draws.branches[variables, rows] % np.intp(width)) * actions + draws.full[
                rows
            ]
            self._edges += np.bincount(cells, shares * asks, self._edges.size).reshape(self._edges.shape)
            left[rows] = np.maximum(left[rows] - fees, 0)
        self._one_draw = 1 / draws.made
        self._priors, self._rest_of_one = self._inherited()
        self._toll = _TOLL * self.full_cost / max(len(sources[sources >= 0]), 1)
        self._at_once = max(1, int(memory / (64 * self._edges.size)))

    def sequence(self, wanted: Floats, most_steps: int) -> Pruned:
        """Charts from safe to cheap, whose misses on the draws keep about the proportions of `wanted`."""
        is_promised = wanted < 1
        aims = np.minimum(np.geomspace(0.02, 0.7 / wanted.min(), _AIMS)[:, None] * wanted, 0.9)
        root = self._shares[0] + self._one_draw
        prices = self.full_cost * 0.05 / (root * aims) * np.where(is_promised, 1, 1e-6)
        tolls = np.full(_AIMS, self._toll)
        tried = [self.at(np.geomspace(1e3, 1, 10)[:, None] * prices[0], tolls[:10])]
        for turn in range(_ROUNDS):
            tried.append(found := self.at(prices, tolls))
            too_many = np.where(is_promised, np.clip(found.misses / aims, 0.2, 5), 1)
            prices = prices * too_many ** (1 / (1 + turn / 5))
            tolls = np.maximum(self._toll, tolls * np.clip(found.steps / most_steps, 0.8, 4) ** 1.5)
        every = Pruned(*map(np.concatenate, zip(*tried, strict=True)))
        every = every.take(every.steps <= most_steps)
        risks = np.maximum((every.misses / wanted)[:, is_promised].max(axis=1), 0)
        front = []
        lowest = self.full_cost
        for at in np.lexsort([-every.costs, risks]).tolist():
            if every.costs[at] < _CHEAPER * lowest:
                front.append(at)
                lowest = every.costs[at]
        return every.take(np.array(front, np.intp))

    def with_more_stops(self, chart: Pruned, action: int) -> Iterator[Ints]:
        """The chart's choices, with ever more stops on this action. They miss no more of that action's cases."""
        lowered = np.where(
            np.arange(chart.prices.shape[1]) == action, 1, _LOWER ** np.arange(1, 100)[:, None]
        )
        choices = chart.choices[0]
        for cheaper in self.at(chart.prices * lowered, np.repeat(chart.tolls, len(lowered))).choices:
            choices = np.where(cheaper == deciding(action), cheaper, choices)
            yield choices

    def at(self, prices: Floats, tolls: Floats) -> Pruned:
        parts = [self._backward(prices[some], tolls[some]) for some in spans(len(tolls), self._at_once)]
        return Pruned(*map(np.concatenate, zip(*parts, strict=True)))

    def _backward(self, prices: Floats, tolls: Floats) -> Pruned:
        flow, starts = self.diagram
        charts, actions = prices.shape
        choices = np.empty((len(flow.asks), charts), np.int16)
        # For a case of each full decision at each node: its further cost, and its chance of a miss. And for any case,
        # its part of the tolls. The last line stands for `REST`, whose cost is counted with the fees.
        costs, misses = np.zeros((2, len(flow.asks) + 1, charts, actions))
        parts = np.zeros((len(flow.asks) + 1, charts))
        for start, stop in reversed(list(pairwise(starts.tolist()))):
            own = slice(start, stop)
            shares = self._shares[own, None]
            # One more case, like those of the parents, keeps a node that few draws reach from seeming sure.
            losses = (self._shares[own] + self._one_draw * self._priors[own])[:, None] * prices
            deciding_loss = losses.sum(axis=2) - losses.max(axis=2)
            rest_loss = (self._rests[own].sum(axis=1) + self._one_draw * self._rest_of_one[own])[:, None]
            takes_rest = rest_loss < deciding_loss
            stops = np.where(takes_rest, REST, deciding(losses.argmax(axis=2)))

            edges = self._edges[own]
            targets = flow.targets[own]
            to_the_rest = (edges * (targets == REST)[:, :, None]).sum(axis=1) / np.maximum(
                shares[:, 0], 1e-300
            )
            fees = self._fees[own] + to_the_rest * (self._rests[own] - self._fees[own])
            go_costs = fees[:, None] + np.einsum("nba,nbca->nca", edges, costs[targets])
            go_misses = np.einsum("nba,nbca->nca", edges, misses[targets])
            go_tolls = tolls + np.einsum("nb,nbc->nc", edges.sum(axis=2), parts[targets])
            go_loss = (go_costs + go_misses * prices).sum(axis=2) + go_tolls
            goes = (go_loss < np.minimum(rest_loss, deciding_loss)) & (flow.asks[own] >= 0)[:, None]

            choices[own] = np.where(goes, GO, stops)
            a_case = 1 / np.maximum(shares, 1e-300)
            is_missed = ~takes_rest[:, :, None] & (stops[:, :, None] != deciding(np.arange(actions)))
            costs[own] = (
                np.where(goes[:, :, None], go_costs, takes_rest[:, :, None] * self._rests[own, None]) * a_case
            )
            misses[own] = np.where(goes[:, :, None], go_misses * a_case, is_missed)
            parts[own] = goes * go_tolls / np.maximum(shares.sum(axis=2), 1e-300)
        steps = self._reached(choices).sum(axis=0)
        return Pruned(prices, tolls, choices.T, costs[0] @ self._shares[0], misses[0], steps)

    def _reached(self, choices: Ints) -> Bools:
        """`(nodes, charts)`: the nodes that are steps."""
        flow, starts = self.diagram
        is_step = np.zeros((len(choices) + 1, choices.shape[1]), bool)
        is_step[0] = True
        for start, stop in pairwise(starts.tolist()):
            is_step[start:stop] &= choices[start:stop] == GO
            nodes, charts = np.nonzero(is_step[start:stop])
            is_step[flow.targets[start + nodes], charts[:, None]] = True
        return is_step[:-1]

    def _inherited(self) -> tuple[Floats, Floats]:
        """For each node, from its parents: the shares of the full decisions, and what the rest costs a case."""
        flow, starts = self.diagram
        sums = np.zeros((len(flow.asks) + 1, self._shares.shape[1] + 1))
        sums[0] = [*np.full(self._shares.shape[1], 1 / self._shares.shape[1]), self.full_cost]
        for start, stop in pairwise(starts.tolist()):
            own = slice(start, stop)
            sums[own] /= sums[own, :-1].sum(axis=1, keepdims=True)
            found = (
                np.column_stack([self._shares[own], self._rests[own].sum(axis=1)])
                + self._one_draw * sums[own]
            )
            found /= found[:, :-1].sum(axis=1, keepdims=True)
            flowing = self._edges[own].sum(axis=2, keepdims=True) + 1e-3 * self._one_draw
            np.add.at(sums, flow.targets[own], flowing * found[:, None])
        return sums[:-1, :-1], sums[:-1, -1]


def as_flow(diagram: Diagram, choices: Ints) -> Flow:
    """A chart's steps, layer by layer. Nodes that do the same are one step. The first node must ask."""
    flow = diagram.flow
    numbers: dict[tuple[int, ...], int] = {}
    leads_to = [*choices.tolist(), REST]
    for node in np.flatnonzero(choices == GO)[::-1].tolist():
        step = (int(flow.asks[node]), *(leads_to[each] for each in flow.targets[node].tolist()))
        leads_to[node] = numbers.setdefault(step, node)
    steps = {node: step for step, node in numbers.items()}
    order = [leads_to[0]]
    for node in order:
        order += [each for each in dict.fromkeys(steps[node][1:]) if each >= 0 and each not in order]
    order.sort()  # A step then leads only to later ones.
    number = {node: at for at, node in enumerate(order)}
    table = np.array(
        [[steps[node][0], *(number.get(each, each) for each in steps[node][1:])] for node in order]
    )
    return Flow(table[:, 0], table[:, 1:])
