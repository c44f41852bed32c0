"""A half as a list of vectors, without those of zeros, and with proportional ones added up."""

from typing import Any

import numpy as np

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.backends.numba.vectors import advance, pointer
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.scenario_lists import OFF_ROUND, PROPORTIONAL

_FREE_BITS = np.uint64(12)  # Shares that differ only in these nearly always hash alike.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def listed(half: Floats, merge: bool) -> tuple[Floats, Ints]:
    """Each (row, g)'s vectors, with k slowest and the class fastest, then zeros; and how many it has."""
    rows, classes, g, k, length = half.shape
    vectors = np.zeros((rows * g, length + 1, k * classes))
    counts = np.empty(rows * g, np.int64)
    seen = np.empty(1 << min(16, length.bit_length() + 1) if merge else 0, np.int64)
    _condense(half, seen, vectors, counts)
    return vectors, counts


@kernel
def _condense(half: Floats, seen: Ints, vectors: Floats, counts: Ints) -> None:
    """List a half's vectors but for the zero ones. Given a hash table, add up proportional ones too."""
    _, classes, n_g, n_k, length = half.shape
    size = n_k * classes
    shares = np.empty(size)
    patterns = shares.view(np.uint64)
    for block in range(len(counts)):
        row, g = divmod(block, n_g)
        listed = pointer(vectors[block])
        count = 0
        seen[:] = -1
        for at in range(length):
            new = advance(listed, count * size)
            mass = 0.0
            for k in range(n_k):
                for c in range(classes):
                    new[k * classes + c] = half[row, c, g, k, at]
                    mass += half[row, c, g, k, at]
            if mass == 0:
                continue
            if len(seen):
                scale = OFF_ROUND / mass
                mixed = np.uint64(0)
                for each in range(size):
                    shares[each] = new[each] * scale
                    mixed = (mixed ^ (patterns[each] >> _FREE_BITS)) * _MIXER
                place = (mixed >> np.uint64(48)) & np.uint64(len(seen) - 1)
                if seen[place] >= 0 and _absorb(advance(listed, seen[place] * size), new, mass, size):
                    continue
                seen[place] = count
            count += 1
        counts[block] = count


@part
def _absorb(old: Any, new: Any, mass: float, size: int) -> bool:
    """Move `new` into `old` if they are proportional."""
    old_mass = 0.0
    for each in range(size):
        old_mass += old[each]
    scale = mass / old_mass
    for each in range(size):
        if not abs(old[each] * scale - new[each]) <= PROPORTIONAL * new[each]:
            return False
    for each in range(size):
        old[each] += new[each]
        new[each] = 0
    return True
