"""Codes for a slice of one column, whichever library holds it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats
from tensorsdp.io.readings.states import StateCodes, encode_numbers, encode_objects
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK

# Below this many cells, looking each up costs less than a call to pyarrow, let alone its import.
_FEW_CELLS = 512


def made_by(library: str, value: object) -> bool:
    """Whether a value's class, or one of its bases, is from this library. Nothing is imported."""
    return library in _libraries(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _libraries(kind: type) -> frozenset[str]:
    return frozenset(each.__module__.partition(".")[0] for each in kind.__mro__)


def as_column(values: Any) -> Any:
    """Values as something that has a length and slices by position; None if they are a single cell."""
    if isinstance(values, str | bytes):
        return None
    if isinstance(values, np.ndarray):
        return values if values.ndim else None
    if isinstance(values, list | tuple | range):
        return values
    if made_by("pandas", values):
        array = getattr(values, "array", values)
        if isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind not in "mM":
            return np.asarray(array)
        return array if hasattr(array, "isna") else None
    if made_by("polars", values) or made_by("pyarrow", values):
        return values if hasattr(values, "slice") else None
    return list(values) if isinstance(values, Sequence) else None


def encode(cells: Any, codes: StateCodes, out: Codes) -> None:
    """Write the code of each cell to `out`."""
    if made_by("pandas", cells) and hasattr(cells, "categories"):
        distinct = np.full(len(cells.categories) + 1, BLANK, np.int32)
        encode(as_column(cells.categories), codes, distinct[:-1])
        out[:] = distinct[cells.codes]
    elif codes.binned and _holds_numbers(cells):
        encode_numbers(cells, codes, out)
    elif made_by("pyarrow", cells := as_arrow_or_list(cells)):
        from tensorsdp.io.readings.arrow import encode_arrow

        encode_arrow(cells, codes, out)
    else:
        out[:] = encode_objects(cells, codes)


def numbers_in(cells: Any, codes: StateCodes) -> Floats:
    """The number in each cell, as it was read; NaN for a cell that has none, or that names a state."""
    if _holds_numbers(cells):
        numbers = cells.astype(float)
    elif made_by("pyarrow", cells := as_arrow_or_list(cells)):
        from tensorsdp.io.readings.arrow import arrow_numbers

        numbers = arrow_numbers(cells, codes)
    else:
        numbers = np.fromiter(map(codes.meanings.number, cells), float, len(cells))
    named = [number for number in map(number_in, codes.states) if number is not None]
    return np.where(np.isin(numbers, named), np.nan, numbers) if named else numbers


def as_arrow_or_list(cells: Any) -> Any:
    """A column as an Arrow array where that is quick and loses nothing, and otherwise as a sequence of cells."""
    if made_by("pandas", cells):
        # In Arrow, intervals would lose their brackets.
        as_arrow = hasattr(cells, "__arrow_array__") and not hasattr(cells, "closed")
        return cells.__arrow_array__() if as_arrow else list(cells)
    if made_by("polars", cells):
        # Arrow has no integers of 128 bits.
        return (
            cells.to_list() if cells.dtype.is_object() or "Int128" in str(cells.dtype) else cells.to_arrow()
        )
    return _from_numpy(cells) if isinstance(cells, np.ndarray) else cells


def _holds_numbers(cells: Any) -> bool:
    is_plain_array = isinstance(cells, np.ndarray) and not isinstance(cells, np.ma.MaskedArray)
    return is_plain_array and cells.dtype.kind in "fiu"


def cell_at(column: Any, row: int) -> object:
    """One cell, for a message."""
    cell = column[row : row + 1][0]
    return cell.as_py() if hasattr(cell, "as_py") else cell


def _from_numpy(cells: NDArray[Any]) -> Any:
    if cells.dtype.kind == "O":
        return cells.tolist()
    if len(cells) < _FEW_CELLS or cells.dtype.char not in "?bBhHiIlLqQfdU" or not cells.dtype.isnative:
        return list(cells)  # `tolist` would widen a float32 0.1 to a number that names no state.
    import pyarrow as pa

    try:
        return pa.array(cells)
    except (UnicodeError, pa.ArrowInvalid):  # NumPy's strings may hold what UTF-8 cannot.
        return list(cells)
