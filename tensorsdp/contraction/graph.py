"""Factor graphs: tables over numbered variables, some of which are left open."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.tensors import Scope
from tensorsdp.forking import cached_property

_FACTOR_BYTES = 600  # What Python needs for a factor, apart from its tables.


class Key(NamedTuple):
    """A column that selects among a factor's tables. Its codes run from `lowest`: -1 if it may be blank."""

    column: int
    lowest: int
    codes: int


@dataclass(frozen=True)
class Factor:
    """A table with entries in [0, 1]. It may depend on the reading: each row's codes pick one table from a stack."""

    scope: Scope
    tables: Floats
    """(joint codes of the keys, *scope)."""
    keys: tuple[Key, ...] = ()
    soft: int | None = None
    """If set, the rows bring this factor's tables themselves, as that likelihood."""
    child: int | None = None
    """If set, the factor sums to 1 over this variable."""
    owner: int | None = None
    """If set, the factor is this variable's table, or the part of it that a reading selects."""

    @property
    def constant(self) -> bool:
        return not self.keys and self.soft is None

    def addressing(self) -> tuple[int, list[tuple[int, int]]]:
        """Where a row's table starts in the flat stack: this offset, plus each (column, stride) times its code."""
        first = 0
        stride = self.tables[0].size
        strides = []
        for key in reversed(self.keys):
            strides.append((key.column, stride))
            first -= key.lowest * stride
            stride *= key.codes
        return first, strides

    def gather(self, evidence: Evidence, extended: bool = False) -> Any:
        """The rows' tables, `(rows, *scope)`. Where no reading touches them, one table stands for all rows."""
        if self.soft is not None:
            logs = evidence.logs[self.soft].reshape(evidence.rows, *self.tables.shape[1:])
            return ExtendedFloat.exp(logs) if extended else np.exp(logs)
        tables = self.tables
        if self.keys:
            tables = tables.take(joint_codes(self.keys, evidence.codes), axis=0)
        return ExtendedFloat.of(tables) if extended else tables


class SoftColumns(NamedTuple):
    """The likelihoods of some factors side by side, as compiled kernels take them."""

    starts: dict[int, int]
    """Where each likelihood starts in a row."""
    width: int

    @staticmethod
    def of(factors: Sequence[Factor]) -> SoftColumns:
        starts = {}
        width = 0
        for factor in factors:
            if factor.soft is not None:
                starts[factor.soft] = width
                width = width + factor.tables.size
        return SoftColumns(starts, width)

    def likelihoods(self, evidence: Evidence) -> Floats:
        """(rows, width)."""
        return np.exp(np.hstack([evidence.logs[at] for at in self.starts]), order="C")


def joint_codes(keys: Sequence[Key], codes: Codes) -> Codes:
    """Each row's position among `all_codes(keys)`."""
    joint = codes[keys[0].column]
    lowest = keys[0].lowest
    for key in keys[1:]:
        joint = joint * key.codes
        joint += codes[key.column]
        lowest = lowest * key.codes + key.lowest
    return joint - lowest


def all_codes(keys: Sequence[Key], columns: int) -> Codes:
    """Every combination of the keys' codes, as rows."""
    codes = np.zeros((columns, math.prod(key.codes for key in keys)), np.int32)
    for key, positions in zip(keys, np.indices([key.codes for key in keys]), strict=True):
        codes[key.column] = positions.ravel() + key.lowest
    return codes


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """Pr(class, h, s) is the product of the factors, summed over all other variables.

    A variable with only one state is in no scope, unless it runs over the classes.
    """

    names: tuple[str, ...]
    """Of every variable but the last, which runs over the classes. It has none, as any could clash with a user's."""
    sizes: tuple[int, ...]
    factors: tuple[Factor, ...]
    """The first one maps the states of the decision's variables, D, to their classes."""
    hidden: tuple[int, ...]
    """The part of H that is open."""

    @property
    def classes(self) -> int:
        """The variable that runs over the classes of D."""
        return self.factors[0].scope[0]

    @cached_property
    def cells(self) -> int:
        return math.prod(self.sizes[v] for v in self.hidden)

    @cached_property
    def relevant(self) -> tuple[int, ...]:
        """The part of H that can move Q: what borders D's component once H is taken out of the network.

        Eliminating all but H, as the paper's Algorithm 1 does, leaves one pair of factors φ, ψ that differ.
        Q is φ/ψ, and these variables are their scope.
        """
        reached = self._around_decision()
        return tuple(v for v in self.hidden if v in reached)

    @cached_property
    def is_separated(self) -> bool:
        """Whether no two open variables are linked other than through D, so that they are independent given D."""
        touching = self._touching()
        hidden = set(self.hidden)
        decision = set(self.factors[0].scope)
        for start in self.hidden:
            reached = {start}
            todo = [start]
            while todo:
                new = {v for at in touching[todo.pop()] for v in self.factors[at].scope} - decision - reached
                if new & hidden:
                    return False
                reached |= new
                todo.extend(new)
        return decision.isdisjoint(hidden)

    def open_scope(self, names: Iterable[str]) -> Scope:
        """Those of these variables that are open."""
        return tuple(self._open[name] for name in names if name in self._open)

    @cached_property
    def _open(self) -> dict[str, int]:
        return {self.names[v]: v for v in self.hidden}

    @property
    def nbytes(self) -> int:
        return sum(factor.tables.nbytes + _FACTOR_BYTES for factor in self.factors)

    @cached_property
    def least_product(self) -> float:
        """A lower bound on every positive number that any program for this graph can meet."""
        if any(factor.soft is not None for factor in self.factors):
            return 0.0
        return math.prod(float(each.tables.min(where=each.tables > 0, initial=1)) for each in self.factors)

    def without_classes(self) -> FactorGraph:
        """The graph in which all the states of D are in one class."""
        first = Factor(self.factors[0].scope, self.factors[0].tables.sum(axis=1, keepdims=True))
        return replace(self, sizes=(*self.sizes[:-1], 1), factors=(first, *self.factors[1:]))

    def ratios_only(self) -> FactorGraph:
        """A graph with the same Pr(class, h | s) over the part of H that is linked to D, though not the same Pr(s).

        Factors that cannot move the decision are dropped. The others are scaled up, so that they underflow later.
        """
        inside = replace(self, hidden=())._around_decision()
        factors = [self.factors[0]]
        for factor in self.factors[1:]:
            if inside.intersection(factor.scope):
                top = factor.tables.max(axis=tuple(range(1, factor.tables.ndim)), keepdims=True)
                factors.append(replace(factor, tables=factor.tables / np.where(top == 0, 1, top), child=None))
        if len(factors) == 1:  # D has one state, and a program needs two halves.
            factors.append(Factor((), np.ones(1)))
        return replace(self, factors=tuple(factors), hidden=tuple(v for v in self.hidden if v in inside))

    def _around_decision(self) -> set[int]:
        touching = self._touching()
        hidden = set(self.hidden)
        reached = {self.classes}
        todo = [self.classes]
        while todo:
            for at in touching[todo.pop()]:
                new = set(self.factors[at].scope) - reached
                reached |= new
                todo.extend(new - hidden)
        return reached

    def keeping(self, hidden: Collection[int]) -> FactorGraph:
        """The graph with only this part of H open. The rest is summed out like any other variable."""
        kept = {self.classes, *hidden}
        factors = dict(enumerate(self.factors))
        touching = self._touching()
        todo = list(touching)
        while todo:
            v = todo.pop()
            if v in kept or len(touching[v]) != 1:
                continue
            at = touching[v].pop()
            factor = factors[at]
            rest = tuple(u for u in factor.scope if u != v)
            if factor.child == v:
                del factors[at]
                for u in rest:
                    touching[u].remove(at)
                todo.extend(rest)
            else:
                tables = factor.tables.sum(axis=1 + factor.scope.index(v))
                factors[at] = replace(factor, scope=rest, tables=tables, child=None)
        return replace(
            self, factors=tuple(factors.values()), hidden=tuple(v for v in self.hidden if v in kept)
        )

    def _touching(self) -> dict[int, set[int]]:
        touching = defaultdict(set)
        for at, factor in enumerate(self.factors):
            for v in factor.scope:
                touching[v].add(at)
        return touching
