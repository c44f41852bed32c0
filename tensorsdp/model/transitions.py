"""Applying transitions to a belief one at a time.

A row's table could hold the transitions too. But it would then have an axis for each variable both now and one row
earlier, and so be the square of the belief. Applied singly, each transition replaces just its own earlier axis.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints

Axes = tuple[str, ...]


class Transition(NamedTuple):
    """Multiply a table over `before` by `weights`, which is over `family`, and sum it down to `after`."""

    family: Axes
    weights: Floats
    before: Axes
    after: Axes

    @property
    def summed(self) -> Axes:
        return tuple(name for name in self.before if name not in self.after)


def in_order(
    tables: Mapping[Axes, Floats], start: Axes, end: Axes, sizes: Mapping[str, int]
) -> tuple[Transition, ...]:
    """From a table over `start` to one over `end`. The next transition is the one that leaves the smallest table."""
    left = list(tables)
    axes = start
    found = []

    def after(family: Axes) -> Axes:
        needed = {*end, *(name for other in left if other != family for name in other)}
        return tuple(name for name in dict.fromkeys((*family[::-1], *axes)) if name in needed)

    while left:
        family = min(left, key=lambda each: entries(after(each), sizes))
        found.append(Transition(family, tables[family], axes, after(family) if len(left) > 1 else end))
        axes = found[-1].after
        left.remove(family)
    return tuple(found)


def entries(axes: Collection[str], sizes: Mapping[str, int]) -> int:
    return math.prod(sizes[name] for name in axes)


def offsets(of: Sequence[str], within: Sequence[str], sizes: Mapping[str, int]) -> Ints:
    """For each joint state of the axes `of`, where it lies in a flat table over `within`.

    >>> offsets(["b", "c"], ["a", "b"], {"a": 5, "b": 2, "c": 2}).tolist()
    [0, 0, 1, 1]
    """
    found = np.zeros(1, np.int64)
    for name in of:
        stride = entries(within[within.index(name) + 1 :], sizes) if name in within else 0
        found = np.add.outer(found, stride * np.arange(sizes[name])).ravel()
    return found
