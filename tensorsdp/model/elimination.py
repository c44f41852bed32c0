"""Plain variable elimination on one reading, for the calls of a `Network`. It needs no plan, and never underflows."""

import math
from collections.abc import Iterable, Mapping

from tensorsdp.contraction.elimination import best_order
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.tensors import Scope
from tensorsdp.errors import TooLargeError
from tensorsdp.model.nodes import MAX_ENTRIES, Node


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
        self.factors: list[tuple[Scope, ExtendedFloat]] = []
        for name in self.names:
            family = (*nodes[name].parents, name)
            table = nodes[name].table[tuple(known.get(member, slice(None)) for member in family)]
            scope = tuple(number[member] for member in family if member not in known)
            self.factors.append((scope, ExtendedFloat.of(table)))
        sizes = [len(nodes[name].states) for name in self.names]
        order = best_order([scope for scope, _ in self.factors], sizes, self.kept)
        if order.largest > MAX_ENTRIES:
            raise TooLargeError(
                f"{what} needs a table of 2^{math.log2(order.largest):.0f} entries, "
                "past the limit of 2^27; use compile(..., hidden=[]), which takes a memory_limit"
            )
        self.order = order.variables
