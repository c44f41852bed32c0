"""The kernel that gives each row its place in its unit's time.

A time is two floats, whole seconds and a fraction, since one would blur the fractions of a date.
"""

import math
from typing import Any

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.contraction.arrays import Bools, Floats, Ints

LAST, BEFORE, USUAL, CLOCK_FIELDS = 0, 2, 4, 5
"""A unit's clock: its last time; the time before that if the last is in doubt, and else NaN; and its usual gap."""

PLACED, UNPLACED, LATE, REPEATED, AHEAD, TOO_LONG = range(6)

# A time is in doubt if it comes after so many usual gaps, and so many seconds; or, with no usual gap yet, a year.
_FAR_GAPS, _FAR_SECONDS, _YEAR = 100, 60, 365 * 86_400


@kernel
def place(
    units: Ints,
    times: Floats,
    shifts: Floats,
    digests: Any,
    longest: float,
    clocks: Floats,
    last_digests: Any,
    last_rows: Ints,
    undone: Bools,
    fates: Ints,
    gaps: Floats,
) -> None:
    """Give each row whose fate is `PLACED` its gap or another fate, and move the `clocks` on.

    A time in doubt is refuted by a row that goes on from the time before it. If the refuted row is among these, it is
    `AHEAD`. Otherwise its unit is marked as `undone`. `last_rows` gets each unit's last row that was placed.

    Where the clocks go back, a local time comes twice, and `shifts` says how much later the second is.
    """
    for row in range(len(units)):
        if fates[row] != PLACED:
            continue
        unit, time = units[row], times[row]
        clock = clocks[unit]
        gap, usual, is_first = _since(time, clock, LAST), clock[USUAL], clock[LAST] == -math.inf
        if shifts[row] and abs(gap + shifts[row] - usual) < abs(gap - usual):
            time[0] += shifts[row]
            gap += shifts[row]
        if gap == 0 and digests[row] == last_digests[unit]:
            fates[row] = REPEATED
            continue
        refutes = False
        if gap < 0:
            since_before = _since(time, clock, BEFORE)
            refutes = 0 < since_before < -gap or (since_before == math.inf and -gap > _YEAR)
            if not refutes:
                fates[row] = LATE
                continue
            gap = since_before
        if longest < gap < math.inf:
            fates[row] = TOO_LONG
            continue
        if refutes and last_rows[unit] >= 0:
            fates[last_rows[unit]] = AHEAD
        elif refutes:
            undone[unit] = True
        was_far = math.isfinite(clock[BEFORE]) and not refutes
        is_far = gap > (max(_FAR_GAPS * usual, _FAR_SECONDS) if usual else _YEAR)
        if not is_far or (
            gap == math.inf and not is_first
        ):  # A log that runs backward must not refute row after row.
            clock[BEFORE] = math.nan
        elif not refutes:
            clock[BEFORE], clock[BEFORE + 1] = clock[LAST], clock[LAST + 1]
        if 0 < gap < math.inf and (was_far or not is_far):
            clock[USUAL] = gap
        clock[LAST], clock[LAST + 1] = time[0], time[1]
        gaps[row], last_rows[unit], last_digests[unit] = gap, row, digests[row]


@part
def _since(time: Any, clock: Any, field: int) -> float:
    return (time[0] - clock[field]) + (time[1] - clock[field + 1])
