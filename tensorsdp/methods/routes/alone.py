"""An exact plan for each row by itself, for rows with the same blanks.

Such a plan can look at the row's numbers. So it can merge scenarios before it cuts the network, and work in slices.
"""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.planning.search import QUICK
from tensorsdp.methods.candidates.outcomes import OutcomesPlan, cost_of_outcomes, outcomes_of
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.exact_plans import attempt, batch_plan, helper_plan, on_trial
from tensorsdp.methods.exact_row.plan import ExactRowPlan
from tensorsdp.methods.protocols import Choice, Plan, Request
from tensorsdp.methods.routes import prices
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.same_decision import Inference, SameDecision


def serves(request: Request) -> bool:
    return isinstance(request.task, ExpectedSdp) or (request.task.merges and request.task.method != "dense")


def quote(order: Order) -> Quote | None:
    """The price of the first row stands for all. It shows whether merging pays on this network."""
    if not serves(order.request) or order.evidence.patterns().max() > 0:
        return None
    request = order.request.fitted(order.evidence)
    make = _for_candidates if isinstance(request.task, ExpectedSdp) else _for_cells
    first: Plan | None = None

    def plans(rows: Ints) -> Iterator[Choice]:
        for at, row in enumerate(rows.tolist()):
            plan = (
                first
                if first and row == 0
                else make(order, request, order.evidence.take(slice(row, row + 1)))
            )
            yield Choice(rows[at : at + 1], plan)

    least = np.full(order.rows, prices.making(request))
    if not order.is_worth_a_search(least) or order.is_drawn_anyway(least):
        return Quote(0, math.inf, plans)
    first = make(order, request, order.evidence.take(slice(1)))
    return Quote(0, first.operations + prices.making(request, first.operations) * (1 - 1 / order.rows), plans)


def inference_for_a_row(request: Request) -> Plan:
    """One plan serves all rows, unless it is so expensive that this row's own is worth making."""
    effort = request.effort.for_rows(1)
    plan = helper_plan(
        request, Inference(), request.pattern.widest(), effort._replace(ceiling=tuning.PLANNING)
    )
    if plan.operations <= tuning.PLANNING:
        return plan
    return helper_plan(request, Inference(), request.pattern, effort._replace(reach=tuning.FAR_REACH))


def _for_cells(order: Order, request: Request, row: Evidence) -> Plan:
    """If merging and slicing do not bring the row within the limits, the batch plan is tried once more.

    Its estimates differ a little, and what a row would get among others it must also get alone.
    """
    plan = attempt(request, lambda: ExactRowPlan(on_trial(request), inference_for_a_row(request), row))
    if not isinstance(plan, Refusal):
        return plan
    last = batch_plan(request.fitted(row).with_effort(search=QUICK, reach=tuning.NEAR_REACH))
    return plan if isinstance(last, Refusal) else last


def _for_candidates(order: Order, request: Request, row: Evidence) -> Plan:
    """For expected SDPs: the cheaper of sweeps with the candidates open, and an SDP for each outcome."""
    sweeps = batch_plan(request.with_effort(reach=tuning.NEAR_REACH))
    of_sdp = request._replace(task=SameDecision())
    whole = attempt(of_sdp, lambda: ExactRowPlan(of_sdp, inference_for_a_row(request), row))
    most = min(sweeps.operations, on_trial(request).spec.options.max_work)
    if isinstance(whole, Refusal) or cost_of_outcomes(request, whole) >= most:
        return sweeps
    parts = [(each, list(order.choose(of_sdp.fitted(each), each))) for each in outcomes_of(request, row)]
    return OutcomesPlan(request, inference_for_a_row(request), whole, parts)
