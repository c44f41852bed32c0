"""Refusals of readings that can be read, but would most likely be misread.

Each guard names the cause and the way out, and none may refuse an ordinary file. A single cell that is in doubt,
such as −999 or 97%, is an ordinary bad cell instead: see `model/cells.py`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.columns import cell_at, made_by
from tensorsdp.io.readings.schema import Header, Schema
from tensorsdp.io.readings.states import StateCodes
from tensorsdp.model.bins import Bins
from tensorsdp.model.names import lookalikes, misspellings
from tensorsdp.model.notation import EITHER_WAY, number_in
from tensorsdp.model.states import INVALID
from tensorsdp.text import fold, listing, quote

_SUMMARY_LABEL = re.compile(r"(grand |sub-? ?|overall )?(totals?|sum|average|avg\.?|mean|median) ?:?")
_SUMMARY_ROWS = 10  # So many rows at the end of a table are looked at.
_LONG_FORM_ROWS = _LONG_FORM_COLUMNS = 20


def check_columns(schema: Schema, header: Header, needs_sensors: bool) -> None:
    """Refuse names that would drop evidence, or let in a column that was meant to be left out."""
    if not header.names_checked:
        _check_names(schema, header)
        header.names_checked = True
    if needs_sensors:
        check_sensors_read(schema, header.observed, header.names)


def _check_names(schema: Schema, header: Header) -> None:
    for column, variable in lookalikes(header.strangers, header.lacking):
        raise ReadingError(
            f"the column {quote(column)} names no variable, but resembles {quote(variable)}, which has no column. "
            "Rename it; or, if it is something else, list it under ignore, or list the evidence under observed"
        )
    columns = set(header.names)
    unused = [name for name in schema.ignore if name not in columns and name not in schema.network]
    evidence = header.observed if schema.observed is None else ()
    named = [
        (name, variable) for name in unused for variable in schema.variables(name) if variable in evidence
    ]
    for name, variable in (*named, *misspellings(unused, evidence)):
        raise ReadingError(
            f"ignore lists {quote(name)}, which is no column or variable, so {quote(variable)} would still be "
            "evidence. Spell it exactly, or take it off the list"
        )


def check_sensors_read(schema: Schema, read: Collection[str | None], columns: Iterable[Hashable]) -> None:
    """A sensor that is never read has no health to doubt, so the SDP would look too good."""
    unread = [name for name in schema.sensors if name not in read and name not in schema.ignore]
    if unread and schema.observed is None:
        raise ReadingError(
            f"no column is evidence for the sensor{'s' * (len(unread) > 1)} {listing(unread)}; the columns are "
            f"{listing(columns)}. Rename a column; or, for a sensor that was never read, list it under ignore"
        )


def check_not_long(schema: Schema, names: Sequence[Hashable], column: Callable[[Any], Any]) -> None:
    """For a table in which no column names a variable: say so if the cells of some column do."""
    for at, name in enumerate(names[:_LONG_FORM_COLUMNS] if len(set(names)) == len(names) > 1 else ()):
        cells = column(name)
        for row in range(0 if cells is None else min(len(cells), _LONG_FORM_ROWS)):
            if isinstance(cell := cell_at(cells, row), str) and not cell.isdigit() and schema.variables(cell):
                raise long_form(names, at, cell)


def long_form(names: Sequence[Hashable], at: int, cell: str) -> ReadingError:
    """The error for a log with a row for each single value, whose column `at` says what was read."""
    value = names[at + 1 if at + 1 < len(names) else at - 1]
    index = [name for name in names if name not in (names[at], value)]
    return ReadingError(
        f"the readings are in long form: the column {quote(names[at])} names variables, such as {quote(cell)}. "
        "Give each variable a column of its own. In pandas, that is "
        f"log.pivot(index=[{listing(index)}], columns={quote(names[at])}, values={quote(value)}).reset_index()"
    )


def check_lost_states(name: Hashable, codes: StateCodes, column: Any) -> None:
    """Refuse NaN where it may be all that `pandas.read_csv` has left of a state such as `None`."""
    if any(code != code for code in codes.meanings.missing or ()):
        return
    if made_by("pandas", column):
        cells = list(column.unique())
    elif made_by("pyarrow", column) or made_by("polars", column):  # Their gaps are nulls.
        return
    else:
        cells = list(column[:])
    if not any(_is_pandas_gap(cell) for cell in cells):
        return
    seen = {cell for cell in cells if isinstance(cell, str)}
    if not seen.intersection(codes.lost_by_pandas):
        raise ReadingError(
            f"the column {quote(name)} has NaN, and never the state {listing(codes.lost_by_pandas)}, which "
            "pandas.read_csv turns into NaN. Read the file with read_readings, or with keep_default_na=False. "
            "If these cells are gaps, pass missing=[float('nan')]"
        )


def _is_pandas_gap(cell: Any) -> bool:
    return (isinstance(cell, float) and math.isnan(cell)) or type(cell).__name__ == "NAType"


def check_single_cases(counts: Any, offset: int) -> None:
    """Refuse a case file in which a line stands for several cases, for a call that adds cases up."""
    for row, count in enumerate(() if counts is None else counts[:], offset + 1):
        if number_in(str(count)) not in (1, None):
            raise ReadingError(
                f"row {row} has NumCases {count}, but each row counts as one case. Give each case a row of its "
                "own; or, to count each row once, list NumCases under ignore"
            )


class FileGuard:
    """Looks at the Arrow tables that a text file or a workbook is read into, one after another."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._rows = schema, 0
        self._settled: set[Hashable] = set()  # The columns that have shown their point to be a decimal one.

    def check(self, table: Any, may_be_last: bool) -> None:
        header = self._schema.header(tuple(table.column_names))
        for name, codes in zip(header.columns, header.codes, strict=True):
            bins = codes.meanings.labels.bins
            is_open = self._schema.notation.decimal is None and name not in self._settled
            if is_open and bins and name in header.names and str(table[name].type) == "string":
                self._check_points(name, table[name], bins, codes.states)
        if may_be_last:
            self._check_last_rows(table, header)
        self._rows += len(table)

    def _check_points(self, name: Hashable, column: Any, bins: Bins, states: Sequence[str]) -> None:
        """Refuse a column such as 250.000, 95.000, 800, unless its bins make 250000 absurd, or the same as 250."""
        in_doubt = []
        for cell in column.unique().drop_null().to_pylist() if not bins.is_far(1000) else ():
            text = cell.strip().lstrip("<>≤≥= ")
            if cell in states or number_in(text) is None or re.fullmatch(r"[-+−]?\d{1,3}", text):
                continue
            grouped = number_in(text.replace(".", "")) if EITHER_WAY.fullmatch(text) else None
            if grouped is None or bins.is_far(grouped):
                self._settled.add(name)
                return
            if bins.code(grouped) not in (INVALID, bins.code(grouped / 1000)):
                in_doubt.append((cell, grouped))
        for cell, grouped in in_doubt[:1]:
            raise ReadingError(
                f"row {self._rows + column.index(cell).as_py() + 1}, column {quote(name)}: {quote(cell)} is "
                f"{grouped / 1000:g} (with --decimal .) or {grouped:.0f} (with --thousands .), and no number in "
                "the column tells which. Say which is meant; read_readings takes these options too"
            )

    def _check_last_rows(self, table: Any, header: Header) -> None:
        """Refuse a last row whose first cell is such as Total, unless other rows show that to be a category."""
        for row, name, cell in _first_cells(table, max(0, len(table) - _SUMMARY_ROWS)):
            is_label = name not in header.columns and _SUMMARY_LABEL.fullmatch(fold(cell))
            if is_label and self._rows + row > 1 and table[name].to_pylist().count(cell) == 1:
                raise summary_row(self._rows + row + 1, f"its cell {quote(cell)} in the column {quote(name)}")


def summary_row(row: int, sign: str) -> ReadingError:
    return ReadingError(f"row {row} sums up other rows, by {sign}, and is no reading; delete that row")


def _first_cells(table: Any, start: int) -> Iterator[tuple[int, str, str]]:
    """For each row whose first filled cell is a text: the row, the column and the text."""
    rows = set(range(start, len(table)))
    for name, column in zip(table.column_names, table.columns, strict=True):
        for row in sorted(rows):
            if (cell := column[row].as_py()) not in (None, ""):
                rows.remove(row)
                if isinstance(cell, str):
                    yield row, name, cell


def refuse_repeats(names: Sequence[str]) -> None:
    """Refuse a file in which two columns have one name, since the output could not tell them apart."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ReadingError(f"the column {quote(name)} is repeated; keep one, or rename the other")
