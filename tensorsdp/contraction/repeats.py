"""Finding the rows that repeat, so that each is worked on once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Ints

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def distinct_rows(digits: NDArray[Any], others: Sequence[NDArray[Any]] = ()) -> tuple[Ints, Ints]:
    """The first of each distinct row, and each row's place among those.

    `digits` is (columns, rows), and none is negative. Each of `others` has a line for each row.
    """
    rows = digits.shape[1]
    if rows <= 1:
        return np.zeros(rows, np.intp), np.zeros(rows, np.intp)
    radices = [int(most) + 1 for most in digits.max(axis=1).tolist()]
    if any(each.size for each in others) or math.prod(radices) << rows.bit_length() >= 2**64:
        lines = _side_by_side([digits.astype(np.min_scalar_type(max(radices, default=1))).T, *others])
        return distinct_lines(np.pad(lines, ((0, 0), (0, -lines.shape[1] % 8))).view(np.uint64))
    keys: NDArray[Any] = np.zeros(rows, np.int32 if math.prod(radices) < 2**31 else np.int64)
    for column, radix in zip(digits, radices, strict=True):
        if radix > 1:
            keys *= radix
            keys += column
    return _distinct_keys(keys.astype(np.uint64) << np.uint64(rows.bit_length()))


def distinct_lines(words: NDArray[np.uint64]) -> tuple[Ints, Ints]:
    """The same for the lines of a matrix. To sort their hashes is far quicker than to sort them."""
    weights = np.arange(1, 2 * words.shape[1], 2, dtype=np.uint64) * _MIXER
    mixed = (words ^ (words >> np.uint64(29))) * weights
    hashes = (mixed ^ (mixed >> np.uint64(32))) @ weights
    spare = np.uint64(len(words).bit_length())
    first, places = _distinct_keys(hashes >> spare << spare)
    # The rare lines that only share a hash with an earlier one are told apart by their bytes.
    apart = np.unique(np.flatnonzero(words.take(first[places], axis=0) != words) // words.shape[1])
    _, more, among = np.unique(as_bytes([words[apart]]), return_index=True, return_inverse=True)
    places[apart] = len(first) + among
    return np.append(first, apart[more]), places


def as_bytes(parts: Sequence[NDArray[Any]]) -> NDArray[np.void]:
    """One string of bytes for each row, from arrays that have a line for each row."""
    joined = _side_by_side(parts)
    return joined.view(f"V{joined.shape[1]}")[:, 0]


def _side_by_side(parts: Sequence[NDArray[Any]]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts]))


def _distinct_keys(keys: NDArray[np.uint64]) -> tuple[Ints, Ints]:
    """Their lowest bits are free to carry each row's number. `sort` is several times as quick as `argsort`."""
    spare = np.uint64(len(keys).bit_length())
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    values = keys >> spare
    order = (keys - (values << spare)).view(np.intp)
    is_new = np.append(True, values[1:] != values[:-1])
    places = np.empty(len(keys), np.intp)
    places[order] = np.cumsum(is_new) - 1
    return order[is_new], places
