"""The stretches of a tracked log in which something held: a decision, a stuck sensor, or a silent one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.model.table import Table
from tensorsdp.tasks.tracking.series import Series

ACCUSED_BELOW = 0.5
"""A sensor is accused in a row where it is less likely than this to be truthful."""


class Episodes(Table):
    """A line for each episode, by unit and then by its start."""

    unit: NDArray[Any]
    kind: NDArray[np.str_]
    """ "decision", "stuck" or "silent"."""
    name: NDArray[np.str_]
    """The action, or the sensor."""
    start: NDArray[Any]
    end: NDArray[Any]
    """The times of its first and last row. With no time column, they are positions in the result, from 0."""
    rows: Ints
    """The unit's rows from the one to the other."""

    def __init__(self, series: Series, found: "list[Found]") -> None:
        found = [Found(0, "", "", np.zeros(0, np.int64), np.zeros(0, np.int64)), *found]
        counts, spans = [len(each.firsts) for each in found], [each.span(series) for each in found]
        unit, kind, name = (np.repeat([each[at] for each in found], counts) for at in range(3))
        start, end, rows = (np.concatenate(each) for each in zip(*spans, strict=True))
        order = np.lexsort((start, unit))
        self.unit, self.kind, self.name, self.rows = (
            series.names(unit[order]),
            kind[order],
            name[order],
            rows[order],
        )
        self.start, self.end = (
            series.as_given(each[order]) if series.time_column else each[order] for each in (start, end)
        )
        self._in_utc = ("start", "end") if series.is_zoned else ()

    def __len__(self) -> int:
        return len(self.rows)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in ("unit", "kind", "name", "start", "end", "rows")}


class Found(NamedTuple):
    """One unit's episodes of one kind and name."""

    unit: int
    kind: str
    name: str
    firsts: Ints
    lasts: Ints
    """Places among the unit's rows. A first one is negative if it came in an earlier call."""
    rows: Ints = np.zeros(0, np.int64)
    """The unit's rows."""
    began: float = np.nan
    """The time of such an earlier first row."""

    def span(self, series: Series) -> tuple[NDArray[Any], NDArray[Any], Ints]:
        firsts, lasts = self.rows[np.maximum(self.firsts, 0)], self.rows[self.lasts]
        if series.time_column is None or np.isnan(self.began):
            counts = self.lasts - np.maximum(self.firsts, 0) + 1
            return (
                (series.times[firsts], series.times[lasts], counts)
                if series.time_column
                else (firsts, lasts, counts)
            )
        return (
            np.where(self.firsts < 0, self.began, series.times[firsts]),
            series.times[lasts],
            self.lasts - self.firsts + 1,
        )


def stretches(values: NDArray[Any], counts: Bools) -> Iterator[tuple[Any, Ints, Ints]]:
    """Each value, with the first and last places of its stretches. A place that does not count ends none."""
    (places,), values = np.nonzero(counts), values[counts]
    changes = np.flatnonzero(values[1:] != values[:-1])
    firsts, lasts = np.append(0, changes + 1), np.append(changes, len(values) - 1)
    for value in np.unique(values).tolist():
        own = values[firsts] == value
        yield value, places[firsts[own]], places[lasts[own]]


def counted_back(counts: Ints, wanted: Bools) -> tuple[Ints, Ints]:
    """From each place's count of the places since its stretch began, or 0: the stretches that have a wanted place."""
    (places,) = np.nonzero(counts)
    starts = places - counts[places] + 1
    firsts = np.unique(starts[wanted[places]])
    return firsts, places[np.searchsorted(starts, firsts, side="right") - 1]


def stuck_in(truthful: Floats, shown: Ints | None) -> tuple[Ints, Ints]:
    """A watched sensor is stuck for the whole of each run in which it is accused."""
    accused = truthful < ACCUSED_BELOW
    if shown is not None:
        return counted_back(shown, accused)
    found = {value: ends for value, *ends in stretches(accused, ~np.isnan(truthful))}
    firsts, lasts = found.get(True, np.zeros((2, 0), np.int64))
    return firsts, lasts
