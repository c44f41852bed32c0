"""The forward pass before draws: eliminating variables, and keeping the table that each is summed out of."""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numpy.backend import Backend, entry_bytes
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, spans
from tensorsdp.contraction.drawing import cumulative
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Factor
from tensorsdp.contraction.program import Program, Step
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.contraction.tensors import Scope
from tensorsdp.methods.programs import program_cost


def neighbours(factors: Sequence[Factor], order: Sequence[int]) -> dict[int, Scope]:
    """For each variable, the others of the table that it is summed out of. It is drawn given those."""
    turn = {v: at for at, v in enumerate(order)}
    found = {}
    buckets: list[set[int]] = [set() for _ in range(len(order) + 1)]
    for factor in factors:
        buckets[min(map(turn.__getitem__, factor.scope), default=-1)].update(factor.scope)
    for v, bucket in zip(order, buckets, strict=False):
        found[v] = rest = tuple(sorted(bucket - {v}))
        buckets[min(map(turn.__getitem__, rest), default=-1)].update(rest)
    return found


class ForwardPass:
    """Gives each row's `cumulative` tables of the variables that are `drawn`, side by side in that order."""

    def __init__(
        self, factors: Sequence[Factor], sizes: Sequence[int], order: Sequence[int], drawn: Collection[int]
    ) -> None:
        factors = [*factors, Factor((), np.ones(1))]
        self.program = program = _program([each.scope for each in factors], sizes, order, drawn)
        self._compiled = CompiledProgram(program, factors, program_cost(program))
        lengths = [program.entries[slot] - program.size(program.scopes[slot][1:]) for slot in program.outputs]
        self._places = list(itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *lengths]))))
        self.entries = sum(lengths)
        self.nbytes = self._compiled.nbytes

    def memory(self, arithmetic: Arithmetic) -> float:
        """The bytes for one row."""
        return entry_bytes(arithmetic) * self.program.peak + 8 * self.entries

    def tables(self, evidence: Evidence, extended: Bools, backend: Backend, workers: Workers) -> Floats:
        """`(rows, entries)`. `extended` marks the rows whose Pr(s) is too small for float64."""
        tables = np.empty((evidence.rows, self.entries))
        arithmetic = Arithmetic.EXTENDED if extended.any() else Arithmetic.PLAIN
        runner = backend.runner(self._compiled, arithmetic, evidence.rows, workers.memory)
        for some in spans(evidence.rows, runner.chunk_rows(0, workers)) if self.entries else ():
            with backend.active():
                weights = runner.tables(evidence.take(some))
            for table, where in zip(weights, self._places, strict=True):
                cumulative(table, tables[some, where])
            workers.advance()
        return tables


def _program(
    scopes: list[Scope], sizes: Sequence[int], order: Sequence[int], drawn: Collection[int]
) -> Program:
    """Its outputs are over each variable that is drawn, and then its `neighbours`. The last factor must be 1."""
    one = len(scopes) - 1
    steps = []
    outputs = {}
    turn = {v: at for at, v in enumerate(order)}
    buckets: list[list[int]] = [[] for _ in range(len(order) + 1)]

    def place(slot: int) -> None:
        buckets[min(map(turn.__getitem__, scopes[slot]), default=-1)].append(slot)

    def product(a: int, b: int, scope: Scope) -> int:
        steps.append(Step(a, b))
        scopes.append(scope)
        return len(scopes) - 1

    for slot in range(one):
        place(slot)
    for v, bucket in zip(order, buckets, strict=False):
        rest = tuple(sorted({u for slot in bucket for u in scopes[slot]} - {v}))
        *smaller, largest = sorted(bucket, key=lambda slot: math.prod(sizes[u] for u in scopes[slot]))
        others = smaller[0] if smaller else one
        for slot in smaller[1:]:
            others = product(others, slot, tuple(dict.fromkeys(scopes[others] + scopes[slot])))
        if v in drawn:
            outputs[v] = product(largest, others, (v, *rest))
        if rest:
            place(product(largest, others, rest))
    return Program(tuple(sizes), tuple(scopes), tuple(steps), tuple(outputs[v] for v in drawn), frozenset())
