"""The expected SDP of every candidate, from one set of draws.

It is the probability that the decision on (s, g) is the decision on (s, h), where g is the candidate's part of h.
The decision for each outcome g comes from ordinary inference, so only the probability is estimated.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Codes, Ints, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Key, all_codes, joint_codes
from tensorsdp.errors import Remedy, TooLargeError
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.candidates.trimming import best_threshold
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.protocols import Draws, Inferred, Plan, Request
from tensorsdp.methods.sampling.plan import SampledPlan
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.methods.sampling.stopping import Estimate, clopper_pearson
from tensorsdp.model.graphs import EvidencePattern, Read
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.states import BLANK


def with_candidates(request: Request, sampler: Sampler) -> EvidencePattern:
    """The pattern of a row that may also read the candidates. Those that had no column come first."""
    own = request.pattern
    task = request.task
    assert isinstance(task, ExpectedSdp)
    drawn = set(task.variables).intersection(sampler.pattern.observed)
    added = [name for name in task.variables if name in drawn and name not in own.observed]
    read = [
        max(how, Read.SOMETIMES) if name in drawn else how
        for name, how in zip(own.observed, own.read, strict=False)
    ]
    read = [*[Read.SOMETIMES] * len(added), *read, *own.read[len(read) :]]
    return EvidencePattern((*added, *own.observed), own.soft, tuple(read))


class SampledCandidates(SampledPlan):
    """`deciding` is a plan for the decision on a reading of the pattern that `with_candidates` gives."""

    def __init__(
        self, request: Request, inference: Plan, sampler: Sampler, scorer: Plan, deciding: Plan
    ) -> None:
        super().__init__(request, inference, sampler, scorer)
        assert isinstance(request.task, ExpectedSdp)
        spec = request.spec
        candidates = request.task.candidates
        self._deciding = deciding
        line = {name: at for at, name in enumerate(self.sampler.pattern.observed)}
        # The health of a sensor is blank in the draws of a row that does not read the sensor.
        key = {
            sensor.health: Key(line.get(sensor.health, -1), -1, sensor.mechanisms + 1)
            for sensor in spec.sensors
        }
        key |= {name: Key(line[name], 0, len(spec.network.states(name))) for name in spec.hidden}
        self._keys = [tuple(key[name] for name in each if name in line) for each in candidates]
        self._columns = with_candidates(request, sampler).observed
        outcomes = [math.prod(key.codes for key in keys) for keys in self._keys]
        self._listed = [at for at, count in enumerate(outcomes) if 1 < count <= tuning.LISTED_OUTCOMES]
        self._unlisted = [at for at, count in enumerate(outcomes) if count > tuning.LISTED_OUTCOMES]
        self._starts = np.cumsum([0, *(outcomes[at] for at in self._listed)])
        once = self.each * int(self._starts[-1])
        self.row_bytes += 16 * int(self._starts[-1])
        spec.options.check_limits(
            "deciding on each outcome of these candidates",
            Remedy("ask about fewer"),
            operations=once,
            memory=self.row_bytes,
        )
        self.count_work(
            self.once + once, self.each * (1 + len(self._unlisted)) + tuning.DRAWN_VARIABLE * len(candidates)
        )

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        present = rows.decided.action
        quiet = workers.scaled(0)
        table = self._outcomes(rows.evidence, "action", quiet)
        turns = (table != present[:, None]) & (table >= 0)
        may_turn = np.logical_or.reduceat(turns, self._starts[:-1], axis=1) if self._listed else turns

        def tally(draws: Draws) -> Ints:
            def count(actions: Ints) -> Ints:
                return draws.total(actions == draws.action)

            # Most candidates cannot change the decision, and for those it is the SDP.
            successes = np.repeat(count(present[draws.rows])[:, None], len(self._keys), axis=1)
            offsets = draws.rows * table.shape[1]
            for place in np.flatnonzero(may_turn[draws.rows[draws.firsts]].any(axis=0)).tolist():
                at = self._listed[place]
                places = offsets + self._starts[place]
                successes[:, at] = count(
                    table.take(places + joint_codes(self._keys[at], draws.evidence.codes))
                )
            for at in self._unlisted:
                given = self._only(self._keys[at], draws.evidence.codes)
                successes[:, at] = count(self._decide(rows.evidence.take(draws.rows), given, quiet)["action"])
            return successes

        return self.to_tolerance(rows, tally, workers)

    def _outcomes(self, evidence: Evidence, field: str, workers: Workers) -> NDArray[Any]:
        """`(rows, outcomes of the listed candidates)`: the "action" or the "reported" on each."""
        table = np.empty((evidence.rows, self._starts[-1]), np.int32 if field == "action" else float)
        lines = len(self.sampler.pattern.read)
        for part in spans(
            len(self._listed), tuning.DRAW_BYTES / (4 * lines * np.diff(self._starts).max(initial=1))
        ):
            keys = [self._keys[at] for at in self._listed[part]]
            outcomes = np.hstack([self._only(each, all_codes(each, lines)) for each in keys])
            for some in spans(evidence.rows, tuning.DRAW_BYTES / outcomes.nbytes):
                owners = np.repeat(np.arange(some.start, some.stop), outcomes.shape[1])
                found = self._decide(
                    evidence.take(owners), np.tile(outcomes, some.stop - some.start), workers
                )
                where = slice(self._starts[part.start], self._starts[part.stop])
                table[some, where] = found[field].reshape(-1, outcomes.shape[1])
        return table

    def _only(self, keys: Sequence[Key], codes: Codes) -> Codes:
        """Some draws, all blank but for the lines of these keys."""
        is_kept = np.isin(np.arange(len(codes)), [key.column for key in keys])
        return np.where(is_kept[:, None], codes, np.int32(BLANK))

    def _decide(self, evidence: Evidence, given: Codes, workers: Workers) -> Columns:
        """The decision on each row, once it also has the codes of a draw where it read nothing."""
        own = evidence.in_columns(self._columns)
        drawn = Evidence(given, (), self.sampler.pattern.observed, evidence.soft).in_columns(self._columns)
        is_open = (own.codes < 0) & own.columns_of(self._columns)[:, None]
        return self._deciding.run(own.with_codes(np.where(is_open, drawn.codes, own.codes)), workers)


class SampledTrimming(SampledCandidates):
    """One set of draws chooses each candidate's threshold. A second one measures it, so that luck is not counted."""

    def __init__(
        self, request: Request, inference: Plan, sampler: Sampler, scorer: Plan, deciding: Plan
    ) -> None:
        super().__init__(request, inference, sampler, scorer, deciding)
        if self._unlisted:
            raise TooLargeError(
                f"a new threshold is estimated only for sets with up to {tuning.LISTED_OUTCOMES:,} outcomes",
                Remedy("lower the budget"),
            )

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        rule = self.request.spec.rule
        every = np.arange(rows.evidence.rows)
        quiet = workers.scaled(0)
        # The last outcome is that of observing nothing.
        beliefs = np.column_stack([self._outcomes(rows.evidence, "reported", quiet), rows.decided.reported])
        where = [slice(beliefs.shape[1] - 1, beliefs.shape[1])] * len(self._keys)
        for place, at in enumerate(self._listed):
            where[at] = slice(self._starts[place], self._starts[place + 1])

        def tally(draws: Draws) -> Ints:
            """For each row, outcome and action, the draws that have them."""
            counts = [
                draws.histogram(
                    2 * joint_codes(self._keys[at], draws.evidence.codes) + draws.action, 2 * size
                )
                for at, size in zip(self._listed, np.diff(self._starts).tolist(), strict=True)
            ]
            return np.hstack([*counts, draws.histogram(draws.action, 2)])

        count = self.sampler.counter(rows, self.scorer, tally, workers, 2 * beliefs.shape[1])
        draws = np.full(len(every), max(1, min(self.usual, self.affordable // 2)))
        first, second = (count(every, n * draws, (n + 1) * draws).reshape(*beliefs.shape, 2) for n in (0, 1))
        thresholds, successes = np.zeros((2, len(every), len(where)))
        for row, (at, some) in itertools.product(every, enumerate(where)):
            _, thresholds[row, at] = best_threshold(rule, beliefs[row, some], *first[row, some].T)
            reaches = beliefs[row, some] >= thresholds[row, at] * SLACK
            successes[row, at] = np.where(reaches, *second[row, some].T).sum()
        lower, upper = clopper_pearson(successes, draws[:, None], self.error)
        return self.columns_of(Estimate(successes / draws[:, None], lower, upper, 2 * draws)) | {
            "threshold": thresholds
        }
