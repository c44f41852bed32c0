"""Refusing a file whose numbers, such as 250.000, may have a decimal point or one that groups their digits."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.schema import Schema
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.notation import EITHER_WAY, number_in
from tensorsdp.model.states import INVALID
from tensorsdp.text import quote

_ONLY_DECIMAL = r"^\s*[-+]?([0-9]*\.([0-9]{1,2}|[0-9]{4,})|(0|[0-9]{4,})\.[0-9]+)\s*$"
_PLAIN_OR_IN_DOUBT = r"^[\s<>≤≥=]*[-+−]?([0-9]{1,3}|[1-9][0-9]{0,2}\.[0-9]{3})\s*$"


class PointGuard:
    """Looks at the Arrow tables that a text file or a workbook is read into, one after another."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._rows = 0
        self._settled: set[str] = set()  # The columns that have shown their point to be a decimal one.

    def check(self, table: Any) -> None:
        if self._schema.notation.decimal is None and not self._schema.takes_any:
            header = self._schema.header(tuple(table.column_names))
            for name, codes in zip(header.columns, header.codes, strict=True):
                if name in header.names and name not in self._settled and table[name].type == pa.string():
                    self._check_column(str(name), table[name], codes.meanings)
        self._rows += len(table)

    def _check_column(self, name: str, column: Any, meanings: CellMeanings) -> None:
        """Refuse a column such as 250.000, 95.000, 800, unless its variable makes 250000 absurd, or the same as 250."""
        if _is_absurd(1000, meanings):
            return
        in_doubt = []
        for cell, grouped in _with_points(column, meanings):
            if grouped is None or _is_absurd(grouped, meanings) or _was_seen_as_decimal(grouped, meanings):
                self._settled.add(name)
                return
            if meanings.read(grouped) not in (INVALID, meanings.read(grouped / 1000)):
                in_doubt.append(cell)
        if in_doubt:
            raise _either_way(name, column, in_doubt[0], self._rows)


def _with_points(column: Any, meanings: CellMeanings) -> Iterator[tuple[str, float | None]]:
    """The distinct numbers that are more than three digits, each with its value if a point groups its digits."""
    for cell in column.unique().drop_null().to_pylist():
        text = cell.strip().lstrip("<>≤≥= ")
        is_telling = number_in(text) is not None and not re.fullmatch(r"[-+−]?\d{1,3}", text)
        if is_telling and cell not in meanings.states and not meanings.is_gap_code(cell):
            yield cell, number_in(text.replace(".", "")) if EITHER_WAY.fullmatch(text) else None


def _is_absurd(grouped: float, meanings: CellMeanings) -> bool:
    """Whether a variable's bins, or the range that `learn` saw, rule out a number that is so large."""
    bins = meanings.labels.bins
    column = meanings.labels.column
    if column is not None and column.range is not None:
        return abs(grouped) > 2 * max(map(abs, column.range))
    return bins is None or bins.is_far(grouped)


def _was_seen_as_decimal(grouped: float, meanings: CellMeanings) -> bool:
    """Whether `learn` saw fractions of this size in the column."""
    column = meanings.labels.column
    if column is None or column.range is None:
        return False
    low, high = column.range
    return low <= grouped / 1000 <= high and (bool(low % 1 or high % 1) or not low <= grouped <= high)


def check_points_of_any(table: Any) -> None:
    """For a whole table that is to be learned from. One plain decimal, in any column, settles it for all."""
    texts = [
        (name, each)
        for name, each in zip(table.column_names, table.columns, strict=True)
        if each.type == pa.string()
    ]
    if any(pc.any(pc.match_substring_regex(each, _ONLY_DECIMAL)).as_py() for _, each in texts):
        return
    for name, column in texts:
        dotted = column.filter(pc.match_substring(column, "."))
        numbers = column.filter(pc.match_substring_regex(column, "[0-9]")) if len(dotted) else dotted
        if len(dotted) and pc.all(pc.match_substring_regex(numbers, _PLAIN_OR_IN_DOUBT)).as_py():
            for cell in dotted.filter(pc.match_substring_regex(dotted, _PLAIN_OR_IN_DOUBT))[:1].to_pylist():
                raise _either_way(name, column, cell, 0)


def _either_way(name: str, column: Any, cell: str, rows_before: int) -> ReadingError:
    grouped = number_in(cell.strip().lstrip("<>≤≥= ").replace(".", "")) or 0
    return ReadingError(
        f"row {rows_before + column.index(cell).as_py() + 1}, column {quote(name)}: {quote(cell)} is "
        f"{grouped / 1000:g} (with --decimal .) or {grouped:.0f} (with --thousands .), and no number in "
        "the column tells which. Say which is meant; read_readings takes these options too"
    )
