"""The part of a report that is about a tracked log: its timelines, and its episodes across all batches."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.pages import Grid, Part
from tensorsdp.plot.series import History
from tensorsdp.tasks.tracking.episode_log import EpisodeLog
from tensorsdp.tasks.tracking.episodes import Episodes
from tensorsdp.tasks.tracking.results import TrackedResult, series_of
from tensorsdp.tasks.tracking.tracker import Tracker, timing_of
from tensorsdp.text import counted

MOST_UNITS, _MOST_EPISODES = 3, 10


class _Episode(NamedTuple):
    unit: Any
    kind: str
    name: str
    start: Any
    end: Any
    rows: int


class Log:
    def __init__(self) -> None:
        self.histories: dict[str, History] = {}
        """Of the first few units."""
        self.units: set[str] = set()
        self._episodes = EpisodeLog()
        self._longest: dict[bool, list[_Episode]] = {True: [], False: []}
        """By whether they are of a decision, so that those do not crowd out the sensors'."""
        self._counts = Counter[tuple[str, str]]()
        self._lengths = Counter[tuple[str, str]]()
        self._zone = ""

    def add(self, result: TrackedResult) -> None:
        series = series_of(result)
        self._zone = " (UTC)" if series_of(result).is_zoned else ""
        self.units.update(series.units)
        for unit in series.units:
            if unit not in self.histories and len(self.histories) < MOST_UNITS:
                self.histories[unit] = History(unit if series.unit_column else None)
        for history in self.histories.values():
            history.add(result)
        self._has_times = series.time_column is not None
        self._count(self._episodes.add(result))

    def parts(self) -> Iterator[Part]:
        """This ends the log."""
        self._count(self._episodes.ongoing())
        if not self._counts:
            yield "There was none: the decision was never “yes”, and no sensor was stuck, doubted or silent."
            return
        totals = [
            (_what(*key), f"{count:,}", f"{self._lengths[key]:,}")
            for key, count in sorted(self._counts.items())
        ]
        yield Grid(["Episode", "Times", "Rows in all"], totals[: 5 * _MOST_EPISODES], (1, 2))
        has_units = len(self.units) > 1
        for is_decision, subject in ((False, "a sensor"), (True, "a decision")):
            total = sum(
                count for (kind, _), count in self._counts.items() if (kind == "decision") == is_decision
            )
            shown = sorted(self._longest[is_decision], key=lambda each: (str(each.unit), each.start))
            rows = [
                (
                    *[each.unit] * has_units,
                    _what(each.kind, each.name),
                    _when(each.start),
                    _when(each.end),
                    f"{each.rows:,}",
                )
                for each in shown
            ]
            names = [*["Unit"] * has_units, "Episode", f"From{self._zone}", "To", "Rows"]
            title = f"{counted(total, 'episode')} of {subject}"
            if rows:
                yield Grid(
                    names, rows, [len(names) - 1], title if total == len(rows) else f"The longest of {title}"
                )

    def _count(self, episodes: Episodes) -> None:
        ended = list(map(_Episode, *(column.tolist() for column in episodes.to_dict().values())))
        if not self._has_times:  # A page counts rows from 1.
            ended = [each._replace(start=each.start + 1, end=each.end + 1) for each in ended]
        for each in ended:
            self._counts[each.kind, each.name] += 1
            self._lengths[each.kind, each.name] += each.rows
        for is_decision, kept in self._longest.items():
            alike = (each for each in ended if (each.kind == "decision") == is_decision)
            kept[:] = heapq.nlargest(_MOST_EPISODES, [*kept, *alike], key=lambda each: each.rows)


def options_of_tracker(tracker: Tracker) -> dict[str, str]:
    timing = timing_of(tracker)
    unit = " s" if timing.time else " rows"
    given = {name: getattr(timing, name) for name in ("time", "unit", "step", "time_format", "time_zone")}
    lasts = ", ".join(f"{name}={duration:g}{unit}" for name, duration in timing.lasts.items())
    return {name: str(value) for name, value in ({"lasts": lasts} | given).items() if value}


def _what(kind: str, name: str) -> str:
    if kind == "blind":
        return "Nothing was read"
    return f"The decision is “{name}”" if kind == "decision" else f"{name} is {kind}"


def _when(time: Any) -> str:
    return f"{time:.15g}" if isinstance(time, float | np.floating) else str(time)
