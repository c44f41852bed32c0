"""The CUDA back end: a thread for each row where rows are small, and otherwise one step at a time."""

import contextlib
from dataclasses import replace
from typing import Any

from tensorsdp import tuning
from tensorsdp.backends.compiled import CompiledProgram
from tensorsdp.backends.cuda import device, sweeps
from tensorsdp.backends.cuda.rows import RowKernel, suits_a_thread
from tensorsdp.backends.numpy.backend import Backend, Fused, Runner
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.cells import Cells
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.planning.cost import Sweep
from tensorsdp.contraction.program import Halves
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import Remedy, TensorSDPWarning, warn
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decided, Rule
from tensorsdp.text import show_bytes


class CudaBackend(Backend):
    def __init__(self, options: Options, generates_kernels: bool) -> None:
        self._options, self._generates_kernels = options, generates_kernels

    def active(self) -> contextlib.AbstractContextManager[Any]:
        return device.on_gpu()

    def place(self, array: Floats) -> Any:
        return device.upload(array)

    def runner(
        self, compiled: CompiledProgram[Any], arithmetic: Arithmetic, rows: int, memory: float
    ) -> Runner:
        return (_DeviceRunner if arithmetic is Arithmetic.PLAIN else _HostRunner)(compiled, arithmetic)

    def row_kernel(self, compiled: CompiledProgram[Halves], rule: Rule, spread: bool) -> RowKernel | None:
        """The program's own kernel, if it is worth compiling and fits. Ask within `device.on_gpu`."""
        if not (self._generates_kernels and suits_a_thread(compiled.program.shortened)):
            return None
        room = self._options.working_memory / 2
        kernel = compiled.made(("rows", rule, spread), lambda: RowKernel(compiled, rule, spread, room))
        if kernel.memory <= room:
            return kernel
        warn(
            TensorSDPWarning,
            f"the GPU's fastest kernel needs {show_bytes(kernel.memory)}, which is too much of the limit "
            f"of {show_bytes(self._options.memory_limit)}, so a slower one is used",
            Remedy("raise {}", "memory_limit"),
        )
        return None

    def fused(
        self, compiled: CompiledProgram[Halves], rule: Rule, spread: bool, rows: int, memory: float
    ) -> Fused | None:
        with device.on_gpu():
            kernel = self.row_kernel(compiled, rule, spread)
        if kernel is None:
            return None

        def run(evidence: Evidence) -> tuple[Floats, Ints]:
            with device.on_gpu() as xp:
                soft = xp.asarray(kernel.soft.likelihoods(evidence)) if kernel.soft.width else None
                out, actions = kernel.run(xp.asarray(evidence.codes), soft)
                return out.get(), actions.get()

        most = min(tuning.GPU_CHUNK_WORK / compiled.cost, memory / (4 * kernel.row_bytes))
        return Fused(run, most, 2 * min(most, rows) * kernel.row_bytes)

    def sweep(self, kind: Sweep, cells: Cells, decided: Decided, spread: bool, workers: Workers) -> Floats:
        if kind == "sorted" and decided.rule.cutoff is not None:
            return sweeps.sorted_sweep(cells, decided.rule.cutoff, decided.action, workers)
        return sweeps.tiled_sweep(cells, decided, spread, self._options, workers)


class _DeviceRunner(Runner):
    """NumPy's steps, on CuPy's arrays."""

    def cells(self, evidence: Evidence) -> Cells:
        return super().cells(_uploaded(evidence))

    def tables(self, evidence: Evidence) -> list[Any]:
        return [table.get() for table in super().tables(_uploaded(evidence))]

    def _factors(self) -> Any:
        factors = self.compiled.factors
        return self.compiled.made(
            "factors on the GPU",
            lambda: [replace(each, tables=device.upload(each.tables)) for each in factors],
        )

    def _chunk_limits(self) -> tuple[float, float]:
        return tuning.GPU_CHUNK_BYTES, tuning.GPU_CHUNK_WORK


class _HostRunner(Runner):
    """Rows that underflow get their halves on the CPU, and only their sweep is on the GPU."""

    def cells(self, evidence: Evidence) -> Cells:
        cells = super().cells(evidence)
        return Cells(device.upload(cells.left), device.upload(cells.right), cells.log_evidence)


def _uploaded(evidence: Evidence) -> Evidence:
    xp = device.cupy()
    return Evidence(xp.asarray(evidence.codes), tuple(map(xp.asarray, evidence.logs)))
