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
from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import HIDE_FEWER, QueryError
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.protocols import (
    Draws,
    Method,
    Needs,
    Request,
    Scenarios,
    ScenarioTask,
    estimate_instead,
)
from tensorsdp.model.rules.base import SLACK, Decided, Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.intervals import exact_if_it_fits, warn_of_intervals
from tensorsdp.text import quote, show_count


def sdp_curve(engine: Engine, reader: EvidenceReader, thresholds: Any, progress: Progress = False) -> Floats:
    engine.spec.rule.require_threshold("sdp_curve")
    try:
        values = np.asarray(thresholds)
    except ValueError:
        values = np.array(None)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "fiu"):
        raise QueryError(f"thresholds is {quote(thresholds)}, but must be a list of numbers in [0, 1]")
    if len(bad := np.flatnonzero(~((values >= 0) & (values <= 1)))):
        raise QueryError(f"thresholds[{bad[0]}] is {quote(values[bad[0]])}, but must be in [0, 1]")
    cutoffs, places = np.unique(values.astype(float) * SLACK, return_inverse=True)
    task = _Curve(cutoffs.tobytes(), exact_if_it_fits(engine.spec))
    columns = warn_of_intervals(engine.spec, "curve", task.method, answer(engine, task, reader, progress))
    return (
        columns["sdp"] if np.array_equal(places, range(len(places))) else columns["sdp"].take(places, axis=1)
    )


def stable_thresholds(engine: Engine, reader: EvidenceReader, progress: Progress = False) -> Floats:
    task = _StableRange(engine.spec.rule.require_threshold("stable_thresholds") * SLACK)
    return answer(engine, task, reader, progress)["ends"]


class _OfDistribution(ScenarioTask):
    merges = True

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph()
        what = f"{self.name} over {show_count(graph.cells)} cells"
        return Needs(graph, self.goal(request.spec, graph.cells), what, (HIDE_FEWER,))


@dataclass(frozen=True)
class _Curve(_OfDistribution):
    cutoff_bytes: bytes
    """An array of distinct cutoffs, ascending, in a form that can be hashed."""
    method: Method = "exact"

    name = "sdp_curve"

    @cached_property
    def cutoffs(self) -> Floats:
        return np.frombuffer(self.cutoff_bytes).copy()

    def needs(self, request: Request) -> Needs:
        return super().needs(request)._replace(remedies=(HIDE_FEWER, *estimate_instead(request.spec)))

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"sdp": np.zeros((rows, len(self.cutoffs)))}

    def least_weight(self, rule: Rule) -> float:
        return float(self.cutoffs.min(where=self.cutoffs > 0, initial=1))

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        return 1, 8 * len(self.cutoff_bytes)

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        masses = np.zeros((scenarios.cells.rows, len(self.cutoffs) + 1))

        def absorb(part: Floats, g: slice, i: slice) -> None:
            masses[:] += part

        fold_pieces(scenarios.cells, lambda piece, _: backend.histogram(piece, self.cutoffs), absorb, workers)
        return {"reported": scenarios.decided.reported, "masses": masses}

    def finish(self, parts: Iterable[Columns]) -> Columns:
        first = next(parts := iter(parts))
        masses = sum((part["masses"] for part in parts), first["masses"])
        total = masses.cumsum(axis=1)[:, -1:]  # Summed in the same order, so that no SDP passes 1.
        return {"sdp": self._on_own_side(masses, first["reported"]) / np.where(total == 0, 1, total)}

    def tally(self, decided: Decided, draws: Draws) -> Ints:
        counts = draws.histogram(
            self.cutoffs.searchsorted(draws.reported, side="right"), len(self.cutoffs) + 1
        )
        return self._on_own_side(counts, decided.reported[draws.rows[draws.firsts]])

    def _on_own_side(self, histogram: Any, probability: Floats) -> Any:
        """From the amounts between the cutoffs, to the amount on the same side of each as the row's probability."""
        sums = histogram.cumsum(axis=1)
        total = sums[:, -1:]
        below = sums[:, :-1]
        return np.where(probability[:, None] >= self.cutoffs, total - below, below)


@dataclass(frozen=True)
class _StableRange(_OfDistribution):
    cutoff: float

    name = "stable_thresholds"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"ends": np.zeros((rows, 2))}

    def smallest(self, columns: Columns) -> Floats:
        return np.abs(columns["ends"]).min(axis=1)

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        p = scenarios.decided.reported
        ends = np.column_stack([np.where(p >= self.cutoff, -np.inf, p), np.where(p >= self.cutoff, p, 1)])
        fold_pieces(
            scenarios.cells,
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
