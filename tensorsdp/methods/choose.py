"""Giving each row its plan: that of the cheapest route with the best guarantee.

The routes stand in *tiers*, by their guarantee. Within a tier each quotes its price, and each row takes the cheapest
(`routes/quotes.py`). A row that all of them refuse goes on to the next tier. `guarantees.py` has the rules by
which some rows go straight to the draws.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods import guarantees
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.exact_plans import batch_plan, last_resort
from tensorsdp.methods.protocols import MAY_BE_SAMPLED, Choice, Plan, Request
from tensorsdp.methods.routes import (
    alone,
    by_blanks,
    certified,
    drawn,
    enumerated,
    listed,
    own_rule,
    pools,
    separate,
    sliced,
    together,
)
from tensorsdp.methods.routes.quotes import (
    Order,
    Quote,
    Route,
    among,
    cheapest,
    lowest_prices,
    or_else,
    quotes_for,
)

Tier = Mapping[str, Route]
"""Its routes are asked in this order, so those that need no search for their quote come first."""

EXACT: Tier = {
    "listed": listed.quote,
    "pools": pools.quote,
    "together": together.quote,
    "sliced": sliced.quote,
    "by_blanks": by_blanks.quote,
    "alone": alone.quote,
}
CERTIFIED: Tier = {"certified": certified.quote}
DRAWN: Tier = {"separate": separate.quote, "drawn": drawn.quote}
ENUMERATED: Tier = {"enumerated": enumerated.quote}
OWN_EXACT: Tier = {"completions": own_rule.completions, "totals": own_rule.totals}
OWN_DRAWN: Tier = {"drawn_inputs": own_rule.drawn_inputs}

_TOO_DEAR = "the exact SDP is past the limit on work"


def choose(request: Request, evidence: Evidence, share: float = 1) -> Iterator[Choice]:
    """A plan for each of some distinct rows, which are this `share` of their call.

    Each plan is made only when it is asked for, as there may be many.
    """
    if (plan := shared_plan(request)) is not None:
        yield Choice(np.arange(evidence.rows), plan, route="shared")
        return
    order = Order(request, evidence, np.full(evidence.rows, math.inf), choose)
    tiers = tiers_for(request)
    if forced := _forced(request, tiers):
        choices = _from_tiers(order, [forced, *tiers])
    elif tiers[0] is EXACT and len(tiers) > 1:
        choices = _exact_or_drawn(order, tiers, guarantees.budget_of(request, share))
    else:
        choices = _from_tiers(order, tiers)
    for choice in choices:
        if isinstance(choice.plan, Refusal) and not request.is_for_own_rule:
            choice = choice._replace(
                plan=last_resort(request.fitted(evidence.take(choice.rows)), choice.plan)
            )
        yield choice


def quoted_prices(request: Request, row: Evidence) -> dict[str, tuple[float, float]]:
    """For `explain`: the two prices of each route that names any for one row. A shared plan needs no quotes."""
    order = Order(request, row, np.full(1, math.inf), choose)
    found = {}
    for tier in tiers_for(request) if shared_plan(request) is None else ():
        for name, quote in quotes_for(order, tier).items():
            if np.isfinite(quote.prices(1)[0]):
                found[name] = float(quote.making), float(np.ravel(quote.each)[0])
    return found


def tiers_for(request: Request) -> Sequence[Tier]:
    """Those that the task accepts, the best guarantee first."""
    if request.is_for_own_rule:
        if request.task.joint_with(request.spec, request.pattern) is None:
            request.spec.rule.require_matrix(request.task.name)
        return OWN_EXACT, OWN_DRAWN
    only = {"enumerate": ENUMERATED, "certified": CERTIFIED, "sampled": DRAWN}
    if request.task.method in only:
        return (only[request.task.method],)
    return (EXACT, CERTIFIED, DRAWN) if request.task.method in MAY_BE_SAMPLED else (EXACT,)


def shared_plan(request: Request) -> Plan | None:
    """One plan for any rows of these columns, if it is so cheap that asking for quotes would not pay.

    It needs no rows, so a call can ask for it before it reads them.
    """

    def make() -> Plan | None:
        if request.is_for_own_rule or request.task.plans_for == "one pattern":
            return None
        if request.task.plans_for == "any rows":
            return batch_plan(request)
        is_exact = guarantees.method_of(request) in ("exact", "auto", "cheapest", "dense")
        if not is_exact or _forced(request, tiers_for(request)):
            return None
        ceiling = max(tuning.CHEAP_ROW, tuning.QUICK_CALL / request.effort.call_rows)
        plan = batch_plan(request.with_effort(ceiling=ceiling))
        return plan if plan.operations <= ceiling and not plan.skips_variance else None

    return request.cache.get(("shared", request.task, request.pattern, request.effort), make)


def plan_for_a_search(request: Request) -> Plan | None:
    """For a procedure that will ask about many small sets of rows, each with blanks of its own."""
    if request.is_for_own_rule:
        return None
    plan = batch_plan(request)
    return None if isinstance(plan, Refusal) else plan


def _exact_or_drawn(order: Order, tiers: Sequence[Tier], budget: float) -> Iterator[Choice]:
    """For a task that accepts both. The budget is applied here, once."""
    is_drawn = guarantees.are_drawn_at_once(order.request, order.evidence)
    tried = np.flatnonzero(~is_drawn)
    if len(tried):
        exact = order.take(tried)

        def past_the_budget(prices: Floats) -> Bools:
            return guarantees.are_past_the_budget(exact, prices, budget)

        quotes = quotes_for(
            replace(exact, is_drawn_anyway=lambda least: bool(past_the_budget(least).all())), EXACT
        )
        is_too_dear = past_the_budget(lowest_prices(quotes, exact.rows))
        is_drawn[tried[is_too_dear]] = True
        yield from among(tried, _from_quotes(exact, quotes, np.flatnonzero(~is_too_dear), tiers[1:]))
    if len(rows := np.flatnonzero(is_drawn)):
        why = (_TOO_DEAR,) if guarantees.method_of(order.request) == "auto" else ()
        # These rows try draws first, and the other tiers only if those are refused.
        for choice in among(rows, _from_tiers(order.take(rows), [DRAWN, *tiers])):
            yield choice._replace(passed_over=(*why, *choice.passed_over))


def _from_tiers(order: Order, tiers: Sequence[Tier]) -> Iterator[Choice]:
    if tiers:
        yield from _from_quotes(order, quotes_for(order, tiers[0]), np.arange(order.rows), tiers[1:])


def _from_quotes(
    order: Order, quotes: Mapping[str, Quote], rows: Ints, later: Sequence[Tier]
) -> Iterator[Choice]:
    """The cheapest plans for some of an order's rows. Those that are refused, or not served, go to the later tiers."""
    is_served = np.zeros(order.rows, bool)
    for choice in cheapest(quotes, order.rows, rows):
        is_served[choice.rows] = True
        if not isinstance(choice.plan, Refusal):
            yield choice
            continue
        why = choice.plan.error.args[0]
        others = among(choice.rows, _from_tiers(order.take(choice.rows), later))
        yield from or_else(choice, (each._replace(passed_over=(why, *each.passed_over)) for each in others))
    if len(left := rows[~is_served[rows]]):
        yield from among(left, _from_tiers(order.take(left), later))


def _forced(request: Request, tiers: Sequence[Tier]) -> Tier:
    """The route that the effort names, if the task accepts it."""
    return {name: route for tier in tiers for name, route in tier.items() if name == request.effort.route}
