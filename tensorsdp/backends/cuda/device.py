"""The GPU itself: finding it, its streams and its kernels, and its errors in our words."""

import contextlib
import functools
import re
from collections.abc import Iterator
from importlib import resources
from typing import Any

import numpy as np

from tensorsdp.errors import USE_CPU, DeviceError, Remedy
from tensorsdp.model.rules.base import Rule

BLOCK = 128
"""Threads in a block."""

_INSTALL = 'pip install ".[cuda12]" or ".[cuda13]" in a clone of tensorsdp, to match the driver'


@functools.cache
def cupy() -> Any:
    """The CuPy module, once it is known to have a GPU."""
    try:
        import cupy
    except ImportError as error:
        why = "is not installed" if error.name == "cupy" else f"does not load ({_first_line(error)})"
        raise DeviceError(f"the GPU needs CuPy, which {why}", Remedy(f"run {_INSTALL}"), USE_CPU) from None
    try:
        cupy.cuda.runtime.getDeviceCount()  # With no device, this raises rather than gives 0.
    except RuntimeError as error:
        raise DeviceError(
            f"there is no usable NVIDIA GPU ({_first_line(error)})",
            Remedy("check nvidia-smi, CUDA_VISIBLE_DEVICES, and that CuPy's CUDA version suits the driver"),
            USE_CPU,
        ) from None
    return cupy


@functools.cache
def _idle_streams() -> list[Any]:
    """Streams are used again, since CuPy keeps freed memory apart for each."""
    return []


@contextlib.contextmanager
def on_gpu(own_stream: bool = True) -> Iterator[Any]:
    """CuPy, on the first visible GPU. On a stream of its own, a thread's copies overlap with others' kernels."""
    xp, stream = cupy(), None
    try:
        with xp.cuda.Device(0):
            if own_stream:
                try:
                    stream = _idle_streams().pop()
                except IndexError:
                    stream = xp.cuda.Stream(non_blocking=True)
            with contextlib.nullcontext() if stream is None else stream:
                yield xp
    # CuPy's errors derive from RuntimeError, as does the one for a CUDA library that it cannot find.
    except (MemoryError, RuntimeError, ImportError, xp.cuda.compiler.CompileException) as error:
        raise DeviceError(f"the GPU failed: {_first_line(error)}", _advice(error), USE_CPU) from error
    finally:
        if stream is not None:
            _idle_streams().append(stream)


def upload(array: Any) -> Any:
    """A copy on the GPU that any stream may read at once."""
    return cupy().asarray(np.ascontiguousarray(array), blocking=True)


def source(name: str, rule: Rule | None = None, spread: bool = False, **constants: object) -> str:
    """A kernel's file, after the constants that it is compiled for. With a rule, `cells.cu` comes first."""
    files = resources.files(__package__)
    if rule is not None:
        constants |= {
            "CLASSES": rule.class_count,
            "ACTIONS": len(rule.actions),
            "TWO_CLASSES": int(rule.cutoff is not None),
            "WEIGHTED": int(not rule.scores_are_masses),
            "SPREAD": int(spread),
        }
    defines = "".join(f"#define {key} {value}\n" for key, value in constants.items())
    names = [name] if rule is None else ["cells", name]
    return defines + "".join(files.joinpath(f"{each}.cu").read_text(encoding="utf-8") for each in names)


@functools.lru_cache(256)
def kernel(code: str, name: str) -> Any:
    """Compiled on first use. CuPy keeps the machine code on disk."""
    return cupy().RawKernel(code, name, options=("--std=c++14",))


def reserved(stack_bytes: int) -> int:
    """What the driver sets aside for a kernel with this stack: as much for each thread that the GPU can hold."""
    limits = cupy().cuda.Device(0).attributes
    return stack_bytes * limits["MultiProcessorCount"] * limits["MaxThreadsPerMultiProcessor"]


def launch(compiled: Any, threads: int, *arguments: Any) -> None:
    """Run a kernel whose first argument is the number of threads. Python's numbers go as 64 bits."""
    typed = [
        np.int64(a) if type(a) is int else np.float64(a) if type(a) is float else a
        for a in (threads, *arguments)
    ]
    compiled((-(-threads // BLOCK),), (BLOCK,), tuple(typed))


def _advice(error: Exception) -> Remedy:
    text = str(error).lower()
    if isinstance(error, cupy().cuda.compiler.CompileException):
        return Remedy("a kernel did not compile: check that CuPy's CUDA version suits the GPU and the driver")
    if isinstance(error, MemoryError) or "out of memory" in text or "alloc" in text:
        return Remedy("lower {} to what the GPU has free", "memory_limit")
    if isinstance(error, ImportError) or re.search(r"\.(so|dll)\b", text):
        return Remedy(f"a CUDA library is missing: {_INSTALL}")
    return Remedy("check the driver, and start a new process")


def _first_line(error: Exception) -> str:
    return next(
        (line.strip() for line in str(error).splitlines() if any(map(str.isalpha, line))),
        type(error).__name__,
    )
