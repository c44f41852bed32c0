"""The stretches of a tracked log in which something held: a decision, a sensor's fault, or a lack of readings."""

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.model.table import Table
from tensorsdp.tasks.tracking.series import Series

ACCUSED_BELOW = 0.5
"""A sensor is accused in a row where it is less likely than this to be truthful."""


class Episode(NamedTuple):
    unit: int
    """Its place in a `Series`."""
    kind: str
    name: str
    start: float
    end: float
    """In seconds; or with no time column, positions."""
    rows: int


class Episodes(Table):
    """A line for each episode, by unit and then by its start."""

    unit: NDArray[Any]
    kind: NDArray[np.str_]
    """ "decision", "stuck", "doubted", "silent" or "blind"."""
    name: NDArray[np.str_]
    """The action, or the sensor. It is empty for "blind"."""
    start: NDArray[Any]
    end: NDArray[Any]
    """The times of its first and last row. With no time column, they are positions in the result, from 0."""
    rows: Ints
    """The unit's rows from the one to the other."""

    def __init__(self, series: Series, found: Sequence[Episode]) -> None:
        found = sorted(found, key=lambda each: (each.unit, each.start))
        types = np.intp, str, str, float, float, np.int64
        unit, self.kind, self.name, start, end, self.rows = (
            np.array([each[at] for each in found], kind) for at, kind in enumerate(types)
        )
        self.unit = series.names(unit)
        self.start, self.end = (
            series.as_given(each) if series.time_column else each.astype(np.int64) for each in (start, end)
        )
        self._in_utc = ("start", "end") if series.is_zoned else ()

    def __len__(self) -> int:
        return len(self.rows)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in ("unit", "kind", "name", "start", "end", "rows")}


class Stretches(NamedTuple):
    """One unit's episodes of one kind and name, within one call."""

    kind: str
    name: str
    firsts: Ints
    lasts: Ints
    """Places among the unit's rows. A first one is negative if it came in an earlier call."""


class UnitRows(NamedTuple):
    """What one unit's rows of one call came to. Each array has an entry for each of them, or a line of sensors."""

    actions: Ints
    action_names: Sequence[str]
    """Empty for an action that makes no episode, as "no" does not."""
    is_blind: Bools
    sensors: Sequence[str]
    truthful: Floats
    silent: Ints
    """As `follow_silences` gives it."""
    watched: Sequence[str]
    frozen: Bools
    shown: Ints
    """These two are as `follow_runs` gives them."""

    def stretches(self, going: Container[tuple[str, str]] = ()) -> Iterator[Stretches]:
        """`going` has the kind and the name of each episode that an earlier call left open."""
        for action in np.unique(self.actions[self.actions >= 0]).tolist():
            if name := self.action_names[action]:
                yield Stretches(
                    "decision", name, *_stretches(self.actions == action, self.ends("decision", name))
                )
        if self.is_blind.any():
            yield Stretches("blind", "", *_stretches(self.is_blind, self.ends("blind", "")))
        is_accused = self.truthful < ACCUSED_BELOW
        is_suspect = np.asarray((is_accused | (self.silent > 0)).any(axis=0))
        for at, name in enumerate(self.sensors):
            if not is_suspect[at] and ("stuck", name) not in going:
                continue
            yield from self._faults(name, is_accused[:, at], ("stuck", name) in going)
            # Where nothing at all was read, the one blind episode says it all.
            unread = np.maximum(self.silent[:, at], 0)
            yield Stretches("silent", name, *_counted_back(unread, ~self.is_blind, ("silent", name) in going))

    def ends(self, kind: str, name: str) -> Bools:
        """The rows that would end such an episode. A row that is not ok ends no decision, and a blank no fault."""
        if kind == "decision":
            return (self.actions >= 0) & (self.actions != self.action_names.index(name))
        if kind == "blind":
            return ~self.is_blind
        at = self.sensors.index(name)
        if kind == "silent":
            return self.silent[:, at] == 0
        is_trusted = self.truthful[:, at] >= ACCUSED_BELOW
        if name not in self.watched:
            return is_trusted
        own = self.watched.index(name)
        if kind == "stuck":  # By a new number, unless the sensor is known to be stuck all the same.
            return (self.shown[:, own] == 1) & ~self.frozen[:, own]
        return (is_trusted & (self.silent[:, at] == 0)) | (self.frozen[:, own] & ~is_trusted)

    def _faults(self, name: str, is_accused: Bools, goes_on: bool) -> Iterator[Stretches]:
        """A watched sensor is stuck for the whole of a run in which it is accused of being frozen."""
        if name not in self.watched:
            yield Stretches("stuck", name, *_stretches(is_accused, self.ends("stuck", name)))
            return
        own = self.watched.index(name)
        is_frozen = is_accused & self.frozen[:, own]
        is_doubted = is_accused & ~self.frozen[:, own]
        firsts, lasts = _counted_back(self.shown[:, own], is_frozen, goes_on)
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            is_doubted[max(first, 0) : last + 1] = False
        # Where an inspection says so, it is stuck although each number is a run of its own.
        ends_so_far = np.cumsum(self.ends("stuck", name))
        is_joined = ends_so_far[firsts[1:]] == ends_so_far[lasts[:-1]]
        yield Stretches(
            "stuck",
            name,
            np.append(firsts[:1], firsts[1:][~is_joined]),
            np.append(lasts[:-1][~is_joined], lasts[-1:]),
        )
        yield Stretches("doubted", name, *_stretches(is_doubted, self.ends("doubted", name)))


def _stretches(holds: Bools, ends: Bools) -> tuple[Ints, Ints]:
    """The first and the last places of the stretches in which something holds, and that no end divides."""
    places = np.flatnonzero(holds)
    is_first = np.diff(np.cumsum(ends)[places], prepend=-1) > 0
    return places[is_first], places[np.roll(is_first, -1)]


def _counted_back(counts: Ints, wanted: Bools, goes_on: bool) -> tuple[Ints, Ints]:
    """The first and the last places of the stretches that have a wanted place.

    `counts` has for each place the places since its stretch began, or 0 if it is in none. `goes_on` says that the
    stretch which began before these places has had a wanted one.
    """
    places = np.flatnonzero(counts)
    starts = places - counts[places] + 1
    firsts = np.unique(starts[wanted[places] | (goes_on & (starts < 0))])
    return firsts, places[np.searchsorted(starts, firsts, side="right") - 1]
