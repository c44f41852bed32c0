"""The few rows that a report keeps, out of any number."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats
from tensorsdp.io.readings import Readings
from tensorsdp.model.states import BLANK


class Row(NamedTuple):
    number: int
    """From 1."""
    ids: dict[str, str]
    action: int
    reported: float
    sdp: float
    codes: dict[str, int]
    """With their marks, and `STRANGE` where the network could not place a cell."""
    numbers: dict[str, float]
    """For the variables with bins, and the inputs of the user's own rule. NaN is none."""
    cells: dict[str, Any]
    """For the inputs of the user's own rule, as they were read."""
    doubted: str
    """In a tracked log, the least trusted sensor."""


class Lowest:
    """The rows with the lowest keys so far. Of equal keys, the earlier row is kept."""

    def __init__(self, most: int) -> None:
        self.rows: list[Row] = []
        self._most = most
        self._keys = np.zeros(0)

    def offer(self, keys: Floats, row_at: Callable[[int], Row]) -> None:
        """A key of infinity or NaN is never kept."""
        places = np.flatnonzero(keys < (self._keys[-1] if len(self.rows) == self._most else np.inf))
        held = len(self.rows)
        keys = np.append(self._keys, keys[places])
        order = np.argsort(keys, kind="stable")[: self._most]
        self.rows = [self.rows[at] if at < held else row_at(int(places[at - held])) for at in order]
        self._keys = keys[order]


class KeptReadings(Readings):
    """Some kept rows, as readings that any call takes."""

    was_inspected = True

    def __init__(self, rows: Sequence[Row]) -> None:
        self._kept = rows
        self.rows = len(rows)
        self.observed = tuple(dict.fromkeys(name for row in rows for name in row.codes))

    def codes(self, start: int, stop: int) -> Codes:
        some = self._kept[start:stop]
        cells = [[row.codes.get(name, BLANK) for row in some] for name in self.observed]
        return np.array(cells, np.int32).reshape(len(self.observed), len(some))

    def cells(self, variable: str, start: int, stop: int) -> Any:
        return [row.cells.get(variable) for row in self._kept[start:stop]]

    def numbers(self, variable: str, start: int, stop: int) -> Floats:
        return np.array([row.numbers.get(variable, np.nan) for row in self._kept[start:stop]])
