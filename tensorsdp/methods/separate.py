"""Proven intervals for many rows at once, where a decision of two states separates each variable of H from the others.

That is so in naive Bayes, with its tests or its sensors' health hidden. Given d, and given not-d, the variables are
then independent, and Bayes' rule turns the log-odds of d in a scenario into a sum:

    logit Q(h) = logit Pr(d | s) + Σ ln( Pr(x | d, s) / Pr(x | not-d, s) ),   over the states x that make up h

One backward pass gives all those probabilities, and a kernel bounds the tail of the sum under each of d and not-d.
`certified.py` does the same for blocks of many variables and to any precision, but a row at a time.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Collector, Columns, with_interval
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.marginals import MarginalTask
from tensorsdp.methods.protocols import Inferred, Plan, Request
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec
from tensorsdp.text import show_count

_ENTRY_BYTES = 200  # For each state of each variable in a row, with the copies that are made of it.


@dataclass(frozen=True)
class SeparateMarginals(MarginalTask):
    """Its column "joint" is `(rows, 2, all the variables' states in turn)`: Pr(class, state | s)."""

    variables: tuple[str, ...]
    sizes: tuple[int, ...]
    name = "the SDP"
    with_classes = True

    @staticmethod
    def of(request: Request) -> "SeparateMarginals | None":
        """For the part of H that can move the decision; or None if the decision does not separate that."""
        rule = request.spec.rule
        if rule.cutoff is None or not 0 < rule.cutoff < 1 or rule.classes.size != 2:
            return None
        graph = request.relevant_graph()
        if not graph.hidden or not graph.is_separated:
            return None
        return SeparateMarginals(
            tuple(graph.names[v] for v in graph.hidden), tuple(graph.sizes[v] for v in graph.hidden)
        )

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"joint": np.zeros((rows, 2, sum(self.sizes)))}

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return [(name,) for name in self.variables]

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        return {"joint": np.concatenate(marginals, axis=2)}


class SeparatePlan(InferredPlan):
    """The rows for which a fine lattice is still too coarse are left to the plan `drawn`."""

    method = "certified"

    def __init__(
        self, request: Request, inference: Plan, task: SeparateMarginals, marginals: Plan, drawn: InferredPlan
    ) -> None:
        super().__init__(request, inference)
        self._marginals = marginals
        self._drawn = drawn
        self._ends = np.cumsum(task.sizes)
        self.operations = marginals.operations + tuning.SEPARATE_ENTRY * sum(task.sizes)
        self.memory = max(marginals.memory, drawn.memory)

    def describe(self) -> str:
        return (
            f"{show_count(len(self._ends))} variables of H are independent given the decision. Their log-odds are "
            "convolved on a lattice, for all rows at once. A row that would need too fine a lattice is sampled."
        )

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        count = rows.evidence.rows
        _, action, reported = rows.decided
        lower, upper = np.empty((2, count))

        def bound(some: slice, workers: Workers) -> None:
            joint = self._marginals.run(rows.evidence.take(some), workers.scaled(0))["joint"]
            lower[some], upper[some] = self._intervals(joint, action[some])
            workers.advance(int(np.count_nonzero(~self._is_too_wide(lower[some], upper[some]))))

        row_bytes = _ENTRY_BYTES * self._ends[-1]
        size = min(
            workers.memory / (2 * workers.threads * row_bytes),
            tuning.SEPARATE_ROWS,
            math.ceil(count / workers.threads),
        )
        workers.map(bound, spans(count, size), max(size, 1) * row_bytes + self._marginals.memory)
        columns = {"reported": reported.copy(), "action": action.copy(), "sdp": (lower + upper) / 2}
        collector = Collector(count, with_interval(columns, lower, upper, self.method))
        if len(wide := np.flatnonzero(self._is_too_wide(lower, upper))):
            collector.put(wide, self._drawn.answer(rows.take(wide), workers))
        return collector.columns | {"spread": np.full(count, np.nan)}

    def _is_too_wide(self, lower: Floats, upper: Floats) -> Bools:
        return upper - lower > 2 * self.request.spec.tolerance((lower + upper) / 2)

    def _intervals(self, joint: Floats, action: Ints) -> tuple[Floats, Floats]:
        """Markov's bound settles a row whose probability is extreme. The others get ever finer lattices."""
        spec = self.request.spec
        cutoff = self.request.spec.rule.cutoff
        assert cutoff is not None
        classes = joint[:, :, : self._ends[0]].sum(axis=2)
        is_yes = action == 0
        shares = np.array([spec.rule.rivals(each)[1] for each in (0, 1)])[action]
        rivals = np.where(is_yes, classes[:, 1], classes[:, 0])
        lower = 1 - np.minimum(rivals / np.maximum(shares, 1e-300), 1)
        upper = np.ones(len(joint))
        points = np.full(len(joint), tuning.SEPARATE_POINTS[0])
        going = np.flatnonzero(self._is_too_wide(lower, upper) & classes.all(axis=1))
        while len(going):
            yes = _chance_of_yes(joint[going], classes[going], self._ends, cutoff, points[going])
            stands = np.where(is_yes[going, None], yes, 1 - yes[:, ::-1])
            lower[going] = np.maximum(lower[going], stands[:, 0])
            upper[going] = np.minimum(upper[going], stands[:, 1])
            # An interval narrows about as the step does.
            too_wide = (upper - lower)[going] / (2 * spec.tolerance((lower + upper)[going] / 2))
            points[going] *= np.clip(np.ceil(1.2 * too_wide), 2, 64).astype(int)
            going = going[(too_wide > 1) & (points[going] <= tuning.SEPARATE_POINTS[1])]
        return lower, upper


def _chance_of_yes(joint: Floats, classes: Floats, ends: Ints, cutoff: float, points: Ints) -> Floats:
    """`(rows, 2)`: a lower and an upper bound on Pr(Q(h) ≥ cutoff | s).

    A state that not-d rules out has infinite log-odds, and makes the answer yes. So under d, it is the sums that fall
    short that are bounded, and under not-d those that reach the cutoff. Neither has an infinite term.
    """
    from tensorsdp.backends.numba.tails import BLUR, bound_tails

    given_d, given_not_d = (joint[:, at] / classes[:, at, None] for at in (0, 1))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        log_odds = np.log(given_d / given_not_d)
    needed = math.log(cutoff) - math.log1p(-cutoff) - np.log(classes[:, 0] / classes[:, 1])
    falls_short, reaches = np.empty((2, len(joint), 2))
    bound_tails(-log_odds, given_d, ends, -needed, points, falls_short)
    bound_tails(log_odds, given_not_d, ends, needed, points, reaches)
    return classes[:, :1] * (1 - falls_short[:, ::-1]) + classes[:, 1:] * reaches + [-BLUR, BLUR]
