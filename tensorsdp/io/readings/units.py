"""The column that says which bed or machine a row is from."""

import re
from numbers import Integral, Real
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Ints
from tensorsdp.io.readings.columns import as_arrow_or_list, made_by

Name = str | int | None

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0")


def read_units(cells: Any) -> tuple[list[Any], Ints]:
    """The distinct cells in the order in which they appear, and each cell's position among them."""
    if made_by("pyarrow", cells := as_arrow_or_list(cells)):
        cells = cells.to_pylist()
    if not set(map(type, cells)) <= {str, int, type(None)}:
        cells = [cell if isinstance(cell, str) else as_unit(cell) for cell in cells]
    places = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def as_unit(cell: object) -> Name:
    """A unit is a whole number or a text, or None for a blank. Units are the same if their `str` is.

    >>> [str(as_unit(cell)) for cell in (7, 7.0, "7", "7.0", "007")]
    ['7', '7', '7', '7', '007']
    """
    if is_blank(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    if isinstance(cell, Integral) or (isinstance(cell, Real) and float(cell).is_integer()):
        return int(cell)  # type: ignore[call-overload]
    text = str(cell).strip()
    return found[1] if (found := _WHOLE_NUMBER.fullmatch(text)) else text


def spelling_of(cell: object) -> str:
    """A unit with the blanks that its cell has around it."""
    text = str(cell)
    name = str(as_unit(cell))
    return text.replace(text.strip(), name, 1) if isinstance(cell, str) else name


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return (
        cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType" or bool(np.any(cell != cell))
    )
