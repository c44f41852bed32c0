"""Readings in memory, in any of the shapes that `evaluate` takes, as codes chunk by chunk."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence, Set
from functools import partial
from itertools import chain, repeat
from operator import getitem
from os import PathLike
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats
from tensorsdp.errors import QueryError, ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.columns import (
    as_column,
    as_numpy,
    cell_at,
    encode,
    is_foreign_array,
    made_by,
    numbers_in,
)
from tensorsdp.io.readings.guards import check_columns, check_lost_states, check_not_long, refuse_repeats
from tensorsdp.io.readings.origin import Origin
from tensorsdp.io.readings.schema import ABSENT, Header, Schema
from tensorsdp.io.readings.states import StateCodes
from tensorsdp.model.states import BLANK, INVALID, OUTSIDE, STRANGE
from tensorsdp.text import fold, listing, quote, unknown

ERRORS = ("raise", "mark")
_SHAPES = (
    "a dict of states, a list of dicts, a dict of columns, a pandas, polars or Arrow table, or a 2-D array"
)


class Readings(ABC):
    """Rows of evidence that are encoded on demand. Several threads may ask for codes at once."""

    observed: tuple[str, ...]
    """The variables that are evidence."""
    rows: int
    schema: Schema
    column_names: tuple[Hashable, ...] = ()
    index: Any = None
    """A pandas index, where the readings had one."""
    offset = 0
    """The rows before these, for messages."""
    stamps: Sequence[Any] = ()
    """A column for each of the schema's stamps, which slices by position."""
    doubts: Mapping[str, tuple[Hashable, Any]] = {}
    """For each sensor with a column `<sensor>_doubt`, that column's name and its cells."""
    origin = Origin()
    decimal = "."
    """The decimal mark of any times that are written as numbers."""
    labels: tuple[Any, StateCodes] | None = None
    """The column of the decision's variable, if it has one; and the codes of its cells."""
    counts: Any = None
    """The column NumCases, by which a case file says how many cases each row stands for."""
    surprises: Any = None
    """The `Surprises` of the earlier batches of the same input, if these rows are a batch."""
    expected_rows: float | None = None
    """About how many rows that input has in all."""
    may_surprise = True
    """False if no cell's code can be `STRANGE`, or have a mark."""
    was_inspected = False
    """Whether an earlier call has held these very rows against what the network remembers."""

    @abstractmethod
    def codes(self, start: int, stop: int) -> Codes:
        """These rows' codes, as `CellMeanings.read` gives them: C-contiguous, shaped (observed, rows)."""

    def cells(self, variable: str, start: int, stop: int) -> Any:
        """What these rows have for an observed variable, as a column of any type. None if only codes are known."""
        return None

    def has(self, variable: str) -> bool:
        """Whether an observed variable has a column. A dict may lack one that `observed` lists."""
        return True

    def column(self, name: str) -> Any:
        """The column of this name or variable, be it evidence or not, as something that slices; or None."""
        return None

    def complaint(self, variable: str, row: int) -> str:
        """What is wrong with a cell, and where it is."""
        raise NotImplementedError

    def numbers(self, variable: str, start: int, stop: int) -> Floats:
        """The numbers that these rows read for an observed variable. It is NaN where a cell names a state."""
        return np.full(min(stop, self.rows) - start, np.nan)

    def part(self, start: int, stop: int) -> Readings:
        """Some of the rows of a table."""
        raise NotImplementedError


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
        if is_plain and (one := _OneRow.of(readings, header)):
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


class _Named(Readings):
    """Readings whose columns have names."""

    _header: Header

    @abstractmethod
    def _under(self, name: Hashable) -> Any:
        """The cells under one of the header's names."""

    @property
    def column_names(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        return self._header.names

    def has(self, variable: str) -> bool:
        return self._header.columns[self.observed.index(variable)] is not ABSENT

    def column(self, name: str) -> Any:
        if name in self._header.names:
            return self._under(name)
        for each in self._header.names:
            if fold(str(each)) == fold(name) or self.schema.variables(each) == [name]:
                return self._under(each)
        return None


class _OneRow(_Named):
    """One dict of valid states. A monitor evaluates these again and again, so they get a shorter path."""

    rows = 1
    may_surprise = False

    def __init__(self, reading: dict[Any, Any], header: Header, codes: list[int]) -> None:
        self._reading = reading
        self._header = header
        self.observed = header.observed
        self._codes = codes

    @staticmethod
    def of(reading: dict[Any, Any], header: Header) -> _OneRow | None:
        try:
            codes = list(map(dict.__getitem__, header.codes, header.cells(reading)))
        except TypeError:  # A value is not hashable, so it may be a column.
            return None
        if INVALID in codes or (header.has_lost_states and BLANK in codes):
            return None
        if header.is_learned and (STRANGE in codes or max(codes) >= OUTSIDE):
            return None
        return _OneRow(reading, header, codes)

    def _under(self, name: Hashable) -> Any:
        return [self._reading[name]]

    def codes(self, start: int, stop: int) -> Codes:
        return np.fromiter(self._codes, np.int32, len(self._codes))[:, None][:, start:stop]

    def cells(self, variable: str, start: int, stop: int) -> Any:
        return [self._reading.get(self._header.columns[self.observed.index(variable)])][start:stop]

    def numbers(self, variable: str, start: int, stop: int) -> Floats:
        return numbers_in(
            self.cells(variable, start, stop), self._header.codes[self.observed.index(variable)]
        )


class _Table(_Named):
    strict = True
    needs_sensors = False
    """Whether a sensor with no column is an error. A dict may lack any key."""

    def __init__(self, header: Header, column: Callable[[Any], Any], rows: int) -> None:
        """`column` gives the cells under one of the header's names, as something that slices by position."""
        self._header = header
        self.observed = header.observed
        self.rows = rows
        self._column = column
        self._columns = list(map(column, header.columns))
        self.stamps = list(map(column, header.stamps))
        self.doubts = {sensor: (name, column(name)) for sensor, name in header.doubts.items()}
        if header.labels is not None:
            self.labels = column(header.labels[0]), header.labels[1]
        if "NumCases" in header.strangers:
            self.counts = column("NumCases")

    def _under(self, name: Hashable) -> Any:
        return self._column(name)

    def guard(self, schema: Schema) -> None:
        header = self._header
        check_columns(schema, header, self.needs_sensors)
        for name, codes, column in zip(header.columns, header.codes, self._columns, strict=True):
            if codes.lost_by_pandas:
                check_lost_states(name, codes, column)

    def codes(self, start: int, stop: int) -> Codes:
        stop = min(stop, self.rows)
        out = np.empty((len(self.observed), stop - start), np.int32)
        for column, codes, line in zip(self._columns, self._header.codes, out, strict=True):
            encode(column[start:stop], codes, line)
        if self.strict and out.size and out.min() <= INVALID:
            for row, at in np.argwhere(out.T == INVALID)[:1].tolist():
                raise ReadingError(self.complaint(self.observed[at], start + row))
        return out

    def cells(self, variable: str, start: int, stop: int) -> Any:
        return self._columns[self.observed.index(variable)][start : min(stop, self.rows)]

    def numbers(self, variable: str, start: int, stop: int) -> Floats:
        return numbers_in(
            self.cells(variable, start, stop), self._header.codes[self.observed.index(variable)]
        )

    def complaint(self, variable: str, row: int) -> str:
        at = self.observed.index(variable)
        why = self._header.codes[at].meanings.complaint(cell_at(self._columns[at], row), variable)
        return f"row {self.offset + row + 1}, column {quote(self._header.columns[at])}: {why}"

    def part(self, start: int, stop: int) -> Readings:
        part = copy.copy(self)
        part.rows = stop - start
        part.offset = self.offset + start
        part.surprises = part.expected_rows = None
        part._column = lambda name: self._column(name)[start:stop]
        part._columns = [column[start:stop] for column in self._columns]
        part.labels = self.labels and (self.labels[0][start:stop], self.labels[1])
        part.doubts = {sensor: (name, cells[start:stop]) for sensor, (name, cells) in self.doubts.items()}
        part.stamps = [column[start:stop] for column in self.stamps]
        return part


class _Across:
    """A column of a list of rows, picked out slice by slice."""

    def __init__(self, rows: Sequence[Any], key: Hashable, pick: Callable[[Any, Any], object]) -> None:
        self._rows = rows
        self._key = key
        self._pick = pick

    def __getitem__(self, span: slice) -> list[object]:
        return list(map(self._pick, self._rows[span], repeat(self._key)))


def _open(readings: Any, schema: Schema, allow_no_evidence: bool) -> _Table:
    def named(names: Iterable[Hashable], column: Callable[[Any], Any], rows: int) -> _Table:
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


def named_columns(table: Any, ignore: Collection[str] = ()) -> tuple[dict[str, Any], int]:
    """Every column of a table, by the text of its name and as something that slices by position; and its rows.

    A column that is to be ignored may be repeated or malformed, and stands there as None.
    """
    column: Callable[[Any], Any]
    if isinstance(table, np.ndarray) and table.dtype.names:
        names = table.dtype.names
        column = table.__getitem__
    elif isinstance(table, Mapping) or (made_by("pandas", table) and hasattr(table, "columns")):
        names = tuple(table.keys())
        column = table.__getitem__
    elif made_by("polars", table) and hasattr(table, "get_column"):
        names = table.columns
        column = table.get_column
    elif hasattr(table, "__arrow_c_stream__"):
        import pyarrow as pa

        names = (whole := pa.table(table)).column_names
        column = whole.column
    elif isinstance(table, list | tuple) and all(
        isinstance(row, Mapping) or hasattr(row, "_asdict") for row in table
    ):
        rows = [row if isinstance(row, Mapping) else row._asdict() for row in table]
        names = tuple(dict.fromkeys(chain.from_iterable(rows)))
        column = partial(_cells_under, rows)
    else:
        raise ReadingError(
            "a table with named columns is needed: a pandas, polars or Arrow table, a dict of columns or a list of "
            f"dicts, not {quote(table) if isinstance(table, str | PathLike) else f'a {type(table).__name__}'}"
        )
    wanted = [name for name in names if str(name) not in ignore]
    refuse_repeats(list(map(str, wanted)))
    columns = {str(name): as_column(column(name)) for name in wanted}
    lengths = {
        -1 if each is None or getattr(each, "ndim", 1) != 1 else len(each) for each in columns.values()
    }
    if len(lengths) > 1 or -1 in lengths:
        raise ReadingError("each entry of a dict of columns must be a list of cells, and all of one length")
    return dict.fromkeys(map(str, names)) | columns, max(lengths, default=0)


def _from_columns(
    names: tuple[Hashable, ...],
    column: Callable[[Any], Any],
    rows: int,
    schema: Schema,
    allow_no_evidence: bool,
) -> _Table:
    header = schema.header(names)
    if not header.names_a_variable:
        check_not_long(schema, names, lambda name: as_column(column(name)))
    schema.require_observed(header)
    if schema.observed is None and not (header.names_a_variable or allow_no_evidence) and (names or rows):
        raise ReadingError(schema.no_evidence(names))
    table = _Table(header, lambda name: as_column(column(name)), rows)
    table.needs_sensors = bool(names or rows)
    return table


def _from_mapping(mapping: Mapping[Any, Any], schema: Schema, allow_no_evidence: bool) -> _Table:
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


def _from_rows(rows: list[Any], schema: Schema, allow_no_evidence: bool) -> _Table:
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
    return _Table(header, lambda key: _Across(rows, key, pick), len(rows))


def _from_lists(rows: list[Any], schema: Schema) -> _Table:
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
    return _Table(header, columns.__getitem__, len(rows))


def _from_array(array: np.ndarray[Any, Any], schema: Schema) -> _Table:
    header = _positional(schema)
    if array.ndim != 2 or array.shape[1] != len(header.observed):
        raise ReadingError(
            f"the array has shape {array.shape}, but needs (rows, {len(header.observed)}): "
            f"a column for each of {listing(header.observed)}"
        )
    return _Table(header, dict(zip(header.columns, array.T, strict=True)).__getitem__, len(array))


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


def _cells_under(rows: list[Any], key: Any) -> list[Any]:
    return [row.get(key) for row in rows]
