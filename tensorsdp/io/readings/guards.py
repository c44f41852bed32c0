"""Refusals of readings that can be read, but would most likely be misread.

Each guard names the cause and the way out, and none may refuse an ordinary file. A single cell that is in doubt,
such as −999 or 97%, is an ordinary bad cell instead: see `model/cells.py`.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.columns import cell_at, made_by
from tensorsdp.io.readings.schema import Header, Schema
from tensorsdp.io.readings.states import StateCodes
from tensorsdp.model.names import lookalikes, misspellings, without_unit
from tensorsdp.model.network import spare_columns
from tensorsdp.model.notation import number_in
from tensorsdp.text import fold, listing, quote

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
        _check_unit(str(column), variable)
        raise ReadingError(
            f"the column {quote(column)} names no variable, but resembles {quote(variable)}, which has no column. "
            "Rename it; or, if it is something else, list it under ignore, or list the evidence under observed"
        )
    columns = set(header.names)
    unused = [name for name in schema.ignore if name not in columns and name not in schema.network]
    unused = [name for name in unused if name not in spare_columns(schema.network)]
    evidence = header.observed if schema.observed is None else ()
    named = [
        (name, variable) for name in unused for variable in schema.variables(name) if variable in evidence
    ]
    for name, variable in (*named, *misspellings(unused, evidence)):
        raise ReadingError(
            f"ignore lists {quote(name)}, which is no column or variable, so {quote(variable)} would still be "
            "evidence. Spell it exactly, or take it off the list"
        )


def _check_unit(column: str, variable: str) -> None:
    stem = without_unit(variable)
    is_alike = fold(column).replace(" ", "") == fold(variable).replace(" ", "")
    if (
        fold(without_unit(column)) == fold(stem)
        and fold(column) != fold(stem) != fold(variable)
        and not is_alike
    ):
        raise ReadingError(
            f"the column {quote(column)} has another unit in brackets than the variable {quote(variable)}. Convert "
            "its numbers, and rename it; or, if it is something else, list it under ignore"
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
    message = (
        f"the readings are in long form: the column {quote(names[at])} names variables, such as {quote(cell)}. "
        "Give each variable a column of its own"
    )
    # Only with three columns, of which one says that it has the values, is it clear how to do that.
    others = [name for name in names if name != names[at]]
    values = [name for name in others if fold(str(name)).strip("_") == "value"]
    if len(others) == 2 and len(values) == 1:
        index = listing(name for name in others if name != values[0])
        pivot = f"pivot(index=[{index}], columns={quote(names[at])}, values={quote(values[0])})"
        message += f". In pandas, that is log.{pivot}.reset_index()"
    return ReadingError(message)


def check_lost_states(name: Hashable, codes: StateCodes, column: Any) -> None:
    """Refuse NaN where it may be all that `pandas.read_csv` has left of a state such as `None`."""
    if any(code != code for code in codes.meanings.gap_codes or ()):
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


def refuse_repeats(names: Sequence[str]) -> None:
    """Refuse a file in which two columns have one name, since the output could not tell them apart."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ReadingError(
                f"the column {quote(name)} is repeated; keep one, rename the other, or list it under ignore"
            )
