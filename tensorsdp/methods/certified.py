"""A proven interval, where H falls into blocks that are independent given d, and given not-d.

Then the log-odds of d are the prior's plus one term for each block, and the SDP is a tail of their sum.
"""

import math

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.elimination import elimination_order
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.contraction.scenario_lists import MERGING_BYTES, PROPORTIONAL, agree
from tensorsdp.errors import Remedy, TooLargeError
from tensorsdp.methods.columns import Columns, with_interval
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.exact_row.condensing import Condensed
from tensorsdp.methods.lattice import POINT_BYTES, Budget, OverBudget, Term, tail_bounds
from tensorsdp.methods.protocols import Inferred, Plan, Request
from tensorsdp.methods.sampling.stopping import settled
from tensorsdp.model.rules.base import SLACK, Decided
from tensorsdp.text import listing, show_count

_FINEST = 1e-13  # A step of the lattice that is smaller than this is lost in round-off.


class CertifiedPlan(InferredPlan):
    """For a rule with a cutoff. Its two classes are called d and not-d here."""

    method = "certified"

    def __init__(self, request: Request, inference: Plan, row: Evidence) -> None:
        super().__init__(request, inference)
        rule = request.spec.rule
        options = request.spec.options
        assert rule.cutoff is not None
        self._cutoff = rule.cutoff
        self._classes = rule.classes.ravel()
        self._decided = listing(rule.variables)
        self._graph = request.relevant_graph()
        self._condensed = Condensed(self._graph, row, options.working_memory)
        self._decision = set(self._graph.factors[0].scope[1:])
        self._most = min(options.working_memory / MERGING_BYTES, options.max_work / tuning.BLOCK_ENTRY + 1000)
        groups = self._groups()
        for group in groups:
            self._check(group, f"are linked other than through {self._decided}")
        blocks = [self._multiplied(group) for group in groups]
        self._blocks = self._independent([at for at in blocks if self._condensed.lists[at].scope])
        entries = sum(self._condensed.lists[at].entries for at in self._blocks)
        self.memory = MERGING_BYTES * entries
        self.operations = min(
            options.max_work,
            tuning.BLOCK_ENTRY * entries + 100 * len(self._blocks) / request.spec.tolerance(),
        )

    def describe(self) -> str:
        return (
            f"H falls into {show_count(len(self._blocks))} blocks that are independent given d and given not-d. "
            "Their log-odds are convolved on a lattice, which is refined until it meets the tolerance."
        )

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        lower, upper = np.array(self._interval(rows.decided, workers))[:, None]
        workers.advance(1)
        columns = {
            "reported": rows.decided.reported,
            "action": rows.decided.action,
            "sdp": (lower + upper) / 2,
        }
        return with_interval(columns, lower, upper, self.method)

    def _interval(self, decided: Decided, workers: Workers) -> tuple[float, float]:
        spec = self.request.spec
        options = self.request.spec.options
        p = float(decided.reported[0])
        lower = 0.0
        upper = 1.0
        level = spec.levels and (getattr(self.request.task, "level", None) or spec.levels[decided.action[0]])
        tolerance = float(spec.tolerance(level=level))
        needed = level * SLACK if level else math.nan
        if decided.rule.reported[decided.action[0], 1]:  # The probability reported is that of not-d.
            p = 1 - p
        prior, likelihoods = self._log_odds()
        if self._cutoff == 0 or not math.isfinite(prior) or not likelihoods:
            return 1.0, 1.0
        terms = [[_term(block, c) for block in likelihoods] for c in (0, 1)]
        level = math.log(self._cutoff) - math.log1p(-self._cutoff) - prior
        # Round-off in the logarithms and in T′, and what merging let pass as proportional.
        extent = sum(float(np.abs(block[np.isfinite(block)]).max()) for block in likelihoods)
        round_off = 1e-15 * (extent + abs(prior)) + 4 * PROPORTIONAL * len(self._graph.factors)
        blur = round_off + 1e-15 * (abs(level) + 1 / (1 - self._cutoff))
        deviation = math.sqrt(sum(np.ptp(term.values) ** 2 / 4 for term in terms[0][1:] if len(term.values)))
        # The rounding errors add up to about √n steps, which tells the step that the tolerance will need.
        root = math.sqrt(len(likelihoods))
        points = min(
            root / (5 * tolerance),
            tuning.FIRST_POINTS[1],
            options.max_work / (tuning.LATTICE_POINT * root),
        )
        step = max(deviation / max(points, tuning.FIRST_POINTS[0]), _FINEST)
        stalls = 0
        answered = False
        spare = options.max_work / 16  # For a coarse pass, should the first one overrun.
        budget = Budget(
            options.max_work - spare, min(workers.memory / POINT_BYTES, tuning.LONGEST_CONVOLUTION)
        )
        while True:
            before = budget.operations
            width = upper - lower
            try:
                reach = [self._reach(each, level, blur, step, budget, workers) for each in terms]
            except OverBudget:
                if budget.operations < 0:
                    budget.operations = spare
                    spare = 0
                if answered or not budget.operations or step > deviation:
                    break
                step *= 32
                continue
            # Under d, a scenario that not-d rules out reaches any threshold.
            certain = 1 - math.prod(float(term.masses.sum()) for term in terms[0])
            low, high = (p * (reach[0][end] + certain) + (1 - p) * reach[1][end] for end in (0, 1))
            low, high = (low, high) if decided.action[0] == 0 else (1 - high, 1 - low)
            lower = max(lower, low - round_off)
            upper = min(upper, high + round_off)
            answered = True
            stalls = stalls + 1 if upper - lower > 0.9 * width else 0
            spent = before - budget.operations
            if settled(lower, upper, needed, tolerance) or step <= _FINEST or not deviation:
                break
            if stalls >= 2 and spent > tuning.SHORT_PASS:  # What is left lies on a tie.
                break
            wanted = min(16, max(2, 0.75 * (upper - lower) / tolerance))
            step /= min(wanted, max(1.5, 0.6 * budget.operations / max(spent, 1)))
        return lower, max(lower, upper)

    def _reach(
        self, terms: list[Term], level: float, blur: float, step: float, budget: Budget, workers: Workers
    ) -> tuple[float, float]:
        if not all(len(term.values) for term in terms):
            return 0.0, 0.0
        return tail_bounds(terms, level, blur, step, self.request.spec.tolerance() / 50, budget, workers)

    def _groups(self) -> list[list[int]]:
        """The lists that stay connected once D is taken out."""
        lists = self._condensed.lists
        users = self._condensed.users
        seen = {0}
        passed = set(self._decision)
        groups = []
        for start in lists:
            if start not in seen:
                seen.add(start)
                groups.append(group := [start])
                for at in group:
                    for v in set(lists[at].scope) - passed:
                        passed.add(v)
                        group.extend(sorted(users[v] - seen))
                        seen |= users[v]
        return groups

    def _check(self, group: list[int], why: str) -> None:
        """Refuse lists whose product would be too long."""
        condensed = self._condensed
        variables = {v for at in group for v in condensed.lists[at].scope}
        cells = math.prod(condensed.lists[at].length for at in group)
        cells *= math.prod(condensed.sizes[v] for v in variables & condensed.hidden)
        if len(group) > 1:
            inner = [tuple(v for v in condensed.lists[at].scope if v not in condensed.hidden) for at in group]
            width = elimination_order(inner, condensed.sizes, self._decision).largest
            if cells * max(width, len(self._classes)) > self._most:
                self._refuse(variables, why, cells)

    def _refuse(self, variables: set[int], why: str, cells: int) -> None:
        names = [self._graph.names[v] for v in sorted(variables - self._decision)]
        raise TooLargeError(
            "a certified interval needs H to fall into small blocks that are independent given d and given not-d, "
            f"but some hidden variables {why}{f' (by {listing(names)})' if names else ''}, and form a block of "
            f"{show_count(cells)} cells, past the limits",
            Remedy("use {}", "method", "sampled"),
        )

    def _multiplied(self, group: list[int]) -> int:
        """One list in place of a group, over D alone."""
        condensed = self._condensed
        live = set(group)
        if len(group) > 1:
            scopes = [condensed.lists[at].scope for at in group]
            for v in [*elimination_order(scopes, condensed.sizes, self._decision).variables, None]:
                while len(bucket := live if v is None else condensed.users[v]) > 1:
                    a, b, *_ = sorted(bucket, key=lambda at: (condensed.lists[at].entries, at))
                    if (entries := condensed.entries(a, b)) > self._most:
                        self._refuse({u for scope in scopes for u in scope}, "are linked", entries)
                    live = live - {a, b} | {condensed.multiply(a, b)}
        return live.pop()

    def _independent(self, blocks: list[int]) -> list[int]:
        """Blocks that tell apart the states within a class depend on each other given the class: join them."""
        classes = self._classes
        telling: list[int] = []
        others: list[int] = []
        if len(classes) == 2:
            return blocks
        alive = self._weights(blocks).mantissa > 0
        for at in blocks:
            table = self._condensed.lists[at].table
            given = table / table.sum(axis=1, keepdims=True)
            members = [given[alive & (classes == c)] for c in (0, 1)]
            (others if all(agree(each, each[:1]).all() for each in members) else telling).append(at)
        self._check(telling, f"tell apart states of {self._decided} within d or not-d")
        return [*others, self._multiplied(telling)] if telling else others

    def _weights(self, blocks: list[int]) -> ExtendedFloat:
        """Pr(D, s), up to a constant."""
        weights = ExtendedFloat.of(np.ones(len(self._classes)))
        for at in blocks:
            weights = weights * self._condensed.lists[at].table.sum(axis=1)
        return weights

    def _log_odds(self) -> tuple[float, list[Floats]]:
        """The log-odds of d given s; and ln Pr(scenario | class, s) of each block, the longest first."""
        members = ExtendedFloat.of(np.equal.outer([0, 1], self._classes).astype(float))
        weights = members * self._weights(self._blocks)
        totals = weights.sum(axis=1, keepdims=True)
        mixture = weights / totals
        likelihoods = []
        for at in self._blocks:
            table = self._condensed.lists[at].table
            if table.shape[1] > 1:
                likelihoods.append((mixture @ (table / table.sum(axis=1, keepdims=True))).log())
        prior = float((totals[0] / totals[1]).log()[0]) if totals.mantissa.all() else math.inf
        return prior, sorted(likelihoods, key=lambda each: -each.size)


def _term(likelihoods: Floats, c: int) -> Term:
    """A block's finite log-odds, with their probabilities under a class."""
    masses = np.exp(likelihoods[c])
    kept = np.isfinite(likelihoods).all(axis=0) & (masses > 0)
    return Term(likelihoods[0, kept] - likelihoods[1, kept], masses[kept])
