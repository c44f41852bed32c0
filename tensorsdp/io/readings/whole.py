"""`read_readings`: the command's reader, for Python."""

import os
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorsdp.errors import QueryError, ReadingError
from tensorsdp.io.readings.guards import refuse_repeats
from tensorsdp.io.readings.schema import Schema
from tensorsdp.io.readings.sources import Piece, open_pieces
from tensorsdp.io.tables import MAX_BATCH_BYTES
from tensorsdp.io.texts import for_parquet
from tensorsdp.model.cells import CellMeanings, check_missing
from tensorsdp.model.network import Network
from tensorsdp.model.notation import PLAIN, check_notation
from tensorsdp.model.states import BLANK, INVALID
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
) -> Any:
    """A file of readings as a pyarrow Table, with all its columns. It takes every format that the command does.

    The network tells which row is the header. Text stays text, so a state named `None` or `007` survives. In the
    variables' columns, the gap codes of `missing` become null, and numbers that are written with a `decimal` comma
    or a mark between their `thousands` are written as Python writes them.

    With no network, as for `learn`, the header is the first row that is as wide as most, and every column counts.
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
    schema = Schema(
        _NO_VARIABLES if network is None else network,
        titles=bool(titles),
        notation=notation,
        missing=check_missing(missing),
        takes_any=network is None,
    )
    try:
        with open_pieces(name, schema, encoding, sheet, True, MAX_BATCH_BYTES, None) as pieces:
            table = pa.concat_tables(map(_whole_rows, pieces), promote_options="permissive")
        refuse_repeats(table.column_names)
        if decimal != "," and not thousands and not schema.missing:
            return table
        return (
            _all_in_plain_notation(table, schema) if schema.takes_any else _in_plain_notation(table, schema)
        )
    except OSError as error:
        raise ReadingError(f"{name}: cannot be read ({error.strerror or error})") from error
    except (ReadingError, pa.ArrowTypeError) as error:
        raise ReadingError(f"{name}: {error}") from None


def _whole_rows(piece: Piece) -> Any:
    if piece.broken:
        raise ReadingError(piece.broken)
    return for_parquet(piece.table)


def _in_plain_notation(table: Any, schema: Schema) -> Any:
    header = schema.header(tuple(table.column_names))
    for name, variable, codes in zip(header.columns, header.observed, header.codes, strict=True):
        column, plain = table[name], replace(codes.meanings, notation=PLAIN)
        column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        distinct, cells = column.unique(), []
        for cell in distinct.to_pylist():
            if codes.of(cell) == BLANK and codes.meanings.is_gap_code(cell):
                cell = None
            elif isinstance(cell, str) and cell not in codes.states:
                cell, given = schema.notation.plain(cell), cell
                # `evaluate` would not know that the point of 1.25 is no decimal mark here.
                if (
                    codes[given] == INVALID
                    and cell == given
                    and plain.matches(cell) != codes.meanings.matches(cell)
                ):
                    complaint = codes.meanings.complaint(cell, variable)
                    raise ReadingError(
                        f"row {column.index(cell).as_py() + 1}, column {quote(name)}: {complaint}"
                    )
            cells.append(cell)
        column = pa.array(cells, column.type).take(pc.index_in(column, distinct))
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def _all_in_plain_notation(table: Any, schema: Schema) -> Any:
    meanings = CellMeanings((), notation=schema.notation, missing=schema.missing)
    for at, column in enumerate(table.columns):
        column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        if not pa.types.is_nested(column.type) and not pa.types.is_null(column.type):
            distinct = column.unique()
            cells = [
                None
                if meanings.is_gap_code(cell)
                else schema.notation.plain(cell)
                if isinstance(cell, str)
                else cell
                for cell in distinct.to_pylist()
            ]
            table = table.set_column(
                at, table.column_names[at], pa.array(cells, column.type).take(pc.index_in(column, distinct))
            )
    return table
