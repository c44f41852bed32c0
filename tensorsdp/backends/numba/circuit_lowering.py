"""A circuit as instructions for the lane kernel. Only its nodes get a place in the workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorsdp.backends.numba.lowering import END, EXPORT, LIKELIHOOD, LOOKUP, SUMS, Lowered, Workspace
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.circuit import Circuit, needed_nodes
from tensorsdp.contraction.graph import Factor
from tensorsdp.contraction.program import Program
from tensorsdp.contraction.tensors import Scope


def lower_circuit(
    program: Program,
    circuit: Circuit,
    factors: Sequence[Factor],
    soft_starts: Mapping[int, int],
    width: int,
    orders: Sequence[Scope] | None,
) -> Lowered:
    """As `lower`."""
    lowering = _Lowering(program, circuit, factors, soft_starts, width)
    places = []
    exported = 0
    for slot in range(program.inputs, len(program.scopes)):
        lowering.step(slot)
    for slot, order in zip(
        program.outputs, orders or [program.scopes[at] for at in program.outputs], strict=True
    ):
        place = lowering.spell_out(slot, order)
        entries = program.entries[slot]
        places.append(place if orders else exported)
        if orders is None:
            lowering.instructions.append([EXPORT, place, entries, exported])
            lowering.workspace.free(place, entries * width)
            exported += entries
    instructions = np.concatenate([*lowering.instructions, [END]], dtype=np.int64)
    return Lowered(
        instructions, np.concatenate(lowering.tables), lowering.workspace.size, tuple(places), exported
    )


class _Lowering:
    def __init__(
        self,
        program: Program,
        circuit: Circuit,
        factors: Sequence[Factor],
        soft_starts: Mapping[int, int],
        width: int,
    ) -> None:
        self._program = program
        self._circuit = circuit
        self._factors = factors
        self._soft_starts = soft_starts
        self._width = width
        self._needed = needed_nodes(program, circuit)
        self._offsets: dict[int, Ints] = {}  # Of each node of a slot, in the workspace.
        self._blocks: dict[int, tuple[int, int]] = {}
        self.workspace = Workspace()
        self.instructions: list[Any] = []
        self.tables: list[Floats] = [np.zeros(width), np.ones(width)]
        self._stored = 2 * width

    def step(self, slot: int) -> None:
        program = self._program
        (a, of_a), (b, of_b) = sorted(
            zip(program.steps[slot - program.inputs], self._circuit.products(slot), strict=True),
            key=lambda operand: self._is_constant(operand[0]),
        )
        scaling = self._is_constant(b)
        pairs = np.stack(
            [self._fetch(a)[of_a], (self._spread(b) if scaling else self._fetch(b))[of_b]], axis=-1
        )
        counts = np.count_nonzero(of_a, axis=1)
        nodes = np.flatnonzero(self._needed[slot])
        nodes = nodes[np.argsort(counts[nodes], kind="stable")]  # Each instruction has sums of one length.
        offsets = self._take(slot, nodes)
        for run in np.split(nodes, np.flatnonzero(np.diff(counts[nodes])) + 1) if len(nodes) else ():
            terms = counts[run[0]]
            self.instructions += [
                [SUMS, offsets[run[0]], len(run), terms, scaling],
                pairs[run, -terms:].ravel(),
            ]
        for each in {a, b}.difference(program.outputs) & self._blocks.keys():
            if program.last_uses[each] == slot:
                self.workspace.free(*self._blocks.pop(each))

    def spell_out(self, slot: int, order: Scope) -> int:
        """Write every entry of a slot, with its axes in this order, and give their place."""
        scope = self._program.scopes[slot]
        nodes = self._circuit.nodes[slot].transpose([scope.index(v) for v in order]).ravel()
        offsets = self._fetch(slot)
        out = self.workspace.take(len(nodes) * self._width)
        # Each entry is its node times 1. A zero is any number times 0.
        pairs = np.column_stack(
            [np.where(nodes > 0, offsets[nodes], self._any_number()), (nodes > 0) * self._width]
        )
        self.instructions += [[SUMS, out, len(nodes), 1, True], pairs.ravel()]
        return out

    def _any_number(self) -> int:
        place = self.workspace.take(self._width)
        self.instructions.append([LOOKUP, place, 1, 0, 0])
        return place

    def _fetch(self, slot: int) -> Ints:
        if slot in self._offsets:
            return self._offsets[slot]
        factor = self._factors[slot]
        nodes = np.flatnonzero(self._needed[slot])
        if factor.soft is not None:
            offsets = self._take(slot, nodes := np.arange(1, 1 + factor.tables.size))
            self.instructions.append([LIKELIHOOD, offsets[1], len(nodes), self._soft_starts[factor.soft]])
            return offsets
        offsets = self._take(slot, nodes)
        tables = self._columns(slot, nodes)
        first, strides = replace(factor, tables=tables).addressing()
        keys = [each for pair in strides for each in pair]
        self.instructions.append(
            [LOOKUP, self._blocks[slot][0], len(nodes), self._store(tables) + first, len(strides), *keys]
        )
        return offsets

    def _spread(self, slot: int) -> Ints:
        """Put a constant's nodes among the tables, each as a whole vector, and give their offsets there."""
        nodes = np.flatnonzero(self._needed[slot])
        offsets = np.zeros(len(self._needed[slot]), np.int64)
        start = self._store(self._columns(slot, nodes).repeat(self._width))
        offsets[nodes] = start + self._width * np.arange(len(nodes))
        return offsets

    def _columns(self, slot: int, nodes: Ints) -> Floats:
        tables = self._factors[slot].tables
        return tables.reshape(len(tables), -1)[:, self._circuit.recipes[slot][nodes]]

    def _store(self, table: Floats) -> int:
        self.tables.append(table.ravel())
        self._stored += table.size
        return self._stored - table.size

    def _take(self, slot: int, nodes: Ints) -> Ints:
        size = max(len(nodes), 1) * self._width
        self._blocks[slot] = self.workspace.take(size), size
        offsets = self._offsets[slot] = np.zeros(len(self._needed[slot]), np.int64)
        offsets[nodes] = self._blocks[slot][0] + self._width * np.arange(len(nodes))
        return offsets

    def _is_constant(self, slot: int) -> bool:
        return slot < self._program.inputs and self._factors[slot].constant
