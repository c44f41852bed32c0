"""The distinct cells of a column, sorted into gaps, numbers, ranges and texts, as readings would be."""

import math
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.io.readings.columns import distinct_cells
from tensorsdp.model.bins import Interval
from tensorsdp.model.cells import CellMeanings, Labels
from tensorsdp.model.gaps import USUAL_MARKS, GapCodes
from tensorsdp.model.learned import LearnedColumn
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK, plain_cell
from tensorsdp.text import quote


class DistinctCells:
    """Each array has an entry for each distinct cell, unless it says otherwise."""

    values: Any
    places: Ints
    """For each row, the place of its cell."""
    counts: Ints
    is_gap: Bools
    numbers: Floats
    """NaN for all that are no numbers, and for gap codes."""
    limits: dict[int, Interval]
    """By their places, those such as <0.5."""
    texts: dict[int, Any]
    """By their places, all the others."""
    has_percentages = False

    def __init__(self, name: str, cells: Any, missing: GapCodes, percent: float) -> None:
        """`percent` is the number that 100% stands for."""
        self.name = name
        self.values, self.places = distinct_cells(cells)
        self.counts = np.bincount(self.places, minlength=len(self.values))
        self.limits = {}
        self.texts = {}
        is_typed = isinstance(self.values, np.ndarray)
        given = self.values if is_typed else np.array(list(map(_plain_number, self.values)))
        self.numbers = given.astype(float)
        for mark in USUAL_MARKS if given.dtype == np.float32 else ():  # It has only come near -999.9.
            with np.errstate(over="ignore"):
                self.numbers[given == -mark] = -mark
                self.numbers[given == mark] = mark
        for code in missing or ():
            if isinstance(code, float):
                with np.errstate(over="ignore"):
                    self.numbers[given == code] = math.nan
        self.is_gap = np.isnan(self.numbers)
        if not is_typed:
            labels = Labels(column=LearnedColumn("measurements", percent=percent))
            meanings = CellMeanings((), labels, missing=missing)
            for at in np.flatnonzero(self.is_gap).tolist():
                self._sort(at, plain_cell(self.values[at]), meanings)

    def _sort(self, at: int, cell: Any, meanings: CellMeanings) -> None:
        if meanings.matches(cell) == [BLANK]:
            return
        self.is_gap[at] = False
        quantity = meanings.quantity(cell)
        if quantity is None or (
            isinstance(quantity, Interval) and not str(cell).lstrip().startswith(tuple("<>≤≥"))
        ):
            self.texts[at] = cell
            return
        self.has_percentages |= str(cell).rstrip().endswith("%")
        if isinstance(quantity, Interval):
            self.limits[at] = quantity
        else:
            self.numbers[at] = quantity

    def finite_numbers(self) -> tuple[Floats, Ints]:
        """The distinct ones, rising, and the rows of each."""
        is_finite = np.isfinite(self.numbers)
        numbers, places = np.unique(self.numbers[is_finite], return_inverse=True)
        return numbers, np.bincount(places, self.counts[is_finite], len(numbers)).astype(np.intp)

    def where(self, at: int) -> str:
        """The place of a cell's first row, for a message."""
        return f"row {np.argmax(self.places == at) + 1}, column {quote(self.name)}"


def _plain_number(cell: Any) -> float:
    """Most cells of a long column are such, and need no closer look."""
    number = number_in(cell) if type(cell) is str else cell if type(cell) is float else None
    return math.nan if number is None else number
