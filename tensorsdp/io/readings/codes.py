"""Readings that the caller has encoded already, as an integer array of state positions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes
from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.base import ERRORS, Readings
from tensorsdp.io.readings.schema import Schema
from tensorsdp.model.arguments import check_choice
from tensorsdp.model.states import BLANK, INVALID
from tensorsdp.text import listing, quote

# A block of this many cells is transposed within the cache.
_BLOCK_CELLS = 32_768


def open_codes(codes: Any, schema: Schema, errors: str = "raise") -> Readings:
    """Check the shape of an array (rows, observed) of state positions. Each chunk checks its range."""
    check_choice("errors", errors, ERRORS)
    observed = schema.code_columns()
    needed = f"(rows, {len(observed)}): a column for each of {listing(observed)}"
    if isinstance(codes, np.ma.MaskedArray):
        raise ReadingError("the codes are a masked array; mark unobserved cells with -1, as filled(-1) does")
    names = list(getattr(codes, "column_names", getattr(codes, "columns", ())))
    if any(name in schema.network for name in names) and names != list(observed):
        raise ReadingError(f"the codes have the columns {listing(names)}, but need {needed}, in that order")
    try:
        array = np.asarray(codes)
    except ValueError:
        raise ReadingError(f"the rows of the codes differ in length, but need the shape {needed}") from None
    if array.shape == (0,):
        array = array.reshape(0, len(observed))
    if array.ndim != 2 or array.shape[1] != len(observed):
        raise ReadingError(f"the codes have shape {array.shape}, but need {needed}")
    if array.size and array.dtype.kind not in "iu":
        raise ReadingError(
            f"the codes have dtype {array.dtype}, but must be integers: state positions, and -1 for "
            "unobserved. For state names, use evaluate"
        )
    return _Coded(array, observed, [len(schema.network.states(name)) for name in observed], errors == "raise")


class _Coded(Readings):
    may_surprise = False

    def __init__(
        self, array: NDArray[Any], observed: tuple[str, ...], sizes: list[int], strict: bool
    ) -> None:
        self.observed = observed
        self.rows = len(array)
        self._array = array
        self._sizes = np.array(sizes, np.int32)
        self._strict = strict

    def codes(self, start: int, stop: int) -> Codes:
        given = self._array[start:stop]
        if not self._strict:
            valid = (given >= BLANK) & (given < self._sizes)
            return np.ascontiguousarray(np.where(valid, given.astype(np.int32), np.int32(INVALID)).T)
        out = np.empty(given.shape[::-1], np.int32)
        if not out.size:
            return out
        narrows = not np.can_cast(given.dtype, np.int32)
        step = max(256, _BLOCK_CELLS // len(out))
        for at in range(0, len(given), step):
            block = given[at : at + step]
            if narrows and (block.min() < BLANK or block.max() > np.iinfo(np.int32).max):
                raise self._out_of_range(given, start)
            out[:, at : at + step] = block.T
        if out.min() < BLANK or (out.max(axis=1) >= self._sizes).any():
            raise self._out_of_range(given, start)
        return out

    def _out_of_range(self, given: NDArray[Any], start: int) -> ReadingError:
        row, at = np.argwhere((given < BLANK) | (given >= self._sizes))[0]
        return ReadingError(
            f"row {start + row + 1}, column {quote(self.observed[at])}: the code {given[row, at]} is out of "
            f"range. Valid: 0 to {self._sizes[at] - 1} for its states, and -1 for unobserved"
        )
