"""A program without the arithmetic that its tables make needless.

Experts' tables are full of zeros and repeats. An entry of a slot that is 0 under every reading need not be
computed, and entries that are the same sum of the same products need be computed only once. What is left is an
*arithmetic circuit* (Darwiche 2003). On some networks it has a twentieth of the program's multiply-adds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.graph import Factor
from tensorsdp.contraction.program import Program
from tensorsdp.contraction.repeats import distinct_lines
from tensorsdp.contraction.tensors import Scope

_PAIR = 2**31  # A product of two nodes is written as the one number a · _PAIR + b.


class Circuit(NamedTuple):
    """A slot's distinct entries are its *nodes*, numbered from 1. Node 0 stands for zero."""

    nodes: list[Ints]
    """For each slot, the node of each entry."""
    recipes: list[Ints]
    """For each slot, a line for each node. A factor's line is an entry of its table; a step's lists products."""

    def products(self, slot: int) -> tuple[Ints, Ints]:
        """For each node of a step, the nodes of its two operands that are multiplied. Zeros come first."""
        return np.divmod(self.recipes[slot], _PAIR)


def circuit_of(program: Program, factors: Sequence[Factor], most_terms: float) -> Circuit | None:
    """The circuit; or None, as soon as it has more multiply-adds than this."""
    circuit = Circuit([], [])
    for slot, factor in enumerate(factors):
        if factor.soft is None:
            first, nodes = _distinct(
                np.ascontiguousarray(factor.tables.reshape(len(factor.tables), -1).T).view(np.int64)
            )
        else:
            first = np.arange(-1, factor.tables.size)
            nodes = np.arange(1, 1 + factor.tables.size)
        circuit.nodes.append(nodes.reshape(program.shape(slot)))
        circuit.recipes.append(first)
    for slot, step in enumerate(program.steps, program.inputs):
        axes = tuple(dict.fromkeys(program.scopes[slot] + program.scopes[step.a] + program.scopes[step.b]))
        a, b = (_along(circuit.nodes[each], program.scopes[each], axes) for each in step)
        terms = np.sort(((a * _PAIR + b) * ((a > 0) & (b > 0))).reshape(program.entries[slot], -1), axis=1)
        first, nodes = _distinct(terms)
        circuit.nodes.append(nodes.reshape(program.shape(slot)))
        circuit.recipes.append(terms[first] * (first >= 0)[:, None])
        most_terms -= np.count_nonzero(circuit.recipes[slot])
        if most_terms < 0:
            return None
    return circuit


def needed_nodes(program: Program, circuit: Circuit) -> list[Any]:
    """For each slot, which of its nodes the outputs depend on."""
    needed = [np.full(len(recipe), slot in program.outputs) for slot, recipe in enumerate(circuit.recipes)]
    for slot in reversed(range(program.inputs, len(needed))):
        for operand, nodes in zip(program.steps[slot - program.inputs], circuit.products(slot), strict=True):
            needed[operand][nodes[needed[slot]]] = True
    for each in needed:
        each[0] = False
    return needed


def _along(table: Ints, scope: Scope, axes: Scope) -> Ints:
    turned = table.transpose([scope.index(v) for v in axes if v in scope])
    return turned[tuple(slice(None) if v in scope else None for v in axes)]


def _distinct(lines: Ints) -> tuple[Ints, Ints]:
    """One line of each kind, after -1 for a line of zeros; and the kind of every line."""
    first, kinds = distinct_lines(np.vstack([np.zeros_like(lines[:1]), lines]).view(np.uint64))
    return first - 1, kinds[1:]  # Zeros have the least hash.
