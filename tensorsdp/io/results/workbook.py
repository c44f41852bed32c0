"""Arrow tables as an .xlsx workbook of one sheet."""

import datetime
import math
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tensorsdp.errors import TooLargeError
from tensorsdp.io.extras import require
from tensorsdp.io.tables import text_slices
from tensorsdp.io.texts import as_text, plain
from tensorsdp.text import quote

# Excel's own limits.
_MOST_ROWS = 2**20
_MOST_COLUMNS = 2**14
_LONGEST_TEXT = 2**15 - 1
_MOST_DIGITS = 10**15
_INSTEAD = "write CSV or Parquet instead"


def write_workbook(names: list[str], tables: Iterable[Any], file: IO[bytes]) -> None:
    """Nothing reaches the file before the last table. Text is never taken for a formula, a number or a link."""
    if len(names) > _MOST_COLUMNS:
        raise TooLargeError(f"a workbook holds {_MOST_COLUMNS:,} columns, not {len(names):,}; {_INSTEAD}")
    xlsxwriter = require("xlsxwriter", "excel")
    with tempfile.TemporaryDirectory() as folder:
        # XlsxWriter's archive would try to finish itself after a failed write, so it gets no file of the user's.
        options = {"constant_memory": True, "tmpdir": folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        book = xlsxwriter.Workbook(path := Path(folder, "results.xlsx"), options | {"use_zip64": True})
        sheet = book.add_worksheet("results")
        row = 0
        sheet.freeze_panes(1, 0)
        _write_row(sheet, row, names, names)
        for table in tables:
            if row + len(table) >= _MOST_ROWS:
                raise TooLargeError(f"a workbook holds {_MOST_ROWS - 1:,} rows below its header; {_INSTEAD}")
            for some in text_slices(table):
                for cells in zip(*map(_cells, some.schema, some.columns), strict=True):
                    _write_row(sheet, row := row + 1, cells, names)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        with path.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _cells(field: Any, column: Any) -> list[Any]:
    kind = field.type
    if pa.types.is_timestamp(kind) and kind.tz is None:
        return column.cast(pa.timestamp("us"), safe=False).to_pylist()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column.to_pylist()
    return as_text(plain(field, column)).to_pylist()


def _write_row(sheet: Any, row: int, cells: Iterable[Any], names: list[str]) -> None:
    for at, cell in enumerate(cells):
        if cell is None or cell == "" or cell != cell:
            continue
        if isinstance(cell, bool):
            sheet.write_boolean(row, at, cell)
        elif isinstance(cell, datetime.datetime) and cell.year >= 1901:
            sheet.write_datetime(row, at, cell)
        elif isinstance(cell, int | float) and abs(cell) < (
            _MOST_DIGITS if isinstance(cell, int) else math.inf
        ):
            sheet.write_number(row, at, cell)
        elif len(text := str(cell)) > _LONGEST_TEXT:
            raise TooLargeError(
                f"row {row}, column {quote(names[at])}: a cell holds {_LONGEST_TEXT:,} characters; {_INSTEAD}"
            )
        elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
            sheet.write_rich_string(row, at, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, at, text)
