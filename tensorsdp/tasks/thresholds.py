"""`sdp_curve` and `stable_thresholds`: how much the threshold matters.

Both need only the distribution of Q(H), which merging scenarios leaves as it is.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.numpy.sweeps import nearest, tighten
from tensorsdp.backends.pieces import fold_pieces
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import QueryError, quote, show_count
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.exact_row.plan import EXACT
from tensorsdp.methods.protocols import Methods, Needs, Plan, Request, Scenarios, ScenarioTask
from tensorsdp.methods.sampling.fallback import ESTIMATE_INSTEAD, or_sampled, warn_of_estimates
from tensorsdp.methods.sampling.plan import Rows, SampledPlan
from tensorsdp.methods.sampling.sampler import Draws, Sampler
from tensorsdp.methods.scheduler import Scheduler
from tensorsdp.model.rules import SLACK, Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.table import warn_of_rows


def sdp_curve(scheduler: Scheduler, reader: EvidenceReader, thresholds: Any) -> Floats:
    scheduler.spec.rule.require_threshold("sdp_curve")
    try:
        values = np.asarray(thresholds)
    except ValueError:
        values = np.array(None)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "fiu"):
        raise QueryError(f"thresholds is {quote(thresholds)}, but must be a list of numbers in [0, 1]")
    if len(bad := np.flatnonzero(~((values >= 0) & (values <= 1)))):
        raise QueryError(f"thresholds[{bad[0]}] is {quote(values[bad[0]])}, but must be in [0, 1]")
    task = _Curve((values.astype(float) * SLACK).tobytes())
    return warn_of_estimates(scheduler.spec, "curve", warn_of_rows(answer(scheduler, task, reader)))["sdp"]


def stable_thresholds(scheduler: Scheduler, reader: EvidenceReader) -> Floats:
    task = _StableRange(scheduler.spec.rule.require_threshold("stable_thresholds"))
    return warn_of_rows(answer(scheduler, task, reader))["ends"]


class _OfSpread(ScenarioTask):
    ways_out = "or hide fewer variables"

    def methods(self, spec: QuerySpec) -> Methods:
        return EXACT

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph()
        what = f"{self.name} over {show_count(graph.cells)} cells"
        return Needs(graph, self.goal(request.spec, graph.cells), what, self.ways_out)


@dataclass(frozen=True)
class _Curve(_OfSpread):
    cutoff_bytes: bytes
    """An array of cutoffs, in a form that can be hashed."""

    name, ways_out = "sdp_curve", f"hide fewer variables, {ESTIMATE_INSTEAD}"

    def methods(self, spec: QuerySpec) -> Methods:
        return or_sampled(EXACT, _SampledCurve) if spec.options.method == "sampled" else EXACT

    @cached_property
    def cutoffs(self) -> Floats:
        """The distinct ones, ascending."""
        return np.unique(np.frombuffer(self.cutoff_bytes))

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"sdp": np.zeros((rows, len(self.cutoff_bytes) // 8))}

    def least_weight(self, rule: Rule) -> float:
        return float(self.cutoffs.min(where=self.cutoffs > 0, initial=1))

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        return 1, 8 * len(self.cutoff_bytes)

    def reduce(self, block: Scenarios, backend: Backend, workers: Workers) -> Columns:
        masses = np.zeros((block.cells.rows, len(self.cutoffs) + 1))

        def absorb(part: Floats, g: slice, i: slice) -> None:
            masses[:] += part

        fold_pieces(block.cells, lambda piece, _: backend.histogram(piece, self.cutoffs), absorb, workers)
        return {"probability": block.decided.probability, "masses": masses}

    def finish(self, parts: Iterable[Columns]) -> Columns:
        first = next(parts := iter(parts))
        sums = np.cumsum(sum((part["masses"] for part in parts), first["masses"]), axis=1)
        total, below = sums[:, -1:], sums[:, :-1]
        same = np.where(first["probability"][:, None] >= self.cutoffs, total - below, below)
        same /= np.where(total == 0, 1, total)
        return {"sdp": same.take(self.cutoffs.searchsorted(np.frombuffer(self.cutoff_bytes)), axis=1)}


class _SampledCurve(SampledPlan):
    def __init__(self, request: Request) -> None:
        assert isinstance(request.task, _Curve)
        self._task = request.task
        super().__init__(request, Sampler(request, least_cutoff=request.task.least_weight(request.spec.rule)))

    def row_bytes(self) -> int:
        return super().row_bytes() + 8 * len(self._task.cutoff_bytes)

    def estimate(self, rows: Rows, scorer: Plan, workers: Workers) -> Columns:
        cutoffs, bins = self._task.cutoffs, len(self._task.cutoffs) + 1

        def tally(draws: Draws, firsts: Ints) -> Ints:
            owners = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(draws.rows)))
            places = bins * owners + cutoffs.searchsorted(draws.probability, side="right")
            sums = np.bincount(places, minlength=bins * len(firsts)).reshape(-1, bins).cumsum(axis=1)
            reached = rows.decided.probability[draws.rows[firsts], None] >= cutoffs
            return np.where(reached, sums[:, -1:] - sums[:, :-1], sums[:, :-1])

        share, lower, upper, _ = self.to_tolerance(rows, scorer, tally, workers, len(cutoffs))
        return {
            "sdp": share.take(cutoffs.searchsorted(np.frombuffer(self._task.cutoff_bytes)), axis=1),
            "half_width": (upper - lower).max(axis=1, initial=0) / 2,
        }


@dataclass(frozen=True)
class _StableRange(_OfSpread):
    cutoff: float

    name = "stable_thresholds"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"ends": np.zeros((rows, 2))}

    def smallest(self, columns: Columns) -> Floats:
        return np.abs(columns["ends"]).min(axis=1)

    def reduce(self, block: Scenarios, backend: Backend, workers: Workers) -> Columns:
        p = block.decided.probability
        ends = np.column_stack([np.where(p >= self.cutoff, -np.inf, p), np.where(p >= self.cutoff, p, 1)])
        fold_pieces(
            block.cells,
            lambda piece, _: nearest(piece, self.cutoff),
            lambda part, g, i: tighten(ends, part),
            workers,
        )
        return {"ends": ends}

    def finish(self, parts: Iterable[Columns]) -> Columns:
        first = next(parts := iter(parts))
        for part in parts:
            tighten(first["ends"], part["ends"])
        return first
