"""The expected SDP of one row, from the SDP of each outcome of each candidate, taken as a reading.

This reaches as far as the SDP itself does, since the scenarios of each outcome may be merged and sorted.
"""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.tensors import Scope
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.candidates.trimming import best_threshold
from tensorsdp.methods.columns import Columns, take
from tensorsdp.methods.combined import InferredPlan, run_choices
from tensorsdp.methods.protocols import Choice, Inferred, Plan, Request


def cost_of_outcomes(request: Request, whole: Plan) -> float:
    """The operations for all outcomes, from the plan for the row's own SDP."""
    graph = request.graph()
    planning = 3 * tuning.PLANNING_A_FACTOR * len(graph.factors)
    counts = [min(math.prod(graph.sizes[v] for v in scope), 1e100) for scope in set(_scopes(request))]
    # With n outcomes, each has an nth of the cells, which saves at least the square root of n.
    return sum(whole.operations * math.sqrt(count) + planning * count for count in counts)


def outcomes_of(request: Request, row: Evidence) -> Iterator[Evidence]:
    """For each distinct candidate, a row for each of its outcomes."""
    graph = request.graph()
    sensors = {sensor.name for sensor in request.spec.sensors}
    for scope in dict.fromkeys(_scopes(request)):
        sizes = {graph.names[v]: graph.sizes[v] for v in scope}
        _, outcomes = row.completions({name: np.array([size]) for name, size in sizes.items()})
        # Reading a sensor would add its health to H. So its outcome is given as a likelihood, which does not.
        for name in filter(sensors.__contains__, sizes):
            logs = np.where(np.equal.outer(outcomes.read(name), range(sizes[name])), 0, -np.inf)
            others = tuple(each for each in outcomes.observed if each != name)
            outcomes = outcomes.in_columns(others).with_likelihoods({name: logs})
        yield outcomes


class OutcomesPlan(InferredPlan):
    """`parts` has the rows that `outcomes_of` gives, with the plans for their SDPs. `whole` is the row's own."""

    method = "exact"

    def __init__(
        self, request: Request, inference: Plan, whole: Plan, parts: list[tuple[Evidence, list[Choice]]]
    ) -> None:
        super().__init__(request, inference)
        self._parts = parts
        self.operations = cost_of_outcomes(request, whole)
        self.memory = whole.memory

    def describe(self) -> str:
        return "Each outcome of each candidate gets its own exact SDP."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        task = self.request.task
        scopes = _scopes(self.request)
        values = {}
        assert isinstance(task, ExpectedSdp)
        for scope, (outcomes, choices) in zip(dict.fromkeys(scopes), self._parts, strict=True):
            columns = run_choices(choices, outcomes, workers.scaled(1 / (outcomes.rows * len(self._parts))))
            if "underflowed" in columns:
                return {"underflowed": np.ones(1, bool)}
            values[scope] = self._average(task, take(columns, columns["action"] >= 0))
        table = np.array([values[scope] for scope in scopes], float).reshape(1, -1, len(task.fields))
        return {name: table[..., at] for at, name in enumerate(task.fields)}

    def _average(self, task: ExpectedSdp, columns: Columns) -> tuple[float, ...]:
        masses = np.exp(columns["log_evidence"] - columns["log_evidence"].max())
        if not task.rethreshold:
            return (float(np.average(columns["sdp"], weights=masses)),)
        yes = masses * np.where(columns["action"] == 0, columns["sdp"], 1 - columns["sdp"])
        return best_threshold(self.request.spec.rule, columns["reported"], yes, masses - yes)


def _scopes(request: Request) -> list[Scope]:
    assert isinstance(request.task, ExpectedSdp)
    return list(map(request.graph().open_scope, request.task.candidates))
