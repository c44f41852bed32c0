"""`evaluate`: the SDP of each reading, by the method that the user chose."""

import functools

import numpy as np

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import IntervalWarning, warn
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.certified import CertifiedPlan
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.dense import DensePlan
from tensorsdp.methods.enumeration import EnumerationPlan
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.exact_row.plan import EXACT, exact_row
from tensorsdp.methods.protocols import Methods, Request
from tensorsdp.methods.same_decision import SameDecision, with_interval
from tensorsdp.methods.sampling.sdp import SampledSdp
from tensorsdp.methods.sampling.stopping import settled
from tensorsdp.methods.scheduler import Scheduler
from tensorsdp.methods.verdict import VERDICT
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules import SLACK, chebyshev_bound
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.table import warn_of_rows

METHODS = {
    "auto": Methods(
        ExactPlan,
        (exact_row, CertifiedPlan, SampledSdp.for_row),
        (*EXACT.claims, SampledSdp.claim_out_of_reach),
    ),
    "exact": EXACT,
    "dense": Methods(DensePlan),
    "enumerate": Methods(None, (EnumerationPlan,)),
    "bound": EXACT,
    "certified": Methods(None, (CertifiedPlan,)),
    "sampled": Methods(None, (SampledSdp.for_row,), (SampledSdp.claim,)),
}
"""For each value of `method`. The tests check each of these against the oracle."""

ONLY_ON_CPU = ("dense", "enumerate", "certified")


def evaluate(scheduler: Scheduler, reader: EvidenceReader, progress: Progress = False) -> Result:
    spec = scheduler.spec
    task, counts = scheduler.cache.get(
        reader.pattern, lambda: (sdp_task(spec), ColumnCounts(spec, reader.pattern))
    )
    columns = answer(scheduler, task, reader, progress, counts)
    return to_result(spec, reader.pattern.observed, columns, reader.readings.index)


def sdp_task(spec: QuerySpec) -> SameDecision:
    method, variance = spec.options.method, spec.options.variance
    # A variance that is insisted on costs what the exact SDP costs, so a verdict would save nothing.
    by_cost = (
        method == "auto" and spec.levels is not None and (variance is not True or spec.rule.threshold is None)
    )
    return _task(VERDICT if by_cost else METHODS[method], True if method == "bound" else variance)


_task = functools.cache(SameDecision)


def for_verdicts(request: Request, evidence: Evidence, workers: Workers) -> tuple[Ints, Floats, Bools]:
    """The action, `sdp_lower` and `stable` of some rows, as `evaluate` gives them under `min_sdp`."""
    spec = request.spec
    columns = request.run(sdp_task(spec.with_options(variance=False)), evidence, workers)
    if spec.options.method == "bound":
        columns = _only_the_bound(spec, columns)
    result = Result(
        spec.rule, (), columns | ColumnCounts(spec, request.pattern)(evidence), levels=spec.levels
    )
    return columns["action"], result.sdp_lower, result.stable


def to_result(spec: QuerySpec, observed: tuple[str, ...], columns: Columns, index: object = None) -> Result:
    """The result, with its warnings."""
    warn_of_rows(columns)
    observed = spec.as_given(observed)
    if spec.options.method == "bound":
        return Result(spec.rule, observed, _only_the_bound(spec, columns), index, spec.levels)
    result = Result(spec.rule, observed, columns, index, spec.levels)
    if "guarantee" in columns:
        _warn_of_intervals(spec, result, columns["action"])
    return result


class ColumnCounts:
    """Counts how many variables each row reads, and how many of H it leaves open."""

    def __init__(self, spec: QuerySpec, pattern: EvidencePattern) -> None:
        sensors, hidden = {sensor.name for sensor in spec.sensors}, set(spec.hidden)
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
        read = evidence.codes >= 0
        counts = self._weighted(read)
        for sensor, inspection in self.inspected:
            counts["n_hidden"] -= read[sensor] & read[inspection]
        return counts

    def _weighted(self, read: Bools) -> Columns:
        if read.size < 2048:
            counts = self.weights.dot(read) + self.unread
            return {"n_observed": counts[0], "n_hidden": counts[1]}
        # For many rows, sums of bytes are far quicker than a matrix product of integers.
        narrow, opens = np.min_scalar_type(len(read)), self.weights[1]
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
    cutoff = spec.rule.require_threshold("method='bound'")
    bound = chebyshev_bound(columns["probability"], columns["spread"], cutoff)
    columns = columns | {"sdp": np.full(len(bound), np.nan)}
    return with_interval(columns, bound, np.where(np.isnan(bound), np.nan, 1), "certified")


def _warn_of_intervals(spec: QuerySpec, result: Result, action: Ints) -> None:
    options, notes = spec.options, []
    kinds = [kind for kind in ("certified", "sampled") if (result.guarantee == kind).any()]
    if options.method == "auto" and kinds and spec.levels is None:
        notes.append(
            f"the exact SDP is past memory_limit or max_work, so it is a {' and '.join(kinds)} interval: "
            "see guarantee, sdp_lower and sdp_upper"
        )
    if options.device == "cuda" and "certified" in kinds and spec.levels is None:
        notes.append("certified intervals were computed on the CPU")
    levels = np.nan if spec.levels is None else np.array(spec.levels)[action] * SLACK
    missed = result.ok & ~settled(result.sdp_lower, result.sdp_upper, levels, spec.tolerances[action])
    if missed.any():
        widths = np.where(missed, result.sdp_upper - result.sdp_lower, 0) / 2
        widest, tolerance = widths.max(), spec.tolerances[action[widths.argmax()]]
        notes.append(
            f"the tolerance of {tolerance:g} was not met: the widest interval is ±{widest:.2g}. "
            "More max_work or memory_limit may narrow it, unless its mass lies on a tie"
        )
    if notes:
        warn(IntervalWarning, "; ".join(notes))
