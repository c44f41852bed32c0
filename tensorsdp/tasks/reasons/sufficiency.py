"""The probability that an action is chosen, with some of a row's findings known and the others drawn afresh."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints, spans
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.methods.choose import samplers
from tensorsdp.methods.columns import Collector, Columns, ends_of
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.protocols import Draws, Inferred, Task
from tensorsdp.methods.same_decision import Inference, SameDecision
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.methods.sampling.sdp import Rivals
from tensorsdp.methods.sampling.stopping import Aim, draw_until_enough
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.states import BLANK

_PRIOR_TOLERANCE = 0.02


class Trials(NamedTuple):
    """Some sets of findings."""

    known: Evidence
    others: Bools
    """(columns, trials): the findings that are drawn afresh."""
    action: Ints

    def take(self, some: Ints | slice) -> "Trials":
        return Trials(self.known.take(some), self.others[:, some], self.action[some])


class Asker:
    """Ordinary inference on the many readings that the searches make up from some rows."""

    def __init__(self, engine: Engine, pattern: EvidencePattern, rows: int, workers: Workers) -> None:
        self.engine = engine
        self.pattern = pattern
        self.workers = workers
        self._readings = rows * (1 + tuning.ASKED_A_FINDING * len(pattern.observed))

    def run(self, task: Task, readings: Evidence) -> Columns:
        return self.engine.run_in_a_search(task, self.pattern, self._readings, readings, self.workers)


class Sufficiency:
    """Each answer is `(trials, 3)`: the probability, a lower bound on it, and 1 if that bound is sampled.

    A set's draws depend on that set alone, and a row tries at most `looks` sets. Each gets that share of the row's
    chance of error, so all the bounds hold at once, whichever sets the search goes on to choose.
    """

    def __init__(self, asker: Asker, levels: Floats) -> None:
        self._asker = asker
        self._levels = levels
        self._spec = asker.engine.spec
        pattern = asker.pattern
        spec = self._spec
        columns = len(pattern.observed)
        self._sizes = np.array(
            [len(spec.network.states(name)) for name in pattern.observed] + [1] * len(pattern.soft), int
        )
        self._looks = (tuning.EVERY_SET // tuning.LISTED_FINDINGS + 1) * columns**2 + 1
        self._remembered: dict[bytes, Floats] = {}

    def joint_states(self, findings: Bools) -> Floats:
        """From `(columns, trials)`."""
        with np.errstate(over="ignore"):
            return np.where(findings, self._sizes[:, None], 1).prod(axis=0, dtype=float)

    def against_the_levels(self, trials: Trials) -> Floats:
        """With only as many draws as it takes to tell whether each reaches its action's level."""
        keys = self._keys(trials)
        new = {key: at for at, key in enumerate(keys) if key not in self._remembered}
        if new:
            found = self._measure(trials.take(np.array(list(new.values()))), as_verdict=True)
            self._remembered.update(zip(new, found, strict=True))
        return np.array([self._remembered[key] for key in keys]).reshape(-1, 3)

    def roughly(self, trials: Trials) -> Floats:
        """Under an `OwnRule`, only the probability, and from a few draws."""
        shares = np.zeros(len(trials.action))
        for some in grouped(np.arange(len(shares)), trials.action):
            task = SameDecision("auto", action=int(trials.action[some[0]]), most_asked=tuning.ROUGH_DRAWS)
            shares[some] = self._asker.run(task, trials.known.take(some))["sdp"]
        return shares

    def for_showing(self, trials: Trials, as_prior: bool = False) -> Floats:
        """The same, but exact wherever that is worth it for one set of each row. A prior gets a close estimate."""
        found = self.against_the_levels(trials)
        sampled = np.flatnonzero(found[:, 2])
        _, firsts, places = np.unique(self._keys(trials.take(sampled)), True, True)
        distinct = trials.take(sampled[firsts])
        if len(sampled):
            better = self._measure(distinct, as_verdict=False) if as_prior else found[sampled[firsts]]
            found[sampled] = self._exact_if_few(distinct, better, tuning.LISTED_TO_SHOW)[places]
        return found

    def _keys(self, trials: Trials) -> list[bytes]:
        known = trials.known
        rule = self._spec.rule
        cells = np.where(trials.others & (not rule.inputs), BLANK - 1, known.codes)
        parts = [np.vstack([trials.action, cells], dtype=np.int32).T, *known.beside_codes]
        joined = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts])
        return np.ascontiguousarray(joined).view(f"V{joined.shape[1]}")[:, 0].tolist()

    def _measure(self, trials: Trials, as_verdict: bool) -> Floats:
        found = np.zeros((len(trials.action), 3))
        if self._spec.rule.inputs:
            for some in grouped(np.arange(len(found)), trials.action):
                found[some] = self._by_own_rule(trials.take(some), as_verdict)
            return found
        many = np.flatnonzero(self.joint_states(trials.others) > tuning.LISTED_FINDINGS)
        for some in grouped(many, trials.action[many]):
            found[some] = self._by_draws(trials.take(some), as_verdict)
        self._exact_if_few(trials, found, tuning.LISTED_FINDINGS)
        level = self._levels[trials.action] * SLACK
        estimate, lower, is_sampled = found.T
        close = np.flatnonzero(
            (is_sampled == 1) & (lower < level) & (level - estimate < (estimate - lower) / 3)
        )
        found[close] = self._exact_if_few(trials.take(close), found[close], tuning.LISTED_IF_CLOSE)
        return found

    def _by_own_rule(self, trials: Trials, as_verdict: bool) -> Floats:
        """Such a rule draws all its open inputs in any case. The trials are of one action."""
        action = int(trials.action[0])
        level = float(self._levels[action]) if as_verdict else None
        task = SameDecision("auto", looks=self._looks if as_verdict else 1, level=level, action=action)
        found = self._asker.run(task, trials.known)
        return np.column_stack(
            [found["sdp"], ends_of(found)[0], found.get("guarantee", 0 * trials.action) > 0]
        )

    def _exact_if_few(self, trials: Trials, found: Floats, most: int) -> Floats:
        """Replace the answers of the trials whose other findings have at most so many joint states."""
        counts = self.joint_states(trials.others)
        few = np.flatnonzero((counts <= most) & (not self._spec.rule.inputs))
        cell_bytes = 4 * len(self._sizes) + sum(each[:1].nbytes for each in trials.known.logs) + 64
        for some in grouped(few, (np.cumsum(counts[few]) * cell_bytes // tuning.DRAW_BYTES).astype(np.int64)):
            owners, cells = trials.known.take(some).completed(
                np.where(trials.others[:, some], self._sizes[:, None], 1)
            )
            decided = self._asker.run(Inference(), cells)
            logs = np.nan_to_num(decided["log_evidence"], nan=-np.inf)
            masses = np.exp(
                logs - np.maximum.reduceat(logs, np.searchsorted(owners, range(len(some))))[owners]
            )
            kept = np.bincount(owners, masses * (decided["action"] == trials.action[some][owners]))
            found[some] = (kept / np.bincount(owners, masses))[:, None] * [1, 1, 0]
        return found

    def _by_draws(self, trials: Trials, as_verdict: bool) -> Floats:
        """The trials are of one action."""
        spec = self._spec
        pattern = self._asker.pattern
        collector = Collector(len(trials.action))
        findings = tuple(name for name in pattern.observed if name not in spec.rule.required)
        drawing = self._asker.engine.cache.get(
            ("drawing", findings),
            lambda: Engine(replace(spec, given=spec.readable, sensors=(), hidden=findings)),
        )
        for kind, sampler in samplers(
            drawing.request(Inference(), pattern, len(trials.action)), trials.known
        ):
            room = min(self._asker.workers.memory / 4, tuning.SAMPLED_BYTES) / sampler.row_bytes
            for some in spans(len(kind), room):
                collector.put(kind[some], {"found": self._draw(sampler, trials.take(kind[some]), as_verdict)})
        return collector.columns["found"]

    def _draw(self, sampler: Sampler, trials: Trials, as_verdict: bool) -> Floats:
        """As for a sampled SDP, the draws are made given the action's rivals, and weighed back."""
        spec = self._spec
        known, others, action = trials
        now = self._asker.run(Classes(), known)
        # Rivals that cannot hold cannot be drawn from. A posterior of ones makes every class a rival.
        posterior = np.where(
            (now["classes"] @ spec.rule.rivals(action[0])[0] > 0)[:, None], now["classes"], 1
        )
        rivals = Rivals.of(spec.rule, action, posterior, sampler)

        def tally(draws: Draws) -> Floats:
            codes = np.where(
                others.take(draws.rows, axis=1), draws.codes, known.codes.take(draws.rows, axis=1)
            )
            given = self._asker.run(
                Classes(), Evidence(codes, tuple(each[draws.rows] for each in known.logs))
            )["classes"]
            terms = (spec.rule.choose(given.T) != action[0]) * rivals.terms(draws.rows, given)
            return np.column_stack([np.add.reduceat(each, draws.firsts) for each in (terms, terms * terms)])

        rows = Inferred(
            known, spec.rule.decide(posterior.T), now["log_evidence"] + np.log(rivals.probability)
        )
        count = sampler.counter(rows, None, tally, self._asker.workers, 2, rivals.classes)
        scale = rivals.bound[:, None]
        error = 1 - spec.options.confidence
        every = np.arange(known.rows)
        if as_verdict:
            level = self._levels[action[0]] * SLACK
            error = error / self._looks
            aim = Aim(scale, partial(spec.tolerance, level=level), level, gives_up=True)
        else:
            aim = Aim(scale, lambda share: np.full_like(share, _PRIOR_TOLERANCE))
        most = np.full(
            known.rows, max(1, min(int(spec.options.draw_work // sampler.each), tuning.MOST_FOR_A_SET))
        )
        share, lower, *_ = draw_until_enough(count, every, 1, aim, error, most)
        return np.hstack([share, lower, np.ones_like(scale)])
