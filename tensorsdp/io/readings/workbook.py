"""A sheet of an .xlsx workbook, as an Arrow table.

openpyxl reads it. The faster calamine gives an error such as #DIV/0! as an empty cell, which would pass for
a reading that was not taken.
"""

import datetime
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import IO, Any, NamedTuple

import pyarrow as pa

from tensorsdp.errors import ReadingError, TensorSDPError
from tensorsdp.io.extras import require
from tensorsdp.io.readings.columns import SHOWN_AS_PERCENT
from tensorsdp.io.readings.delimited import unnamed
from tensorsdp.io.readings.header_rows import LOOKED_AT
from tensorsdp.io.readings.heading import (
    TITLE_ROWS,
    Heading,
    best_row,
    check_heading,
    is_repeat,
    merit,
    with_all_rows,
)
from tensorsdp.io.readings.hush import hushed
from tensorsdp.io.readings.schema import Schema
from tensorsdp.io.readings.totals import sums_up_column
from tensorsdp.model.names import loosely
from tensorsdp.model.network import labels_of
from tensorsdp.text import listing, quote, unknown

MAX_BYTES = 2**28
"""Of all its parts, once they are unpacked."""
MAX_CELLS = 2**23

_STRICT = b"purl.oclc.org/ooxml/spreadsheetml"
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')  # As XlsxWriter and openpyxl leave a file.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_QUOTED = re.compile(r'"[^"]*"|\\.')  # In a number format, such a % is only shown.

Row = list[Any]
_TYPES = {
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({bool}): pa.bool_(),
    frozenset({datetime.datetime}): pa.timestamp("us"),
}


class _Percent(float):
    """A number that the sheet shows a hundred times as large."""


class _Sheet(NamedTuple):
    name: str
    rows: list[Row]
    formulas: dict[tuple[int, int], str]
    """By row and column, from 0."""
    merged: list[tuple[range, range]]
    """The rows and the columns of each merged cell."""


class Worksheet(NamedTuple):
    name: str
    table: Any
    """An Arrow table, in which a column keeps its cells' type."""
    totals: dict[int, str]
    """The rows, from 0, that have a formula which sums up its own column; each with that formula, in words."""


def read_workbook(file: IO[bytes], schema: Schema, sheet: str | None) -> Worksheet:
    """The named sheet, or else the only visible one whose header names a variable."""
    try:
        with zipfile.ZipFile(file) as archive:
            parts = archive.infolist()
            main = next((part for part in parts if part.filename.endswith("workbook.xml")), None)
            if main is None:
                raise ReadingError(
                    "it is a ZIP archive, but no .xlsx workbook; save the sheet as .xlsx or CSV"
                )
            if sum(part.file_size for part in parts) > MAX_BYTES:
                raise ReadingError(
                    f"the workbook is past the limit of {MAX_BYTES >> 20} MiB once unpacked; save it as CSV"
                )
            settings = archive.read(main)
        if _STRICT in settings:
            raise ReadingError(
                "it is a Strict Open XML spreadsheet; save it as an ordinary Excel workbook, or as CSV"
            )
        with hushed():
            found = _read(file, schema, sheet, calculated=not _NEVER_CALCULATED.search(settings))
    except (TensorSDPError, MemoryError):
        raise
    except Exception as error:  # A damaged file fails anywhere in openpyxl, with errors of any kind.
        if isinstance(error, OSError) and error.errno:
            raise
        raise ReadingError(
            f"it cannot be read as an .xlsx workbook ({' '.join(str(error).split())})"
        ) from None
    return _worksheet(found, schema)


def _worksheet(sheet: _Sheet, schema: Schema) -> Worksheet:
    rows = [list(row) for row in sheet.rows]
    decimal = schema.notation.decimal or "."
    for down, across in sheet.merged:  # A header may be merged over two rows, so this comes first.
        _fill(rows, down, across[:1])
    heading = check_heading(_heading(rows, schema), schema)
    top = max([heading.size, *(down.stop for down, _ in sheet.merged if heading.size - 1 in down)])
    rest = replace(schema, header_rows=max(1, schema.header_rows - (top - heading.size)))
    heading = with_all_rows(
        replace(heading, size=top), list(islice(_texts(rows, schema), top + LOOKED_AT)), rest
    )
    for down, across in sheet.merged:
        if down.start >= heading.size:
            _fill(rows, down, range(across.start, min(across.stop, len(heading.names))))
    starts = {row[0] for row in heading.repeats}
    kept = [
        at
        for at, row in enumerate(rows)
        if at >= heading.size
        and not (
            row
            and _text(row[0], decimal).strip() in starts
            and is_repeat((_text(cell, decimal) for cell in row), heading)
        )
    ]
    while kept and not rows[kept[-1]]:
        kept.pop()
    if len(kept) * max([len(heading.names), *(len(rows[at]) for at in kept)]) > MAX_CELLS:
        raise _too_many_cells()
    table = _table(heading.names, [rows[at] for at in kept], schema)
    letter = require("openpyxl.utils", "excel").get_column_letter
    place = {row: at for at, row in enumerate(kept)}
    totals = {
        place[row]: f"its formula {quote(formula)}"
        for (row, at), formula in reversed(sheet.formulas.items())
        if row in place and sums_up_column(formula, letter(at + 1))
    }
    return Worksheet(sheet.name, table, totals)


def _table(names: list[str], rows: list[Row], schema: Schema) -> Any:
    fields = []
    columns = []
    for at, (name, *cells) in enumerate(zip_longest(names, *rows)):
        if not name and all(cell is None for cell in cells):
            continue
        # A percentage stays one for a variable that takes numbers, since those may be such as 97 or such as 0.97.
        labels = [labels_of(schema.network, each) for each in schema.variables(name or "")]
        takes_numbers = any(each.bins or (each.column and each.column.range) for each in labels)
        has_shares = not takes_numbers and any(isinstance(cell, _Percent) for cell in cells)
        if has_shares:
            cells = [float(cell) if isinstance(cell, _Percent) else cell for cell in cells]
        columns.append(_column(cells, schema.notation.decimal or "."))
        metadata = SHOWN_AS_PERCENT if has_shares and schema.takes_any else None
        fields.append(pa.field(name or unnamed(at, names), columns[-1].type, metadata=metadata))
    return pa.table(columns, schema=pa.schema(fields))


def _fill(rows: list[Row], down: range, across: range) -> None:
    """Give all the cells that a merged cell covers its value, which the file has only in the first."""
    if (
        not across
        or across.start >= len(rows[down.start])
        or (value := rows[down.start][across.start]) is None
    ):
        return
    for row in rows[down.start : down.stop]:
        row += [None] * (across.stop - len(row))
        row[across.start : across.stop] = [value] * len(across)


def _read(file: IO[bytes], schema: Schema, name: str | None, calculated: bool) -> _Sheet:
    load = require("openpyxl", "excel").load_workbook
    with closing(load(file, read_only=True, keep_links=False)) as book:
        name = _choose(book, schema, name)
        rows = []
        formulas = {}
        for row, cells in enumerate(_cells(book[name])):
            for at, cell in enumerate(cells):
                if cell.data_type == "f":
                    formulas[row, at] = str(getattr(cell.value, "text", cell.value))
            rows.append(_values(map(_value, cells)))
        merged = _merged_cells(book[name], len(rows))
    if formulas:
        with closing(load(file, read_only=True, keep_links=False, data_only=True)) as book:
            saved = [list(map(_value, cells)) for cells in _cells(book[name])]
        # A formula has a value only once a spreadsheet has calculated it. Until then, a file holds none or a 0,
        # unless the program that wrote it gave values of its own. The formula then stays, and is a bad cell.
        has_values = {at for row, at in formulas if saved[row][at]}
        for (row, at), formula in formulas.items():
            if saved[row][at] is None or not (calculated or at in has_values):
                saved[row][at] = formula
        rows = list(map(_values, saved))
    return _Sheet(name, rows, formulas, merged)


def _value(cell: Any) -> Any:
    if cell.value is None:
        return None if cell.data_type == "n" else ""  # The latter is a formula that gives an empty text.
    is_percent = cell.data_type == "n" and "%" in _QUOTED.sub("", cell.number_format or "")
    return _Percent(cell.value) if is_percent else cell.value


def _merged_cells(sheet: Any, rows: int) -> list[tuple[range, range]]:
    """openpyxl gives these only when it holds every cell of the workbook as an object."""
    bounds = require("openpyxl.utils", "excel").range_boundaries
    merged = []
    with sheet._get_source() as source:
        for reference in _MERGED.findall(source.read()):
            left, top, right, bottom = bounds(reference.decode())
            if top <= rows:
                merged.append((range(top - 1, min(bottom, rows)), range(left - 1, right)))
    if sum(len(down) * across.stop for down, across in merged if len(down) > 1) > 8 * MAX_CELLS:
        raise _too_many_cells()
    return merged


def _choose(book: Any, schema: Schema, sheet: str | None) -> str:
    names = [each.title for each in book.worksheets]
    if sheet is not None:
        if loosely(sheet, names) not in names:
            raise ReadingError(unknown(sheet, "a sheet of the workbook", names))
        return loosely(sheet, names)
    names = [each.title for each in book.worksheets if each.sheet_state == "visible"] or names
    if len(names) == 1:
        return names[0]
    tops = (
        [_values(cell.value for cell in row) for row in islice(_cells(book[n]), TITLE_ROWS + 1)]
        for n in names
    )
    headings = (_heading(top, schema) for top in tops)
    found = [name for name, each in zip(names, headings, strict=True) if each and merit(each, schema)[0]]
    if len(found) != 1:
        how = "several have readings" if found else "none has a header that names a variable"
        raise ReadingError(f"of its sheets, {how}; choose one of {listing(found or names)} with --sheet")
    return found[0]


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet short.
    count = 0
    for row in sheet.iter_rows():
        if (count := count + len(row) + 1) > MAX_CELLS:
            raise _too_many_cells()
        yield row


def _too_many_cells() -> ReadingError:
    return ReadingError(
        f"the sheet is past the limit of {MAX_CELLS:,} cells, empty ones included; save it as CSV"
    )


def _values(cells: Iterable[Any]) -> Row:
    """A row, without the empty cells at its end."""
    values = [None if cell == "" else cell for cell in cells]
    while values and values[-1] is None:
        values.pop()
    return values


def _heading(rows: list[Row], schema: Schema) -> Heading | None:
    return best_row(_texts(rows, schema), schema)


def _texts(rows: list[Row], schema: Schema) -> Iterator[Heading]:
    """Each row as a possible header. For a table with no network they are of one width, as in a CSV file."""
    width = max(map(len, rows[: TITLE_ROWS + 1]), default=0) if schema.takes_any else 0
    for number, row in enumerate(rows, 1):
        texts = [_text(cell, schema.notation.decimal or ".").strip() for cell in row]
        yield Heading(texts + [""] * (width - len(texts)) if texts else [], number)


def _column(cells: list[Any], decimal: str) -> Any:
    kind = _TYPES.get(frozenset(map(type, cells)) - {type(None)})
    with suppress(OverflowError, pa.ArrowInvalid):  # A whole number may be too long for its type.
        if kind is not None:
            return pa.array(cells, kind)
    return pa.array([_text(cell, decimal) for cell in cells], pa.string())


def _text(cell: Any, decimal: str) -> str:
    """A cell as a CSV file would have it."""
    if isinstance(cell, str):  # Excel writes a control character as _x000D_.
        return require("openpyxl.utils.escape", "excel").unescape(cell) if "_x" in cell else cell
    if isinstance(cell, _Percent):
        return f"{100 * cell:.15g}%".replace(".", decimal)
    return "" if cell is None else str(cell).replace(".", decimal if isinstance(cell, float) else ".")
