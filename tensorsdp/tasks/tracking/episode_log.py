"""The episodes of a log that comes in several calls, each given once it has ended."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import check_whole
from tensorsdp.tasks.tracking.episodes import Episode, Episodes, Stretches, UnitRows
from tensorsdp.tasks.tracking.results import TrackedResult, rows_by_unit, series_of
from tensorsdp.tasks.tracking.series import Series


@dataclass
class _Unit:
    place: int
    rows: int = 0
    """How many have come so far."""
    going: dict[tuple[str, str], tuple[Episode, int]] = field(default_factory=dict)
    """By kind and name: the episodes that nothing has ended yet, each with the number of its first row."""
    began: dict[tuple[str, str], float] = field(default_factory=dict)
    """When each sensor's present run of one number began, and its present stretch of blanks."""
    unread: frozenset[str] = frozenset()


class EpisodeLog:
    """Joins the episodes of a tracker's results. Give it each result in turn.

    Episodes of fewer than `min_rows` are left out. With no time column, rows count from 0 through all the results.
    """

    def __init__(self, min_rows: int = 1) -> None:
        self._min_rows = check_whole("min_rows", min_rows, 1)
        self._units: dict[str, _Unit] = {}
        self._series: Series | None = None
        self._rows = 0

    def add(self, result: TrackedResult) -> Episodes:
        """The episodes that these rows have ended."""
        own = series_of(result)
        self._series = series = own.continuing(self._series)
        ended: list[Episode] = []
        for place, rows, found in rows_by_unit(result):
            key = own.key_of(place)
            unit = self._units.setdefault(key, _Unit(series.units[key]))
            if not unit.rows and own.time_column:  # A loaded state knows when the present runs began.
                unit.began = {
                    ("stuck", name): at for name, at in zip(found.watched, own.began[place], strict=True)
                }
            stamps = own.times[rows] if own.time_column else self._rows + rows
            ended += _advance(unit, found, stamps.astype(float))
        self._rows += len(result)
        return Episodes(series, [each for each in ended if each.rows >= self._min_rows])

    def ongoing(self) -> Episodes:
        """Those that no row has ended yet."""
        if self._series is None:
            raise QueryError("no result has been added to this log")
        found = (episode for unit in self._units.values() for episode, _ in unit.going.values())
        return Episodes(self._series, [each for each in found if each.rows >= self._min_rows])


def _advance(unit: _Unit, found: UnitRows, stamps: Floats) -> Iterator[Episode]:
    """Take a unit's next rows, and give the episodes that they end."""
    earlier = unit.going
    unit.going = {}
    for stretches in found.stretches(set(earlier)):
        if len(stretches.firsts):
            yield from _joined(unit, stretches, found.ends(stretches.kind, stretches.name), stamps, earlier)
    for key, (episode, first) in earlier.items():
        if found.ends(*key).any():
            yield episode
        else:
            unit.going[key] = episode, first
    _note_beginnings(unit, found, stamps)
    unit.rows += len(stamps)


def _joined(
    unit: _Unit,
    stretches: Stretches,
    ends: Bools,
    stamps: Floats,
    earlier: dict[tuple[str, str], tuple[Episode, int]],
) -> Iterator[Episode]:
    """The first of these may go on from an `earlier` one, which is then taken out of those."""
    kind, name = key = stretches.kind, stretches.name
    for place, last in zip(stretches.firsts.tolist(), stretches.lasts.tolist(), strict=True):
        first = unit.rows + place
        start = float(stamps[max(place, 0)])
        if place < 0:
            first, start = (first, unit.began[key]) if key in unit.began else (unit.rows, start)
        before = earlier.pop(key, None)
        if before is not None and ends[: max(place + 1, 0)].any():
            yield before[0]
        elif before is not None:
            first = before[1]
            start = before[0].start
        if kind == "stuck" and earlier.get(("doubted", name), (None, -np.inf))[1] >= first:
            del earlier["doubted", name]  # Those rows have turned out to be the start of a freeze.
        episode = Episode(unit.place, kind, name, start, float(stamps[last]), unit.rows + last - first + 1)
        if last < stretches.lasts[-1] or ends[last + 1 :].any():
            yield episode
        else:
            unit.going[key] = episode, first


def _note_beginnings(unit: _Unit, found: UnitRows, stamps: Floats) -> None:
    """A freeze or a silence is noticed only some rows after it began, and so maybe in a later call."""
    is_new = found.shown == 1
    latest = stamps[len(stamps) - 1 - is_new[::-1].argmax(axis=0)].tolist()
    for at in np.flatnonzero(is_new.any(axis=0)).tolist():
        unit.began["stuck", found.watched[at]] = latest[at]
    unread = np.flatnonzero(found.silent[-1] != 0).tolist()
    for at in unread:
        name = found.sensors[at]
        read = np.flatnonzero(found.silent[:, at] == 0)
        if len(read) or (name not in unit.unread and unit.rows):
            unit.began["silent", name] = float(stamps[read[-1] + 1 if len(read) else 0])
    unit.unread = frozenset(found.sensors[at] for at in unread)
