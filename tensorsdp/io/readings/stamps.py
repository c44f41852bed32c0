"""The columns that say when a row was read, and at which unit."""

from collections.abc import Hashable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Ints
from tensorsdp.io.readings.columns import made_by
from tensorsdp.model.arguments import is_number
from tensorsdp.model.notation import number_in

Times = NDArray[np.complex128]
"""Whole seconds, with the fraction of a second as the imaginary part. One float would blur a clock's fractions."""

CLOCKS = ("a number of seconds", "a date with no time zone", "a date with a time zone")
"""The kinds of time. There is no telling the gap between two of different kinds."""

MISSING, UNREADABLE = -1, -2

_EPOCHS, _SECOND = (datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)), timedelta(seconds=1)
_LATEST = 2**53


def read_times(cells: Any, decimal: str) -> tuple[Times, Ints]:
    """Each cell's time, and its position in `CLOCKS`; or `MISSING` or `UNREADABLE`."""
    zone = getattr(getattr(cells, "type", getattr(cells, "dtype", None)), "tz", None)
    zone = zone or getattr(getattr(cells, "dtype", None), "time_zone", None)
    values = _values(cells)
    if values.dtype.kind in "Mm":
        missing, is_date = np.isnat(values), values.dtype.kind == "M"
        spans = values - np.datetime64(0, "s") if is_date else values
        whole, rest = np.divmod(np.where(missing, np.timedelta64(0, "s"), spans), np.timedelta64(1, "s"))
        return whole + 1j * (rest / np.timedelta64(1, "s")), np.where(missing, MISSING, is_date + bool(zone))
    if values.dtype.kind in "fiu":
        numbers = values.astype(float)
        clocks = np.select([np.isnan(numbers), np.abs(numbers) > _LATEST], [MISSING, UNREADABLE])
        whole, rest = np.divmod(np.where(clocks == 0, numbers, 0), 1)
        return whole + 1j * rest, clocks
    found = [_time(cell, decimal) for cell in values.tolist()]
    return np.array([time for time, _ in found], complex), np.array([clock for _, clock in found], int)


def read_units(cells: Any) -> tuple[list[Hashable], Ints]:
    """The units in the order in which they appear, and each cell's position among them; -1 if it is blank."""
    places: dict[str, int] = {}
    units: list[Hashable] = []

    def place(cell: object) -> int:
        if (unit := as_unit(cell)) is None:
            return -1
        if str(unit) not in places:
            places[str(unit)] = len(units)
            units.append(unit)
        return places[str(unit)]

    # Through NumPy, long integers beside a blank would become floats, and lose digits.
    listed = (
        cells.to_pylist()
        if made_by("pyarrow", cells)
        else cells.to_list()
        if made_by("polars", cells)
        else cells
    )
    listed = (
        listed.tolist() if isinstance(listed, np.ndarray) and listed.dtype.kind in "fiuU" else list(listed)
    )
    if set(map(type, listed)) <= {str, int, type(None)}:
        place = {cell: place(cell) for cell in dict.fromkeys(listed)}.__getitem__  # type: ignore[assignment]
    return units, np.fromiter(map(place, listed), np.intp, len(listed))


def as_unit(cell: object) -> str | int | None:
    """A unit is a whole number or a text. 7, 7.0 and "7" are one unit, since a file cannot tell them apart."""
    if _is_blank(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    if isinstance(cell, Integral) or (isinstance(cell, Real) and float(cell).is_integer()):
        return int(cell)  # type: ignore[call-overload]
    return str(cell).strip()


def _values(cells: Any) -> NDArray[Any]:
    if made_by("pandas", cells) and cells.dtype.kind == "M":
        return cells.to_numpy("datetime64[ns]")
    if made_by("polars", cells) and "Int128" in str(cells.dtype):  # NumPy has no such integers.
        cells = cells.to_list()
    if isinstance(cells, list | tuple | np.ma.MaskedArray):
        return np.fromiter(cells, object, len(cells))
    return np.asarray(cells)


def _is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return (
        cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType" or bool(np.any(cell != cell))
    )


def _time(cell: Any, decimal: str) -> tuple[complex, int]:
    if isinstance(cell, str) and cell:
        text = cell.strip()
        if text[4:5] == "-" and text[:4].isdigit():
            try:
                cell = datetime.fromisoformat(text)
            except ValueError:
                return 0, UNREADABLE
        elif (number := number_in(text, decimal)) is not None:
            cell = number
    if type(cell) is not datetime and _is_blank(cell):
        return 0, MISSING
    if isinstance(cell, np.datetime64 | np.timedelta64):
        times, clocks = read_times(np.array([cell]), decimal)
        return times[0], clocks[0]
    clock = 0
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
        clock = 1 + (moment.utcoffset() is not None)
        cell = moment - _EPOCHS[clock - 1]
    if isinstance(cell, timedelta):
        return complex(
            cell // _SECOND, cell.microseconds / 1e6 + getattr(cell, "nanoseconds", 0) / 1e9
        ), clock
    if (is_number(cell) or isinstance(cell, Decimal)) and abs(seconds := float(cell)) <= _LATEST:
        return complex(*divmod(seconds, 1)), 0
    return 0, UNREADABLE
