"""As much of CuPy as tensorsdp uses, on the host: NumPy holds the arrays, and a C++ compiler builds the kernels.

Like CuPy it refuses to mix its arrays with NumPy's, and it checks each kernel's arguments against its source.
It reports the figures of a real card, so that what would not fit there does not fit here.
"""

import contextlib
import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tensorsdp.forking import cached_property

downloads = []
"""The size of every array that was copied to the host."""


def _inner(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    if isinstance(value, tuple | list):
        return type(value)(map(_inner, value))
    return value._array if isinstance(value, ndarray) else value


def _call(function, *arguments, **keywords):
    with np.errstate(all="ignore"):
        return ndarray(
            function(*_inner(arguments), **{key: _inner(value) for key, value in keywords.items()})
        )


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, array):
        self._array = np.asarray(array)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "strides", "nbytes", "flags"):
            return getattr(self._array, name)
        if name in ("reshape", "transpose", "sum", "any", "all", "min", "argmin", "take", "copy", "astype"):
            return functools.partial(_call, getattr(self._array, name))
        raise AttributeError(name)

    def get(self):
        downloads.append(self.size)
        return self._array.copy()

    def __array__(self, *_, **__):
        raise TypeError("a device array was converted implicitly")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        return _call(getattr(ufunc, method), *arguments, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        assert function in (np.where, np.empty_like), function
        return _call(function, *arguments, **keywords)

    def __getitem__(self, index):
        return _call(self._array.__getitem__, index)

    def __setitem__(self, index, value):
        self._array[_inner(index)] = _inner(value)

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self._array)

    def __int__(self):
        return int(self._array)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **keywords):
        return self._array.__dlpack__()


def asarray(array, dtype=None, blocking=False):
    return array if isinstance(array, ndarray) else ndarray(np.array(array, dtype))


def empty(shape, dtype=float):
    return ndarray(np.full(shape, -7, dtype))


def from_dlpack(array):
    class OnTheHost:  # NumPy 2.0 looks for these methods on the class.
        def __dlpack__(self, **keywords):
            return array.__dlpack__(**keywords)

        def __dlpack_device__(self):
            return 1, 0

    return ndarray(np.from_dlpack(OnTheHost()))


where, argsort, cumsum, take_along_axis, ascontiguousarray, isnan, flatnonzero = (
    functools.partial(_call, function)
    for function in (
        np.where,
        np.argsort,
        np.cumsum,
        np.take_along_axis,
        np.ascontiguousarray,
        np.isnan,
        np.flatnonzero,
    )
)


class _Context(contextlib.nullcontext):
    def __init__(self, *_, non_blocking=False):
        super().__init__()
        self.attributes = {"MultiProcessorCount": 132, "MaxThreadsPerMultiProcessor": 2048}  # An H100.


cuda = SimpleNamespace(
    Device=_Context,
    Stream=_Context,
    memory=SimpleNamespace(OutOfMemoryError=type("OutOfMemoryError", (MemoryError,), {})),
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1, CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {})
    ),
    compiler=SimpleNamespace(CompileException=type("CompileException", (Exception,), {})),
)

_PRELUDE = """
#define __global__
#define __device__
#define __launch_bounds__(threads)
#define fma __builtin_fma
#define fmax __builtin_fmax
#define fabs __builtin_fabs
#define log __builtin_log
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
static double __longlong_as_double(long long bits) { double x; __builtin_memcpy(&x, &bits, 8); return x; }
static int __double2hiint(double x) { long long bits; __builtin_memcpy(&bits, &x, 8); return bits >> 32; }
"""
_TYPES = {"whole": np.int64, "double": np.float64, "int": np.int32}


class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name, self._options = code, name, options
        self._parameters = [
            each.strip() for each in re.search(rf"\n{name}\((.*?)\)", code, re.S)[1].split(",")
        ]

    @property
    def local_size_bytes(self):
        """The kernel's stack as the host's compiler lays it out. `test_device` compares this with NVRTC's."""
        return self._built[1]

    @cached_property
    def _built(self):
        names = ", ".join(each.split()[-1] for each in self._parameters)
        launch = f"""
        extern "C" void launch(long long blocks, long long width, {", ".join(self._parameters)}) {{
            for (blockDim.x = width, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
                for (threadIdx.x = 0; threadIdx.x < width; threadIdx.x++) {self._name}({names});
        }}"""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.cpp").write_text(_PRELUDE + self._code + launch)
            flags = [*self._options, "-O1", "-fPIC", "-fstack-usage"]
            subprocess.run(
                ["c++", *flags, "-shared", "kernel.cpp", "-o", "kernel.so"], cwd=folder, check=True
            )
            usage = "".join(path.read_text() for path in Path(folder).glob("*.su"))
            stack = max(map(int, re.findall(r"\t(\d+)\t", usage)))
            return ctypes.CDLL(str(Path(folder, "kernel.so"))).launch, stack

    def __call__(self, grid, block, arguments):
        assert grid[0] > 0
        values = []
        for parameter, argument in zip(self._parameters, arguments, strict=True):
            kind = parameter.removeprefix("const ").split()[0].rstrip("*")
            assert isinstance(argument, ndarray if "*" in parameter else np.generic), parameter
            if kind != "CODE":
                assert argument.dtype == _TYPES[kind] and argument.flags.c_contiguous, parameter
            scalar = ctypes.c_double if kind == "double" else ctypes.c_longlong
            values.append(
                ctypes.c_void_p(argument._array.ctypes.data) if "*" in parameter else scalar(argument)
            )
        self._built[0](ctypes.c_longlong(grid[0]), ctypes.c_longlong(block[0]), *values)
