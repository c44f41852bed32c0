"""Answers as named arrays, each with an entry for every row along its first axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence

Columns = dict[str, NDArray[Any]]
"""Every answer has "log_evidence", which is NaN for a row that is not ok, and the columns of its job's `zeros`.

The following are left out where they would be 0 in every row, so that the usual call need not make them.

    invalid               1 for a row with a bad cell; for a tracker's, its position in `UNANSWERED`
    guarantee             its position in `GUARANTEES`
    lower, upper          the ends of the interval for "sdp", where the guarantee is not "exact"
    draws                 how many were made
    underflowed           the row must be done again in extended arithmetic
    unsettled             draws have not given the row's verdict, so other methods are to try
"""

GUARANTEES = ("exact", "certified", "sampled")
UNANSWERED = ("impossible", "invalid", "late", "repeated")
"""The statuses of rows that are not ok."""


def take(columns: Columns, rows: Any) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def concatenate(parts: Sequence[Columns]) -> Columns:
    """Join the answers of one plan for consecutive rows."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def blank(columns: Columns, rows: Bools | slice) -> Columns:
    """Wipe the answers of rows that are not ok, in place: NaN for numbers, and -1 for the action."""
    for name, column in columns.items():
        column[rows] = np.nan if column.dtype.kind == "f" else -1 if name == "action" else 0
    return columns


def with_interval(columns: Columns, lower: Floats, upper: Floats, guarantee: str) -> Columns:
    marks = np.full(len(lower), GUARANTEES.index(guarantee), np.int8)
    return columns | {"lower": lower, "upper": upper, "guarantee": marks}


def ends_of(columns: Columns) -> tuple[Floats, Floats]:
    """The ends of each row's interval. Both are its "sdp" where that is exact."""
    sdp = columns["sdp"]
    if "guarantee" not in columns:
        return sdp.copy(), sdp.copy()
    is_exact = (columns["guarantee"] == 0).reshape(-1, *[1] * (sdp.ndim - 1))
    return np.where(is_exact, sdp, columns["lower"]), np.where(is_exact, sdp, columns["upper"])


def redo(columns: Columns, mark: str, evidence: Evidence, again: Callable[[Evidence], Columns]) -> Columns:
    """Replace the answers of the rows that a plan has marked, and take the mark away."""
    marked = columns.pop(mark, None)
    if marked is not None and marked.any():
        if "guarantee" in columns:
            columns["guarantee"][marked] = 0
        Collector(evidence.rows, columns).put(marked, again(evidence.take(marked)))
    return columns


class Collector:
    """Gathers the answers for so many rows, in any order. Threads may put different rows at the same time."""

    def __init__(self, rows: int, columns: Columns | None = None) -> None:
        self._rows = rows
        self.columns = {} if columns is None else columns

    def column(self, name: str, like: NDArray[Any]) -> NDArray[Any]:
        if name not in self.columns:
            self.columns.setdefault(name, np.zeros((self._rows, *like.shape[1:]), like.dtype))
        return self.columns[name]

    def put(self, rows: Any, columns: Columns) -> None:
        for name, column in columns.items():
            self.column(name, column)[rows] = column
