"""Doubt about a network's tables: many plausible networks, and one in which a new root chooses among them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import NetworkError, QueryError
from tensorsdp.model.arguments import check_variables, check_whole, is_number
from tensorsdp.model.cells import Labels
from tensorsdp.model.nodes import MAX_ENTRIES, Node
from tensorsdp.text import listing, quote

_MOST_ENTRIES = 2 * MAX_ENTRIES  # In all the tables that are made, as in all those of a file.
_TABLE_ENTRIES = 64  # What Python needs for a table is as much as so many entries.


Nodes = Mapping[str, Node]


def mixture(listed: list[Nodes], weights: Any, name: Any) -> Nodes:
    first = listed[0]
    states = tuple(str(at + 1) for at in range(len(listed)))
    if not isinstance(name, str) or name in first:
        raise NetworkError(
            f"mixture: the name {quote(name)} must be a string that is no variable yet; give another name"
        )
    nodes = {name: Node(states, (), _check_weights(weights, len(listed))).labelled(Labels(mixes=True))}
    for number, other in enumerate(listed, 1):
        if odd := sorted(first.keys() ^ other.keys()):
            raise NetworkError(
                f"mixture: only one of the networks 1 and {number} has the variables {listing(odd)}"
            )
    for variable in first:
        tables = [_aligned(first, other, variable, number) for number, other in enumerate(listed, 1)]
        node = Node(first[variable].states, first[variable].parents, tables[0])
        if not all(np.array_equal(each, tables[0]) for each in tables):
            node = Node(node.states, (name, *node.parents), tables)  # type: ignore[arg-type]
        no_table = any(other[variable].labels.no_table for other in listed)
        nodes[variable] = node.labelled(first[variable].labels._replace(no_table=no_table))
    return nodes


def resample(network: Nodes, n: Any, sample_size: Any, variables: Any, seed: Any) -> list[Nodes]:
    n = check_whole("n", n, 1)
    seed = check_whole("seed", seed, 0)
    if isinstance(sample_size, Mapping):
        sized = check_variables(network, "sample_size", list(sample_size), ())
    else:
        sized = tuple(network)
        sample_size = dict.fromkeys(network, sample_size)
    names = sized if variables is None else check_variables(network, "variables", variables, ())
    if missing := [name for name in names if name not in sample_size]:
        raise QueryError(f"sample_size has no number for {listing(missing)}")
    for size in sample_size.values():
        if not is_number(size) or not 0 < size < math.inf:
            raise QueryError(f"sample_size is {quote(size)}, but must be a positive, finite number")
    if n * sum(network[name].table.size + _TABLE_ENTRIES for name in network) > _MOST_ENTRIES:
        raise QueryError(f"{n:,} such networks would take more than 2 GiB; ask for fewer")
    nodes = dict(network)
    place = {name: at for at, name in enumerate(network)}
    drawn = {
        name: _dirichlet(sample_size[name], network[name].table, n, [seed, place[name]]) for name in names
    }
    labels = {name: network[name].labels for name in names}
    return [
        nodes | {name: Node(*nodes[name][:2], drawn[name][at]).labelled(labels[name]) for name in names}
        for at in range(n)
    ]


def _dirichlet(size: float, table: Floats, count: int, seed: list[int]) -> Floats:
    """In logarithms, since a whole row of gamma variates underflows where its counts are small."""
    random = np.random.default_rng(seed)
    counts = np.broadcast_to(size * table, (count, *table.shape))
    with np.errstate(divide="ignore", over="ignore"):
        logs = np.log(random.gamma(counts + 1)) - random.exponential(size=counts.shape) / counts
    logs = np.where(table > 0, np.maximum(logs, np.finfo(float).min), -np.inf)
    shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


def _aligned(first: Nodes, other: Nodes, name: str, number: int) -> Floats:
    """The other network's table, with its parents in the first one's order."""
    parents = first[name].parents
    own = other[name].parents
    for what, ours, theirs in (
        ("states", first[name].states, other[name].states),
        ("parents", sorted(parents), sorted(own)),
    ):
        if ours != theirs:
            raise NetworkError(
                f"mixture: {quote(name)} has the {what} {listing(ours)} in network 1, "
                f"but {listing(theirs)} in network {number}"
            )
    bins = first[name].labels.bins
    own_bins = other[name].labels.bins
    if own_bins and own_bins.intervals != (bins and bins.intervals):
        raise NetworkError(f"mixture: {quote(name)} has other bins in network {number} than in network 1")
    return other[name].table.transpose(*map(own.index, parents), -1)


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
