"""The SDP from draws: the share of them on which the decision stands."""

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Collector, Columns, with_interval
from tensorsdp.methods.protocols import Draws, Inferred, Plan, Request
from tensorsdp.methods.reach import cost_alone
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.plan import SampledPlan
from tensorsdp.methods.sampling.sampler import Sampler, Tally
from tensorsdp.methods.sampling.stopping import settled, to_verdict
from tensorsdp.model.rules.base import SLACK


class SampledSdp(SampledPlan):
    """Under `min_sdp`, a row is drawn for only until its verdict is clear.

    Where the task wants only that verdict, a row that Markov's inequality settles needs no draw. And a row is handed
    back as "unsettled" once its draws have cost as much as an exact plan would.

    `classes` gives the posterior of the classes, for a rule whose spread the draws must estimate too.
    """

    def __init__(
        self, request: Request, inference: Plan, sampler: Sampler, scorer: Plan, classes: Plan | None
    ) -> None:
        super().__init__(request, inference, sampler, scorer)
        self._classes, self._only_verdict = classes, request.task.method == "verdict"

    def describe(self) -> str:
        if self.request.spec.levels is None:
            return super().describe()
        draws = "Exact draws from Pr(H | s), each with its exact Q(h), are made until the SDP is clear of its level."
        if not self._only_verdict:
            return draws
        return f"A row whose probability is far from turning gets a proven bound. For the others: {draws}"

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        rule, action, reported = rows.decided
        spread = np.full(len(action), np.nan if self._classes is None else 0.0)
        collector = Collector(len(action), {"reported": reported, "action": action, "spread": spread})
        if self._only_verdict:
            lower, guarantee = rule.least_sdp(rows.decided), "certified"
            proven = lower >= self._levels()[action]
        else:
            lower, guarantee = np.ones(len(action)), self.method
            proven = self.sampler.open_cells(rows.evidence) == 1
        lower, (drawn,) = lower[proven], np.nonzero(~proven)
        collector.put(proven, with_interval({"sdp": (lower + 1) / 2}, lower, np.ones_like(lower), guarantee))
        workers.advance(len(lower))
        if len(drawn):
            collector.put(drawn, super().answer(rows.take(drawn), workers))
        return collector.columns

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        task, spreads = self.request.task, []
        assert isinstance(task, SameDecision)

        def tally(draws: Draws) -> Ints:
            if self._classes is not None:
                spreads.append(self._spread(self._classes, rows, draws, workers.scaled(0)))
            return task.tally(rows.decided, draws)

        columns = (self.to_tolerance if self.request.spec.levels is None else self._to_verdict)(
            rows, tally, workers
        )
        if spreads:
            columns["spread"] = np.sum(spreads, axis=0) / columns["draws"]
        return columns

    def _to_verdict(self, rows: Inferred, tally: Tally, workers: Workers) -> Columns:
        spec, action = self.request.spec, rows.decided.action
        levels, tolerances = self._levels()[action], spec.tolerances[action]
        count, collector = self.sampler.counter(rows, self.scorer, tally, workers), Collector(len(action))
        most = np.full(len(action), self.affordable)
        if self._only_verdict:
            exact = cost_alone(self.sampler.open_cells(rows.evidence), spec.rule)
            worth = np.where(exact < spec.options.max_work, exact / self.each, np.inf)
            most = np.minimum(np.maximum(worth, tuning.TYPICAL_DRAWS), most).astype(np.int64)
        for level in np.unique(levels).tolist():
            (some,) = np.nonzero(levels == level)
            found = to_verdict(
                count, some, level, float(tolerances[some[0]]), self.error, self.affordable, most[some]
            )
            collector.put(some, self.columns_of(found))
        columns = collector.columns
        if self._only_verdict:
            columns["unsettled"] = ~settled(columns["lower"], columns["upper"], levels, tolerances)
        return columns

    def _levels(self) -> Floats:
        """Each action's level, under the tie rule."""
        return np.array(self.request.spec.levels) * SLACK

    @staticmethod
    def _spread(classes: Plan, rows: Inferred, draws: Draws, workers: Workers) -> Floats:
        """What some draws add to each row's spread. One that keeps the row's action adds nothing."""
        rule, action, reported = rows.decided
        (differing,) = np.nonzero(draws.action != action[draws.rows])
        if not len(differing):
            return np.zeros(len(action))
        owners = draws.rows[differing]
        readings = Evidence(
            draws.codes.take(differing, axis=1), tuple(each[owners] for each in rows.evidence.logs)
        )
        posterior = classes.run(readings, workers)["classes"].T
        return np.bincount(
            owners, rule.spread(posterior, action[owners], reported[owners]), len(action)
        ).astype(float)
