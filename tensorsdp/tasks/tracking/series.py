"""When and where the rows of a tracked result were read."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import grouped
from tensorsdp.io.readings.times import SECONDS, ZONED
from tensorsdp.io.readings.units import Name
from tensorsdp.methods.columns import Columns
from tensorsdp.model.time import TIME_UNITS, Timing


class Series:
    clock: int | None = None
    """The kind of the times; None if there are none."""
    time_format: str | None = None

    def __init__(self, timing: Timing, columns: Columns) -> None:
        self.time_column = timing.time
        self.unit_column = timing.unit
        self.places = columns["unit"]
        self.times = columns["time"]
        self.placed = columns["placed"]
        """For each row: its unit's number, or -1; its time in seconds; and whether it moved its unit."""
        self.units: dict[str, int] = {}
        self.began: list[Floats] = []
        """For each unit, when the run began that each watched sensor was in before these rows."""
        self._names: list[Name] = []

    def add_unit(self, name: Name, began: Floats) -> None:
        if self.units.setdefault(str(name), len(self.units)) == len(self._names):
            self._names.append(name)
            self.began.append(began)

    def key_of(self, place: int) -> str:
        return str(self._names[place])

    def continuing(self, earlier: "Series | None") -> "Series":
        """One with no rows, which names the units of an earlier series by their old places, and then these."""
        joined = copy.copy(self)
        joined.places = self.places[:0]
        joined.times = self.times[:0]
        joined.placed = self.placed[:0]
        joined.units, joined.began, joined._names = (
            ({}, [], []) if earlier is None else (earlier.units, earlier.began, earlier._names)
        )
        for name, began in zip(self._names, self.began, strict=True):
            joined.add_unit(name, began)
        return joined

    @property
    def is_zoned(self) -> bool:
        return self.clock == ZONED

    def by_unit(self) -> list[Ints]:
        """The rows that moved each unit."""
        return grouped(np.flatnonzero(self.placed), self.places[self.placed])

    def names(self, places: Ints) -> NDArray[Any]:
        """Of some units. They are whole numbers if all were given so, and otherwise texts."""
        if all(isinstance(name, int) and abs(name) < 2**63 for name in self._names):
            return (
                np.array(self._names, np.int64)[places]
                if (places >= 0).all()
                else np.array([*self._names, None])[places]
            )
        return np.array([*(None if name is None else str(name) for name in self._names), None], object)[
            places
        ]

    def as_given(self, seconds: Floats) -> NDArray[Any]:
        """Times as dates, or as numbers in the unit of the readings."""
        if self.clock in (None, SECONDS):
            return seconds / TIME_UNITS.get(self.time_format or "", 1)
        return np.round(seconds * 1e6).astype("datetime64[us]")
