"""Where each row stands: its unit, and the gap since that unit's last row; or why it moves nothing."""

import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.backends.numba import clocks
from tensorsdp.backends.numba.clocks import (
    BACK_COUNT,
    BEFORE,
    LAST,
    LATE,
    PLACED,
    REPEATED,
    TOO_LONG,
    UNPLACED,
)
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.drawing import mixed
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.errors import ReadingError, Remedy
from tensorsdp.io.readings import Readings
from tensorsdp.io.readings.columns import cell_at
from tensorsdp.io.readings.times import (
    CLOCKS,
    LOCAL,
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
from tensorsdp.model.states import BLANK
from tensorsdp.model.time import TIME_UNITS, Timing
from tensorsdp.tasks.tracking.state import Held, Unit
from tensorsdp.text import fold, quote, show_count

_LONGEST_STEP = 1.5  # In usual gaps.
_RECENT_GAPS = 31
_FALLS_BACK = 30 * 60, 65 * 60  # An hour, less the gap between two rows.
_DAY = 24 * 3600
_NIGHT = 3 * 3600


class Cells(NamedTuple):
    """What some rows read."""

    observed: tuple[str, ...]
    codes: Codes
    numbers: Mapping[str, Floats]
    """For the variables with bins, where those are needed."""
    doubts: Mapping[str, Floats]
    """For the sensors that have a column of them. NaN is none."""

    def codes_of(self, name: str) -> Codes:
        """One variable's, which are all blank if it has no column."""
        if name in self.observed:
            return self.codes[self.observed.index(name)]
        return np.full(self.codes.shape[1], BLANK, np.int32)

    def take(self, rows: Ints | slice) -> "Cells":
        numbers, doubts = (
            {name: each[rows] for name, each in given.items()} for given in (self.numbers, self.doubts)
        )
        return Cells(self.observed, Evidence(self.codes).take(rows).codes, numbers, doubts)


class Timeline:
    """Places a chunk of rows. `units` are theirs, with their clocks moved on, but knowing nothing more yet."""

    units: list[Unit]
    places: Ints
    """Each row's place among those, or -1 if it has no unit."""
    fates: Ints
    """As in `backends/numba/clocks.py`. Only a row that is `PLACED` moves its unit."""
    times: Floats
    """In seconds, or NaN."""
    gaps: Floats
    """Infinite for a unit's first row."""
    steps: Ints
    doubted: Bools
    """The rows that are the last of their unit, and whose time a later row may yet refute."""
    held: Held
    """With what these rows have settled, but still with the units as they were."""

    def __init__(
        self, timing: Timing, held: Held, new: Unit, readings: Readings, rows: slice, strict: bool
    ) -> None:
        self._timing = timing
        self.held = held
        self._new = new
        self._readings = readings
        self._rows = rows
        self._strict = strict
        count = rows.stop - rows.start
        self._cells = {
            name: column[rows] for name, column in zip(timing.stamps, readings.stamps, strict=True)
        }
        if len(timing.time_columns) == 2:
            dates, times = (self._cells[name] for name in timing.time_columns)
            self._cells[timing.time or ""] = date_and_time(dates, times, readings.decimal)
        self._find_units(
            *(read_units(self._cells[timing.unit]) if timing.unit else ([None], np.zeros(count, np.intp)))
        )
        self.fates = np.where(self.places >= 0, PLACED, UNPLACED)
        self.times = np.full(count, np.nan)
        self.gaps = np.ones(count)
        self.steps = np.ones(count, np.int64)
        self.doubted = np.zeros(count, bool)
        self.counted_back: list[int] = []
        """The units that no row has moved, but whose clocks have counted a row that goes on from an old time."""

    def by_rows(self) -> None:
        """With no time column, each row comes one after the last."""
        if (file := self._readings.origin.file) is not None:
            self.fates[: max(0, file.rows - self._readings.offset - self._rows.start)] = REPEATED
        placed = np.flatnonzero(self.fates == PLACED)
        for at, first in zip(*np.unique(self.places[placed], return_index=True), strict=True):
            if self.units[at].clock[LAST] == -math.inf:
                self.gaps[placed[first]] = math.inf
                self.units[at] = self.units[at]._replace(
                    clock=np.nan_to_num(self._new.clock, nan=math.nan, neginf=0)
                )

    def by_times(self, cells: Cells, most_steps: int) -> None:
        seconds, shifts = self._read_times()
        digests = _digests(cells)
        timing = self._timing
        start = self.fates

        def place(longest: float) -> tuple[Floats, Floats, Ints, Bools]:
            times = seconds.copy()
            moved = np.array([each.clock for each in self.units]).reshape(-1, clocks.CLOCK_FIELDS)
            last_digests = np.array(
                [each.digests[-1] if len(each.digests) else 0 for each in self.units], np.uint64
            )
            last_rows = np.full(len(moved), -1)
            undone = np.zeros(len(moved), bool)
            self.fates = start.copy()
            clocks.place(
                self.places,
                times,
                shifts,
                digests,
                longest,
                moved,
                last_digests,
                last_rows,
                undone,
                self.fates,
                self.gaps,
            )
            return times, moved, last_rows, undone

        longest = (timing.step or math.inf) * most_steps
        times, moved, last_rows, undone = place(longest)
        if timing.changed and timing.step is None and len(gaps := self._with_recent_gaps()):
            longest = _LONGEST_STEP * float(np.quantile(gaps, 0.5, method="lower"))
            times, moved, last_rows, undone = place(longest)
            self.held = self.held._replace(gaps=tuple(self._with_recent_gaps()[-_RECENT_GAPS:].tolist()))
        if timing.step is not None:
            self.steps = np.maximum(np.nan_to_num(self.gaps / timing.step, posinf=1).round(), 1).astype(
                np.int64
            )
        self.times = np.where(start == PLACED, times.sum(axis=1), np.nan)
        self._find_repeats(times, digests)
        self._refuse_misplaced(times, longest)
        placed = np.flatnonzero(self.fates == PLACED)
        latest = placed[(times[placed] == moved[self.places[placed], LAST : LAST + 2]).all(axis=1)]
        for at in np.setdiff1d(self.places[self.fates == LATE], self.places[placed]).tolist():
            if moved[at, BACK_COUNT]:
                self.units[at] = self.units[at]._replace(clock=moved[at])
                self.counted_back.append(at)
        for rows in grouped(latest, self.places[latest]):
            unit = self.units[at := self.places[rows[0]]]
            earlier = unit.digests if self.gaps[rows[0]] == 0 else unit.digests[:0]
            known = (unit.before or self._new.known) if undone[at] else unit.known
            self.doubted[last_rows[at]] = math.isfinite(moved[at, BEFORE])
            self.units[at] = unit._replace(
                known=known, clock=moved[at], digests=np.append(earlier, digests[rows]), before=None
            )

    def _find_units(self, cells: list[Any], places: Ints) -> None:
        held = self.held.units
        found = dict[str, Unit]()
        folded = None
        keys: list[str | None] = []
        for at, cell in enumerate(cells):
            name = as_unit(cell)
            spelling = spelling_of(cell)
            key = str(name)
            unit = found.get(str(name)) or held.get(str(name))
            twin = unit if unit and unit.spelling not in (None, spelling) else None
            if unit is None:
                folded = folded or {fold(other): each for other, each in (held | found).items()}
                twin = folded.get(fold(key))
                unit = self._new._replace(name=name)
            why = "the unit is missing" if name is None and self._timing.unit else None
            if twin and not why:
                why = (
                    f"the units {quote(twin.spelling or twin.name)} and {quote(spelling)} differ only in letter case "
                    "or outer blanks; spell each unit in one way"
                )
            if why and self._strict:
                raise self._error(int(np.argmax(places == at)), self._timing.unit, why)
            if not why:
                found[key] = unit._replace(spelling=spelling)
                if folded is not None:
                    folded[fold(key)] = found[key]
            keys.append(None if why else key)
        order = {key: at for at, key in enumerate(found)}
        self.units = list(found.values())
        self.places = np.array([order.get(key or "", -1) for key in keys], np.intp)[places]

    def _read_times(self) -> tuple[Floats, Floats]:
        """Each row's time, and how much later it could be. A time of another kind leaves its row unplaced."""
        timing = self._timing
        held = self.held
        column = self._timing.time or ""
        format = timing.time_format or held.time_format
        pattern = None if format in TIME_UNITS else format
        times = read_times(self._cells[column], pattern, self._readings.decimal)
        known = np.flatnonzero((times.kinds >= SECONDS) & (self.fates == PLACED))[:1]
        if (
            held.clock is None
            and format is None
            and timing.has_units
            and (times.kinds[known] == NUMBER).any()
        ):
            self._refuse_other_numbers(int(known[0]), times.seconds[known[0], 0])
        times = in_seconds(times, format if format and not pattern else "s")
        shifts = np.zeros(len(self.fates))
        if timing.time_zone is not None:
            times, shifts = in_zone(times, timing.time_zone)
        kinds = times.kinds[(times.kinds >= SECONDS) & (self.fates == PLACED)]
        clock = int(kinds[0]) if held.clock is None and len(kinds) else held.clock
        self.held = held._replace(clock=clock, time_format=format)
        self.fates[misfits := times.kinds != clock] = UNPLACED
        if self._strict and misfits.any():
            row = int(misfits.argmax())
            raise self._unreadable(row, times.kinds[row], pattern)
        return times.seconds, shifts

    def _refuse_other_numbers(self, row: int, number: float) -> None:
        if likely := likely_format(number):
            meaning, format = likely
            raise self._error(
                row,
                self._timing.time,
                f"the first time is {number:.15g}, which may be {meaning}, and nothing says what it counts",
                Remedy("if so, pass {}", "time_format", format),
                Remedy(f"else name its unit there, as one of {', '.join(TIME_UNITS)}"),
            )

    def _unreadable(self, row: int, kind: int, pattern: str | None) -> ReadingError:
        column = self._timing.time
        shown = self._shown(row)
        zone = self._timing.time_zone
        if kind == MISSING:
            return self._error(row, column, "the time is missing")
        if kind != UNREADABLE:
            return self._error(
                row,
                column,
                f"{shown} is {CLOCKS[kind]}, but each earlier time was {CLOCKS[self.held.clock or 0]}",
            )
        why = f"{shown} is not a time" + (f" that the clocks of {zone} show" if zone else "")
        if pattern:
            return self._error(row, column, f"{why} of the form {quote(pattern)}")
        return self._error(
            row,
            column,
            f"{why}, or could mean more than one",
            Remedy("give seconds or ISO text such as 2026-03-01T14:30:00"),
            Remedy("say its form, as in {}", "time_format", "%d/%m/%Y"),
        )

    def _with_recent_gaps(self) -> Floats:
        """The gaps of all units: the latest ones before these rows, and then theirs."""
        return np.append(
            self.held.gaps, self.gaps[(self.fates == PLACED) & (self.gaps > 0) & (self.gaps < math.inf)]
        )

    def _find_repeats(self, times: Floats, digests: Any) -> None:
        """The kernel compares a row with its unit's last one. Here it meets all the others of the same time."""
        placed = np.flatnonzero(self.fates == PLACED)
        if not (ties := self.gaps[placed] == 0).any():
            return
        seen = set()
        for at in np.unique(self.places[placed[ties]]).tolist():
            unit = self.units[at]
            # A state of version 1 does not know its last rows, so any row of their time is taken for one of them.
            seen |= {
                (at, *unit.clock[LAST : LAST + 2].tolist(), each) for each in unit.digests.tolist() or [None]
            }
        keys = zip(
            self.places[placed].tolist(), *times[placed].T.tolist(), digests[placed].tolist(), strict=True
        )
        for row, key in zip(placed.tolist(), keys, strict=True):
            if key in seen or (*key[:3], None) in seen:
                self.fates[row] = REPEATED
            seen.add(key)

    def _refuse_misplaced(self, times: Floats, longest: float) -> None:
        """A late row is an error only against the earlier rows of its own file or table."""
        keys = [str(each.name) for each in self.units]
        passed = self.held.passed
        passed = {
            key: tuple(each.clock[LAST : LAST + 2]) for key, each in zip(keys, self.units, strict=True)
        } | dict(passed)
        self.held = self.held._replace(passed=passed)
        column = self._timing.time
        refused = self.fates == TOO_LONG
        if len(late := np.flatnonzero(self.fates == LATE)):
            before_the_input = np.array([passed[key] for key in keys])[self.places[late]]
            self._refuse_a_change_of_clocks(late, times[late].sum(axis=1), before_the_input.sum(axis=1))
            if not self._readings.origin.is_feed:
                refused[late] = (times[late] - before_the_input).sum(axis=1) > 0
        if not (self._strict and refused.any()):
            return
        shown = self._shown(row := int(refused.argmax()))
        of_unit = f" of the unit {quote(self.units[self.places[row]].name)}" if self._timing.unit else ""
        if self.fates[row] == LATE:
            raise self._error(row, column, f"{shown} is before the time of an earlier row{of_unit}")
        if self._timing.step is not None:
            most = show_count(longest / self._timing.step)
            why = f"{shown} is more than the limit of {most} steps after the last row{of_unit}"
            raise self._error(row, column, why, Remedy("raise {}", "max_work"))
        raise self._error(
            row,
            column,
            f"{shown} comes long after the last row{of_unit}: the usual gap is {longest / _LONGEST_STEP:g} s, and a "
            "dynamic network takes each gap for one step",
            Remedy("give the length of a step, as in {}", "step", f"{longest / _LONGEST_STEP:g}s"),
        )

    def _refuse_a_change_of_clocks(self, late: Ints, times: Floats, before_the_input: Floats) -> None:
        """In autumn an hour comes twice. With no zone to tell the two apart, all its rows would be late."""
        back = -self.gaps[late]
        is_within_the_input = times + back > before_the_input + 1e-3
        is_likely = (
            is_within_the_input
            & (back >= _FALLS_BACK[0])
            & (back <= _FALLS_BACK[1])
            & (times % _DAY <= _NIGHT)
        )
        if self.held.clock == LOCAL and is_likely.any():
            row = int(late[is_likely.argmax()])
            raise self._error(
                row,
                self._timing.time,
                f"{self._shown(row)} is before the time of an earlier row by about an hour, as when the clocks go back",
                Remedy("name the times' zone, as in {}", "time_zone", "Europe/Oslo"),
            )

    def _shown(self, row: int) -> str:
        return quote(str(cell_at(self._cells[self._timing.time or ""], row)))

    def _error(self, row: int, column: str | None, why: str, *remedies: Remedy) -> ReadingError:
        return ReadingError(
            f"row {self._readings.offset + self._rows.start + row + 1}, column {quote(column)}: {why}",
            *remedies,
        )


def _digests(cells: Cells) -> Any:
    """A hash of what each row read. It is a sum, so neither the order of the columns nor their blanks play a part."""
    total = np.zeros(cells.codes.shape[1], np.uint64)
    for name, codes in zip(cells.observed, cells.codes, strict=True):
        values = codes.astype(np.uint64)
        if name in cells.numbers:
            numbers = cells.numbers[name] + 0.0
            values = np.where(np.isnan(numbers), values, mixed(numbers.view(np.uint64)))
        total += mixed(values + mixed(zlib.crc32(name.encode(errors="replace")))) * (codes >= 0)
    return total
