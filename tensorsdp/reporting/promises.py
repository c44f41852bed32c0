"""The parts of a report on a stopping rule: its promise, and how it did on past cases."""

from collections.abc import Iterator
from typing import NamedTuple

from tensorsdp.model.promise import Promise
from tensorsdp.model.spec import QuerySpec
from tensorsdp.pages import Grid, Part
from tensorsdp.tasks.observing.candidates import members
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.text import counted, in_a_sentence, percent

_MOST_DECISIONS = 25


class Callout(NamedTuple):
    """A paragraph that stands out."""

    headline: str
    text: str
    verdict: str = ""
    """It gives the colour."""


def lead(spec: QuerySpec, promise: Promise, summary: ReplaySummary | None) -> Iterator[Part | Callout]:
    """For someone who must approve the rule, and will read no further."""
    promised, basis = promise.sentences()
    yield (
        "This rule orders tests one at a time, and stops once the rest are unlikely to change the decision. That saves "
        "tests, but it sometimes ends on another decision than all the tests would have given."
    )
    yield Callout("The promise:", promised.partition(": ")[2])
    if summary is None or summary.verdict is None:
        yield "The promise has not been checked on this page. That takes later cases which had all their tests."
    else:
        headline, _, text = summary._lead()[1].partition(". ")
        yield Callout(f"{headline}.", text, summary.verdict)
    yield basis
    tests = in_a_sentence([" + ".join(members(test)) for test in promise.costs])
    known = f" Known before any test are {in_a_sentence(promise.known)}." if promise.known else ""
    yield f"{spec.rule.in_words()} The tests are {tests}.{known}"
    if promise.gaps == "drop":
        yield "Only cases that have every test count."
    elif promise.unavailable:
        yield (
            f"Some past cases lacked {in_a_sentence(promise.unavailable)}. For such a case, “all the tests” means "
            "those that could be had."
        )


def replay(spec: QuerySpec, summary: ReplaySummary) -> Iterator[Part]:
    if not summary.cases:
        yield "None of the past cases could be decided."
        return
    yield (
        f"{counted(summary.cases, 'past case')} were replayed with their tests covered. The most useful test was "
        "uncovered, one at a time, until the decision was stable. The figures in brackets are 95% confidence intervals."
    )
    yield _missed(spec, summary)
    yield (
        f"Stopping early gave the same decision as every test would in {summary.agreement} of cases. The others count "
        "as missed. That compares the two ways of testing, and not either with the truth."
    )
    yield from summary._by_group()
    rows = [("Tests a case", "0", f"{summary.mean_tests:.1f}", f"{summary.full_tests:.1f}")]
    if summary.mean_cost != summary.mean_tests:
        rows.append(("Cost a case", "0", f"{summary.mean_cost:,.4g}", f"{summary.full_cost:,.4g}"))
    for accuracy in summary._accuracy():
        rows += [(str(name).capitalize(), *shares) for name, *shares in accuracy.rows]  # type: ignore[misc]
    yield Grid(["", "With no test", "Stopping early", "With every test"], rows)
    if summary.sensitivity is not None:
        yield (
            "Accuracy is the share of decisions that agree with the recorded truth. Sensitivity is that share among "
            "the cases whose truth is “yes”, and specificity among the others."
        )


def _missed(spec: QuerySpec, summary: ReplaySummary) -> Grid:
    names = ["Decision with every test", "Cases", "Missed", "Share missed"]
    rows = []
    for name, (decision, share) in zip(spec.rule.actions, summary.missed.items(), strict=True):
        if share.total:
            rows.append([name, f"{share.total:,}", f"{share.count:,}", str(share)])
            if summary.promise is not None:
                most = summary.promise.miss[decision]
                rows[-1].append(f"at most {percent(most)}" if most < 1 else "nothing")
    return Grid(names + ["Promised"] * (summary.promise is not None), rows[:_MOST_DECISIONS], (1, 2))
