"""The kernels that learn each sensor's habits: how long its number repeats, and how long it goes unread.

Lengths are counted by *octave*: octave k holds those from 2^k up to, but not including, 2^(k + 1).
"""

import math
from typing import Any

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.contraction.arrays import Codes, Floats, Ints

OCTAVES = 20

NUMBER, BIN, LENGTH, ROWS, CHANCE, BEGAN, RUN_FIELDS = range(7)
"""What is kept of a *run*, which is a stretch of readings of one number: that number and its bin, how often it was
read, the unit's rows since the first of those, the chance that the sensor is frozen, and the time of the first."""

WENT_ON, ENDED = 0, 1
COUNT, TOTAL = 0, 1

_TAIL = (
    1.5  # With nothing learned, a run of r goes on with probability r / (r + this), which is a heavy tail.
)

_FAR_LONGER = 4  # A sensor is silent once it has been unread for this many times its usual wait.
_USUAL_COUNT, _USUAL_SHARE = (
    3,
    0.05,
)  # A length of wait is usual if it came this often, and took this share of all rows.


@kernel
def follow_runs(
    units: Ints,
    gaps: Floats,
    times: Floats,
    numbers: Floats,
    codes: Codes,
    inspections: Codes,
    models: Floats,
    runs: Floats,
    lengths: Floats,
    chances: Floats,
    shown: Codes,
) -> None:
    """A filter of two states for each sensor: a frozen one repeats its number, and a healthy one may.

    `numbers`, `codes` and `inspections` are (sensors, rows), and so are the results: `chances` of being frozen, and
    the `ROWS` of the run whose number a row has `shown`, or 0. `models` has each sensor's rate and duration. `runs`
    is (units, sensors, fields), and `lengths` is (units, sensors, bins, went on or ended, octaves).
    """
    for sensor in range(len(numbers)):
        rate, duration, last_gap, redraw = models[sensor, 0], models[sensor, 1], math.inf, 1.0
        for row in range(len(units)):
            unit, number = units[row], numbers[sensor, row]
            if gaps[row] != last_gap:
                last_gap = gaps[row]
                redraw = 1.0 if last_gap == math.inf else -math.expm1(-last_gap / duration)
            run = runs[unit, sensor]
            chance = run[CHANCE] + redraw * (rate - run[CHANCE])
            run[ROWS] += 1
            if run[LENGTH] > 1:  # A sensor that came back to life would show it by a new number.
                chance = max(chance, run[CHANCE])
            if run[LENGTH] and number == run[NUMBER]:
                chance = run[CHANCE] + redraw * rate * (1 - run[CHANCE])
                goes_on = _chance_of_going_on(lengths[unit, sensor, int(run[BIN])], run[LENGTH])
                chance /= chance + (1 - chance) * goes_on
                run[LENGTH] += 1
            elif not math.isnan(number):
                if run[LENGTH]:
                    # Accused runs count too. Otherwise a sensor that rests every night would never learn that.
                    _count_run(lengths[unit, sensor, int(run[BIN])], int(run[LENGTH]))
                    chance = 0.0
                run[NUMBER], run[BIN], run[LENGTH], run[ROWS], run[BEGAN] = (
                    number,
                    codes[sensor, row],
                    1,
                    1,
                    times[row],
                )
            if inspections[sensor, row] >= 0:
                chance = inspections[sensor, row]
            chances[sensor, row] = run[CHANCE] = chance
            shown[sensor, row] = 0 if math.isnan(number) else run[ROWS]


@part
def _octave(length: float) -> int:
    return min(math.frexp(length)[1], OCTAVES) - 1


@part
def _chance_of_going_on(counts: Any, length: float) -> float:
    """For a healthy sensor: the share of such runs that went on, smoothed toward a heavy tail.

    The more runs have ended without reaching some length, the lighter the tail beyond it is taken to be.
    """
    ended, octave = 0.0, _octave(length)
    for at in range(OCTAVES):
        ended += counts[ENDED, at]
    tail = length / (length + _TAIL + math.log1p(ended) / 2)
    return (counts[WENT_ON, octave] + tail) / (counts[WENT_ON, octave] + counts[ENDED, octave] + 1)


@part
def _count_run(counts: Any, length: int) -> None:
    last = _octave(length)
    for octave in range(last):
        counts[WENT_ON, octave] += 1 << octave
    counts[WENT_ON, last] += length - (1 << last)
    counts[ENDED, last] += 1


@kernel
def follow_silences(units: Ints, codes: Codes, unread: Floats, waits: Floats, silent: Codes) -> None:
    """A *wait* is the number of a unit's rows from one reading of a sensor to the next.

    `unread` is (units, sensors): the rows since the last reading, or -1 before the first. `waits` is (units, sensors,
    count or total rows, octaves). `silent` gets those rows where they are far more than usual, and otherwise 0.
    """
    for sensor in range(len(codes)):
        for row in range(len(units)):
            unit, silent[sensor, row] = units[row], 0
            wait = unread[unit, sensor] + 1
            if codes[sensor, row] >= 0:
                if wait:
                    waits[unit, sensor, COUNT, _octave(wait)] += 1
                    waits[unit, sensor, TOTAL, _octave(wait)] += wait
                unread[unit, sensor] = 0
            elif wait:
                unread[unit, sensor] = wait
                if wait > 2 * _FAR_LONGER and wait > _longest_wait(waits[unit, sensor]):
                    silent[sensor, row] = wait


@part
def _longest_wait(waits: Any) -> float:
    """The longest that is no silence. One outage does not make outages usual, but a pause every night does."""
    seen = rows = 0.0
    for octave in range(OCTAVES):
        seen, rows = seen + waits[COUNT, octave], rows + waits[TOTAL, octave]
    count = total = 0.0
    for octave in range(OCTAVES - 1, -1, -1):
        count, total = count + waits[COUNT, octave], total + waits[TOTAL, octave]
        if seen and count >= min(seen, _USUAL_COUNT) and total >= _USUAL_SHARE * rows:
            return (2 << octave) * _FAR_LONGER * (1 + _FAR_LONGER / seen)  # A few waits say little.
    return math.inf
