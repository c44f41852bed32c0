"""From all that a reader has found to a `Model`."""

import graphlib
from collections.abc import Mapping

import numpy as np

from tensorsdp.errors import NetworkError
from tensorsdp.io.networks.draft import Parts
from tensorsdp.model.diagram import Model
from tensorsdp.model.network import ancestors, located_network
from tensorsdp.model.nodes import Node
from tensorsdp.model.rules.diagram import Utility
from tensorsdp.model.time import previous
from tensorsdp.text import quote


def assembled(tables: dict[str, Node], parts: Parts, places: Mapping[str, str]) -> Model:
    """`places` has the file and the line of each table, for messages."""
    payoffs = {name: tables.pop(name) for name in parts.utilities}
    weights = _weights(parts, places)
    network = located_network(tables, places)
    utilities = {}
    transitions = dict(parts.transitions)
    for name, (_, parents, table) in payoffs.items():
        where = f"{places[name]}: the utility {quote(name)}"
        if name in parts.sums:
            continue
        if not set(parents) <= tables.keys():
            raise NetworkError(f"{where} has another utility as its parent")
        with np.errstate(all="ignore"):
            utilities[name] = Utility(
                {each: network.states(each) for each in parents}, weights[name] * table[..., 0]
            )
        if not np.isfinite(utilities[name].table).all():
            raise NetworkError(f"{where} has an entry or a weight that is not a finite number")
    if parts.clones:  # One that nothing depends on would only make the belief larger.
        used = ancestors(network, [name for name in tables if name not in parts.clones])
        kept = network.to_tables()
        network = located_network({name: kept[name] for name in used}, places)
        for name in filter(parts.clones.__contains__, used):
            transitions[name] = (previous(parts.clones[name]),), np.eye(len(network.states(name)))
    return Model(network, parts.known_before, utilities, transitions, parts.unread_utilities)


def _weights(parts: Parts, places: Mapping[str, str]) -> dict[str, float]:
    """What each utility node counts for in the total. Those that are part of no sum count once."""
    summed = {name for terms in parts.sums.values() for name in terms}
    weights = {name: float(name not in summed) for name in parts.utilities}
    try:
        order = list(graphlib.TopologicalSorter(parts.sums).static_order())
    except graphlib.CycleError as error:
        raise NetworkError(
            f"{places[error.args[1][0]]}: the utility {quote(error.args[1][0])} is a sum of itself"
        ) from None
    for name in reversed(order):
        for term, weight in parts.sums.get(name, {}).items():
            if term not in weights:
                raise NetworkError(
                    f"{places[name]}: the utility {quote(name)} adds up {quote(term)}, which is no utility"
                )
            weights[term] += weight * weights[name]
    return weights
