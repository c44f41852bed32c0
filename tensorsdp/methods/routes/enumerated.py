"""The naive baseline: one inference for each h, a row at a time. Only `method="enumerate"` takes it."""

import math
from collections.abc import Iterator
from functools import partial

from tensorsdp.contraction.arrays import Ints
from tensorsdp.methods.enumeration import EnumerationPlan
from tensorsdp.methods.exact_plans import attempt
from tensorsdp.methods.protocols import Choice
from tensorsdp.methods.routes.quotes import Order, Quote


def quote(order: Order) -> Quote:
    def plans(rows: Ints) -> Iterator[Choice]:
        for alone in rows[:, None]:
            request = order.request.fitted(order.evidence.take(alone))
            yield Choice(alone, attempt(request, partial(EnumerationPlan, request)))

    return Quote(0, math.inf, plans)
