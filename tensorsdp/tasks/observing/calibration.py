"""`calibrate`: a promise that holds on real cases, whatever the network is. `levels.py` has the method."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.backends.forecast import OF_A_SUM
from tensorsdp.backends.workers import Progress, Workers, working
from tensorsdp.contraction.arrays import Ints
from tensorsdp.errors import QueryError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import check_device
from tensorsdp.methods.engine import Engine
from tensorsdp.model.arguments import check_share, is_number
from tensorsdp.model.promise import NEVER, NO_GROUP, Promise
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec, for_each_decision
from tensorsdp.pages import Part, as_html, as_text
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.tasks.observing.cases import FitCases, fit_cases
from tensorsdp.tasks.observing.levels import ROUND_OFF, level_above, misses_allowed, wrong_steps
from tensorsdp.tasks.observing.policy import Policy
from tensorsdp.tasks.observing.ranking import Rank
from tensorsdp.tasks.observing.replay import Replay, replay
from tensorsdp.text import counted, in_a_sentence, level_to_type, name_of, quote


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `calibrate` returns."""

    min_sdp: dict[Any, Any]
    """`{decision: level}`, as low as the guarantee allows. With `groups`, there is such a dict for each."""
    query: Any
    """The same `Query`, with those levels and the `promise`."""
    replay: Replay
    """Of the cases under it."""
    notes: tuple[str, ...]
    """Sentences on the known columns, and on any group in which a decision cannot stop early."""

    def __repr__(self) -> str:
        return as_text(self._parts(wrapped=True))

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self, wrapped: bool = False) -> list[Part]:
        def spelt(levels: dict[Any, float]) -> str:
            return "{" + ", ".join(f"{key!r}: {level_to_type(level)}" for key, level in levels.items()) + "}"

        if self.query.promise.groups is None:
            levels = [f"min_sdp={spelt(self.min_sdp)}"]
        else:
            levels = [f"levels in {group!r}: {spelt(each)}" for group, each in self.min_sdp.items()]
        return [*self.replay.summary()._parts(wrapped), *self.notes, *levels]


class Wish(NamedTuple):
    """What the user asks to be promised."""

    shares: tuple[float, ...]
    """For each full action."""
    confidence: float
    gaps: Any
    known: Any

    @staticmethod
    def of(spec: QuerySpec, miss: Any, confidence: Any, gaps: Any, known: Any) -> "Wish":
        """What is None is as in the spec's promise, if it has one."""
        before = spec.promise
        usual = (0.05, 0.9, None) if before is None else (before.miss, before.confidence, before.gaps)
        miss, confidence, gaps = (
            default if given is None else given
            for given, default in zip((miss, confidence, gaps), usual, strict=True)
        )
        shares = for_each_decision(spec.rule, "miss", miss, _check_miss)
        return Wish(shares, check_share("confidence", confidence), gaps, known)

    @property
    def promised(self) -> list[int]:
        """The actions that have a promise."""
        return [at for at, share in enumerate(self.shares) if share < 1]

    def error(self, groups: int = 1) -> float:
        """The chance of error of one share. All have an equal part, so by the union bound they hold together."""
        return (1 - self.confidence) / max(len(self.promised) * groups, 1)

    def too_few(self, rule: Rule, action: int, count: int, groups: int = 1) -> QueryError:
        # Even with no miss at all, it needs (1 − miss)^n ≤ error. That is solved for n, and for miss.
        error = self.error(groups)
        share = self.shares[action]
        needed = math.ceil(math.log(error) / math.log1p(-share))
        least = 1 - error ** (1 / max(count, 1e-9))
        return QueryError(
            f"too few cases{', even in the largest group' * (groups > 1)}: {count:,} have the full decision "
            f"{quote(rule.actions[action])}, and to promise that at most {share:g} of such cases are missed, with "
            f"confidence {self.confidence:g}, takes {needed:,}",
            Remedy("give more cases, which need no labels"),
            Remedy(f"raise its {{}} to {math.ceil(least * 1000) / 1000:g}", "miss"),
            *[Remedy("use fewer {}", "groups")] * (groups > 1),
        )

    def promise(
        self, rule: Rule, tests: Candidates, cases: FitCases, groups: str | None, levels: dict[str, Any]
    ) -> Promise:
        counted_cases = (
            cases.evidence.rows if groups is None else int(np.sum(cases.evidence.groups != NO_GROUP))
        )
        return Promise(
            dict(zip(rule.decisions, self.shares, strict=True)),
            self.confidence,
            dict(zip(tests.names, tests.costs, strict=True)),
            tests.by,
            cases.known,
            self.gaps,
            cases.unavailable,
            groups,
            counted_cases,
            levels,
        )


def calibrated(
    spec: QuerySpec, reader: EvidenceReader, tests: Candidates, wish: Wish, progress: Progress
) -> tuple[QuerySpec, dict[Any, Any], Replay, tuple[str, ...]]:
    """The spec with its promise, and the other fields of a `Calibration`."""
    check_device(spec, Rank(tests, False))
    if tests.by == "expected_sdp":  # Its estimates choose the tests, so they must not follow the level.
        spec = spec.with_options(tolerance=spec.tolerance(0.5))
    engine = Engine(spec.with_levels((0.5,) * len(wish.shares)))
    column = None if reader.groups is None else reader.groups.column
    if column in (*tests.variables, *spec.rule.variables):
        raise QueryError(
            f"groups: {quote(column)} is a test or the truth, but a group must be known at the start"
        )
    names = ("",) if reader.groups is None else reader.groups.names
    if not names:
        raise QueryError(f"groups: the column {quote(column)} has only gaps")
    with working(spec, reader.rows, progress, OF_A_SUM) as workers:
        cases = fit_cases(engine, reader, tests, wish.gaps, wish.known, workers.scaled(0))
        workers.advance(reader.rows - cases.evidence.rows)
        levels, notes = _levels(engine, cases, tests, wish, names, workers)
    promise = wish.promise(spec.rule, tests, cases, column, levels)
    if left_out := cases.evidence.rows - promise.cases:
        notes.append(
            f"{counted(left_out, 'case')} with no group did not count. Such a case never stops early."
        )
    found = replay(Engine(spec.with_promise(promise)), reader, Policy(tests), None, progress=False)
    min_sdp = {name: dict(zip(spec.rule.decisions, each, strict=True)) for name, each in levels.items()}
    return (
        spec.with_promise(found._seal()),
        min_sdp[""] if column is None else min_sdp,
        found,
        (known_in_words(promise), *notes),
    )


def known_in_words(promise: Promise) -> str:
    if not promise.known:
        return "Nothing is known before the first test."
    return f"Known before any test, so every later table needs these columns: {', '.join(promise.known)}."


def _levels(
    engine: Engine, cases: FitCases, tests: Candidates, wish: Wish, names: tuple[str, ...], workers: Workers
) -> tuple[dict[str, tuple[float, ...]], list[str]]:
    """Each group's levels, and a note for each group in which some decision may not stop early."""
    rule = engine.spec.rule
    groups = np.zeros(len(cases.full), np.intp) if cases.evidence.groups is None else cases.evidence.groups
    counts = np.zeros((len(names) + 1, len(rule.actions)), int)  # The last line is that of no group.
    np.add.at(counts, (groups, cases.full), 1)
    allowed = _allowed(rule, counts[:-1], wish)
    owners, steps = wrong_steps(engine, cases.evidence, tests, cases.full, workers)
    levels = {}
    notes = []
    for group, name in enumerate(names):
        needed = np.zeros(len(rule.actions))
        for action in wish.promised:
            most = allowed[group][action]
            own = np.flatnonzero((groups[owners] == group) & (cases.full[owners] == action))
            needed[action] = NEVER
            if most >= 0:
                needed[action] = level_above(engine, steps.take(own), owners[own], most, workers.scaled(0))
            if needed[action] >= 1 and cases.evidence.groups is None:
                raise _too_sure(rule.actions[action], wish.shares[action], most)
        # A decision's level guards the cases of all the others.
        needed[needed >= 1] = NEVER
        levels[name] = tuple(float(np.delete(needed, at).max(initial=ROUND_OFF)) for at in range(len(needed)))
        if len(guarded := np.flatnonzero(needed == NEVER)):
            notes.append(_held_back(rule, name, levels[name], guarded, counts[group], allowed[group]))
    return levels, notes


def _allowed(rule: Rule, counts: Ints, wish: Wish) -> list[dict[int, int]]:
    """For each group, `misses_allowed` for each promised action. Some group must have enough of some decision."""
    groups = len(counts)
    allowed = [
        {at: misses_allowed(int(line[at]), wish.shares[at], wish.error(groups)) for at in wish.promised}
        for line in counts
    ]
    scarce = [at for at in wish.promised if all(each[at] < 0 for each in allowed)]
    if scarce and (groups == 1 or len(scarce) == len(wish.promised)):
        most = counts.max(axis=0)
        rarest = min(scarce, key=most.__getitem__)
        raise wish.too_few(rule, rarest, int(most[rarest]), groups)
    return allowed


def _held_back(
    rule: Rule, group: str, levels: tuple[float, ...], guarded: Ints, counts: Ints, allowed: dict[int, int]
) -> str:
    causes = [
        f"has too few cases of “{rule.actions[at]}” ({counts[at]:,})"
        if allowed[at] < 0
        else f"has too many cases of “{rule.actions[at]}” in which the network is certain, and wrong"
        for at in guarded.tolist()
    ]
    stopping = [
        f"“{name_of(each)}”" for each, level in zip(rule.decisions, levels, strict=True) if level < NEVER
    ]
    result = f"only {in_a_sentence(stopping)} stops early there" if stopping else "every test is taken there"
    return f"The group “{group}” {in_a_sentence(causes)}, so {result}."


def _too_sure(decision: str, share: float, most: int) -> QueryError:
    return QueryError(
        f"no level keeps the misses of {quote(decision)} under {share:g}: in more than "
        f"{counted(most, 'such case')}, the network is certain of another decision, and wrong",
        Remedy("raise {}", "miss"),
        Remedy("use a network that rules out less, such as a learned one"),
    )


def _check_miss(keyword: str, share: Any) -> float:
    """A share of 1 asks nothing for a decision."""
    return 1.0 if is_number(share) and share == 1 and keyword != "miss" else check_share(keyword, share)
