"""What a tracker's `update` returns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.methods.columns import Columns
from tensorsdp.model.sensors import Sensor
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.sensor_health import SensorHealth
from tensorsdp.tasks.tracking.episodes import Episodes, Found, counted_back, stretches, stuck_in
from tensorsdp.tasks.tracking.series import Series


class TrackedHealth(SensorHealth):
    """As from `sensor_health`, given all the rows so far. It covers unread sensors too."""

    silent: Bools
    """(rows, sensors): whether the sensor has been unread for far longer than is usual for it."""

    def __init__(
        self,
        spec: QuerySpec,
        labels: list[tuple[str, ...]],
        columns: Columns,
        index: Any,
        watched: Sequence[str],
    ) -> None:
        self.sensors, self._index, self._models = (
            tuple(each.name for each in spec.sensors),
            index,
            spec.sensors,
        )
        self._labels, self._tables = labels, [columns[f"health {at}"] for at in range(len(labels))]
        self.truthful = (
            np.array([table[:, 0] for table in self._tables]).reshape(len(labels), len(columns["action"])).T
        )
        self._unread = dict(zip(sorted(self.sensors), columns["silent"].T, strict=True))
        self._shown = dict(zip(watched, columns["shown"].T, strict=True))
        self.silent = (
            np.array([self._unread[name] > 0 for name in self.sensors], bool).reshape(self.truthful.T.shape).T
        )

    def _posterior(self, at: int, sensor: Sensor) -> dict[str, Floats]:
        return dict(zip(self._labels[at], self._tables[at].T.copy(), strict=True))


class TrackedResult(Result):
    """A `Result` in which each row's answer takes account of its unit's earlier rows.

    As a table, it starts with the unit and the time under their columns' names, and ends with each sensor's health.
    """

    health: TrackedHealth
    _series: Series

    def episodes(self) -> Episodes:
        """The stretches of "yes" or of one action, of a stuck sensor, and of a silent one."""
        return Episodes(
            self._series, [each for rows in self._series.by_unit() for each in self._found_in(rows)]
        )

    def _found_in(self, rows: Ints) -> Iterator[Found]:
        health, unit, actions = self.health, int(self._series.places[rows[0]]), self._columns["action"][rows]
        for action, firsts, lasts in stretches(actions, actions >= 0):
            if self._rule.outcomes(np.array(action)).item():  # A "no" is no episode.
                yield Found(unit, "decision", self._rule.actions[action], firsts, lasts, rows)
        began = dict(zip(health._shown, self._series.began[unit].tolist(), strict=True))
        for name, truthful in zip(health.sensors, health.truthful.T, strict=True):
            shown = health._shown[name][rows] if name in began else None
            yield Found(unit, "stuck", name, *stuck_in(truthful[rows], shown), rows, began.get(name, np.nan))
            unread = health._unread[name][rows]
            yield Found(unit, "silent", name, *counted_back(unread, unread > 0), rows)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return self._stamps() | super().to_dict() | self._health_columns()

    def _for_arrow(self) -> dict[str, Any]:
        return self._stamps() | super()._for_arrow() | self._health_columns()

    @property
    def _in_utc(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._stamps())[-1:] if self._series.is_zoned else ()

    def _stamps(self) -> dict[str, NDArray[Any]]:
        series, found = self._series, {}
        if series.unit_column:
            found[series.unit_column] = series.names(series.places)
        if series.time_column:
            found[series.time_column] = series.as_given(series.times)
        taken = {*self._fields(), *self._health_columns()}
        return {f"input_{name}" if name in taken else name: column for name, column in found.items()}

    def _health_columns(self) -> dict[str, NDArray[Any]]:
        health = self.health
        return {
            f"{name}_{field}": column
            for field, table in (("truthful", health.truthful), ("silent", health.silent))
            for name, column in zip(health.sensors, table.T, strict=True)
        }


def series_of(result: TrackedResult) -> Series:
    """When and where the rows of a result were read, for the package's own use."""
    return result._series


def health_labels(*models: Sensor) -> tuple[str, ...]:
    """All the mechanisms of a sensor under these models, with `truthful` first."""
    labels = (
        name for each in models for reading in range(len(each.truthful)) for name in each.labels(reading)
    )
    return tuple(dict.fromkeys(("truthful", *labels)))
