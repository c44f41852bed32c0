"""Plain variable elimination: for `Network.posterior`, `Network.sample` and the naive baseline."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tensorsdp.contraction.tensors import Scope, Table, marginal, multiply

_FEW_AXES, _MOST_OPERANDS = 3, 8


class EliminationOrder(NamedTuple):
    """An order of elimination, with the entries of the largest table that it meets and of all of them."""

    variables: list[int]
    largest: int
    work: int


def elimination_order(
    scopes: Sequence[Scope], sizes: Sequence[int], keep: Collection[int] = (), *, by_fill: bool = False
) -> EliminationOrder:
    """A greedy order for all variables but `keep`: the smallest table first, or the fewest new edges."""
    neighbours: dict[int, set[int]] = {}
    for scope in scopes:
        for v in scope:
            neighbours.setdefault(v, set()).update(scope)
    # Whole numbers, so that adding and removing neighbours leaves no round-off to break ties.
    bits = {v: round(1024 * math.log2(sizes[v])) for v in neighbours}
    weight = {v: sum(map(bits.__getitem__, near)) for v, near in neighbours.items()}

    def rank(v: int) -> tuple[int, int, int]:
        near = neighbours[v]
        if not by_fill:
            return 0, weight[v], v
        if len(near) > 40:  # No table over so many variables fits, and counting is quadratic.
            return len(near) ** 2, weight[v], v
        return sum(len(near - neighbours[u]) for u in near), weight[v], v

    ranks = {v: rank(v) for v in neighbours if v not in keep}
    heap = sorted(ranks.values())
    order = []
    largest = 1
    work = 0
    while heap:
        entry = heapq.heappop(heap)
        v = entry[-1]
        if ranks.get(v) != entry:
            continue
        del ranks[v]
        order.append(v)
        near = neighbours.pop(v)
        entries = math.prod(map(sizes.__getitem__, near))
        largest = max(largest, entries)
        work = work + entries
        near.remove(v)
        changed = set(near)
        for u in near:
            new = near - neighbours[u]
            neighbours[u] |= new
            neighbours[u].remove(v)
            weight[u] += sum(map(bits.__getitem__, new)) - bits[v]
            if by_fill and new:
                changed |= neighbours[u]
        for u in changed & ranks.keys():
            ranks[u] = rank(u)
            heapq.heappush(heap, ranks[u])
    return EliminationOrder(order, largest, work)


def best_order(scopes: Sequence[Scope], sizes: Sequence[int], keep: Collection[int] = ()) -> EliminationOrder:
    """The better of the two greedy orders."""
    orders = [elimination_order(scopes, sizes, keep, by_fill=by_fill) for by_fill in (False, True)]
    return min(orders, key=lambda order: order.work)


def eliminate(factors: Sequence[tuple[Scope, Table]], order: Sequence[int], keep: Scope) -> Table:
    """Sum the variables of `order` out of a product of tables, which leaves one over `keep`."""
    scope, table = eliminate_rows(((scope, table[None]) for scope, table in factors), order)
    return marginal(table, scope, keep)[0]


def eliminate_rows(
    factors: Iterable[tuple[Scope, Table]],
    order: Sequence[int],
    note: Callable[[int, Scope, Table], None] | None = None,
) -> tuple[Scope, Table]:
    """The same for tables `(rows, *scope)`. It gives the product that is left, with its scope.

    `note` is told of each variable, with the table that it is about to be summed out of.
    """
    turn = {v: at for at, v in enumerate(order)}
    buckets: list[list[tuple[Scope, Table]]] = [[] for _ in range(len(order) + 1)]

    def place(scope: Scope, table: Table) -> None:
        buckets[min((turn[v] for v in scope if v in turn), default=-1)].append((scope, table))

    def product(bucket: list[tuple[Scope, Table]], without: int | None = None) -> tuple[Scope, Table]:
        """One variable may be summed out. That is done within the last product, whose table is the largest."""
        bucket.sort(key=lambda factor: -len(factor[0]))
        scope, table = bucket.pop()
        while bucket:
            other_scope, other = bucket.pop()
            both = tuple(v for v in dict.fromkeys(scope + other_scope) if bucket or v != without)
            table = multiply(table, scope, other, other_scope, both)
            scope = both
        return scope, table

    for scope, table in factors:
        place(scope, table)
    for v, bucket in zip(order, buckets, strict=False):
        scope, table = product(bucket, None if note else v)
        if note is not None:
            note(v, scope, table)
        rest = tuple(u for u in scope if u != v)
        place(rest, marginal(table, scope, rest))
    return product(buckets[-1])
