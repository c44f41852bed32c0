"""The terms on which tasks and methods meet.

A *task* says what is wanted. A *method* is a function from a `Request` to a `Plan`, or to a `TooLargeError`.
Methods are pure: the same request always gives the same plan, and nothing is computed until the plan is run.
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.numpy.steps import Arithmetic
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.planning.cost import Goal, Sweep
from tensorsdp.contraction.program import Halves
from tensorsdp.forking import cached_property
from tensorsdp.methods.columns import Columns, blank
from tensorsdp.model.graphs import EvidencePattern, build_graph
from tensorsdp.model.rules import Decided, Rule
from tensorsdp.model.spec import QuerySpec

if TYPE_CHECKING:
    from tensorsdp.methods.scheduler import Scheduler


class Demand(NamedTuple):
    """How much a plan will be used, which decides how much effort goes into making it."""

    rows: int = 1
    """The rows that were asked for so far, rounded up a little."""
    longest: int = 1
    """The rows of the longest single call, rounded in the same way."""
    calls: int = 1
    """The calls so far, rounded down to a power of two, and at most `REPEATED_CALLS`."""
    ceiling: float = math.inf
    """The operations for one row above which the plan would not be used."""
    reach: float = 0
    """A program that is at most this factor past `max_work` gets a longer search before it is refused."""


class Request(NamedTuple):
    """All that a plan depends on. A plan may use the scheduler's cache, and run other tasks through it."""

    scheduler: Scheduler
    spec: QuerySpec
    task: Task
    pattern: EvidencePattern
    demand: Demand = Demand()
    arithmetic: Arithmetic = Arithmetic.PLAIN

    def graph(self, hidden: Sequence[str] | None = None) -> FactorGraph:
        """The graph with these variables open; by default, all of H."""
        key = "graph", self.pattern, None if hidden is None else tuple(hidden)
        names = self.spec.all_hidden if hidden is None else hidden
        return self.scheduler.cache.get(key, lambda: build_graph(self.spec, self.pattern, names))

    def relevant_graph(self, also: Iterable[int] = ()) -> FactorGraph:
        """The graph in which only the part of H that can change the decision is open, and these variables of H."""
        whole, also = self.graph(), frozenset(also)
        key = "relevant", self.pattern, also
        return self.scheduler.cache.get(key, lambda: whole.keeping({*whole.relevant, *also}))

    def run(self, task: Task, evidence: Evidence, workers: Workers) -> Columns:
        """The columns of another task, for any rows that have these columns."""
        general = EvidencePattern.general(self.pattern.observed, self.pattern.soft)
        return self.scheduler.run(task, general, evidence, workers)


class Plan(ABC):
    """A method's way to do a task for some rows. Making one is quick, and allocates nothing large."""

    method: str
    operations: float
    """Estimated, for one row."""
    memory: float
    """The fewest bytes that it can work in."""
    complete = True
    """False if it skips the variance, which `variance="auto"` still owes to rows with few cells."""

    @abstractmethod
    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        """The task's columns. Progress adds up to the number of rows.

        A plan in plain arithmetic passes them through `underflow.screen`.
        """

    @abstractmethod
    def describe(self) -> str:
        """What it does and why, for `explain`."""

    def probe(self, evidence: Evidence, workers: Workers) -> float:
        """The operations for one of these rows, where trying a few gives a better estimate."""
        return self.operations


class Assignment(NamedTuple):
    rows: Ints
    plan: Plan
    passed_over: tuple[str, ...] = ()
    """Why each method before this plan's was refused."""


Claim = Callable[[Request, Evidence], Iterable[Assignment]]


class Methods(NamedTuple):
    """The methods that may do a task."""

    batch: Callable[[Request], Plan] | None
    """Plans for any rows of a pattern. It is tried first."""
    row: tuple[Callable[[Request, Evidence], Plan], ...] = ()
    """These plan for one row, and may look at its numbers. The first that is not refused is used."""
    claims: tuple[Claim, ...] = ()
    """Each takes the rows that it wants, before the rest are sorted by their blanks."""


class Task(ABC):
    """What is wanted for each row. Tasks are frozen dataclasses, since plans are cached by them."""

    name: str
    """For messages."""
    on_gpu = False
    own_pattern = False
    """Whether its plans must be made for the rows' own pattern of blanks."""
    check_underflow_below = 1e-100
    """In a row whose Pr(s) is below this, `smallest` is checked for underflow."""

    @abstractmethod
    def methods(self, spec: QuerySpec) -> Methods: ...

    @abstractmethod
    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        """Columns of the right types and shapes, apart from "log_evidence"."""

    def smallest(self, columns: Columns) -> Floats | None:
        """Each row's smallest probability that should keep all its digits."""
        return None

    def least_weight(self, rule: Rule) -> float:
        """The smallest factor by which a mass is multiplied before it is compared."""
        return rule.least_weight


def blank_rows(task: Task, spec: QuerySpec, rows: int) -> Columns:
    """A task's answer for rows that are not ok."""
    return blank(task.zeros(spec, rows) | {"log_evidence": np.zeros(rows)}, slice(None))


class Needs(NamedTuple):
    """What a task needs of the scenarios."""

    graph: FactorGraph
    """Its open variables are those that the scenarios must tell apart."""
    goal: Goal
    what: str
    """The subject of a refusal, such as "sdp_curve over 1e12 cells"."""
    ways_out: str
    """It completes the refusal's "Raise the limit, ...", as "or hide fewer variables" does."""
    complete: bool = True
    """As `Plan.complete`."""


@dataclass
class Scenarios:
    """A *block*: the cells of some rows. A row that is too large for memory comes in several blocks."""

    cells: Cells
    graph: FactorGraph
    compiled: CompiledProgram[Halves] | None
    """The program that made the cells, whose cut says which h each cell is; None once they have been merged."""
    sweep: Sweep
    goal: Goal
    request: Request
    known: Decided | None = None
    """The rows' decisions, which must be given if this block holds only a part of their scenarios."""

    @property
    def rule(self) -> Rule:
        return self.request.spec.rule

    @cached_property
    def decided(self) -> Decided:
        return self.rule.decide(self.cells.posterior()) if self.known is None else self.known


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
    def reduce(self, block: Scenarios, backend: Backend, workers: Workers) -> Columns:
        """The sums over one block. Call `workers.advance` with fractions that add up to 1."""

    def finish(self, parts: Iterable[Columns]) -> Columns:
        """The answer, from the sums of all blocks. By default they are added up."""
        return functools.reduce(lambda total, part: {name: total[name] + part[name] for name in total}, parts)

    def from_kernel(self, numbers: Floats, actions: Ints) -> Columns:
        """The answer, from what a `Fused` kernel gives."""
        raise NotImplementedError


class MarginalTask(Task):
    """A task that needs only marginals of Pr(· | s), which one backward pass gives however large H is."""

    on_gpu = True
    with_classes = False
    """Whether each marginal is wanted jointly with the classes of the rule."""

    @abstractmethod
    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> Sequence[tuple[str, ...]]:
        """The variables of each marginal: some of one network variable and its parents."""

    @abstractmethod
    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        """The answer, from a table Pr(class, scope | s) for each scope, shaped `(rows, classes, *scope)`.

        The class axis has length 1 unless `with_classes` is set.
        """
