"""The table over H, kept as the product of two halves.

Each entry of the table is a *cell*: one scenario h, or several with the same Q(h). The halves have about the
square root of as many entries, so the table itself is never written out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.extended import ExtendedFloat


class Tile(NamedTuple):
    """A block of cells. `masses` is shaped `(classes, rows, g, i, j)`, over the ranges of the same names."""

    rows: slice
    g: slice
    i: slice
    j: slice
    masses: Floats


@dataclass(frozen=True)
class Cells:
    """`Pr(class, h | s) = Σ_k left[row, class, g, k, i] · right[row, g, k, j]`, with h = (g, i, j).

    g runs over the joint states of the hidden variables that both halves have, i over those of the left half
    alone, and j over those of the right. k runs over the other variables that the halves share.

    `right` sums to 1 over j, so every entry of both is a probability, and one that underflows is negligible.
    An impossible row is all zeros. The halves may be CuPy's arrays; all else is on the host.
    """

    left: Floats
    right: Floats
    log_evidence: Floats
    of_right: dict[str, Any] = field(default_factory=dict)
    """What sweeps have made of `right`. Cells that share that half share this."""

    @staticmethod
    def of(left: Any, right: Any) -> Cells:
        """From halves whose product is Pr(class, h, s), plain or extended. Plain ones are overwritten."""
        return RightHalf(right).cells(left)

    @property
    def on_gpu(self) -> bool:
        return not isinstance(self.left, np.ndarray)

    @property
    def rows(self) -> int:
        return len(self.left)

    @property
    def count(self) -> int:
        """The cells of all rows."""
        return self.left[:, 0, :, 0].size * self.right.shape[3]

    def posterior(self) -> Floats:
        """Pr(class | s), shaped `(classes, rows)`."""
        return _on_host(self.left.sum(axis=(2, 3, 4))).T

    def tiles(self, more: int = 0) -> Iterator[Tile]:
        """All the cells, a tile at a time. `more` counts the numbers that the caller will make for each cell."""
        rows, classes, g, k, i = self.left.shape
        room = max(1, tuning.NUMPY_TILE // max(classes, more))
        ranges = []
        # A tile is wide and tall, so that its product is a matrix product.
        for length, most in ((self.right.shape[3], max(256, room // i)), (i, room), (g, room), (rows, room)):
            step = max(1, min(length, most, room))
            ranges.append([slice(start, min(start + step, length)) for start in range(0, length, step)])
            room //= step
        for some in ranges[3]:
            for gs in ranges[2]:
                for down in ranges[1]:
                    left = self.left[some, :, gs, :, down].transpose(1, 0, 2, 4, 3)
                    for across in ranges[0]:
                        right = self.right[some, gs, :, across]
                        yield Tile(some, gs, down, across, left @ right if k > 1 else left * right)


class RightHalf:
    """A right half, scaled as `Cells` has it, to go with any number of left ones."""

    def __init__(self, right: Any, place: Callable[[Floats], Any] = np.asarray) -> None:
        """`place` puts extended halves, once they are plain, where they are to be swept."""
        self._place = place
        self._weights = weights = right.sum(axis=3, keepdims=True)
        self._made: dict[str, Any] = {}
        if isinstance(right, ExtendedFloat):
            self._right = place(np.ascontiguousarray((right / weights).scaled()))
        else:
            self._right = np.divide(right, np.where(weights == 0, 1, weights), out=right)

    def cells(self, left: Any, evidence: Any = None) -> Cells:
        """`evidence` is Pr(s) for each row. It is needed only where the halves hold a part of the cells."""
        left *= self._weights[:, None]
        evidence = left.sum(axis=(1, 2, 3, 4)) if evidence is None else evidence
        if isinstance(left, ExtendedFloat):
            left = np.ascontiguousarray((left / evidence.reshape((-1, 1, 1, 1, 1))).scaled())
            return Cells(self._place(left), self._right, evidence.log(), self._made)
        left /= np.where(evidence == 0, 1, evidence).reshape(-1, 1, 1, 1, 1)
        with np.errstate(divide="ignore"):
            return Cells(left, self._right, np.log(_on_host(evidence)), self._made)


def _on_host(array: Any) -> Floats:
    return array if isinstance(array, np.ndarray) else array.get()
