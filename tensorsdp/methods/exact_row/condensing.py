"""Condensing one row's graph: multiplying its tables wherever that leaves fewer scenarios.

A hundred tests of one kind become 101 scenarios, and a chain of binary sensors a few for each sensor. Unlike
a program, this looks at the row's own numbers, so it is only for rows that are worth a plan of their own.
"""

import itertools
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from tensorsdp import tuning
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.scenario_lists import MERGING_BYTES, ScenarioList
from tensorsdp.contraction.tensors import Scope

_KINDS = 16  # So many fingerprints of a list are kept, to recognise lists that came from equal tables.


class _Product(NamedTuple):
    shared: Scope
    closed: Scope
    width: int
    length: int


class Condensed:
    """A row's factors as lists of scenarios, in extended arithmetic. List 0, the map of the classes, is kept."""

    def __init__(self, graph: FactorGraph, row: Evidence, memory: float) -> None:
        self.sizes = graph.sizes
        self.hidden = set(graph.hidden)
        self.lists: dict[int, ScenarioList] = {}
        self.users: dict[int, set[int]] = defaultdict(set)
        self._kinds: dict[int, frozenset[float]] = {}
        self._tried: set[tuple[int, int]] = set()
        self._serial = itertools.count()
        self._most = min(tuning.TRIAL_ENTRIES, memory / MERGING_BYTES)
        uses = Counter(v for factor in graph.factors for v in factor.scope)
        shared = {v for v, count in uses.items() if count > 1} | {graph.classes}
        for factor in graph.factors:
            listed = ScenarioList.of(factor.scope, factor.gather(row, extended=True), shared).without_zeros()
            self._add(listed.merged() if listed.length > 2 and listed.entries <= self._most else listed)
        changed = set(self.users)
        while changed:
            changed = {u for v in sorted(changed) for u in self._condense_at(v)}

    @property
    def open_hidden(self) -> list[int]:
        """The hidden variables that several lists still share."""
        return [v for v, users in self.users.items() if users and v in self.hidden]

    @property
    def cells(self) -> int:
        lengths = [each.length for each in self.lists.values()]
        return math.prod(lengths) * math.prod(self.sizes[v] for v in self.open_hidden)

    def entries(self, a: int, b: int) -> int:
        """Of the product of two lists, before any scenarios drop out."""
        product = self._outline(a, b)
        return product.width * product.length

    def multiply(self, a: int, b: int) -> int:
        """Put the product of two lists in their place."""
        return self._replace(a, b, self._product(a, b))

    def _condense_at(self, v: int) -> set[int]:
        """Try neighbours among the lists of a variable, in an order that puts lists of one kind together."""

        def rank(at: int) -> tuple[int, list[int], list[float]]:
            listed = self.lists[at]
            return listed.entries // listed.length, sorted(listed.scope), sorted(self._kinds[at])

        changed: set[int] = set()
        ranked = sorted(self.users[v] - {0}, key=lambda at: (rank(at), at))
        for place in range(1, len(ranked)):
            product = self._paying_product(ranked[place - 1], ranked[place])
            if product is not None:
                ranked[place] = self._replace(ranked[place - 1], ranked[place], product)
                changed.update(product.scope)
        return changed

    def _paying_product(self, a: int, b: int) -> ScenarioList | None:
        if (a, b) in self._tried:
            return None
        self._tried.add((a, b))
        pair = (self.lists[a], self.lists[b])
        outline = self._outline(a, b)
        widest = max(each.entries // each.length for each in pair)
        if outline.width > widest or outline.width * outline.length > self._most:
            return None
        if min(each.length for each in pair) == 1:
            return self._product(a, b)
        # With no zeros and no sums, only lists of one kind are likely to give proportional scenarios.
        elementwise = len(outline.shared) == len({*pair[0].scope, *pair[1].scope})
        if (
            elementwise
            and all(each.table.mantissa.all() for each in pair)
            and not self._kinds[a] & self._kinds[b]
        ):
            return None
        product = self._product(a, b)
        return product if product.length <= tuning.WORTHWHILE_MERGE * outline.length else None

    def _outline(self, a: int, b: int) -> _Product:
        both = dict.fromkeys(self.lists[a].scope + self.lists[b].scope)
        shared = tuple(v for v in both if len(self.users[v]) > (a in self.users[v]) + (b in self.users[v]))
        closed = tuple(v for v in both if v in self.hidden and v not in shared)
        length = self.lists[a].length * self.lists[b].length * math.prod(self.sizes[v] for v in closed)
        return _Product(shared, closed, math.prod(self.sizes[v] for v in shared), length)

    def _product(self, a: int, b: int) -> ScenarioList:
        outline = self._outline(a, b)
        product = self.lists[a].times(self.lists[b], outline.shared, outline.closed).without_zeros()
        return product.merged() if product.length > 1 else product

    def _replace(self, a: int, b: int, product: ScenarioList) -> int:
        kinds = self._kinds.pop(a) | self._kinds.pop(b)
        variables = set()
        for at in (a, b):
            for v in self.lists.pop(at).scope:
                self.users[v].remove(at)
                variables.add(v)
        return self._add(product, kinds if len(variables) == len(product.scope) else None)

    def _add(self, listed: ScenarioList, kinds: frozenset[float] | None = None) -> int:
        """`kinds` are the fingerprints of the lists that it is an elementwise product of."""
        at = next(self._serial)
        if kinds is None:
            prints = listed.fingerprints().round(12).tolist() if listed.length > 1 else []
            kinds = frozenset(sorted(prints)[:_KINDS])
        self.lists[at] = listed
        self._kinds[at] = kinds
        for v in listed.scope:
            self.users[v].add(at)
        return at
