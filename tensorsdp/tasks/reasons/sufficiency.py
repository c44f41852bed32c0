"""The probability that a row's action is chosen, with some of its findings kept and the others drawn afresh.

A *trial* is one such set of kept findings. Under a rule on the network's own variables, the other findings are listed
where they have few joint states, and are drawn where they have many. A score or a predictor fills in its open inputs in
any case, so there a trial is an ordinary row.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints, spans
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.contraction.repeats import as_bytes
from tensorsdp.methods.columns import Columns, ends_of
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.own_rules.outcomes import ActionShare
from tensorsdp.methods.protocols import Draws, Inferred, Task
from tensorsdp.methods.routes.drawn import samplers
from tensorsdp.methods.same_decision import Inference
from tensorsdp.methods.sampling.rivals import Rivals
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.methods.sampling.stopping import Aim, draw_until_enough
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import SLACK

_PRIOR_TOLERANCE = 0.02

Shares = NDArray[np.void]
"""A record for each trial: the probability `share`, a `lower` bound on it, and whether that bound `is_sampled`."""
_SHARE = np.dtype([("share", float), ("lower", float), ("is_sampled", bool)])


class Trials(NamedTuple):
    kept: Evidence
    """The rows, without their other findings."""
    others: Bools
    """(columns, trials): those other findings."""
    action: Ints

    def take(self, some: Ints | slice) -> "Trials":
        return Trials(self.kept.take(some), self.others[:, some], self.action[some])


class Asker:
    """Runs tasks on the many readings that the searches make up from some rows. All of them get the same plans."""

    def __init__(self, engine: Engine, rows: int, columns: int, workers: Workers) -> None:
        self.engine = engine
        self.workers = workers
        self.columns = columns
        self._readings = rows * (1 + tuning.ASKED_A_FINDING * self.columns)

    def run(self, task: Task, readings: Evidence) -> Columns:
        return self.engine.run_in_a_search(task, self._readings, readings, self.workers)


def most_sets_seen(columns: int) -> int:
    """How many sets of one row's findings may get draws. Each gets that share of the row's chance of error.

    By the union bound, all their lower bounds then hold at once, whichever set the search goes on to choose. With n
    columns, and a beam of w sets:

        1       the empty set
        w · n²  the search has at most n rounds, and each adds any of n findings to each of w sets
        n²      at most n findings are taken out again, and each time at most n are tried

    A row's w is `EVERY_SET` over the joint states of its findings, or else `NARROWEST_BEAM`. With over
    `LISTED_FINDINGS` joint states, that gives the w below. A row with fewer has a wider beam, and needs draws only
    under the user's own rule. But then it has at most ten findings, and so fewer sets in all than this number.
    """
    width = max(tuning.EVERY_SET // tuning.LISTED_FINDINGS, tuning.NARROWEST_BEAM)
    return 1 + width * columns**2 + columns**2


def joint_states(asker: Asker, evidence: Evidence, cells: Bools) -> Floats:
    """For each row, those of some of its cells, which are `(columns, rows)`."""
    with np.errstate(over="ignore"):
        return np.prod(list(_states_of(asker, evidence, cells).values()), axis=0, dtype=float) * np.ones(
            evidence.rows
        )


def _states_of(asker: Asker, evidence: Evidence, cells: Bools) -> dict[str, Ints]:
    """As `Evidence.completions` takes them."""
    network = asker.engine.spec.network
    lines = zip(evidence.observed, cells, strict=False)
    return {name: np.where(line, len(network.states(name)), 1) for name, line in lines}


class Sufficiency(ABC):
    """It remembers its answers, since the search meets a set again by other paths."""

    def __init__(self, asker: Asker, levels: Floats) -> None:
        self._asker = asker
        self._spec = asker.engine.spec
        self._levels = levels
        self._looks = most_sets_seen(asker.columns)
        self._remembered: dict[bytes, Any] = {}

    def against_the_levels(self, trials: Trials) -> Shares:
        """With only as many draws as it takes to tell whether each reaches its action's level."""
        keys = self._keys(trials).tolist()
        new = {key: at for at, key in enumerate(keys) if key not in self._remembered}
        if new:
            found = self._measure(trials.take(np.array(list(new.values()))), as_verdict=True)
            self._remembered.update(zip(new, found.tolist(), strict=True))
        return np.array([self._remembered[key] for key in keys], _SHARE)

    def are_enough(self, trials: Trials) -> Bools:
        return self.against_the_levels(trials)["lower"] >= self._levels[trials.action] * SLACK

    def for_showing(self, trials: Trials, as_prior: bool = False) -> Shares:
        """The same shares, but exact where that is worth it for one set a row. A prior is estimated closely."""
        found = self.against_the_levels(trials)
        sampled = np.flatnonzero(found["is_sampled"])
        if len(sampled):
            _, firsts, places = np.unique(
                self._keys(trials.take(sampled)), return_index=True, return_inverse=True
            )
            distinct = trials.take(sampled[firsts])
            estimates = self._measure(distinct, as_verdict=False) if as_prior else found[sampled[firsts]]
            found[sampled] = self._exact_if_few(distinct, estimates, tuning.LISTED_TO_SHOW)[places]
        return found

    @abstractmethod
    def _keys(self, trials: Trials) -> NDArray[np.void]:
        """Trials with the same key have the same answer."""

    @abstractmethod
    def _measure(self, trials: Trials, as_verdict: bool) -> Shares: ...

    def _exact_if_few(self, trials: Trials, found: Shares, most: int) -> Shares:
        """Replace the answers of the trials whose other findings have at most so many joint states, if that can be."""
        return found


class UnderOwnRule(Sufficiency):
    def roughly(self, trials: Trials) -> Floats:
        """Only the probability, and from a few draws."""
        shares = np.zeros(len(trials.action))
        for some in grouped(np.arange(len(shares)), trials.action):
            task = ActionShare("auto", action=int(trials.action[some[0]]), most_asked=tuning.ROUGH_DRAWS)
            shares[some] = self._asker.run(task, trials.kept.take(some))["sdp"]
        return shares

    def _keys(self, trials: Trials) -> NDArray[np.void]:
        return as_bytes([trials.action[:, None], trials.kept.codes.T, *trials.kept.beside_codes])

    def _measure(self, trials: Trials, as_verdict: bool) -> Shares:
        found = np.zeros(len(trials.action), _SHARE)
        for some in grouped(np.arange(len(found)), trials.action):
            action = int(trials.action[some[0]])
            task = ActionShare("auto", action=action)
            if as_verdict:
                task = replace(task, looks=self._looks, level=float(self._levels[action]))
            columns = self._asker.run(task, trials.kept.take(some))
            found["share"][some] = columns["sdp"]
            found["lower"][some] = ends_of(columns)[0]
            found["is_sampled"][some] = columns.get("guarantee", 0) > 0
        return found


class UnderTheNetwork(Sufficiency):
    def _keys(self, trials: Trials) -> NDArray[np.void]:
        # A cell that the row never read stays unread, so it differs from one that is drawn afresh.
        others = np.packbits(trials.others.T, axis=1)
        return as_bytes([trials.action[:, None], trials.kept.codes.T, others, *trials.kept.beside_codes])

    def _measure(self, trials: Trials, as_verdict: bool) -> Shares:
        found = np.zeros(len(trials.action), _SHARE)
        many = np.flatnonzero(joint_states(self._asker, trials.kept, trials.others) > tuning.LISTED_FINDINGS)
        for some in grouped(many, np.unique(self._levels, return_inverse=True)[1][trials.action[many]]):
            found[some] = self._by_draws(trials.take(some), as_verdict)
        found = self._exact_if_few(trials, found, tuning.LISTED_FINDINGS)
        # Draws cannot tell on which side of the level a share lies that is very near it. A longer list can.
        level = self._levels[trials.action] * SLACK
        # Within a third of the interval's lower half, a share may well reach the level. Further off, that is rare.
        is_near = level - found["share"] < (found["share"] - found["lower"]) / 3
        close = np.flatnonzero(found["is_sampled"] & (found["lower"] < level) & is_near)
        found[close] = self._exact_if_few(trials.take(close), found[close], tuning.LISTED_IF_CLOSE)
        return found

    def _exact_if_few(self, trials: Trials, found: Shares, most: int) -> Shares:
        counts = joint_states(self._asker, trials.kept, trials.others)
        few = np.flatnonzero(counts <= most)
        copy_bytes = 4 * len(trials.others) + sum(each[:1].nbytes for each in trials.kept.logs) + 64
        chunks = (np.cumsum(counts[few]) * copy_bytes // tuning.DRAW_BYTES).astype(np.int64)
        for some in grouped(few, chunks):
            found["share"][some] = found["lower"][some] = self._by_listing(trials.take(some))
            found["is_sampled"][some] = False
        return found

    def _by_listing(self, trials: Trials) -> Floats:
        """The mass of the joint states of the other findings in which the action is chosen."""
        owners, copies = trials.kept.completions(_states_of(self._asker, trials.kept, trials.others))
        decided = self._asker.run(Inference(), copies)
        logs = np.nan_to_num(decided["log_evidence"], nan=-np.inf)
        largest = np.maximum.reduceat(logs, np.searchsorted(owners, range(len(trials.action))))
        masses = np.exp(logs - largest[owners])
        keeps_its_action = decided["action"] == trials.action[owners]
        return np.bincount(owners, masses * keeps_its_action) / np.bincount(owners, masses)

    def _by_draws(self, trials: Trials, as_verdict: bool) -> Shares:
        """The trials have one level. To draw findings is to draw h, in a query that has them for its H."""
        spec = self._spec
        findings = tuple(name for name in trials.kept.observed if name not in spec.rule.required)
        hiding = self._asker.engine.cache.get(
            ("hiding", findings),
            lambda: Engine(replace(spec, given=spec.readable, sensors=(), hidden=findings)),
        )
        request = hiding.request(Inference(), EvidencePattern.of(trials.kept), len(trials.action))
        found = np.zeros(len(trials.action), _SHARE)
        for kind, sampler in samplers(request, trials.kept):
            room = min(self._asker.workers.memory / 4, tuning.SAMPLED_BYTES) / sampler.row_bytes
            for some in spans(len(kind), room):
                found[kind[some]] = self._draw(sampler, trials.take(kind[some]), as_verdict)
        return found

    def _draw(self, sampler: Sampler, trials: Trials, as_verdict: bool) -> Shares:
        """As for a sampled SDP, the draws are made given the action's rivals, and weighed back."""
        spec = self._spec
        action = trials.action
        now = self._asker.run(Classes(), trials.kept)
        # Rivals that cannot hold cannot be drawn from. A posterior of ones makes every class a rival.
        actions, places = np.unique(action, return_inverse=True)
        are_rivals = np.array([spec.rule.rivals(each)[0] for each in actions.tolist()])[places]
        has_rivals = (now["classes"] * are_rivals).sum(axis=1) > 0
        posterior = np.where(has_rivals[:, None], now["classes"], 1)
        rivals = Rivals.of(spec.rule, trials.action, posterior, sampler)
        never_read = (trials.kept.codes < 0) & ~trials.others

        def terms_of(draws: Draws) -> Floats:
            # The sampler fills in every column. Those that the row never read are blanked again.
            readings = draws.evidence
            if never_read.any():
                readings = readings.without(never_read.take(draws.rows, axis=1))
            given = self._asker.run(Classes(), readings)["classes"].T
            return rivals.terms(draws.rows, given, spec.rule.choose(given) != action[draws.rows])

        rows = Inferred(trials.kept, spec.rule.decide(posterior.T), now["log_evidence"])
        count = rivals.counter(sampler, rows, None, terms_of, self._asker.workers)
        error = 1 - spec.options.confidence
        if as_verdict:
            level = self._levels[action[0]] * SLACK
            error /= self._looks
            aim = Aim(rivals.bound[:, None], partial(spec.tolerance, level=level), level, gives_up=True)
        else:
            aim = Aim(rivals.bound[:, None], lambda share: np.full_like(share, _PRIOR_TOLERANCE))
        most = max(1, min(int(spec.options.draw_work // sampler.each), tuning.MOST_FOR_A_SET))
        every = np.arange(trials.kept.rows)
        estimate = draw_until_enough(count, every, 1, aim, error, np.full(len(every), most))
        found = np.ones(len(every), _SHARE)
        found["share"] = estimate.share[:, 0]
        found["lower"] = estimate.lower[:, 0]
        return found
