"""How likely each action is to be chosen once H is known."""

from dataclasses import dataclass

import numpy as np

from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import HIDE_FEWER
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.protocols import (
    Draws,
    Method,
    Needs,
    Outcomes,
    Request,
    Scenarios,
    ScenarioTask,
    estimate_instead,
)
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import Decided
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import show_count


@dataclass(frozen=True)
class Choices(ScenarioTask):
    """Its column "sdp" is shaped `(rows, actions)`. The entry of the row's own action is the SDP."""

    method: Method = "exact"

    name = "the actions' shares"
    merges = True

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"sdp": np.zeros((rows, len(spec.rule.actions)))}

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph()
        what = f"a sum over {show_count(graph.cells)} cells"
        return Needs(
            graph, self.goal(request.spec, graph.cells), what, (HIDE_FEWER, *estimate_instead(request.spec))
        )

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        shares = self.zeros(scenarios.request.spec, scenarios.cells.rows)["sdp"]
        for tile in scenarios.cells.tiles():
            rows = np.arange(len(tile.masses[0]))[:, None, None, None]
            np.add.at(shares[tile.rows], (rows, scenarios.rule.choose(tile.masses)), tile.masses.sum(axis=0))
            workers.advance(tile.masses[0].size / scenarios.cells.count)
        return {"sdp": shares}

    def joint_with(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return [()]

    def from_outcomes(self, request: Request, outcomes: Outcomes, evidence: Evidence) -> Columns:
        return {"sdp": outcomes.shares}

    def tally(self, decided: Decided, draws: Draws) -> Ints:
        return draws.histogram(draws.action, len(decided.rule.actions))
