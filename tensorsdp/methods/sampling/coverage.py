"""Which variables a row's draws go through, and in what order.

A row's draws must not depend on the other rows, and so not on which columns the readings have. So the order
follows from the network alone where it can, and otherwise from what the row itself reads.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tensorsdp import tuning
from tensorsdp.contraction.elimination import best_order, elimination_order
from tensorsdp.model.network import Network, ancestors


class Coverage(NamedTuple):
    variables: tuple[str, ...]
    """Some variables with all their ancestors. Every variable that a row reads is among them."""
    order: tuple[str, ...]
    """The order in which to eliminate them. It leaves out their leaves, and the variables that are known."""
    work: int
    """The entries of all the tables that are met."""

    @property
    def nbytes(self) -> int:
        return 16 * len(self.variables)


def cover(network: Network, names: Iterable[str], known: Collection[str] = ()) -> Coverage:
    """The coverage of these variables, in rows that all read those that are `known`."""
    variables = ancestors(network, names)
    inner = {parent for name in variables for parent in network.parents(name)}
    kept = [
        name for name in variables if name in inner and name not in known and len(network.states(name)) > 1
    ]
    number = {name: v for v, name in enumerate(kept)}
    sizes = [len(network.states(name)) for name in kept]
    families = ((*network.parents(name), name) for name in variables)
    scopes = list(
        dict.fromkeys(tuple(number[each] for each in family if each in number) for family in families)
    )
    order = elimination_order(scopes, sizes)
    if order.work > tuning.WORTH_A_SECOND_ORDER:
        order = best_order(scopes, sizes)
    work = order.work + sum(network.table(name)[..., 0].size for name in variables if name not in inner)
    return Coverage(tuple(variables), tuple(kept[v] for v in order.variables), work)
