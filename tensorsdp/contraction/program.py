"""Programs: flat lists of pairwise products, which any back end can run."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.tensors import Roles, Scope
from tensorsdp.forking import cached_property


class Step(NamedTuple):
    """The product of two slots, summed down to the scope of the slot that the step fills."""

    a: int
    b: int


@dataclass(frozen=True)
class Program:
    """Tables in numbered *slots*. The factors fill the first slots, and each step fills the next.

    A slot may be read by any number of later steps.
    """

    sizes: tuple[int, ...]
    """The number of states of each variable."""
    scopes: tuple[Scope, ...]
    """The variables of each slot."""
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    lookups: frozenset[int]
    """Slots that depend on so few columns that they are better tabulated once, for every possible reading."""

    @property
    def inputs(self) -> int:
        return len(self.scopes) - len(self.steps)

    def size(self, scope: Scope) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def shape(self, slot: int) -> tuple[int, ...]:
        return tuple(self.sizes[v] for v in self.scopes[slot])

    @cached_property
    def entries(self) -> tuple[int, ...]:
        """The entries of each slot."""
        return tuple(map(self.size, self.scopes))

    @cached_property
    def multiply_adds(self) -> int:
        """The work of all steps for one row."""
        return sum(self.size(tuple({*self.scopes[a], *self.scopes[b]})) for a, b in self.steps)

    @cached_property
    def last_uses(self) -> dict[int, int]:
        """For each slot that a step reads, the last slot that is made from it."""
        return {each: slot for slot, step in enumerate(self.steps, self.inputs) for each in step}

    @cached_property
    def peak(self) -> int:
        """The most entries that one row holds at once, counting a rearranged copy of the tables in use."""
        return self.peak_without(frozenset())

    def peak_without(self, slots: frozenset[int]) -> int:
        entries = [0 if at in slots else count for at, count in enumerate(self.entries)]
        outputs = set(self.outputs)
        live = 0
        peak = 0
        fetched: set[int] = set()
        for slot, step in enumerate(self.steps, self.inputs):
            new = {each for each in step if each < self.inputs} - fetched
            fetched |= new
            live += sum(entries[each] for each in new) + entries[slot]
            peak = max(peak, live + entries[step.a] + entries[step.b])
            live -= sum(entries[each] for each in set(step) - outputs if self.last_uses[each] == slot)
        return max(peak, 2 * sum(entries[each] for each in self.outputs))

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The look-ups and the factors that are the inputs of `shortened`."""
        return tuple(slot for slot in self._left_to_run if slot < self.inputs or slot in self.lookups)

    @cached_property
    def shortened(self) -> Self:
        """The program that is left once the look-ups are tabulated."""
        later = [slot for slot in self._left_to_run if slot >= self.inputs and slot not in self.lookups]
        number = {slot: at for at, slot in enumerate([*self.starts, *later])}
        return replace(
            self,
            scopes=tuple(self.scopes[slot] for slot in number),
            steps=tuple(Step(*(number[each] for each in self.steps[slot - self.inputs])) for slot in later),
            outputs=tuple(number[slot] for slot in self.outputs),
            lookups=frozenset(),
        )

    @cached_property
    def _left_to_run(self) -> list[int]:
        return self.below(*self.outputs, stopping_at=self.lookups)

    def below(self, *slots: int, stopping_at: frozenset[int] = frozenset()) -> list[int]:
        """These slots and all that they are made from, in order."""
        found = set()
        todo = list(slots)
        inputs = self.inputs
        while todo:
            if (slot := todo.pop()) not in found:
                found.add(slot)
                if slot >= inputs and slot not in stopping_at:
                    todo += self.steps[slot - inputs]
        return sorted(found)

    def positions(self, part: Scope, whole: Scope) -> Ints:
        """For each joint state of `whole`, the position of its `part` among the joint states of that part."""
        lengths = [self.sizes[v] for v in whole]
        counted = np.arange(self.size(part)).reshape([self.sizes[v] if v in part else 1 for v in whole])
        return np.broadcast_to(counted, lengths).flatten()


class Extent(NamedTuple):
    """The lengths of the axes of the cells, `Pr(class, h, s) = Σ_k left[class, g, k, i] · right[g, k, j]`."""

    g: int
    i: int
    j: int
    k: int
    classes: int

    @property
    def cells(self) -> int:
        return self.g * self.i * self.j

    @property
    def entries(self) -> int:
        """The entries of both halves."""
        return self.g * self.k * (self.classes * self.i + self.j)


@dataclass(frozen=True)
class Halves(Program):
    """A program whose two outputs are the left and the right half of the cells."""

    classes: int
    """The variable that runs over the classes. Only the left half has it."""
    cut: Roles
    """A scenario h is (g, i, j): the hidden variables of both halves, of the left, and of the right.

    The variables k are in both halves and are summed out. The number of their joint states is the *rank*.
    """

    @property
    def left(self) -> int:
        return self.outputs[0]

    @property
    def right(self) -> int:
        return self.outputs[1]

    @cached_property
    def extent(self) -> Extent:
        g, i, j, k = map(self.size, self.cut)
        return Extent(g, i, j, k, self.sizes[self.classes])

    def multiplied(self) -> Self:
        """For a single cell, and no look-ups: the left half is the product of both. A last factor, 1, is the right."""
        inputs = self.inputs
        steps = [Step(*(slot + (slot >= inputs) for slot in step)) for step in (*self.steps, self.outputs)]
        scopes = (*self.scopes[:inputs], (), *self.scopes[inputs:], (self.classes,))
        return replace(
            self,
            scopes=scopes,
            steps=tuple(steps),
            outputs=(len(scopes) - 1, inputs),
            cut=Roles((), (), (), ()),
        )
