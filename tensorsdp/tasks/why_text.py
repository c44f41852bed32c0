"""What `why` returns: its parts, and the report that they make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import TooLargeError
from tensorsdp.model.rules.base import Rule
from tensorsdp.pages import Grid, Part, as_html, as_text
from tensorsdp.pages import shown as show_cell
from tensorsdp.tasks.drawn_scenarios import DRAWS
from tensorsdp.tasks.influence import Influence
from tensorsdp.tasks.mechanisms import Mechanisms
from tensorsdp.tasks.reasons.reasons import Reasons
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.sensitivity import Sensitivity
from tensorsdp.tasks.sensor_health import SensorHealth
from tensorsdp.text import apart, as_read, percent

# With more variables than this, those that are the same in every scenario shown get no column.
_FEW_COLUMNS = 4
_MOST_COLUMNS, _MOST_IN_EACH = 12, 40

Lines = Iterator[Part]


class Threat(NamedTuple):
    """A variable of H that the reading leaves open."""

    variable: str
    flip_probability: float
    gain: float
    """Its information; or with utilities, its value."""
    turns: dict[str, str]
    """For the `top` threats: the states that would change the decision, each with the new one."""


@dataclass(frozen=True, eq=False, repr=False)
class Why:
    """What one decision rests on. Print it. A part is None where it does not apply, or is past the limits."""

    _rule: Rule
    _action: int
    _reported: float
    _top: int
    reading: dict[str, str | None]
    numbers: dict[str, float]
    """For variables with bins, the numbers as they were read."""
    reasons: Reasons | None
    result: Result | None
    stable_thresholds: Floats | None
    influence: Influence | None
    threats: list[Threat] | None
    sensor_health: SensorHealth | None
    scenarios: Mechanisms | None
    flipping: Mechanisms | None
    """The likeliest scenarios that change the decision."""
    sensitivity: Sensitivity | None
    from_draws: set[str]
    """The parts that go by some drawn scenarios, since there are too many to go through."""
    refused: dict[str, TooLargeError]
    """Why each part that is past the limits was refused."""

    def text(self, as_flags: bool = False) -> str:
        """The report. With `as_flags`, its advice names the command's flags in place of Python's keywords."""
        return as_text(self._parts(as_flags))

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return as_html(self._parts(as_flags=False))

    def _parts(self, as_flags: bool) -> Lines:
        # The parts with no title go through every scenario, and would say little where those are too many.
        parts = (
            ("reasons", "Reasons", self._reasons),
            ("result", "SDP", self._sdp),
            ("stable_thresholds", "", self._thresholds),
            ("influence", "The readings", self._drivers),
            ("threats", "The hidden variables", self._threats),
            ("sensor_health", "Sensor health", self._health),
            ("scenarios", "", self._scenarios),
            ("sensitivity", "The table entries", self._entries),
        )
        # Under a predictor the probability is an estimate, and the result has the better one.
        reported = self.result.sdp[0] if self._rule.inputs and self.result else self._reported
        yield f"Decision: {self._rule.sentence(self._action, reported)}"
        for name, title, describe in parts:
            if (part := getattr(self, name)) is not None:
                yield from describe(part)
            elif title and name in self.refused:
                yield from ("", f"{title}: not shown, since {self.refused[name].text(as_flags)}")

    def _reasons(self, found: Reasons) -> Lines:
        findings = show_cell({name: self._as_read(name) for name in found.findings[0]})
        often = ("at least " if found.guarantee[0] == "sampled" else "") + percent(found.sdp_lower[0])
        if not found.sufficient[0]:
            yield "Because: too much is missing for any of its findings to be enough"
        elif findings:
            yield f"Because: {findings}"
            yield (
                f"  With the other findings drawn afresh, it is the same with probability {often}; "
                f"with all drawn afresh, {percent(found.prior[0])}"
            )
        elif any(self.reading.values()):
            yield "Because: it is the usual decision, so no finding is needed for it"
            yield (
                f"  With all its findings drawn afresh, it is the same with probability {often}. The SDP below keeps "
                "them, and asks what the hidden variables might change"
            )
        if any(self.reading.values()):
            yield f"Overturned by: {show_cell(found.overturn[0]) or 'no change to its findings that could be found'}"

    def _as_read(self, name: str) -> str:
        state = self.reading.get(name) or "likelihoods"
        return as_read(state, self.numbers[name]) if name in self.numbers else state

    def _sdp(self, result: Result) -> Lines:
        is_exact = result.guarantee[0] == "exact"
        verdict = ""
        if hasattr(result, "stable"):
            verdict = ", so stable" if result.stable[0] else ", so not stable"
        if is_exact:
            yield f"SDP: {result.sdp[0]:.6g}{verdict}"
        else:
            yield f"SDP: from {result.sdp_lower[0]:.6g} to {result.sdp_upper[0]:.6g} ({result.guarantee[0]}){verdict}"
        if hasattr(result, "regret"):
            about = "" if is_exact else "about "
            yield f"Regret: {about}{result.regret[0]:.6g}, which is what knowing the hidden variables would be worth"

    def _thresholds(self, ends: Floats) -> Lines:
        start, end = apart(*ends)
        opening = "[0" if ends[0] < 0 else f"({start}"
        what = "this decision and this SDP"
        if "stable_thresholds" in self.from_draws:
            what = f"this decision, and the same in each of {DRAWS:,} drawn scenarios"
        yield f"Stable thresholds: any in {opening}, {end}] gives {what}"

    def _drivers(self, found: Influence) -> Lines:
        """The readings without which the decision would change, and then those that move it most."""
        rule = self._rule
        every = range(len(self._rule.actions))
        name_of = dict(zip(rule.outcomes(np.array(every)).tolist(), rule.actions, strict=True))
        without = [name_of.get(each) for each in found.decision[0].tolist()]
        reported = getattr(found, rule.quantity)[0]
        changes = np.array(without) != rule.actions[self._action]
        moves = (self._reported - reported).round(12) + 0.0  # Adding 0 turns -0 into 0.
        order = [at for at in np.lexsort([-np.abs(moves), ~changes]) if not np.isnan(moves[at])]
        rows = [
            (
                found.variables[at],
                self._as_read(found.variables[at]),
                self._number(reported[at]),
                f"{moves[at]:+.6f}",
                f"to {without[at]}" if changes[at] else "same",
            )
            for at in order[: self._top]
        ]
        if rows:
            names = [
                "variable",
                "reads",
                f"{self._heading('s')} without it",
                "it adds",
                "decision without it",
            ]
            yield _table(f"The readings that drive the decision{self._part_of(order)}", names, rows, (2, 3))

    def _threats(self, threats: list[Threat]) -> Lines:
        rows = []
        for name, flips, gain, turns in threats[: self._top]:
            how = [f"to {action} if {state}" for state, action in turns.items()]
            rows.append((name, _share(flips), _share(gain), "; ".join(how[: self._top])))
        if rows:
            which = (
                "could overturn it alone"
                if threats[0].flip_probability
                else "tell most; none alone could overturn it"
            )
            names = ["variable", "Pr(flip)", self._rule.measures[0], "how"]
            yield _table(f"The hidden variables that {which}{self._part_of(threats)}", names, rows, (1, 2))

    def _health(self, health: SensorHealth) -> Lines:
        rows = []
        for at in np.argsort(health.truthful[0].round(12), kind="stable"):
            name = health.sensors[at]
            if self.reading.get(name) is not None:
                faults = {
                    kind: each[0] for kind, each in health.posterior(name).items() if kind != "truthful"
                }
                worst = max(faults, key=faults.__getitem__, default="")
                fault = (worst, _share(faults[worst])) if faults.get(worst) else ("none", "")
                rows.append((name, self._as_read(name), _share(health.truthful[0, at]), *fault))
        names = ["sensor", "reads", "Pr(truthful)", "likeliest fault", "Pr(fault)"]
        yield _table("Sensor health, the least trusted first", names, rows, (2, 4))
        if any(row[3].startswith("{") for row in rows):
            yield "A fault {a, b} gives this reading just when the sensor's parents are in one of those states."

    def _scenarios(self, likeliest: Mechanisms) -> Lines:
        if not likeliest.variables:
            yield from (
                "",
                "Nothing is left hidden, so the SDP is 1. An unread sensor counts only if it is hidden.",
            )
            return
        is_drawn = "scenarios" in self.from_draws
        title = f"The likeliest of {DRAWS:,} drawn scenarios h" if is_drawn else "The likeliest scenarios h"
        yield from self._scenario_table(title, likeliest)
        if self.flipping:
            yield from self._scenario_table("The likeliest that change the decision", self.flipping)
        elif self.flipping is not None:
            yield from ("", f"No {'drawn ' if is_drawn else ''}scenario changes the decision.")

    def _scenario_table(self, title: str, table: Mechanisms) -> Lines:
        variables = np.array(table.variables)
        chosen = getattr(table, self._rule.field, None)
        varies = (table.scenarios != table.scenarios[0]).any(axis=0) | (len(variables) <= _FEW_COLUMNS)
        shown = varies & (varies.cumsum() <= _MOST_COLUMNS)
        outcomes = [
            "same" if same else "changes" if chosen is None else f"to {chosen[at]}"
            for at, same in enumerate(table.same_decision)
        ]
        numbers = map(self._number, getattr(table, self._rule.quantity))
        rows = list(
            zip(*table.scenarios.T[shown], map(_share, table.posterior), numbers, outcomes, strict=True)
        )
        names = [*variables[shown], "Pr(h|s)", self._heading("s,h"), "decision"]
        width = int(shown.sum())
        yield _table(f"{title} (together {table.posterior.sum():.6g})", names, rows, (width, width + 1))
        if left_out := np.count_nonzero(varies & ~shown):
            yield f"They differ in {left_out:,} more."
        common = [
            f"{name}={state}"
            for name, state in zip(variables[~varies], table.scenarios[0, ~varies], strict=True)
        ]
        if common:
            more = f" and {len(common) - _MOST_IN_EACH:,} more" if len(common) > _MOST_IN_EACH else ""
            yield f"In each: {', '.join(common[:_MOST_IN_EACH])}{more}"

    def _entries(self, table: Sensitivity) -> Lines:
        lines = zip(table.entry, table.value, table.flips_at, table.slope, strict=True)
        rows = [
            (name, _share(value), _share(at), f"{slope:+.6g}")
            for name, value, at, slope in lines
            if not np.isnan(at)
        ]
        if rows:
            names = ["entry", "value", "flips at", "slope"]
            yield _table("The table entries that would overturn it soonest", names, rows, (1, 2, 3))
        else:
            yield from ("", "No one table entry could overturn the decision.")

    def _heading(self, given: str) -> str:
        return f"Pr(d|{given})" if self._rule.quantity == "probability" else "utility"

    def _number(self, reported: float) -> str:
        return _share(reported) if self._rule.quantity == "probability" else f"{reported:.6g}"

    def _part_of(self, items: Sequence[object]) -> str:
        return f" (the first {self._top:,} of {len(items):,})" if self._top < len(items) else ""


def _table(title: str, names: Sequence[str], rows: Sequence[Sequence[object]], right: Sequence[int]) -> Grid:
    return Grid(names, rows, right, title)


def _share(probability: float) -> str:
    """A probability as text. A tiny one is not rounded to 0.

    >>> _share(0.25), _share(3e-9), _share(0.0)
    ('0.250000', '3.00e-09', '0.000000')
    """
    return f"{probability:.2e}" if 0 < probability < 1e-4 else f"{probability:.6f}"
