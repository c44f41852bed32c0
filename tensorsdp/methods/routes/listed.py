"""An inference for each scenario, for rows that leave only a small part of a large H open.

All such rows share one program, whichever variables each leaves open.
"""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.exact_plans import helper_plan, on_trial
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.protocols import Choice, Plan, Request
from tensorsdp.methods.routes import prices
from tensorsdp.methods.routes.drawn import inference_for, sampler_for
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.listed import ListedPlan
from tensorsdp.methods.sampling.sampler import kinds_of_rows, whole_network
from tensorsdp.model.spec import QuerySpec

_PLANS = (
    3  # A sampler, which knows the part of H that matters; an inference for a row, and one for a scenario.
)


def quote(order: Order) -> Quote | None:
    request = order.request
    task = request.task
    if not isinstance(task, SameDecision) or not task.merges or task.method == "dense":
        return None
    is_verdict = task.method == "verdict"  # It has made those plans already, for the rows that it draws for.
    is_small = math.prod(_sizes_of_h(request.spec)) < tuning.WORTH_LISTING
    if not is_verdict and ((is_small and request.effort.route != "listed") or whole_network(request) is None):
        return None
    each = prices.open_cells(request, order.evidence) * prices.completion(request)

    def plans(rows: Ints) -> Iterator[Choice]:
        for group, pattern in kinds_of_rows(request, order.evidence.take(rows)):
            yield Choice(
                rows[group], _plan(request._replace(pattern=pattern), order.evidence.take(rows[group]))
            )

    making = 0 if is_verdict else prices.making_for_all_calls(request, _PLANS)
    return Quote(making, np.where(each <= on_trial(request).spec.options.max_work, each, math.nan), plans)


def _sizes_of_h(spec: QuerySpec) -> list[int]:
    return [len(spec.network.states(name)) for name in spec.hidden] + [
        each.mechanisms for each in spec.sensors
    ]


def _plan(request: Request, evidence: Evidence) -> Plan:
    sampler = sampler_for(request)
    if isinstance(sampler, Refusal):
        return sampler
    effort = request.effort.for_share(sampler.open_cells(evidence).sum())
    classes = helper_plan(request, Classes(), sampler.cells_pattern, effort)
    if isinstance(classes, Refusal):
        return classes
    return ListedPlan(request, inference_for(request, sampler, evidence), sampler, classes)
