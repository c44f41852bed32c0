"""What a reader has found in a file, on its way to the validator."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import NetworkError
from tensorsdp.io.networks.limits import MAX_NUMBERED_STATES, MAX_PARENTS, MAX_TOTAL_ENTRIES, FormatError
from tensorsdp.model.bins import Interval, check_bins
from tensorsdp.model.cells import Labels
from tensorsdp.model.learned import LearnedColumn, LearnedTable
from tensorsdp.model.nodes import MAX_ENTRIES, Node, checked_names
from tensorsdp.model.notation import number_in
from tensorsdp.text import quote, unknown

_UNDECODED = re.compile("[\udc80-\udcff]")


class Family(NamedTuple):
    """A variable and its parents, with the line of its table and that table's shape."""

    name: str
    states: tuple[str, ...]
    parents: dict[str, tuple[str, ...]]
    shape: tuple[int, ...]
    line: int

    def error(self, message: str, line: int | None = None) -> FormatError:
        """An error about this variable's table."""
        return FormatError(line or self.line, f"variable {quote(self.name)}: {message}")

    def function_error(self, line: int) -> FormatError:
        """The refusal of rows that look like a table's, but are not."""
        return self.error(
            "its rows are the parameters of a function such as noisy-MAX, which only .xdsl files may hold; "
            "export full tables",
            line,
        )

    def child_fastest(self, values: Floats) -> Floats:
        """The table from a flat one in which the child varies fastest and the first parent slowest."""
        self.check_count(len(values), math.prod(self.shape), "numbers in its table")
        return values.reshape(self.shape)

    def child_slowest(self, values: Floats) -> Floats:
        """The table from a flat one in which the child varies slowest and the last parent fastest."""
        self.check_count(len(values), math.prod(self.shape), "numbers in its table")
        return values.reshape(len(self.states), -1).T.reshape(self.shape)

    def uniform(self) -> Floats:
        return np.broadcast_to(1 / len(self.states), self.shape)

    def deterministic(self, outcomes: Sequence[int]) -> Floats:
        """The table from a state's position for each parent configuration, the first parent slowest."""
        self.check_count(len(outcomes), math.prod(self.shape[:-1]), "resulting states")
        table = np.zeros((len(outcomes), len(self.states)))
        table[np.arange(len(outcomes)), outcomes] = 1
        return table.reshape(self.shape)

    def check_count(self, found: int, needed: int, what: str, line: int | None = None) -> None:
        """Refuse a list of the wrong length."""
        if found != needed:
            raise self.error(f"expected {needed} {what}, but found {found}", line)


class _Table(NamedTuple):
    parents: tuple[str, ...]
    line: int
    build: Callable[[Family], Floats]


@dataclass
class Parts:
    """What a file has beyond a plain network."""

    known_before: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The decisions, each with the variables whose arcs lead into it."""
    utilities: list[str] = field(default_factory=list)
    sums: dict[str, dict[str, float]] = field(default_factory=dict)
    """Nodes that add up other utility nodes, each with those and their weights."""
    unread_utilities: list[str] = field(default_factory=list)
    """For each utility node whose worth cannot be told, its line and the reason."""
    transitions: dict[str, tuple[tuple[Any, ...], Floats]] = field(default_factory=dict)
    clones: dict[str, str] = field(default_factory=dict)
    """Variables that stand for another one's state one slice earlier."""


class Draft:
    """Variables and tables, in any order. No table is built before the sizes of all have been checked."""

    def __init__(self, whole: bool = False) -> None:
        """Unless the `whole` model is wanted, what a plain network cannot hold is refused."""
        self._whole = whole
        self.parts = Parts()
        self._states: dict[str, tuple[str, ...]] = {}
        self._lines: dict[str, int] = {}
        self._tables: dict[str, _Table] = {}
        self._labels: dict[str, Labels] = {}
        self._numbered = 0
        self.doubts: dict[str, str] = {}
        """What to warn of in a variable's table, once the network has proved valid."""

    def add_variable(self, name: str, states: Sequence[str], line: int) -> None:
        """Declare a variable."""
        where = f"variable {quote(name)}"
        if name in self._states:
            raise FormatError(line, f"{where} is repeated; it was declared on line {self._lines[name]}")
        if not states:
            raise FormatError(line, f"{where}: it has no states")
        if _UNDECODED.search("".join([name, *states])):
            raise FormatError(line, f"{where}: its name or a state is not UTF-8; save the file as UTF-8")
        self._states[name] = _checked(states, "state", where, line)
        self._lines[name] = line

    def add_table(
        self, name: str, parents: Sequence[str], line: int, build: Callable[[Family], Floats]
    ) -> None:
        """Give a variable its parents, and a function that builds its table once their states are known."""
        where = f"variable {quote(name)}"
        if name in self._tables:
            raise FormatError(line, f"{where}: its table is repeated; one is on line {self.line(name)}")
        if len(parents) > MAX_PARENTS:
            raise FormatError(line, f"{where}: it has {len(parents)} parents; the limit is {MAX_PARENTS}")
        self._tables[name] = _Table(_checked(parents, "parent", where, line), line, build)

    def beyond_a_network(self, line: int, what: str) -> None:
        """Say that the file has a part of an influence diagram or of a dynamic network here."""
        if not self._whole:
            raise FormatError(
                line, f"{what}, which a plain network cannot hold; read the file with read_model"
            )

    def add_decision(self, name: str, states: Sequence[str], line: int) -> None:
        """Declare a decision. If it gets a table, only the parents count."""
        self.add_variable(name, states, line)
        self.parts.known_before[name] = ()

    def add_utility(self, name: str, line: int) -> None:
        """Declare a utility node. Its table is given as for a variable of one state."""
        self.add_variable(name, ["utility"], line)
        self.parts.utilities.append(name)

    def add_unread_utility(self, name: str, line: int, why: str) -> None:
        """Declare a utility node whose worth cannot be told. Only a question about the best action needs that."""
        self.add_utility(name, line)
        self.add_table(name, [], line, Family.uniform)
        self.parts.sums[name] = {}
        self.parts.unread_utilities.append(f"line {line}: the utility {quote(name)} {why}")

    def states(self, name: str, line: int) -> tuple[str, ...]:
        """Those of a variable that was declared."""
        if name not in self._states:
            raise FormatError(line, unknown(name, "a declared variable", self._states))
        return self._states[name]

    def add_titles(self, name: str, title: str, state_titles: Sequence[str] = ()) -> None:
        """Give a declared variable its display title, and one for each of its states."""
        fitting = (
            tuple(state_titles) if len(state_titles) == len(self._states[name]) and any(state_titles) else ()
        )
        self._labels[name] = self._labels.get(name, Labels())._replace(title=title, state_titles=fitting)

    def add_learned(self, name: str, column: LearnedColumn | None, table: LearnedTable | None) -> None:
        """Give a declared variable what `learn` remembered."""
        self._labels[name] = self._labels.get(name, Labels())._replace(column=column, table=table)

    def add_bins(self, name: str, intervals: Sequence[Any], exact: bool = False) -> None:
        """Give a declared variable an interval for each state. If they are not valid, it stays without."""
        states = self._labels.get(name, Labels()).binned(self._states[name])
        try:
            if len(intervals) != len(states):
                raise NetworkError(
                    f"its numbers are left out: there are {len(intervals)} bins for {len(states)} states"
                )
            bins = check_bins(
                dict(zip(states, intervals, strict=True)), states, "its numbers are left out", exact
            )
        except NetworkError as error:
            self.doubts[name] = "; ".join(filter(None, [self.doubts.get(name), str(error)]))
        else:
            self._labels[name] = self._labels.get(name, Labels())._replace(bins=bins)

    def add_edges(self, name: str, words: Sequence[str]) -> None:
        """As `add_bins`, from the edges between the states, which may rise or fall."""
        edges = [math.nan if edge is None else edge for edge in map(number_in, words)]
        pairs: list[Any] = [pair[::-1] if edges[0] > edges[-1] else pair for pair in pairwise(edges)]
        # An edge that is given three times makes the same point twice. Its number reads the first of the two.
        for at in reversed(range(1, len(pairs))):
            if edges[at - 1] == edges[at] == edges[at + 1]:
                pairs[at] = Interval(edges[at], edges[at], holds_low=False, holds_high=False)
        self.add_bins(name, pairs)

    def mark_no_table(self, name: str) -> None:
        """Say that a variable's table only fills a gap in the file."""
        self._labels[name] = self._labels.get(name, Labels())._replace(no_table=True)

    def mark_mixing(self, name: str) -> None:
        """It is the root that `Network.mixture` added."""
        self._labels[name] = self._labels.get(name, Labels())._replace(mixes=True)

    def add_values(self, name: str, words: Sequence[str]) -> None:
        """As `add_bins`, from a number for each state, if those tell the states apart and are not their names."""
        values = list(map(number_in, words))
        named = list(map(number_in, self._states[name]))
        if None not in values and len(set(values)) == len(named) and not set(named) - {None}:
            self.add_bins(name, [(value, value) for value in values])

    def numbered_states(self, count: int, line: int) -> list[str]:
        """The names "0", "1", ... for states that the file only counts."""
        self._numbered += count
        if self._numbered > MAX_NUMBERED_STATES:
            raise FormatError(line, f"{count} more states pass the limit of 2^20 unnamed states in one file")
        return list(map(str, range(count)))

    def line(self, name: str) -> int:
        """The line of a variable's table."""
        return self._tables[name].line

    def tables(self) -> dict[str, Node]:
        """What the validator takes, in the order in which the variables were declared."""
        if not self._states:
            raise FormatError(1, "the file declares no variables")
        for name in self.parts.known_before:
            if name in self._tables:
                self.parts.known_before[name] = tuple(self._family(name).parents)
            self._tables[name] = _Table((), self._lines[name], Family.uniform)
        families = {}
        total = 0
        for name in self._tables:
            families[name] = family = self._family(name)
            total += checked_size(name, family.shape, family.line)
            if total > MAX_TOTAL_ENTRIES:
                raise family.error("with its table, all tables together pass the limit of 2^28 entries")
        built = {name: table.build(families[name]) for name, table in self._tables.items()}
        for name, line in self._lines.items():
            if name not in built:
                raise FormatError(line, f"variable {quote(name)}: it has no table")
        return {
            name: Node(states, self._tables[name].parents, built[name]).labelled(
                self._labels.get(name, Labels())
            )
            for name, states in self._states.items()
        }

    def _family(self, name: str) -> Family:
        parents, line, _ = self._tables[name]
        states = self.states(name, line)
        for parent in parents:
            if parent not in self._states:
                problem = unknown(parent, "a variable", self._states)
                raise FormatError(line, f"variable {quote(name)}: its parent {problem}")
        given = {parent: self._states[parent] for parent in parents}
        return Family(name, states, given, (*map(len, given.values()), len(states)), line)


def told_apart(names: Sequence[str]) -> list[str]:
    """Names for states that are known only by their numbers, which may repeat.

    >>> told_apart(["16 to 20", "20", "20"])
    ['16 to 20', '20', '20 (2)']
    """
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def checked_size(name: str, shape: Sequence[int], line: int) -> int:
    """The entries of a variable's table, which must be within the limit."""
    size = math.prod(shape)
    if size > MAX_ENTRIES:
        raise FormatError(
            line, f"variable {quote(name)}: its table has 2^{math.log2(size):.1f} entries; the limit is 2^27"
        )
    return size


def _checked(names: Sequence[str], kind: str, where: str, line: int) -> tuple[str, ...]:
    try:
        return checked_names(names, kind, where)
    except NetworkError as error:
        raise FormatError(line, str(error)) from None
