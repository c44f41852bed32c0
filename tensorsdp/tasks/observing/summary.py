"""What some replayed cases came to."""

import textwrap
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.io.groups import in_order
from tensorsdp.methods.sampling.stopping import clopper_pearson
from tensorsdp.model.learned import spelling
from tensorsdp.model.promise import Promise
from tensorsdp.model.rules.base import SLACK, Rule
from tensorsdp.pages import Grid, Part, as_html, as_text
from tensorsdp.pages import shown as shown_number
from tensorsdp.tasks.observing.verdict import Tally, Verdict, verdict_on
from tensorsdp.text import counted, printable, quote

_WIDTH = 100
_MOST_PAIRS = 20
_MOST_IN_A_LINE = 5
_ERROR = 0.05

Pairs = Counter[tuple[int, int]]


class Share(float):
    """`count` of `total` cases, with Clopper and Pearson's 95% interval from `lower` to `upper`. It is NaN of none."""

    count: int
    total: int
    lower: float
    upper: float

    def __new__(cls, count: int, total: int) -> Self:
        share = super().__new__(cls, count / total if total else float("nan"))
        share.count = int(count)
        share.total = int(total)
        share.lower, share.upper = map(float, clopper_pearson(count, total, _ERROR))
        return share

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.count, self.total

    def __str__(self) -> str:
        return f"{self:.1%} ({self.lower:.1%} to {self.upper:.1%})" if self.total else "none"


@dataclass(frozen=True, repr=False)
class ReplaySummary:
    """Its figures leave out the cases that are not ok. The summaries of several replays of one query can be added."""

    _rule: Rule
    _one_level: bool
    """Whether `min_sdp` is one number for all decisions."""
    promise: Promise | None
    _sums: Counter[str]
    _tally: Tally
    _untested: Pairs
    _at_the_stop: Pairs
    _with_every_test: Pairs
    """The cases that have a label, by their action and by the one that is right for their label."""
    groups: dict[str, "ReplaySummary"] = field(default_factory=dict)
    """With `groups`, a summary for each. That of the cases in none is under ""."""
    _column: str = ""
    _gives_a_verdict: bool = False

    def __add__(self, other: "ReplaySummary") -> "ReplaySummary":
        if self.promise != other.promise:
            raise QueryError("these summaries are of rules with different promises, so they cannot be added")
        tallies = ("_sums", "_tally", "_untested", "_at_the_stop", "_with_every_test")
        groups = dict(self.groups)
        spelt = {spelling(name): name for name in groups}
        for name, summary in other.groups.items():
            name = spelt.get(spelling(name), name)
            groups[name] = groups[name] + summary if name in groups else summary
        return replace(
            self,
            **{name: getattr(self, name) + getattr(other, name) for name in tallies},
            groups=groups,
            _column=self._column or other._column,
            _gives_a_verdict=self._gives_a_verdict and other._gives_a_verdict,
        )

    @property
    def verdict(self) -> str | None:
        """From `check`: "kept", "broken" or "undecided". Otherwise None."""
        return self._verdict and self._verdict.name

    @property
    def cases_needed(self) -> int | None:
        """For an undecided verdict: about how many cases would tell, if any number within reach would."""
        return self._verdict and self._verdict.cases_needed

    @cached_property
    def _verdict(self) -> Verdict | None:
        if not self._gives_a_verdict or self.promise is None:
            return None
        return verdict_on(self.promise, self._tally, self.cases)

    @cached_property
    def _pairs(self) -> Pairs:
        """The cases by their action at the stop, and their action with every cell uncovered."""
        pairs: Pairs = Counter()
        for (_, stop, full), count in self._tally.items():
            pairs[stop, full] += count
        return pairs

    @property
    def cases(self) -> int:
        return int(self._sums["ok"])

    @property
    def stable(self) -> Share:
        """At the stop. The others ran out of tests or of budget."""
        return Share(self._sums["stable"], self.cases)

    @property
    def mean_cost(self) -> float:
        return self._mean("cost")

    @property
    def full_cost(self) -> float:
        """The mean cost of the cheapest way to have all the tests that a case holds."""
        return self._mean("full cost")

    @property
    def mean_tests(self) -> float:
        return self._mean("tests")

    @property
    def full_tests(self) -> float:
        return self._mean("full tests")

    @property
    def agreement(self) -> Share:
        """Of the decision at the stop with the full one."""
        return _agreeing(self._pairs)

    @property
    def promised(self) -> float:
        """The agreement that the network expects: the mean `sdp_lower` at the stop, of cases that have every test."""
        sums = self._sums
        return (
            sums["expected"] / sums["complete"] if sums["complete"] and sums["with an SDP"] else float("nan")
        )

    @property
    def missed(self) -> dict[Any, Share]:
        """For each full decision, the cases that stopped at another."""
        keys = self._rule.decisions
        found = (_agreeing(self._pairs, at) for at in range(len(keys)))
        return {
            key: Share(each.total - each.count, each.total) for key, each in zip(keys, found, strict=True)
        }

    # These are None unless the cases have labels. Sensitivity and specificity need a threshold.

    @property
    def accuracy(self) -> Share | None:
        return self._against_labels(self._at_the_stop)

    @property
    def full_accuracy(self) -> Share | None:
        return self._against_labels(self._with_every_test)

    @property
    def sensitivity(self) -> Share | None:
        return self._against_labels(self._at_the_stop, 0)

    @property
    def full_sensitivity(self) -> Share | None:
        return self._against_labels(self._with_every_test, 0)

    @property
    def specificity(self) -> Share | None:
        return self._against_labels(self._at_the_stop, 1)

    @property
    def full_specificity(self) -> Share | None:
        return self._against_labels(self._with_every_test, 1)

    @property
    def untested_accuracy(self) -> Share | None:
        return self._against_labels(self._untested)

    @property
    def untested_sensitivity(self) -> Share | None:
        return self._against_labels(self._untested, 0)

    @property
    def untested_specificity(self) -> Share | None:
        return self._against_labels(self._untested, 1)

    def check(self) -> None:
        """Refuse a single level that every case reaches untested, as the usual decision on a rare condition does.

        Nearly all cases then agree with their full decision, and yet every case of the rare kind is missed.
        """
        sums = self._sums
        could_turn = sums["full tests"] and sums["at the stop"] < sums["ok"] * SLACK
        if self._one_level and could_turn and not sums["tests"] and sums["stable"] == sums["ok"]:
            (((usual, _), _),) = self._pairs.most_common(1)
            sdp = self._mean("at the stop")
            raise QueryError(
                f"every case is stable before any test, with an SDP of about {sdp:.3g}, so this level would never "
                f"find the rarer decisions. Give each decision its own level, and {quote(self._rule.actions[usual])} "
                "one well above that SDP: min_sdp={decision: level}, or --min-sdp DECISION=LEVEL,DECISION=LEVEL"
            )

    def __repr__(self) -> str:
        return as_text(self._parts(wrapped=True))

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self, wrapped: bool = False) -> list[Part]:
        lead = self._lead()
        if wrapped:
            lead = [line for each in lead for line in textwrap.wrap(printable(each), _WIDTH) or [""]]
        parts: list[Part] = [*lead, self._size()]
        if not self.cases:
            return parts
        parts += [
            f"mean cost:  {self.mean_cost:.4g}, against {self.full_cost:.4g} for all tests",
            f"mean tests: {self.mean_tests:.4g}, against {self.full_tests:.4g}",
            f"agreement:  {self.agreement} found{self._expected()}",
            *self._decisions(),
            *self._by_group(),
            *self._accuracy(),
        ]
        return [*parts, "The ranges are 95% confidence intervals."]

    def _lead(self) -> list[str]:
        """The promise, and any verdict on it."""
        if self.promise is None:
            return []
        promise, basis = self.promise.sentences()
        return [promise, *([self._verdict.sentence] if self._verdict else []), basis, ""]

    def _size(self) -> str:
        sums = self._sums
        left_out = {
            "not ok and left out": sums["cases"] - sums["dropped"] - self.cases,
            "lack a test and are left out": sums["dropped"],
        }
        counts = [f"{self.stable.count:,} stable at the stop"]
        counts += [f"{count:,} {why}" for why, count in left_out.items() if count]
        return f"{counted(sums['cases'], 'case')}, {', '.join(counts)}"

    def _by_group(self) -> list[Grid]:
        """A line for each group, with the misses of its commonest full decisions."""
        if not self.groups:
            return []
        totals = [share.total for share in self.missed.values()]
        shown = sorted(np.argsort(totals, kind="stable")[::-1][:_MOST_IN_A_LINE].tolist())
        rows = []
        for name in sorted(in_order(list(self.groups)), key=lambda name: not name):
            group = self.groups[name]
            shares = [list(group.missed.values())[at] for at in shown]
            missed = [
                f"{each.count:,} of {each.total:,}" + f" ({each:.1%})" * bool(each.total) for each in shares
            ]
            rows.append((name or "(in no group)", f"{group.cases:,}", shown_number(group.mean_cost), *missed))
        names = [
            self._column,
            "cases",
            "mean cost",
            *(f"missed, of {self._rule.actions[at]}" for at in shown),
        ]
        return [Grid(names, rows, (1, 2))]

    def _accuracy(self) -> list[Grid]:
        if self.accuracy is None:
            return []
        names = [
            name for name in ("accuracy", "sensitivity", "specificity") if getattr(self, name) is not None
        ]
        rows = [
            (name, *(str(getattr(self, stage + name)) for stage in ("untested_", "", "full_")))
            for name in names
        ]
        return [
            Grid(
                [f"{self.accuracy.total:,} labelled", "with no test", "at the stop", "with every test"], rows
            )
        ]

    def _mean(self, name: str) -> float:
        return float(self._sums[name] / self.cases) if self.cases else float("nan")

    def _against_labels(self, pairs: Pairs, right: int | None = None) -> Share | None:
        return (
            _agreeing(pairs, right) if pairs and (right is None or self._rule.field == "decision") else None
        )

    def _expected(self) -> str:
        complete = self._sums["complete"]
        if not self._sums["with an SDP"]:
            return ""
        if not complete:
            return "; no case has every hidden variable, so there is no figure to hold that against"
        expected = f"at least {self.promised:.1%} expected"
        if complete == self.cases:
            return f", {expected}"
        return f"; on the {complete:,} with no gap, {Share(self._sums['kept'], complete)} found, {expected}"

    def _decisions(self) -> list[Part]:
        """The commonest pairs. A miss is also given as a share of the cases with that full decision."""
        shown = dict(self._pairs.most_common(_MOST_PAIRS))
        names = self._rule.actions
        rows = []
        for (stop, full), count in sorted(shown.items(), key=lambda item: item[0][::-1]):
            missed = str(Share(count, _agreeing(self._pairs, full).total)) if stop != full else ""
            rows.append((names[full], names[stop], f"{count:,}", missed))
        parts: list[Part] = [Grid(["full decision", "at the stop", "cases", "missed"], rows, [2])]
        if rest := {pair: count for pair, count in self._pairs.items() if pair not in shown}:
            wrong = sum(count for (stop, full), count in rest.items() if stop != full)
            parts.append(f"and {sum(rest.values()):,} cases in rarer pairs, of which {wrong:,} were missed")
        return parts


def _agreeing(pairs: Pairs, second: int | None = None) -> Share:
    """The pairs whose actions are the same, among all or among those with this second one."""
    counts = [(one == other, count) for (one, other), count in pairs.items() if second in (None, other)]
    return Share(sum(count for same, count in counts if same), sum(count for _, count in counts))
