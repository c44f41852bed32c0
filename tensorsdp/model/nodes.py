"""A network's variables, and the one validator that they all pass."""

import graphlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import NetworkError, NetworkWarning, warn
from tensorsdp.model.cells import Labels
from tensorsdp.text import listing, quote, unknown

MAX_ENTRIES = 2**27
"""The most entries that one table may have."""

# How far from 1 a row may sum: files round their numbers, but a larger gap is a mistake.
_RESCALED = 1e-3
_RESCALED_WITH_WARNING = 0.02


class _Parts(NamedTuple):
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: Floats


class Node(_Parts):
    """A variable's states, its parents, and its table shaped `(*parents, own states)`.

    Its labels ride along outside those three, so that `from_tables(to_tables())` keeps them.
    """

    labels = Labels()

    def labelled(self, labels: Labels) -> "Node":
        node = Node(*self)
        node.labels = labels
        return node


def validate(tables: Mapping[str, Any], places: Mapping[str, str]) -> dict[str, Node]:
    if not isinstance(tables, Mapping) or not tables:
        raise NetworkError(
            f"a network needs at least one {{name: (states, parents, table)}}: {quote(tables)}"
        )

    def where(name: str) -> str:
        return f"{places[name] + ': ' if name in places else ''}variable {quote(name)}"

    states = {}
    parents = {}
    for name, entry in tables.items():
        if not isinstance(name, str) or not name:
            raise NetworkError(f"{where(name)}: a name must be a non-empty string")
        if not isinstance(entry, tuple | list) or len(entry) != 3:
            raise NetworkError(f"{where(name)}: expected (states, parents, table), not {quote(entry)}")
        states[name] = checked_names(entry[0], "state", where(name))
        parents[name] = checked_names(entry[1], "parent", where(name))
        if not states[name]:
            raise NetworkError(f"{where(name)}: it has no states")
        for parent in parents[name]:
            if parent not in tables:
                raise NetworkError(f"{where(name)}: its parent {unknown(parent, 'a variable', tables)}")
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise NetworkError(
            f"{where(cycle[0])}: it lies on a cycle, {' -> '.join(map(quote, cycle))}"
        ) from None
    nodes = {}
    for name, entry in tables.items():
        given = {parent: states[parent] for parent in parents[name]}
        shape = (*map(len, given.values()), len(states[name]))
        table = checked_table(entry[2], shape, where(name), "an axis for each parent, then its own states")
        rescale(table, where(name), given)
        table.flags.writeable = False
        node = Node(states[name], parents[name], table)
        nodes[str(name)] = node.labelled(entry.labels) if isinstance(entry, Node) else node
    return nodes


def checked_names(names: Any, kind: str, where: str) -> tuple[str, ...]:
    """A variable's states or parents: distinct, non-empty strings."""
    if isinstance(names, str | bytes | Set) or not isinstance(names, Iterable):
        raise NetworkError(f"{where}: its {kind}s must be a list of names, not {quote(names)}")
    names = tuple(names)
    for name in names:
        if not isinstance(name, str) or not name:
            raise NetworkError(f"{where}: the {kind} {quote(name)} must be a non-empty string")
    if len(set(names)) < len(names):
        raise NetworkError(f"{where}: the {kind} {quote(Counter(names).most_common(1)[0][0])} is repeated")
    return tuple(map(str, names))


def checked_table(values: Any, shape: tuple[int, ...], where: str, axes: str) -> Floats:
    """A checked copy of a table."""
    if math.prod(shape) > MAX_ENTRIES:
        raise NetworkError(
            f"{where}: its table has 2^{math.log2(math.prod(shape)):.1f} entries; the limit is 2^27"
        )
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        table = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise NetworkError(f"{where}: its table is not an array of real numbers ({error})") from None
    if table.shape != shape:
        raise NetworkError(f"{where}: its table has shape {table.shape}, but needs {shape}: {axes}")
    if not (table.size and table.min() >= 0 and table.max() < np.inf):
        bad = table[~(np.isfinite(table) & (table >= 0))]
        raise NetworkError(
            f"{where}: its table holds {listing(bad[:1])}; entries are finite and non-negative"
        )
    return table


def rescale(table: Floats, where: str, parents: Mapping[str, Sequence[str]]) -> None:
    """Make each row sum to 1, in place. A row within round-off of it is left alone, so this is idempotent."""
    with np.errstate(over="ignore"):
        sums = table.sum(axis=-1, keepdims=True)
    gaps = np.abs(sums - 1)
    round_off = 2 * table.shape[-1] * np.finfo(np.float64).eps
    worst = gaps.max() - round_off
    if worst <= 0:
        return
    if worst > _RESCALED:
        at = np.unravel_index(gaps.argmax(), gaps.shape)
        row = ", ".join(f"{quote(p)}={quote(s[i])}" for (p, s), i in zip(parents.items(), at, strict=False))
        seen = f"{where}: {f'the row for {row}' if row else 'its table'} sums to {sums[at]:.6g}"
        if worst > _RESCALED_WITH_WARNING:
            raise NetworkError(f"{seen}, but must be within {_RESCALED_WITH_WARNING} of 1")
        warn(NetworkWarning, f"{seen}; it was rescaled to 1")
    np.divide(table, sums, out=table, where=gaps > round_off)
