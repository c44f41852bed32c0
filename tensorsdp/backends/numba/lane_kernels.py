"""The kernels that execute a lowered program on `WIDTH` rows at a time, one row in each lane of a vector.

Arguments typed `Any` are pointers or vectors: see `vectors`.
"""

from typing import Any

from tensorsdp.backends.numba.jit import kernel, part, section
from tensorsdp.backends.numba.lane_sweeps import (
    CLASSES,
    HAS_HALVES,
    LEAST,
    LEFT,
    RIGHT,
    SCRATCH,
    SPREAD,
    choose_range,
    decide,
    extent,
    normalise,
    sweep_ranges,
    sweep_scores,
)
from tensorsdp.backends.numba.lowering import END, EXPORT, LIKELIHOOD, PRODUCT, RESTAGE, STAGE, SUMS, UNSTAGE
from tensorsdp.backends.numba.products import add_products, multiply, scale
from tensorsdp.backends.numba.vectors import (
    WIDTH,
    advance,
    fma,
    gather,
    gather_four,
    larger,
    load,
    pointer,
    splat,
    store,
)
from tensorsdp.contraction.arrays import Codes, Floats, Ints

SPARE = 8
"""Floats that a workspace needs beyond its entries, so that vectors can start on a cache line."""


@section
def _run(
    at: Any, tables: Any, codes: Codes, soft: Floats, first: int, work: Any, places: Any, lines: Floats
) -> None:
    """Run the rows from `first` on. Lanes past the last row look up valid tables that nobody reads."""
    rows = codes.shape[1]
    lanes = min(WIDTH, rows - first)
    while at[0] != END:
        kind = at[0]
        if kind < PRODUCT:
            out = advance(work, at[1])
            entries = at[2]
            start = at[3]
            staged = (entries + WIDTH - 1) & -WIDTH
            if kind == LIKELIHOOD:
                for lane in range(WIDTH):
                    places[lane] = (first + min(lane, lanes - 1)) * soft.shape[1] + start
                source = pointer(soft)
                at = advance(at, 4)
            elif kind == UNSTAGE:
                for lane in range(WIDTH):
                    places[lane] = start + lane * staged
                source = work
                at = advance(at, 4)
            else:
                for lane in range(WIDTH):
                    places[lane] = start
                for key in range(at[4]):
                    column = advance(pointer(codes), at[5 + 2 * key] * rows + first)
                    stride = at[6 + 2 * key]
                    for lane in range(lanes):
                        places[lane] += stride * column[lane]
                source = tables
                at = advance(at, 5 + 2 * at[4])
            if (kind == STAGE) | (kind == RESTAGE):
                _stage(source, places, staged, kind == RESTAGE, out)
                continue
            for entry in range(0, entries - 3, 4):
                gather_four(advance(source, entry), places, advance(out, entry * WIDTH))
            for entry in range(entries & ~3, entries):
                store(out, entry * WIDTH, gather(advance(source, entry), places))
        elif kind == PRODUCT:
            at = multiply(at, work)
        elif kind == SUMS:
            at = add_products(at, work, tables if at[4] else work)
        elif kind == EXPORT:
            write_lines(
                advance(work, at[1]), at[2], advance(pointer(lines), at[3] * rows + first), rows, lanes
            )
            at = advance(at, 4)
        else:
            at = scale(at, work, tables)


@section
def _stage(tables: Any, places: Any, entries: int, multiplies: bool, out: Any) -> None:
    for lane in range(WIDTH):
        table = advance(tables, places[lane])
        into = advance(out, lane * entries)
        for entry in range(0, entries, WIDTH):
            some = load(table, entry)
            store(into, entry, some * load(into, entry) if multiplies else some)


@part
def write_lines(vectors: Any, count: int, into: Any, rows: int, lanes: int) -> None:
    """Copy vectors to consecutive lines of an array that has a column for each row."""
    for line in range(count):
        if lanes == WIDTH:
            store(into, line * rows, load(vectors, line * WIDTH))
        else:
            for lane in range(lanes):
                into[line * rows + lane] = vectors[line * WIDTH + lane]


@section
def aligned(workspace: Floats) -> Any:
    return advance(pointer(workspace), -(workspace.ctypes.data // 8 % SPARE) % SPARE)


@part
def _sweep_for_ranges(left: Any, right: Any, sizes: Any, ranges: Floats, results: Any) -> None:
    n_g, n_i, n_j, n_k = extent(sizes)
    evidence, mean = normalise(left, right, n_g, n_i, n_j, n_k)
    choose_range(ranges, mean, results)
    same, mass, spread = sweep_ranges(left, right, sizes, ranges, results, mean, sizes[SPREAD])
    reported = fma(load(results, 5 * WIDTH), mean, load(results, 6 * WIDTH) * (splat(1.0) - mean))
    _put(results, reported, evidence, same / mass, spread, load(results, 2 * WIDTH))


@part
def _sweep_for_any_rule(left: Any, right: Any, sizes: Any, rule: Floats, results: Any) -> None:
    evidence, chosen, reported = decide(left, right, sizes, rule, results)
    same, other, regret = sweep_scores(left, right, sizes, rule, chosen, results)
    _put(results, reported, evidence, same / (same + other), regret / evidence, chosen)


@section
def _put(results: Any, reported: Any, evidence: Any, sdp: Any, spread: Any, chosen: Any) -> None:
    store(results, 0, reported)
    store(results, WIDTH, evidence)
    store(results, 2 * WIDTH, sdp)
    store(results, 3 * WIDTH, spread)
    store(results, 4 * WIDTH, chosen)


@kernel
def run_rows(
    instructions: Ints,
    tables: Floats,
    codes: Codes,
    soft: Floats,
    workspace: Floats,
    places: Ints,
    shape: Ints,
    out: Floats,
    ranges: Floats | None,
    rule: Floats | None,
    halves: tuple[Floats, Floats] | None,
) -> None:
    """Run every row. At most one of the last three arguments is given, and only the code for that is compiled.

    With a rule's `ranges`, or the `rule` as `packed` gives it, `out` gets the reported number,
    Pr(s), the SDP, the spread and the action. With `halves` to fill, it gets Pr(s). Otherwise it gets the
    exported lines.
    """
    work = aligned(workspace)
    rows = codes.shape[1]
    sizes = pointer(shape)
    left = advance(work, sizes[LEFT])
    right = advance(work, sizes[RIGHT])
    scratch = advance(work, sizes[SCRATCH])
    for first in range(0, rows, WIDTH):
        lanes = min(WIDTH, rows - first)
        _run(pointer(instructions), pointer(tables), codes, soft, first, work, pointer(places), out)
        if ranges is not None:
            _sweep_for_ranges(left, right, sizes, ranges, scratch)
        if rule is not None:
            _sweep_for_any_rule(left, right, sizes, rule, scratch)
        if halves is not None:
            n_g, n_i, n_j, n_k = extent(sizes)
            store(scratch, 0, _make_cells(left, right, n_g * n_k, n_i, n_j, sizes[CLASSES]))
            _export(left, halves[0], first, lanes)
            _export(right, halves[1], first, lanes)
        if sizes[HAS_HALVES]:
            write_lines(scratch, len(out), advance(pointer(out), first), rows, lanes)


@part
def _make_cells(left: Any, right: Any, n_gk: int, n_i: int, n_j: int, classes: int) -> Any:
    """Scale the halves as `Cells.of` does, and give Pr(s)."""
    evidence = splat(0.0)
    one = splat(1.0)
    least = splat(LEAST)
    for gk in range(n_gk):
        weight = splat(0.0)
        some = advance(right, gk * n_j * WIDTH)
        for j in range(0, n_j * WIDTH, WIDTH):
            weight = weight + load(some, j)
        factor = one / larger(weight, least)
        for j in range(0, n_j * WIDTH, WIDTH):
            store(some, j, load(some, j) * factor)
        for c in range(classes):
            mass = splat(0.0)
            some = advance(left, (c * n_gk + gk) * n_i * WIDTH)
            for i in range(0, n_i * WIDTH, WIDTH):
                entry = load(some, i) * weight
                store(some, i, entry)
                mass = mass + entry
            evidence = evidence + mass
    evidence = larger(evidence, least)
    factor = one / evidence
    for at in range(0, classes * n_gk * n_i * WIDTH, WIDTH):
        store(left, at, load(left, at) * factor)
    return evidence


@part
def _export(half: Any, out: Floats, first: int, lanes: int) -> None:
    entries = out.shape[1]
    # In strips, so that the lines being read stay in cache while each lane takes its share.
    for start in range(0, entries, 64):
        for lane in range(lanes):
            into = advance(pointer(out), (first + lane) * entries)
            for entry in range(start, min(start + 64, entries)):
                into[entry] = half[entry * WIDTH + lane]
