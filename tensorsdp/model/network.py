"""A discrete Bayesian network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import NetworkError, QueryError, ReadingError, ReadingWarning, TensorSDPError, warn
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.bins import Interval, bins_in_names, check_bins
from tensorsdp.model.cells import CellMeanings, Labels
from tensorsdp.model.elimination import Elimination, with_ancestors
from tensorsdp.model.learned import LearnedColumn, LearnedTable
from tensorsdp.model.mixtures import mixture, resample
from tensorsdp.model.nodes import Node, checked_names, checked_table, rescale, validate
from tensorsdp.model.sample import Sample, sample
from tensorsdp.model.states import BLANK, MOVED, state_named, unmarked
from tensorsdp.pages import SHOWN_ROWS, Grid, as_html
from tensorsdp.text import counted, listing, quote, unknown


class Network:
    """An immutable Bayesian network. Make one with `from_tables`, `from_joint` or `read_network`.

    >>> network = Network.from_tables({"Ill": (["yes", "no"], [], [0.01, 0.99])})
    >>> network = network.with_sensor("Test", "Ill", false_positive=0.05, false_negative=0.05, positive="yes")
    >>> round(network.posterior("Ill", {"Test": "yes"})["yes"], 2)
    0.16
    """

    __slots__ = ("_nodes",)

    def __init__(self, tables: Mapping[str, Any]) -> None:
        self._nodes = validate(tables, {})

    @staticmethod
    def from_tables(tables: Mapping[str, Any]) -> Network:
        """From `{name: (states, parents, table)}`, with each table shaped `(*parents, own states)`."""
        return Network(tables)

    @staticmethod
    def from_joint(states: Mapping[str, Sequence[str]], table: ArrayLike) -> Network:
        """From `{name: states}` and their joint table. Each variable has all earlier ones as parents."""
        if not isinstance(states, Mapping):
            raise NetworkError(f"from_joint takes {{name: states}}, not {quote(states)}")
        named = {
            name: checked_names(each, "state", f"variable {quote(name)}") for name, each in states.items()
        }
        joint = checked_table(
            table, tuple(map(len, named.values())), "the joint table", "one axis a variable"
        )
        rescale(joint.reshape(-1), "the joint table", {})
        names = list(named)
        tables = {}
        for at in reversed(range(len(names))):
            total = joint.sum(axis=-1, keepdims=True)
            # The row of an impossible configuration is never used, so any distribution will do.
            uniform = np.full(joint.shape, 1 / joint.shape[-1])
            given = np.divide(joint, total, out=uniform, where=total > 0)
            tables[names[at]] = (named[names[at]], names[:at], given)
            joint = total[..., 0]
        return Network(dict(reversed(tables.items())))

    @staticmethod
    def mixture(
        networks: Iterable[Network], *, weights: ArrayLike | None = None, name: str = "model"
    ) -> Network:
        """One network with a new root, whose states "1", "2", ... choose among networks of one structure.

        Only the tables that differ get it as a parent. Hide it, and the SDP allows for doubt about the tables.
        """
        listed = list(networks) if isinstance(networks, Iterable) else []
        if not listed or not all(isinstance(each, Network) for each in listed):
            raise NetworkError(f"mixture takes a list of one or more networks, not {quote(networks)}")
        return Network(mixture([each._nodes for each in listed], weights, name))

    def resample(
        self,
        n: int,
        sample_size: float | Mapping[str, float],
        *,
        variables: Iterable[str] | None = None,
        seed: int = 0,
    ) -> list[Network]:
        """`n` networks whose tables might have been found instead, if each row rests on `sample_size` cases.

        Each row is drawn from Dirichlet(sample_size × row), so zeros stay zeros. The tables that are drawn are
        those of `variables`, or else of the keys of `sample_size`, or else all.
        """
        return [Network(nodes) for nodes in resample(self._nodes, n, sample_size, variables, seed)]

    def to_tables(self) -> dict[str, tuple[tuple[str, ...], tuple[str, ...], Floats]]:
        """What `from_tables` takes. The tables are copies, free to edit. An entry that is replaced loses its bins."""
        return {
            name: Node(*node[:2], node.table.copy()).labelled(node.labels)
            for name, node in self._nodes.items()
        }

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables' names, in the order in which they were given."""
        return tuple(self._nodes)

    def states(self, name: str) -> tuple[str, ...]:
        """A variable's states."""
        return self._node(name).states

    def parents(self, name: str) -> tuple[str, ...]:
        """A variable's parents, in the order of its table's axes."""
        return self._node(name).parents

    def table(self, name: str) -> Floats:
        """Pr(name | parents), read-only, shaped `(*parents, own states)`."""
        return self._node(name).table.view()

    def bins(self, name: str) -> dict[str, Interval] | None:
        """The interval of numbers that each state stands for, or None."""
        labels = labels_of(self, name)
        if labels.bins is None:
            return None
        return dict(zip(labels.binned(self.states(name)), labels.bins.intervals, strict=True))

    def column(self, name: str) -> LearnedColumn | None:
        """What `learn` made of a variable's column; None if the network does not remember that."""
        return self._node(name).labels.column

    def title(self, name: str) -> str:
        """The display title that the network's file gives a variable; empty if it has none."""
        return self._node(name).labels.title

    def with_bins(self, bins: Mapping[str, Any]) -> Network:
        """A new network in which these variables take numbers as readings.

        Each gets n + 1 rising edges for its n states, or `{state: (low, high)}`. An interval holds its lower end
        and not its upper, but the highest holds both, and equal ends make a point.

        >>> network = Network.from_tables({"Pulse": (["low", "normal", "high"], [], [0.1, 0.8, 0.1])})
        >>> print(network.with_bins({"Pulse": [0, 60, 100, 300]}).bins("Pulse")["normal"])
        [60, 100)
        """
        if not isinstance(bins, Mapping):
            raise NetworkError(f"with_bins takes {{variable: edges}}, not {quote(bins)}")
        nodes = dict(self._nodes)
        for name, given in bins.items():
            if name not in self:
                raise NetworkError(f"bins: {unknown(name, 'a variable of the network', self._nodes)}")
            states = nodes[name].labels.binned(self.states(name))
            checked = None if given is None else check_bins(given, states, f"variable {quote(name)}")
            nodes[name] = nodes[name].labelled(nodes[name].labels._replace(bins=checked))
        return Network(nodes)

    def posterior(self, name: str, reading: Mapping[str, object] | None = None) -> dict[str, float]:
        """Pr(name | reading), as `{state: probability}`."""
        states = self.states(name)
        known = self._codes({} if reading is None else reading)
        check_tables(self, [name, *known], QueryError)
        own = np.eye(len(states))[known.pop(name)] if name in known else np.ones(len(states))
        elimination = Elimination(self._nodes, known, (name,), f"the posterior of {quote(name)}")
        joint = elimination.joint(own)
        if not joint.mantissa.any():
            raise ReadingError(f"the reading {quote(reading)} is impossible in this network")
        return dict(zip(states, (joint / joint.sum()).scaled().tolist(), strict=True))

    def sample(self, n: int, reading: Mapping[str, object] | None = None, *, seed: int = 0) -> Sample:
        """A table of `n` exact draws of all variables, given the reading. It can be given as readings.

        >>> from tensorsdp.examples import figure1
        >>> figure1().sample(3, {"S1": "pos"})["S1"].tolist()
        ['pos', 'pos', 'pos']
        """
        check_tables(self, self.variables, QueryError)
        return sample(
            self._nodes,
            check_whole("n", n, 0),
            self._codes({} if reading is None else reading),
            check_whole("seed", seed, 0),
        )

    def with_sensor(
        self,
        name: str,
        of: str | Sequence[str],
        *,
        false_positive: float | None = None,
        false_negative: float | None = None,
        positive: str | None = None,
        confusion: ArrayLike | None = None,
        states: Sequence[str] | None = None,
    ) -> Network:
        """A new network with a sensor of the variable `of`, from the sensor's data sheet.

        For a binary variable, give both error rates and its `positive` state. For any variable, or a list
        of them, give `confusion`: Pr(sensor | of), shaped `(*of, sensor states)`. The sensor has the states
        and the bins of (the first of) `of`, unless `states` names others.
        """
        where = f"sensor {quote(name)}"
        parents = checked_names([of] if isinstance(of, str) else of, "parent", where)
        if not isinstance(name, str) or name in self._nodes:
            raise NetworkError(f"{where}: its name must be a string that the network does not have yet")
        if not parents or parents[0] not in self._nodes:
            raise NetworkError(
                f"{where}: {unknown(parents[0] if parents else of, 'a variable', self._nodes)}"
            )
        watched = self.states(parents[0])
        rates = {"false_positive": false_positive, "false_negative": false_negative}
        given = [each is not None for each in (false_positive, false_negative, positive)]
        if any(given) if confusion is not None else not all(given):
            raise NetworkError(
                f"{where}: give false_positive, false_negative and positive, or confusion alone"
            )
        if confusion is None:
            if len(parents) != 1 or len(watched) != 2:
                raise NetworkError(
                    f"{where}: error rates describe one binary variable; give confusion instead"
                )
            if (positive := state_named(positive, watched)) not in watched:
                raise NetworkError(
                    f"{where}: {unknown(positive, f'a state of {quote(parents[0])}', watched)}"
                )
            for keyword, rate in rates.items():
                if not isinstance(rate, Real) or not 0 <= float(rate) <= 1:
                    raise NetworkError(f"{where}: {keyword} is {quote(rate)}, not a number in [0, 1]")
            fp, fn = np.array(list(rates.values()), dtype=float)
            confusion = np.array([[1 - fn, fn], [fp, 1 - fp]])
            if positive == watched[1]:
                confusion = confusion[::-1, ::-1]
        node = Node(watched if states is None else states, parents, confusion)  # type: ignore[arg-type]
        if states is None:
            node = node.labelled(
                self._nodes[parents[0]].labels._replace(title="", mixes=False, no_table=False, table=None)
            )
        return Network({**self._nodes, name: node})

    def _node(self, name: str) -> Node:
        if name not in self:
            raise QueryError(unknown(name, "a variable of the network", self._nodes))
        return self._nodes[name]

    def _codes(self, reading: Mapping[str, object]) -> dict[str, int]:
        if not isinstance(reading, Mapping):
            raise ReadingError(f"a reading is a dict of states, not {quote(reading)}")
        codes = {}
        for name, cell in reading.items():
            if name not in self:
                raise ReadingError(unknown(name, "a variable of the network", self._nodes))
            meanings = CellMeanings(self.states(name), labels_of(self, name))
            code = meanings.read(cell)
            if code < BLANK:
                raise ReadingError(meanings.complaint(cell, name))
            if code == BLANK:
                continue
            codes[name] = int(unmarked(np.int32(code)))
            if code & MOVED:
                nearest = quote(self.states(name)[codes[name]])
                warn(
                    ReadingWarning, f"{quote(name)} has no state {quote(cell)}, so it is taken for {nearest}"
                )
        return codes

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._nodes

    def __eq__(self, other: object) -> bool:
        """Whether the variables, states, parents and tables are the same. Bins and titles play no part."""
        if not isinstance(other, Network):
            return NotImplemented
        return self.variables == other.variables and all(
            a[:2] == b[:2] and np.array_equal(a.table, b.table)
            for a, b in zip(self._nodes.values(), other._nodes.values(), strict=True)
        )

    def __hash__(self) -> int:
        return hash(self.variables)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self._nodes,)

    def __repr__(self) -> str:
        return f"<Network of {len(self._nodes)} variables: {listing(self._nodes)}>"

    def _repr_html_(self) -> str:
        def some(names: tuple[str, ...]) -> str:
            more = f" and {len(names) - SHOWN_ROWS:,} more" if len(names) > SHOWN_ROWS else ""
            return ", ".join(names[:SHOWN_ROWS]) + more

        names = self.variables[: 4 * SHOWN_ROWS]
        rows = [(name, some(self.states(name)), some(self.parents(name))) for name in names]
        size = f"Network: {counted(len(self.variables), 'variable')}"
        note = size if names == self.variables else f"{size}, of which these are the first"
        return as_html([Grid(["variable", "states", "parents"], rows), note])


def located_network(tables: Mapping[str, Any], places: Mapping[str, str]) -> Network:
    """A network whose errors and warnings start with `places[variable]`, such as a file and a line."""
    network = object.__new__(Network)
    network._nodes = validate(tables, places)
    return network


def nodes_of(network: Network) -> Mapping[str, Node]:
    """For loops over many variables, which need no check of each name."""
    return network._nodes


def labels_of(network: Network, name: str) -> Labels:
    """A variable's titles and bins. Without bins of its own, it has those that its states' names give."""
    states, _, _ = node = network._node(name)
    if node.labels.bins is None and (bins := bins_in_names(node.labels.binned(states))):
        node.labels = node.labels._replace(bins=bins)
    return node.labels


def learned_table(network: Network) -> LearnedTable | None:
    """What the network remembers of the table that it was learned from."""
    return next(filter(None, (node.labels.table for node in network._nodes.values())), None)


def spare_columns(network: Network) -> frozenset[str]:
    """The columns of that table which are no variables: they were ignored, constant or empty."""
    table = learned_table(network)
    return frozenset(() if table is None else table.ignored + table.left_out).difference(network._nodes)


def ancestors(network: Network, names: Iterable[str]) -> list[str]:
    return with_ancestors(network._nodes, names)


def check_tables(network: Network, names: Iterable[str], error: type[TensorSDPError]) -> None:
    """Refuse an answer about these variables if it would rest on a table that the network's file did not give."""
    for name in ancestors(network, filter(network.__contains__, names)):
        if network._nodes[name].labels.no_table:
            raise error(
                f"{quote(name)} has no table in the network's file, but the answer would rest on it. Give it one, "
                "or ask without it and the variables below it"
            )
