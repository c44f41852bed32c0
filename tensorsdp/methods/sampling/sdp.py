"""The SDP from draws, which are made given the rivals of the decision. `rivals.py` derives the formula."""

from functools import partial

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.methods.columns import Collector, Columns, with_interval
from tensorsdp.methods.protocols import Draws, Inferred, Plan, Request
from tensorsdp.methods.reach import cost_alone
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.plan import SampledPlan
from tensorsdp.methods.sampling.rivals import Rivals
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.methods.sampling.stopping import Aim, draw_until_enough, settled
from tensorsdp.model.rules.base import SLACK, Rule


def tells_classes(rule: Rule) -> bool:
    """Whether the reported number gives the posterior of the classes, so that no plan is needed for those."""
    return rule.cutoff is not None


class SampledSdp(SampledPlan):
    """Under `min_sdp`, a row is drawn for only until its verdict is clear.

    Where the task wants only that verdict, a row that Markov's inequality settles needs no draw. And a row is handed
    back as "unsettled" once its draws have cost as much as an exact plan would.

    Unless the rule `tells_classes`, `classes` is a plan for a row's posterior of them, and `scorer` gives a draw's.
    """

    def __init__(
        self,
        request: Request,
        inference: Plan,
        sampler: Sampler,
        scorer: Plan,
        classes: Plan | None,
    ) -> None:
        super().__init__(request, inference, sampler, scorer)
        assert isinstance(request.task, SameDecision)
        self._classes = classes
        self._task = request.task
        self._only_verdict = request.task.method == "verdict"

    def describe(self) -> str:
        draws = (
            "Exact draws of h, given the rivals of the decision and each with its exact Q(h), are made until"
        )
        if self.request.spec.levels is None:
            return f"{draws} a confidence interval is narrow enough."
        draws += " the SDP is clear of its level."
        if not self._only_verdict:
            return draws
        return f"A row whose probability is far from turning gets a proven bound. For the others: {draws}"

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        rule, action, reported = rows.decided
        spread = np.full(len(action), 0.0 if rule.estimates_spread else np.nan)
        collector = Collector(len(action), {"reported": reported, "action": action, "spread": spread})
        rivals = self._rivals(rows, workers.scaled(0))
        levels = self._levels()[action]
        lower = np.where(self.sampler.open_cells(rows.evidence) == 1, 1, 1 - rivals.bound)
        proven = lower >= (levels if self._only_verdict and not rule.estimates_spread else 1)
        lower = lower[proven]
        drawn = np.flatnonzero(~proven)
        guarantee = "certified" if self._only_verdict else self.method
        collector.put(proven, with_interval({"sdp": (lower + 1) / 2}, lower, np.ones_like(lower), guarantee))
        if len(drawn):
            found = self._by_draws(rows.take(drawn), rivals.take(drawn), levels[drawn], workers)
            collector.put(drawn, found)
        return collector.columns

    def _by_draws(self, rows: Inferred, rivals: Rivals, levels: Floats, workers: Workers) -> Columns:
        spec = self.request.spec
        rule, action, reported = rows.decided
        size = rows.evidence.rows
        spreads = []

        def terms_of(draws: Draws) -> Floats:
            turns = draws.action != action[draws.rows]
            if self._classes is None:
                posterior = _two_classes(rule, draws.action, draws.reported)
                turns = np.where(turns, draws.scores["sdp"], 1 - draws.scores["sdp"])
            else:
                posterior = draws.scores["classes"].T
            terms = rivals.terms(draws.rows, posterior, turns)
            if rule.estimates_spread:  # A draw that keeps the action adds nothing to it.
                turned = np.flatnonzero(terms)
                owners = draws.rows[turned]
                weighted = rule.spread(posterior[:, turned], action[owners], reported[owners])
                spreads.append(np.bincount(owners, weighted * terms[turned] / rivals.share[owners], size))
            return terms

        count = rivals.counter(self.sampler, rows, self.scorer, terms_of, workers)
        collector = Collector(size)
        most = self._most_draws(rows)
        for level in np.unique(levels).tolist():
            some = np.flatnonzero(levels == level)
            verdict = None if spec.levels is None else level
            aim = Aim(rivals.bound[some, None], partial(spec.tolerance, level=verdict), verdict)
            collector.put(
                some, self.columns_of(draw_until_enough(count, some, 1, aim, self.error, most[some]))
            )
        columns = collector.columns
        if spreads:
            columns["spread"] = rivals.probability * np.sum(spreads, axis=0) / columns["draws"]
        if self._only_verdict and self._task.level is None:
            columns["unsettled"] = ~settled(
                columns["lower"], columns["upper"], levels, spec.tolerance(level=levels)
            )
        return columns

    def _rivals(self, rows: Inferred, workers: Workers) -> Rivals:
        rule, action, reported = rows.decided
        if self._classes is None:
            posterior = _two_classes(rule, action, reported).T
        else:
            posterior = self._classes.run(rows.evidence, workers)["classes"]
        return Rivals.of(rule, action, posterior, self.sampler)

    def _most_draws(self, rows: Inferred) -> Ints:
        spec = self.request.spec
        most = np.full(rows.evidence.rows, self.affordable)
        if not self._only_verdict:
            return most
        exact = cost_alone(self.sampler.open_cells(rows.evidence), spec.rule)
        worth = np.where(exact < spec.options.max_work, exact / self.each, np.inf)
        return np.minimum(np.maximum(worth, tuning.TYPICAL_DRAWS), most).astype(np.int64)

    def _levels(self) -> Floats:
        """Each action's level, under the tie rule; or 1, which no interval reaches."""
        spec = self.request.spec
        if spec.levels is None:
            return np.ones(len(spec.rule.actions))
        return np.full(len(spec.levels), self._task.level or spec.levels) * SLACK


def _two_classes(rule: Rule, action: Ints, reported: Floats) -> Floats:
    """`(2, rows)`, where the reported number is the probability of one class."""
    both = np.array([reported, 1 - reported])
    is_first = rule.reported[:, 0] == 1
    return both if is_first.all() else np.where(is_first[action], both, both[::-1])
