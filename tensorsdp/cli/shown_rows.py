"""Tables of results, as a terminal shows them."""

import itertools
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from tensorsdp import files
from tensorsdp.cli.terminal import show, show_table
from tensorsdp.text import counted

TERMINAL_ROWS = 1000
_DISPENSABLE = ("log_evidence", "chebyshev_bound", "variance", "n_observed", "n_hidden")
_OF_INTERVALS = ("sdp_lower", "sdp_upper", "guarantee")
_NUMBER_WIDTH = 8  # Of most numbers, to six digits.


def show_rows(shown: Any, rows: int) -> None:
    """Print what `first_rows` gave, with all its columns."""
    columns, numeric = for_terminal(shown)
    show_table(shown.column_names, zip(*columns, strict=True), right=numeric)
    if len(shown) < rows:
        show("... and more rows; -o OUT or a pipe gets them all")


def show_results(tables: Iterator[Any], live: Callable[[], bool]) -> None:
    """Print the tables of `run`. Once the input has paused, all its rows are shown, each as it comes."""
    first = next(tables)
    if live():
        _show_as_they_come(first, tables)
        return
    shown, rows = files.first_rows(itertools.chain([first], tables), TERMINAL_ROWS)
    rows += sum(map(len, tables))
    shown = _narrowed(shown, fit=rows > 1)
    columns, numeric = for_terminal(shown)
    if rows == 1:
        show_table(
            ["field", "value"], [(n, c[0]) for n, c in zip(shown.column_names, columns, strict=True)][1:]
        )
    else:
        show_table(shown.column_names, zip(*columns, strict=True), right=numeric)
    if rows > len(shown):
        show(f"... and {counted(rows - len(shown), 'more row')}; -o OUT or a pipe gets them all")


def _show_as_they_come(first: Any, tables: Iterator[Any]) -> None:
    names = _narrowed(first, fit=True, least=_NUMBER_WIDTH).column_names
    widths = [_NUMBER_WIDTH] * len(names)
    for table in itertools.chain([first], tables):
        # Later rows may be intervals, though the first were exact.
        if "guarantee" not in names and not _all_exact(table):
            names = [*names, *_OF_INTERVALS]
            widths = [*widths, *[_NUMBER_WIDTH] * 3]
            first = table
        columns, numeric = for_terminal(table.select(names))
        widths = show_table(
            names, zip(*columns, strict=True), right=numeric, least=widths, header=table is first
        )
        sys.stdout.flush()


def _all_exact(table: Any) -> bool:
    return set(table["guarantee"].to_pylist()) <= {"exact", "none"}


def _narrowed(shown: Any, fit: bool, least: int = 0) -> Any:
    """A terminal is narrow, so columns that only repeat others are left to files and pipes."""
    shown = shown.drop_columns(["ok", *_OF_INTERVALS * _all_exact(shown)])
    for name in _DISPENSABLE if fit else ():
        columns = zip(shown.column_names, for_terminal(shown)[0], strict=True)
        if (
            sum(max(least, *map(len, [title, *cells])) + 2 for title, cells in columns) - 2
            > shutil.get_terminal_size().columns
        ):
            shown = shown.drop_columns(name)
    return shown


def for_terminal(table: Any) -> tuple[list[list[str]], list[int]]:
    """A table's columns as text, with numbers to six digits; and which of them are numbers."""

    columns = []
    numeric = []
    for at, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if pa.types.is_floating(field.type):
            columns.append(["" if value is None else f"{value:.6g}" for value in column.to_pylist()])
        else:
            columns += files.as_texts(table.select([at]))
        if pa.types.is_floating(field.type) or pa.types.is_integer(field.type):
            numeric.append(at)
    return columns, numeric
