"""`evaluate`: the SDP of each reading, by the method that the user chose."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import ReadingWarning, warn
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns, ends_of, with_interval
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.methods.protocols import Method
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.promise import NO_GROUP
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.intervals import warn_of_intervals
from tensorsdp.tasks.result import Result
from tensorsdp.text import quote

ONLY_ON_CPU = ("dense", "enumerate", "certified")


def evaluate(engine: Engine, reader: EvidenceReader, progress: Progress = False) -> Result:
    spec = engine.spec
    if (
        spec.promise
        and spec.promise.groups
        and reader.rows
        and reader.readings.column(spec.promise.groups) is None
    ):
        warn(
            ReadingWarning,
            f"the levels go by the column {quote(spec.promise.groups)}; without it, no row is stable",
        )
    task, counts = engine.cache.get(
        reader.pattern, lambda: (sdp_task(spec), ColumnCounts(spec, reader.pattern))
    )
    columns = answer(engine, _InGroups(task) if spec.is_grouped else task, reader, progress, counts)
    if "guarantee" in columns:
        warn_of_intervals(spec, "SDP", "verdict" if spec.levels else task.method, columns)
    return to_result(spec, reader.pattern.observed, columns, reader.readings.index)


def sdps_of(engine: Engine, reader: EvidenceReader) -> Floats:
    """Each row's SDP, for a page that says by itself where one is an estimate."""
    return answer(engine, sdp_task(engine.spec.with_options(variance=False)), reader)["sdp"]


def sdp_task(spec: QuerySpec) -> SameDecision:
    """The task that the user's `method`, `variance` and `min_sdp` ask for."""
    method = spec.options.method
    variance = spec.options.variance
    if method == "bound" or (method == "auto" and variance is True and spec.rule.has_variance):
        return SameDecision("exact", variance=True)  # The variance costs what the exact SDP costs.
    if method == "auto" and spec.levels is not None:
        return SameDecision("verdict", variance)
    return SameDecision(cast(Method, method), variance)


def stopping_task(spec: QuerySpec) -> SameDecision:
    """Testing stops at the first look that seems stable. So all the looks together get one row's chance of error.

    A case is looked at once before any test, and once after each. Each test closes a variable of H, so there are at
    most |H| + 1 looks. If each errs with at most that share of the chance, the union bound covers them all.
    """
    return replace(sdp_task(spec.with_options(variance=False)), looks=len(spec.all_hidden) + 1)


def may_stop(engine: Engine, evidence: Evidence, workers: Workers) -> Result:
    """The verdict of `evaluate`, for a case that is looked at again after each test.

    Only a stop needs proof. To give up on one costs a test at worst, and cannot add a miss that a promise rules out.
    """
    task = replace(stopping_task(engine.spec), gives_up=True)
    if engine.spec.is_grouped:
        columns = _InGroups(task).run(engine, evidence, workers)
    else:
        columns = engine.run(task, evidence, workers)
    return to_result(
        engine.spec, (), columns | ColumnCounts(engine.spec, EvidencePattern.of(evidence))(evidence)
    )


@dataclass(frozen=True)
class _InGroups(Procedure):
    """A verdict for rows whose levels are those of their groups. It adds the column "level"."""

    task: SameDecision
    name = "the SDP"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return self.task.zeros(spec, rows) | {"level": np.zeros(rows)}

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        """One verdict at the spec's levels settles most rows. Those whose interval holds their own level draw on."""
        promise = engine.spec.promise
        assert promise is not None
        columns = engine.run(self.task, evidence, workers)
        groups = NO_GROUP if evidence.groups is None else evidence.groups
        levels = promise.level_table[groups, columns["action"]]
        lower, upper = ends_of(columns)
        is_open = (lower < levels * SLACK) & (upper >= levels * SLACK)
        for level in np.unique(levels[is_open]).tolist():
            rows = np.flatnonzero(is_open & (levels == level))
            again = engine.run(replace(self.task, level=level), evidence.take(rows), workers.scaled(0))
            below, above = ends_of(again)
            columns["lower"][rows] = np.maximum(lower[rows], below)
            columns["upper"][rows] = np.minimum(upper[rows], above)
            columns["sdp"][rows] = again["sdp"].clip(columns["lower"][rows], columns["upper"][rows])
        return columns | {"level": levels}


def to_result(spec: QuerySpec, observed: tuple[str, ...], columns: Columns, index: object = None) -> Result:
    if spec.options.method == "bound":
        columns = _only_the_bound(spec, columns)
    return Result(spec.rule, spec.as_given(observed), columns, index, spec.levels)


class ColumnCounts:
    """Counts how many variables each row reads, and how many of H it leaves open."""

    def __init__(self, spec: QuerySpec, pattern: EvidencePattern) -> None:
        self._takes_any_cell = spec.rule.takes_any_cell
        sensors = {sensor.name for sensor in spec.sensors}
        hidden = set(spec.hidden)
        # Reading a sensor opens its health, and reading a hidden variable closes it.
        opens = [(name in sensors) - (name in hidden) for name in pattern.observed] + [0] * len(pattern.soft)
        self.weights = np.array([[1] * len(opens), opens], np.int32)
        """(2, columns): what reading each column adds to the two counts."""
        self.unread = np.array([[0], [len(hidden)]], np.int32)
        """The counts of a row that reads nothing."""
        column = {name: at for at, name in enumerate(pattern.observed)}
        self.inspected = [
            (column[sensor.name], column[sensor.inspection])
            for sensor in spec.sensors
            if sensor.name in column and sensor.inspection in column
        ]
        """The columns of each sensor and of its inspection, which closes its health again."""

    def __call__(self, evidence: Evidence) -> Columns:
        read = evidence.answered if self._takes_any_cell else evidence.codes >= 0
        counts = self._weighted(read)
        for sensor, inspection in self.inspected:
            counts["n_hidden"] -= read[sensor] & read[inspection]
        return counts

    def _weighted(self, read: Bools) -> Columns:
        if read.size < 2048:
            counts = self.weights.dot(read) + self.unread
            return {"n_observed": counts[0], "n_hidden": counts[1]}
        # For many rows, sums of bytes are far quicker than a matrix product of integers.
        narrow = np.min_scalar_type(len(read))
        opens = self.weights[1]
        hidden = np.full(read.shape[1], self.unread[1, 0])
        if opens.any():
            hidden += read[opens > 0].view(np.uint8).sum(axis=0, dtype=narrow)
            hidden -= read[opens < 0].view(np.uint8).sum(axis=0, dtype=narrow)
        return {
            "n_observed": read.view(np.uint8).sum(axis=0, dtype=narrow).astype(np.int32),
            "n_hidden": hidden,
        }


def _only_the_bound(spec: QuerySpec, columns: Columns) -> Columns:
    """The paper's Algorithm 1, and the Chebyshev bound that follows from it.

    Once all but H is eliminated, only one pair of factors differs between Pr(H, d, s) and Pr(H, s). Its scope is
    the part of H that the exact method keeps open, so the algorithm's variance is that method's variance.
    """
    bound = spec.rule.report("chebyshev_bound", columns["reported"], columns["spread"])
    columns = columns | {"sdp": np.full(len(bound), np.nan)}
    return with_interval(columns, bound, np.where(np.isnan(bound), np.nan, 1), "certified")
