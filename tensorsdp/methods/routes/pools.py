"""One exact plan for rows that leave equally many tests of one kind open. `pooling.py` says how."""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.methods.pooling import PooledPlan, Pools
from tensorsdp.methods.protocols import Choice, Plan, Request, ScenarioTask
from tensorsdp.methods.routes import prices
from tensorsdp.methods.routes.quotes import Order, Quote


def quote(order: Order) -> Quote | None:
    request = order.request
    task = request.task
    if not isinstance(task, ScenarioTask) or not task.merges or task.method == "dense":
        return None
    pools = request.cache.get(("pools", request.pattern.widest()), lambda: Pools(request))
    if not pools.members:
        return None
    groups = pools.groups(order.evidence)
    cells = prices.open_cells(request, order.evidence)
    each = np.full(order.rows, math.nan)
    for rows in groups:
        most = int(cells[rows].max())
        side = math.isqrt(most)  # The tests of a pool can be divided evenly between the halves.
        price = task.goal(request.spec, most).sweep_cost(1, side, side, pools.rank)[0] + prices.inference(
            request
        )
        if price <= tuning.PLANNING:  # A dearer row is worth a plan of its own.
            each[rows] = price + tuning.POOL_MAKING * prices.making_for_all_calls(request) / len(rows)

    def plans(rows: Ints) -> Iterator[Choice]:
        for group in pools.groups(order.evidence.take(rows)):
            yield Choice(rows[group], _plan(order, pools, rows[group]))

    return Quote(0, each, plans)


def _plan(order: Order, pools: Pools, rows: Ints) -> Plan:
    pattern, are_alike = pools.pattern_for(order.evidence.take(rows))
    effort = order.request.effort.for_rows(len(rows))._replace(ceiling=tuning.PLANNING)
    request: Request = order.request._replace(pattern=pattern, effort=effort)
    plan = batch_plan(request)
    if isinstance(plan, Refusal):
        return plan
    if plan.operations > tuning.PLANNING or (plan.skips_variance and not are_alike):
        return Refusal(request, TooLargeError("these rows are better off with plans of their own"))
    return PooledPlan(plan, pools.members)
