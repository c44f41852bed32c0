"""Asking an `OwnRule` about a row with its open inputs filled in: in every way, or in ways that are drawn."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.contraction.evidence import Evidence, Verbatim, grouped
from tensorsdp.methods.columns import Collector, Columns, concatenate
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.protocols import Draws, Inferred, Outcomes, Plan, Request
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.plan import SampledPlan
from tensorsdp.methods.sampling.sampler import Sampler, open_states
from tensorsdp.methods.sampling.stopping import Aim, Count, clopper_pearson, draw_until_enough
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.rules.own import OwnRule

MOST_LISTED = 4096

_COUNTED_DRAWS = 2048  # For the joints that a ranking needs.
_CHOOSING = (
    32,
    1024,
    2**15,
)  # Draws to choose the action: at first; at most for a verdict; and at most otherwise.
_CLEAR_LEAD = 3.5  # In standard deviations.
_FRESH = 2**40  # The first of the draws that measure the action, which are not those that chose it.


def _verbatim(request: Request, evidence: Evidence) -> Verbatim:
    rule = request.spec.rule
    assert isinstance(rule, OwnRule)
    return rule.verbatim_in(request.pattern.observed, evidence)


def _open_inputs(request: Request, evidence: Evidence, verbatim: Verbatim) -> Ints:
    """As `open_states`. A strange cell is a gap to the network, but the rule has it, so it is not open."""
    states = open_states(request.spec, request.pattern.observed, evidence, request.spec.rule.inputs)
    return np.where(verbatim.places >= 0, 1, states)


def ways_to_complete(request: Request, evidence: Evidence) -> Floats:
    """For each row, the joint states of its open inputs; infinite if some value must be drawn."""
    rule = request.spec.rule
    verbatim = _verbatim(request, evidence)
    is_drawn = (verbatim.places[[name in rule.drawn for name in rule.inputs]] < 0).any(axis=0)
    with np.errstate(over="ignore"):
        return np.where(is_drawn, np.inf, _open_inputs(request, evidence, verbatim).prod(axis=0, dtype=float))


def with_inputs(request: Request) -> EvidencePattern:
    """The pattern of a completed row. The inputs that had no column come first."""
    observed, soft, *_ = request.pattern
    return EvidencePattern.general(
        (*(name for name in request.spec.rule.inputs if name not in observed), *observed), soft
    )


class _Counter:
    """Sums the weights of completed rows by their outcome, and by their states of each set of `joint_with`."""

    def __init__(self, request: Request, columns: Sequence[str]) -> None:
        spec = request.spec
        rule = request.spec.rule
        assert isinstance(rule, OwnRule)
        self._rule = rule
        self._lines = [columns.index(name) for name in rule.inputs]
        self.scopes = [(), *(request.task.joint_with(spec, request.pattern) or ())]
        self._digits = [
            [(columns.index(name), len(spec.network.states(name))) for name in scope] for scope in self.scopes
        ]
        self.sizes = [len(rule.actions) * math.prod(size for _, size in each) for each in self._digits]
        spec.options.check_limits("counting the outcomes of these candidates", memory=32 * sum(self.sizes))

    def outcome(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Ints:
        return self._rule.apply(codes[self._lines], verbatim, keys)

    def probabilities(
        self, owners: Ints, codes: Codes, verbatim: Verbatim, keys: Keys, weights: Any = 1
    ) -> Floats:
        """`(rows, actions)`: the sums of the rule's own probabilities. The owners are as for `sums`."""
        found = self._rule.probabilities(codes[self._lines], verbatim, keys)
        return np.column_stack([np.bincount(owners, each * weights) for each in found.T])

    def sums(self, owners: Ints, codes: Codes, outcome: Ints, weights: Floats | None = None) -> Floats:
        """`(rows, sizes of all scopes)`, where the owners count from 0 and never fall."""
        parts = []
        rows = int(owners[-1]) + 1
        for digits, size in zip(self._digits, self.sizes, strict=True):
            places = owners * len(self._rule.actions) + outcome
            for line, states in digits:
                places = places * states + np.maximum(codes[line], 0)  # Only a strange cell has no state.
            parts.append(np.bincount(places, weights, rows * size).reshape(rows, size))
        return np.hstack(parts, dtype=float)

    def joints(self, sums: Floats) -> list[Floats]:
        parts = np.split(
            sums / sums[:, : self.sizes[0]].sum(axis=1, keepdims=True), np.cumsum(self.sizes)[:-1], axis=1
        )
        return [each.reshape(len(sums), len(self._rule.actions), -1) for each in parts]


class ListedOutcomes(InferredPlan):
    """`weigher` gives ln Pr(s) for a row of the pattern that `with_inputs` gives."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, weigher: Plan) -> None:
        super().__init__(request, inference)
        self._weigher = weigher
        self._pattern = with_inputs(request)
        self._counter = _Counter(request, self._pattern.observed)
        self.operations = MOST_LISTED * weigher.operations
        self.memory = weigher.memory

    def describe(self) -> str:
        return f"The rule is asked about each of up to {MOST_LISTED:,} joint states of the open inputs."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        size = ways_to_complete(self.request, rows.evidence) * 16 * len(self._pattern.read) + 32 * sum(
            self._counter.sizes
        )
        parts = (np.cumsum(size) // min(2 * tuning.DRAW_BYTES, workers.memory / 8)).astype(np.int64)
        return concatenate(
            [self._answer(rows.take(some), workers) for some in grouped(np.arange(len(size)), parts)]
        )

    def _answer(self, rows: Inferred, workers: Workers) -> Columns:
        request = self.request
        evidence = rows.evidence
        rule = self.request.spec.rule
        lines = [self._pattern.observed.index(name) for name in rule.inputs]
        codes = np.pad(evidence.codes, ((len(self._pattern.read) - len(evidence.codes), 0), (0, 0)))
        verbatim = _verbatim(request, evidence)
        radices = np.ones_like(codes)
        radices[lines] = _open_inputs(request, evidence, verbatim)
        codes[lines] = np.where(verbatim.places >= 0, codes[lines], np.maximum(codes[lines], 0))
        owners, cells = Evidence(codes, evidence.logs).completed(radices)
        logs = self._weigher.run(cells, workers.scaled(0))["log_evidence"] - rows.log_evidence[owners]
        possible = np.flatnonzero(~np.isnan(logs))  # The rule is not asked about what cannot be.
        owners = owners[possible]
        codes = cells.codes[:, possible]
        completed = codes, verbatim.take(owners), np.zeros(len(owners), np.uint64)
        weights = np.exp(logs[possible])
        if request.task.averages_probabilities:
            sums = np.tile(
                self._counter.probabilities(owners, *completed, weights), len(self._counter.scopes)
            )
        else:
            sums = self._counter.sums(owners, codes, self._counter.outcome(*completed), weights)
        shares, *joints = self._counter.joints(sums)
        workers.advance(evidence.rows)
        outcomes = Outcomes(rule.choose(shares[:, :, 0].T).astype(np.int32), shares[:, :, 0], joints)
        return request.task.from_outcomes(request, outcomes, evidence)


class DrawnOutcomes(SampledPlan):
    """Some draws choose the action. Others then measure it, so that the luck of that choice is not counted."""

    def __init__(self, request: Request, inference: Plan, sampler: Sampler) -> None:
        super().__init__(request, inference, sampler, inference)
        self._counter = _Counter(request, sampler.pattern.observed)
        self.row_bytes += 32 * sum(self._counter.sizes)

    def describe(self) -> str:
        return "The open inputs are drawn from the network, and the rule is asked about each draw."

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        request = self.request
        counter = self._counter
        every = np.arange(rows.evidence.rows)
        verbatim = _verbatim(request, rows.evidence)
        actions = len(request.spec.rule.actions)

        def outcome_of(draws: Draws) -> Ints:
            return counter.outcome(draws.codes, verbatim.take(draws.rows), draws.keys)

        def tally(draws: Draws) -> Floats:
            owners = np.unique(draws.rows, return_inverse=True)[1]
            return counter.sums(owners, draws.codes, outcome_of(draws))

        def probabilities(draws: Draws) -> Floats:
            owners = np.unique(draws.rows, return_inverse=True)[1]
            return counter.probabilities(owners, draws.codes, verbatim.take(draws.rows), draws.keys)

        if request.task.averages_probabilities:
            count = self.sampler.counter(rows, None, probabilities, workers, actions)
            means = count(every, 0 * every, 0 * every + _COUNTED_DRAWS) / _COUNTED_DRAWS
            outcomes = Outcomes(means.argmax(axis=1), means, [means[:, :, None]], _COUNTED_DRAWS)
            return request.task.from_outcomes(request, outcomes, rows.evidence)
        count = self.sampler.counter(
            rows, None, lambda draws: draws.histogram(outcome_of(draws), actions), workers, actions
        )
        if isinstance(task := request.task, SameDecision) and task.action is not None:
            given = np.full(len(every), task.action, np.int32)
            measured = self._measured(count, given)
            return measured | {"action": given, "reported": measured["sdp"], "spread": np.nan * given}
        votes = self._votes(count, every)
        action = votes.argmax(axis=1).astype(np.int32)
        drawn = votes.sum(axis=1)
        if len(counter.scopes) > 1:
            sums = self.sampler.counter(rows, None, tally, workers, sum(counter.sizes))(
                every, 0 * every, 0 * every + _COUNTED_DRAWS
            )
            shares, *joints = counter.joints(sums)
            return request.task.from_outcomes(
                request, Outcomes(action, shares[:, :, 0], joints, _COUNTED_DRAWS), rows.evidence
            )
        columns = request.task.from_outcomes(
            request, Outcomes(action, votes / drawn[:, None], []), rows.evidence
        )
        if request.task.merges:  # Otherwise only the action is wanted.
            columns |= self._measured(count, action)
            columns["reported"], columns["draws"] = columns["sdp"], columns["draws"] + drawn.astype(np.int64)
            if (
                request.spec.levels is not None
            ):  # In a near tie, another action may be likelier than the one chosen.
                second = np.sort(np.pad(votes, ((0, 0), (1, 0))), axis=1)[:, -2]
                columns["upper"] = np.maximum(
                    columns["upper"],
                    np.where(_is_clear(votes), 0, clopper_pearson(second, drawn, self.error)[1]),
                )
        return columns

    def _votes(self, count: Count, rows: Ints) -> Floats:
        """How often each action came up, until one was clearly ahead. The level plays no part."""
        first, for_a_verdict, otherwise = _CHOOSING
        most = otherwise if self.request.spec.levels is None else for_a_verdict
        votes = count(rows, 0 * rows, 0 * rows + first)
        drawn = first
        while drawn < most and len(rows := rows[~_is_clear(votes[rows])]):
            votes[rows] += count(rows, 0 * rows + drawn, 0 * rows + 2 * drawn)
            drawn *= 2
        return votes

    def _measured(self, count: Count, action: Ints) -> Columns:
        spec = self.request.spec
        task = self.request.task
        collector = Collector(len(action))
        assert isinstance(task, SameDecision)

        def failures(rows: Ints, starts: Ints, stops: Ints) -> Floats:
            kept = count(rows, starts + _FRESH, stops + _FRESH)[np.arange(len(rows)), action[rows]]
            return (stops - starts - kept)[:, None]

        most = int(min(self.affordable, task.most_asked))
        is_verdict = (spec.levels if task.action is None else task.level) is not None
        levels = np.full(len(spec.rule.actions), task.level or spec.levels or 1)[action] * SLACK
        for level in np.unique(levels).tolist():
            some = np.flatnonzero(levels == level)
            verdict = level if is_verdict else None
            tolerance = partial(spec.tolerance, level=verdict)
            aim = Aim(np.ones((len(some), 1)), tolerance, verdict, gives_up=task.action is not None)
            found = draw_until_enough(failures, some, 1, aim, self.error, np.full(len(some), most))
            collector.put(some, self.columns_of(found))
        return collector.columns


def _is_clear(votes: Floats) -> Bools:
    second, first = np.sort(np.pad(votes, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    return first - second > _CLEAR_LEAD * np.sqrt(first + second)
