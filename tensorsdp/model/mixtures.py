"""Doubt about a network's tables: many plausible networks, and one in which a new root chooses among them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import NetworkError, QueryError, listing, quote
from tensorsdp.model.arguments import check_variables, check_whole, is_number
from tensorsdp.model.cells import Labels
from tensorsdp.model.network import Network, labels_of
from tensorsdp.model.nodes import MAX_ENTRIES, Node

_MOST_ENTRIES = 2 * MAX_ENTRIES  # In all the tables that are made, as in all those of a file.
_TABLE_ENTRIES = 64  # What Python needs for a table is as much as so many entries.


def mixture(networks: Any, weights: Any, name: Any) -> Network:
    listed = list(networks) if isinstance(networks, Iterable) else []
    if not listed or not all(isinstance(each, Network) for each in listed):
        raise NetworkError(f"mixture takes a list of one or more networks, not {quote(networks)}")
    first, states = listed[0], tuple(str(at + 1) for at in range(len(listed)))
    if not isinstance(name, str) or name in first:
        raise NetworkError(
            f"mixture: the name {quote(name)} must be a string that is no variable yet; give another name"
        )
    nodes = {name: Node(states, (), _check_weights(weights, len(listed))).labelled(Labels(mixes=True))}
    for number, other in enumerate(listed, 1):
        if odd := sorted(set(first.variables) ^ set(other.variables)):
            raise NetworkError(
                f"mixture: only one of the networks 1 and {number} has the variables {listing(odd)}"
            )
    for variable in first.variables:
        tables = [_aligned(first, other, variable, number) for number, other in enumerate(listed, 1)]
        node = Node(first.states(variable), first.parents(variable), tables[0])
        if not all(np.array_equal(each, tables[0]) for each in tables):
            node = Node(node.states, (name, *node.parents), tables)  # type: ignore[arg-type]
        no_table = any(labels_of(other, variable).no_table for other in listed)
        nodes[variable] = node.labelled(labels_of(first, variable)._replace(no_table=no_table))
    return Network(nodes)


def resample(network: Network, n: Any, sample_size: Any, variables: Any, seed: Any) -> list[Network]:
    n, seed = check_whole("n", n, 1), check_whole("seed", seed, 0)
    if isinstance(sample_size, Mapping):
        sized = check_variables(network, "sample_size", list(sample_size), ())
    else:
        sized, sample_size = network.variables, dict.fromkeys(network.variables, sample_size)
    names = sized if variables is None else check_variables(network, "variables", variables, ())
    if missing := [name for name in names if name not in sample_size]:
        raise QueryError(f"sample_size has no number for {listing(missing)}")
    for size in sample_size.values():
        if not is_number(size) or not 0 < size < math.inf:
            raise QueryError(f"sample_size is {quote(size)}, but must be a positive, finite number")
    if n * sum(network.table(name).size + _TABLE_ENTRIES for name in network.variables) > _MOST_ENTRIES:
        raise QueryError(f"{n:,} such networks would take more than 2 GiB; ask for fewer")
    nodes, place = network.to_tables(), {name: at for at, name in enumerate(network.variables)}
    drawn = {
        name: _dirichlet(sample_size[name], network.table(name), n, [seed, place[name]]) for name in names
    }
    labels = {name: labels_of(network, name) for name in names}
    return [
        Network(
            nodes | {name: Node(*nodes[name][:2], drawn[name][at]).labelled(labels[name]) for name in names}
        )
        for at in range(n)
    ]


def _dirichlet(size: float, table: Floats, count: int, seed: list[int]) -> Floats:
    """In logarithms, since a whole row of gamma variates underflows where its counts are small."""
    random, counts = np.random.default_rng(seed), np.broadcast_to(size * table, (count, *table.shape))
    with np.errstate(divide="ignore", over="ignore"):
        logs = np.log(random.gamma(counts + 1)) - random.exponential(size=counts.shape) / counts
    logs = np.where(table > 0, np.maximum(logs, np.finfo(float).min), -np.inf)
    shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


def _aligned(first: Network, other: Network, name: str, number: int) -> Floats:
    """The other network's table, with its parents in the first one's order."""
    parents, own = first.parents(name), other.parents(name)
    for what, ours, theirs in (
        ("states", first.states(name), other.states(name)),
        ("parents", sorted(parents), sorted(own)),
    ):
        if ours != theirs:
            raise NetworkError(
                f"mixture: {quote(name)} has the {what} {listing(ours)} in network 1, "
                f"but {listing(theirs)} in network {number}"
            )
    if other.bins(name) not in (None, first.bins(name)):
        raise NetworkError(f"mixture: {quote(name)} has other bins in network {number} than in network 1")
    return other.table(name).transpose(*map(own.index, parents), -1)


def _check_weights(weights: Any, count: int) -> Floats:
    if weights is None:
        return np.full(count, 1 / count)
    listed = list(weights) if isinstance(weights, Iterable) and not isinstance(weights, Mapping) else []
    if (
        len(listed) != count
        or not all(is_number(each) and 0 <= each <= 1 for each in listed)
        or abs(sum(listed) - 1) > 1e-3
    ):
        raise NetworkError(
            f"mixture: the weights are {quote(weights)}, but must be {count} numbers, none negative, that sum to 1"
        )
    return np.array(listed, float)
