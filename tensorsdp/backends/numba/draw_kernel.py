"""Following a `Recipe` in a kernel. It gives the same draws as NumPy does, bit for bit.

Its inner loops run over the draws of one row, which the compiler turns into vector instructions.
"""

from typing import Any

import numpy as np

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.backends.numba.vectors import advance, pointer
from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import FIRST_MIXER, GAMMA, SECOND_MIXER, Keys

_RUN = 256  # Draws that are taken through all the variables together, so that they stay in cache.
_FEW_STATES = 12  # With more, a binary search is quicker than counting.


@part
def _mixed(number: Any) -> Any:
    number += GAMMA
    number = (number ^ (number >> np.uint64(30))) * FIRST_MIXER
    number = (number ^ (number >> np.uint64(27))) * SECOND_MIXER
    return number ^ (number >> np.uint64(31))


@part
def _choose(table: Any, states: int, places: Ints, uniform: Floats, count: int, into: Any) -> None:
    """For each draw, how many of its cumulative probabilities its random number has reached."""
    for at in range(count):
        into[at] = 0
    if states <= _FEW_STATES:
        for k in range(states - 1):
            sums = advance(table, k)
            for at in range(count):
                into[at] += uniform[at] >= sums[places[at]]
        return
    left = states
    while left > 1:
        half = left // 2
        for at in range(count):
            into[at] += half * (uniform[at] >= table[places[at] + into[at] + half - 1])
        left -= half


@kernel
def draw(
    recipe: Ints, shared: Floats, codes: Codes, keys: Keys, own: Floats, rows: Ints, numbers: Ints, out: Codes
) -> None:
    """Fill `out`, which has a column for each entry of `rows` and `numbers`."""
    places = np.empty(_RUN, np.int32)
    uniform = np.empty(_RUN)
    total = len(rows)
    first = 0
    while first < total:
        row = rows[first]
        count = 1
        step = 0
        while count < min(_RUN, total - first) and rows[first + count] == row:
            count += 1
        counters = advance(pointer(numbers), first)
        while step < len(recipe):
            line = advance(pointer(recipe), step)
            step += 9 + 2 * line[8]
            into = advance(pointer(out), line[0] * total + first)
            column = line[1]
            states = line[2]
            only_with = line[4]
            read = codes[column, row] if column >= 0 else -1
            if read >= 0 or states == 0 or (only_with >= 0 and codes[only_with, row] < 0):
                code = read if read >= 0 else line[3]
                for at in range(count):
                    into[at] = code
                continue
            seed = _mixed(keys[row] ^ _mixed(np.uint64(line[5])))
            for at in range(count):
                bits = _mixed(seed + np.uint64(counters[at]) * GAMMA) >> np.uint64(11)
                uniform[at] = np.int64(bits) * 2.0**-53
                places[at] = 0
            for pair in range(9, 9 + 2 * line[8], 2):
                given = advance(pointer(out), line[pair] * total + first)
                stride = np.int32(line[pair + 1])
                for at in range(count):
                    places[at] += stride * given[at]
            table = advance(pointer(own), row * own.shape[1]) if line[7] else pointer(shared)
            _choose(advance(table, line[6]), states, places, uniform, count, into)
        first += count
