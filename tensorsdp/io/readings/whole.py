"""`read_readings`: the command's reader, for Python."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from tensorsdp.errors import QueryError, ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.base import ERRORS
from tensorsdp.io.readings.columns import HAS_STRAY_POINTS
from tensorsdp.io.readings.decimal_points import check_points_of_any
from tensorsdp.io.readings.schema import Schema
from tensorsdp.io.readings.sources import open_pieces
from tensorsdp.io.tables import MAX_BATCH_BYTES
from tensorsdp.io.texts import for_parquet
from tensorsdp.model.arguments import check_choice, check_whole
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.gaps import Missing, check_missing, joined
from tensorsdp.model.network import Network, spare_columns
from tensorsdp.model.notation import check_notation, number_in
from tensorsdp.model.states import BLANK
from tensorsdp.text import quote

_NO_VARIABLES = Network(
    {"\0": (["none"], [], [1])}
)  # A network cannot be empty, but no column has this name.


def read_readings(
    path: str | os.PathLike[str],
    network: Network | None = None,
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Any = None,
    titles: bool = True,
    header_rows: int = 1,
    errors: Literal["raise", "mark"] = "raise",
) -> Any:
    """A file of readings as a pyarrow Table, with all its columns. It takes every format that the command does.

    The network tells which row is the header. Text stays text, so a state named `None` or `007` survives. In the
    variables' columns, the gap codes of `missing` become null, and numbers that are written with a `decimal` comma
    or a mark between their `thousands` are written as Python writes them.

    With no network, as for `learn`, the header is the first row that is as wide as most, and every column counts.

    `header_rows` is the number of rows of the header, whose first names the columns. Under `errors="mark"`, a row
    of totals is left out with a warning, and is no error.
    """
    if not isinstance(network, Network | None) or not isinstance(path, str | os.PathLike):
        raise QueryError(
            f"read_readings takes a path and then a Network, not {quote(path)} and {quote(network)}"
        )
    notation = check_notation(decimal, thousands)
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise QueryError(f"encoding is {quote(encoding)}, but must be one such as utf-8 or cp1252") from None
    name = os.fsdecode(path)
    check_choice("errors", errors, ERRORS)
    schema = Schema(
        _NO_VARIABLES if network is None else network,
        titles=bool(titles),
        notation=notation,
        missing=Missing(by_column={"": _all_codes(missing)}),
        takes_any=network is None,
        header_rows=check_whole("header_rows", header_rows, 1),
    )
    try:
        table = read_table(name, schema, encoding, sheet, errors == "raise")
        if network is None and decimal is None and not thousands:
            check_points_of_any(table)
        names = [
            *table.column_names,
            *(() if network is None else (*network.variables, *spare_columns(network))),
        ]
        schema = replace(schema, missing=check_missing(missing, names))
        if decimal != "," and not thousands and schema.missing == Missing():
            return table
        return (
            _all_in_plain_notation(table, schema) if schema.takes_any else _in_plain_notation(table, schema)
        )
    except OSError as error:
        raise ReadingError(f"{name}: cannot be read ({error.strerror or error})") from error
    except ReadingError as error:
        raise ReadingError(f"{name}: {error.args[0]}", *error.args[1:]) from None


def read_table(path: str, schema: Schema, encoding: str, sheet: str | None, strict: bool) -> Any:
    """A whole file as one Arrow table. Unless it is `strict`, what is no reading is left out with a warning."""
    tables = []
    with open_pieces(path, schema, encoding, sheet, True, MAX_BATCH_BYTES, None, strict=strict) as pieces:
        for piece in pieces:
            if piece.broken is None:
                tables.append(for_parquet(piece.table))
            elif strict:
                raise ReadingError(piece.broken)
            else:
                warn(ReadingWarning, f"{piece.broken.partition(';')[0]}: left out")
    try:
        is_alike = all(each.schema == tables[0].schema for each in tables)
        return pa.concat_tables(tables, promote_options="none" if is_alike else "permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise ReadingError(str(error)) from None


def _all_codes(missing: Any) -> tuple[str | float, ...]:
    """Of any column, for finding the header. What a dict's keys stand for is known only once the file is read."""
    lists = missing.values() if isinstance(missing, Mapping) else [missing]
    return tuple(code for each in lists for code in check_missing(each, ()).everywhere or ())


def _in_plain_notation(table: Any, schema: Schema) -> Any:
    header = schema.header(tuple(table.column_names))
    for name, variable, codes in zip(header.columns, header.observed, header.codes, strict=True):
        gaps = joined(codes.meanings.missing, schema.missing.of(str(name)))
        table = _rewritten(
            table, table.column_names.index(name), replace(codes.meanings, missing=gaps), variable
        )
    return table


def _all_in_plain_notation(table: Any, schema: Schema) -> Any:
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if not pa.types.is_nested(column.type) and not pa.types.is_null(column.type):
            meanings = CellMeanings((), notation=schema.notation, missing=schema.missing.of(name))
            table = _rewritten(table, at, meanings, None)
    return table


def _rewritten(table: Any, at: int, meanings: CellMeanings, variable: str | None) -> Any:
    """The table with nulls for the gap codes of one column, and with its numbers as Python writes them."""
    column = table[at]
    field = table.field(at)
    notation = meanings.notation
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
    distinct = column.unique()
    cells: list[Any] = []
    for cell in distinct.to_pylist():
        if meanings.is_gap_code(cell) and meanings.read(cell) == BLANK:
            cells.append(None)
        elif not isinstance(cell, str) or cell in meanings.states:
            cells.append(cell)
        else:
            cells.append(notation.plain(cell))
            # `evaluate` would not know that the point of 1.25 is no decimal mark here.
            would_be_misread = (
                cells[-1] == cell and notation.number(cell) is None and number_in(cell) is not None
            )
            if variable is None and would_be_misread:
                field = field.with_metadata(HAS_STRAY_POINTS)
            elif variable is not None and would_be_misread and meanings.read(cell) < BLANK:
                row = column.index(cell).as_py() + 1
                raise ReadingError(
                    f"row {row}, column {quote(field.name)}: {meanings.complaint(cell, variable)}"
                )
    column = pa.array(cells, column.type).take(pc.index_in(column, distinct))
    return table.set_column(at, field.with_type(column.type), column)
