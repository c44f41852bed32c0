"""Exact draws from a posterior, as flat arrays that any back end can follow.

Eliminating a variable leaves a table over it and the variables that go later. Normalised, that table is its
distribution given those, so drawing the variables in reverse order gives an exact draw of them all.

Each random number is a hash of the row's key, the variable, and the number of the draw. So a draw does not
depend on which other draws are made, or when.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.extended import ExtendedFloat

Keys = NDArray[np.uint64]

GAMMA, FIRST_MIXER, SECOND_MIXER = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
"""The constants of SplitMix64 (Steele, Lea and Flood 2014)."""


class Line(NamedTuple):
    """How one line of a table of draws is filled. The table has a line for each variable, and a column a draw."""

    line: int
    column: int = -1
    """The column of the evidence that may give its state. A state that is read is not drawn."""
    states: int = 0
    """0 for a variable that is never drawn."""
    otherwise: int = -1
    """The code that it gets where it is neither read nor drawn."""
    only_with: int = -1
    """If this is a column, it is drawn only in rows that read that column."""
    stream: int = 0
    """Which random numbers it uses."""
    start: int = 0
    """Where its `cumulative` tables start."""
    per_row: bool = False
    """Whether those are among each row's own tables, or among the shared ones."""
    given: tuple[tuple[int, int], ...] = ()
    """The lines that select among those tables, each with its stride."""


class Recipe(NamedTuple):
    """The lines in the order in which they are filled, and the tables that are the same for every row."""

    lines: tuple[Line, ...]
    shared: Floats
    packed: Ints
    """The lines as a kernel takes them: all fields but the last, the length of `given`, and then its pairs."""

    @staticmethod
    def of(lines: Sequence[Line], shared: Sequence[Floats]) -> "Recipe":
        numbers = [n for each in lines for n in (*each[:-1], len(each.given), *sum(each.given, ()))]
        return Recipe(tuple(lines), np.concatenate([[], *shared]), np.array(numbers, np.int64))


class Posteriors(NamedTuple):
    """What drawing needs to know about some rows."""

    codes: Codes
    """(columns, rows), as in `Evidence`."""
    keys: Keys
    tables: Floats
    """(rows, entries): each row's own `cumulative` tables."""


def cumulative(table: Any, out: Floats | None = None) -> Floats:
    """From weights `(rows, states, *given)` to Pr(state ≤ k | given) for all but the last k, as `(rows, entries)`.

    The table is overwritten. A state of weight 0 repeats the sum before it, so it can never be drawn.
    """
    if isinstance(table, ExtendedFloat):
        table = table.scaled(table.top(axis=1))
    rows, states = table.shape[:2]
    sums = table.reshape(rows, states, -1).swapaxes(0, 1)
    for before, line in itertools.pairwise(sums):  # This is several times as quick as cumsum.
        line += before
    sums[:-1] /= np.maximum(sums[-1], 5e-324, out=sums[-1])
    out = np.empty((rows, sums[:-1].size // rows)) if out is None else out
    out.reshape(rows, sums.shape[2], states - 1)[...] = sums[:-1].transpose(1, 2, 0)
    return out


def mixed(numbers: Any) -> Keys:
    """A hash of each number."""
    numbers = np.atleast_1d(numbers).astype(np.uint64) + GAMMA
    numbers = (numbers ^ (numbers >> np.uint64(30))) * FIRST_MIXER
    numbers = (numbers ^ (numbers >> np.uint64(27))) * SECOND_MIXER
    return numbers ^ (numbers >> np.uint64(31))
