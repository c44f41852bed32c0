"""The sums of a replay, which add up over batches, and its summary."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from tensorsdp.errors import QueryError
from tensorsdp.model.rules.base import SLACK, Rule
from tensorsdp.text import printable, quote

_MOST_PAIRS = 20


@dataclass(frozen=True)
class Totals:
    """What some replayed cases came to. Print it for their summary."""

    rule: Rule
    one_level: bool
    """Whether `min_sdp` is one number for all decisions."""
    sums: Counter[Any]
    pairs: Counter[tuple[int, int]]
    """The cases by their action at the stop, and their action with every cell uncovered."""

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.rule, self.one_level, self.sums + other.sums, self.pairs + other.pairs)

    def mean(self, name: str) -> float:
        """Over the cases that are ok."""
        return float(self.sums[name] / self.sums["ok"])

    def agreement(self) -> float:
        return sum(count for (stop, full), count in self.pairs.items() if stop == full) / self.pairs.total()

    def missed(self, action: int) -> tuple[int, int]:
        """Of the cases whose full decision is this action: how many stopped at another, and how many there are."""
        count = sum(count for (_, full), count in self.pairs.items() if full == action)
        return count - self.pairs[action, action], count

    def check(self) -> None:
        """Refuse a single level that every case reaches untested, as the usual decision on a rare condition does.

        Nearly all cases then agree with their full decision, and yet every case of the rare kind is missed.
        """
        sums = self.sums
        could_turn = sums["full tests"] and sums["at the stop"] < sums["ok"] * SLACK
        if self.one_level and could_turn and not sums["tests"] and sums["stable"] == sums["ok"]:
            (((usual, _), _),) = self.pairs.most_common(1)
            sdp = self.mean("at the stop")
            raise QueryError(
                f"every case is stable before any test, with an SDP of about {sdp:.3g}, so this level would never "
                f"find the rarer decisions. Give each decision its own level, and {quote(self.rule.actions[usual])} "
                "one well above that SDP: min_sdp={decision: level}, or --min-sdp DECISION=LEVEL,DECISION=LEVEL"
            )

    def __str__(self) -> str:
        sums, cases = self.sums, self.sums["cases"]
        first = f"{cases:,} case{'s' * (cases != 1)}, {sums['stable']:,} stable at the stop"
        lines = [first + f", {cases - sums['ok']:,} not ok and left out" * bool(cases > sums["ok"])]
        if sums["ok"]:
            lines += [
                f"mean cost:  {self.mean('cost'):.4g}, against {self.mean('full cost'):.4g} for all tests",
                f"mean tests: {self.mean('tests'):.4g}, against {self.mean('full tests'):.4g}",
                f"agreement:  {self.agreement():.1%} found{self._promise()}",
                *self._table(),
            ]
        return "\n".join(lines)

    def _promise(self) -> str:
        sums, complete = self.sums, self.sums["complete"]
        if not complete:
            return "; no case holds all of H, so there is no figure to hold that against"
        promised = f"at least {sums['promised'] / complete:.1%} promised"
        if complete == sums["ok"]:
            return f", {promised}"
        return f"; on the {complete:,} that hold all of H, {sums['kept'] / complete:.1%} found, {promised}"

    def _table(self) -> list[str]:
        """The commonest pairs. A miss is also given as a share of the cases with that full decision."""
        shown, names = dict(self.pairs.most_common(_MOST_PAIRS)), list(map(printable, self.rule.actions))
        width = max(len("full decision"), *(len(names[at]) for pair in shown for at in pair))
        lines = [f"{'full decision':{width}}  {'at the stop':{width}}  {'cases':>9}"]
        for (stop, full), count in sorted(shown.items(), key=lambda item: item[0][::-1]):
            missed = f"  missed: {count / self.missed(full)[1]:.1%}" * (stop != full)
            lines.append(f"{names[full]:{width}}  {names[stop]:{width}}  {count:9,}{missed}")
        rest = {pair: count for pair, count in self.pairs.items() if pair not in shown}
        if rest:
            wrong = sum(count for (stop, full), count in rest.items() if stop != full)
            lines.append(f"and {sum(rest.values()):,} cases in rarer pairs, of which {wrong:,} were missed")
        return lines
