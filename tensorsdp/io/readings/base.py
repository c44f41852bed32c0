"""What every kind of readings offers to the rest of the library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats
from tensorsdp.io.readings.origin import Origin
from tensorsdp.io.readings.schema import Schema
from tensorsdp.io.readings.states import StateCodes

ERRORS = ("raise", "mark")


class Readings(ABC):
    """Rows of evidence that are encoded on demand. Several threads may ask for codes at once."""

    observed: tuple[str, ...]
    """The variables that are evidence."""
    rows: int
    schema: Schema
    column_names: tuple[Hashable, ...] = ()
    index: Any = None
    """A pandas index, where the readings had one."""
    offset = 0
    """The rows before these, for messages."""
    stamps: Sequence[Any] = ()
    """A column for each of the schema's stamps, which slices by position."""
    doubts: Mapping[str, tuple[Hashable, Any]] = {}
    """For each sensor with a column `<sensor>_doubt`, that column's name and its cells."""
    origin = Origin()
    decimal = "."
    """The decimal mark of any times that are written as numbers."""
    labels: tuple[Any, StateCodes] | None = None
    """The column of the decision's variable, if it has one; and the codes of its cells."""
    counts: Any = None
    """The column NumCases, by which a case file says how many cases each row stands for."""
    surprises: Any = None
    """The `Surprises` of the earlier batches of the same input, if these rows are a batch."""
    expected_rows: float | None = None
    """About how many rows that input has in all."""
    may_surprise = True
    """False if no cell's code can be `STRANGE`, or have a mark."""
    was_inspected = False
    """Whether an earlier call has held these very rows against what the network remembers."""

    @abstractmethod
    def codes(self, start: int, stop: int) -> Codes:
        """These rows' codes, as `CellMeanings.read` gives them: C-contiguous, shaped (observed, rows)."""

    def cells(self, variable: str, start: int, stop: int) -> Any:
        """What these rows have for an observed variable, as a column of any type. None if only codes are known."""
        return None

    def has(self, variable: str) -> bool:
        """Whether an observed variable has a column. A dict may lack one that `observed` lists."""
        return True

    def column(self, name: str) -> Any:
        """The column of this name or variable, be it evidence or not, as something that slices; or None."""
        return None

    def complaint(self, variable: str, row: int) -> str:
        """What is wrong with a cell, and where it is."""
        raise NotImplementedError

    def numbers(self, variable: str, start: int, stop: int) -> Floats:
        """The numbers that these rows read for an observed variable. It is NaN where a cell names a state."""
        return np.full(min(stop, self.rows) - start, np.nan)

    def part(self, start: int, stop: int) -> Readings:
        """Some of the rows of a table."""
        raise NotImplementedError
