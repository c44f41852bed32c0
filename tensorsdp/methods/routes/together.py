"""One exact plan for all the rows at hand. It keeps open whatever any of them leaves open."""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Bools, Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.contraction.planning.search import QUICK
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.effort import rounded
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.methods.protocols import Choice, Request, ScenarioTask
from tensorsdp.methods.routes import alone
from tensorsdp.methods.routes.quotes import Order, Quote


def quote(order: Order) -> Quote | None:
    evidence = order.evidence
    have_same_blanks = evidence.patterns().max() == 0
    if not have_same_blanks and order.request.task.plans_for == "one pattern":
        return None
    request = order.request.fitted(evidence)
    is_last_hope = have_same_blanks and not alone.serves(request)
    if is_last_hope:
        request = request.with_effort(reach=tuning.FAR_REACH)
    elif not have_same_blanks:
        request = request.with_effort(
            ceiling=tuning.PLANNING
        )  # Any dearer, and each row could have its own plan.

    share_left = 1.0  # Of the work that the plan counts, once scenarios have merged.

    def plans(rows: Ints) -> Iterator[Choice]:
        # The longest search is earned only by the work that is really left.
        yield Choice(rows, batch_plan(request.with_effort(call_rows=rounded(len(rows) * share_left))))

    if not order.is_worth_a_search():
        return Quote(0, math.inf, plans) if is_last_hope else None
    # The longest search is left until this route has won. For a lone row it is left to the route "alone", which can
    # look at the row's numbers.
    is_lone = order.rows == 1 and not is_last_hope
    plan = batch_plan(request.with_effort(search=QUICK) if is_lone else request.with_effort(call_rows=1))
    if is_last_hope:
        return Quote(0, plan.operations, plans)
    if is_lone and plan.operations > tuning.PLANNING:
        return None
    if isinstance(plan, Refusal) or plan.memory > max(
        request.spec.options.working_memory, tuning.WORTH_SLICING
    ):
        return None
    each = np.full(order.rows, plan.probe(evidence))
    share_left = min(1, each[0] / max(plan.operations, 1))
    if plan.skips_variance and not have_same_blanks:
        each[_is_owed_variance(request, evidence)] = math.nan
    return Quote(0, each, plans)


def _is_owed_variance(request: Request, evidence: Evidence) -> Bools:
    """The rows that have so few cells that a plan of their own would give the variance."""
    task = request.task
    assert isinstance(task, ScenarioTask)
    is_owed = np.zeros(evidence.rows, bool)
    for rows in grouped(np.arange(evidence.rows), evidence.patterns()):
        is_owed[rows] = not task.needs(request.fitted(evidence.take(rows))).skips_variance
    return is_owed
