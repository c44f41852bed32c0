"""Matching what users write in a cell to the names of a variable's states."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.evidence import BLANK as BLANK
from tensorsdp.model.notation import EITHER_WAY, PLAIN, Notation, number_in
from tensorsdp.text import fold

INVALID = -2
"""The code of a cell that names no state."""
STRANGE = -3
"""The code of a cell that a learned network has never met: a new category, or what looks like a gap code."""

# A learned network also takes numbers that it has not seen. Their codes carry these marks until they are counted.
OUTSIDE = 1 << 28
"""The number lies outside the range that `learn` saw."""
MOVED = 1 << 29
"""It is a whole number with no state, and was taken for the nearest one."""
NEGATIVE = 1 << 30
"""It is a low whole number where none was negative. If it is repeated, it is a gap code."""

UNAVAILABLE = "unavailable"
"""A gap that says that its test was tried in vain."""

BLANK_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "*"})
# Known by name, so that pandas is never imported to test a type.
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_SIMPLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?")  # Unlike 007, which is a name.


def unmarked(codes: Any) -> NDArray[np.int32]:
    """Codes without their marks."""
    return np.where(codes < 0, codes, codes & np.int32(OUTSIDE - 1))


def is_unavailable(cell: object) -> bool:
    return isinstance(cell, str) and fold(cell) == UNAVAILABLE


def matching_states(cell: object, states: Sequence[str], notation: Notation = PLAIN) -> list[int]:
    """The positions of the states that a cell may mean: `[BLANK]` for an unobserved cell.

    An exact name always wins. Only one match is a valid cell; several mean that names collide.

    >>> matching_states(" true", ["TRUE", "FALSE"]), matching_states(3.0, ["4", "3"])
    ([0], [1])
    >>> matching_states("NA", ["NA", "EU"]), matching_states("NA", ["US", "EU"])
    ([0], [-1])
    """
    cell = plain_cell(cell)
    if type(cell).__name__ in _MISSING_TYPES or (isinstance(cell, float) and cell != cell):
        return [BLANK]
    if isinstance(cell, float) and cell.is_integer() and str(cell) not in states:
        cell = int(cell)
    if not isinstance(cell, str | int | float):
        return []
    text = cell if isinstance(cell, str) else str(cell)
    for exact in (text, text.strip()):
        if exact in states:
            return [states.index(exact)]
    folded = fold(text)
    found = [at for at, state in enumerate(states) if fold(state) == folded]
    if found or isinstance(cell, bool):
        return found
    if not isinstance(cell, str):
        return [at for at, state in enumerate(states) if number_in(state) == cell]
    if folded in BLANK_MARKS:
        return [BLANK]
    # pandas writes the whole number 3 as 3.0 in a column with gaps, so either may be the cell and the other the state.
    if not _SIMPLE_NUMBER.fullmatch(folded) or EITHER_WAY.fullmatch(folded):
        return []
    number = number_in(folded) if folded.endswith(".0") else notation.number(folded)
    if number is None:
        return []
    return [
        at
        for at, state in enumerate(states)
        if _SIMPLE_NUMBER.fullmatch(state) and number_in(state) == number
    ]


def plain_cell(cell: object) -> object:
    """A cell as one of Python's own types, where it has one."""
    if isinstance(cell, np.floating) or type(cell).__name__ == "Decimal":
        return float(str(cell))  # A float32 0.1 is the state "0.1".
    if type(cell).__name__ == "Interval":  # As from `pandas.cut`.
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    # The `item` of a time can be a count of nanoseconds, which is no state.
    if isinstance(cell, np.generic) and cell.dtype.kind not in "mM":
        return cell.item()
    return cell


def state_named(value: Any, states: Sequence[str]) -> Any:
    """The state that a number or a boolean names, as it would in a cell. Anything else stays as it is."""
    if not isinstance(value, int | float | np.number | np.bool_):
        return value
    found = matching_states(value, states)
    return states[found[0]] if len(found) == 1 and found[0] >= 0 else str(value)
