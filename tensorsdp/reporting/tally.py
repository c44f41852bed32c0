"""What a report needs to know of all its rows, in memory that does not grow with them."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import spans
from tensorsdp.contraction.drawing import mixed
from tensorsdp.files.summary import RowCounts
from tensorsdp.io.readings import Readings
from tensorsdp.io.readings.columns import cell_at
from tensorsdp.model.spec import QuerySpec
from tensorsdp.plot.batch import Cloud
from tensorsdp.reporting.rows import Lowest, Row
from tensorsdp.tasks.result import Result, action_of, stable_at
from tensorsdp.tasks.stability import USUAL_CUT
from tensorsdp.text import percent

MOST_FRAGILE, SAMPLED_ROWS = 12, 500

Ids = Callable[[int], dict[str, str]]
"""From a row's place among its readings to the cells that identify it."""


class Tally(RowCounts):
    def __init__(self, spec: QuerySpec) -> None:
        super().__init__()
        self._spec = spec
        self.sampled = 0
        self.unread = 0
        self.decided, self.stable = np.zeros((2, len(spec.rule.actions)), np.int64)
        self.cloud = Cloud(None)
        self.fragile = Lowest(MOST_FRAGILE)
        self.sample = Lowest(SAMPLED_ROWS)

    def add(self, readings: Readings, result: Result, ids: Ids) -> None:
        spec = self._spec
        action = action_of(result)
        ok = result.ok
        sdp = np.where(
            np.isnan(result.sdp), result.sdp_lower, result.sdp
        )  # The method "bound" has only that.
        is_unread = ok & (result.n_observed == 0)
        is_stable = result.stable if spec.levels else stable_at(result, USUAL_CUT)
        self.decided += np.bincount(action[ok], minlength=len(self.decided))
        self.stable += np.bincount(action[is_stable], minlength=len(self.decided))
        self.unread += int(np.count_nonzero(is_unread))
        self.sampled += int(np.count_nonzero(result.draws))
        self.cloud.add(result)
        reported = getattr(result, spec.rule.quantity)
        binned = list(filter(spec.network.bins, readings.observed))

        inputs = [name for name in spec.rule.inputs if name in readings.observed]

        def row_at(at: int) -> Row:
            return Row(
                self.rows + at + 1,
                ids(at),
                int(action[at]),
                float(reported[at]),
                float(sdp[at]),
                dict(zip(readings.observed, readings.codes(at, at + 1)[:, 0].tolist(), strict=True)),
                {name: float(readings.numbers(name, at, at + 1)[0]) for name in (*binned, *inputs)},
                {
                    name: cell_at(cells, 0)
                    for name in inputs
                    if (cells := readings.cells(name, at, at + 1)) is not None
                },
                _least_trusted(result, at),
            )

        self.fragile.offer(np.where(ok & ~is_stable & ~is_unread, sdp.round(12), np.inf), row_at)
        lots = mixed(np.arange(self.rows, self.rows + len(result))).astype(float)
        self.sample.offer(np.where(ok & ~is_unread, lots, np.inf), row_at)
        self.count(result.observed, result.status)


def checksum_of_readings(spec: QuerySpec, readings: Readings) -> str:
    """For a table in memory: of its evidence, as states and numbers."""
    digest = hashlib.sha256(ascii(readings.observed).encode())
    binned = list(filter(spec.network.bins, readings.observed))
    for some in spans(readings.rows, 2**14):
        digest.update(readings.codes(some.start, some.stop).astype("<i4").tobytes())
        for name in binned:
            digest.update(
                np.nan_to_num(readings.numbers(name, some.start, some.stop)).astype("<f8").tobytes()
            )
    return digest.hexdigest()


def _least_trusted(result: Any, at: int) -> str:
    if not hasattr(result, "health") or not result.health.sensors:
        return ""
    truthful = result.health.truthful[at]
    return f"{result.health.sensors[truthful.argmin()]} ({percent(1 - truthful.min())} likely to be faulty)"
