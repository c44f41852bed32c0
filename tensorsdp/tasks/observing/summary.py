"""What some replayed cases came to."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tensorsdp.errors import QueryError
from tensorsdp.methods.sampling.stopping import clopper_pearson
from tensorsdp.model.rules.base import SLACK, Rule
from tensorsdp.pages import Grid, Part, as_html, as_text
from tensorsdp.text import counted, quote

_MOST_PAIRS = 20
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
    _sums: Counter[str]
    _pairs: Pairs
    """The cases by their action at the stop, and their action with every cell uncovered."""
    _at_the_stop: Pairs
    _with_every_test: Pairs
    """The cases that have a label, by their action and by the one that is right for their label."""

    def __add__(self, other: "ReplaySummary") -> "ReplaySummary":
        tallies = ("_sums", "_pairs", "_at_the_stop", "_with_every_test")
        return ReplaySummary(
            self._rule, self._one_level, *(getattr(self, name) + getattr(other, name) for name in tallies)
        )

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
        """The mean cost of all the tests that a case holds."""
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
        """The mean `sdp_lower` at the stop, of the cases that hold all of H. A right network keeps that promise."""
        return self._sums["promised"] / self._sums["complete"] if self._sums["complete"] else float("nan")

    @property
    def missed(self) -> dict[Any, Share]:
        """For each full decision, the cases that stopped at another."""
        keys = self._rule.outcomes(np.arange(len(self._rule.actions))).tolist()
        found = (_agreeing(self._pairs, at) for at in range(len(keys)))
        return {
            key: Share(each.total - each.count, each.total) for key, each in zip(keys, found, strict=True)
        }

    # These are None unless the cases have a column for the decision's variable. The last four need a threshold too.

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
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        left_out = self._sums["cases"] - self.cases
        size = f"{counted(self._sums['cases'], 'case')}, {self.stable.count:,} stable at the stop"
        parts: list[Part] = [f"{size}, {left_out:,} not ok and left out" if left_out else size]
        if not self.cases:
            return parts
        parts += [
            f"mean cost:  {self.mean_cost:.4g}, against {self.full_cost:.4g} for all tests",
            f"mean tests: {self.mean_tests:.4g}, against {self.full_tests:.4g}",
            f"agreement:  {self.agreement} found{self._promise()}",
            *self._decisions(),
        ]
        if self.accuracy is not None:
            names = [
                name for name in ("accuracy", "sensitivity", "specificity") if getattr(self, name) is not None
            ]
            rows = [(name, str(getattr(self, name)), str(getattr(self, f"full_{name}"))) for name in names]
            parts.append(Grid([f"{self.accuracy.total:,} labelled", "at the stop", "with every test"], rows))
        return [*parts, "The ranges are 95% confidence intervals."]

    def _mean(self, name: str) -> float:
        return float(self._sums[name] / self.cases) if self.cases else float("nan")

    def _against_labels(self, pairs: Pairs, right: int | None = None) -> Share | None:
        return (
            _agreeing(pairs, right) if pairs and (right is None or self._rule.field == "decision") else None
        )

    def _promise(self) -> str:
        complete = self._sums["complete"]
        if not complete:
            return "; no case holds all of H, so there is no figure to hold that against"
        promised = f"at least {self.promised:.1%} promised"
        if complete == self.cases:
            return f", {promised}"
        return f"; on the {complete:,} that hold all of H, {Share(self._sums['kept'], complete)} found, {promised}"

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
