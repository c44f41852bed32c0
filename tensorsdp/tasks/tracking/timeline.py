"""Where each row stands: its unit, and the gap since that unit's last row; or why it moves nothing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import grouped
from tensorsdp.errors import Remedy
from tensorsdp.io.readings.times import LOCAL
from tensorsdp.model.time import Timing
from tensorsdp.tasks.tracking.stamps import ReadTimes, Stamps
from tensorsdp.tasks.tracking.state import Held, Unit
from tensorsdp.text import quote, show_count

_LONGEST_STEP = 1.5  # In usual gaps.
_RECENT_GAPS = 31
_FALLS_BACK = 30 * 60, 65 * 60  # An hour, less the gap between two rows.
_DAY = 24 * 3600
_NIGHT = 3 * 3600
_LAST_TIME = slice(LAST, LAST + 2)  # Of a clock: whole seconds, and a fraction.

Digests = NDArray[np.uint64]


class _Moved(NamedTuple):
    """What the kernel `clocks.place` leaves, beside each row's fate and gap."""

    times: Floats
    """(rows, 2). In the hour that comes twice, it has settled which one each is."""
    clocks: Floats
    last_rows: Ints
    undone: Bools
    """These three are for each unit, as in the kernel."""


class Timeline:
    """Places a chunk of rows. Make one, and then call `by_rows` or `by_times`."""

    units: list[Unit]
    """Those of the rows, with their clocks moved on, but knowing nothing more yet."""
    places: Ints
    """Each row's place among those, or -1 if it has no unit."""
    fates: Ints
    """As in `backends/numba/clocks.py`. Only a row that is `PLACED` moves its unit."""
    times: Floats
    """In seconds, or NaN."""
    gaps: Floats
    """Infinite for a unit's first row."""
    steps: Ints
    """Those of a dynamic network in each gap."""
    may_be_refuted: Bools
    """The rows that are the last of their unit, and so far ahead that a later row may yet refute their time."""
    counted_back: list[int]
    """The units that no row has moved, but whose clocks have counted a row that goes on from an old time."""
    held: Held
    """With what these rows have settled, but still with the units as they were."""

    def __init__(self, timing: Timing, held: Held, new: Unit, stamps: Stamps) -> None:
        self._timing = timing
        self._new = new
        self._stamps = stamps
        self.held = held
        self.units, self.places = stamps.units(held, new)
        self.fates = np.where(self.places >= 0, PLACED, UNPLACED)
        self.times = np.full(stamps.rows, np.nan)
        self.gaps = np.ones(stamps.rows)
        self.steps = np.ones(stamps.rows, np.int64)
        self.may_be_refuted = np.zeros(stamps.rows, bool)
        self.counted_back = []

    def by_rows(self) -> None:
        """With no time column, each row comes one after the last."""
        if (
            file := self._stamps.origin.file
        ) is not None:  # So many of its rows were taken in an earlier run.
            self.fates[: max(0, file.rows - self._stamps.offset)] = REPEATED
        placed = np.flatnonzero(self.fates == PLACED)
        started = np.nan_to_num(self._new.clock, nan=math.nan, neginf=0)
        for at, first in zip(*np.unique(self.places[placed], return_index=True), strict=True):
            if self.units[at].clock[LAST] == -math.inf:
                self.gaps[placed[first]] = math.inf
                self.units[at] = self.units[at]._replace(clock=started)

    def by_times(self, digests: Digests, most_steps: int) -> None:
        """`digests` tell a row that comes again from another one of the same time."""
        read = self._stamps.times(self.held, self.places >= 0)
        self.held = self.held._replace(clock=read.clock, time_format=read.time_format)
        step = self._timing.step

        longest = (step or math.inf) * most_steps
        moved = self._place(read, digests, longest)
        if self._timing.changed and step is None and len(gaps := self._with_recent_gaps()):
            # Each gap is then taken for one step of a dynamic network, so one that is unusually long is refused.
            longest = _LONGEST_STEP * float(np.quantile(gaps, 0.5, method="lower"))
            moved = self._place(read, digests, longest)
            self.held = self.held._replace(gaps=tuple(self._with_recent_gaps()[-_RECENT_GAPS:].tolist()))
        if step is not None:
            self.steps = np.maximum(np.nan_to_num(self.gaps / step, posinf=1).round(), 1).astype(np.int64)

        self.times = np.where((self.places >= 0) & read.is_usable, moved.times.sum(axis=1), np.nan)
        self._find_repeats(moved.times, digests)
        self._refuse_misplaced(moved.times, longest)
        self._move_units(moved, digests)

    def _place(self, read: ReadTimes, digests: Digests, longest: float) -> _Moved:
        """Give each row its fate and its gap. The units stay as they are, so this can be done again."""
        count = len(self.units)
        moved = _Moved(
            times=read.seconds.copy(),
            clocks=np.array([each.clock for each in self.units]).reshape(count, clocks.CLOCK_FIELDS),
            last_rows=np.full(count, -1),
            undone=np.zeros(count, bool),
        )
        last_digests = np.array(
            [each.digests[-1] if len(each.digests) else 0 for each in self.units], np.uint64
        )
        self.fates = np.where((self.places >= 0) & read.is_usable, PLACED, UNPLACED)
        of_rows = self.places, moved.times, read.shifts, digests
        of_units = moved.clocks, last_digests, moved.last_rows, moved.undone
        clocks.place(*of_rows, longest, *of_units, self.fates, self.gaps)
        return moved

    def _with_recent_gaps(self) -> Floats:
        """The gaps of all units: the latest ones before these rows, and then theirs."""
        is_a_gap = (self.fates == PLACED) & (self.gaps > 0) & (self.gaps < math.inf)
        return np.append(self.held.gaps, self.gaps[is_a_gap])

    def _find_repeats(self, times: Floats, digests: Digests) -> None:
        """The kernel compares a row with its unit's last one. Here it meets all the others of the same time."""
        placed = np.flatnonzero(self.fates == PLACED)
        has_the_last_time = self.gaps[placed] == 0
        if not has_the_last_time.any():
            return
        seen: set[tuple[float | None, ...]] = set()  # Each is a unit, the two parts of a time, and a digest.
        for at in np.unique(self.places[placed[has_the_last_time]]).tolist():
            unit = self.units[at]
            # A state of version 1 does not know its last rows, so any row of their time is taken for one of them.
            seen |= {(at, *unit.clock[_LAST_TIME].tolist(), each) for each in unit.digests.tolist() or [None]}
        keys = zip(
            self.places[placed].tolist(), *times[placed].T.tolist(), digests[placed].tolist(), strict=True
        )
        for row, key in zip(placed.tolist(), keys, strict=True):
            if key in seen or (*key[:3], None) in seen:
                self.fates[row] = REPEATED
            seen.add(key)

    def _move_units(self, moved: _Moved, digests: Digests) -> None:
        """Give each unit its new clock, and the digests of the rows at its last time."""
        placed = np.flatnonzero(self.fates == PLACED)
        with_only_late_rows = np.setdiff1d(self.places[self.fates == LATE], self.places[placed])
        for at in with_only_late_rows.tolist():
            if moved.clocks[at, BACK_COUNT]:
                self.units[at] = self.units[at]._replace(clock=moved.clocks[at])
                self.counted_back.append(at)
        latest = placed[(moved.times[placed] == moved.clocks[self.places[placed], _LAST_TIME]).all(axis=1)]
        for rows in grouped(latest, self.places[latest]):
            at = self.places[rows[0]]
            unit = self.units[at]
            has_the_same_time = self.gaps[rows[0]] == 0
            self.may_be_refuted[moved.last_rows[at]] = math.isfinite(moved.clocks[at, BEFORE])
            self.units[at] = unit._replace(
                # If the last row of an earlier call is refuted, the unit goes on from what it knew before that row.
                known=(unit.before or self._new.known) if moved.undone[at] else unit.known,
                clock=moved.clocks[at],
                digests=np.append(unit.digests, digests[rows]) if has_the_same_time else digests[rows],
                before=None,
            )

    def _refuse_misplaced(self, times: Floats, longest: float) -> None:
        """A late row is an error only against the earlier rows of its own file or table."""
        keys = [str(each.name) for each in self.units]
        last_times = {key: tuple(each.clock[_LAST_TIME]) for key, each in zip(keys, self.units, strict=True)}
        self.held = self.held._replace(before_the_input=last_times | dict(self.held.before_the_input))
        is_refused = self.fates == TOO_LONG
        late = np.flatnonzero(self.fates == LATE)
        if len(late):
            before_the_input = np.array([self.held.before_the_input[key] for key in keys])[self.places[late]]
            self._refuse_a_change_of_clocks(late, times[late].sum(axis=1), before_the_input.sum(axis=1))
            if not self._stamps.origin.is_feed:
                is_refused[late] = (times[late] - before_the_input).sum(axis=1) > 0
        if not (self._stamps.strict and is_refused.any()):
            return

        row = int(is_refused.argmax())
        of_unit = f" of the unit {quote(self.units[self.places[row]].name)}" if self._timing.unit else ""
        if self.fates[row] == LATE:
            raise self._stamps.error_in_time(row, f"is before the time of an earlier row{of_unit}")
        if self._timing.step is not None:
            most = show_count(longest / self._timing.step)
            why = f"is more than the limit of {most} steps after the last row{of_unit}"
            raise self._stamps.error_in_time(row, why, Remedy("raise {}", "max_work"))
        usual = longest / _LONGEST_STEP
        raise self._stamps.error_in_time(
            row,
            f"comes long after the last row{of_unit}: the usual gap is {usual:g} s, and a dynamic network takes each "
            "gap for one step",
            Remedy("give the length of a step, as in {}", "step", f"{usual:g}s"),
        )

    def _refuse_a_change_of_clocks(self, late: Ints, times: Floats, before_the_input: Floats) -> None:
        """In autumn an hour comes twice. With no zone to tell the two apart, all its rows would be late."""
        back = -self.gaps[late]
        is_within_the_input = times + back > before_the_input + 1e-3
        is_about_an_hour = (back >= _FALLS_BACK[0]) & (back <= _FALLS_BACK[1])
        is_likely = is_within_the_input & is_about_an_hour & (times % _DAY <= _NIGHT)
        if self.held.clock == LOCAL and is_likely.any():
            raise self._stamps.error_in_time(
                int(late[is_likely.argmax()]),
                "is before the time of an earlier row by about an hour, as when the clocks go back",
                Remedy("name the times' zone, as in {}", "time_zone", "Europe/Oslo"),
            )
