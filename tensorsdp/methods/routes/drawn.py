"""An interval from draws of h. It serves any network in which ordinary inference is feasible."""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.candidates.estimates import SampledCandidates, SampledTrimming, with_candidates
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.effort import Effort
from tensorsdp.methods.exact_plans import attempt, helper_plan
from tensorsdp.methods.marginals import Classes, ScoredClasses
from tensorsdp.methods.protocols import Choice, Plan, Request, Task
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.routes.variance import with_variance
from tensorsdp.methods.same_decision import Inference, SameDecision, Scoring
from tensorsdp.methods.sampling.plan import SampledPlan, usual_draws
from tensorsdp.methods.sampling.sampler import Sampler, kinds_of_rows
from tensorsdp.methods.sampling.sdp import SampledSdp, tells_classes
from tensorsdp.methods.telling import most_telling


def quote(order: Order) -> Quote:
    each = np.full(order.rows, math.inf)
    for rows, pattern in kinds_of_rows(order.request, order.evidence):
        request = order.request._replace(pattern=pattern)
        if isinstance(sampler := sampler_for(request), Refusal):
            continue
        each[rows] = sampler.forward + sampler.each * usual_draws(request)
        has_a_rival = (np.isfinite(order.to_beat) & (order.to_beat > each))[rows].any()
        if has_a_rival and not sampler.serves_any_row:
            # In an expensive network, most of a draw's cost is in deciding on it, which only its plan can tell.
            each[rows] = sampled_plan(request, order.evidence.take(rows)).operations

    def plans(rows: Ints) -> Iterator[Choice]:
        for group, pattern in kinds_of_rows(order.request, order.evidence.take(rows)):
            request = order.request._replace(pattern=pattern)
            evidence = order.evidence.take(rows[group])
            plan = sampled_plan(request, evidence)
            if (
                isinstance(plan, Refusal) and len(group) > 1
            ):  # Inference may fit the limits for each row alone.
                for alone in rows[group, None]:
                    yield from plans(alone)
                continue
            if isinstance(request.task, SameDecision) and request.task.method != "verdict":
                plan = with_variance(order, request, plan, evidence)
            yield Choice(rows[group], plan)

    return Quote(0, each, plans)


def sampled_plan(request: Request, evidence: Evidence) -> Plan:
    """The plan for rows of one of the kinds that `kinds_of_rows` gives."""
    task = request.task
    rule = request.spec.rule
    if isinstance(sampler := sampler_for(request), Refusal):
        return sampler
    if sampler.serves_any_row:
        effort = request.effort.for_share(evidence.rows * usual_draws(request))
    else:  # The scorer's cost then limits the draws, so it must not depend on other rows.
        effort = Effort(tuning.TYPICAL_DRAWS, reach=tuning.FAR_REACH)
    inference = inference_for(request, sampler, evidence)
    needs_classes = isinstance(task, SameDecision) and not tells_classes(rule)
    left_open = most_telling(request) if isinstance(task, SameDecision) and sampler.serves_any_row else ()
    # Through an open variable, the rest of H can move Q even if it could not otherwise. So all of that is drawn.
    if left_open and not isinstance(whole := sampler_for(request, request.spec.all_hidden), Refusal):
        sampler = whole.leaving_open(request, left_open)
    scoring = (
        ScoredClasses()
        if needs_classes
        else Scoring(least=task.least_weight(rule), left_open=sampler.left_open)
    )
    scorer = helper_plan(request, scoring, sampler.pattern, effort)
    for helper in (inference, scorer):
        if isinstance(helper, Refusal):
            return helper
    if isinstance(task, SameDecision):
        classes = inference_for(request, sampler, evidence, Classes()) if needs_classes else None
        return SampledSdp(request, inference, sampler, scorer, classes)
    if isinstance(task, ExpectedSdp):
        effort = request.effort.for_share(evidence.rows * 2 * len(task.candidates))._replace(
            reach=tuning.FAR_REACH
        )
        deciding = helper_plan(request, Inference(), with_candidates(request, sampler), effort)
        kind = SampledTrimming if task.rethreshold else SampledCandidates
        return attempt(request, lambda: kind(request, inference, sampler, scorer, deciding))
    return SampledPlan(request, inference, sampler, scorer)


def sampler_for(request: Request, also: tuple[str, ...] = ()) -> Sampler | Refusal:
    """For rows of one kind. `also` is as for a `Sampler`."""
    if isinstance(request.task, ExpectedSdp):
        also = tuple(request.task.variables)
    sampler = request.cache.get(
        ("sampler", request.pattern, also), lambda: attempt(request, lambda: Sampler(request, also))
    )
    return sampler if isinstance(sampler, Refusal) else sampler.serving(request)


def samplers(request: Request, evidence: Evidence) -> Iterator[tuple[Ints, Sampler]]:
    """For a procedure that makes draws of its own: groups of rows, each with a sampler that draws all of H."""
    for rows, pattern in kinds_of_rows(request, evidence):
        sampler = sampler_for(request._replace(pattern=pattern), request.spec.all_hidden)
        if isinstance(sampler, Refusal):
            raise TooLargeError(*sampler.error.args)
        yield rows, sampler


def inference_for(request: Request, sampler: Sampler, evidence: Evidence, task: Task | None = None) -> Plan:
    """In a cheap network one plan serves all calls. In another, it is fitted to what these rows read."""
    if sampler.serves_any_row:
        request = request._replace(effort=request.effort.for_share(evidence.rows))
    else:
        request = request.fitted(evidence)
    effort = request.effort._replace(reach=tuning.FAR_REACH)
    return helper_plan(request, task or Inference(), request.pattern, effort)
