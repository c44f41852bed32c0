"""Which rows get draws although an exact plan has not been refused. `docs/methods.md` promises these rules.

Each rule goes by the row alone, but for the budget of a call. So a row's verdict never depends on the other rows.
"""

import math

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.planning.search import QUICK
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.effort import Effort
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.methods.protocols import Method, Request
from tensorsdp.methods.reach import cost_alone, out_of_reach
from tensorsdp.methods.routes import drawn, prices
from tensorsdp.methods.routes.quotes import Order
from tensorsdp.methods.same_decision import Inference, SameDecision
from tensorsdp.methods.sampling.plan import usual_draws
from tensorsdp.methods.sampling.sampler import kinds_of_rows


def method_of(request: Request) -> Method:
    """The task's method. But where one exact plan costs no more than draws would, a verdict is simply exact."""

    def for_a_verdict() -> Method:
        general = request._replace(pattern=request.pattern.widest(), effort=Effort())
        inference = batch_plan(general._replace(task=Inference()).with_effort(search=QUICK))
        ceiling = max(tuning.TYPICAL_DRAWS * inference.operations, tuning.ALWAYS_EXACT)
        is_cheap = (
            ceiling < math.inf and batch_plan(general.with_effort(ceiling=ceiling)).operations <= ceiling
        )
        return "auto" if is_cheap else "verdict"

    if request.task.method != "verdict":
        return request.task.method
    return request.cache.get(("verdict", request.task, request.pattern.widest()), for_a_verdict)


def are_drawn_at_once(request: Request, evidence: Evidence) -> Bools:
    """The rows for which the exact routes are not even asked."""
    method = method_of(request)
    is_drawn = np.zeros(evidence.rows, bool)
    if method == "auto":
        limit = request.spec.options.trial_work
        if (
            prices.open_cells(request, evidence).max() * tuning.LEAST_CELL > limit
        ):  # Else no bound could be above it.
            is_drawn = out_of_reach(request, evidence, limit)
    for rows, pattern in kinds_of_rows(request, evidence) if method in ("verdict", "cheapest") else ():
        sampler = drawn.sampler_for(request._replace(pattern=pattern))
        if isinstance(sampler, Refusal):
            continue
        cells = sampler.open_cells(evidence.take(rows))
        is_drawn[rows] = cells > tuning.LISTED_CELLS
        if method == "cheapest":
            is_drawn[rows] &= cost_alone(cells, request.spec.rule) > sampler.each * usual_draws(request)
    return is_drawn


def budget_of(request: Request, share: float) -> float:
    """What this share of a call may spend on exact rows that cost more than their draws would.

    A verdict has no limit: it is already had in the cheapest way, and must not depend on other rows.
    """
    is_verdict = isinstance(request.task, SameDecision) and request.spec.levels is not None
    has_a_limit = request.task.method == "auto" and not is_verdict and request.spec.options.device == "cpu"
    return tuning.EXACT_JOB * share if has_a_limit else math.inf


def are_past_the_budget(order: Order, exact_prices: Floats, budget: float) -> Bools:
    """The rows whose exact prices are above those of their draws, if together they are above the budget.

    No row counts for much more than a tenth of the budget, so that a few rows
    are always tried exactly.
    """
    request = order.request
    most = min(request.spec.options.trial_work, tuning.EXACT_JOB / 10) + tuning.ROW_PLANNING
    exact: Floats = np.minimum(exact_prices, most)
    if exact.sum() <= budget:
        return np.zeros(order.rows, bool)
    by_draws = drawn.quote(Order(request, order.evidence, exact, order.choose)).prices(order.rows)
    is_dear = (exact > by_draws) & (prices.open_cells(request, order.evidence) > usual_draws(request))
    return is_dear & (exact[is_dear].sum() > budget)
