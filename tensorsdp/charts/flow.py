"""The steps of a chart, and walking rows through them.

A *branch* is the position of an answer among its variable's states, or `BLANK` for the last branch. A *target* is
where a branch leads: the number of a step, `REST`, or `deciding(action)`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Bools, Ints
from tensorsdp.tasks.observing.candidates import Candidates, members

REST = -1
"""Take all the remaining tests, and decide by the full rule."""


def deciding(action: Any) -> Any:
    """The target of an action; and also the action of such a target."""
    return -2 - action


class Flow(NamedTuple):
    """The first step is the start."""

    asks: Ints
    """The position of each step's variable; or -1 for a leaf of a diagram that has not been pruned."""
    targets: Ints
    """(steps, branches)."""

    def walk(self, branches: Ints, waits: Bools | None = None) -> Iterator[tuple[Ints, Ints, Ints]]:
        """For each turn: the rows that are still on their way, their steps, and their targets.

        `branches` is (variables, rows). A row that `waits` for its step's variable has that step as its last target.
        """
        rows = np.arange(branches.shape[1])
        steps = np.zeros(len(rows), np.intp)
        while len(rows):
            variables = self.asks[steps]
            stays = variables < 0 if waits is None else waits[variables, rows]
            targets = np.where(stays, steps, self.targets[steps, branches[variables, rows]])
            yield rows, steps, targets
            goes_on = (targets >= 0) & ~stays
            rows = rows[goes_on]
            steps = targets[goes_on]


class Menu:
    """The variables that a chart may ask for, and the test that reveals each."""

    def __init__(self, tests: Candidates, known: tuple[str, ...]) -> None:
        self.tests = tests
        self.variables = (*tests.variables, *known)
        lines = [[name in members(test) for name in self.variables] for test in tests.names]
        self.reveals = np.array([*lines, [False] * len(self.variables)], bool)
        """(tests + 1, variables). The last line is that of no test."""
        self.costs = np.array([*tests.costs, 0])
        by_price = np.lexsort([-self.reveals.sum(axis=1), self.costs])
        self.sources = np.where(self.reveals.any(axis=0), by_price[self.reveals[by_price].argmax(axis=0)], -1)
        """For each variable: the cheapest test that reveals it, and of equal ones the largest; or -1 if it is known."""


class Bill:
    """The tests that some cases take as they are asked for variables. One that reveals nothing is not taken."""

    def __init__(self, menu: Menu, holds: Bools) -> None:
        self._menu = menu
        self._is_panel = menu.reveals.sum(axis=1) > 1
        self.is_covered = holds & (menu.sources >= 0)[:, None]
        """(variables, cases): what a case holds, and no test has revealed yet."""
        self._is_asked = np.zeros_like(self.is_covered)
        """Likewise: what a panel has revealed, or has failed to."""

    def ask(self, rows: Ints, variables: Ints) -> Ints:
        """The position of the test that each of these cases takes for its variable, or -1."""
        sources = self._menu.sources[variables]
        takes = self.is_covered[variables, rows]
        if len(panels := np.flatnonzero(self._is_panel[sources])):
            members_of = (
                self._menu.reveals[sources[panels]].T & ~self._is_asked[variables[panels], rows[panels]]
            )
            takes[panels] = (self.is_covered[:, rows[panels]] & members_of).any(axis=0)
            self.is_covered[:, rows[panels]] &= ~members_of
            self._is_asked[:, rows[panels]] |= members_of
        self.is_covered[variables, rows] = False
        return np.where(takes, sources, -1)
