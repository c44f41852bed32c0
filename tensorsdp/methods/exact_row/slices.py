"""The cells of one expensive row: condense its graph, cut what is left, and work in slices that fit memory."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numpy.backend import ENTRY_BYTES
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, spans
from tensorsdp.contraction.cells import Cells, RightHalf
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import EXTENDED_BYTES, ExtendedFloat
from tensorsdp.contraction.planning.search import QUICK, THOROUGH, TUNED, level_for, search
from tensorsdp.contraction.scenario_lists import MERGING_BYTES, ScenarioList
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.contraction.tensors import Scope, marginal
from tensorsdp.methods.exact_row.condensing import Condensed
from tensorsdp.methods.protocols import Needs, Request, ScenarioTask


class _Made(NamedTuple):
    scenarios: ScenarioList
    uses: Counter[int]
    """For each variable that it shares, how many of the row's lists with that variable went into it."""
    paid: bool
    """Whether merging made it much shorter."""


class Slices:
    """Making one plans the work, or refuses it."""

    def __init__(self, request: Request, task: ScenarioTask, needs: Needs, row: Evidence) -> None:
        self._options = options = request.spec.options
        self.extended = request.effort.arithmetic is Arithmetic.EXTENDED
        condensed = Condensed(needs.graph, row, options.working_memory)
        self._lists = list(condensed.lists.values())
        self.merged_cells = condensed.cells
        self.goal = task.goal(request.spec, self.merged_cells)
        options.check_limits(needs.what, *needs.remedies, operations=math.isqrt(self.merged_cells))

        # To the planner, a list's scenarios are one more hidden variable.
        own = range(len(condensed.sizes), len(condensed.sizes) + len(self._lists))
        sizes = [*condensed.sizes, *(each.length for each in self._lists)]
        scopes = [(*each.scope, v) for each, v in zip(self._lists, own, strict=True)]
        self._hidden = {*condensed.open_hidden, *own}
        self._uses = Counter(v for scope in scopes for v in scope)
        shape = scopes, sizes, sorted(self._hidden), [math.inf] * len(scopes), self.goal
        found = search(*shape, QUICK)
        for level, reach in zip((TUNED, THOROUGH), tuning.ROW_REACH, strict=True):
            if level_for(found.cost, len(scopes)) >= level and found.cost < reach * options.max_work:
                found = min(found, search(*shape, level), key=lambda each: each.cost)
        self.program = found.program
        self._futile: set[int] = set()  # Slots that merged nothing in an earlier slice.
        self._slice(EXTENDED_BYTES if self.extended else ENTRY_BYTES)
        options.check_limits(needs.what, *needs.remedies, operations=self.operations, memory=self.memory)
        # Scaled so that no list sums to more than 1, they are as safe in plain arithmetic as factors are.
        self._tops = [float(each.table.sum(axis=-1).top().item()) for each in self._lists]

    def scaled_log(self, log_evidence: Floats) -> float:
        """What ln Pr(s) becomes when the lists are scaled for plain arithmetic."""
        return float(log_evidence[0]) - math.fsum(self._tops) * math.log(2)

    def cells(
        self, log_evidence: Floats, place: Callable[[Floats], Any], workers: Workers
    ) -> Iterator[Cells]:
        """The cells of a possible row, in `count` parts. Let go of each part before asking for the next.

        `place` puts an array where the halves are to be built and swept.
        """
        lists = self._lists
        evidence = ExtendedFloat.exp(log_evidence)
        if not self.extended:
            tables = [place(each.table.scaled(top)) for each, top in zip(lists, self._tops, strict=True)]
            lists = [ScenarioList(each.scope, table) for each, table in zip(lists, tables, strict=True)]
            evidence = place(np.exp([self.scaled_log(log_evidence)]))
        program = self.program
        cut = self.program.cut
        for outer in self._ranges(cut.g + cut.j):
            right = RightHalf(self._half(lists, outer, program.right, workers)[:, 0], place)
            for inner in self._ranges(cut.i):
                yield right.cells(self._half(lists, outer | inner, program.left, workers), evidence)
            del right

    def _ranges(self, scope: Scope) -> Iterator[dict[int, slice]]:
        parts = [spans(self.program.sizes[v], self._sliced.sizes[v]) for v in scope]
        return (dict(zip(scope, each, strict=True)) for each in itertools.product(*parts))

    def _slice(self, entry_bytes: int) -> None:
        """Shorten hidden axes until a slice fits.

        Slicing the cut repeats no work, nor does slicing the left half. But the whole left half is made again
        for each slice of the right half, so the right half is given most of the memory.
        """
        program = sliced = self.program
        right = set(program.below(program.right))
        room = self._options.working_memory
        while entry_bytes * sliced.peak > room or sliced.entries[program.left] > tuning.LONGEST_SLICE:
            sizes = list(sliced.sizes)
            weights = [entries * (1 if slot in right else 8) for slot, entries in enumerate(sliced.entries)]
            fits = entry_bytes * sliced.peak <= room
            slots = (
                [program.left] if fits else sorted(range(len(weights)), key=weights.__getitem__, reverse=True)
            )
            choices = (
                [v for v in sliced.scopes[slot] if v in self._hidden and sizes[v] > 1] for slot in slots
            )
            if not (choice := next(filter(None, choices), None)):
                break
            longest = max(choice, key=lambda v: (v in program.cut.g, sizes[v]))
            sizes[longest] = -(-sizes[longest] // 2)
            sliced = replace(program, sizes=tuple(sizes))
        self._sliced = sliced
        self.memory = entry_bytes * sliced.peak
        n_g, n_i, n_j = (
            min(math.prod(-(-program.sizes[v] // sliced.sizes[v]) for v in part), 10**30)
            for part in program.cut[:3]
        )
        self.count = n_g * n_i * n_j
        g, i, j, k = (float(min(length, 1e30)) for length in sliced.extent[:4])
        cost, self.sweep = self.goal.sweep_cost(g, i * n_i, j, k)
        building = [0.0, 0.0]
        for slot, (a, b) in enumerate(sliced.steps, sliced.inputs):
            products = sliced.size(tuple({*sliced.scopes[a], *sliced.scopes[b]}))
            building[slot in right] += 4 * min(products, 10**100) + 5 * tuning.NUMPY_STEP * (self.count > 1)
        self.operations = n_g * n_j * (cost + n_i * building[False] + building[True])

    def _half(self, lists: list[ScenarioList], ranges: dict[int, slice], half: int, workers: Workers) -> Any:
        """A slice of a half, fresh, and shaped `(1, classes, g, k, scenarios)`."""
        program = self.program
        made: dict[int, _Made] = {}
        for slot in program.below(half):
            if slot < program.inputs:
                scope, table = lists[slot]
                index = tuple(ranges.get(v, slice(None)) for v in program.scopes[slot])
                made[slot] = _Made(ScenarioList(scope, table[index]), Counter(scope), False)
            else:
                made[slot] = self._product(
                    slot, *(made.pop(each) for each in program.steps[slot - program.inputs])
                )
                workers.advance()
        scope, table = made.pop(half).scenarios
        axes = (program.classes,) * (half == program.left), program.cut.g, program.cut.k
        table = marginal(table[None], (*scope, -1), (*itertools.chain(*axes), -1))
        lengths = iter(table.shape[1:])
        table = table.reshape((1, *(math.prod(itertools.islice(lengths, len(each))) for each in axes), -1))
        fresh = isinstance(table, ExtendedFloat) or (half >= program.inputs and table.flags.c_contiguous)
        return table if fresh else table.copy()

    def _product(self, slot: int, a: _Made, b: _Made) -> _Made:
        uses = a.uses + b.uses
        done = [v for v in uses if uses[v] == self._uses[v] and v != self.program.classes]
        for v in done:
            del uses[v]
        closed = tuple(v for v in done if v in self._hidden)
        product = a.scenarios.times(b.scenarios, tuple(uses), closed).without_zeros()
        affordable = MERGING_BYTES * product.entries < self._options.working_memory / 4
        on_host = isinstance(product.table, np.ndarray | ExtendedFloat)
        promising = on_host and (product.entries <= tuning.ALWAYS_MERGED or a.paid or b.paid)
        if product.length == 1 or not (affordable and promising) or slot in self._futile:
            return _Made(product, uses, False)
        merged = product.merged()
        if merged.length == product.length:
            self._futile.add(slot)
        return _Made(merged, uses, merged.length < 0.75 * product.length)
