"""A program as flat arrays of offsets and tables, which one compiled kernel can execute for any network."""

import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.graph import Factor
from tensorsdp.contraction.program import Program
from tensorsdp.contraction.tensors import Scope, marginal, roles

LOOKUP, STAGE, RESTAGE, LIKELIHOOD, UNSTAGE, PRODUCT, SCALING, SUMS, EXPORT, END = range(10)
"""The instructions. Each is its kind, then:

LOOKUP      out, entries, first table, keys, then (column, stride) for each key
STAGE       as LOOKUP, but each row's entries stay side by side, in whole vectors
RESTAGE     the same, but it multiplies what was staged there
LIKELIHOOD  out, entries, first state
UNSTAGE     out, entries, where they were staged
PRODUCT     the lengths of g, i, j and k, then offsets: (a, b, out) for each g, (a, out) for each i,
            (b, out) for each j, and (a, b) for each k
SCALING     as PRODUCT, where b is a constant: one number for all rows, among the tables
SUMS        out, entries, terms, whether b is among the tables, then (a, b) for each term of each entry
EXPORT      place, entries, first line of the output

To deal a table out to the lanes costs far more than to multiply it. So a product of looked-up tables over the same
variables, as in naive Bayes, is *staged*: it is made for each row by itself, and dealt out once.
"""

_FEWEST_STAGED = 8  # Entries. Fewer would fill too little of a vector.


@dataclass(frozen=True)
class Lowered:
    """Offsets into the workspace count floats: each entry has one for each of the rows that run together."""

    instructions: NDArray[np.int64]
    tables: Floats
    workspace: int
    outputs: tuple[int, ...]
    """Where each output starts: in the workspace, or among the lines that are exported."""
    exported: int


class Workspace:
    """First-fit allocation, which reuses the places that are still in cache."""

    def __init__(self) -> None:
        self._gaps = [(0, 2**62)]  # Their starts and ends, in order.
        self.size = 0

    def take(self, size: int) -> int:
        at = next(at for at, (start, end) in enumerate(self._gaps) if end - start >= size)
        start, end = self._gaps[at]
        self._gaps[at : at + 1] = [(start + size, end)] * (start + size < end)
        self.size = max(self.size, start + size)
        return start

    def free(self, start: int, size: int) -> None:
        gaps = self._gaps
        end = start + size
        at = bisect.bisect(gaps, (start, end))
        if gaps[at][0] == end:
            end = gaps.pop(at)[1]
        if at and gaps[at - 1][1] == start:
            at -= 1
            start = gaps.pop(at)[0]
        gaps.insert(at, (start, end))


def lower(
    program: Program,
    factors: Sequence[Factor],
    soft_starts: Mapping[int, int],
    width: int,
    orders: Sequence[Scope] | None,
) -> Lowered:
    """Lower a program for `width` rows at a time.

    Given `orders` for their axes, the outputs stay in the workspace. Otherwise each is exported once it is made.
    """
    declared = orders or [program.scopes[slot] for slot in program.outputs]
    outputs = dict(zip(program.outputs, declared, strict=True))
    lowering = _Lowering(program, factors, soft_starts, width, outputs, exports=orders is None)
    for slot in range(program.inputs, len(program.scopes)):
        lowering.step(slot)
    places = tuple(map(lowering.fetch if orders else lowering.export, program.outputs))
    instructions = np.concatenate([*lowering.instructions, [END]], dtype=np.int64)
    tables = np.concatenate([*lowering.tables, np.zeros(width)])  # Staging reads whole vectors.
    return Lowered(instructions, tables, lowering.workspace.size, places, lowering.exported)


class _Lowering:
    def __init__(
        self,
        program: Program,
        factors: Sequence[Factor],
        soft_starts: Mapping[int, int],
        width: int,
        outputs: dict[int, Scope],
        exports: bool,
    ) -> None:
        self._program = program
        self._factors = factors
        self._soft_starts = soft_starts
        self._width = width
        self._outputs = outputs
        self._exports = exports
        self._orders = dict(enumerate(program.scopes)) | outputs
        self._places: dict[int, int] = {}  # In the workspace.
        self._starts: dict[int, int] = {}  # Among the tables.
        self._lines: dict[int, int] = {}  # Among the exported lines.
        self._staged: dict[int, list[int]] = {}  # The factors of each product that is yet to be staged.
        self._uses = Counter(slot for step in program.steps for slot in step)
        self._stored = self.exported = 0
        self.workspace = Workspace()
        self.instructions: list[Sequence[int] | NDArray[np.int64]] = []
        self.tables: list[Floats] = []

    def step(self, slot: int) -> None:
        """Make a slot, and free the places that no later step reads."""
        a, b = sorted(self._program.steps[slot - self._program.inputs], key=self._is_constant)
        if self._can_stage(a, slot) and self._can_stage(b, slot):
            self._staged[slot] = [*self._staged.pop(a, [a]), *self._staged.pop(b, [b])]
        else:
            self._product(slot, a, b)
        if self._exports and slot in self._outputs:
            self.export(slot)
        for each in {a, b, slot} & self._places.keys():
            is_spent = self._program.last_uses.get(each, slot) == slot
            if is_spent and (each not in self._outputs or each in self._lines):
                self._free(each)

    def _can_stage(self, operand: int, slot: int) -> bool:
        program = self._program
        is_looked_up = operand < program.inputs and self._factors[operand].soft is None
        return (
            (is_looked_up or operand in self._staged)
            and operand not in self._outputs
            and self._uses[operand] == 1
            and program.entries[slot] >= _FEWEST_STAGED
            and set(program.scopes[operand]) == set(program.scopes[slot])
        )

    def _stage(self, slot: int) -> None:
        entries = self._program.entries[slot]
        floats = -(-entries // self._width) * self._width**2
        place = self.workspace.take(floats)
        for at, each in enumerate(self._staged.pop(slot)):
            self._orders[each] = self._orders[slot]
            self._look_up(RESTAGE if at else STAGE, place, each)
        self.instructions.append([UNSTAGE, self._take(slot), entries, place])
        self.workspace.free(place, floats)

    def _look_up(self, kind: int, place: int, slot: int) -> None:
        first, strides = self._factors[slot].addressing()
        keys = [each for pair in strides for each in pair]
        entries = self._program.entries[slot]
        self.instructions.append([kind, place, entries, self._store(slot) + first, len(strides), *keys])

    def _product(self, slot: int, a: int, b: int) -> None:
        program = self._program
        scaling = self._is_constant(b)
        parts = g, i, j, k = roles(self._orders[a], self._orders[b], program.scopes[slot])
        if slot not in self._outputs:
            self._orders[slot] = g + i + j
        starts = [self.fetch(a), self._store(b) if scaling else self.fetch(b), self._take(slot)]
        in_a = self._strides(a, self._width)
        in_out = self._strides(slot, self._width)
        in_b = self._strides(b, 1 if scaling else self._width)
        self.instructions += [
            [SCALING if scaling else PRODUCT, *map(program.size, parts)],
            self._offsets(g, [in_a, in_b, in_out], starts),
            self._offsets(i, [in_a, in_out], [0, 0]),
            self._offsets(j, [in_b, in_out], [0, 0]),
            self._offsets(k, [in_a, in_b], [0, 0]),
        ]

    def export(self, slot: int) -> int:
        """The first line of a slot in the output, after copying it there if that has not been done."""
        if slot not in self._lines:
            self._lines[slot] = self.exported
            entries = self._program.entries[slot]
            self.instructions.append([EXPORT, self.fetch(slot), entries, self.exported])
            self.exported += entries
        return self._lines[slot]

    def fetch(self, slot: int) -> int:
        """The place of a slot in the workspace, after a look-up if no step made it."""
        if slot in self._places:
            return self._places[slot]
        if slot in self._staged:
            self._stage(slot)
        elif (soft := self._factors[slot].soft) is not None:
            entries = self._program.entries[slot]
            self.instructions.append([LIKELIHOOD, self._take(slot), entries, self._soft_starts[soft]])
        else:
            self._look_up(LOOKUP, self._take(slot), slot)
        return self._places[slot]

    def _is_constant(self, slot: int) -> bool:
        return slot < self._program.inputs and self._factors[slot].constant

    def _store(self, slot: int) -> int:
        """The place of a factor's tables among all the tables."""
        if slot not in self._starts:
            factor = self._factors[slot]
            self._starts[slot] = self._stored
            self.tables.append(marginal(factor.tables, factor.scope, self._orders[slot]).ravel())
            self._stored += factor.tables.size
        return self._starts[slot]

    def _take(self, slot: int) -> int:
        self._places[slot] = self.workspace.take(self._floats(slot))
        return self._places[slot]

    def _free(self, slot: int) -> None:
        self.workspace.free(self._places.pop(slot), self._floats(slot))

    def _floats(self, slot: int) -> int:
        return self._program.size(self._orders[slot]) * self._width

    def _strides(self, slot: int, unit: int) -> dict[int, int]:
        strides = {}
        for v in reversed(self._orders[slot]):
            strides[v] = unit
            unit *= self._program.sizes[v]
        return strides

    def _offsets(
        self, scope: Scope, strides: list[dict[int, int]], starts: list[int]
    ) -> Sequence[int] | NDArray[np.int64]:
        """For each joint state of `scope`, its offset in each of several tables."""
        if len(scope) < 2 and self._program.size(scope) <= 8:  # Lists are quicker for so few.
            moves = [each.get(scope[0], 0) if scope else 0 for each in strides]
            pairs = list(zip(starts, moves, strict=True))
            return [
                start + state * move for state in range(self._program.size(scope)) for start, move in pairs
            ]
        offsets: NDArray[Any] = np.array(starts, dtype=np.int64)
        for v in scope:
            offsets = offsets[..., None, :] + np.arange(self._program.sizes[v])[:, None] * [
                each.get(v, 0) for each in strides
            ]
        return offsets.ravel()
