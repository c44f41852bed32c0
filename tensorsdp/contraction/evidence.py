"""Rows of evidence as the engine takes them: codes and likelihoods, with no names."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints


class Verbatim(NamedTuple):
    """What some rows have read for the inputs of the user's own rule, where that says more than their codes."""

    values: tuple[NDArray[Any], ...]
    """For each input, its distinct cells in the form that the rule wants."""
    places: Ints
    """(inputs, rows): each cell's place among those, or -1 where its code says it all."""

    def take(self, rows: slice | NDArray[Any]) -> Verbatim:
        return Verbatim(self.values, self.places[:, rows])


@dataclass(frozen=True, slots=True)
class Evidence:
    """Some valid rows of readings."""

    codes: Codes
    """(columns, rows): a state's position, or -1 if unread. A column of likelihoods has 0 where it is read."""
    logs: tuple[Floats, ...] = ()
    """For each column of likelihoods, (rows, states): the log-likelihoods less their largest, and 0 if unread."""
    verbatim: Verbatim | None = None
    """A cell that is not `answered` hides its entry there."""
    strange: Bools | None = None
    """(columns, rows): the cells that were read, but have no state. Their codes are -1. None if there are none."""

    @property
    def answered(self) -> Bools:
        """(columns, rows): the cells that were read, with a state or without."""
        return self.codes >= 0 if self.strange is None else (self.codes >= 0) | self.strange

    @property
    def beside_codes(self) -> tuple[NDArray[Any], ...]:
        """All else that tells rows apart, as arrays with a line for each row."""
        places = () if self.verbatim is None else (self.verbatim.places.T,)
        return (*self.logs, *places, *(() if self.strange is None else (self.strange.T,)))

    @property
    def rows(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: slice | NDArray[Any]) -> Evidence:
        if isinstance(rows, slice):
            codes = np.ascontiguousarray(self.codes[:, rows])
        else:  # Indexing would give the other order in memory, and so need a second copy.
            codes = self.codes.compress(rows, axis=1) if rows.dtype == bool else self.codes.take(rows, axis=1)
        return Evidence(
            codes,
            tuple(each[rows] for each in self.logs),
            None if self.verbatim is None else self.verbatim.take(rows),
            None if self.strange is None else self.strange[:, rows],
        )

    def completed(self, radices: Ints) -> tuple[Ints, Evidence]:
        """A copy of each row for every joint state of some of its cells, and the row of each copy.

        `radices` is (columns, rows): the number of states of each cell to fill in, and 1 for every other cell.
        """
        counts = radices.prod(axis=0)
        owners = np.repeat(np.arange(self.rows), counts)
        serials = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        copies = self.take(owners)
        for line, radix in zip(copies.codes, radices, strict=True):
            if radix.max() > 1:
                radix = radix[owners]
                serials, digit = np.divmod(serials, radix)
                np.copyto(line, digit, where=radix > 1)
        return owners, copies

    def distinct(self) -> tuple[Evidence, Ints]:
        """The distinct rows, and the place among them of each row."""
        first, places = _distinct(self.codes + 1, self.beside_codes)
        return self.take(first), places

    def patterns(self) -> Ints:
        """A number from 0 up for each row, which is the same for rows that read the same columns."""
        return _distinct(self.codes >= 0)[1]


def grouped(rows: Ints, labels: Ints) -> list[Ints]:
    """These rows, in groups that have the same label."""
    order = np.argsort(labels, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1) if len(rows) else []


def _distinct(digits: NDArray[Any], others: tuple[Floats, ...] = ()) -> tuple[Ints, Ints]:
    """The first of each distinct row, and each row's place among those. `digits` is (columns, rows)."""
    if digits.shape[1] == 1:
        return np.zeros(1, np.intp), np.zeros(1, np.intp)
    radices = [int(most) + 1 for most in digits.max(axis=1).tolist()]
    if not others and math.prod(radices) < 2**63:  # Numbers sort far faster than strings of bytes.
        keys = np.zeros(digits.shape[1], np.int64)
        for column, radix in zip(digits, radices, strict=True):
            keys *= radix
            keys += column
    else:
        parts = [digits.T.astype(np.min_scalar_type(max(radices))), *others]
        joined = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts])
        keys = np.ascontiguousarray(joined).view(f"V{joined.shape[1]}")[:, 0]
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return first, places
