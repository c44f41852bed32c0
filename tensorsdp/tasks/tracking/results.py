"""What a tracker's `update` returns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.forking import cached_property
from tensorsdp.methods.columns import Columns
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.sensors import Sensor
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.time import unused_name
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.sensor_health import SensorHealth
from tensorsdp.tasks.tracking.episodes import Episode, Episodes, UnitRows
from tensorsdp.tasks.tracking.series import Series


class TrackedHealth(SensorHealth):
    """As from `sensor_health`, given all the rows so far. It covers unread sensors too."""

    def __init__(
        self,
        spec: QuerySpec,
        labels: list[tuple[str, ...]],
        columns: Columns,
        index: Any,
        watched: Sequence[str],
    ) -> None:
        self.sensors = tuple(each.name for each in spec.sensors)
        self._models = spec.sensors
        self._labels = labels
        self._columns = columns
        self._index = index
        self._watched = list(watched)
        self._by_name = np.array(list(map(sorted(self.sensors).index, self.sensors)), np.intp)
        """The place of each sensor in the column "silent"."""

    @cached_property
    def truthful(self) -> Floats:
        """(rows, sensors): the posterior that the sensor is truthful."""
        table = np.empty((len(self.sensors), len(self._columns["action"]))).T
        for at, name in enumerate(self.sensors):
            if name in self._watched:
                table[:, at] = self._columns["truthful"][:, self._watched.index(name)]
            else:
                table[:, at] = self._table(at)[:, 0]
        return table

    @cached_property
    def silent(self) -> Bools:
        """(rows, sensors): whether the sensor has been unread for far longer than is usual for it."""
        return (self._columns["silent"].T > 0)[self._by_name].T

    def _table(self, at: int) -> Floats:
        """`(rows, labels)` for one sensor."""
        if self.sensors[at] not in self._watched:
            return self._columns[f"health {at}"]
        return np.column_stack([self.truthful[:, at], 1 - self.truthful[:, at]])

    def _posterior(self, at: int, sensor: Sensor) -> dict[str, Floats]:
        return dict(zip(self._labels[at], self._table(at).T.copy(), strict=True))


class TrackedResult(Result):
    """A `Result` in which each row's answer takes account of its unit's earlier rows.

    As a table, it starts with the unit and the time under their columns' names, and ends with each sensor's health.
    """

    health: TrackedHealth
    posteriors: dict[str, Floats]
    """For each variable that `update` was asked about, `(rows, states)`: the belief about it after each row."""
    _states: dict[str, tuple[str, ...]]
    _series: Series

    def _has_something(self) -> Bools:
        """A row in which nothing was read is never stable."""
        return self.n_observed > 0

    def episodes(self, min_rows: int = 1) -> Episodes:
        """The stretches of a decision, of a sensor's fault, and of no readings, that have `min_rows` or more."""
        least = check_whole("min_rows", min_rows, 1)
        series = self._series
        found = []
        for unit, rows, own in rows_by_unit(self):
            stamps = series.times[rows] if series.time_column else rows
            for kind, name, firsts, lasts in own.stretches():
                starts = stamps[np.maximum(firsts, 0)]
                if (
                    series.time_column and kind == "stuck" and name in own.watched
                ):  # It may have begun earlier.
                    starts = np.where(firsts < 0, series.began[unit][own.watched.index(name)], starts)
                else:
                    firsts = np.maximum(firsts, 0)
                spans = zip(
                    starts.tolist(), stamps[lasts].tolist(), (lasts - firsts + 1).tolist(), strict=True
                )
                found += [Episode(unit, kind, name, *span) for span in spans if span[2] >= least]
        return Episodes(series, found)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return self._stamps() | super().to_dict() | self._health_columns()

    def _for_arrow(self) -> dict[str, Any]:
        return self._stamps() | super()._for_arrow() | self._health_columns()

    @property
    def _in_utc(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._stamps())[-1:] if self._series.is_zoned else ()

    def _stamps(self) -> dict[str, NDArray[Any]]:
        series = self._series
        found = {}
        if series.unit_column:
            found[series.unit_column] = series.names(series.places)
        if series.time_column:
            found[series.time_column] = series.as_given(series.times)
        taken = {*self._fields(), *self._health_columns()}
        return {f"input_{name}" if name in taken else name: column for name, column in found.items()}

    def _health_columns(self) -> dict[str, NDArray[Any]]:
        health = self.health
        tables = {"truthful": health.truthful, "silent": health.silent}
        found = {
            f"{name}_{field}": column
            for field, table in tables.items()
            for name, column in zip(health.sensors, table.T, strict=True)
        }
        for name, table in self.posteriors.items():
            for state, column in zip(self._states[name], table.T, strict=True):
                found[unused_name(f"{name}_{state}", found, self._fields())] = column
        return found


def rows_by_unit(result: TrackedResult) -> Iterator[tuple[int, Ints, UnitRows]]:
    """For each unit that moved: its place in the series, its rows, and what they came to. For the package's own use."""
    health = result.health
    columns = result._columns
    rule = result._rule
    counts = rule.outcomes(np.arange(len(rule.actions))).tolist()
    names = [name if counted else "" for name, counted in zip(rule.actions, counts, strict=True)]
    for rows in result._series.by_unit():
        found = UnitRows(
            columns["action"][rows],
            names,
            columns["n_observed"][rows] == 0,
            health.sensors,
            health.truthful[rows],
            columns["silent"][rows][:, health._by_name],
            health._watched,
            columns["frozen"][rows],
            columns["shown"][rows],
        )
        yield int(result._series.places[rows[0]]), rows, found


def series_of(result: TrackedResult) -> Series:
    """When and where the rows of a result were read, for the package's own use."""
    return result._series


def health_labels(*models: Sensor) -> tuple[str, ...]:
    """All the mechanisms of a sensor under these models, with `truthful` first."""
    labels = (
        name for each in models for reading in range(len(each.truthful)) for name in each.labels(reading)
    )
    return tuple(dict.fromkeys(("truthful", *labels)))
