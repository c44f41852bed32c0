"""Opening readings in memory, in any of the shapes that `evaluate` takes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from itertools import chain, repeat
from operator import getitem
from os import PathLike
from typing import Any

import numpy as np

from tensorsdp.errors import QueryError, ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.base import ERRORS, Readings
from tensorsdp.io.readings.columns import as_column, as_numpy, is_foreign_array, made_by
from tensorsdp.io.readings.guards import check_columns, check_not_long
from tensorsdp.io.readings.schema import ABSENT, Header, Schema
from tensorsdp.io.readings.tables import OneRow, Table
from tensorsdp.text import listing, quote, unknown

_SHAPES = (
    "a dict of states, a list of dicts, a dict of columns, a pandas, polars or Arrow table, or a 2-D array"
)


def open_readings(
    readings: Any,
    schema: Schema,
    errors: str = "raise",
    *,
    allow_no_evidence: bool = False,
    offset: int = 0,
    guarded: bool = True,
) -> Readings:
    """Check the columns of some readings. Their cells are checked as they are encoded.

    `allow_no_evidence` accepts a table in which no column names a variable, as beside soft evidence. Readings are
    not `guarded` if they are part of a file, whose columns have passed the guards as a whole.
    `offset` is the number of rows before these, for messages.

    >>> from tensorsdp.model.network import Network
    >>> network = Network.from_joint({"D": ["y", "n"], "S": ["low", "high"]}, [[0.1, 0.2], [0.3, 0.4]])
    >>> open_readings([{"S": "high"}, {}, {"S": "Low"}], Schema(network, ("D",))).codes(0, 3).tolist()
    [[1, -1, 0]]
    """
    if errors not in ERRORS:
        raise QueryError(unknown(errors, "a choice for errors", ERRORS))
    if type(readings) is dict and not schema.stamps:
        header = schema.header(tuple(readings))
        is_plain = header.has_evidence and header.names_checked and not header.doubts
        if is_plain and (one := OneRow.of(readings, header)):
            one.schema = schema
            return one
    if isinstance(readings, Readings):
        return readings
    table = _open(readings, schema, allow_no_evidence)
    if guarded:
        table.guard(schema)
    table.schema = schema
    table.strict = errors == "raise"
    table.offset = offset
    table.decimal = schema.notation.decimal or "."
    return table


class _Across:
    """A column of a list of rows, picked out slice by slice."""

    def __init__(self, rows: Sequence[Any], key: Hashable, pick: Callable[[Any, Any], object]) -> None:
        self._rows = rows
        self._key = key
        self._pick = pick

    def __getitem__(self, span: slice) -> list[object]:
        return list(map(self._pick, self._rows[span], repeat(self._key)))


def _open(readings: Any, schema: Schema, allow_no_evidence: bool) -> Table:
    def named(names: Iterable[Hashable], column: Callable[[Any], Any], rows: int) -> Table:
        return _from_columns(tuple(names), column, rows, schema, allow_no_evidence)

    if isinstance(readings, Mapping):
        return _from_mapping(readings, schema, allow_no_evidence)
    if (
        is_foreign_array(readings)
        and not hasattr(readings, "__arrow_c_stream__")
        and not hasattr(readings, "columns")
    ):
        readings = as_numpy(readings)
    if isinstance(readings, np.ndarray):
        if readings.dtype.names and readings.ndim == 1:
            return named(readings.dtype.names, readings.__getitem__, len(readings))
        if readings.dtype.kind != "O" or readings.ndim != 1:
            return _from_array(np.asarray(readings) if isinstance(readings, np.matrix) else readings, schema)
    elif made_by("pandas", readings) and hasattr(readings, "columns"):
        table = named(readings.columns, readings.__getitem__, len(readings))
        table.index = readings.index
        return table
    elif made_by("pandas", readings) and hasattr(readings, "to_dict"):  # One row of a frame.
        if readings.index.has_duplicates:
            raise ReadingError(f"a Series is one reading, but its labels repeat: {listing(readings.index)}")
        return _from_rows([dict(zip(readings.index, readings.array, strict=True))], schema, allow_no_evidence)
    elif made_by("polars", readings) and hasattr(readings, "get_column"):
        return named(readings.columns, readings.get_column, len(readings))
    elif made_by("pyarrow", readings) and hasattr(readings, "column_names"):
        return named(readings.column_names, readings.column, len(readings))
    elif hasattr(readings, "__arrow_c_stream__") or hasattr(readings, "__arrow_c_array__"):
        import pyarrow as pa

        try:
            whole = pa.table(readings)
        except (pa.ArrowException, TypeError) as error:
            raise ReadingError(f"the Arrow data is not a table of readings: {error}") from None
        return named(whole.column_names, whole.column, len(whole))
    if isinstance(readings, str | PathLike):
        raise ReadingError(
            f"readings are {_SHAPES}, not the text or path {quote(readings)}; load the file first, with read_readings"
        )
    if isinstance(readings, bytes | Set) or not isinstance(readings, Iterable):
        raise ReadingError(f"readings are {_SHAPES}, not a {type(readings).__name__}")
    return _from_rows(readings if isinstance(readings, list) else list(readings), schema, allow_no_evidence)


def _from_columns(
    names: tuple[Hashable, ...],
    column: Callable[[Any], Any],
    rows: int,
    schema: Schema,
    allow_no_evidence: bool,
) -> Table:
    header = schema.header(names)
    if not header.names_a_variable:
        check_not_long(schema, names, lambda name: as_column(column(name)))
    schema.require_observed(header)
    if schema.observed is None and not (header.names_a_variable or allow_no_evidence) and (names or rows):
        raise ReadingError(schema.no_evidence(names))
    table = Table(header, lambda name: as_column(column(name)), rows)
    table.needs_sensors = bool(names or rows)
    return table


def _from_mapping(mapping: Mapping[Any, Any], schema: Schema, allow_no_evidence: bool) -> Table:
    header = schema.header(tuple(mapping))
    mapping = {name: _as_cell(mapping[name]) for name in header.names}
    # Other keys may hold anything, such as a list of notes beside one reading.
    telling = [
        name for name in (*header.columns, *header.stamps, *header.doubts.values()) if name is not ABSENT
    ] or header.names
    columns = {name: column for name in telling if (column := as_column(mapping[name])) is not None}
    if not columns:
        return _from_rows([mapping], schema, allow_no_evidence)
    first = next(iter(columns))
    for name in columns:
        if getattr(columns[name], "ndim", 1) != 1:
            raise ReadingError(
                f"the column {quote(name)} has shape {columns[name].shape}, but needs one axis"
            )
        if len(columns[name]) != len(columns[first]):
            raise ReadingError(
                f"the column {quote(name)} has {len(columns[name])} cells, "
                f"but {quote(first)} has {len(columns[first])}"
            )
    rows = len(columns[first])

    def cells_under(name: Hashable) -> Any:
        """A single value holds for every row."""
        found = columns[name] if name in columns else as_column(mapping[name])
        return [mapping[name]] * rows if found is None else found

    table = _from_columns(header.names, cells_under, rows, schema, allow_no_evidence)
    table.needs_sensors = bool(header.strangers)  # One of those may be the sensor's.
    return table


def _as_cell(value: Any) -> Any:
    """An array with no axis stands for the value in it."""
    has_no_axis = (isinstance(value, np.ndarray) or is_foreign_array(value)) and getattr(
        value, "ndim", 1
    ) == 0
    return as_numpy(value)[()] if has_no_axis and not np.ma.is_masked(value) else value


def _from_rows(rows: list[Any], schema: Schema, allow_no_evidence: bool) -> Table:
    kinds = set(map(type, rows))
    if rows and all(hasattr(kind, "_asdict") for kind in kinds):  # Named tuples go by their names.
        rows = [row._asdict() for row in rows]
        kinds = {dict}
    if not all(issubclass(kind, Mapping) for kind in kinds):
        return _from_lists(rows, schema)
    header = schema.header(tuple(dict.fromkeys(chain.from_iterable(rows))))
    if header.names and not (header.names_a_variable or allow_no_evidence or schema.observed == ()):
        check_not_long(schema, header.names, lambda name: [row.get(name) for row in rows[:100]])
        if schema.observed is None and not schema.stamps:  # A feed may well have a row with nothing read.
            raise ReadingError(schema.no_evidence(header.names))
        check_columns(schema, header, needs_sensors=False)
        warn(ReadingWarning, f"nothing is observed: {schema.no_evidence(header.names)}")
    pick = dict.get if kinds <= {dict} else lambda row, key: row.get(key)
    return Table(header, lambda key: _Across(rows, key, pick), len(rows))


def _from_lists(rows: list[Any], schema: Schema) -> Table:
    for at, row in enumerate(rows):
        if not (isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)):
            odd = (
                next((n for n, each in enumerate(rows) if not isinstance(each, Mapping)), 0)
                if at == 0
                else at
            )
            raise ReadingError(
                f"row {odd + 1} is {quote(rows[odd])}; rows must be all dicts, or all lists of cells"
            )
    header = _positional(schema)
    width = len(header.observed)
    for at, row in enumerate(rows):
        if len(row) != width:
            raise ReadingError(
                f"row {at + 1} has {len(row)} cells, but `observed` lists {width}: {listing(header.observed)}"
            )
    columns = {name: _Across(rows, at, getitem) for at, name in enumerate(header.columns)}
    return Table(header, columns.__getitem__, len(rows))


def _from_array(array: np.ndarray[Any, Any], schema: Schema) -> Table:
    header = _positional(schema)
    if array.ndim != 2 or array.shape[1] != len(header.observed):
        raise ReadingError(
            f"the array has shape {array.shape}, but needs (rows, {len(header.observed)}): "
            f"a column for each of {listing(header.observed)}"
        )
    return Table(header, dict(zip(header.columns, array.T, strict=True)).__getitem__, len(array))


def _positional(schema: Schema) -> Header:
    if schema.stamps:
        raise ReadingError(
            f"these readings have no column names, so they cannot give {listing(schema.stamps)}"
        )
    if schema.observed is None:
        raise ReadingError(
            "these readings have no column names; give compile(..., observed=[...]) their order"
        )
    return schema.header(schema.observed)
