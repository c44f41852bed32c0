"""From a network, a rule and the columns that are read, to a factor graph."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Factor, FactorGraph, Key
from tensorsdp.contraction.tensors import Scope
from tensorsdp.errors import Remedy
from tensorsdp.model.network import ancestors
from tensorsdp.model.spec import QuerySpec

_COPIES = 4  # Of a graph's tables, while it is built and run.
_ONE = np.ones(())


class Read(IntEnum):
    """In which rows a column is read."""

    NEVER = 0
    SOMETIMES = 1
    ALWAYS = 2


class Pool(NamedTuple):
    """Hidden leaves with the same parents and number of states, of which every row leaves equally many open."""

    members: tuple[str, ...]
    open: int


class EvidencePattern(NamedTuple):
    """The columns of some `Evidence`, and what a plan may assume about their blanks.

    The more a pattern assumes, the cheaper a plan can be. One that assumes nothing serves any rows.
    """

    observed: tuple[str, ...]
    soft: tuple[str, ...]
    """The variables with likelihoods. Their columns follow the observed ones."""
    read: tuple[Read, ...]
    pools: tuple[Pool, ...] = ()
    """After all other columns, each pool has one for each open member, which holds its position in the pool."""

    @staticmethod
    @functools.lru_cache(64)
    def general(observed: tuple[str, ...], soft: tuple[str, ...] = ()) -> EvidencePattern:
        """The pattern in which any cell may be blank."""
        return EvidencePattern(observed, soft, (Read.SOMETIMES,) * (len(observed) + len(soft)))

    @staticmethod
    def of(evidence: Evidence) -> EvidencePattern:
        """The same, for the columns of some rows."""
        return EvidencePattern.general(evidence.observed, evidence.soft)

    def widest(self) -> EvidencePattern:
        """The pattern of the same columns, in which any cell may be blank."""
        return EvidencePattern.general(self.observed, self.soft)

    def may_read(self) -> set[str]:
        """The observed variables that some row may have read."""
        return set(itertools.compress(self.observed, self.read))

    def fitted(self, evidence: Evidence) -> EvidencePattern:
        """The narrowest pattern that serves these rows."""
        read = evidence.codes >= 0
        counts = read.any(axis=1).astype(int) + read.all(axis=1)
        return self._replace(read=tuple(map(Read, counts.tolist())))


def build_graph(
    spec: QuerySpec, pattern: EvidencePattern, hidden: Sequence[str], whole_tables: bool = False
) -> FactorGraph:
    """The graph in which the variables `hidden` are open, but for those that the pattern says are always read.

    A sensor's health may be among them, or have a column. Otherwise it is summed out before the graph is made.
    With `whole_tables`, the reading of a leaf is not folded into its table, and nothing is summed out beforehand.
    """
    graph = _Builder(spec, pattern, hidden, whole_tables).graph()
    return graph if whole_tables else graph.keeping(graph.hidden)


class _Builder:
    def __init__(
        self, spec: QuerySpec, pattern: EvidencePattern, hidden: Sequence[str], whole_tables: bool
    ) -> None:
        self._spec = spec
        self._pattern = pattern
        network = spec.network
        pooled = {name for pool in pattern.pools for name in pool.members}
        self._column = {name: at for at, name in enumerate(pattern.observed)}
        self._read = {name: how for name, how in zip(pattern.observed, pattern.read, strict=False) if how}
        self._soft = {
            name: at for at, name in enumerate(pattern.soft) if pattern.read[len(self._column) + at]
        }
        # A known variable has no axis. Its column selects among the tables of each factor that mentions it.
        self._known = {name for name, how in self._read.items() if how == Read.ALWAYS} - self._soft.keys()
        if spec.joint_likelihood in self._soft:
            self._known.difference_update(network.parents(spec.joint_likelihood))
        self._sensors = {sensor.name: sensor for sensor in spec.sensors if sensor.name in self._read}
        inspected = {sensor.health for sensor in self._sensors.values() if sensor.inspection in self._known}
        self._hidden = hidden = [name for name in hidden if name not in pooled and name not in inspected]
        named = {*spec.rule.variables, *hidden, *self._soft}
        self._variables = ancestors(network, [name for name in (*named, *self._read) if name in network])
        # Any other variable is a leaf whose only use is to be read, so it needs no axis either.
        self._needed = named | {parent for name in self._variables for parent in network.parents(name)}
        if whole_tables:
            self._needed |= set(self._variables) - self._sensors.keys()
        self._size = {name: len(network.states(name)) for name in self._variables}
        for sensor in self._sensors.values():
            if sensor.health in named or sensor.health in self._read:
                self._size[sensor.health] = sensor.mechanisms
        self._number = {name: at for at, name in enumerate(self._size)}

    def graph(self) -> FactorGraph:
        rule = self._spec.rule
        self._spec.options.check_limits(
            "tabulating the readings",
            Remedy("read variables with fewer states"),
            memory=_COPIES * 8 * sum(map(self._entries, self._read.keys() & self._size.keys())),
        )
        indicator = np.equal.outer(range(rule.class_count), rule.classes).astype(float)
        decided = self._scope(rule.variables)
        sizes = (*self._size.values(), rule.class_count)
        scope = (len(self._size), *decided)
        factors = [Factor(scope, indicator.reshape(1, *(sizes[v] for v in scope)))]
        for name in self._variables:
            factors += self._factors_of(name)
        if len(factors) == 1:  # Nothing is asked of the network, but a program multiplies two halves.
            factors.append(self._factor(np.ones(()), ()))
        hidden = self._scope([name for name in self._hidden if name in self._size])
        column = len(self._pattern.read)
        for members, count in self._pattern.pools:
            # The first members lend their axes to whichever ones a row leaves open.
            tables = np.stack([self._spec.network.table(name) for name in members])
            for name in members[:count]:
                axes = (*self._spec.network.parents(name), name)
                key = Key(column, 0, len(members))
                factors.append(self._factor(tables, axes, by=key, child=name))
                hidden = (*hidden, self._number[name])
                column = column + 1
        return FactorGraph(tuple(self._size), sizes, tuple(factors), hidden)

    def _factors_of(self, name: str) -> list[Factor]:
        network = self._spec.network
        sensor = self._sensors.get(name)
        table = network.table(name)
        axes = network.parents(name)
        if name == self._spec.joint_likelihood and name in self._soft:
            return [replace(self._factor(table[..., 0], axes), soft=self._soft[name])]
        # `given` has a table for each reading. `first` is the health of an unread sensor: leaving it in its
        # first state is as good as summing it out.
        given = table.transpose(-1, *range(len(axes)))
        first = _ONE
        factors = []
        if sensor is not None and sensor.health in self._size:
            given = sensor.table()
            axes = (sensor.health, *axes)
            first = np.eye(1, sensor.mechanisms)[0]
            factors += self._indicator(sensor.health)
        elif sensor is not None:
            given = sensor.likelihoods.reshape(given.shape)
        if name in self._known:
            factors.append(self._factor(given, (name, *axes), owner=name))
        elif name in self._read and name not in self._needed:
            stack = np.empty((1 + len(given), *given.shape[1:]))
            stack[0] = first.reshape(first.shape + (1,) * (table.ndim - 1))
            stack[1:] = given
            factors.append(self._factor(stack, axes, by=name, owner=name))
        elif sensor is not None:
            states = np.einsum("r...,rs->r...s", given, np.eye(self._size[name]))
            blank = np.multiply.outer(first, table)
            factors.append(self._factor(np.concatenate([blank[None], states]), (*axes, name), by=name))
        else:
            factors += [self._factor(table, (*axes, name), child=name), *self._indicator(name)]
        if name in self._soft:
            factors.append(replace(self._factor(np.ones(self._size[name]), [name]), soft=self._soft[name]))
        return factors

    def _indicator(self, name: str) -> list[Factor]:
        """For a variable that has an axis and may be read: a factor that rules out the states that were not read."""
        if name not in self._read or name in self._known:
            return []
        return [
            self._factor(np.vstack([np.ones(self._size[name]), np.eye(self._size[name])]), [name], by=name)
        ]

    def _entries(self, name: str) -> int:
        """The entries that reading a variable adds to the network's own tables."""
        sensor = self._sensors.get(name)
        entries = 0
        if sensor is not None:
            entries = self._size.get(sensor.health, 1) * sensor.likelihoods.size
        if name in self._known or (name not in self._needed and name in self._spec.network):
            return entries
        return (self._size[name] + 1) * (entries or self._size[name])

    def _scope(self, names: Collection[str]) -> Scope:
        return tuple(self._number[name] for name in names if name not in self._known and self._size[name] > 1)

    def _factor(
        self,
        table: Floats,
        axes: Sequence[str],
        by: str | Key | None = None,
        child: str = "",
        owner: str = "",
    ) -> Factor:
        """`table` runs over `axes`. A first axis may run over the codes of `by`; a variable's start with blank."""
        size = self._size
        column = self._column
        known = self._known
        keys = [Key(column[by], -1, size[by] + 1)] if isinstance(by, str) else [by] if by else []
        if not known.isdisjoint(axes):
            order = sorted(range(len(axes)), key=lambda at: axes[at] not in known)
            table = table.transpose(*range(len(keys)), *(len(keys) + at for at in order))
            keys += [Key(column[name], 0, size[name]) for name in axes if name in known]
        kept = [name for name in axes if name not in known and size[name] > 1]
        scope = tuple(map(self._number.__getitem__, kept))
        shape = map(size.__getitem__, kept)
        number = self._number.get
        return Factor(
            scope, table.reshape(-1, *shape), tuple(keys), None, number(child), number(owner or child)
        )
