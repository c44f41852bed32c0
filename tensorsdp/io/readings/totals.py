"""Rows that sum up the others, as people add them under a table."""

import re
from typing import Any

from tensorsdp.io.readings.schema import Schema
from tensorsdp.text import fold, quote

_LABEL = re.compile(r"(grand |sub-? ?|overall )?(totals?|sum|average|avg\.?|mean|median) ?:?")
# A sum or the like over one column, whose letter is the group; or a table's own row of totals.
_FORMULA = re.compile(
    r"\b(?:SUM|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|SUBTOTAL)\((?:\d+, ?)?\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)"
    r"|^=SUBTOTAL\(\d+, ?\w*\["
)


def sums_up_column(formula: str, letter: str) -> bool:
    """Whether a workbook's formula sums up the column that it stands in."""
    return any(found[1] in (None, letter) for found in _FORMULA.finditer(formula))


def label_of_totals(table: Any, schema: Schema) -> str | None:
    """The first filled cell of a table's last row, in words, if it is such as Total and no category of its column."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        cell = column[-1].as_py()
        if cell in (None, ""):
            continue
        if (
            not isinstance(cell, str)
            or not _LABEL.fullmatch(fold(cell))
            or column.to_pylist().count(cell) > 1
        ):
            return None
        states = [fold(state) for each in schema.variables(name) for state in schema.network.states(each)]
        return None if fold(cell) in states else f"its cell {quote(cell)} in the column {quote(name)}"
    return None


def complaint_of_totals(row: int, sign: str, may_mark: bool = False) -> str:
    other_way = ", or pass --errors mark to go on without it" if may_mark else ""
    return (
        f"row {row} sums up other rows, by {sign}, and is no reading; delete that row{other_way}. "
        "If it is a reading, move it up"
    )
