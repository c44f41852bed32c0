"""Where each row stands: its unit, and the gap since that unit's last row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import ReadingError, ReadingWarning, warn
from tensorsdp.io.readings import Readings
from tensorsdp.io.readings.stamps import CLOCKS, MISSING, UNREADABLE, Times, read_times, read_units
from tensorsdp.model.time import Timing
from tensorsdp.tasks.tracking.scanner import Belief
from tensorsdp.text import quote


class Timeline(NamedTuple):
    names: list[Any]
    """The units of these rows."""
    units: Ints
    """Each row's place among them; -1 if the row has no place in time, and so moves nothing."""
    times: Times
    gaps: Floats
    """Infinite for a unit's first row."""
    clock: int | None
    """The kind of all times so far."""


def place_rows(
    timing: Timing,
    readings: Readings,
    rows: slice,
    held: Mapping[str, Belief],
    clock: int | None,
    decimal: str,
    strict: bool,
) -> Timeline:
    count = rows.stop - rows.start
    cells = dict(
        zip(filter(None, (timing.time, timing.unit)), (each[rows] for each in readings.stamps), strict=True)
    )
    names, units = read_units(cells[timing.unit]) if timing.unit else ([None], np.zeros(count, np.intp))
    times, clocks = (
        read_times(cells[timing.time], decimal)
        if timing.time
        else (np.zeros(count, complex), np.zeros(count, int))
    )
    if clock is None and len(known := clocks[(clocks >= 0) & (units >= 0)]):
        clock = int(known[0])
    placed = (units >= 0) & (clocks == clock)
    if clock == 0 and not held and (other := _other_unit(times[placed])):
        warn(
            ReadingWarning,
            f"the column {quote(timing.time)} is read as seconds, but its numbers look like {other}. "
            "If they are, give them as seconds or as ISO dates",
        )
    last = np.array([held[str(name)].time if str(name) in held else -np.inf for name in names], complex)
    before = _latest_before(units[placed], times[placed], last)
    late, gaps = np.zeros(count, bool), np.zeros(count)
    late[placed], gaps[placed] = (
        times[placed] < before,
        (times[placed] - before).real + (times[placed] - before).imag,
    )
    if strict and (bad := late | ~placed).any():
        row = int(bad.argmax())
        column = timing.unit if units[row] < 0 else timing.time
        why = (
            "the unit is missing"
            if units[row] < 0
            else _complaint(cells[column or ""][row], clocks[row], clock)
        )
        if late[row] and timing.unit:
            why += f" of the unit {quote(names[units[row]])}"
        raise ReadingError(f"row {readings.offset + rows.start + row + 1}, column {quote(column)}: {why}")
    gaps = gaps if timing.time else np.maximum(gaps, 1)
    return Timeline(names, np.where(placed & ~late, units, -1), times, gaps, clock)


def _latest_before(units: Ints, times: Times, last: Times) -> Times:
    """For each row, the latest time of its unit so far. A late row cannot change that, so none need be left out."""
    units, times = np.concatenate([np.arange(len(last)), units]), np.concatenate([last, times])
    distinct, ranks = np.unique(times, return_inverse=True)
    order, before = np.argsort(units, kind="stable"), np.zeros(len(units), np.intp)
    before[order[1:]] = np.maximum.accumulate((units * len(distinct) + ranks)[order])[:-1] % max(
        len(distinct), 1
    )
    return distinct[before[len(last) :]]


def _other_unit(times: Times) -> str | None:
    """What the numbers would be if they are all dates of this century in some other common unit."""

    def all_within(low: float, high: float) -> bool:
        return bool(len(times) and ((times.real >= low) & (times.real < high)).all())

    # Days pass for a plausible count of seconds, unless they have more digits than a clock's milliseconds.
    if all_within(36_526, 73_051) and (np.abs(times.imag - times.imag.round(3)) > 1e-7).any():
        return "a spreadsheet's dates, which count days"
    for unit, in_a_second in (
        ("milliseconds", 1e3),
        ("microseconds", 1e6),
    ):  # Nanoseconds are too large to be read.
        if all_within(946_684_800 * in_a_second, 4_102_444_800 * in_a_second):
            return f"{unit} since 1970"
    return None


def _complaint(cell: Any, own: int, clock: int | None) -> str:
    if own == MISSING:
        return "the time is missing"
    shown = quote(cell if isinstance(cell, str) else str(cell))
    if own == UNREADABLE:
        return f"{shown} is not a time; give seconds, or ISO text such as 2026-03-01T14:30:00"
    if own != clock:
        return f"{shown} is {CLOCKS[own]}, but each earlier time was {CLOCKS[clock or 0]}"
    return f"{shown} is before the time of an earlier row"
