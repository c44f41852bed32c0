"""Rows of evidence as the engine takes them: an array of codes, with the names of its columns.

Programs and kernels read that array by position. All other code goes by the names, and only `Evidence` itself
adds, moves, blanks or fills its cells. Each such method gives a new one.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.repeats import distinct_rows

BLANK = -1
"""The code of a cell that was not read."""


class Verbatim(NamedTuple):
    """What some rows have read for the inputs of the user's own rule, where that says more than their codes."""

    inputs: tuple[str, ...]
    values: tuple[NDArray[Any], ...]
    """For each input, its distinct cells in the form that the rule wants."""
    places: Ints
    """(inputs, rows): each cell's place among those, or -1 where its code says it all."""

    def take(self, rows: slice | NDArray[Any]) -> Verbatim:
        return self._replace(places=self.places[:, rows])

    def only(self, is_kept: Bools) -> Verbatim:
        """Without the cells that are not kept. `is_kept` is (inputs, rows)."""
        return self._replace(places=np.where(is_kept, self.places, -1))


@dataclass(frozen=True, slots=True)
class Evidence:
    """Some valid rows of readings. The columns are those of `observed`, and then those of `soft`.

    >>> rows = Evidence(np.array([[0, BLANK]], np.int32), observed=("A",))
    >>> rows.read("A").tolist(), rows.read("B").tolist()
    ([0, -1], [-1, -1])
    >>> owners, copies = rows.completions({"A": np.array([1, 3])})
    >>> owners.tolist(), copies.read("A").tolist()
    ([0, 1, 1, 1], [0, 0, 1, 2])
    """

    codes: Codes
    """(columns, rows): a state's position, or `BLANK`. A column of likelihoods has 0 where it is read."""
    logs: tuple[Floats, ...] = ()
    """For each column of likelihoods, (rows, states): the log-likelihoods less their largest, and 0 if unread."""
    observed: tuple[str, ...] = ()
    """The variables whose states are read."""
    soft: tuple[str, ...] = ()
    """The variables that have likelihoods."""
    verbatim: Verbatim | None = None
    strange: Bools | None = None
    """(columns, rows): the cells that were read, but have no state. Their codes are `BLANK`. None if there are none."""
    # Only the procedures that choose tests get the next three. The engine gets the rows `bare`.
    groups: Ints | None = None
    """The position of each row's group, among those of a promise."""
    unavailable: Bools | None = None
    """(columns, rows): the blank cells whose test was tried in vain. None if there are none."""
    moved: Bools | None = None
    """(observed, rows): the whole numbers that have no state, and were taken for the nearest. Likewise."""

    @property
    def bare(self) -> Evidence:
        if self.groups is None and self.unavailable is None and self.moved is None:
            return self
        return replace(self, groups=None, unavailable=None, moved=None)

    @property
    def rows(self) -> int:
        return self.codes.shape[1]

    # Reading.

    def read(self, name: str) -> Codes:
        """One variable's codes. They are all blank if it has no column."""
        if name in self.observed:
            return self.codes[self.observed.index(name)]
        return np.full(self.rows, BLANK, np.int32)

    def read_all(self, names: Sequence[str]) -> Codes:
        """`(names, rows)`, likewise."""
        return self._lines_of(names, self.codes, BLANK)

    @property
    def answered(self) -> Bools:
        """(columns, rows): the cells that were read, with a state or without."""
        return self.codes >= 0 if self.strange is None else (self.codes >= 0) | self.strange

    def has_answered(self, names: Sequence[str]) -> Bools:
        """`(names, rows)`, likewise."""
        return self._lines_of(names, self.answered, False)

    def tried_in_vain(self, names: Sequence[str]) -> Bools:
        """`(names, rows)`: the cells that are `unavailable`."""
        if self.unavailable is None:
            return np.zeros((len(names), self.rows), bool)
        return self._lines_of(names, self.unavailable, False)

    def was_moved(self, names: Sequence[str]) -> Bools:
        """`(names, rows)`: the cells that are `moved`."""
        if self.moved is None:
            return np.zeros((len(names), self.rows), bool)
        return self._lines_of(names, self.moved, False)

    def columns_of(self, names: Collection[str]) -> Bools:
        """For each column, whether it holds the states of one of these variables."""
        return np.array([name in names for name in self.observed] + [False] * len(self.soft), bool)

    def as_read(self, inputs: tuple[str, ...]) -> Verbatim:
        """The `verbatim` of a rule's inputs. It is empty if their codes say it all."""
        if self.verbatim is None:
            return Verbatim(inputs, (np.zeros(0),) * len(inputs), np.full((len(inputs), self.rows), -1))
        return self.verbatim

    @property
    def beside_codes(self) -> tuple[NDArray[Any], ...]:
        """All else that tells rows apart, as arrays with a line for each row."""
        places = () if self.verbatim is None else (self.verbatim.places.T,)
        groups = () if self.groups is None else (self.groups[:, None],)
        marks = (each.T for each in (self.strange, self.unavailable, self.moved) if each is not None)
        return (*self.logs, *places, *groups, *marks)

    def cells_of_one_row(self) -> Hashable:
        """All that its only row has read or tried in vain, whatever blank columns it has."""
        is_told = self.answered[:, 0] | (self.unavailable is not None and self.unavailable[:, 0])
        cells = zip(
            (*self.observed, *self.soft), self.codes[:, 0].tolist(), self.answered[:, 0].tolist(), strict=True
        )
        as_read = zip(*self.verbatim, strict=True) if self.verbatim else ()
        return (
            frozenset(compress(cells, is_told)),
            frozenset((name, repr(values[place])) for name, values, (place,) in as_read if place >= 0),
            tuple(each.tobytes() for each in self.logs),
        )

    # Other rows.

    def take(self, rows: slice | NDArray[Any]) -> Evidence:
        if isinstance(rows, slice):
            codes = np.ascontiguousarray(self.codes[:, rows])
        else:  # Indexing would give the other order in memory, and so need a second copy.
            codes = self.codes.compress(rows, axis=1) if rows.dtype == bool else self.codes.take(rows, axis=1)
        return Evidence(
            codes,
            tuple(each[rows] for each in self.logs),
            self.observed,
            self.soft,
            None if self.verbatim is None else self.verbatim.take(rows),
            None if self.strange is None else self.strange[:, rows],
            None if self.groups is None else self.groups[rows],
            None if self.unavailable is None else self.unavailable[:, rows],
            None if self.moved is None else self.moved[:, rows],
        )

    def distinct(self) -> tuple[Evidence, Ints]:
        """The distinct rows, and the place among them of each row."""
        first, places = distinct_rows(self.codes + 1, self.beside_codes)
        return self.take(first), places

    def patterns(self) -> Ints:
        """A number from 0 up for each row, which is the same for rows that read the same columns."""
        return distinct_rows(self.codes >= 0)[1]

    def completions(self, states: Mapping[str, Ints]) -> tuple[Ints, Evidence]:
        """The row of each copy; and a copy of each row for every joint state of some of its cells.

        `states` has for each row a variable's number of states, or 1 where its cell is to stay as it is.
        """
        counts = math.prod(states.values(), start=np.ones(self.rows, np.int64))
        owners = np.repeat(np.arange(self.rows), counts)
        copies = self.with_columns(tuple(states)).take(owners)
        # A copy's number among those of its row, digit by digit, gives its states.
        numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        for name, radix in states.items():
            if radix.max(initial=1) > 1:
                radix = radix[owners]
                numbers, digit = np.divmod(numbers, radix)
                np.copyto(copies.read(name), digit, where=radix > 1)
        return owners, copies

    def drawn(self, owners: Ints, observed: tuple[str, ...], codes: Codes) -> Evidence:
        """Draws from these rows, which keep their owners' likelihoods. `codes` has `observed`, and then `soft`."""
        return Evidence(codes, tuple(each[owners] for each in self.logs), observed, self.soft)

    # Other cells.

    def without(self, cells: Bools) -> Evidence:
        """With these cells unread. They are `(columns, rows)`, or `(columns, 1)` for all rows alike."""
        of_soft = cells[len(self.observed) : len(self.observed) + len(self.soft)]
        logs = tuple(np.where(line[:, None], 0, each) for line, each in zip(of_soft, self.logs, strict=True))
        return self._changed(np.where(cells, np.int32(BLANK), self.codes), cells, logs)

    def with_codes(self, codes: Codes) -> Evidence:
        """With other codes in the same columns. A cell that has changed is now only a state."""
        if self.verbatim is None and self.strange is None:
            return replace(self, codes=codes)
        return self._changed(codes, codes != self.codes, self.logs)

    def with_cells(self, cells: Mapping[str, Any]) -> Evidence:
        """With other codes for some variables: one for each row, or one for all."""
        if not cells:
            return self
        wider = self.with_columns(tuple(cells))
        codes = wider.codes.copy()
        for name, line in cells.items():
            codes[wider.observed.index(name)] = line
        return wider.with_codes(codes)

    # Other columns.

    def with_columns(self, names: Sequence[str]) -> Evidence:
        """With a blank column in front for each of these variables that has none."""
        present = set(self.observed)
        return self.in_columns((*(name for name in names if name not in present), *self.observed))

    def in_columns(self, observed: tuple[str, ...]) -> Evidence:
        """With the states of just these variables, in this order. The likelihoods stay."""
        if observed == self.observed:
            return self

        def moved(table: NDArray[Any], blank: Any) -> NDArray[Any]:
            return np.vstack([self._lines_of(observed, table, blank), table[len(self.observed) :]])

        strange = None if self.strange is None else moved(self.strange, False)
        return replace(self, codes=moved(self.codes, BLANK), observed=observed, strange=strange)

    def with_likelihoods(
        self, logs: Mapping[str, Floats], is_read: Sequence[Bools] | None = None
    ) -> Evidence:
        """With more columns of likelihoods, each as in the field `logs`. By default every row reads them."""
        if not logs:
            return self
        lines = np.zeros((len(logs), self.rows), np.int32) if is_read is None else np.where(is_read, 0, BLANK)
        return replace(
            self.with_extra_lines(lines), logs=(*self.logs, *logs.values()), soft=(*self.soft, *logs)
        )

    def with_extra_lines(self, lines: Ints) -> Evidence:
        """With more lines of codes at the end, which have no names. A pool has those."""
        strange = None if self.strange is None else np.pad(self.strange, ((0, len(lines)), (0, 0)))
        return replace(self, codes=np.vstack([self.codes, lines], dtype=np.int32), strange=strange)

    def after_a_blank_row(self) -> Evidence:
        """With one more row in front, which reads nothing. Only the codes and the likelihoods are kept."""
        codes = np.pad(self.codes, ((0, 0), (1, 0)), constant_values=BLANK)
        logs = tuple(np.pad(each, ((1, 0), (0, 0))) for each in self.logs)
        return Evidence(codes, logs, self.observed, self.soft)

    def _changed(self, codes: Codes, cells: Bools, logs: tuple[Floats, ...]) -> Evidence:
        verbatim = self.verbatim
        if verbatim is not None:
            is_changed = self._lines_of(verbatim.inputs, np.broadcast_to(cells, codes.shape), False)
            verbatim = verbatim.only(~is_changed)
        strange = None if self.strange is None else self.strange & ~cells
        moved = None if self.moved is None else self.moved & ~cells
        return Evidence(
            codes, logs, self.observed, self.soft, verbatim, strange, self.groups, self.unavailable, moved
        )

    def _lines_of(self, names: Sequence[str], table: NDArray[Any], blank: Any) -> NDArray[Any]:
        """From a table with a line for each column, to one with a line for each of these variables."""
        column = {name: at for at, name in enumerate(self.observed)}
        places = np.array([column.get(name, -1) for name in names], np.intp)
        if (places >= 0).all():
            return table[places]
        lines = np.full((len(names), self.rows), blank, table.dtype)
        lines[places >= 0] = table[places[places >= 0]]
        return lines


def grouped(rows: Ints, labels: Ints) -> list[Ints]:
    """These rows, in groups that have the same label."""
    order = np.argsort(labels, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1) if len(rows) else []
