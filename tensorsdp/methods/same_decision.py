"""The tasks that the plans themselves know: the SDP, and the decision on the reading alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.forecast import OF_AN_SDP
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import HIDE_FEWER, Remedy
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.protocols import (
    Method,
    Needs,
    Outcomes,
    Request,
    Scenarios,
    ScenarioTask,
    estimate_instead,
)
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import show_count

READ_MORE = Remedy("read more of the network's variables")
ASK_LESS = Remedy("hide and read fewer of the network's variables")


@dataclass(frozen=True)
class SameDecision(ScenarioTask):
    """Its columns are "action", "sdp", and the rule's "reported" and "spread". The last is NaN if it is not wanted."""

    method: Method = "exact"
    variance: bool | Literal["auto"] = False
    looks: int = 1
    """So many verdicts share the chance of error that `confidence` allows, as the steps of one case do."""
    level: float | None = None
    """A level to try in place of the query's own. A row that draws do not settle then goes to no other method."""
    gives_up: bool = False
    """Whether an `OwnRule`, whose draws are dear, is spared them once a row looks unlikely to reach its level."""

    name = "the SDP"
    helped_by = OF_AN_SDP
    on_gpu = fuses = merges = True

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return self.from_kernel(np.zeros((4, rows)), np.zeros(rows, np.int32))

    def smallest(self, columns: Columns) -> Floats | None:
        return np.abs(columns["reported"])

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph()
        spec = request.spec
        goal = self.goal(spec, graph.cells)
        remedies = (HIDE_FEWER, *estimate_instead(spec))
        if goal.spread and spec.rule.has_variance and spec.options.method != "bound":
            remedies = (Remedy("pass {}", "variance", False), *remedies)
        what = f"the exact SDP over {show_count(graph.cells)} cells"
        return Needs(graph, goal, what, remedies, skips_variance=goal.spread != self.goal(spec, 1).spread)

    def goal(self, spec: QuerySpec, cells: int) -> Goal:
        spread = spec.rule.wants_spread(
            cells < tuning.ALWAYS_VARIANCE if self.variance == "auto" else self.variance
        )
        sortable = spec.rule.cutoff is not None and not spread
        return Goal(spec.rule.class_count, fusable=True, sortable=sortable, spread=spread)

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        # The planner counts a cell's classes. Scoring each of many actions takes about as long again.
        return (len(rule.actions) // rule.class_count if rule.has_many_actions else 1), 0

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        decided = scenarios.decided
        spread = scenarios.goal.spread
        sums = backend.sweep(scenarios.sweep, scenarios.cells, decided, spread, workers)
        if not spread:
            sums[2] = np.nan
        return {"reported": decided.reported, "action": decided.action, "sums": sums}

    def finish(self, parts: Iterable[Columns]) -> Columns:
        sums = lost = np.zeros(())
        for columns in parts:
            part = columns.pop("sums") - lost
            lost = (sums + part - sums) - part  # Kahan's sum, since slices can be many.
            sums = sums + part
        same, other, spread = sums
        mass = np.where(same + other > 0, same + other, 1)
        return columns | {"sdp": same / mass, "spread": spread / mass}

    def from_kernel(self, numbers: Floats, actions: Ints) -> Columns:
        return {
            "reported": numbers[0],
            "log_evidence": numbers[1],
            "sdp": numbers[2],
            "spread": numbers[3],
            "action": actions,
        }

    def joint_with(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return []

    def from_outcomes(self, request: Request, outcomes: Outcomes, evidence: Evidence) -> Columns:
        action = outcomes.action
        share = outcomes.shares[np.arange(evidence.rows), action]
        return {
            "action": action,
            "reported": share,
            "sdp": share,
            "spread": np.full(evidence.rows, np.nan),
        }

    def from_masses(self, request: Request, masses: Floats) -> Columns:
        rule = request.spec.rule
        mass = masses.sum(axis=0)
        _, action, reported = rule.decide(masses.sum(axis=2))
        same = rule.choose(masses) == action[:, None]
        spread = np.full(len(mass), np.nan)
        if self.goal(request.spec, 0).spread:
            spread = rule.spread(masses, action[:, None], reported[:, None]).sum(axis=1)
        sums = np.array([(same * mass).sum(axis=1), (~same * mass).sum(axis=1), spread])
        return self.finish([{"reported": reported, "action": action, "sums": sums}])


@dataclass(frozen=True)
class Inference(SameDecision):
    """The decision on the reading alone. All of H is summed out, so it costs one ordinary inference."""

    merges = False

    def goal(self, spec: QuerySpec, cells: int) -> Goal:
        return super().goal(spec, cells)._replace(spread=False)

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        return 1, 0

    def needs(self, request: Request) -> Needs:
        return Needs(
            request.graph(()), self.goal(request.spec, 1), "ordinary inference in this network", (READ_MORE,)
        )


@dataclass(frozen=True)
class Scoring(Inference):
    """The decision on a draw: a reading that has all of H. Its "log_evidence" is off by a constant of the reading."""

    least: float = 1
    """The smallest number that Q(h) will be compared with."""
    left_open: tuple[str, ...] = ()
    """Variables of H that the draw does not have after all. Its "sdp" is over those."""

    def smallest(self, columns: Columns) -> None:
        return None

    def least_weight(self, rule: Rule) -> float:
        return min(self.least, rule.least_weight)

    def needs(self, request: Request) -> Needs:
        key = "ratios", request.pattern, self.left_open
        graph = request.cache.get(key, lambda: request.graph(self.left_open).ratios_only())
        return Needs(graph, self.goal(request.spec, 1), "scoring a draw", (ASK_LESS,))
