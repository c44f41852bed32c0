"""The kernel that gives each row its place in its unit's time.

A time is two floats, whole seconds and a fraction, since one would blur the fractions of a date.
"""

import math
from typing import Any

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.contraction.arrays import Bools, Floats, Ints

LAST, BEFORE, USUAL, FIRST, BACK_COUNT, BACK_FIRST, BACK_LAST, HOLES = 0, 2, 4, 5, 6, 7, 8, 9
"""A unit's clock: its last time; the time before that if the last is in doubt, and else NaN; and its usual gap.

The rest is for taking a jump back, and has each time in one float. It is the unit's first time; how many rows have
gone on from an old time, with the first and the last of them; and then the holes.
"""
OPENS, CLOSES, ROWS_LEFT, HOLE_FIELDS = range(4)
"""A *hole* is the time that a jump has passed over. It is kept for as many rows as would have filled it."""
MOST_HOLES = 8
CLOCK_FIELDS = HOLES + MOST_HOLES * HOLE_FIELDS

PLACED, UNPLACED, LATE, REPEATED, AHEAD, TOO_LONG = range(6)

# A time is in doubt if it comes after so many usual gaps, and so many seconds; or, with no usual gap yet, a year.
_FAR_GAPS = 100
_FAR_SECONDS = 60
_YEAR = 365 * 86_400
_ROWS_TO_GO_BACK = 3
_ROWS_WITH_NO_PACE = 1000  # For which a hole is kept, if no usual gap says how many would fill it.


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

    Once more rows have followed a jump, it takes three that go on from the old time to take it back. The first two
    are `LATE`, and so is any other row from before the last time. The gap of such a row is negative.

    Where the clocks go back, a local time comes twice, and `shifts` says how much later the second is.
    """
    for row in range(len(units)):
        if fates[row] != PLACED:
            continue
        unit = units[row]
        time = times[row]
        clock = clocks[unit]
        gap = _since(time, clock, LAST)
        usual = clock[USUAL]
        is_first = clock[LAST] == -math.inf
        if shifts[row] and abs(gap + shifts[row] - usual) < abs(gap - usual):
            time[0] += shifts[row]
            gap += shifts[row]
        if gap == 0 and digests[row] == last_digests[unit]:
            fates[row] = REPEATED
            continue
        refutes = goes_back = False
        moment = time[0] + time[1]
        if gap < 0:
            since_before = _since(time, clock, BEFORE)
            resumes_before_the_jump = 0 < since_before < -gap
            first_time_was_wrong = since_before == math.inf and -gap > _YEAR
            refutes = resumes_before_the_jump or first_time_was_wrong
            goes_back = not refutes and _goes_back(clock, moment, -gap)
            if not refutes and not goes_back:
                fates[row] = LATE
                gaps[row] = gap
                continue
            gap = since_before if refutes else (moment - clock[BACK_FIRST]) / (_ROWS_TO_GO_BACK - 1)
        if longest < gap < math.inf:
            fates[row] = TOO_LONG
            continue
        if refutes and last_rows[unit] >= 0:
            fates[last_rows[unit]] = AHEAD
        elif refutes:
            undone[unit] = True
        _keep_holes(clock, moment, gap, refutes or goes_back)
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
        clock[LAST] = time[0]
        clock[LAST + 1] = time[1]
        gaps[row] = gap
        last_rows[unit] = row
        last_digests[unit] = digests[row]


@part
def _goes_back(clock: Any, moment: float, behind: float) -> bool:
    """Count a late row if it goes on from an old time. Gives whether there are now enough of those.

    Such a row lies in a hole, so it cannot be one that was sent before. Or it lies over a year behind, and before the
    unit's first time, as when a clock started wrong or was reset.
    """
    is_unseen = moment < clock[FIRST] and behind > _YEAR
    for hole in range(HOLES, CLOCK_FIELDS, HOLE_FIELDS):
        is_unseen |= clock[hole + ROWS_LEFT] > 0 and clock[hole + OPENS] < moment < clock[hole + CLOSES]
    if not is_unseen or (clock[BACK_COUNT] and moment == clock[BACK_LAST]):
        return False
    if not clock[BACK_COUNT] or moment < clock[BACK_LAST]:
        clock[BACK_COUNT] = 0
        clock[BACK_FIRST] = moment
    clock[BACK_COUNT] += 1
    clock[BACK_LAST] = moment
    return clock[BACK_COUNT] >= _ROWS_TO_GO_BACK


@part
def _keep_holes(clock: Any, moment: float, gap: float, is_earlier: bool) -> None:
    """For a row that is placed, before the clock has moved. The holes that are kept come first, the oldest in front."""
    if is_earlier:
        clock[BACK_COUNT] = 0
    if gap == math.inf or moment < clock[FIRST]:
        clock[FIRST] = moment
    free = HOLES
    for hole in range(HOLES, CLOCK_FIELDS, HOLE_FIELDS):
        left = clock[hole + ROWS_LEFT]
        if left <= 0:
            break
        clock[hole + ROWS_LEFT] = 0
        if left > 1 and clock[hole + CLOSES] <= moment:
            clock[free + OPENS], clock[free + CLOSES] = clock[hole + OPENS], clock[hole + CLOSES]
            clock[free + ROWS_LEFT] = left - 1
            free += HOLE_FIELDS
    if max(_FAR_GAPS * clock[USUAL], _FAR_SECONDS) < gap < math.inf:
        if free == CLOCK_FIELDS:  # The latest hole then grows to take in this one.
            free -= HOLE_FIELDS
        else:
            clock[free + OPENS] = moment - gap
        rows = gap / clock[USUAL] if clock[USUAL] else _ROWS_WITH_NO_PACE
        clock[free + CLOSES] = moment
        clock[free + ROWS_LEFT] += rows


@part
def _since(time: Any, clock: Any, field: int) -> float:
    return (time[0] - clock[field]) + (time[1] - clock[field + 1])
