"""All that a chart holds. It needs no query."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorsdp.charts.flow import Flow, Menu
from tensorsdp.contraction.arrays import Ints
from tensorsdp.forking import cached_property
from tensorsdp.model.gaps import Missing, joined
from tensorsdp.model.network import Network
from tensorsdp.model.promise import Promise
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.text import name_of

TIE = 1e-9
"""A sum of decimals that is this near to a bound reaches it."""


class Key(NamedTuple):
    """A score's, with which a chart can finish one by itself."""

    points: dict[str, tuple[float, ...]]
    """For each item, by its states."""
    bounds: tuple[float, ...]
    """The lowest total of each action."""

    def actions(self, codes: Ints) -> Ints:
        """From `(items, rows)`. It is -1 for a row whose blanks leave the band open."""
        order = np.argsort(self.bounds)
        bands = []
        for for_a_blank in (min, max):
            totals = np.zeros(codes.shape[1])
            for own, line in zip(self.points.values(), codes, strict=True):
                totals += np.array([*own, for_a_blank(own)])[line]
            bands.append(order[np.searchsorted(np.take(self.bounds, order), totals + TIE, side="right") - 1])
        return np.where(bands[0] == bands[1], bands[0], -1)


@dataclass(frozen=True, eq=False)
class Contents:
    flow: Flow
    """Its variables are the `menu`'s."""
    variables: Network
    """With their states, bins and titles. Their tables say nothing."""
    missing: Missing
    promise: Promise
    rule: str = ""
    """The full rule, as a sentence."""
    rule_checksum: str = ""
    key: Key | None = None

    @cached_property
    def menu(self) -> Menu:
        costs = self.promise.costs
        return Menu(Candidates(tuple(costs), tuple(costs.values()), self.promise.by), self.promise.known)

    @property
    def decisions(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.promise.miss))

    def gap_codes(self, name: str) -> list[float]:
        """The numbers that stand for a gap, and so fit no answer."""
        column = self.variables.column(name)
        codes = joined(column.missing if column else None, self.missing.of(name))
        return [each for each in codes or () if not isinstance(each, str) and math.isfinite(each)]
