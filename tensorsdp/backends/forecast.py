"""Telling the user early that a job will be long."""

import math
import time
from collections.abc import Callable

from tensorsdp import tuning
from tensorsdp.errors import HIDE_FEWER, Remedy, TensorSDPWarning, warn
from tensorsdp.model.spec import QuerySpec


class Compiling:
    """When this process compiles kernels. A job's pace means nothing meanwhile."""

    depth = 0
    last_ended = -math.inf


OF_A_SUM = ("method", "tolerance", "hidden")
OF_AN_SDP = (*OF_A_SUM, "min_sdp", "variance")
"""The keywords of `compile` that can shorten a job: one that sums over H, and one that gives just the SDP."""


class Forecast:
    """A `progress` that warns once if its job will take over a minute, and passes each advance on to `report`.

    It waits for two slow stretches in a row, since a single one may be a plan being made.
    """

    def __init__(self, spec: QuerySpec, rows: float, report: Callable[[float], None] | None = None) -> None:
        self.rows = rows
        self.report = report
        self.helped_by: tuple[str, ...] = OF_AN_SDP
        self._spec = spec
        self._done = self._done_before = 0.0
        self._since = time.monotonic()
        self._earlier = 0.0
        self._warned = False

    def __call__(self, amount: float) -> None:
        self._done += amount
        if self.report is not None:
            self.report(amount)
        now = time.monotonic()
        gained = self._done - self._done_before
        if self._warned or now - self._since < tuning.FORECAST_STRETCH or gained <= 0:
            return
        left = (self.rows - self._done) * (now - self._since) / gained
        if Compiling.depth or Compiling.last_ended > self._since:
            left = 0
        if min(left, self._earlier) > tuning.LONG_JOB:
            self._warned = True
            warn(
                TensorSDPWarning,
                f"this job will take about {_duration(min(left, self._earlier))}",
                *self._remedies(),
            )
        self._since = now
        self._done_before = self._done
        self._earlier = left

    def _remedies(self) -> list[Remedy]:
        spec = self._spec
        options = self._spec.options
        helps = {
            Remedy("set {} if you only need to know whether the SDP is high enough", "min_sdp"): spec.levels
            is None,
            Remedy("use {}", "method", "auto"): not options.allows_intervals,
            Remedy("raise {}", "tolerance"): options.allows_intervals,
            Remedy("pass {}", "variance", False): options.variance is True,
            Remedy("use more {}", "threads"): options.threads is not None,
        }
        applies = [each for each in helps if helps[each] and each.keyword in (*self.helped_by, "threads")]
        return applies + [HIDE_FEWER] * ("hidden" in self.helped_by)


def _duration(seconds: float) -> str:
    """
    >>> _duration(84), _duration(700), _duration(30_000), _duration(1e6)
    ('80 seconds', '12 minutes', '8 hours', '12 days')
    """
    for unit, length in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{round(seconds / length):,} {unit}"
    return f"{round(seconds / 60)} minutes" if seconds >= 120 else f"{round(seconds, -1):.0f} seconds"
