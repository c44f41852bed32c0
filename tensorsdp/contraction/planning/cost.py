"""What it costs to reduce a row's cells, and which of the sweeps is cheapest."""

import math
from typing import Literal, NamedTuple

from tensorsdp.tuning import FUSED_CELLS, FUSED_ENTRIES, SEARCH, SORT

Sweep = Literal["fused", "tiled", "sorted", "whole"]
"""The ways to reduce cells.

fused   in the kernel that makes the halves, with a row in each lane of a vector
tiled   in a kernel of its own, with a cell in each lane
sorted  by sorting one half, without visiting each cell; it needs rank 2
whole   in NumPy, which writes out a block of cells at a time
"""


class Goal(NamedTuple):
    """What is wanted of the cells, as far as it matters for their cost."""

    classes: int
    fusable: bool = False
    """Whether the task has a kernel that can reduce cells as it makes them."""
    sortable: bool = False
    """Whether only the mass on each side of a cutoff is wanted, which the sorted sweep gives."""
    spread: bool = True
    """Whether the spread, such as the variance, is wanted. It takes a division for each cell."""

    def sweep_cost(self, g: float, i: float, j: float, k: float) -> tuple[float, Sweep]:
        """The cost of the cheapest way to reduce one row's cells, and that way. The terms are fitted to timings."""
        cells = g * i * j
        entries = g * k * (self.classes * i + j)
        cell = self.classes * k + (12 if self.spread else 4)
        if self.fusable and cells <= FUSED_CELLS and entries <= FUSED_ENTRIES:
            return cells * cell + 3 * entries, "fused"
        halves = 30 * entries + 1000
        options: list[tuple[float, Sweep]] = [
            (halves + 60 * self.classes * cells + cells * cell + 300 * g, "whole"),
            (halves + g * (i + 1) * (j + 8) * cell + 300 * g, "tiled"),
        ]
        if self.sortable and k == 2:
            options.append((halves + g * (SEARCH * i + SORT * j) * math.log2(2 * j) + 1000 * g, "sorted"))
        return min(options)
