"""Whether some fully tested cases show a promise to be kept or broken."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from tensorsdp.methods.sampling.stopping import clopper_pearson
from tensorsdp.model.promise import NEVER, Promise
from tensorsdp.text import name_of, percent

_MOST_CASES = 10**7
_STEP = 1.05  # Between the numbers of cases that are tried.

Tally = Counter[tuple[int, int, int]]
"""Cases by their group, their action at the stop, and their full action."""


class Finding(NamedTuple):
    """What some cases say of one promised share."""

    what: str
    """The full decision, and any group, in words."""
    share: float
    missed: int
    cases: int
    lower: float
    upper: float


class Verdict(NamedTuple):
    name: str
    """ "kept", "broken" or "undecided"."""
    cases_needed: int | None
    """If undecided: about how many cases would tell, at these rates. None if no number within reach would."""
    sentence: str


def verdict_on(promise: Promise, tally: Tally, cases: int) -> Verdict:
    """Each promised share gets two one-sided tests, each with an equal part of the chance of error.

    If every share holds, each is shown to be too high with at most its part, so by the union bound the promise is
    called broken with at most the whole. If any share is too high, "kept" needs its own test to err.
    """
    promised = sum(share < 1 for share in promise.miss.values()) * len(promise.levels)
    error = (1 - promise.confidence) / max(promised, 1)
    findings = _findings(promise, tally, error)
    of_these = "So few cases" if cases == 1 else f"These {cases:,} cases"
    if broken := [each for each in findings if each.lower > each.share]:
        worst = max(broken, key=lambda each: each.lower / each.share)
        return Verdict(
            "broken",
            None,
            f"The verdict: broken. {of_these} show more misses than were promised. {_in_words(worst)} That is too many "
            "to be chance. Stop relying on the rule, and calibrate it again on recent cases.",
        )
    unsettled = [each for each in findings if each.upper > each.share]
    if not unsettled:
        return Verdict(
            "kept", None, f"The verdict: kept. {of_these} show that every share is within the promise."
        )
    # One share above its limit is enough to break the promise, but all must be below theirs to keep it.
    above = [each for each in unsettled if each.missed > each.share * each.cases]
    times = {each: _times_as_many(each, error) for each in above or unsettled}
    telling = (min if above else max)(times, key=times.__getitem__)
    needed = None
    advice = "No number of cases within reach is likely to tell."
    if cases and times[telling] * cases <= _MOST_CASES:
        needed = _rounded_up(times[telling] * cases)
        advice = f"At these rates, about {needed:,} cases would tell."
    return Verdict(
        "undecided",
        needed,
        f"The verdict: undecided. {of_these} do not show that the promise is broken, but are too few to show that it "
        f"is kept. {_in_words(telling)} {advice}",
    )


def _findings(promise: Promise, tally: Tally, error: float) -> list[Finding]:
    cases: Counter[tuple[int, int]] = Counter()
    missed: Counter[tuple[int, int]] = Counter()
    for (group, stop, full), count in tally.items():
        cases[group, full] += count
        missed[group, full] += count * (stop != full)
    findings = []
    for group, (name, levels) in enumerate(promise.levels.items()):
        for action, (decision, share) in enumerate(promise.miss.items()):
            cannot_be_missed = (np.delete(levels, action) == NEVER).all()
            if share < 1 and not cannot_be_missed:
                what = f"“{name_of(decision)}”" + (
                    f" in the group “{name}”" if promise.groups is not None else ""
                )
                counts = missed[group, action], cases[group, action]
                findings.append(
                    Finding(what, share, *counts, *map(float, clopper_pearson(*counts, 2 * error)))
                )
    return findings


def _times_as_many(finding: Finding, error: float) -> float:
    """How many times its cases would settle a share, if they were missed at the same rate. No case counts as one."""
    cases = max(finding.cases, 1)
    tried = cases * _STEP ** np.arange(1, math.log(_MOST_CASES, _STEP))
    lower, upper = clopper_pearson(tried * finding.missed / cases, tried, 2 * error)
    settles = (lower > finding.share) | (upper <= finding.share)
    return float(tried[settles.argmax()] / cases) if settles.any() else math.inf


def _in_words(finding: Finding) -> str:
    if not finding.cases:
        return f"For none of them do all the tests give {finding.what}."
    return (
        f"Of the {finding.cases:,} for which all the tests give {finding.what}, {finding.missed:,} "
        f"({percent(finding.missed / finding.cases)}) stopped early on another decision, where at most "
        f"{percent(finding.share)} may."
    )


def _rounded_up(count: float) -> int:
    """To two digits."""
    unit = 10 ** max(0, math.floor(math.log10(count)) - 1)
    return math.ceil(count / unit) * unit
