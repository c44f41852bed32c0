"""The group of each case, such as its site or its diagnosis, from a column that need not be a variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Ints
from tensorsdp.errors import QueryError, ReadingError
from tensorsdp.io.readings import Readings
from tensorsdp.io.readings.columns import distinct_cells
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.learned import spelling
from tensorsdp.model.notation import number_in
from tensorsdp.model.promise import NO_GROUP
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK, plain_cell, unmarked
from tensorsdp.text import exactly, quote, unknown

MOST_GROUPS = 1000


@dataclass(frozen=True)
class Groups:
    """The groups of a column. Those of a variable with bins are its bins."""

    column: str
    names: tuple[str, ...]

    @staticmethod
    def found_in(spec: QuerySpec, readings: Readings, column: Any) -> "Groups":
        """Those that some cases have. A gap is no group."""
        if not isinstance(column, str):
            raise QueryError(f"groups is {quote(column)}, but must be the name of one column")
        if readings.rows and readings.column(column) is None:
            raise ReadingError(
                f"groups: {unknown(column, 'a column of the cases', map(str, readings.column_names))}"
            )
        found: dict[str, str] = {}
        for name in filter(None, _names(spec, readings, column, slice(0, readings.rows))[0]):
            found.setdefault(spelling(name), name)
        if len(found) > MOST_GROUPS:
            raise ReadingError(
                f"groups: the column {quote(column)} has {len(found):,} values, past the limit of {MOST_GROUPS:,}; "
                "name one with a few, such as a site"
            )
        return Groups(column, in_order(list(found.values())))

    def of(self, spec: QuerySpec, readings: Readings, rows: slice) -> Ints:
        """The position of each row's group, or `NO_GROUP`."""
        names, places = _names(spec, readings, self.column, rows)
        position = {spelling(name): at for at, name in enumerate(self.names)}
        return np.array([position.get(spelling(name), NO_GROUP) for name in names], np.int32)[places]


def groups_of(spec: QuerySpec) -> Groups | None:
    """Those of its promise."""
    promise = spec.promise
    return (
        None if promise is None or promise.groups is None else Groups(promise.groups, tuple(promise.levels))
    )


def in_order(names: Sequence[str]) -> tuple[str, ...]:
    """Numbers by their size, and other names by the alphabet."""
    return tuple(sorted(names, key=lambda name: (number_in(name) or 0, spelling(name))))


def _names(spec: QuerySpec, readings: Readings, column: str, rows: slice) -> tuple[list[str], Ints]:
    """The name of each distinct cell, which is "" for a gap; and each row's place among them."""
    count = len(range(readings.rows)[rows])
    if not count or (cells := readings.column(column)) is None:
        return [""], np.zeros(count, np.intp)
    values, places = distinct_cells(cells[rows])
    if len(places) != count:
        raise ReadingError(f"the column {quote(column)} has another number of cells than the others")
    if column in spec.readable:
        meanings = readings.schema.codes(column).meanings
    else:
        meanings = CellMeanings((), missing=spec.missing.of(column))
    return [_name(meanings, each) for each in values], places


def _name(meanings: CellMeanings, cell: Any) -> str:
    """A state by its own name. Any other cell keeps its spelling, even if the network counts it among the rare ones."""
    found = meanings.matches(cell)
    if len(found) == 1:
        return "" if found == [BLANK] else meanings.states[int(unmarked(np.int32(found[0])))]
    text = str(plain_cell(cell)).strip()
    number = number_in(text)
    return text if number is None or abs(number) > 2**53 else exactly(float(number))
