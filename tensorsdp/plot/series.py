"""The picture of one unit over time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError
from tensorsdp.io.readings.units import as_unit
from tensorsdp.plot.canvas import (
    FRAGILE,
    INK,
    STABLE,
    axes_or_new,
    check_axes,
    frame,
    label,
    matplotlib,
    results_in,
)
from tensorsdp.tasks.result import Result, rule_of
from tensorsdp.text import unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 1000  # About a pixel each.
_MOST_SENSORS = 16


def timeline(result: Result | Iterable[Result], unit: Any = None, *, ax: Axes | None = None) -> Axes:
    """A unit's probability and SDP against time, over a strip for each sensor that darkens as it is doubted.

    `result` comes from `Tracker.update`, and may be several of them in order. By default the unit is the first.
    """
    check_axes(ax)
    history = History(unit)
    for each in results_in("timeline", result, "TrackedResult"):
        history.add(each)
    return history.draw(axes_or_new(ax))


class History:
    """The rows of one unit, from any number of results."""

    def __init__(self, unit: Any) -> None:
        self.unit = None if unit is None else str(as_unit(unit))
        self.units: dict[str, None] = {}
        self._parts: list[Floats] = []

    def add(self, result: Any) -> None:
        from tensorsdp.tasks.tracking.results import series_of

        series = series_of(result)
        units = series.units
        times = series.times
        self._clock = series.clock
        self._rule = rule_of(result)
        self._sensors = result.health.sensors
        self.units |= dict.fromkeys(units)
        self.unit = next(iter(self.units), None) if self.unit is None else self.unit
        if self.unit in units:
            values = getattr(result, self._rule.quantity)
            lines = np.vstack([times, values, result.sdp, 1 - result.health.truthful.T])
            self._parts.append(lines[:, (series.places == units[self.unit]) & series.placed])

    @property
    def has_rows(self) -> bool:
        return any(part.size for part in self._parts)

    def draw(self, ax: Axes) -> Axes:
        if not self.has_rows:
            raise QueryError(
                unknown(self.unit, "a unit that has rows", self.units)
                if self.units
                else "there are no rows to plot"
            )
        times, values, sdp, *doubts = np.hstack(self._parts)
        rule = self._rule
        times = np.arange(1.0, len(times) + 1) if self._clock is None else times
        if self._clock:
            dates = matplotlib("dates")
            times = dates.date2num((times * 1e6).astype("datetime64[us]"))
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        name = f"Pr({label(rule.event)} | rows so far)"
        if rule.quantity != "probability":
            least, most = rule.scale
            values = (values - least) / (most - least)
            name = f"{rule.label}, from {least:.4g} to {most:.4g}"
        style: dict[str, Any] = {"linewidth": 1, "marker": "." if len(times) <= 100 else None}
        ax.plot(times, sdp, color=STABLE, label="SDP", **style)
        ax.plot(times, values, color=INK, label=name, **style)
        for threshold in rule.thresholds:
            ax.axhline(threshold, color=INK, linestyle="--", linewidth=1, label=f"T = {threshold:.6g}")
        self._draw_doubts(ax, times, np.array(doubts).reshape(-1, len(times)))
        frame(ax, ("row", "seconds", "time", "time (UTC)")[0 if self._clock is None else 1 + self._clock], "")
        return ax

    def _draw_doubts(self, ax: Axes, times: Floats, doubts: Floats) -> None:
        """A column of a strip shows the most doubt among its rows. Of many sensors, the most doubted are shown."""
        shown = np.sort(np.argsort(-np.nansum(doubts, axis=1), kind="stable")[:_MOST_SENSORS])
        firsts = np.arange(0, len(times), -(-len(times) // _COLUMNS))
        height = min(0.12, 1 / max(1, len(shown)))
        edges = -0.06 - height * np.arange(len(shown) + 1)
        if len(shown):
            end = times[-1] + (np.ptp(times) / len(times) or 1e-3)
            colours = matplotlib("colors").LinearSegmentedColormap.from_list("doubt", ["#f3f3f3", FRAGILE])
            cells = np.fmax.reduceat(doubts[shown], firsts, axis=1)
            ax.pcolormesh([*times[firsts], end], edges, cells, cmap=colours, vmin=0, vmax=1, rasterized=True)
            ax.plot([], [], "s", color=FRAGILE, label="Pr(the sensor is not truthful)")
        names = [label(self._sensors[at], 24) for at in shown]
        ax.set_yticks(
            [0, 0.5, 1, *(edges[1:] + height / 2)], ["0", "0.5", "1", *names], parse_math=False, usetex=False
        )
        ax.set_ylim(edges[-1], 1.04)
