"""`calibrate`: levels of `min_sdp` whose promise holds on real cases, whatever the network is.

The order of a case's tests does not depend on the levels. So each case has a *score*: the highest SDP that any
decision other than its full one reaches along its path. A level above that cannot miss it. For each full decision, the
binomial tail says how many of its cases may lie above the level, as in split conformal prediction.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorsdp.backends.workers import Progress, Workers, working
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, ReadingError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import check_device
from tensorsdp.methods.columns import ends_of
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.arguments import check_share, is_number
from tensorsdp.model.rules.base import SLACK
from tensorsdp.model.spec import QuerySpec, for_each_decision
from tensorsdp.pages import Part, as_html, as_text
from tensorsdp.tasks.evaluate import stopping_task
from tensorsdp.tasks.observing.candidates import Candidates, members
from tensorsdp.tasks.observing.policy import CoveredCases, Policy
from tensorsdp.tasks.observing.ranking import Rank
from tensorsdp.tasks.observing.replay import Replay
from tensorsdp.text import counted, listing, quote

_ROUND_OFF = 1e-9  # A level lies this far above a score, since an exact SDP may differ in its last digits.
_ROUNDS, _LEAST_DOUBT = 10, 1e-4  # Of halving, in the logarithm of 1 − level; and where that halving starts.
_NO_CHANCE = 10  # With so many gaps and so many values, a column does not mirror a test's gaps by chance.
_CLOSE_ENOUGH = 0.1  # The halving ends once the level is known to within this share of 1 − level.


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `calibrate` returns."""

    min_sdp: dict[Any, float]
    """`{decision: level}`, as low as the guarantee allows."""
    query: Any
    """The same `Query`, with those levels."""
    replay: Replay
    """Of the cases under it."""

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        levels = ", ".join(f"{key!r}: {level:.6g}" for key, level in self.min_sdp.items())
        return [f"min_sdp={{{levels}}}", *self.replay.summary()._parts()]


def calibrated(
    spec: QuerySpec, reader: EvidenceReader, tests: Candidates, miss: Any, confidence: Any, progress: Progress
) -> QuerySpec:
    """The spec with its levels."""
    shares = for_each_decision(spec.rule, "miss", miss, _check_miss)
    confidence = check_share("confidence", confidence)
    check_device(spec, Rank(tests, False))
    if tests.by == "expected_sdp":  # Its estimates choose the tests, so they must not follow the level.
        spec = spec.with_options(tolerance=spec.tolerance(0.5))
    engine = Engine(spec.with_levels((0.5,) * len(shares)))
    evidence, invalid, _ = reader.chunk(slice(0, reader.rows))
    evidence = evidence if invalid is None else evidence.take(~invalid)
    if spec.observed is None:
        _refuse_mirrors(spec.as_given(evidence.observed), evidence, tests)
    with working(spec, reader.rows, progress) as workers:
        full = (
            engine.run(Inference(), evidence, workers.scaled(0))["action"]
            if evidence.rows
            else np.zeros(0, int)
        )
        allowed = _misses_allowed(
            spec, np.bincount(full[full >= 0], minlength=len(shares)), shares, confidence
        )
        workers.advance(reader.rows - evidence.rows)
        cases, steps = _wrong_steps(engine, evidence, tests, full, workers)
        needed = np.zeros(len(shares))
        for action, most in allowed.items():
            own = np.flatnonzero(full[cases] == action)
            needed[action] = _level_above(engine, steps.take(own), cases[own], most, workers.scaled(0))
            if needed[action] >= 1:
                raise QueryError(
                    f"no level keeps the misses of {quote(spec.rule.actions[action])} under {shares[action]:g}: "
                    f"in more than {counted(most, 'such case')}, the network is certain of another decision, and wrong",
                    Remedy("raise {}", "miss"),
                    Remedy("use a network that rules out less, such as a learned one"),
                )
    # A decision's level guards the cases of all the others.
    return spec.with_levels(
        tuple(float(np.delete(needed, at).max(initial=_ROUND_OFF)) for at in range(len(shares)))
    )


def _check_miss(keyword: str, share: Any) -> float:
    """A share of 1 asks nothing for a decision."""
    return 1.0 if is_number(share) and share == 1 and keyword != "miss" else check_share(keyword, share)


def _refuse_mirrors(columns: tuple[str, ...], evidence: Evidence, tests: Candidates) -> None:
    """A column that says whether a test was taken would give a replay what a new case cannot know yet."""
    tested = {name for test in tests.names for name in members(test)}
    codes = dict(zip(columns, evidence.codes, strict=False))
    gaps = {name: line < 0 for name, line in codes.items() if name in tested}
    test_with = {
        each.tobytes(): name for name, each in gaps.items() if min(each.sum(), (~each).sum()) >= _NO_CHANCE
    }
    mirrors = {
        name: test_with[key]
        for name, line in codes.items()
        if name not in tested and line.min(initial=0) >= 0 and line.max(initial=0) == 1
        for key in ((line == 0).tobytes(), (line == 1).tobytes())
        if key in test_with
    }
    if mirrors:
        raise ReadingError(
            f"each of the columns {listing(mirrors)} only says whether a test was taken, such as "
            f"{quote(next(iter(mirrors.values())))}. That is not known before testing, so the promise would not hold",
            Remedy("list them under {}", "ignore"),
            Remedy("name the evidence with {} if they are known beforehand", "observed"),
        )


def _misses_allowed(
    spec: QuerySpec, counts: Ints, shares: tuple[float, ...], confidence: float
) -> dict[int, int]:
    """For each decision that has a promise, how many of its cases may be missed.

    Take the n cases of one full decision, and set the level just above all but k of their scores. Suppose that a share
    above `miss` of future cases had a score at that level or higher. Then each of the n had a chance above `miss` of
    lying there too, and yet at most k did. The probability of that is below the binomial tail Pr(Bin(n, miss) ≤ k). So
    k is the largest number for which that tail is at most the chance of error. The decisions share that chance equally,
    so that by the union bound all their promises hold together.
    """
    from scipy.special import bdtr

    promised = [at for at, share in enumerate(shares) if share < 1]
    allowed = {}
    for action in sorted(promised, key=counts.__getitem__):
        error = (1 - confidence) / len(promised)
        count = int(counts[action])
        share = shares[action]
        allowed[action] = int(np.count_nonzero(bdtr(np.arange(count), count, share) <= error)) - 1
        if allowed[action] < 0:
            # Even k = 0 needs (1 − miss)^n ≤ error. That is solved for n, and for miss.
            needed = math.ceil(math.log(error) / math.log1p(-share))
            least = 1 - error ** (1 / max(count, 1e-9))
            raise QueryError(
                f"too few cases: {count:,} have the full decision {quote(spec.rule.actions[action])}, and to "
                f"promise that at most {share:g} of such cases are missed, with confidence {confidence:g}, "
                f"takes {needed:,}",
                Remedy("give more cases"),
                Remedy(f"raise its {{}} to {math.ceil(least * 1000) / 1000:g}", "miss"),
            )
    return allowed


def _wrong_steps(
    engine: Engine, evidence: Evidence, tests: Candidates, full: Ints, workers: Workers
) -> tuple[Ints, Evidence]:
    """Take every case through all its tests. Gives the case and the reading of each step with another decision."""
    cases = CoveredCases(engine.spec, evidence, tests)
    owners = [np.zeros(0, np.intp)]
    covered = [cases.is_covered[:, :0]]
    left = float(evidence.rows)
    for turn in Policy(tests, levels=None).turns(engine, cases, np.flatnonzero(full >= 0), workers.scaled(0)):
        is_wrong = turn.action != full[turn.tested]
        owners.append(turn.tested[is_wrong])
        covered.append(turn.was_covered[:, is_wrong])
        done = len(turn.tested) / max(len(tests.names), 1)
        workers.advance(done)
        left -= done
    workers.advance(max(left, 0))
    rows = np.concatenate(owners)
    return rows, evidence.take(rows).without(np.hstack(covered))


def _level_above(engine: Engine, steps: Evidence, cases: Ints, most: int, workers: Workers) -> float:
    """The lowest level found at which at most so many of the cases could stop at one of these steps.

    Where a verdict is sampled, a step's score is the upper end of its interval: the same draws give the same interval
    at every level, and a verdict is refused as soon as that end is below its level. So the promise holds for the draws
    too. Verdicts at a few levels narrow the intervals that matter.
    """
    _, cases = np.unique(cases, return_inverse=True)
    if cases.max(initial=-1) < most:
        return _ROUND_OFF

    def decisive(scores: Floats) -> float:
        of_cases = np.zeros(cases.max() + 1)
        np.maximum.at(of_cases, cases, scores)
        return float(np.sort(of_cases)[-1 - most])

    task = stopping_task(engine.spec)
    highest = np.zeros(steps.rows)
    for looks in (task.looks, 1):  # As `replay` asks, and as `evaluate` does.
        lower = np.zeros(steps.rows)
        upper = np.ones(steps.rows)
        level = 0.0
        is_exact = np.zeros(steps.rows, bool)
        for _ in range(_ROUNDS):
            low = decisive(lower)
            high = decisive(upper)
            last = level
            level = 1 - math.sqrt((1 - low) * max(1 - high, min(_LEAST_DOUBT, (1 - low) / 100)))
            open_steps = np.flatnonzero((lower < level) & (upper > level))
            if high - low <= (1 - high) * _CLOSE_ENOUGH or level == last or not len(open_steps):
                break
            found = engine.run(replace(task, looks=looks, level=level), steps.take(open_steps), workers)
            below, above = ends_of(found)
            is_exact[open_steps] = below == above
            if (tolerance := engine.spec.options.tolerance) is not None:
                # An interval that is this narrow ends the draws at every level, so it passes none above its lower end.
                above = np.where(above - below <= 2 * tolerance, below, above)
            lower[open_steps] = np.maximum(lower[open_steps], below)
            upper[open_steps] = np.minimum(upper[open_steps], above)
        highest = np.maximum(highest, upper)
        if is_exact.all():
            break
    return decisive(highest) / SLACK + _ROUND_OFF
