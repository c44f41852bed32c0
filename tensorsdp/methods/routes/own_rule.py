"""The three routes for a score or a predictor, whose outcome is no variable of the network.

completions     the rule is asked about each joint state of a row's open inputs
totals          a Fourier transform gives the distribution of a sum of points that are multiples of one step
drawn_inputs    the rule is asked about draws of the open inputs
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.cache import PlanCache
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.exact_plans import attempt, batch_plan, helper_plan
from tensorsdp.methods.own_rules.drawn import DrawnOutcomes
from tensorsdp.methods.own_rules.listed import MOST_LISTED, ListedOutcomes, ways_to_complete, with_inputs
from tensorsdp.methods.own_rules.outcomes import ActionShare, own_rule
from tensorsdp.methods.own_rules.totals import Totals, TotalsPlan
from tensorsdp.methods.protocols import Choice, Plan, Request, estimate_instead
from tensorsdp.methods.routes import prices
from tensorsdp.methods.routes.drawn import sampler_for
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.same_decision import Inference
from tensorsdp.methods.sampling.sampler import kinds_of_rows
from tensorsdp.model.rules.own import NO_DECISION
from tensorsdp.model.rules.score import LONGEST_RANGE


def completions(order: Order) -> Quote:
    request = order.request
    ways = ways_to_complete(request, order.evidence)
    most: float = 1 if request.spec.options.method == "sampled" else MOST_LISTED
    if isinstance(request.task, ActionShare) and request.spec.options.allows_intervals and not _sums(request):
        most = min(most, request.task.most_asked)

    def plans(rows: Ints) -> Iterator[Choice]:
        plain = _of_the_network(request, ways[rows].sum())
        weigher = helper_plan(plain, Inference(), with_inputs(request), plain.effort)
        inference = _inference(request, len(rows))
        refusal = _refusal_among(inference, weigher)
        yield Choice(rows, refusal or attempt(request, partial(ListedOutcomes, request, inference, weigher)))

    sets = 1 + len(request.task.joint_with(request.spec, request.pattern) or ())
    each = ways * (prices.completion(_of_the_network(request, 1)) + tuning.COUNTED_COMPLETION * sets)
    return Quote(prices.making_for_all_calls(request), np.where(ways <= most, each, math.nan), plans)


def totals(order: Order) -> Quote | None:
    request = order.request
    if not _sums(request):
        return None
    scopes = request.task.joint_with(request.spec, request.pattern) or ()
    summing = _of_the_network(request, order.rows)._replace(task=Totals(own_rule(request), ((), *scopes)))
    summing = summing.with_effort(compiled=False)  # The kernels have no complex numbers.

    def plans(rows: Ints) -> Iterator[Choice]:
        plan = batch_plan(summing)
        inference = _inference(request, len(rows))
        yield Choice(rows, _refusal_among(plan, inference) or TotalsPlan(request, inference, plan))

    if not order.is_worth_a_search():
        return Quote(0, math.inf, plans)
    return Quote(0, tuning.COMPLEX_IN_NUMPY * batch_plan(summing).operations, plans)


def drawn_inputs(order: Order) -> Quote:
    request = order.request
    rule = request.spec.rule

    def plans(rows: Ints) -> Iterator[Choice]:
        if not request.spec.options.allows_intervals:
            cause = (
                f"{rule.description} is exact only where the open inputs are states with up to {MOST_LISTED:,} joint "
                f"states, or for whole points with a range of up to {LONGEST_RANGE:,}"
            )
            yield Choice(rows, Refusal(request, TooLargeError(cause, *estimate_instead(request.spec))))
            return
        plain = _of_the_network(request, len(rows))._replace(effort=request.effort)
        inference = _inference(request, len(rows))
        for group, pattern in kinds_of_rows(plain, order.evidence.take(rows)):
            sampler = sampler_for(plain._replace(pattern=pattern), rule.inputs)
            if isinstance(sampler, Refusal) or isinstance(inference, Refusal):
                yield Choice(rows[group], sampler if isinstance(sampler, Refusal) else inference)
            else:
                yield Choice(
                    rows[group], attempt(request, partial(DrawnOutcomes, request, inference, sampler))
                )

    return Quote(0, math.inf, plans)  # No other route draws for such a rule, so it needs no price to win.


def _refusal_among(*helpers: Plan) -> Refusal | None:
    return next((each for each in helpers if isinstance(each, Refusal)), None)


def _sums(request: Request) -> bool:
    """Whether the route "totals" serves. Complex numbers have no extended arithmetic."""
    is_plain = request.effort.arithmetic is Arithmetic.PLAIN
    return (
        is_plain and own_rule(request).whole_points is not None and request.spec.options.method != "sampled"
    )


def _of_the_network(request: Request, rows: float) -> Request:
    """A request for inference on so many rows, with no decision. Its plans are kept apart from the rule's."""
    spec, cache = request.cache.get(
        "no decision",
        lambda: (replace(request.spec, rule=NO_DECISION), PlanCache(request.spec.options.cache_memory / 2)),
    )
    effort = request.effort.for_share(rows)._replace(reach=tuning.FAR_REACH)
    return Request(spec, cache, Inference(), request.pattern, effort)


def _inference(request: Request, rows: int) -> Plan:
    plain = _of_the_network(request, rows)
    return helper_plan(plain, Inference(), request.pattern, plain.effort)
