"""The outcomes of an `OwnRule`, estimated from completions that are drawn from the network.

The action is the outcome that some first draws give most often. Those draws have favoured it by luck too, so its
probability is then measured on other draws.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Collector, Columns
from tensorsdp.methods.own_rules.outcomes import ActionShare, OutcomeCounter
from tensorsdp.methods.protocols import Draws, Inferred, Outcomes, Plan, Request
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.plan import SampledPlan
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.methods.sampling.stopping import Aim, Count, clopper_pearson, draw_until_enough
from tensorsdp.model.rules.base import SLACK

_COUNTED_DRAWS = 2048  # For the joints that a ranking needs, and for the mean of a model's probabilities.
_FIRST_COUNTED = 256
_ENOUGH_OTHERS = 32  # Draws with another outcome than the commonest. It is those that tell the tests apart.
_FIRST_VOTES = 32
_MOST_VOTES = 2**15
_MOST_VOTES_FOR_A_VERDICT = 1024  # A near tie is not stable, whichever action wins it.
_CLEAR_LEAD = 3.5  # In standard deviations.
_FRESH = 2**40  # The number of the first draw that measures the action. The votes never get so far.


class DrawnOutcomes(SampledPlan):
    def __init__(self, request: Request, inference: Plan, sampler: Sampler) -> None:
        super().__init__(request, inference, sampler, inference)
        self._counter = OutcomeCounter(request)
        self.row_bytes += 32 * self._counter.width

    def describe(self) -> str:
        return "The open inputs are drawn from the network, and the rule is asked about each draw."

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        task = self.request.task
        if task.averages_probabilities:
            outcomes = self._counted(rows, self._counter.sums_of_probabilities, workers)
            return task.from_outcomes(self.request, outcomes, rows.evidence)

        count = self._votes_counter(rows, workers)
        if isinstance(task, ActionShare):
            action = np.full(rows.evidence.rows, task.action, np.int32)
            measured = self._measured(count, action)
            return measured | {
                "action": action,
                "reported": measured["sdp"],
                "spread": np.full(len(action), np.nan),
            }

        votes = self._votes(count, rows.evidence.rows)
        action = votes.argmax(axis=1).astype(np.int32)
        if self._counter.has_joints:
            outcomes = self._counted(rows, self._counter.sums, workers)._replace(action=action)
        else:
            outcomes = Outcomes(action, votes / votes.sum(axis=1, keepdims=True), [])
        columns = task.from_outcomes(self.request, outcomes, rows.evidence)
        wants_the_sdp = task.merges and not self._counter.has_joints
        return columns | self._sdp(count, votes, action) if wants_the_sdp else columns

    def _completed(self, rows: Inferred, draws: Draws) -> Evidence:
        """Some draws, with the cells of their rows as those were read."""
        verbatim = rows.evidence.verbatim
        return (
            draws.evidence
            if verbatim is None
            else replace(draws.evidence, verbatim=verbatim.take(draws.rows))
        )

    def _counted(
        self, rows: Inferred, sums: Callable[[Ints, Evidence, Keys], Floats], workers: Workers
    ) -> Outcomes:
        """`sums` is a method of the counter."""

        def tally(draws: Draws) -> Floats:
            return sums(
                np.unique(draws.rows, return_inverse=True)[1],
                self._completed(rows, draws),
                draws.scores["keys"],
            )

        count = self.sampler.counter(rows, None, tally, workers, self._counter.width)
        every = np.arange(rows.evidence.rows)
        if self.request.task.only_ranks:
            return self._counter.as_outcomes(self._enough_to_rank(count, every))
        return self._counter.as_outcomes(_between(count, every, 0, _COUNTED_DRAWS), _COUNTED_DRAWS)

    def _enough_to_rank(self, count: Count, rows: Ints) -> Floats:
        """A row's draws are doubled while another outcome has come up, but too seldom to show what leads to it."""
        drawn = _FIRST_COUNTED
        sums = _between(count, rows, 0, drawn)
        while drawn < _COUNTED_DRAWS:
            others = drawn - sums[rows, : len(self.request.spec.rule.actions)].max(axis=1)
            if not len(rows := rows[(others > 0) & (others < _ENOUGH_OTHERS)]):
                break
            sums[rows] += _between(count, rows, drawn, 2 * drawn)
            drawn *= 2
        return sums

    def _votes_counter(self, rows: Inferred, workers: Workers) -> Count:
        """It counts how often each outcome comes up."""
        actions = len(self.request.spec.rule.actions)

        def tally(draws: Draws) -> Ints:
            return draws.histogram(
                self._counter.outcomes(self._completed(rows, draws), draws.scores["keys"]), actions
            )

        return self.sampler.counter(rows, None, tally, workers, actions)

    def _votes(self, count: Count, rows: int) -> Floats:
        """`(rows, actions)`. A row's draws are doubled until one outcome is clearly ahead. The level plays no part."""
        most = _MOST_VOTES if self.request.spec.levels is None else _MOST_VOTES_FOR_A_VERDICT
        drawn = _FIRST_VOTES
        votes = _between(count, np.arange(rows), 0, drawn)
        unclear = np.flatnonzero(~_has_a_clear_lead(votes))
        while drawn < most and len(unclear):
            votes[unclear] += _between(count, unclear, drawn, 2 * drawn)
            drawn *= 2
            unclear = unclear[~_has_a_clear_lead(votes[unclear])]
        return votes

    def _sdp(self, count: Count, votes: Floats, action: Ints) -> Columns:
        """Under such a rule, the SDP is the probability of the action."""
        columns = self._measured(count, action)
        voted = votes.sum(axis=1)
        columns["reported"] = columns["sdp"]
        columns["draws"] += voted.astype(np.int64)
        if self.request.spec.levels is not None:
            # A verdict stops voting early, so in a near tie the runner-up may be the likeliest outcome. The true SDP
            # is then its probability, which the interval must cover too.
            of_runner_up = clopper_pearson(_first_and_second(votes)[1], voted, self.error)[1]
            columns["upper"] = np.maximum(
                columns["upper"], np.where(_has_a_clear_lead(votes), 0, of_runner_up)
            )
        return columns

    def _measured(self, count: Count, action: Ints) -> Columns:
        """An interval for the probability of each row's action, from fresh draws."""
        spec = self.request.spec
        task = self.request.task
        assert isinstance(task, SameDecision)

        def failures(rows: Ints, starts: Ints, stops: Ints) -> Floats:
            successes = count(rows, starts + _FRESH, stops + _FRESH)[np.arange(len(rows)), action[rows]]
            return (stops - starts - successes)[:, None]

        is_given = isinstance(task, ActionShare)
        most = (
            int(min(self.affordable, task.most_asked)) if isinstance(task, ActionShare) else self.affordable
        )
        is_verdict = (task.level if is_given else spec.levels) is not None
        levels = np.full(len(spec.rule.actions), task.level or spec.levels or 1)[action] * SLACK
        collector = Collector(len(action))
        for level in np.unique(levels).tolist():
            some = np.flatnonzero(levels == level)
            verdict = level if is_verdict else None
            aim = Aim(np.ones((len(some), 1)), partial(spec.tolerance, level=verdict), verdict, task.gives_up)
            found = draw_until_enough(failures, some, 1, aim, self.error, np.full(len(some), most))
            collector.put(some, self.columns_of(found))
        return collector.columns


def _between(count: Count, rows: Ints, start: int, stop: int) -> Floats:
    """The count of each of these rows' draws, from the number `start` up to `stop`."""
    return count(rows, np.full(len(rows), start), np.full(len(rows), stop))


def _first_and_second(votes: Floats) -> tuple[Floats, Floats]:
    """The two highest counts of each row. With a single outcome, the second is 0."""
    rising = np.sort(np.pad(votes, ((0, 0), (1, 0))), axis=1)
    return rising[:, -1], rising[:, -2]


def _has_a_clear_lead(votes: Floats) -> Bools:
    """If two outcomes were equally likely, the difference of their n votes would have the deviation √n."""
    first, second = _first_and_second(votes)
    return first - second > _CLEAR_LEAD * np.sqrt(first + second)
