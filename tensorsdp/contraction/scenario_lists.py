"""Lists of scenarios: tables for one row that shrink as they are multiplied.

Once no other table mentions a hidden variable, its states need no names. They join a last axis of
*scenarios*. A scenario of zeros drops out. Proportional ones give the same Q whatever the rest of H is, so
they are added up.
"""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.tensors import Scope, marginal, multiply

PROPORTIONAL = 1e-14
"""Scenarios whose ratios agree this closely are merged. It is above round-off, and well inside the tie rule."""

OFF_ROUND = 0.9189385332046727
"""Shares are scaled by this before they are hashed, so that round ones such as 1/2 do not lie on an edge."""

MERGING_BYTES = 160
"""What merging takes for each entry."""

_A, _B = -1, -2  # The scenario axes of two operands.
_GOLDEN = (math.sqrt(5) - 1) / 2


class ScenarioList(NamedTuple):
    """`table` is plain or extended, and shaped `(*scope, scenarios)`."""

    scope: Scope
    table: Any

    @staticmethod
    def of(scope: Scope, table: Any, shared: Container[int]) -> ScenarioList:
        """From a table `(1, *scope)`, whose variables that are not `shared` become scenarios."""
        kept = tuple(v for v in scope if v in shared)
        table = marginal(table, scope, kept + tuple(v for v in scope if v not in shared))
        return ScenarioList(kept, table.reshape((*table.shape[1 : 1 + len(kept)], -1)))

    @property
    def length(self) -> int:
        return self.table.shape[-1]

    @property
    def entries(self) -> int:
        return math.prod(self.table.shape)

    def times(self, other: ScenarioList, shared: Scope, closed: Scope) -> ScenarioList:
        """The product over `shared`. The hidden variables `closed` join the scenarios; the rest are summed."""
        a, b = (self, other) if self.length <= other.length else (other, self)
        scope = (*shared, *closed, _A, _B)
        table = multiply(a.table[None], (*a.scope, _A), b.table[None], (*b.scope, _B), scope)
        return ScenarioList.of(scope, table, shared)

    def without_zeros(self) -> ScenarioList:
        values = self.table.mantissa if isinstance(self.table, ExtendedFloat) else self.table
        possible = values.reshape(-1, self.length).any(axis=0)
        if possible.all():
            return self
        return ScenarioList(self.scope, self.table[..., possible if possible.any() else slice(1)])

    def fingerprints(self) -> Floats:
        """A number for each scenario, equal up to round-off for proportional ones."""
        return _fingerprints(self._shares())

    def merged(self) -> ScenarioList:
        """With proportional scenarios added up."""
        shares = self._shares()
        prints = _fingerprints(shares)
        order = np.argsort(prints)
        prints = prints[order]
        positions = np.arange(len(order))
        starts = np.diff(prints, prepend=-1) > PROPORTIONAL
        if starts.all():
            return self
        # A long run of near neighbours is cut up, and every scenario is checked against the first of its group.
        steps = (prints - prints[np.maximum.accumulate(positions * starts)]) // PROPORTIONAL
        starts[1:] |= steps[1:] != steps[:-1]
        own = shares[:, order]
        first = shares[:, order[np.maximum.accumulate(positions * starts)]]
        strays = np.logical_not(agree(own, first).all(axis=0))
        starts |= strays
        starts[1:] |= strays[:-1]
        table = self.table[..., order]
        firsts = positions[starts]
        if not isinstance(table, ExtendedFloat):
            return ScenarioList(self.scope, np.add.reduceat(table, firsts, axis=-1))
        top = np.nan_to_num(np.maximum.reduceat(table.exponent, firsts, axis=-1))
        sums = np.add.reduceat(table.scaled(top[..., np.cumsum(starts) - 1]), firsts, axis=-1)
        return ScenarioList(self.scope, ExtendedFloat.of(sums, top))

    def _shares(self) -> ExtendedFloat:
        flat = self.table.reshape((-1, self.length))
        flat = flat if isinstance(flat, ExtendedFloat) else ExtendedFloat.of(flat)
        return flat / flat.sum(axis=0, keepdims=True)


def agree(a: ExtendedFloat, b: ExtendedFloat) -> Bools:
    """Where two shares are close enough to count as proportional, or are both 0."""
    with np.errstate(over="ignore"):
        close = np.abs((a / b).scaled() - 1) <= PROPORTIONAL
    return close | ((a.mantissa == 0) & (b.mantissa == 0))


def _fingerprints(shares: ExtendedFloat) -> Floats:
    """Mantissas, not values, go in, so that a share of 1e-20 counts as much as one of 1/2."""
    mantissa, shift = np.frexp(shares.mantissa * OFF_ROUND)
    exponent = np.where(mantissa == 0, 0, shares.exponent + shift)
    weights = 1 + np.arange(1, len(mantissa) + 1) * _GOLDEN % 1
    return weights / weights.sum() @ (mantissa + exponent * _GOLDEN % 1)
