"""How likely each action is to be chosen once H is known."""

from dataclasses import dataclass

import numpy as np

from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Ints
from tensorsdp.errors import show_count
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.exact_row.plan import EXACT
from tensorsdp.methods.protocols import Methods, Needs, Plan, Request, Scenarios, ScenarioTask
from tensorsdp.methods.sampling.fallback import ESTIMATE_INSTEAD, allows_estimates, or_sampled
from tensorsdp.methods.sampling.plan import Rows, SampledPlan
from tensorsdp.methods.sampling.sampler import Draws
from tensorsdp.model.spec import QuerySpec


@dataclass(frozen=True)
class Choices(ScenarioTask):
    """Its column "shares" is shaped `(rows, actions)`."""

    name = "the actions' shares"

    def methods(self, spec: QuerySpec) -> Methods:
        return or_sampled(EXACT, _SampledChoices, True) if allows_estimates(spec) else EXACT

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"shares": np.zeros((rows, len(spec.rule.actions)))}

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph()
        what = f"a sum over {show_count(graph.cells)} cells"
        return Needs(graph, self.goal(request.spec, graph.cells), what, ESTIMATE_INSTEAD)

    def reduce(self, block: Scenarios, backend: Backend, workers: Workers) -> Columns:
        shares = self.zeros(block.request.spec, block.cells.rows)["shares"]
        for tile in block.cells.tiles():
            rows = np.arange(len(tile.masses[0]))[:, None, None, None]
            np.add.at(shares[tile.rows], (rows, block.rule.choose(tile.masses)), tile.masses.sum(axis=0))
            workers.advance(tile.masses[0].size / block.cells.count)
        return {"shares": shares}


class _SampledChoices(SampledPlan):
    def estimate(self, rows: Rows, scorer: Plan, workers: Workers) -> Columns:
        actions = np.arange(len(rows.decided.rule.actions))

        def tally(draws: Draws, firsts: Ints) -> Ints:
            owners = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(draws.rows)))
            places = owners * len(actions) + draws.action
            return np.bincount(places, minlength=len(firsts) * len(actions)).reshape(len(firsts), -1)

        return {"shares": self.to_tolerance(rows, scorer, tally, workers, len(actions)).share}
