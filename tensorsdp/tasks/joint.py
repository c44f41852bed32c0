"""`joint`: the two tables that the SDP is defined by."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import HIDE_FEWER, ReadingError, TooLargeError
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.protocols import Request, Task
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import show_count

_LARGEST_LOG = 709
_MOST_AXES = 64  # NumPy's limit.


@dataclass(frozen=True, eq=False)
class Joint:
    """Two tables with an axis for each variable of H that the reading left open."""

    variables: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    """For each axis. A health variable's states are its mechanisms under this reading."""
    with_decision: Floats
    """Pr(H, d, s); NaN with utilities."""
    total: Floats
    """Pr(H, s)."""


class Axes(NamedTuple):
    variables: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]


def open_axes(spec: QuerySpec, row: Evidence) -> Axes:
    """The variables of H that a row leaves open: its sensors' health, then the hidden ones that it did not read."""
    read = {
        name: code for name, code in zip(row.observed, row.codes[:, 0].tolist(), strict=False) if code >= 0
    }
    doubted = [sensor for sensor in spec.sensors if sensor.name in read and sensor.inspection not in read]
    axes = {sensor.health: sensor.labels(read[sensor.name]) for sensor in doubted}
    axes |= {name: spec.network.states(name) for name in spec.hidden if name not in read}
    return Axes(tuple(axes), tuple(axes.values()))


def joint(engine: Engine, reader: EvidenceReader) -> Joint:
    spec = engine.spec
    variables, states = open_axes(spec, reader.one_row("joint"))
    if len(variables) > _MOST_AXES:
        raise TooLargeError(
            f"the joint table has {len(variables)} axes, past NumPy's {_MOST_AXES}; hide fewer"
        )
    task = _WholeTable(variables, tuple(map(len, states)))
    cells = math.prod(task.shape)
    what = f"the dense table of {show_count(cells)} cells"
    spec.options.check_limits(what, HIDE_FEWER, memory=16 * cells)
    columns = answer(engine, task, reader)
    log_evidence = columns["log_evidence"][0]
    if log_evidence > _LARGEST_LOG:
        raise ReadingError(
            "with these likelihoods, the joint table is past the range of float64; scale them down"
        )
    tables = [columns[name][0].reshape(task.shape) for name in ("with_decision", "total")]
    for table in tables:
        table *= np.exp(log_evidence)
        np.nan_to_num(table, copy=False)  # An impossible reading has tables of zeros.
    return Joint(variables, states, spec.rule.report("probability", tables[0]), tables[1])


@dataclass(frozen=True)
class _WholeTable(Task):
    """Its columns are Pr(H, d | s) and Pr(H | s), flattened."""

    variables: tuple[str, ...]
    shape: tuple[int, ...]

    name = "joint"
    method = "dense"
    plans_for = "one pattern"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {name: np.zeros((rows, math.prod(self.shape))) for name in ("with_decision", "total")}

    def smallest(self, columns: Columns) -> Floats:
        return np.abs(columns["with_decision"]).min(axis=1)

    def from_masses(self, request: Request, masses: Floats) -> Columns:
        rule = request.spec.rule
        graph = request.graph()
        reported = rule.reported[rule.decide(masses.sum(axis=2)).action[0]]
        axes = graph.open_scope(self.variables)
        sizes = dict(zip(self.variables, self.shape, strict=True))
        # A health variable's axis is as long as its most mechanisms under any reading.
        used: Any = tuple(slice(sizes[graph.names[v]]) for v in axes)
        shape = [graph.sizes[v] for v in graph.hidden]
        order = [graph.hidden.index(v) for v in axes]
        tables = {"with_decision": reported @ masses[:, 0], "total": masses.sum(axis=0)}
        return {
            name: each.reshape(shape).transpose(order)[used].reshape(1, -1) for name, each in tables.items()
        }
