"""`Network.sample`: exact draws of all variables, given a reading.

It shares no code with the sampler of the engine, which draws for many readings at once, and so can check it.
"""

import graphlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.contraction.elimination import eliminate_rows
from tensorsdp.contraction.tensors import Scope, marginal
from tensorsdp.errors import QueryError, ReadingError, TooLargeError
from tensorsdp.model.elimination import Elimination
from tensorsdp.model.nodes import Node
from tensorsdp.model.table import Table
from tensorsdp.text import listing, show_bytes, unknown

_MOST_BYTES = 2**32
_DRAWS_AT_ONCE = 2**16


class Sample(Table):
    """Draws from a network, with a column of state names for each variable. It can be given as readings."""

    def __init__(self, states: Mapping[str, tuple[str, ...]], codes: Mapping[str, Ints]) -> None:
        self._states = states
        self._codes = codes

    def __len__(self) -> int:
        return len(next(iter(self._codes.values())))

    def __getitem__(self, name: str) -> NDArray[np.str_]:
        """The column of one variable."""
        if name not in self._codes:
            raise QueryError(unknown(name, "a variable of the network", self._codes))
        return np.array(self._states[name]).take(self._codes[name])

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return {name: self[name] for name in self._codes}

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow

        return {name: pyarrow.array(self._states[name]).take(codes) for name, codes in self._codes.items()}


def sample(nodes: Mapping[str, Node], count: int, known: Mapping[str, int], seed: int) -> Sample:
    """`known` has the code of each variable that is read."""
    kind = np.min_scalar_type(max(len(node.states) for node in nodes.values()))
    if (size := count * len(nodes) * kind.itemsize) > _MOST_BYTES:
        raise TooLargeError(
            f"a table of {count:,} draws needs {show_bytes(size)}; the limit is {show_bytes(_MOST_BYTES)}"
        )
    codes = {name: np.full(count, known.get(name, 0), kind) for name in nodes}
    streams = dict(zip(nodes, np.random.default_rng(seed).spawn(len(nodes)), strict=True))
    for name, (given, table) in _conditionals(nodes, known).items():
        ends = table.cumsum(axis=-1)
        ends /= np.where(ends[..., -1:] == 0, 1, ends[..., -1:])
        for some in spans(count, _DRAWS_AT_ONCE / table.shape[-1]):
            chances = streams[name].random((some.stop - some.start, 1))
            codes[name][some] = (ends[tuple(codes[each][some] for each in given)] <= chances).sum(axis=1)
    return Sample({name: node.states for name, node in nodes.items()}, codes)


def _conditionals(
    nodes: Mapping[str, Node], known: Mapping[str, int]
) -> dict[str, tuple[tuple[str, ...], Floats]]:
    """For each unread variable, in the order of drawing: the variables that it is drawn from, and its table.

    The ancestors of the reading are eliminated, and drawn in the reverse order. The others follow their parents.
    """
    elimination = Elimination(nodes, known, (), "inference on this reading")
    found = {}

    def note(v: int, scope: Scope, table: Any) -> None:
        given = tuple(u for u in scope if u != v)
        table = marginal(table, scope, (*given, v))[0]
        found[elimination.names[v]] = (
            tuple(elimination.names[u] for u in given),
            table.scaled(table.top(axis=-1)),
        )

    factors = [(scope, table[None]) for scope, table in elimination.extended()]
    if known and not eliminate_rows(factors, elimination.order, note)[1].mantissa.any():
        cells = (f"{name}={nodes[name].states[code]}" for name, code in known.items())
        raise ReadingError(f"the reading {listing(cells)} is impossible in this network")
    found = dict(reversed(found.items()))
    for name in graphlib.TopologicalSorter(
        {name: node.parents for name, node in nodes.items()}
    ).static_order():
        if name not in found and name not in known:
            found[name] = nodes[name].parents, nodes[name].table
    return found
