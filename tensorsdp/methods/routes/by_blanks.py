"""Sort the rows by their blanks, and give each group the cheaper of the routes "together" and "alone"."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import grouped
from tensorsdp.methods.protocols import Choice
from tensorsdp.methods.routes import alone, prices, together
from tensorsdp.methods.routes.quotes import Order, Quote, among, cheapest, lowest_prices, quotes_for

_LANES = 8
_FOR_A_GROUP = {"together": together.quote, "alone": alone.quote}


def quote(order: Order) -> Quote | None:
    patterns = order.evidence.patterns()
    if patterns.max() == 0:
        return None
    sizes = np.bincount(patterns)[patterns]
    asked: dict[int, dict[str, Quote]] = {}

    def quotes_of(group: Ints) -> dict[str, Quote]:
        if (pattern := int(patterns[group[0]])) in asked:
            return asked[pattern]
        return quotes_for(replace(order.take(group), to_beat=np.full(len(group), math.inf)), _FOR_A_GROUP)

    def price_of(group: Ints) -> float:
        asked[int(patterns[group[0]])] = quotes = quotes_of(group)
        return float(lowest_prices(quotes, len(group))[0])

    def plans(rows: Ints) -> Iterator[Choice]:
        is_wanted = np.isin(np.arange(order.rows), rows)
        sharing = np.flatnonzero(np.isin(patterns, patterns[rows]))
        for group in grouped(sharing, patterns[sharing]):
            yield from among(group, cheapest(quotes_of(group), len(group), np.flatnonzero(is_wanted[group])))

    cells = (
        prices.open_cells(order.request, order.evidence)
        if order.request.task.decides
        else np.ones(order.rows)
    )
    least = tuning.FEW_TOGETHER * prices.making(order.request) / sizes
    # The search for a plan grows with the cells, even if they turn out to merge.
    searching = prices.making(order.request, cells * tuning.LEAST_CELL) / sizes
    each = np.full(order.rows, math.inf)
    if not order.is_worth_a_search(least) or order.is_drawn_anyway(searching):
        return Quote(0, each, plans)
    may_win = np.flatnonzero(least < order.to_beat)
    groups = np.unique(patterns[may_win])
    if len(groups) <= tuning.PRICED_GROUPS:
        for pattern in groups.tolist():
            each[patterns == pattern] = price_of(np.flatnonzero(patterns == pattern))
        return Quote(0, each, plans)
    # To search for every group's plan would cost as much as to take this route. So one of middling size is priced.
    middling = may_win[np.argsort(cells[may_win], kind="stable")[len(may_win) // 2]]
    each = _in_proportion(price_of(np.flatnonzero(patterns == patterns[middling])), cells / cells[middling])
    each = each + prices.making(order.request, each * sizes) / sizes
    return Quote(0, each * np.where(sizes < _LANES, tuning.FEW_TOGETHER, 1), plans)


def _in_proportion(price: float, cells: Floats) -> Floats:
    """From one row's price, and the others' cells as multiples of its own. A smaller one still needs an inference."""
    return price * np.where(cells < 1, np.sqrt(cells), cells)
