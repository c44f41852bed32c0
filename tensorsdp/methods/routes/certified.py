"""A proven interval for each row by itself, where H falls into independent blocks. See `methods/certified.py`."""

import math
from collections.abc import Iterator
from functools import partial

from tensorsdp.contraction.arrays import Ints
from tensorsdp.methods.certified import CertifiedPlan
from tensorsdp.methods.exact_plans import attempt
from tensorsdp.methods.protocols import Choice
from tensorsdp.methods.routes.alone import inference_for_a_row
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.routes.variance import with_variance
from tensorsdp.methods.same_decision import SameDecision


def quote(order: Order) -> Quote | None:
    """It is alone in its tier, so it needs no price to win."""
    if not isinstance(order.request.task, SameDecision) or order.request.spec.rule.cutoff is None:
        return None

    def plans(rows: Ints) -> Iterator[Choice]:
        for alone in rows[:, None]:
            row = order.evidence.take(alone)
            request = order.request.fitted(row)
            plan = attempt(request, partial(CertifiedPlan, request, inference_for_a_row(request), row))
            yield Choice(alone, with_variance(order, request, plan, row))

    return Quote(0, math.inf, plans)
