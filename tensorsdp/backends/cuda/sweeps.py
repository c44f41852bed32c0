"""The tiled and sorted sweeps, over cells that are on the GPU. Call them within `device.on_gpu`."""

from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.cuda import device
from tensorsdp.backends.numpy.backend import packed
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.contraction.cells import Cells
from tensorsdp.errors import USE_CPU
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decided, Rule

_SPAN = 1024  # Vectors of the right half for one thread: few enough to add up plainly.
_THREAD_BYTES = 32
_STAGE = 128


def tiled_source(rule: Rule, spread: bool, rank: int) -> tuple[str, int]:
    """The tiled kernel for cells of this rank, and how many vectors of the left half each thread takes."""
    # A thread holds a vector for each class, and one of the right half.
    held = (
        min(4, (tuning.GPU_REGISTERS - rank) // (rule.class_count * rank))
        if rank < tuning.GPU_REGISTERS
        else 0
    )
    streamed = 0 if held else max(1, min(8, tuning.GPU_REGISTERS // (rule.class_count + 1)))
    constants = {"RANK": rank, "HELD": held or 1, "STREAMED": streamed, "SPAN": _SPAN}
    return device.source("tiled", rule, spread, **constants), held or 1


def tiled_sweep(cells: Cells, decided: Decided, spread: bool, options: Options, workers: Workers) -> Floats:
    """The sums of `Backend.sweep`."""
    xp, (rows, classes, g, k, i), j = device.cupy(), cells.left.shape, cells.right.shape[3]
    code, held = tiled_source(decided.rule, spread, k)
    kernel = device.kernel(code, "tiled")
    stacks = device.reserved(kernel.local_size_bytes)
    options.check_limits(f"a sweep over {classes:,} classes on the GPU", USE_CPU, memory=stacks)
    across = -(-i // held)
    stage = min(_STAGE, across * -(-j // _SPAN))
    per_block = -(-across * -(-j // _SPAN) // stage) * stage
    most = min(
        workers.memory / (4 * _THREAD_BYTES), tuning.GPU_LAUNCH_WORK / (classes * k * held * min(j, _SPAN))
    )
    halves = (
        cells.left,
        cells.right,
        *map(xp.asarray, (packed(decided.rule), decided.action, decided.reported)),
    )

    # A launch takes whole blocks, or a part of one. Its sums go in two stages, since CuPy adds a long axis slowly.
    sums = np.zeros((3, rows * g))
    for blocks in spans(rows * g, most / per_block):
        count = blocks.stop - blocks.start
        for stages in spans(per_block // stage, most / stage if count == 1 else per_block):
            threads = count * (stages.stop - stages.start) * stage
            out, first = xp.empty((3, threads)), blocks.start * per_block + stages.start * stage
            device.launch(kernel, threads, first, per_block, across, g, i, j, *halves, out)
            sums[:, blocks] += out.reshape(3, count, -1, stage).sum(axis=3).sum(axis=2).get()
            workers.advance(threads / (rows * g * per_block))
    sums = sums.reshape(3, rows, g).sum(axis=2)
    return sums if decided.rule.cutoff is None or spread else _from_flipped(cells, sums[1])


def sorted_sweep(cells: Cells, cutoff: float, actions: Ints, workers: Workers) -> Floats:
    """The sums of `Backend.sweep`, at rank 2 and with no variance."""
    xp, (rows, _, g, _, i), j = device.cupy(), cells.left.shape, cells.right.shape[3]
    if "ranked" not in cells.of_right:
        cells.of_right["ranked"] = _rank(xp, cells.right.reshape(rows * g, 2, j))
    flipped = xp.empty((rows, g * i))
    search = device.kernel(device.source("sorted"), "search")
    device.launch(
        search,
        flipped.size,
        g,
        i,
        j,
        cells.left,
        *cells.of_right["ranked"],
        cutoff,
        xp.asarray(actions),
        flipped,
    )
    sums = _from_flipped(cells, flipped.sum(axis=1).get())
    workers.advance(1)
    return sums


def _rank(xp: Any, right: Any) -> tuple[Any, Any]:
    with np.errstate(all="ignore"):
        ratios = xp.where(right[:, 0] > 0, abs(right[:, 0] / right[:, 1]), 0.0)  # A table may hold -0.
    order = xp.argsort(ratios, axis=1)
    through = xp.cumsum(xp.take_along_axis(right, order[:, None], axis=2), axis=2)
    return xp.ascontiguousarray(xp.take_along_axis(ratios, order, axis=1)), xp.ascontiguousarray(through)


def _from_flipped(cells: Cells, flipped: Floats) -> Floats:
    return np.array([np.maximum(cells.posterior().sum(axis=0) - flipped, 0), flipped, np.zeros_like(flipped)])
