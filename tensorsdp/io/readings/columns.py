"""Codes for a slice of one column, whichever library holds it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.states import StateCodes, encode_numbers, encode_objects
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK

# Below this many cells, looking each up costs less than a call to pyarrow, let alone its import.
_FEW_CELLS = 512

SHOWN_AS_PERCENT = {b"tensorsdp": b"percent"}
"""The metadata of an Arrow field whose numbers, such as 0.97, a workbook shows as 97%."""
HAS_STRAY_POINTS = {b"tensorsdp": b"points"}
"""That of a field with a cell such as 1.250, in a file whose decimal mark is a comma."""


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
    if is_foreign_array(values):
        return as_column(as_numpy(values))
    return list(values) if isinstance(values, Sequence) else None


def is_foreign_array(values: Any) -> bool:
    """Whether it is an array that NumPy can view, of a library that we have no other way to read: JAX's, say."""
    ours = ("numpy", "pandas", "polars", "pyarrow")
    return hasattr(type(values), "__array__") and not any(made_by(library, values) for library in ours)


def as_numpy(values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except (TypeError, RuntimeError) as error:  # It is on a GPU, or is being differentiated.
        raise ReadingError(f"a {type(values).__name__} cannot be read as a NumPy array: {error}") from None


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
    """The number in each cell, as it was read; NaN for a cell that has none, or that names a state with a bin."""
    if _holds_numbers(cells):
        numbers = cells.astype(float)
    elif made_by("pyarrow", cells := as_arrow_or_list(cells)):
        from tensorsdp.io.readings.arrow import arrow_numbers

        numbers = arrow_numbers(cells, codes)
    else:
        numbers = np.fromiter(map(codes.meanings.number, cells), float, len(cells))
    named = [number for number in map(number_in, codes.states) if number is not None]
    return (
        np.where(np.isin(numbers, named), np.nan, numbers)
        if named and codes.meanings.labels.bins
        else numbers
    )


def distinct_cells(cells: Any) -> tuple[Any, Ints]:
    """A column's distinct cells, and each row's place among them.

    They are an array if the column's type is one of numbers, and otherwise a list, in which a null is None.
    """
    if made_by("pandas", cells) and hasattr(cells, "categories"):
        used, places = np.unique(cells.codes, return_inverse=True)
        categories = cells.categories.tolist()
        return [None if code < 0 else categories[code] for code in used], places
    if not _holds_numbers(cells):
        cells = as_arrow_or_list(cells)
        if not made_by("pyarrow", cells):
            return _distinct_objects(cells)
        import pyarrow as pa

        if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
            return _distinct_objects(cells.to_pylist())
        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            encoded = cells.dictionary_encode(null_encoding="encode")
            return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        cells = cells.to_numpy(zero_copy_only=False)
    return np.unique(cells, return_inverse=True)


def _distinct_objects(cells: Sequence[Any]) -> tuple[list[Any], Ints]:
    known: dict[Any, tuple[int, Any]] = {}
    # To a dict, True and 1 are one key, and no NaN is the same as another.
    keys = ((each if type(each) is str else (type(each), repr(each)), each) for each in cells)
    places = np.fromiter(
        (known.setdefault(key, (len(known), each))[0] for key, each in keys), np.intp, len(cells)
    )
    return [each for _, each in known.values()], places


def has_categories(cells: Any) -> bool:
    """Whether a column's type is one of categories, even if those are numbers."""
    if made_by("pyarrow", cells):
        return hasattr(cells.type, "index_type")
    return hasattr(cells, "categories") or type(getattr(cells, "dtype", None)).__name__ in (
        "Categorical",
        "Enum",
    )


def declared_categories(cells: Any) -> list[Any] | None:
    """Those that the type of a pandas Categorical or a polars Enum lists."""
    if made_by("pandas", cells) and hasattr(cells, "categories"):
        return cells.categories.tolist()
    if made_by("polars", cells) and type(cells.dtype).__name__ == "Enum":
        return cells.dtype.categories.to_list()
    return None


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
