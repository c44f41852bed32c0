"""The one way in which functions are compiled. Importing this module imports Numba, so do it late."""

import importlib
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event

from tensorsdp import process
from tensorsdp.backends import rehearsal
from tensorsdp.backends.forecast import Compiling
from tensorsdp.backends.numba.kernel_cache import KernelCache

with process.as_if_absent("scipy.linalg"):
    importlib.import_module("numba.np.arraymath")


class _CompileListener(event.Listener):
    def on_start(self, start: Any) -> None:
        Compiling.depth += 1
        function = start.data["dispatcher"].py_func
        if rehearsal.is_this_thread() and function.__module__.startswith("tensorsdp."):
            order = function.__module__, function.__name__, start.data["args"]
            raise rehearsal.NotCompiled(pickle.dumps(order).hex())

    def on_end(self, _: object) -> None:
        Compiling.depth = Compiling.depth - 1
        Compiling.last_ended = time.monotonic()


event.register("numba:compile", _CompileListener())


def compile_for_the_cache(order: str) -> None:
    """What a rehearsal's other process does."""
    module, name, types = pickle.loads(bytes.fromhex(order))
    getattr(importlib.import_module(module), name).compile(types)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, to run without the GIL, and keep the machine code on disk where possible.

    Kernels are serial and run under our own threads, since Numba's break after a fork. NumPy's error model
    lets division vectorise.
    """
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = KernelCache(function)
    return compiled


def part(function: Callable[..., Any]) -> Any:
    """A piece of a kernel: compiled into its callers, and never called from Python."""
    return numba.njit(
        function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


def section(function: Callable[..., Any]) -> Any:
    """A large piece with one caller, into whose source it is pasted. As a `part` it would be compiled twice."""
    return numba.njit(function, error_model="numpy", inline="always")
