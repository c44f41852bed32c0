"""The kernels of the tiled sweep. A block is one (row, g); a panel is `WIDTH` vectors of its right half.

`window` is the range of the left half, the range of groups of `WIDTH` tiles, and the panels in a tile.
"""

import math
from typing import Any

import numpy as np

from tensorsdp.backends.numba.jit import kernel, part
from tensorsdp.backends.numba.lane_sweeps import add_square, kept_mass, tally
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    fma,
    if_at_least,
    lanes_above,
    larger,
    load,
    pointer,
    splat,
    total,
)
from tensorsdp.contraction.arrays import Floats, Ints

STRIP = 256
"""Vectors of the left half that meet each tile in turn."""

_LOW = 0
_HIGH = WIDTH
_SUM = 2 * WIDTH


@kernel
def pack(vectors: Floats, counts: Ints, tile: int, packed: Floats, boxes: Floats) -> None:
    """Turn vectors into panels. `boxes`, if any, get the range of each tile's shares, and its sum."""
    n_k = vectors.shape[2]
    for block in range(len(counts)):
        for at in range(counts[block]):
            mass = 0.0
            for k in range(n_k):
                packed[block, at // WIDTH, k, at % WIDTH] = vectors[block, at, k]
                mass += vectors[block, at, k]
            if len(boxes):
                group, lane = divmod(at // tile, WIDTH)
                for k in range(n_k):
                    box = advance(pointer(boxes[block, group, k]), lane)
                    share = vectors[block, at, k] / mass
                    box[_LOW] = min(box[_LOW], share) if at % tile else share
                    box[_HIGH] = max(box[_HIGH], share)
                    box[_SUM] += vectors[block, at, k]


@part
def _settle(a: Any, box: Any, n_k: int, cutoff: float, above: Any, below: Any) -> tuple[int, Any, Any]:
    """Add the tiles that lie wholly on one side for this left vector. Gives a bit for each of the others."""
    zero = least = most = mass = splat(0.0)
    for k in range(n_k):
        margin = a[2 * k] - cutoff * a[2 * k + 1]
        at = 3 * WIDTH * k
        low, high = (_LOW, _HIGH) if margin >= 0 else (_HIGH, _LOW)
        least = fma(splat(margin), load(box, at + low), least)
        most = fma(splat(margin), load(box, at + high), most)
        mass = fma(splat(a[2 * k + 1]), load(box, at + _SUM), mass)
    above = if_at_least(least, zero, above + mass, above)
    below = if_at_least(most, zero, below, below + mass)
    return lanes_above(zero, least) & ~lanes_above(zero, most), above, below


@kernel
def sweep(
    left: Floats,
    heights: Ints,
    packed: Floats,
    widths: Ints,
    window: Ints,
    boxes: Floats,
    cutoff: float,
    means: Floats,
    variance: bool,
    sums: Floats,
) -> None:
    """Add each block's masses above and below the threshold, and its squares, to `sums`."""
    n_k = packed.shape[2]
    panels = window[4]
    threshold = splat(cutoff)
    zero = splat(0.0)
    open_tiles = np.full(STRIP, -1)
    chosen = np.empty(STRIP + 1, np.int64)
    for block in range(len(sums)):
        vectors = pointer(left[block])
        less_mean = splat(-means[block])
        n_panels = -(-widths[block] // WIDTH)
        height = min(window[1], heights[block])
        for group in range(window[2], min(window[3], -(-n_panels // (panels * WIDTH)))):
            for start in range(window[0], height, STRIP):
                strip = min(STRIP, height - start)
                all_above = all_below = all_squares = zero
                if len(boxes):
                    box = pointer(boxes[block, group])
                    for i in range(strip):
                        a = advance(vectors, (start + i) * 2 * n_k)
                        open_tiles[i], all_above, all_below = _settle(
                            a, box, n_k, cutoff, all_above, all_below
                        )
                for lane in range(WIDTH):
                    first = (group * WIDTH + lane) * panels
                    if first >= n_panels:
                        break
                    count = 0
                    for i in range(strip):
                        chosen[count] = start + i
                        count += open_tiles[i] >> lane & 1
                    chosen[count] = heights[block]  # A vector of zeros, to make up a pair.
                    tile = pointer(packed[block, first])
                    above = zero
                    below = zero
                    squares = zero
                    for pair in range(0, count, 2):
                        a0 = advance(vectors, chosen[pair] * 2 * n_k)
                        a1 = advance(vectors, chosen[pair + 1] * 2 * n_k)
                        for panel in range(min(panels, n_panels - first)):
                            b = advance(tile, panel * n_k * WIDTH)
                            y = load(b, 0)
                            yes0 = splat(a0[0]) * y
                            mass0 = splat(a0[1]) * y
                            yes1 = splat(a1[0]) * y
                            mass1 = splat(a1[1]) * y
                            for k in range(1, n_k):
                                y = load(b, k * WIDTH)
                                yes0 = fma(splat(a0[2 * k]), y, yes0)
                                mass0 = fma(splat(a0[2 * k + 1]), y, mass0)
                                yes1 = fma(splat(a1[2 * k]), y, yes1)
                                mass1 = fma(splat(a1[2 * k + 1]), y, mass1)
                            above, below = tally(yes0, mass0, threshold, above, below)
                            above, below = tally(yes1, mass1, threshold, above, below)
                            if variance:
                                squares = add_square(yes0, mass0, less_mean, squares)
                                squares = add_square(yes1, mass1, less_mean, squares)
                    all_above = all_above + above
                    all_below = all_below + below
                    all_squares = all_squares + squares
                sums[block, 0] += total(all_above)
                sums[block, 1] += total(all_below)
                sums[block, 2] += total(all_squares)


@kernel
def sweep_scores(
    left: Floats,
    heights: Ints,
    packed: Floats,
    widths: Ints,
    window: Ints,
    chosen: Ints,
    actions: int,
    slack: float,
    margin: float,
    sums: Floats,
) -> None:
    """Under any rule: add each block's mass that keeps its action, its other mass, and its regret to `sums`.

    The left half holds the rule's `scoring` of its masses.
    """
    n_k = packed.shape[2]
    panels = window[4]
    scores = left.shape[2] // n_k
    zero = splat(0.0)
    lowest = splat(-math.inf)
    for block in range(len(sums)):
        vectors = pointer(left[block])
        action = chosen[block]
        n_panels = min(-(-widths[block] // WIDTH), window[3] * WIDTH * panels)
        for first in range(window[2] * WIDTH * panels, n_panels, panels):
            tile = pointer(packed[block, first])
            same = zero
            other = zero
            regret = zero
            for i in range(window[0], min(window[1], heights[block])):
                a = advance(vectors, i * n_k * scores)
                for panel in range(min(panels, n_panels - first)):
                    b = advance(tile, panel * n_k * WIDTH)
                    mass = zero
                    top = lowest
                    earlier = lowest
                    own = lowest
                    for line in range(scores):
                        score = splat(a[line]) * load(b, 0)
                        for k in range(1, n_k):
                            score = fma(splat(a[k * scores + line]), load(b, k * WIDTH), score)
                        if line == action:
                            earlier = top
                            own = score
                        if line < actions:
                            top = larger(top, score)
                        mass = mass + score
                    kept = kept_mass(mass, own, earlier, top, splat(slack), splat(-margin))
                    same = same + kept
                    other = other + (mass - kept)
                    regret = regret + (top - own)
            sums[block, 0] += total(same)
            sums[block, 1] += total(other)
            sums[block, 2] += total(regret)
