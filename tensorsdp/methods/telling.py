"""The few hidden variables that are better summed over than drawn.

Most of the variance between draws comes from the variables that tell most about the decision. If those are left open,
each draw gives an exact SDP over their few cells in place of a 0 or a 1, and far fewer draws are needed.

They are chosen with nothing read, so that a row's draws depend neither on other rows nor on the columns.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.planning import search
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.effort import Effort
from tensorsdp.methods.exact_plans import helper_plan
from tensorsdp.methods.marginals import MarginalTask
from tensorsdp.methods.protocols import Request
from tensorsdp.methods.same_decision import Scoring
from tensorsdp.methods.sampling.sampler import pattern_of_a_draw
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec


def most_telling(request: Request) -> tuple[str, ...]:
    """For a cheap network. There are none but under a choice between two actions whose spread is not estimated."""
    spec = request.spec
    if spec.rule.cutoff is None or spec.rule.estimates_spread or len(spec.hidden) > tuning.MOST_RANKED:
        return ()
    return request.cache.get(
        "telling", lambda: _choose(request._replace(pattern=EvidencePattern.general(())))
    )


def _choose(request: Request) -> tuple[str, ...]:
    spec = request.spec
    sensors = {sensor.name for sensor in spec.sensors}
    names = tuple(name for name in spec.network.variables if name in spec.hidden and name not in sensors)
    if not names:
        return ()
    plan = helper_plan(request, _Correlations(names), request.pattern, Effort(compiled=False))
    if isinstance(plan, Refusal):
        return ()
    nothing = Evidence(np.zeros((0, 1), np.int32))
    correlations = plan.run(nothing, Workers(1, spec.options.working_memory))["correlations"][0].round(9)
    chosen: tuple[str, ...] = ()
    for name in (names[at] for at in np.argsort(-correlations, kind="stable") if correlations[at] > 0):
        if math.prod(len(spec.network.states(each)) for each in (*chosen, name)) <= tuning.CELLS_LEFT_OPEN:
            chosen += (name,)
    affordable = tuning.DEARER_IF_OPEN * _cost_of_a_draw(request, ())
    while chosen and _cost_of_a_draw(request, chosen) > affordable:
        chosen = chosen[: len(chosen) * 2 // 3]
    return chosen


def _cost_of_a_draw(request: Request, left_open: tuple[str, ...]) -> float:
    needs = Scoring(left_open=left_open).needs(
        request._replace(pattern=pattern_of_a_draw(request, left_open))
    )
    drawing = tuning.DRAWN_VARIABLE * len(request.spec.hidden)
    return drawing + search.search_graph(needs.graph, needs.goal, search.QUICK, tuning.MANY_ROWS)[2]


@dataclass(frozen=True)
class _Correlations(MarginalTask):
    """Its column "correlations" has the share of the first class's variance that each variable explains."""

    names: tuple[str, ...]

    name = "inference"
    with_classes = True

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"correlations": np.zeros((rows, len(self.names)))}

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return [(name,) for name in self.names]

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        shares = []
        for joint in marginals:
            expected = joint.sum(axis=1, keepdims=True) * joint.sum(axis=2, keepdims=True)
            shares.append(((joint - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(1, 2)))
        return {"correlations": np.column_stack(shares)}
