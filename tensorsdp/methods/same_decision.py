"""The tasks that methods build on: the decision on the reading alone, and its SDP."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import show_count
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.protocols import Methods, Needs, Request, Scenarios, ScenarioTask
from tensorsdp.model.rules import Decided, Rule
from tensorsdp.model.spec import QuerySpec

GUARANTEES = ("exact", "certified", "sampled")
"""The values of the column "guarantee", by position."""


@dataclass(frozen=True)
class SameDecision(ScenarioTask):
    """Its columns are "probability", "action", "sdp" and "spread": the variance, or NaN.

    With utilities, "probability" is the expected utility, and "spread" the regret over their range.

    An interval adds "sdp_lower", "sdp_upper" and "guarantee".
    """

    allowed: Methods
    variance: bool | Literal["auto"] = False

    name = "the SDP"
    on_gpu = fuses = True

    def methods(self, spec: QuerySpec) -> Methods:
        return self.allowed

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return self.from_kernel(np.zeros((4, rows)), np.zeros(rows, np.int32))

    def smallest(self, columns: Columns) -> Floats | None:
        return np.abs(columns["probability"])

    def needs(self, request: Request) -> Needs:
        graph, spec = request.relevant_graph(), request.spec
        goal = self.goal(spec, graph.cells)
        without = "pass variance=False, " * (
            goal.spread and spec.options.method != "bound" and spec.rule.threshold is not None
        )
        return Needs(
            graph,
            goal,
            f"the exact SDP over {show_count(graph.cells)} cells",
            f"{without}hide fewer variables, or take an interval from method='sampled' or 'auto'",
            complete=goal.spread == self.goal(spec, 1).spread,
        )

    def goal(self, spec: QuerySpec, cells: int) -> Goal:
        wanted = cells < tuning.ALWAYS_VARIANCE if self.variance == "auto" else self.variance
        spread = (wanted and spec.rule.threshold is not None) or spec.rule.utility_range is not None
        sortable = spec.rule.cutoff is not None and not spread
        return Goal(spec.rule.class_count, fusable=True, sortable=sortable, spread=spread)

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        # The planner counts a cell's classes. Scoring each of many actions takes about as long again.
        return (len(rule.actions) // rule.class_count if rule.has_many_actions else 1), 0

    def reduce(self, block: Scenarios, backend: Backend, workers: Workers) -> Columns:
        decided, spread = block.decided, block.goal.spread
        sums = backend.sweep(block.sweep, block.cells, decided, spread, workers)
        if not spread:
            sums[2] = np.nan
        return {"probability": decided.probability, "action": decided.action, "sums": sums}

    def finish(self, parts: Iterable[Columns]) -> Columns:
        sums = lost = np.zeros(())
        for columns in parts:
            part = columns.pop("sums") - lost
            sums, lost = sums + part, (sums + part - sums) - part  # Kahan's sum, since blocks can be many.
        same, other, spread = sums
        mass = np.where(same + other > 0, same + other, 1)
        return columns | {"sdp": same / mass, "spread": spread / mass}

    def from_masses(self, spec: QuerySpec, masses: Floats) -> Columns:
        """The answer for one row by the definition, from Pr(class, h | s) shaped `(classes, cells)`."""
        rule, mass = spec.rule, masses.sum(axis=0)
        _, action, reported = rule.decide(masses.sum(axis=1, keepdims=True))
        same = rule.choose(masses) == action
        if not self.goal(spec, 0).spread:
            spread = np.nan
        elif rule.utility_range is None:
            spread = (mass * (masses[0] / np.where(mass == 0, 1, mass) - reported) ** 2).sum()
        else:
            spread = rule.regret(masses, action).sum()
        kept = mass[same].sum()
        sdp = kept / (kept + mass[~same].sum() or 1)
        return {
            "probability": reported,
            "action": action,
            "sdp": np.array([sdp]),
            "spread": np.array([spread]),
        }

    def from_kernel(self, numbers: Floats, actions: Ints) -> Columns:
        return {
            "probability": numbers[0],
            "log_evidence": numbers[1],
            "sdp": numbers[2],
            "spread": numbers[3],
            "action": actions,
        }


@dataclass(frozen=True)
class Inference(SameDecision):
    """The decision on the reading alone. All of H is summed out, so it costs one ordinary inference."""

    allowed: Methods = Methods(ExactPlan)  # noqa: RUF009

    def goal(self, spec: QuerySpec, cells: int) -> Goal:
        return super().goal(spec, cells)._replace(spread=False)

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        return 1, 0

    def needs(self, request: Request) -> Needs:
        what, ways_out = "ordinary inference in this network", "or read more of its variables"
        return Needs(request.graph(()), self.goal(request.spec, 1), what, ways_out)


def infer(request: Request, evidence: Evidence, workers: Workers) -> tuple[Decided, Floats]:
    """The rows' decisions, and their ln Pr(s), which is NaN for an impossible row. It reports no progress."""
    columns = request.run(Inference(), evidence, workers.scaled(0))
    return Decided(request.spec.rule, columns["action"], columns["probability"]), columns["log_evidence"]


def with_interval(columns: Columns, lower: Floats | float, upper: Floats | float, guarantee: str) -> Columns:
    """The columns of `SameDecision`, with an interval for the SDP."""
    rows = len(columns["sdp"])
    return columns | {
        "sdp_lower": np.full(rows, lower),
        "sdp_upper": np.full(rows, upper),
        "guarantee": np.full(rows, GUARANTEES.index(guarantee), np.int8),
    }
