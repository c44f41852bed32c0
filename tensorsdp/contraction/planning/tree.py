"""Contraction trees: building one from an order of elimination, and improving it a window at a time.

A set of variables is an integer with a bit for each. Trees can be thousands deep, so nothing here recurses.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tensorsdp import tuning
from tensorsdp.contraction.elimination import elimination_order
from tensorsdp.contraction.planning.cost import Goal
from tensorsdp.contraction.program import Halves, Step
from tensorsdp.contraction.tensors import Scope, roles
from tensorsdp.tuning import GATHER, LOOKUP_CODES, LOOKUP_ENTRIES, STEP, WRITE

_HOPELESS = 1e70  # Sizes stop growing here, so that a product of four of them stays finite.


def bits(variables: Iterable[int]) -> int:
    mask = 0
    for v in variables:
        mask |= 1 << v
    return mask


@functools.lru_cache(2**12)
def members(mask: int) -> Scope:
    found = []
    while mask:
        found.append(mask.bit_length() - 1)
        mask ^= 1 << found[-1]
    return tuple(reversed(found))


class TreeNode:
    """A factor, or the product of two nodes."""

    __slots__ = ("children", "codes", "cost", "factor", "lookup", "mask", "sunk")

    def __init__(
        self,
        mask: int,
        codes: float,
        cost: float,
        lookup: bool,
        children: tuple[TreeNode, ...],
        factor: int = -1,
    ) -> None:
        self.mask = mask
        self.codes = codes  # How many different tables readings can make of it.
        self.cost = cost  # Of computing it, or looking it up, for one row.
        self.sunk = 0.0  # The part of that cost which is a row's share of making look-up tables.
        self.lookup = lookup
        self.children = children
        self.factor = factor

    def walk(self) -> Iterator[TreeNode]:
        """Every node under this one, children first."""
        found = []
        todo = [self]
        while todo:
            found.append(todo.pop())
            todo.extend(found[-1].children)
        return reversed(found)


class _Sizes(dict[int, float]):
    """The entries of a table over each set of variables."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._alike: dict[int, int] = {}
        for v, size in enumerate(sizes):
            self._alike[size] = self._alike.get(size, 0) | 1 << v

    def __missing__(self, mask: int) -> float:
        entries = 1
        for size, alike in self._alike.items():
            if mask & alike:
                entries *= size ** (mask & alike).bit_count()
        self[mask] = capped = float(min(entries, _HOPELESS))
        return capped


class Forest:
    """The trees over one set of factors. A root's two children are the halves, which are never multiplied."""

    def __init__(
        self,
        scopes: Sequence[Scope],
        sizes: Sequence[int],
        hidden: Iterable[int],
        codes: Sequence[float],
        goal: Goal,
        rows: float,
    ) -> None:
        """The first variable of the first factor runs over the classes. `codes` is as in `TreeNode`.

        The cost of whatever is tabulated once is shared among `rows` rows.
        """
        self.scopes = scopes
        self.sizes = sizes
        self.goal = goal
        self._once = min(0.999, tuning.TABULATING / rows)
        self.size = _Sizes(sizes)
        self.hidden = bits(hidden)
        self.classes = 1 << scopes[0][0]
        self.leaves = [
            TreeNode(mask, count, 0 if count == 1 else STEP + GATHER * self.size[mask], True, (), at)
            for at, (mask, count) in enumerate(zip(map(bits, scopes), codes, strict=True))
        ]
        self._settled: set[tuple[int, ...]] = set()

    def grow(self, factors: Sequence[int], keep: int, by_fill: bool) -> TreeNode:
        """The tree in which variable elimination multiplies these factors, down to `keep`."""
        uses = Counter(v for at in factors for v in self.scopes[at])
        # A variable of one factor is summed out, if at all, in that factor's first product.
        lone = bits(v for v, count in uses.items() if count == 1) & ~keep
        scopes = [members(self.leaves[at].mask & ~lone) for at in factors]
        order = elimination_order(scopes, self.sizes, set(members(keep)), by_fill=by_fill).variables
        turn = {v: at for at, v in enumerate(order)}
        buckets: list[list[tuple[float, int, TreeNode]]] = [[] for _ in range(len(order) + 1)]
        serial = itertools.count()
        eliminated = ~keep & ~lone

        def place(node: TreeNode) -> None:
            first = min(map(turn.__getitem__, members(node.mask & eliminated)), default=-1)
            heapq.heappush(buckets[first], (self.size[node.mask], next(serial), node))

        for at in factors:
            place(self.leaves[at])
        for bucket in buckets:
            while len(bucket) > 1:
                a, b = heapq.heappop(bucket)[2], heapq.heappop(bucket)[2]
                mask = (a.mask | b.mask) & ~lone
                for v in members(a.mask & b.mask & ~keep):
                    uses[v] -= 1
                    if uses[v] == 1:
                        mask ^= 1 << v
                place(self.join(a, b, mask))
        return buckets[-1][0][2]

    def whole(self, by_fill: bool) -> TreeNode:
        """The root that variable elimination arrives at with H open."""
        top = self.grow(range(len(self.leaves)), self.hidden | self.classes, by_fill)
        return self.root(*top.children)

    def halved(self, side: Sequence[bool], by_fill: bool) -> TreeNode:
        """The root whose halves are the factors on either side."""
        groups = [[at for at, each in enumerate(side) if each == which] for which in (False, True)]
        a, b = (bits(v for at in group for v in self.scopes[at]) for group in groups)
        return self.root(*(self.grow(group, self.hidden | self.classes | a & b, by_fill) for group in groups))

    def join(self, a: TreeNode, b: TreeNode, mask: int) -> TreeNode:
        codes = a.codes * b.codes
        computed = a.cost + b.cost + self.size[a.mask | b.mask] + WRITE * self.size[mask] + STEP
        cost, sunk = self._cheaper(computed, a.sunk + b.sunk, codes, self.size[mask])
        node = TreeNode(mask, codes, cost, cost < computed, (a, b))
        node.sunk = sunk
        return node

    def root(self, a: TreeNode, b: TreeNode) -> TreeNode:
        left, right = (a, b) if a.mask & self.classes else (b, a)
        cost = a.cost + b.cost + self._sweep(left.mask, right.mask)
        return TreeNode(self.hidden | self.classes, math.inf, cost, False, (left, right))

    def improved(self, root: TreeNode, window: int) -> TreeNode:
        """Rearrange every node's nearest `window` descendants in the best way, until that stops paying."""
        while True:
            new: dict[TreeNode, TreeNode] = {}
            for node in root.walk():
                if not node.children:
                    new[node] = node
                    continue
                a, b = (new[child] for child in node.children)
                same = self.root(a, b) if node is root else self.join(a, b, node.mask)
                new[node] = self._rearranged(same, window, node is root)
            if new[root].cost > 0.99 * root.cost:
                return new[root]
            root = new[root]

    def program(self, root: TreeNode) -> Halves:
        slots = {leaf: leaf.factor for leaf in self.leaves}
        scopes = list(self.scopes)
        steps = []
        for node in root.walk():
            if node.children and node is not root:
                slots[node] = len(scopes)
                scopes.append(members(node.mask))
                steps.append(Step(*(slots[child] for child in node.children)))
        left, right = root.children
        return Halves(
            tuple(self.sizes),
            tuple(scopes),
            tuple(steps),
            (slots[left], slots[right]),
            frozenset(slot for node, slot in slots.items() if node.lookup),
            self.scopes[0][0],
            roles(members(left.mask ^ self.classes), members(right.mask), members(self.hidden)),
        )

    def _cheaper(self, computed: float, sunk: float, codes: float, entries: float) -> tuple[float, float]:
        """A node's `cost` and `sunk`: computed for each row, or tabulated for all codes and looked up.

        What its children have sunk is already shared among the rows, and must not be shared again.
        """
        if codes > LOOKUP_CODES or (codes > 1 and codes * entries > LOOKUP_ENTRIES):
            return computed, sunk
        tabulating = sunk + (computed - sunk) * codes * self._once
        looked_up = tabulating if codes == 1 else tabulating + STEP + GATHER * entries
        return (looked_up, tabulating) if looked_up < computed else (computed, sunk)

    def _sweep(self, left: int, right: int) -> float:
        size = self.size
        shared = left & right
        g = size[shared & self.hidden]
        k = size[shared & ~self.hidden]
        return self.goal.sweep_cost(g, size[left & ~right & self.hidden], size[right & ~left], k)[0]

    def _rearranged(self, node: TreeNode, window: int, is_root: bool) -> TreeNode:
        """The best tree over the parts that are left once the costliest nodes under `node` are opened."""
        parts = list(node.children)
        while len(parts) < window and (closed := [part for part in parts if part.children]):
            costliest = max(closed, key=lambda part: self.size[part.children[0].mask | part.children[1].mask])
            parts.remove(costliest)
            parts.extend(costliest.children)
        key = (node.mask, round(node.cost), *sorted(part.mask for part in parts))
        if len(parts) < 3 or key in self._settled:
            return node

        # Dynamic programming over the subsets of the parts.
        size = self.size
        full = (1 << len(parts)) - 1
        union = [0]
        codes = [1.0]
        for part in parts:
            union += [each | part.mask for each in union]
            codes += [each * part.codes for each in codes]
        masks = [each & (node.mask | union[full ^ at]) for at, each in enumerate(union)]
        costs = [0.0] * (full + 1)
        sunk = [0.0] * (full + 1)
        choice = [0] * (full + 1)
        for at, part in enumerate(parts):
            costs[1 << at] = part.cost
            sunk[1 << at] = part.sunk
        for subset, splits in _splits(len(parts)):
            best = math.inf
            last = is_root and subset == full
            for a, b in splits:
                cost = costs[a] + costs[b]
                if cost < best:
                    if not last:
                        cost += size[masks[a] | masks[b]]
                    elif masks[a] & self.classes:
                        cost += self._sweep(masks[a], masks[b])
                    else:
                        cost += self._sweep(masks[b], masks[a])
                    if cost < best:
                        best = cost
                        choice[subset] = a
            if last:
                costs[subset] = best
                break
            entries = size[masks[subset]]
            a = choice[subset]
            costs[subset], sunk[subset] = self._cheaper(
                best + WRITE * entries + STEP, sunk[a] + sunk[subset ^ a], codes[subset], entries
            )
        if costs[full] >= node.cost * (1 - 1e-9):
            self._settled.add(key)
            return node

        def build(subset: int) -> TreeNode:
            if not choice[subset]:
                return parts[subset.bit_length() - 1]
            a, b = build(choice[subset]), build(subset ^ choice[subset])
            return self.root(a, b) if is_root and subset == full else self.join(a, b, masks[subset])

        return build(full)


@functools.cache
def _splits(parts: int) -> list[tuple[int, list[tuple[int, int]]]]:
    """Each subset of two parts or more, after its own subsets, with the ways to split it in two."""
    found = []
    for subset in range(1, 1 << parts):
        splits = []
        a = subset & (subset - 1)
        while a > subset ^ a:
            splits.append((a, subset ^ a))
            a = subset & (a - 1)
        if splits:
            found.append((subset, splits))
    return found
