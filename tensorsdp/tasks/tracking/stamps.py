"""The unit and the time of each row of a chunk, read from their cells and held against those of earlier rows."""

from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.errors import ReadingError, Remedy
from tensorsdp.io.readings import Readings
from tensorsdp.io.readings.columns import cell_at
from tensorsdp.io.readings.times import (
    CLOCKS,
    MISSING,
    NUMBER,
    SECONDS,
    UNREADABLE,
    date_and_time,
    in_seconds,
    in_zone,
    likely_format,
    read_times,
)
from tensorsdp.io.readings.units import as_unit, read_units, spelling_of
from tensorsdp.model.time import TIME_UNITS, Timing
from tensorsdp.tasks.tracking.state import Held, Unit
from tensorsdp.text import fold, quote


class ReadTimes(NamedTuple):
    seconds: Floats
    """(rows, 2): whole seconds, and a fraction."""
    shifts: Floats
    """How much later each could be, in the hour that comes twice."""
    is_usable: Bools
    """Whether it is a time, and of the same kind as all earlier ones."""
    clock: int | None
    """That kind."""
    time_format: str | None


class Stamps:
    """Unless it is `strict`, a bad cell costs only its own row."""

    def __init__(self, timing: Timing, readings: Readings, rows: slice, strict: bool) -> None:
        self._timing = timing
        self._decimal = readings.decimal
        self.strict = strict
        self.origin = readings.origin
        self.rows = rows.stop - rows.start
        self.offset = readings.offset + rows.start
        """How many rows of the input come before these."""
        cells = {name: column[rows] for name, column in zip(timing.stamps, readings.stamps, strict=True)}
        self._unit_cells = cells.get(timing.unit or "")
        self._time_cells = cells.get(timing.time or "")
        if len(timing.time_columns) == 2:
            dates, times = (cells[name] for name in timing.time_columns)
            self._time_cells = date_and_time(dates, times, readings.decimal)

    def units(self, held: Held, new: Unit) -> tuple[list[Unit], Ints]:
        """The rows' units, as they are held or else as a `new` one; and each row's place among those, or -1."""
        cells: list[Any] = [None]
        cell_of_row = np.zeros(self.rows, np.intp)
        if self._timing.unit:
            cells, cell_of_row = read_units(self._unit_cells)
        found: dict[str, Unit] = {}
        by_folded_name: dict[str, Unit] | None = None  # It is made only if some unit is new.
        keys: list[str | None] = []
        for at, cell in enumerate(cells):
            name = as_unit(cell)
            key = str(name)
            unit = found.get(key) or held.units.get(key)
            if unit is None:
                if by_folded_name is None:
                    by_folded_name = {fold(other): each for other, each in (held.units | found).items()}
                unit = new._replace(name=name)
                twin = by_folded_name.get(fold(key))
            else:
                twin = None if unit.spelling in (None, spelling_of(cell)) else unit
            why = self._why_no_unit(cell, twin)
            if why and self.strict:
                raise self._error(int(np.argmax(cell_of_row == at)), self._timing.unit, why)
            keys.append(None if why else key)
            if not why:
                found[key] = unit._replace(spelling=spelling_of(cell))
                if by_folded_name is not None:
                    by_folded_name[fold(key)] = found[key]
        place_of: dict[str | None, int] = {key: at for at, key in enumerate(found)}
        return list(found.values()), np.array([place_of.get(key, -1) for key in keys], np.intp)[cell_of_row]

    def _why_no_unit(self, cell: Any, twin: Unit | None) -> str | None:
        if self._timing.unit and as_unit(cell) is None:
            return "the unit is missing"
        if twin is None:
            return None
        return (
            f"the units {quote(twin.spelling or twin.name)} and {quote(spelling_of(cell))} differ only in letter case "
            "or outer blanks; spell each unit in one way"
        )

    def times(self, held: Held, has_a_unit: Bools) -> ReadTimes:
        """The first time that a tracker ever gets settles the kind of all later ones."""
        timing = self._timing
        time_format = timing.time_format or held.time_format
        pattern = None if time_format in TIME_UNITS else time_format
        times = read_times(self._time_cells, pattern, self._decimal)
        first = np.flatnonzero((times.kinds >= SECONDS) & has_a_unit)[:1]
        needs_a_unit = held.clock is None and time_format is None and timing.has_units
        if needs_a_unit and (times.kinds[first] == NUMBER).any():
            self._refuse_other_numbers(int(first[0]), times.seconds[first[0], 0])
        times = in_seconds(times, time_format if time_format and not pattern else "s")
        shifts = np.zeros(self.rows)
        if timing.time_zone is not None:
            times, shifts = in_zone(times, timing.time_zone)
        kinds = times.kinds[(times.kinds >= SECONDS) & has_a_unit]
        clock = int(kinds[0]) if held.clock is None and len(kinds) else held.clock
        is_usable = times.kinds == clock
        if self.strict and not is_usable.all():
            row = int(is_usable.argmin())
            raise self._unusable(row, times.kinds[row], clock, pattern)
        return ReadTimes(times.seconds, shifts, is_usable, clock, time_format)

    def error_in_time(self, row: int, why: str, *remedies: Remedy) -> ReadingError:
        """`why` goes on from the row's time, as in "is not a time"."""
        shown = quote(str(cell_at(self._time_cells, row)))
        return self._error(row, self._timing.time, f"{shown} {why}", *remedies)

    def _refuse_other_numbers(self, row: int, number: float) -> None:
        if likely := likely_format(number):
            meaning, time_format = likely
            raise self._error(
                row,
                self._timing.time,
                f"the first time is {number:.15g}, which may be {meaning}, and nothing says what it counts",
                Remedy("if so, pass {}", "time_format", time_format),
                Remedy(f"else name its unit there, as one of {', '.join(TIME_UNITS)}"),
            )

    def _unusable(self, row: int, kind: int, clock: int | None, pattern: str | None) -> ReadingError:
        if kind == MISSING:
            return self._error(row, self._timing.time, "the time is missing")
        if kind != UNREADABLE:
            return self.error_in_time(
                row, f"is {CLOCKS[kind]}, but each earlier time was {CLOCKS[clock or 0]}"
            )
        zone = self._timing.time_zone
        why = f"is not a time that the clocks of {zone} show" if zone else "is not a time"
        if pattern:
            return self.error_in_time(row, f"{why} of the form {quote(pattern)}")
        return self.error_in_time(
            row,
            f"{why}, or could mean more than one",
            Remedy("give seconds or ISO text such as 2026-03-01T14:30:00"),
            Remedy("say its form, as in {}", "time_format", "%d/%m/%Y"),
        )

    def _error(self, row: int, column: str | None, why: str, *remedies: Remedy) -> ReadingError:
        return ReadingError(f"row {self.offset + row + 1}, column {quote(column)}: {why}", *remedies)
