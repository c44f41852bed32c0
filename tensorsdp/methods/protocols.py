"""The terms on which tasks and plans meet.

A *task* says what is wanted for each row. A *plan* is one way to get it for some rows. A plan is made from a
`Request` and from the other plans that it needs, and computes nothing until it is run. If its estimates are past
the user's limits, making it raises a `TooLargeError`, which its route turns into a `Refusal`.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.forecast import OF_A_SUM
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal, Sweep
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import Remedies, Remedy
from tensorsdp.forking import cached_property
from tensorsdp.methods.cache import PlanCache
from tensorsdp.methods.columns import Columns, blank
from tensorsdp.methods.effort import Effort
from tensorsdp.model.graphs import EvidencePattern, build_graph
from tensorsdp.model.rules.base import Decided, Rule
from tensorsdp.model.spec import QuerySpec

Method = Literal["exact", "auto", "cheapest", "verdict", "dense", "enumerate", "certified", "sampled"]
"""The plans that a task accepts. All but two are the user's methods of the same names.

cheapest  as "auto", but a row is sampled wherever that costs less than the exact plans would
verdict   the cheapest way to tell whether the SDP reaches `min_sdp`
"""


MAY_BE_SAMPLED = ("auto", "cheapest", "verdict", "sampled")


class Request(NamedTuple):
    """All that a cached plan depends on. The cache only saves making the same thing twice.

    The plans of the routes "alone" and "certified" also depend on their row, and so are never cached.
    """

    spec: QuerySpec
    cache: PlanCache
    task: Task
    pattern: EvidencePattern
    effort: Effort

    @property
    def is_for_own_rule(self) -> bool:
        """Whether its answer depends on a score or a predictor."""
        return bool(self.spec.rule.inputs) and self.task.decides

    def with_effort(self, **changes: Any) -> Request:
        return self._replace(effort=self.effort._replace(**changes))

    def fitted(self, evidence: Evidence) -> Request:
        """The request for a plan that need suit only these rows."""
        pattern = EvidencePattern.of(evidence).fitted(evidence)
        return self._replace(pattern=pattern, effort=self.effort.for_rows(evidence.rows))

    def graph(self, hidden: Sequence[str] | None = None) -> FactorGraph:
        """The graph with these variables open; by default, all of H."""
        key = "graph", self.pattern, None if hidden is None else tuple(hidden)
        names = self.spec.all_hidden if hidden is None else hidden
        return self.cache.get(key, lambda: build_graph(self.spec, self.pattern, names))

    def relevant_graph(self, also: Iterable[int] = ()) -> FactorGraph:
        """The graph in which only the part of H that can change the decision is open, and these variables of H."""
        whole = self.graph()
        also = frozenset(also)
        key = "relevant", self.pattern, also
        return self.cache.get(key, lambda: whole.keeping({*whole.relevant, *also}))


class Plan(ABC):
    """A way to do a task for some rows. Making one is quick, and allocates nothing large."""

    method: str
    operations: float
    """Estimated, for one row."""
    memory: float
    """The fewest bytes that it can work in."""
    skips_variance = False
    """Under `variance="auto"`, a row with few cells must get its variance. A plan that is shared with larger rows
    may leave it out. It then sets this, and the small rows are planned separately."""

    @abstractmethod
    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        """The task's columns. Progress adds up to the number of rows."""

    @abstractmethod
    def describe(self) -> str:
        """What it does and why, for `explain`."""

    def operations_as_run(self) -> float:
        """For one row. A program may turn out cheaper than it was planned, once it has lost its zeros."""
        return self.operations

    def probe(self, evidence: Evidence) -> float:
        """The operations for one of these rows, where trying a few gives a better estimate."""
        return self.operations


class Choice(NamedTuple):
    """The plan for some rows."""

    rows: Ints
    plan: Plan
    passed_over: tuple[str, ...] = ()
    """Why each plan that would have been preferred was refused."""
    route: str = ""


class Job(ABC):
    """What a call wants for each row: a `Task`, or a `Procedure` that runs several."""

    name: str
    """For messages."""
    on_gpu = False
    helped_by: ClassVar[tuple[str, ...]] = OF_A_SUM
    """The keywords that can shorten it."""

    @abstractmethod
    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        """Columns of the right types and shapes, apart from "log_evidence"."""

    def blank_rows(self, spec: QuerySpec, rows: int) -> Columns:
        """The answer for rows that are not ok."""
        return blank(self.zeros(spec, rows) | {"log_evidence": np.zeros(rows)}, slice(None))


class Task(Job):
    """A job that one plan can do. Tasks are frozen dataclasses, since plans are cached by them."""

    method: Method = "exact"
    plans_for: Literal["any rows", "whatever pays", "one pattern"] = "whatever pays"
    """Where the shape of its answer depends on which columns a plan takes as read, it needs the first or the last."""
    decides = True
    """Whether it depends on the rule."""
    merges = False
    """Whether it does without knowing which h each cell is. Scenarios can then be merged, and rows pooled."""
    averages_probabilities = False
    """Under an `OwnRule`: whether its `Outcomes` are to be the mean of the rule's own probabilities.
    Its `joint_with` must then be the empty set alone."""
    only_ranks = False
    """Under an `OwnRule`: whether its `Outcomes` only tell which tests are the best, so that fewer draws will do."""
    check_underflow_below = 1e-100
    """In a row whose Pr(s) is below this, `smallest` is checked for underflow."""

    def smallest(self, columns: Columns) -> Floats | None:
        """Each row's smallest probability that should keep all its digits."""
        return None

    def least_weight(self, rule: Rule) -> float:
        """The smallest factor by which a mass is multiplied before it is compared."""
        return rule.least_weight

    def from_masses(self, request: Request, masses: Floats) -> Columns:
        """For the methods that write out every cell: the answer from Pr(class, h | s), `(classes, rows, cells)`."""
        raise NotImplementedError

    def joint_with(self, spec: QuerySpec, pattern: EvidencePattern) -> Sequence[tuple[str, ...]] | None:
        """Under an `OwnRule`: the sets of inputs whose joint with the outcome it needs. None if it cannot serve one."""
        return None

    def from_outcomes(self, request: Request, outcomes: Outcomes, evidence: Evidence) -> Columns:
        """The answer under such a rule."""
        raise NotImplementedError


class Outcomes(NamedTuple):
    """What an `OwnRule` may come to in some possible rows."""

    action: Ints
    shares: Floats
    """(rows, actions): Pr(outcome | s)."""
    joints: list[Floats]
    """For each set X of `joint_with`, (rows, actions, joint states of X): Pr(outcome, X | s)."""
    draws: int = 0
    """How many those were counted from, if they are not exact."""


class Needs(NamedTuple):
    """What a task needs of the scenarios."""

    graph: FactorGraph
    """Its open variables are those that the scenarios must tell apart."""
    goal: Goal
    what: str
    """The subject of a refusal, such as "sdp_curve over 1e12 cells"."""
    remedies: Remedies
    skips_variance: bool = False
    """As in `Plan`."""


def estimate_instead(spec: QuerySpec) -> Remedies:
    """The remedy for a task that can be sampled, unless that is allowed already."""
    return () if spec.options.allows_intervals else (Remedy("take an interval from {}", "method", "auto"),)


@dataclass
class Scenarios:
    """The cells of some rows. A row that is too large for memory comes in several slices, each one of these."""

    cells: Cells
    graph: FactorGraph
    compiled: CompiledProgram[Halves] | None
    """The program that made the cells, whose cut says which h each cell is; None once they have been merged."""
    sweep: Sweep
    goal: Goal
    request: Request
    known: Decided | None = None
    """The rows' decisions, which must be given if these are only a part of their scenarios."""

    @property
    def rule(self) -> Rule:
        return self.request.spec.rule

    @cached_property
    def decided(self) -> Decided:
        return self.rule.decide(self.cells.posterior()) if self.known is None else self.known


class Inferred(NamedTuple):
    """Some possible rows, with what ordinary inference says of them."""

    evidence: Evidence
    decided: Decided
    log_evidence: Floats

    def take(self, rows: slice | Ints) -> Inferred:
        rule, action, reported = self.decided
        return Inferred(
            self.evidence.take(rows), Decided(rule, action[rows], reported[rows]), self.log_evidence[rows]
        )


class Draws(NamedTuple):
    """Some draws of h, in the order of their rows."""

    rows: Ints
    """The row of each draw."""
    firsts: Ints
    """The places at which a new row starts."""
    evidence: Evidence
    """Each draw as a reading that has all of H."""
    scores: Columns
    """What a plan that decides on each draw has found. If there is none: "keys", a random number for each."""

    @property
    def action(self) -> Ints:
        return self.scores["action"]

    @property
    def reported(self) -> Floats:
        """Q(h)."""
        return self.scores["reported"]

    def total(self, successes: Ints) -> Ints:
        """For each row, how many of its draws succeed."""
        return np.add.reduceat(successes, self.firsts, dtype=np.int64)

    def histogram(self, bins: Ints, size: int) -> Ints:
        """`(rows, size)`: how many of each row's draws fall into each bin."""
        starts = np.repeat(size * np.arange(len(self.firsts)), np.diff(self.firsts, append=len(self.rows)))
        return np.bincount(starts + bins, minlength=size * len(self.firsts)).reshape(-1, size)


class ScenarioTask(Task):
    """A task that sums something over the scenarios h."""

    fuses = False
    """Whether it sums what `Backend.sweep` does. Then a fused kernel may do it all, through `from_kernel`."""

    @abstractmethod
    def needs(self, request: Request) -> Needs: ...

    def goal(self, spec: QuerySpec, cells: int) -> Goal:
        """What the sweep over so many cells is planned for."""
        return Goal(spec.rule.class_count)

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        """How many sweeps `reduce` makes, and the bytes that it needs for each row."""
        return 1, 0

    @abstractmethod
    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        """The sums over some cells. Call `workers.advance` with fractions that add up to 1."""

    def finish(self, parts: Iterable[Columns]) -> Columns:
        """The answer, from the sums of all slices. By default they are added up."""
        return functools.reduce(lambda total, part: {name: total[name] + part[name] for name in total}, parts)

    def from_kernel(self, numbers: Floats, actions: Ints) -> Columns:
        """The answer, from what a `Fused` kernel gives."""
        raise NotImplementedError

    def tally(self, decided: Decided, draws: Draws) -> Ints:
        """For a task that can be sampled: each row's successes for each entry of its column "sdp"."""
        raise NotImplementedError
