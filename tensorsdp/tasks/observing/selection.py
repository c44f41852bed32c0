"""`select_observations`: the affordable part of H with the best expected SDP."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers, working
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.errors import Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer, check_device
from tensorsdp.methods.candidates.decided_masses import bytes_needed, decided_masses, expected_of
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.candidates.trimming import TIE, trimmed
from tensorsdp.methods.choose import choose
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.engine import Engine, run
from tensorsdp.methods.protocols import Needs, Request, Scenarios, ScenarioTask
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.intervals import exact_if_it_fits, warn_of_intervals
from tensorsdp.text import show_count

_SUBSET_BYTES = 400
_REMEDIES = (Remedy("lower the budget"), Remedy("offer fewer candidates"))

Subset = tuple[int, ...]


@dataclass(frozen=True)
class Selection:
    """What to observe next. `expected_sdp` is NaN for an impossible reading."""

    variables: tuple[str, ...]
    cost: float
    expected_sdp: float
    threshold: float | None = None
    """The threshold to use once they are observed; None if the decision has none."""


def select(
    engine: Engine, reader: EvidenceReader, costs: dict[str, float], budget: float, rethreshold: bool
) -> Selection:
    spec = engine.spec
    row = reader.one_row("select_observations")
    check_device(spec, _AllCandidates((), ()))
    if rethreshold:
        spec.rule.require_threshold("rethreshold")
    own_threshold = next(iter(spec.rule.thresholds), None)
    if np.isnan(answer(engine, Inference(), reader)["log_evidence"][0]):
        return Selection((), 0.0, math.nan, own_threshold)
    pattern = reader.pattern.fitted(row)
    graph = engine.request(Inference(), pattern, 1).graph()
    names = tuple(name for name, cost in costs.items() if cost <= budget and graph.open_scope([name]))
    with working(spec) as workers:
        search = _Search(spec, [costs[name] for name in names], budget, rethreshold, workers)
        task = _AllCandidates(names, tuple(graph.sizes[v] for v in graph.open_scope(names)))
        if (table := _table(engine, task, pattern, row, search, workers)) is not None:
            search.branch(table, (), tuple(range(len(names))))
        else:
            subsets = list(search.affordable())
            sets = tuple(tuple(names[at] for at in subset) for subset in subsets)
            what = f"trying the {len(sets):,} affordable sets"
            expected = ExpectedSdp(sets, exact_if_it_fits(spec), rethreshold, what, _REMEDIES)
            columns = engine.run(expected, row, workers, pattern)
            warn_of_intervals(spec, "expected SDP", expected.method, columns)
            for subset, *found in zip(subsets, *(columns[name][0] for name in expected.fields), strict=True):
                search.consider(subset, *found)
    subset, value, threshold = search.leader
    return Selection(
        tuple(names[at] for at in subset),
        search.cost(subset),
        float(value),
        float(threshold) if rethreshold else own_threshold,
    )


@dataclass(frozen=True)
class _AllCandidates(ScenarioTask):
    """The `decided_masses` of all the candidates at once. Every subset's table is a sum of that one."""

    names: tuple[str, ...]
    shape: tuple[int, ...]

    name = "select_observations"
    plans_for = "one pattern"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"table": np.zeros((rows, spec.rule.class_count + len(spec.rule.actions), *self.shape))}

    def needs(self, request: Request) -> Needs:
        graph = request.relevant_graph(request.graph().open_scope(self.names))
        return Needs(
            graph, self.goal(request.spec, graph.cells), f"{show_count(graph.cells)} cells", _REMEDIES
        )

    def extra_cost(self, graph: FactorGraph, program: Halves, rule: Rule) -> tuple[int, float]:
        return 1, 2 * bytes_needed(program, [graph.open_scope(self.names)], rule)

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        assert scenarios.compiled is not None
        scopes = [scenarios.graph.open_scope(self.names)]
        (table,) = decided_masses(
            scenarios.cells, scenarios.compiled.program, scopes, scenarios.rule, backend, workers
        )
        return {"table": np.moveaxis(table, -1, 0)}


def _table(
    engine: Engine,
    task: _AllCandidates,
    pattern: EvidencePattern,
    row: Evidence,
    search: "_Search",
    workers: Workers,
) -> Floats | None:
    """The table over all the candidates, if it fits the limits."""
    rule = engine.spec.rule
    options = engine.spec.options
    entries = (rule.class_count + len(rule.actions)) * math.prod(task.shape)
    if entries > min(tuning.MOST_TABLE_ENTRIES, options.working_memory / 32):
        return None
    request = engine.request(task, pattern, 1)
    plan = next(choose(request, row)).plan
    if isinstance(plan, Refusal) or (options.allows_intervals and plan.operations > options.trial_work):
        return None
    search.spend(plan.operations)
    return np.ascontiguousarray(run(request, plan, row, workers)["table"][0][..., None])


class _Search:
    """Branch and bound over the subsets of the candidates, which are known by their positions."""

    def __init__(
        self, spec: QuerySpec, costs: list[float], budget: float, rethreshold: bool, workers: Workers
    ) -> None:
        self._spec = spec
        self._costs = costs
        self._budget = budget
        self._workers = workers
        self._rethreshold = rethreshold
        self._best = -math.inf
        self._work = 0.0
        self._tied: list[tuple[Subset, float, float]] = []
        self.leader: tuple[Subset, float, float] = ((), -math.inf, math.nan)
        """The best subset so far, its expected SDP, and its new threshold if one is sought."""

    def cost(self, subset: Subset) -> float:
        return sum((self._costs[at] for at in subset), 0.0)

    def consider(self, subset: Subset, value: float, threshold: float = math.nan) -> None:
        entry = subset, value, threshold
        if value > self._best:
            self._best = value
            self._tied = [each for each in self._tied if each[1] >= value - TIE]
            self.leader = min(self._tied, key=lambda each: self._rank(each[0]), default=entry)
        if value >= self._best - TIE:
            self._tied.append(entry)
            self.leader = min(self.leader, entry, key=lambda each: self._rank(each[0]))

    def affordable(self) -> Iterator[Subset]:
        todo: list[tuple[Subset, float]] = [((), 0.0)]
        for taken, cost in todo:
            yield taken
            for at in range(taken[-1] + 1 if taken else 0, len(self._costs)):
                if cost + self._costs[at] <= self._budget:
                    self.spend(20 * tuning.SEARCH_NODE, memory=_SUBSET_BYTES * len(todo))
                    todo.append(((*taken, at), cost + self._costs[at]))

    def branch(self, table: Floats, taken: Subset, undecided: Subset) -> None:
        """Try every affordable extension of `taken`. `table` runs over `taken`, then `undecided`."""
        self.spend(tuning.SEARCH_NODE + 20 * table.size)
        spare = self._budget - self.cost(taken)
        if too_costly := tuple(
            1 + len(taken) + at for at, each in enumerate(undecided) if self._costs[each] > spare
        ):
            table = table.sum(axis=too_costly)
            undecided = tuple(each for each in undecided if self._costs[each] <= spare)
        if not undecided:
            rule = self._spec.rule
            self.consider(
                taken, *(trimmed(table, rule)[:, 0] if self._rethreshold else expected_of(table, rule))
            )
            return
        # No subset does better than seeing all that is left, and then making the decision that most h share.
        bound = table[self._spec.rule.class_count :].max(axis=0).sum()
        cannot_win_a_tie = self._rank(taken)[:2] > self._rank(self.leader[0])[:2]
        if bound < self._best - 2 * TIE or (bound <= self._best + TIE / 2 and cannot_win_a_tie):
            return
        self.branch(table, (*taken, undecided[0]), undecided[1:])
        self.branch(table.sum(axis=1 + len(taken)), taken, undecided[1:])

    def _rank(self, subset: Subset) -> tuple[float, int, Subset]:
        """Among ties: the cheapest, the fewest, the first."""
        return float(f"{self.cost(subset):.11e}"), len(subset), subset

    def spend(self, operations: float, memory: float = 0) -> None:
        """Count work against `max_work`, which holds for the whole row."""
        self._work += operations
        what = "even a part of the search for the best set"
        self._spec.options.check_limits(what, *_REMEDIES, operations=self._work, memory=memory)
        self._workers.advance()
