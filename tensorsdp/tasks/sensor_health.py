"""`sensor_health`: which sensor to distrust.

Given its parents and its reading, a sensor's health is independent of everything else. So

    Pr(mechanism | s) = Σ Pr(parents | s) · Pr(mechanism | parents, reading)

and only the first term has to be computed for each row. One backward pass gives it for all sensors.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Progress
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, Remedy, TensorSDPWarning, warn
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.marginals import MarginalTask
from tensorsdp.methods.protocols import Request
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.sensors import Sensor
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK
from tensorsdp.model.table import Table
from tensorsdp.text import quote, unknown


class SensorHealth(Table):
    """The posterior of each sensor's mechanisms. As a table, it has each sensor's column of `truthful`."""

    sensors: tuple[str, ...]
    truthful: Floats
    """(rows, sensors): the posterior that the sensor is truthful; NaN if it is unread."""

    def __init__(self, spec: QuerySpec, columns: Columns, index: Any) -> None:
        self.sensors = tuple(sensor.name for sensor in spec.sensors)
        self._index = index
        self._models = spec.sensors
        self._options = spec.options
        self._parents = columns["parents"]
        self._readings = columns["readings"]
        self._spans = _spans(spec)
        self._readings[np.isnan(columns["log_evidence"])] = BLANK
        self.truthful = np.empty(self._readings.shape)
        for at, sensor in enumerate(spec.sensors):
            readings = self._readings[:, at]
            shares = (sensor.truthful_masses() / np.where(sensor.likelihoods == 0, 1, sensor.likelihoods))[
                readings
            ]
            truthful = np.einsum("rc,rc->r", self._parents[:, self._spans[at]], shares)
            self.truthful[:, at] = np.where(readings >= 0, truthful, np.nan)

    def posterior(self, name: str) -> dict[str, Floats]:
        """`{mechanism: its posterior in each row}` of a sensor: 0 if the reading rules it out, NaN if unread."""
        for at, sensor in enumerate(self._models):
            if name in (sensor.name, sensor.health):
                return self._posterior(at, sensor)
        raise QueryError(unknown(name, "a sensor of the query", self.sensors))

    def _posterior(self, at: int, sensor: Sensor) -> dict[str, Floats]:
        self._options.check_limits(
            f"the posterior of the {sensor.mechanisms:,} mechanisms of {quote(sensor.name)} in {len(self):,} rows",
            Remedy("ask about fewer rows"),
            Remedy("use `truthful`"),
            memory=16 * sensor.mechanisms * len(self),
        )
        readings = self._readings[:, at]
        parents = self._parents[:, self._spans[at]]
        # The labels depend on a reading only through the configurations under which it is the truthful one.
        kinds = [members.tobytes() for members in sensor.truthful]
        labels = {kind: sensor.labels(kinds.index(kind)) for kind in dict.fromkeys(kinds)}
        line = {label: n for n, label in enumerate(dict.fromkeys(itertools.chain(*labels.values())))}
        table = np.tile(np.where(readings >= 0, 0.0, np.nan), (len(line), 1))
        for reading in np.unique(readings[readings >= 0]):
            rows = np.flatnonzero(readings == reading)
            lines = [line[label] for label in labels[kinds[reading]]]
            table[np.array(lines)[:, None], rows] = sensor.given_parents(reading) @ parents[rows].T
        if "truthful" in line:
            table[line["truthful"]] = self.truthful[:, at]  # To the last digit.
        return dict(zip(line, table, strict=True))

    def to_dict(self) -> dict[str, NDArray[Any]]:
        return dict(zip(self.sensors, self.truthful.T, strict=True))

    def __len__(self) -> int:
        return len(self.truthful)


def sensor_health(engine: Engine, reader: EvidenceReader, progress: Progress = False) -> SensorHealth:
    spec = engine.spec
    if not spec.sensors:
        warn(
            TensorSDPWarning,
            "the query has no sensors, so sensor_health is empty; compile it with sensors=[...]",
        )

    def readings(evidence: Evidence) -> Columns:
        return {"readings": evidence.read_all([sensor.name for sensor in spec.sensors]).T}

    columns = answer(engine, _SensorParents(), reader, progress, readings)
    return SensorHealth(spec, columns, reader.readings.index)


@dataclass(frozen=True)
class _SensorParents(MarginalTask):
    """Its column "parents" holds Pr(parents | s) of each sensor in turn, or zeros for one that no row reads."""

    name = "sensor_health"
    decides = False

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"parents": np.zeros((rows, sum(sensor.truthful.shape[1] for sensor in spec.sensors)))}

    def smallest(self, columns: Columns) -> Floats:
        return columns["parents"].min(axis=1, initial=1)

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return [spec.network.parents(spec.sensors[at].name) for at in _read(spec, pattern)]

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        columns = self.zeros(request.spec, evidence.rows)
        spans = _spans(request.spec)
        for at, marginal in zip(_read(request.spec, request.pattern), marginals, strict=True):
            columns["parents"][:, spans[at]] = marginal.reshape(evidence.rows, -1)
        return columns


def _read(spec: QuerySpec, pattern: EvidencePattern) -> list[int]:
    """The positions of the sensors that rows of this pattern may read."""
    read = pattern.may_read()
    return [at for at, sensor in enumerate(spec.sensors) if sensor.name in read]


def _spans(spec: QuerySpec) -> list[slice]:
    """Where each sensor's configurations stand in the column "parents"."""
    ends = itertools.accumulate((sensor.truthful.shape[1] for sensor in spec.sensors), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))
