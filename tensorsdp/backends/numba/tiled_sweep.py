"""The tiled sweep: every cell of any rank, a tile at a time, without writing one."""

import itertools

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numba import tile_kernels
from tensorsdp.backends.numba.listing import listed
from tensorsdp.backends.numba.vectors import WIDTH
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, spans
from tensorsdp.contraction.cells import Cells
from tensorsdp.model.rules.base import Decided

_NO_BOXES = np.empty((0, 0, 0, 3, WIDTH))


def tiled_sweep(cells: Cells, decided: Decided, spread: bool, workers: Workers) -> Floats:
    """The sums of `Backend.sweep`. Under a rule with a cutoff, the first two are the masses above and below it."""
    rule = decided.rule
    cutoff = decided.rule.cutoff
    rows, classes, g, k, i = cells.left.shape
    j = cells.right.shape[3]
    blocks = rows * g
    left, heights = listed(cells.left, merge=j >= tuning.WORTH_MERGING)
    right, widths = listed(cells.right[:, None], merge=i >= tuning.WORTH_MERGING)
    i, j = int(heights.max()), int(widths.max())
    panels = max(1, min(tuning.TILE_COLUMNS // WIDTH, tuning.TILE_FLOATS // (k * WIDTH)))
    tile = panels * WIDTH
    bounded = cutoff is not None and not spread and j >= 2 * tile
    if bounded and min(i, 4 * j) >= tuning.WORTH_GROUPING:
        for block in range(blocks):
            _group(right[block, : widths[block]], tile, workers)
    packed = _aligned_zeros((blocks, -(-j // WIDTH), k, WIDTH))
    boxes = np.zeros((blocks, -(-j // (tile * WIDTH)), k, 3, WIDTH)) if bounded else _NO_BOXES
    tile_kernels.pack(right, widths, tile, packed, boxes)
    del right
    if cutoff is not None:
        left[:, : i + 1, 1::2] += left[:, : i + 1, ::2]  # The classes become (d, either).
    elif not rule.scores_are_masses:
        left = (left.reshape(-1, classes) @ rule.scoring.T).reshape(blocks, left.shape[1], -1)
    means = np.repeat(decided.reported, g)
    choices = np.repeat(decided.action, g)

    # A task spans whole groups of tiles, and enough of the left half to pay for fetching them.
    cell = classes * k + 8
    group = tile * WIDTH
    across = spans(-(-j // group), tuning.SWEEP_TASK / (cell * tile_kernels.STRIP * group))
    down = spans(i, max(tile_kernels.STRIP, tuning.SWEEP_TASK * len(across) / (cell * max(j, 1))))
    tasks = list(
        itertools.product(spans(blocks, tuning.SWEEP_TASK / (cell * (i + 1) * (j + WIDTH))), down, across)
    )

    def run(task: tuple[slice, slice, slice], workers: Workers) -> Floats:
        some = task[0]
        window = np.array([task[1].start, task[1].stop, task[2].start, task[2].stop, panels])
        sums = np.zeros((some.stop - some.start, 3))
        halves = left[some], heights[some], packed[some], widths[some], window
        if cutoff is None:
            tile_kernels.sweep_scores(
                *halves, choices[some], len(rule.actions), rule.slack, rule.margin, sums
            )
        else:
            tile_kernels.sweep(*halves, boxes[some], cutoff, means[some], spread, sums)
        workers.advance(1 / len(tasks))
        return sums

    sums = np.zeros((blocks, 3))
    for task, part in zip(tasks, workers.map(run, tasks), strict=True):
        sums[task[0]] += part
    return np.ascontiguousarray(sums.reshape(rows, g, 3).transpose(2, 0, 1)).sum(axis=2)


def _group(vectors: Floats, tile: int, workers: Workers) -> None:
    """Reorder vectors so that each tile's point the same way: halve them along their widest spread."""
    directions = (vectors / vectors.sum(axis=1, keepdims=True)).T.astype(np.float32, order="C")
    order = np.arange(len(vectors))
    todo = [(0, len(vectors))]
    while todo:
        start, stop = todo.pop()
        if stop - start > tile:
            some = order[start:stop]
            widest = np.ptp(directions[:, some[:: 1 + len(some) // 256]], axis=1).argmax()
            middle = -(-len(some) // tile) // 2 * tile
            some[:] = some[np.argpartition(directions[widest, some], middle)]
            todo += [(start, start + middle), (start + middle, stop)]
            workers.advance()
    del directions
    vectors[:] = vectors[order]


def _aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 8)
    start = -(spare.ctypes.data // 8) % 8
    return spare[start : start + size].reshape(shape)
