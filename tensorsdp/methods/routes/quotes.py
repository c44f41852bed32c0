"""What a route is asked, what it answers, and how the cheapest answer is taken.

A *route* is a function from an `Order` to a `Quote`, or to None if it serves none of the order's rows. Prices are in
operations, as `tuning.py` defines them. They are the estimates of the plans themselves where a plan has been made, and
otherwise come from `prices.py`.

A quote can itself take work, since a program must be searched for. So routes are asked in turn, and each is told the
price to beat. One that could not gain by a search does not make it, and quotes infinity. It then serves only the rows
that the others turn out to refuse. If another route covers those too, it gives None.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.protocols import Choice, Request
from tensorsdp.methods.routes.prices import making


@dataclass(frozen=True)
class Order:
    """Some distinct rows that need plans."""

    request: Request
    evidence: Evidence
    to_beat: Floats
    """For each row, the lowest price so far."""
    choose: Callable[[Request, Evidence], Iterator[Choice]]
    """`choose` itself, for a route whose plan is made of plans for other rows."""
    is_drawn_anyway: Callable[[Floats], bool] = lambda prices: False
    """Whether the rows would all get draws, if exact plans cost at least these prices."""

    @property
    def rows(self) -> int:
        return self.evidence.rows

    def take(self, rows: Ints) -> Order:
        return Order(self.request, self.evidence.take(rows), self.to_beat[rows], self.choose)

    def is_worth_a_search(self, least: Floats | float = 0) -> bool:
        """Whether a route whose prices are at least these could save more than it costs to find out."""
        return bool(np.maximum(self.to_beat - least, 0).sum() > tuning.WORTH_A_QUOTE * making(self.request))


class Quote(NamedTuple):
    making: float
    """What the route costs once, if it serves any row at all. A plan that the quote has made already is free."""
    each: Any
    """What each row then costs, with its share of any plan that serves only some rows: one number for all the order's
    rows, or an array. It is NaN for a row that the route does not serve."""
    plans: Callable[[Ints], Iterator[Choice]]
    """From some of the order's rows to their plans, which are made only now. Any may be a `Refusal`."""

    def prices(self, rows: int) -> Floats:
        """For each of the order's rows, if all of them share the making."""
        return np.broadcast_to(self.making / rows + self.each, rows).astype(float)


Route = Callable[[Order], Quote | None]


def quotes_for(order: Order, routes: Mapping[str, Route]) -> dict[str, Quote]:
    """Ask these routes in turn."""
    quotes = {}
    for name, route in routes.items():
        if (quote := route(order)) is not None:
            quotes[name] = quote
            order = replace(order, to_beat=np.fmin(order.to_beat, quote.prices(order.rows)))
    return quotes


def lowest_prices(quotes: Mapping[str, Quote], rows: int) -> Floats:
    """For each row. It is infinite where no route has named one."""
    return np.fmin.reduce([np.full(rows, math.inf), *(each.prices(rows) for each in quotes.values())])


def cheapest(quotes: Mapping[str, Quote], count: int, rows: Ints) -> Iterator[Choice]:
    """The plans for some of an order's `count` rows. Rows that no route serves are left out.

    Rows whose plan is refused go to their next cheapest route, and keep the refusal only if they have no other.
    """
    if not quotes:
        return
    prices = np.array([np.broadcast_to(quote.each, count)[rows] for quote in quotes.values()], float)
    winners = _winners(prices, [quote.making for quote in quotes.values()])
    for at, (name, quote) in enumerate(quotes.items()):
        won = rows[winners == at]
        others = {key: each for key, each in quotes.items() if key != name}
        for choice in quote.plans(won) if len(won) else ():
            if isinstance(choice.plan, Refusal):
                yield from or_else(choice, cheapest(others, count, choice.rows))
            else:
                yield choice._replace(route=name)


def _winners(prices: Floats, makings: list[float]) -> Ints:
    """Each row's route, or -1. `prices` is (routes, rows), and each route that wins any row also costs its making.

    Each row starts with its lowest price, or the first of equal ones. Then the route whose loss would lower the total
    most is dropped, again and again. It is one that saves its rows less than its making.
    """
    every = np.arange(prices.shape[1])
    padded = np.vstack([prices, np.full(len(every), math.nan)])
    while True:
        first, second = np.argsort(padded, axis=0, kind="stable")[
            :2
        ]  # NaN sorts last, and so after infinity.
        lowest = padded[first, every]
        savings = np.where(np.isfinite(padded[second, every]), padded[second, every], math.inf)
        savings -= np.where(np.isfinite(lowest), lowest, 0)
        gains = {}
        for route in np.unique(first[np.isfinite(lowest)]).tolist():
            newcomers = np.setdiff1d(second[first == route], np.append(first, len(prices))).tolist()
            gains[route] = (
                makings[route] - savings[first == route].sum() - sum(makings[at] for at in newcomers)
            )
        if max(gains.values(), default=0) <= 0:
            return np.where(np.isnan(lowest), -1, first)
        padded[max(gains, key=gains.__getitem__)] = math.nan


def or_else(refused: Choice, others: Iterator[Choice]) -> Iterator[Choice]:
    """The other choices for some refused rows; and the refusal for the rows that have none."""
    left = refused.rows
    for choice in others:
        left = np.setdiff1d(left, choice.rows, assume_unique=True)
        yield choice
    if len(left):
        yield refused._replace(rows=left)


def among(rows: Ints, choices: Iterator[Choice]) -> Iterator[Choice]:
    """The choices that were made for these rows by themselves, with their places among all the rows."""
    return (each._replace(rows=rows[each.rows]) for each in choices)
