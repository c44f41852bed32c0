"""Cells under a header, as codes chunk by chunk."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats
from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.base import Readings
from tensorsdp.io.readings.columns import cell_at, encode, numbers_in
from tensorsdp.io.readings.guards import check_columns, check_lost_states
from tensorsdp.io.readings.schema import ABSENT, Header, Schema
from tensorsdp.model.states import BLANK, INVALID, OUTSIDE, STRANGE
from tensorsdp.text import fold, quote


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


class OneRow(_Named):
    """One dict of valid states. A monitor evaluates these again and again, so they get a shorter path."""

    rows = 1
    may_surprise = False

    def __init__(self, reading: dict[Any, Any], header: Header, codes: list[int]) -> None:
        self._reading = reading
        self._header = header
        self.observed = header.observed
        self._codes = codes

    @staticmethod
    def of(reading: dict[Any, Any], header: Header) -> OneRow | None:
        try:
            codes = list(map(dict.__getitem__, header.codes, header.cells(reading)))
        except TypeError:  # A value is not hashable, so it may be a column.
            return None
        if INVALID in codes or (header.has_lost_states and BLANK in codes):
            return None
        if header.is_learned and (STRANGE in codes or max(codes) >= OUTSIDE):
            return None
        return OneRow(reading, header, codes)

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


class Table(_Named):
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
