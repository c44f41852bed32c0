"""Plain variable elimination on one reading, for the calls of a `Network`. It needs no plan."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.elimination import best_order, eliminate
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.tensors import Scope
from tensorsdp.errors import TooLargeError
from tensorsdp.model.nodes import MAX_ENTRIES, Node

_FAR_FROM_UNDERFLOW = 1e-100


def with_ancestors(nodes: Mapping[str, Node], names: Iterable[str]) -> list[str]:
    """These variables and their ancestors, in the network's order. All others sum out to 1."""
    found = set()
    todo = list(names)
    while todo:
        name = todo.pop()
        if name not in found:
            found.add(name)
            todo += nodes[name].parents
    return [name for name in nodes if name in found]


class Elimination:
    """The tables that bear on a reading and on some `kept` variables, and an order to sum out all the others in."""

    def __init__(
        self, nodes: Mapping[str, Node], known: Mapping[str, int], kept: tuple[str, ...], what: str
    ) -> None:
        self.names = with_ancestors(nodes, [*kept, *known])
        number = {name: at for at, name in enumerate(self.names)}
        self.kept = tuple(number[name] for name in kept)
        self.factors: list[tuple[Scope, Floats]] = []
        for name in self.names:
            family = (*nodes[name].parents, name)
            table = nodes[name].table[tuple(known.get(member, slice(None)) for member in family)]
            scope = tuple(number[member] for member in family if member not in known)
            self.factors.append((scope, np.asarray(table)))
        sizes = [len(nodes[name].states) for name in self.names]
        order = best_order([scope for scope, _ in self.factors], sizes, self.kept)
        if order.largest > MAX_ENTRIES:
            raise TooLargeError(
                f"{what} needs a table of 2^{math.log2(order.largest):.0f} entries, "
                "past the limit of 2^27; use compile(..., hidden=[]), which takes a memory_limit"
            )
        self.order = order.variables

    def extended(self) -> list[tuple[Scope, ExtendedFloat]]:
        """The factors, in an arithmetic that never underflows."""
        return [(scope, ExtendedFloat.of(table)) for scope, table in self.factors]

    def joint(self, weights: Floats) -> ExtendedFloat:
        """Pr(kept, reading), times some weights. Only a very unlikely reading needs the slow arithmetic."""
        plain = eliminate(self.factors, self.order, self.kept) * weights
        if plain.sum() > _FAR_FROM_UNDERFLOW:
            return ExtendedFloat.of(plain)
        return eliminate(self.extended(), self.order, self.kept) * ExtendedFloat.of(weights)
