"""Proven intervals in place of draws, where the decision separates the variables of H. See `methods/separate.py`."""

from collections.abc import Iterator

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.methods.combined import InferredPlan, Refusal
from tensorsdp.methods.exact_plans import helper_plan
from tensorsdp.methods.protocols import Choice, Plan
from tensorsdp.methods.routes.drawn import sampled_plan
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.routes.variance import with_variance
from tensorsdp.methods.same_decision import Inference, SameDecision
from tensorsdp.methods.sampling.sampler import whole_network
from tensorsdp.methods.separate import SeparateMarginals, SeparatePlan


def quote(order: Order) -> Quote | None:
    """A verdict is left to the draws, whose intervals are the same at every level."""
    request = order.request._replace(pattern=order.request.pattern.widest())
    if not isinstance(request.task, SameDecision) or request.task.method != "auto" or request.spec.levels:
        return None
    task = SeparateMarginals.of(request) if whole_network(request) else None
    if task is None:
        return None

    def plans(rows: Ints) -> Iterator[Choice]:
        evidence = order.evidence.take(rows)
        effort = request.effort.for_share(len(rows))
        inference = helper_plan(request, Inference(), request.pattern, effort)
        marginals = helper_plan(request, task, request.pattern, effort)
        drawn = sampled_plan(request, evidence)
        plan: Plan | None = next(
            (each for each in (inference, marginals, drawn) if isinstance(each, Refusal)), None
        )
        if plan is None:
            assert isinstance(drawn, InferredPlan)
            plan = SeparatePlan(request, inference, task, marginals, drawn)
        yield Choice(rows, with_variance(order, request, plan, evidence))

    return Quote(0, tuning.SEPARATE_ENTRY * sum(task.sizes), plans)
