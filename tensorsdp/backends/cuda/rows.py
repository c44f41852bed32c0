"""A kernel generated for one program, with a thread for each row.

Every loop bound and stride is a constant, so the compiler unrolls small steps and keeps their tables in
registers, where an interpreter would pass each through memory.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.cuda import device
from tensorsdp.backends.numpy.backend import packed
from tensorsdp.contraction.graph import Factor, SoftColumns
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.tensors import Scope, roles
from tensorsdp.model.rules.base import Rule


def suits_a_thread(program: Halves) -> bool:
    """Whether one thread can hold a row's tables, and sweep its cells."""
    return (
        program.extent.cells <= tuning.GPU_THREAD_CELLS
        and program.peak <= tuning.GPU_THREAD_ENTRIES
        and len(program.steps) <= tuning.GPU_THREAD_STEPS
    )


class RowKernel:
    """A program on the GPU. Make and use it within `device.on_gpu`.

    Tables that do not stay in registers go on the stack, which the driver reserves for all the threads that the
    GPU can hold: 2 MiB for each entry, on an H100. Where that would pass `room` bytes, the larger tables go in a
    scratch array instead, which is only as wide as the chunk of rows.
    """

    def __init__(self, compiled: CompiledProgram[Halves], rule: Rule, spread: bool, room: float) -> None:
        program, factors = compiled.program.shortened, compiled.tabulated
        made = range(program.inputs, len(program.scopes))
        fits = device.reserved(8 * sum(program.entries[slot] for slot in made)) <= 0.75 * room
        in_scratch = [] if fits else [slot for slot in made if program.entries[slot] > tuning.GPU_REGISTERS]
        self._kernel = device.kernel(generate(program, factors, rule, spread, in_scratch), "run_rows")
        self._tables = device.upload(np.concatenate([factor.tables.ravel() for factor in factors]))
        self._rule, self._scratch = device.upload(packed(rule)), sum(program.entries[at] for at in in_scratch)
        self.soft = SoftColumns.of(factors)
        self.memory = self._tables.nbytes + device.reserved(self._kernel.local_size_bytes)
        self.row_bytes = 8 * (self._scratch + self.soft.width + 5)

    def run(self, codes: Any, soft: Any) -> tuple[Any, Any]:
        """What `Fused.run` gives, from codes and likelihoods on the GPU. Its arrays stay there too."""
        xp, rows = device.cupy(), codes.shape[1]
        out, actions, scratch = (
            xp.empty((4, rows)),
            xp.empty(rows, np.int32),
            xp.empty(self._scratch * rows + 1),
        )
        soft = self._tables if soft is None else soft  # It is never read, but a kernel takes no None.
        device.launch(self._kernel, rows, codes, soft, self._tables, self._rule, scratch, out, actions)
        return out, actions


def generate(
    program: Halves, factors: Sequence[Factor], rule: Rule, spread: bool, in_scratch: Sequence[int] = ()
) -> str:
    """The kernel's source. Slot n is the array `tn`, and variable n the index `vn`."""
    (g, i, j, k), classes, soft = program.cut, program.classes, SoftColumns.of(factors)

    def entry(name: str, scope: Scope, stride: str = "") -> str:
        terms = [f"v{v} * {program.size(scope[at + 1 :])}" for at, v in enumerate(scope)]
        return f"{name}[({' + '.join(terms) or 0}){stride}]"

    def slot(at: int) -> str:
        return entry(f"t{at}", program.scopes[at], " * rows" if at in in_scratch else "")

    def loops(scope: Scope, body: str, work: int) -> str:
        """Over `scope`. The inner loops are unrolled, as far as the `work` of the body allows."""
        for v in reversed(scope):
            work *= program.sizes[v]
            unroll = "#pragma unroll" if work <= tuning.GPU_UNROLLED else "#pragma unroll 1"
            body = f"{unroll}\nfor (int v{v} = 0; v{v} < {program.sizes[v]}; v{v}++) {{\n{body}\n}}"
        return f"{{\n{body}\n}}"

    def summed(name: str, scope: Scope, term: str) -> str:
        return f"double {name} = 0;\n" + loops(scope, f"{name} += {term};", 1)

    steps, stored = [], 0
    for at, factor in enumerate(factors):
        if factor.soft is not None:
            steps.append(f"const double* t{at} = soft + row * {soft.width} + {soft.starts[factor.soft]};")
        else:
            first, strides = factor.addressing()
            keys = "".join(f" + (whole)codes[{column} * rows + row] * {stride}" for column, stride in strides)
            steps.append(f"const double* t{at} = tables + ({stored + first}LL{keys});")
        stored += factor.tables.size
    for at, (a, b) in enumerate(program.steps, program.inputs):
        gone = roles(program.scopes[a], program.scopes[b], program.scopes[at]).k
        body = summed("sum", gone, f"{slot(a)} * {slot(b)}") + f"\n{slot(at)} = sum;"
        if at in in_scratch:
            before = sum(program.entries[each] for each in in_scratch if each < at)
            steps.append(f"double* t{at} = scratch + {before} * rows + row;")
        else:
            steps.append(f"double t{at}[{program.entries[at]}];")
        steps.append(loops(program.scopes[at], body, program.size(gone)))

    left, right, held = slot(program.left), slot(program.right), entry("a", (classes, *k))
    extent = program.extent
    by_class = loops((classes,), summed("sum", i, left) + f"\nmasses[v{classes}] += sum * weight;", 1)
    masses = loops(g + k, summed("weight", j, right) + "\n" + by_class, extent.j + extent.classes * extent.i)
    cell = loops((classes,), summed("sum", k, f"{held} * {right}") + f"\ncell[v{classes}] = sum;", 1)
    across = f"double cell[CLASSES];\n{cell}\ntally(cell, rule, action, mean, some);"
    down = [
        f"double a[{extent.classes * extent.k}];",
        loops((classes, *k), f"{held} = {left} * scale;", 1),
        "Sums some = {0, 0, 0};",
        loops(j, across, extent.classes * extent.k + 12),
        "all.same += some.same, all.other += some.other, all.spread += some.spread;",
    ]
    gaps = {
        "steps": "\n".join(steps),
        "masses": masses,
        "sweep": loops(g + i, "\n".join(down), tuning.GPU_UNROLLED),
    }
    code = device.source("rows", rule, spread)
    for name, text in gaps.items():
        code = code.replace(f"// <{name}>", "\n" + text)
    return code
