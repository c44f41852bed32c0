"""The kernels that learn each sensor's habits: how long its number repeats, and how long it goes unread.

Lengths are counted by *octave*: octave k holds those from 2^k up to, but not including, 2^(k + 1).
"""

import math
from typing import Any

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints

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
    sensor: int,
    rate: float,
    duration: float,
    units: Ints,
    gaps: Floats,
    times: Floats,
    numbers: Floats,
    codes: Codes,
    inspections: Codes,
    doubts: Floats,
    runs: Floats,
    lengths: Floats,
    priors: Floats,
    frozen: Bools,
    shown: Codes,
) -> None:
    """A filter of two states for one sensor: a frozen one repeats its number, and a healthy one may.

    `runs` is (units, sensors, fields), and `lengths` is (units, sensors, bins, went on or ended, octaves). The other
    arrays have an entry for each row. `doubts` has the user's priors, or NaN. The results are:

        priors    of being faulty: the larger of the doubt, or else the rate, and the chance of being frozen
        frozen    whether that chance is the larger
        shown     the `ROWS` of the run whose number the row has shown, or 0
    """
    last_gap = math.inf
    redraw = 1.0
    for row in range(len(units)):
        unit = units[row]
        number = numbers[row] if codes[row] >= 0 else math.nan
        if gaps[row] != last_gap:
            last_gap = gaps[row]
            redraw = 1.0 if last_gap == math.inf else -math.expm1(-last_gap / duration)
        before = runs[unit, sensor, CHANCE]
        length = runs[unit, sensor, LENGTH]
        chance = rate if redraw == 1 else before + redraw * (rate - before)
        runs[unit, sensor, ROWS] += 1
        if length > 1:  # A sensor that came back to life would show it by a new number.
            chance = max(chance, before)
        if length and number == runs[unit, sensor, NUMBER]:
            chance = before + redraw * rate * (1 - before)
            goes_on = _chance_of_going_on(lengths[unit, sensor], int(runs[unit, sensor, BIN]), length)
            chance /= chance + (1 - chance) * goes_on
            length += 1
        elif not math.isnan(number):
            if length:
                # Accused runs count too. Otherwise a sensor that rests every night would never learn that.
                _count_run(lengths, unit, sensor, int(runs[unit, sensor, BIN]), int(length))
                chance = 0.0
            length = 1
            runs[unit, sensor, NUMBER] = number
            runs[unit, sensor, BIN] = codes[row]
            runs[unit, sensor, ROWS] = 1
            runs[unit, sensor, BEGAN] = times[row]
        doubt = rate if math.isnan(doubts[row]) else doubts[row]
        # A chance that is only the rate, as at a first number, is no sign of a freeze.
        frozen[row] = chance > doubt and (length > 1 or chance > rate)
        priors[row] = chance if frozen[row] else doubt
        if inspections[row] >= 0:
            chance = priors[row] = inspections[row]
            frozen[row] = chance > 0
        runs[unit, sensor, CHANCE] = chance
        runs[unit, sensor, LENGTH] = length
        shown[row] = 0 if math.isnan(number) else runs[unit, sensor, ROWS]


@kernel
def truthful_given_parents(
    parents: Floats, table: Floats, codes: Codes, priors: Floats, truthful: Floats
) -> None:
    """The posterior that a sensor with no children is truthful, from that of its parents, `(rows, joint states)`.

    Given its parents, its fault depends on nothing but its reading. `table` is (their joint states, its states).
    """
    for row in range(len(codes)):
        if codes[row] < 0:
            truthful[row] = 1 - priors[row]
            continue
        total = 0.0
        if_stuck = priors[row] / table.shape[1]
        for at in range(len(table)):
            if_truthful = (1 - priors[row]) * table[at, codes[row]]
            if if_truthful > 0:
                total += parents[row, at] * if_truthful / (if_truthful + if_stuck)
        truthful[row] = 1 if if_stuck == 0 else min(total, 1)


@part
def _octave(length: float) -> int:
    return 0 if length < 2 else min(math.frexp(length)[1], OCTAVES) - 1


@part
def _chance_of_going_on(counts: Any, own: int, length: float) -> float:
    """For a healthy sensor, in the bin `own`: the share of such runs that went on.

    That share is smoothed toward the same share in the sensor's other bins, and that toward a heavy tail. The more
    of its runs have ended without reaching some length, the lighter the tail beyond it is taken to be.
    """
    octave = _octave(length)
    ended = counts[:, ENDED].sum()
    guess = length / (length + _TAIL + math.log1p(ended) / 2)
    went_on = stopped = 0.0
    for other in range(len(counts)):
        if other != own:
            went_on += counts[other, WENT_ON, octave]
            stopped += counts[other, ENDED, octave]
    guess = (went_on + guess) / (went_on + stopped + 1)
    return (counts[own, WENT_ON, octave] + guess) / (
        counts[own, WENT_ON, octave] + counts[own, ENDED, octave] + 1
    )


@part
def _count_run(lengths: Any, unit: int, sensor: int, own: int, length: int) -> None:
    last = _octave(length)
    for octave in range(last):
        lengths[unit, sensor, own, WENT_ON, octave] += 1 << octave
    lengths[unit, sensor, own, WENT_ON, last] += length - (1 << last)
    lengths[unit, sensor, own, ENDED, last] += 1


@kernel
def follow_silences(
    sensor: int, units: Ints, codes: Codes, unread: Floats, waits: Floats, silent: Codes
) -> None:
    """A *wait* is the number of a unit's rows from one reading of a sensor to the next.

    `unread` is (units, sensors): the rows since the last reading, or -1 before the first. `waits` is (units, sensors,
    count or total rows, octaves). `silent` gets those rows where they are far more than usual; and otherwise 0 for a
    reading, and -1 for a blank.
    """
    for row in range(len(units)):
        unit = units[row]
        silent[row] = 0 if codes[row] >= 0 else -1
        wait = unread[unit, sensor] + 1
        if codes[row] >= 0:
            if wait:
                waits[unit, sensor, COUNT, _octave(wait)] += 1
                waits[unit, sensor, TOTAL, _octave(wait)] += wait
            unread[unit, sensor] = 0
        elif wait:
            unread[unit, sensor] = wait
            if wait > 2 * _FAR_LONGER and wait > _longest_wait(waits[unit, sensor]):
                silent[row] = wait


@part
def _longest_wait(waits: Any) -> float:
    """The longest that is no silence. One outage does not make outages usual, but a pause every night does."""
    seen = rows = 0.0
    for octave in range(OCTAVES):
        seen = seen + waits[COUNT, octave]
        rows = rows + waits[TOTAL, octave]
    count = total = 0.0
    for octave in range(OCTAVES - 1, -1, -1):
        count = count + waits[COUNT, octave]
        total = total + waits[TOTAL, octave]
        if seen and count >= min(seen, _USUAL_COUNT) and total >= _USUAL_SHARE * rows:
            return (2 << octave) * _FAR_LONGER * (1 + _FAR_LONGER / seen)  # A few waits say little.
    return math.inf
