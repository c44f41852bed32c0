"""The code of each spelling of a variable's states, worked out once and then remembered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK, INVALID

# A column of ids taken for evidence must not fill the memory with its spellings.
_REMEMBERED = 256
_REMEMBERED_LENGTH = 128

# The texts that `pandas.read_csv` turns into NaN unless told otherwise.
_LOST_BY_PANDAS = {
    "None",
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "#NA",
    "#N/A",
    "NULL",
    "null",
    "NaN",
    "nan",
    "-NaN",
    "-nan",
}


class StateCodes(dict[Any, int]):
    """Maps any hashable cell to its code, as `CellMeanings.read` gives it.

    Only strings and None are stored as keys, because `True`, `1` and `1.0` are one key to a dict.

    >>> codes = StateCodes(CellMeanings(("1", "TRUE")))
    >>> codes[1], codes[True], codes[" true"], codes[None], codes["2"]
    (0, 1, 1, -1, -2)
    """

    def __init__(self, meanings: CellMeanings) -> None:
        states = meanings.states
        super().__init__({None: BLANK, "": BLANK} | {state: at for at, state in enumerate(states)})
        self.states = states
        self.meanings = meanings
        self.binned = meanings.numbers_go_by_bins
        """For the fast paths. What these find in no bin must still be looked up here."""
        self.lost_by_pandas = [state for state in states if state in _LOST_BY_PANDAS]
        self._typed: dict[tuple[type, Any], int] = {}

    def __missing__(self, cell: Any) -> int:
        if isinstance(cell, float) and cell != cell:
            return BLANK
        if self.binned and type(cell) in (float, int) and (binned := self.meanings.code(cell)) != INVALID:
            return binned
        code = self._typed.get((type(cell), cell))
        if code is None:
            code = self.meanings.read(cell)
            if len(self) + len(self._typed) < len(self.states) + _REMEMBERED:
                if type(cell) is str and len(cell) <= _REMEMBERED_LENGTH:
                    self[cell] = code
                elif isinstance(cell, int | float | np.generic):
                    self._typed[type(cell), cell] = code
        return code

    def of(self, cell: Any) -> int:
        """The code of a cell that may not be hashable."""
        try:
            return self[cell]
        except TypeError:
            return self.meanings.read(cell)


def encode_numbers(numbers: NDArray[Any], codes: StateCodes, out: Codes) -> None:
    """For a variable with bins. A number that is in none may yet be the name of a state."""
    out[:] = codes.meanings.codes(numbers if numbers.dtype.kind == "f" else numbers.astype(float))
    if out.min(initial=0) <= INVALID and any(number_in(state) is not None for state in codes.states):
        outside = out == INVALID
        out[outside] = encode_objects(list(numbers[outside]), codes)


def encode_objects(cells: Sequence[Any], codes: StateCodes) -> Codes:
    try:
        table: dict[Any, int] = codes
        # Each distinct cell is matched once, unless types are mixed: to a dict, True and 1 are one key.
        if (
            not codes.binned
            and str not in map(type, cells[:16])
            and len(set(map(type, cells)) - {str, type(None)}) == 1
        ):
            table = {cell: codes[cell] for cell in set(cells)}
        return np.fromiter(map(table.__getitem__, cells), np.int32, len(cells))
    except TypeError:  # Some cell is not hashable.
        return np.fromiter(map(codes.of, cells), np.int32, len(cells))
