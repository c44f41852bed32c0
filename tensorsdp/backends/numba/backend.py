"""The Numba back end. Importing this module imports Numba, so `choice` does it only when that pays."""

from typing import Any

import numpy as np

from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.numba import cell_kernels, draw_kernel, lanes
from tensorsdp.backends.numba.listing import listed
from tensorsdp.backends.numba.sorted_sweep import sorted_sweep
from tensorsdp.backends.numba.tiled_sweep import tiled_sweep
from tensorsdp.backends.numpy.backend import Backend, Fused, Runner
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.drawing import Posteriors, Recipe
from tensorsdp.contraction.planning.cost import Sweep
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.model.rules.base import Decided, Rule

_GUIDE = 2048  # Entries of the table that sends a Q to its bin, or to one shortly before.


class NumbaBackend(Backend):
    def runner(
        self, compiled: CompiledProgram[Any], arithmetic: Arithmetic, rows: int, memory: float
    ) -> Runner:
        if arithmetic is not Arithmetic.PLAIN:
            return Runner(compiled, arithmetic)
        if lanes.suit(compiled, rows, memory):
            return lanes.LaneRunner(compiled)
        return Runner(compiled, arithmetic, tabulates=True)

    def fused(
        self, compiled: CompiledProgram[Halves], rule: Rule, spread: bool, rows: int, memory: float
    ) -> Fused | None:
        if rule.has_many_actions or not lanes.suit(compiled, rows, memory):
            return None
        return compiled.made(("fused", rule, spread), lambda: lanes.fused(compiled, rule, spread))

    def sweep(self, kind: Sweep, cells: Cells, decided: Decided, spread: bool, workers: Workers) -> Floats:
        cutoff = decided.rule.cutoff
        if kind in ("whole", "fused") or decided.rule.has_many_actions:
            return super().sweep(kind, cells, decided, spread, workers)
        if kind == "sorted" and cutoff is not None:
            sums = sorted_sweep(cells, cutoff, workers)
        else:
            sums = tiled_sweep(cells, decided, spread, workers)
        if cutoff is not None:  # These kernels give the masses above and below the cutoff.
            sums[:2] = np.where(decided.action == 0, sums[:2], sums[1::-1])
        return sums

    def draw(self, recipe: Recipe, posteriors: Posteriors, rows: Ints, numbers: Ints) -> Codes:
        out = np.empty((len(recipe.lines), len(rows)), np.int32)
        draw_kernel.draw(recipe.packed, recipe.shared, *posteriors, rows, numbers, out)
        return out

    def cells_after_merging(self, cells: Cells) -> int:
        return int(listed(cells.left, merge=True)[1] @ listed(cells.right[:, None], merge=True)[1])

    def histogram(self, cells: Cells, cutoffs: Floats) -> Floats:
        masses = np.zeros((cells.rows, len(cutoffs) + 1))
        guide = np.searchsorted(cutoffs, np.arange(_GUIDE + 1) / _GUIDE, side="right")
        cell_kernels.histogram(cells.left, cells.right, np.append(cutoffs, np.inf), guide, masses)
        return masses

    def marginals(self, cells: Cells, groups: Ints, rule: Rule, by_i: Floats, by_j: Floats) -> None:
        if rule.has_many_actions:
            super().marginals(cells, groups, rule, by_i, by_j)
            return
        scores = cells.left
        if rule.cutoff is None and not rule.scores_are_masses:
            scores = np.ascontiguousarray(np.einsum("sc,rcgki->rsgki", rule.scoring, cells.left))
        ties = np.nan if rule.cutoff is None else rule.cutoff, rule.slack, rule.margin
        cell_kernels.marginals(cells.left, scores, cells.right, groups, *ties, by_i, by_j)
