"""Tasks that need only marginals of Pr(· | s), which one backward pass gives however large H is."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorsdp.contraction import backward
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import normalised
from tensorsdp.contraction.graph import Factor, FactorGraph
from tensorsdp.contraction.program import Halves
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.outputs import Outputs, OutputsTask
from tensorsdp.methods.protocols import Outcomes, Request
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec

_OUTPUT_BYTES = 48  # For each entry of a marginal, with what the task makes of it.


class MarginalTask(OutputsTask):
    on_gpu = True
    with_classes = False
    """Whether each marginal is wanted jointly with the classes of the rule."""

    helped_by = ()

    @abstractmethod
    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> Sequence[tuple[str, ...]]:
        """The variables of each marginal. It costs least if they are some of one variable and its parents."""

    @abstractmethod
    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        """The answer, from a table Pr(class, scope | s) for each scope, shaped `(rows, classes, *scope)`.

        The class axis has length 1 unless `with_classes` is set.
        """

    def joint_with(self, spec: QuerySpec, pattern: EvidencePattern) -> Sequence[tuple[str, ...]] | None:
        return self.scopes(spec, pattern)

    def from_outcomes(self, request: Request, outcomes: Outcomes, evidence: Evidence) -> Columns:
        scopes = self.scopes(request.spec, request.pattern)
        marginals = [
            joint if scope else joint[:, :, 0] for scope, joint in zip(scopes, outcomes.joints, strict=True)
        ]
        columns = self.finish(request, marginals, evidence)
        return columns | {"action": outcomes.action} if "action" in columns else columns

    def graph(self, request: Request) -> FactorGraph:
        """Every marginal is joint with the graph's open variable; or, if it has none, with its classes."""
        scopes = self.scopes(request.spec, request.pattern)
        rule = request.spec.rule
        graph = holding(
            request.graph(list(dict.fromkeys(name for scope in scopes for name in scope))), scopes
        )
        if not self.with_classes:
            return replace(graph.without_classes(), hidden=())
        decided = graph.factors[0].scope[1:]
        if len(decided) == 1 and np.array_equal(rule.classes.ravel(), range(rule.class_count)):
            # The classes are the states of D, and carrying D itself is free in every table that has D anyway.
            return replace(graph.without_classes(), hidden=decided)
        return replace(graph, hidden=())

    def outputs(self, request: Request, graph: FactorGraph, forward: Halves) -> Outputs:
        scopes = self.scopes(request.spec, request.pattern)
        carried = (*graph.hidden, graph.classes)[0]
        number = {name: v for v, name in enumerate(graph.names)}
        present = {v for factor in graph.factors for v in factor.scope}
        wanted = [tuple(number[name] for name in scope if number[name] in present) for scope in scopes]
        axes = [[graph.names[v] for v in scope if v != carried] for scope in wanted]

        def finish(tables: list[Any], evidence: Evidence) -> Columns:
            marginals, log_evidence = normalised(tables[1:], tables[0].sum(axis=1))
            whole = [
                _restored(request, *each, evidence) for each in zip(scopes, axes, marginals, strict=True)
            ]
            return self.finish(request, whole, evidence) | {"log_evidence": log_evidence}

        network = request.spec.network
        sizes = dict(zip(graph.names, graph.sizes, strict=False))  # These include the sensors' health.
        entries = sum(
            math.prod(sizes.get(name) or len(network.states(name)) for name in scope) for scope in scopes
        )
        program = backward.marginals(forward, carried, [(), *wanted])  # The first output gives Pr(s).
        return Outputs(program, finish, _OUTPUT_BYTES * graph.sizes[carried] * (1 + entries))


@dataclass(frozen=True)
class Classes(MarginalTask):
    """Its column "classes" is Pr(class | s)."""

    name = "inference"
    with_classes = True

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"classes": np.zeros((rows, spec.rule.class_count))}

    def smallest(self, columns: Columns) -> Floats:
        return columns["classes"].min(axis=1)

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return [()]

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        return {"classes": marginals[0]}


@dataclass(frozen=True)
class MeanProbabilities(Classes):
    """The same; but under a predictor, the mean of the model's probabilities over the ways to fill the gaps."""

    averages_probabilities = True


@dataclass(frozen=True)
class ScoredClasses(Classes):
    """The same, and the "action", for a draw. Its "log_evidence" is off by a constant of the reading."""

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return super().zeros(spec, rows) | {"action": np.zeros(rows, np.int32)}

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        return {"classes": marginals[0], "action": request.spec.rule.choose(marginals[0].T)}

    def graph(self, request: Request) -> FactorGraph:
        return request.graph(()).ratios_only()


def holding(graph: FactorGraph, scopes: Sequence[tuple[str, ...]]) -> FactorGraph:
    """The graph with a table of ones for each scope that no factor holds, so that some step of its program does."""
    number = {name: v for v, name in enumerate(graph.names)}
    factors = graph.factors
    present = {v for factor in factors for v in factor.scope}
    for names in (each for each in scopes if len(each) > 1):
        scope = tuple(number[name] for name in names if number[name] in present)
        if not any(set(scope) <= set(factor.scope) for factor in factors):
            factors += (Factor(scope, np.ones((1, *(graph.sizes[v] for v in scope)))),)
    return replace(graph, factors=factors)


def _restored(
    request: Request, scope: tuple[str, ...], axes: list[str], table: Floats, evidence: Evidence
) -> Floats:
    """Give a marginal the axes that the program left out.

    Those are of variables that are known, that have one state, or whose states are the classes.
    """
    spec = request.spec
    for place, name in enumerate(scope, 2):
        if name not in axes:
            states = len(spec.network.states(name))
            table = np.expand_dims(table, place)
            shape = [states if axis == place else 1 for axis in range(table.ndim)]
            if states > 1 and name in spec.rule.variables:
                table = table * np.eye(states).reshape(1, states, *shape[2:])
            elif states > 1:
                read = np.equal.outer(evidence.read(name), range(states))
                table = table * read.reshape(-1, *shape[1:])
    return table
