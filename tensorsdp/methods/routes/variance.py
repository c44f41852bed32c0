"""The exact variance beside an interval. This is no route, but all routes that give intervals use it."""

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.combined import Refusal, WithVariance
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.methods.protocols import Choice, Plan, Request
from tensorsdp.methods.routes.quotes import Order
from tensorsdp.methods.same_decision import SameDecision


def with_variance(order: Order, request: Request, interval: Plan, evidence: Evidence) -> Plan:
    """An interval gets the exact variance if the user insists on it, or if it costs no more than the interval."""
    task = request.task
    assert isinstance(task, SameDecision)
    if isinstance(interval, Refusal) or not (task.variance and request.spec.rule.has_variance):
        return interval
    exact = request.fitted(evidence)._replace(task=SameDecision(variance=True))
    if task.variance is True:
        return WithVariance(request, interval, list(order.choose(exact, evidence)))
    budget = min(max(interval.operations, tuning.QUICK_CALL), tuning.CHEAP_VARIANCE)
    if exact.relevant_graph().cells > min(budget, tuning.ALWAYS_VARIANCE):
        return interval
    plan = batch_plan(exact.with_effort(ceiling=budget))
    if plan.operations > budget:
        return interval
    return WithVariance(request, interval, [Choice(np.arange(evidence.rows), plan)])
